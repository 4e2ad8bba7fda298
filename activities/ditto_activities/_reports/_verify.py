"""Checks a report folder with no server, model or store. It changes nothing, and runs no delivered program."""

import json
import os
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from ditto_runtime import DittoError
from ditto_runtime._errors import explain_invalid
from ditto_workflows.analysis import File, Issue, Report

from ._files import HTML, MANIFEST, MARKDOWN, REPORT, RESULT, Manifest, pages, pretty, renderer
from ._findings import Findings, Verification, counted

ModelT = TypeVar("ModelT", bound=BaseModel)
AnyPath = str | os.PathLike[str]

_MAX_JSON_BYTES = 256 * 2**20
_MAX_LINE = 10_000_000
_LITTER = (".DS_Store", "Thumbs.db", "desktop.ini")
_ADVICE_TO_A_MODEL = re.compile(
    r" (Copy (it|a pointer|the path)|Drop each|Quote a whole|Cite a value)\b.*", re.DOTALL
)


def verify_report(folder: AnyPath, sources: Sequence[AnyPath] = ()) -> Verification:
    """Check the hashes, pages, citations and numbers of a data or code task's folder.

    Given the task's `sources`, also check their hashes, the quoted lines, and that the SQL gives the result.
    Raises INVALID_INPUT for a folder that is no such report, or a SOURCE_ error for a source that cannot be read.
    """
    from ._rerun import rerun
    from ._sources import check_matches, match_sources, project_reader

    root, paths, found = Path(folder), [Path(source) for source in sources], Findings()
    if not any(os.path.lexists(root / name) for name in (REPORT, MANIFEST)):
        reason = f"has no {REPORT}" if root.is_dir() else "is not a folder"
        raise DittoError("INVALID_INPUT", f"{root} {reason}. Name the folder that a task's --out wrote.")
    for path in paths:
        if not path.exists():
            raise DittoError("SOURCE_MISSING", f"{path} does not exist.")
    root = root.resolve()
    manifest, report = _load(root, MANIFEST, Manifest, found), _load(root, REPORT, Report, found)
    if report is None and not os.path.lexists(root / MANIFEST):
        raise DittoError(
            "INVALID_INPUT", f"{Path(folder) / REPORT} is not the report of a data or code task."
        )
    _check_files(root, report, manifest, found)
    if report is None:
        found.unchecked.append(f"Everything else, since {REPORT} cannot be read.")
        return found.close()
    _check_extras(root, report, paths, found)
    _check_derived(root, report, manifest, found)
    with tempfile.TemporaryDirectory(prefix="ditto-verify-") as name:
        scratch = Path(name)
        copies = match_sources(report, paths, root, scratch, found)
        read = project_reader(report, copies, scratch) if copies else None
        _check_claims(report, read, found)
        rerun(root, report, copies, scratch, found, searched=check_matches(report, read, found))
    return found.close()


def _load(root: Path, name: str, kind: type[ModelT], found: Findings) -> ModelT | None:
    if not (path := _locate(root, name, found)):
        return None
    try:
        if path.stat().st_size > _MAX_JSON_BYTES:
            raise ValueError(f"it is over {_MAX_JSON_BYTES >> 20} MiB")
        data = path.read_bytes()
        with suppress(ValueError, RecursionError, AttributeError):
            if type(version := json.loads(data).get("format")) is int and version > 1:
                raise DittoError(
                    "INVALID_INPUT", f"{name} has format {version}. Upgrade ditto-runtime to check it."
                )
        loaded = kind.model_validate_json(data)
        pretty(loaded.model_dump())  # Refuses NaN, which the parser lets in.
        return loaded
    except ValidationError as error:
        found.fault(name, "altered", f"It is not valid: {explain_invalid(error)[:300]}")
    except (OSError, ValueError) as error:
        found.fault(name, "altered", f"It cannot be read: {error}.")
    return None


def _locate(root: Path, name: str, found: Findings) -> Path | None:
    """A report names its own files, so a name is never trusted to stay in the folder."""
    path = root / name
    if "\0" in name or not path.is_relative_to(root) or os.path.realpath(path) != str(path):
        found.fault(name, "altered", "It is a link, or leads outside the folder.")
    elif not os.path.lexists(path):
        found.fault(name, "missing", "It is not in the folder.")
    elif not os.path.isfile(path):
        found.fault(name, "altered", "It is not a regular file.")
    else:
        return path
    return None


def _check_files(root: Path, report: Report | None, manifest: Manifest | None, found: Findings) -> None:
    from .._repository._paths import file_sha256

    listed: list[File] = [*(manifest.files if manifest else ())]
    if manifest and {file.file for file in listed} != {REPORT, MARKDOWN, HTML}:
        found.fault(MANIFEST, "altered", f"It must list {REPORT}, {MARKDOWN} and {HTML}.")
    if report:
        listed += dict.fromkeys([*report.delivery.files, *report.outcome.files])
    matching = 0
    for file in listed:
        if found.blames(file.file) or not (path := _locate(root, file.file, found)):
            continue
        try:
            if (size := path.stat().st_size) != file.bytes:
                found.fault(file.file, "altered", f"It has {size:,} bytes, not {file.bytes:,}.")
            elif (sha256 := file_sha256(path)) != file.sha256:
                found.fault(file.file, "altered", f"Its SHA-256 is {sha256}, not {file.sha256}.")
            else:
                matching += 1
        except OSError as error:
            found.fault(file.file, "missing", f"It cannot be read: {error.strerror}.")
    if matching:
        found.checked.append(f"The hash and size of {counted(matching, 'file')}.")


def _check_extras(root: Path, report: Report, sources: Sequence[Path], found: Findings) -> None:
    names = {REPORT, MARKDOWN, HTML, MANIFEST, *(file.file for file in report.delivery.files)}
    known = {root / name for name in names} | {path.resolve() for path in sources}
    folders = {root / parent for name in names for parent in PurePosixPath(name).parents}

    def extras(folder: Path) -> Iterator[Path]:
        for path in sorted(folder.iterdir()):
            if path in folders and path.is_dir() and not path.is_symlink():
                yield from extras(path)
            elif path not in known and path.name not in _LITTER:
                yield path

    for path in extras(root):
        found.fault(path.relative_to(root).as_posix(), "extra", "The task did not deliver it.")


def _check_derived(root: Path, report: Report, manifest: Manifest | None, found: Findings) -> None:
    """Make again what was made from report.json, so that an edit cannot be hidden by mending a hash."""
    from ._document import embedded_files

    made = {RESULT: pretty(report.outcome.result)}
    shown = embedded_files(report)
    if any(found.blames(file.file) for file in shown):
        found.unchecked.append(
            f"That {MARKDOWN} and {HTML} say what {REPORT} does: a file in them has changed."
        )
    elif manifest is None or manifest.renderer != renderer():
        reason = (
            "another release laid them out, so only their hashes count"
            if manifest
            else "there is no manifest"
        )
        found.unchecked.append(f"That {MARKDOWN} and {HTML} say what {REPORT} does: {reason}.")
    else:
        made |= pages(report, {file.file: (root / file.file).read_bytes() for file in shown})
    agreeing = []
    for name, data in made.items():
        if found.blames(name) or not (path := _locate(root, name, found)):
            continue
        if path.stat().st_size == len(data) and path.read_bytes() == data:
            agreeing.append(name)
        elif not found.blames(REPORT):  # Otherwise the file to blame is already named.
            found.fault(name, "altered", f"It does not say what {REPORT} does. One of the two was rewritten.")
    if agreeing:
        found.checked.append(f"What {REPORT} gives when it is written out again: {', '.join(agreeing)}.")


def _check_claims(report: Report, read: Callable[[str], str | None] | None, found: Findings) -> None:
    from .._evidence import check_interpretation

    if (told := report.interpretation) is None:
        return
    problems = check_interpretation(
        told,
        report.outcome.result,
        instruction=report.instruction or "",
        sources=read or (lambda path: _as_quoted(told.issues, path)),
    )
    for problem in problems:
        found.fault(REPORT, "unsupported", _ADVICE_TO_A_MODEL.sub("", problem))
    quotes = f"The lines quoted by {counted(len(told.issues), 'issue')}"
    if not problems:
        citations = counted(sum(len(insight.evidence) for insight in told.insights), "citation")
        found.checked.append(f"{citations} and the numbers in the answer, against the result.")
        found.checked += [f"{quotes}, against the sources."] * bool(told.issues and read)
    found.unchecked += [f"{quotes}: that needs the sources."] * bool(told.issues and not read)


def _as_quoted(issues: Sequence[Issue], path: str) -> str:
    """Stand in for a source with just the quoted lines, since the answer may use their numbers."""
    lines = {issue.line: issue.quote for issue in issues if issue.path == path and issue.line <= _MAX_LINE}
    return "\n".join(lines.get(number, "") for number in range(1, max(lines, default=0) + 1))
