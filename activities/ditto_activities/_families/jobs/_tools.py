"""The tools that the model chooses among. Each success is recorded as evidence."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import Annotated, Any

from pydantic import Field

from ditto_activities._engine._parts import read_text
from ditto_runtime import Absent, Applied, DittoError, ToolContext, ToolError, tool

from ._case import Case
from ._evidence import Observed, record, recorded
from ._proof import total_cents
from ._service import Export, Logs, State, Unanswered, ask

RUNBOOK = """\
E_TRANSIENT: A passing fault. Retry the job once, then check its result.
E_PERMISSION: Do not retry. A person must restore the export account's access.
"""
_RETRYABLE = "E_TRANSIENT"


@tool(effect="read", records_trajectory=False)
async def job_status(job_id: str, context: ToolContext) -> Observed:
    """Read a job's state, error code and number of retries."""
    case = await Case.for_call(context, "job_status", job_id)
    return await _record(case, "job_status", (await ask(case, "GET", "/status", State)).model_dump())


@tool(effect="read", records_trajectory=False)
async def job_logs(job_id: str, context: ToolContext) -> Observed:
    """Read a job's state and its logs."""
    case = await Case.for_call(context, "job_logs", job_id)
    return await _record(case, "job_logs", (await ask(case, "GET", "/logs", Logs)).model_dump())


@tool(effect="read", records_trajectory=False)
async def runbook_search(
    code: Annotated[str, Field(pattern=r"^E_[A-Z_]{1,50}$")], context: ToolContext
) -> Observed:
    """Find what the runbook says about an error code."""
    case = await Case.for_call(context, "runbook_search")
    given = case.request.runbook
    text = RUNBOOK if given is None else await read_text(given, context.artifacts)
    lines = [line.strip() for line in text.removeprefix("\ufeff").splitlines()]
    data = {
        "code": code,
        "matches": [line for line in lines if line.startswith(f"{code}:")],
        "sha256": hashlib.sha256(text.encode()).hexdigest(),
    }
    return await record(case, "runbook_search", {"code": code}, data)


@tool(effect="reconcilable", retention="durable", records_trajectory=False)
async def job_retry(job_id: str, context: ToolContext) -> Observed:
    """Retry a failed job. First read its logs, which must show E_TRANSIENT, and the runbook for that code."""
    case = await Case.for_call(context, "job_retry", job_id)
    with _unknown_if_unanswered():
        if state := await _operation(case):
            return await _retried(case, state)
        if (state := await ask(case, "GET", "/status", State)).complete:
            return await _retried(case, state, skipped=True)
        await _require_diagnosis(case)
        return await _retried(case, await ask(case, "POST", "/retry", State))


@job_retry.reconciler
async def _ask_the_service(job_id: str, context: ToolContext) -> Applied | Absent:
    case = await Case.for_call(context, "job_retry", job_id)
    state = await _operation(case)
    # The service keeps one result per idempotency key, so a late first request and a resend apply once.
    return Applied(await _retried(case, state)) if state else Absent(resend=True)


@tool(effect="read", retention="durable", records_trajectory=False)
async def job_result(job_id: str, context: ToolContext) -> Observed:
    """Read and check the CSV of a completed job."""
    case = await Case.for_call(context, "job_result", job_id)
    return await _record(case, "job_result", _result(case, (await ask(case, "GET", "/result", Export)).csv))


@tool(effect="read", retention="durable", records_trajectory=False, timeout=600)
async def job_result_browser(job_id: str, context: ToolContext) -> Observed:
    """Download and check the CSV of a completed job, through the portal in a browser."""
    case = await Case.for_call(context, "job_result_browser", job_id)
    visit = await load_browser().visit_portal(case)
    data = _result(case, visit.download.decode(errors="replace"))
    data["files"] = {
        "download.csv": (await context.artifacts.put(visit.download, "text/csv")).sha256,
        "browser.png": (await context.artifacts.put(visit.screenshot, "image/png")).sha256,
    }
    return await _record(case, "job_result_browser", data)


def load_browser() -> ModuleType:
    """Import on first use, since Playwright is an optional extra."""
    try:
        return import_module("._browser", __package__)
    except ImportError:
        raise DittoError(
            "MISSING_DEPENDENCY", "Browser delivery needs Playwright: pip install 'ditto-runtime[browser]'."
        ) from None


async def _record(case: Case, name: str, data: dict[str, Any]) -> Observed:
    return await record(case, name, {"job_id": case.request.job_id}, data)


async def _retried(case: Case, state: State, *, skipped: bool = False) -> Observed:
    return await _record(case, "job_retry", state.model_dump() | {"recovery_skipped": skipped})


def _result(case: Case, text: str) -> dict[str, Any]:
    return {"job_id": case.request.job_id, "csv": text, "total_cents": total_cents(text, case.request.job_id)}


async def _operation(case: Case) -> State | None:
    try:
        return await ask(case, "GET", "/operation", State)
    except ToolError as error:
        if error.code == "HTTP_404":
            return None
        raise


async def _require_diagnosis(case: Case) -> None:
    """Go by the stored evidence, never by what the model says that it saw."""
    evidence = await recorded(case)
    if not any(each.tool == "job_logs" and each.data["error_code"] == _RETRYABLE for each in evidence):
        raise ToolError(f"A retry needs logs that show {_RETRYABLE}, from job_logs.", code="PRECONDITION")
    if not any(each.arguments == {"code": _RETRYABLE} and each.data["matches"] for each in evidence):
        raise ToolError(
            f"A retry needs a runbook entry for {_RETRYABLE}, from runbook_search.", code="PRECONDITION"
        )


@contextmanager
def _unknown_if_unanswered() -> Iterator[None]:
    try:
        yield
    except Unanswered as error:
        raise ToolError(error.message, kind="Io") from None
