"""What the library's errors mean to the user."""

from collections.abc import Mapping

from temporalio.service import RPCError

from ditto_runtime import DittoError
from ditto_runtime._internal import lookup


def describe(error: BaseException, hints: Mapping[str, str]) -> tuple[str, str, int, str] | None:
    """Give the code, message, exit code and status, or None if the error is a bug."""
    if isinstance(error, RPCError):
        error = DittoError("TEMPORAL_ERROR", f"Temporal did not serve the request: {error}")
    fault = DittoError.of(error)
    if fault is not error and fault.code == "EXECUTION_FAILED":
        return None
    entry, message = lookup(fault.code), fault.message
    if hint := hints.get(fault.code, entry.hint if entry.terse else ""):
        message = f"{message} {hint}" if message.endswith(".") else f"{message}\n{hint}"
    return fault.code, message, entry.kind.exit_code, entry.kind.status
