"""Search with ripgrep, over the same decoded text that a read shows."""

import subprocess
import tempfile
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from ditto_activities._engine._programs import find_program
from ditto_runtime import DittoError, Value

from ._ignore import Glob
from ._paths import list_files
from ._text import MAX_TEXT_BYTES, Text, load_text

MAX_MATCHES = 100
MAX_QUERY = 1000
MAX_LINE = 400
SECONDS = 60
_BATCH = 250
# One thread keeps the files in order. Only positions are read from the output, so lines are left out of it.
_FLAGS = (
    "--no-config --threads=1 --text --crlf --encoding=none --with-filename --null --column --max-columns=1"
)


class Match(Value):
    """`line` counts from 1. If `clipped`, `text` is only the part of a long line around the match."""

    path: str
    line: int
    text: str
    clipped: bool = False


class SearchResult(Value):
    """Matches by path and line. `truncated` means that there are more; `too_large` files were not searched."""

    query: str
    matches: list[Match]
    truncated: bool
    too_large: list[str]


def search(
    folder: Path, query: str, *, regex: bool = False, glob: str | None = None, limit: int = MAX_MATCHES
) -> SearchResult:
    """Find the lines that hold `query`, in the text files that match `glob` (`!glob`: that do not).

    Raises INVALID_QUERY, which a model can correct, or SEARCH_FAILED.
    """
    if not 0 < len(query) <= MAX_QUERY or any(c in "\0\r\n" or "\ud800" <= c <= "\udfff" for c in query):
        raise DittoError("INVALID_QUERY", f"Search for one line of text, of 1 to {MAX_QUERY} characters.")
    folder = folder.absolute()
    paths = list_files(folder)
    if glob:
        try:
            pattern = Glob(glob.removeprefix("!").removeprefix("./"))
        except ValueError as error:
            raise DittoError(
                "INVALID_QUERY", f"The glob {glob!r} is malformed. Try 'src/**/*.py'."
            ) from error
        paths = [path for path in paths if pattern.covers(path) != glob.startswith("!")]
        if not paths:
            raise DittoError(
                "INVALID_QUERY", f"No file matches the glob {glob!r}. Use .gitignore syntax, such as '*.py'."
            )
    command = [str(find_program("rg")), *_FLAGS.split(), f"--max-count={limit + 1}"]
    command += [*([] if regex else ["--fixed-strings"]), "--regexp", query, "--"]
    with tempfile.TemporaryDirectory() as scratch:
        found = list(islice(_matches(command, folder, paths, Path(scratch)), limit + 1))
    return SearchResult(
        query=query,
        matches=found[:limit],
        truncated=len(found) > limit,
        too_large=[path for path in paths if (folder / path).stat().st_size > MAX_TEXT_BYTES][:limit],
    )


def _matches(command: list[str], folder: Path, paths: list[str], scratch: Path) -> Iterator[Match]:
    deadline = time.monotonic() + SECONDS
    for offset in range(0, len(paths), _BATCH):
        batch = {}
        for index, path in enumerate(paths[offset : offset + _BATCH]):
            file = folder / path
            if text := load_text(file):
                if text.bom or text.encoding != "utf-8":
                    file = scratch / str(index)
                    file.write_bytes(text.content.encode())
                batch[bytes(file)] = path
        output = _run([*command, *batch], deadline) if batch else b""
        position, current, lines = 0, "", []
        while position < len(output):
            split = output.index(b"\0", position)
            path = batch[output[position:split]]
            position = output.index(b"\n", split) + 1
            number, column = map(int, output[split + 1 : position].split(b":")[:2])
            if path != current:
                current, lines = path, (load_text(folder / path) or Text("")).lines()
            yield _match(path, number, lines[number - 1], column)


def _run(command: list[str | bytes], deadline: float) -> bytes:
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=deadline - time.monotonic()
        )
    except subprocess.TimeoutExpired as error:
        raise DittoError(
            "SEARCH_FAILED", f"The search took over {SECONDS} s. Narrow it by a glob."
        ) from error
    if done.returncode not in (0, 1):
        reason = done.stderr.decode(errors="replace").strip()[:600]
        code = "INVALID_QUERY" if "regex" in reason or "pattern" in reason else "SEARCH_FAILED"
        raise DittoError(code, f"ripgrep refused the search: {reason}")
    return done.stdout


def _match(path: str, number: int, line: str, column: int) -> Match:
    if len(line) <= MAX_LINE:
        return Match(path=path, line=number, text=line)
    start = max(0, len(line.encode()[:column].decode(errors="ignore")) - MAX_LINE // 4)
    return Match(path=path, line=number, text=line[start : start + MAX_LINE], clipped=True)
