"""Checks a delivered folder with no server, model or store. It changes nothing, and runs no delivered program."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ditto_runtime import DittoError

from ._findings import ReportVerification
from ._folder import MAX_JSON_BYTES, Folder
from ._manifest import MANIFEST, REPORT, Kind, Manifest

__all__ = ["ReportVerification", "verify_report"]


def verify_report(
    folder: str | os.PathLike[str], sources: Sequence[str | os.PathLike[str]] = ()
) -> ReportVerification:
    """Check the folder of a data or code task, of a job recovery, or of conversations.

    Given a data or code task's `sources`, also check their hashes, the quoted lines, and that the SQL gives the
    result. Raises INVALID_INPUT for a folder that holds no report, or a SOURCE_ error for an unreadable source.
    """
    from .._families.conversation._checks import check_conversations

    found, paths = Folder(Path(folder).resolve()), [Path(source) for source in sources]
    conversations = check_conversations(found)
    # A conversation's work may deliver a file under either name.
    has_report = any(found.has(name) and name not in found.expected for name in (REPORT, MANIFEST))
    if not has_report and not conversations:
        reason = f"has no {REPORT} and no conversation" if found.root.is_dir() else "is not a folder"
        raise DittoError("INVALID_INPUT", f"{folder} {reason}. Name the folder that a task's --out wrote.")
    for path in paths:
        if not path.exists():
            raise DittoError("SOURCE_MISSING", f"{path} does not exist.")
    if (_check_report(found, paths) if has_report else "conversation") != "analysis" and paths:
        found.unchecked.append("The sources that were given: only a data or code report names its sources.")
    found.check_extras(paths)
    return found.close()


def _check_report(found: Folder, sources: Sequence[Path]) -> Kind:
    manifest = found.load(MANIFEST, Manifest)
    kind = manifest.kind if manifest else _apparent_kind(found.root / REPORT)
    if kind == "job_recovery":
        from .._families.jobs._checks import check_job_recovery

        is_readable = check_job_recovery(found, manifest)
    else:
        from .._families.analysis.checks._report import check_analysis

        is_readable = check_analysis(found, manifest, sources)
    if not is_readable:
        if not found.has(MANIFEST):
            raise DittoError("INVALID_INPUT", f"{found.root / REPORT} is not the report of a Ditto task.")
        found.check_hashes(manifest.files if manifest else ())
        found.give_up(f"Everything else, since {REPORT} cannot be read.")
    return kind


def _apparent_kind(report: Path) -> Kind:
    """Without its manifest a folder has a mismatch already, and the rest is still worth checking."""
    with suppress(OSError, ValueError, TypeError, RecursionError):
        is_small = report.is_file() and report.stat().st_size <= MAX_JSON_BYTES
        if is_small and "job_id" in json.loads(report.read_bytes()):
            return "job_recovery"
    return "analysis"
