"""A model's edits, checked as a whole and then written to a scratch copy of the project."""

import difflib
import hashlib
import re
import stat
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ditto_activities._publishing._integrity import file_sha256
from ditto_runtime import DittoError
from ditto_workflows.analysis._internal import Edit, Replacement

from ._diff import git_diff
from ._paths import locate
from ._protection import Protection
from ._text import NOT_TEXT, Text, load_text, split_lines

MAX_EDITS = 500
_NEAREST_LINES = 40


@dataclass(frozen=True)
class Change:
    """One file, which moves from `source` to `path` if they differ. None stands for a file that is not there."""

    source: str
    path: str
    before: bytes | None
    after: bytes | None
    executable: bool

    @property
    def diff(self) -> bytes:
        return git_diff(self.source, self.path, self.before, self.after, self.executable)

    def as_result(self) -> dict[str, Any]:
        """`before_sha256` is null for a new file, and `after_sha256` for a deleted one."""
        before, after = (
            None if data is None else hashlib.sha256(data).hexdigest() for data in (self.before, self.after)
        )
        moved = {"renamed_from": self.source} if self.source != self.path else {}
        return {"path": self.path, "before_sha256": before, "after_sha256": after, **moved}

    def write(self, folder: Path, *, applied: bool) -> None:
        """Put the file into its new state, or back into its old one."""
        for path in {self.source, self.path}:
            (folder / path).unlink(missing_ok=True)
            with suppress(OSError):  # As git does, since Python would import an empty folder.
                for parent in Path(path).parents[:-1]:
                    (folder / parent).rmdir()
        path, content = (self.path, self.after) if applied else (self.source, self.before)
        if content is not None:
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(content)
            (folder / path).chmod(0o755 if self.executable else 0o644)


def patch_of(changes: Sequence[Change]) -> bytes:
    return b"".join(change.diff for change in changes)


def apply_edits(
    folder: Path, edits: Sequence[Edit], protected: Protection | None, *, add_tests: bool = False
) -> list[Change]:
    """Change `folder`, which must be a scratch copy from `extract`, once every edit has passed.

    The changes come in the order of their paths. PATH_DENIED, PROTECTED_FILE and HASH_MISMATCH are policy
    violations, and are raised first. EDIT_ERROR is feedback for the model. An edit that changes nothing is dropped,
    unless all are like that.
    """
    moves = [_check_allowed(folder, edit, protected, add_tests) for edit in edits]
    if len(edits) > MAX_EDITS:
        raise _correctable(f"There are {len(edits)} edits, and the limit is {MAX_EDITS}.")
    _check_layout(folder, moves)
    changes = []
    for (source, path), edit in sorted(zip(moves, edits, strict=True), key=lambda pair: pair[0][1]):
        file = folder / source
        before = file.read_bytes() if edit.expected_sha256 else None
        after = None if edit.delete else before
        if edit.content is not None or edit.replacements:
            after = _new_bytes(source, file, edit)
        if after != before or source != path:
            executable = before is not None and bool(file.stat().st_mode & stat.S_IXUSR)
            changes.append(Change(source, path, before, after, executable))
    if not changes:
        raise _correctable("The edits change nothing. Send content that differs from the project's files.")
    for change in changes:
        change.write(folder, applied=True)
    return changes


def _correctable(message: str) -> DittoError:
    return DittoError("EDIT_ERROR", message)


def _check_allowed(
    folder: Path, edit: Edit, protected: Protection | None, add_tests: bool
) -> tuple[str, str]:
    """Return where the file is, and where it will be."""
    source, file = locate(folder, edit.path)
    target = source if edit.rename_to is None else locate(folder, edit.rename_to)[0]
    for path in (source, target):
        if protected and (reason := protected.reason(path)):
            new_test = source == target and protected.is_new_test(path)
            if not (new_test and add_tests):
                fix = "To allow new tests, add --add-tests." if new_test else "Change the code under test."
                raise DittoError("PROTECTED_FILE", f"{path} is protected: {reason}. {fix}")
    actual = file_sha256(file) if file.is_file() else None
    if actual != edit.expected_sha256:
        state = f"has the SHA-256 {actual}" if actual else "does not exist"
        raise DittoError(
            "HASH_MISMATCH",
            f"{source} {state}, but the edit expects {edit.expected_sha256 or 'a new file'}. "
            "Plan the edit again from the project as it is now.",
        )
    return source, target


def _check_layout(folder: Path, moves: list[tuple[str, str]]) -> None:
    # The patch may be applied on macOS, where names that differ in case or composition are one file.
    named = [{unicodedata.normalize("NFC", path).casefold(): path for path in move} for move in moves]
    keys = [key for paths in named for key in paths]
    for key, path in (item for paths in named for item in paths.items()):
        if keys.count(key) > 1:
            raise _correctable(f"{path} is edited more than once. Put all of its changes in one edit.")
        if (folder / path).is_dir() or any(other.startswith(key + "/") for other in keys):
            raise _correctable(f"{path} is a folder. Name a file.")
        for parent in Path(path).parents:
            if (folder / parent).is_file():
                raise _correctable(f"{path} cannot be made, since {parent} is a file. Choose another path.")
    for source, path in moves:
        if source != path and (folder / path).exists():
            raise _correctable(f"{source} cannot be renamed to {path}, which exists. Choose another path.")


def _new_bytes(path: str, file: Path, edit: Edit) -> bytes:
    if edit.expected_sha256 is None:
        text, content = Text(""), edit.content or ""
    elif loaded := load_text(file):
        text = loaded
        content = _plain(text.content if edit.content is None else edit.content.removeprefix("\ufeff"))
        for number, replacement in enumerate(edit.replacements, 1):
            content = _replace(content, replacement, f"{path}, replacement {number}")
        content = _with_endings_of(text.content, content)
    else:
        raise _correctable(f"{path} is {NOT_TEXT}, so it cannot be edited.")
    try:
        return text.encode(content)
    except UnicodeEncodeError as error:
        char, line = content[error.start], content.count("\n", 0, error.start) + 1
        raise _correctable(
            f"{path} is encoded as {text.encoding}, which cannot hold {char!r} (U+{ord(char):04X}) on line "
            f"{line}. Use an escape sequence or another character."
        ) from error


def _plain(content: str) -> str:
    return content.replace("\r\n", "\n")


def _replace(content: str, replacement: Replacement, where: str) -> str:
    wanted = _plain(replacement.search)
    first = content.find(wanted)
    if first < 0:
        raise _correctable(
            f"{where}: the search text {wanted[:200]!r} was not found. Copy it exactly, with its indentation and "
            f"without line numbers. Each replacement sees the result of those before it.{_nearest(content, wanted)}"
        )
    if (second := content.find(wanted, first + 1)) >= 0:
        one, two = (content.count("\n", 0, position) + 1 for position in (first, second))
        raise _correctable(
            f"{where}: the search text occurs more than once, first on lines {one} and {two}. "
            "Add neighbouring lines until it is unique."
        )
    return content[:first] + _plain(replacement.replace) + content[first + len(wanted) :]


def _nearest(content: str, wanted: str) -> str:
    """Quote the run of lines that is most like the search text, whatever its indentation."""
    lines, sought = content.split("\n"), wanted.strip("\n").split("\n")[:_NEAREST_LINES]
    places: dict[str, list[int]] = defaultdict(list)
    for number, line in enumerate(lines[:50_000]):
        places[line.strip()[:200]].append(number)
    anchors = sorted(enumerate(line.strip()[:200] for line in sought), key=lambda each: -len(each[1]))[:3]
    starts = {
        max(number - offset, 0)
        for offset, anchor in anchors
        for near in difflib.get_close_matches(anchor, places, cutoff=0.4)
        for number in places[near][:20]
    }
    words = re.findall(r"\w+|\S", "\n".join(sought))[:500]

    def likeness(start: int) -> float:
        window = re.findall(r"\w+|\S", "\n".join(lines[start : start + len(sought)]))[:500]
        return difflib.SequenceMatcher(None, words, window).ratio()

    if not starts:
        return ""
    start = max(sorted(starts), key=likeness)
    quoted = "\n".join(lines[start : start + len(sought)])[:4000]
    return f" The nearest is line {start + 1}, where the file has:\n{quoted}"


def _with_endings_of(original: str, content: str) -> str:
    """Give unchanged lines their own endings back, and other lines the file's commoner ending."""
    crlf, total = original.count("\r\n"), original.count("\n")
    result = content.replace("\n", "\r\n") if crlf * 2 > total else content
    if crlf in (0, total):
        return result
    old, new = split_lines(original), split_lines(result)
    matcher = difflib.SequenceMatcher(None, split_lines(_plain(original)), split_lines(content))
    for source, target, size in matcher.get_matching_blocks():
        new[target : target + size] = old[source : source + size]
    return "".join(new)
