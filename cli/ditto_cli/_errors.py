"""What each error means to the user, and its exit code."""

import sys
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from ._lazy import LazyModule
from ._output import Output

if TYPE_CHECKING:
    from . import _faults
else:
    _faults = LazyModule("ditto_cli._faults")

_INTERRUPTED = 130


class Done(Exception):
    """Ends a command early and well. `payload` is its JSON."""

    def __init__(self, payload: dict[str, Any]) -> None:
        self.payload = payload


class Failure(NamedTuple):
    code: str
    message: str
    exit_code: int
    status: str = "failed"


def explain(error: BaseException, out: Output) -> Failure:
    if isinstance(error, KeyboardInterrupt | click.Abort):
        return Failure(
            "INTERRUPTED", f"Interrupted. {out.if_interrupted}".strip(), _INTERRUPTED, "interrupted"
        )
    if isinstance(error, click.ClickException):
        context = getattr(error, "ctx", None)
        hint = f"\nSee `{context.command_path} --help`." if context else ""
        return Failure("USAGE", error.format_message() + hint, 2)
    if "ditto_runtime" in sys.modules and (fault := _faults.describe(error, out.hints)):
        return Failure(*fault)
    message = f"{type(error).__name__}: {error}\nRun it again with DITTO_DEBUG=1 to see where this happened."
    return Failure("INTERNAL_ERROR", message, 1)
