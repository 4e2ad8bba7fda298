"""Everything that a command prints. Text from data and models stays text."""

import errno
import json
import os
import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, TextIO

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_UNWRAPPED = 10_000


def debugging() -> bool:
    return os.environ.get("DITTO_DEBUG", "") not in ("", "0")


def plain(text: object, style: str = "") -> Text:
    """Make text that is neither markup nor able to steer a terminal."""
    return Text(_UNSAFE.sub("\ufffd", str(text).replace("\r\n", "\n")), style)


def dittoctl(*arguments: str, tenant: str = "default") -> str:
    """Spell a command for the user to copy."""
    return shlex.join(["dittoctl", *arguments, *([] if tenant == "default" else ["--tenant", tenant])])


class _Console(Console):
    def on_broken_pipe(self) -> None:
        self.quiet = True
        if not self.stderr:  # A task goes on when nobody reads its progress.
            raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE))


class Output:
    """`say`, `table` and `show` go to stdout and are silent under --json. `note` always goes to stderr."""

    def __init__(self, *, json: bool) -> None:
        self.json = json
        self.exit_code = 0
        self.task_id: str | None = None
        """Named in the JSON of an error."""
        self.if_interrupted = ""
        """What to tell the user after Ctrl-C."""
        self._stdout: TextIO = sys.stdout
        self._emitted = False

    @cached_property
    def stdout(self) -> Console:
        return _console(stderr=False)

    @cached_property
    def stderr(self) -> Console:
        return _console(stderr=True)

    def reserve_stdout(self) -> None:
        """Keep stdout for the JSON object. What users' code and its subprocesses print goes to stderr."""
        self._stdout = os.fdopen(os.dup(1), "w")
        os.dup2(2, 1)

    def emit(self, payload: Mapping[str, Any] | None) -> None:
        """Print the command's one JSON object, unless it has been printed. It may hold pydantic models."""
        if self.json and not self._emitted:
            self._emitted = True
            text = json.dumps(payload or {}, default=_jsonable)
            print(text, file=self._stdout, flush=True)

    def say(self, text: str | Text = "", style: str = "") -> None:
        """Print a line that is never broken, so that a path or a command in it can be copied."""
        if not self.json:
            self.stdout.print(text if isinstance(text, Text) else plain(text, style), soft_wrap=True)

    def show(self, renderable: RenderableType) -> None:
        """Print something that is wrapped to the terminal. Build its text with `plain`."""
        if not self.json:
            self.stdout.print(renderable)

    def table(self, columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
        """Print a table, with columns of numbers aligned to the right."""
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, border_style="dim")
        for index, name in enumerate(columns):
            numeric = all(isinstance(row[index], int | float | None) for row in rows)
            table.add_column(plain(name), justify="right" if rows and numeric else "left", overflow="fold")
        for row in rows:
            table.add_row(*map(_cell, row))
        self.show(table)

    def note(self, text: str | Text, style: str = "dim") -> None:
        self.stderr.print(text if isinstance(text, Text) else plain(text, style), soft_wrap=True)

    def error(self, code: str, message: str) -> None:
        label = {"INTERRUPTED": "", "USAGE": "Error: "}.get(code, f"Error ({code}): ")
        self.note(Text.assemble(plain(label, "bold red"), plain(message)))


def _console(*, stderr: bool) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    if hasattr(stream, "reconfigure"):
        stream.reconfigure(errors="replace")
    width = None if stream.isatty() else _UNWRAPPED
    return _Console(stderr=stderr, markup=False, highlight=False, emoji=False, width=width)


def _cell(value: object) -> Text:
    if isinstance(value, Text):
        return value
    return plain("NULL", "dim") if value is None else plain(value)


def _jsonable(value: object) -> Any:
    from pydantic_core import to_jsonable_python

    return to_jsonable_python(value, inf_nan_mode="strings")
