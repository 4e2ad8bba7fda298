"""What each error means to the user, and its exit code."""

import sys
from typing import Any, NamedTuple

import click

from ._output import Output, dittoctl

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


def no_task(id: str, tenant: str) -> Exception:
    from ditto_runtime import DittoError

    listing = dittoctl("list", tenant=tenant)
    return DittoError(
        "TASK_NOT_FOUND",
        f"Tenant {tenant} has no task {id}. Check the ID with `{listing}`, or give another --tenant.",
    )


def explain(error: BaseException, out: Output) -> Failure:
    if isinstance(error, KeyboardInterrupt | click.Abort):
        return Failure(
            "INTERRUPTED", f"Interrupted. {out.if_interrupted}".strip(), _INTERRUPTED, "interrupted"
        )
    if isinstance(error, click.ClickException):
        context = getattr(error, "ctx", None)
        hint = f"\nSee `{context.command_path} --help`." if context else ""
        return Failure("USAGE", error.format_message() + hint, 2)
    if "ditto_runtime" in sys.modules:
        from temporalio.service import RPCError

        from ditto_runtime import DittoError
        from ditto_runtime._error_codes import lookup

        if isinstance(error, RPCError):
            error = DittoError("TEMPORAL_ERROR", f"Temporal did not serve the request: {error}")
        fault = DittoError.of(error)
        if fault is error or fault.code != "EXECUTION_FAILED":
            entry = lookup(fault.code)
            hint = out.hints.get(fault.code, entry.hint if entry.terse else "")
            return Failure(fault.code, _joined(fault.message, hint), entry.kind.exit_code, entry.kind.status)
    message = f"{type(error).__name__}: {error}\nRun it again with DITTO_DEBUG=1 to see where this happened."
    return Failure("INTERNAL_ERROR", message, 1)


def _joined(message: str, hint: str) -> str:
    if not hint:
        return message
    return f"{message} {hint}" if message.endswith(".") else f"{message}\n{hint}"
