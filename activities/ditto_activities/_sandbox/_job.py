"""One checked request, and the shell functions that tell the supervisor about it."""

import math
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from ditto_runtime import DittoError

ARGUMENT_BYTES = 128 * 1024 - 1  # Linux's limit on one argument or variable.
GLOB_DEPTH = 20
GRACE_SECONDS = 120  # For copying files in, and again for copying them out.

_BASE_ENV = {"HOME": "/tmp", "TMPDIR": "/tmp", "USER": "nobody", "LANG": "C.UTF-8"}


@dataclass(frozen=True)
class Job:
    command: Sequence[str]
    files: Path | None
    stdin: bytes | Path | None
    env: Mapping[str, str]
    collect: Sequence[str]
    into: Path | None
    seconds: float

    def __post_init__(self) -> None:
        if isinstance(self.command, str) or not self.command or self.command[0][:1] in ("", "-"):
            raise _invalid('The command must be a program and its arguments, such as ["python", "main.py"].')
        if not 0 < self.seconds < math.inf:
            raise _invalid("The time limit must be a positive number of seconds.")
        for name in self.env:
            if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
                raise _invalid(f"{name!r} cannot name an environment variable. Use letters, digits and _.")
        for text in (*self.command, *self.collect, *(f"{name}={value}" for name, value in self.env.items())):
            if re.search("[\0\ud800-\udc7f\udd00-\udfff]", text) or len(_bytes(text)) > ARGUMENT_BYTES:
                raise _invalid("An argument or variable is over 128 KB or is not text. Pass it as a file.")
        if isinstance(self.collect, str) or (self.collect and self.into is None):
            raise _invalid("`collect` must be a list of paths, and needs a folder `into` to write them to.")
        for pattern in self.collect:
            path = PurePosixPath(pattern)
            if not pattern or path.is_absolute() or ".." in path.parts or path.parts.count("**") > 1:
                raise _invalid(f"Cannot collect {pattern!r}. Give a path inside /work, with at most one **.")

    def script(self) -> bytes:
        """Define what the supervisor calls. Every piece of the caller's text is quoted."""
        exports = "export " + shlex.join(
            f"{name}={value}" for name, value in {**_BASE_ENV, **self.env}.items()
        )
        patterns = [plain for pattern in self.collect for plain in _without_double_star(pattern)]
        return _bytes(
            f"lifetime={math.ceil(self.seconds) + 5}\n"
            f"present() {{ {exports}; command -v {shlex.quote(self.command[0])} >/dev/null; }}\n"
            f"launch() {{ {exports}; exec {shlex.join(self.command)} 2>&4 4>&-; }}\n"
            f"set -- {shlex.join(patterns)}\n"
        )


def _without_double_star(pattern: str) -> list[str]:
    """Spell `**` as the globs that a POSIX shell knows. At the end it is the folder, which comes whole."""
    parts = PurePosixPath(pattern).parts
    if "**" not in parts:
        return [pattern]
    before, after = parts[: parts.index("**")], parts[parts.index("**") + 1 :]
    if not after:
        return ["/".join(before) or "."]
    return ["/".join((*before, *["*"] * depth, *after)) for depth in range(GLOB_DEPTH + 1)]


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _invalid(message: str) -> DittoError:
    return DittoError("INVALID_INPUT", message)
