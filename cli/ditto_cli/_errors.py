"""What each error means to the user, and its exit code."""

import sys
from typing import Any, NamedTuple

import click

from ._output import Output, dittoctl

# Whether the command or the workflow found it, the user has to change what they gave.
_BAD_INPUT = {
    *("INVALID_INPUT", "NO_TESTS", "SOURCE_AMBIGUOUS", "SOURCE_CHANGED", "SOURCE_DENIED", "SOURCE_EMPTY"),
    *("SOURCE_MISSING", "SOURCE_TOO_LARGE", "SOURCE_UNREADABLE"),
    *("INVALID_SETTINGS", "HOME_UNUSABLE", "MODEL_NOT_CONFIGURED", "PROVIDER_NOT_FOUND", "NO_WORKER"),
    *("LOAD_FAILED", "DUPLICATE_NAME", "INVALID_TOOL", "OUTPUT_CONFLICT", "OUTPUT_UNWRITABLE"),
    *("TASK_CONFLICT", "TASK_ENDED", "TASK_NOT_FOUND", "NOT_FOUND", "NOT_UNKNOWN", "NOT_WAITING"),
    *("MISSING_KEY", "TASK_PRUNED", "TOOL_NOT_FOUND", "MCP_SERVER_NOT_FOUND"),
}
# A conversation did not take the turn, and nothing has changed.
_REFUSALS = {
    *("STALE_REVISION", "WRONG_TOKEN", "NOT_DELIVERED", "MESSAGE_CONFLICT", "CONVERSATION_FULL", "BUSY"),
    *("NOT_AWAITING_CHOICE", "UNKNOWN_CHOICE", "INVALID_SOURCE"),
}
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

        if isinstance(error, RPCError):
            return Failure("TEMPORAL_ERROR", f"Temporal did not serve the request: {error}", 1)
        fault = DittoError.of(error)
        if fault is error or fault.code != "EXECUTION_FAILED":
            if fault.code in _REFUSALS:
                return Failure(fault.code, fault.message, 2, "refused")
            status = "cancelled" if fault.code == "CANCELLED" else "failed"
            message = f"{fault.message} {out.hints.get(fault.code, '')}".rstrip()
            return Failure(fault.code, message, 2 if fault.code in _BAD_INPUT else 1, status)
    message = f"{type(error).__name__}: {error}\nRun it again with DITTO_DEBUG=1 to see where this happened."
    return Failure("INTERNAL_ERROR", message, 1)
