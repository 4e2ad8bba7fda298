"""Checks a model's claim against the stored evidence and the service as it is now."""

import hashlib
import re

from ditto_runtime import DittoError, ToolContext, ToolError, tool
from ditto_workflows.jobs._contracts import VERIFY, Verified
from ditto_workflows.jobs._shapes import JobClaim, Verification

from ._case import Case
from ._evidence import Evidence, altered, as_file, fetch, find, keep, read
from ._service import AboutT, Export, State, ask, total_cents
from ._wording import summarize


@tool(VERIFY, effect="read", controller_only=True, fresh=True)
async def verify(claim: JobClaim, context: ToolContext) -> Verified:
    """Give the ID of the claim's receipt. A `ToolError` is a rejection, which goes back to the model."""
    case = await Case.resume(context)
    cited = [await _cited(case, id) for id in dict.fromkeys(claim.evidence_ids)]
    if not cited:
        raise _rejected("Cite at least one evidence_id.")
    state = await _reread(case, "/status", State)
    if claim.status == "completed":
        await _check_completed(case, claim, cited, state)
        detail = str(claim.total_cents)
    else:
        _check_needs_human(claim, cited, state)
        detail = ", ".join(filter(None, [state.state, state.error_code]))[:200]
    receipt = Verification(
        fingerprint=case.fingerprint,
        status=claim.status,
        total_cents=claim.total_cents,
        evidence_ids=tuple(evidence.id for evidence in cited),
        summary=summarize(case.request, claim.status, detail),
    )
    text = as_file(receipt)
    id = hashlib.sha256(text.encode()).hexdigest()
    await keep(case, f"verification/{id}", text)
    return Verified(verification_id=id)


async def load_receipt(case: Case, id: str) -> Verification:
    content = await fetch(case, f"verification/{id}")
    if content is not None and hashlib.sha256(content).hexdigest() == id:
        receipt = Verification.model_validate_json(content)
        if receipt.fingerprint == case.fingerprint:
            return receipt
    raise altered(f"verification/{id}")


async def _cited(case: Case, id: str) -> Evidence:
    evidence = await find(case, id) if re.fullmatch(r"[0-9a-f]{64}", id) else None
    if evidence is None:
        raise _rejected(f"No tool gave the evidence_id {id!r}. Copy IDs from the tools' results.")
    return evidence


async def _check_completed(case: Case, claim: JobClaim, cited: list[Evidence], state: State) -> None:
    name = case.request.result_tool
    if not state.complete:
        raise _rejected("The job is not complete.")
    results = [evidence.data for evidence in cited if evidence.tool == name]
    if not results:
        raise _rejected(f"Cite the evidence_id that {name} gave.")
    current = (await _reread(case, "/result", Export)).csv
    for result in results:
        if result["csv"] != current:
            raise _rejected(f"A cited CSV differs from the service's current one. Call {name} again.")
        download = result.get("files", {}).get("download.csv")
        if download and await read(case, "download.csv", download) != current.encode():
            raise _rejected("The downloaded file differs from the service's current CSV.")
    if claim.total_cents != total_cents(current, case.request.job_id):
        raise _rejected("total_cents is not the total in the cited CSV.")


def _check_needs_human(claim: JobClaim, cited: list[Evidence], state: State) -> None:
    if state.complete:
        raise _rejected("The job is complete, so it needs no person. Fetch its result.")
    if claim.total_cents is not None:
        raise _rejected("total_cents must be null for needs_human.")
    if not any(evidence.tool in ("job_status", "job_logs") for evidence in cited):
        raise _rejected("Cite the evidence_id that job_status or job_logs gave.")


async def _reread(case: Case, path: str, kind: type[AboutT]) -> AboutT:
    """A service that is down says nothing about the claim, so it does not cost the model a step."""
    try:
        return await ask(case, "GET", path, kind)
    except ToolError as error:
        message = (
            f"The claim could not be verified: {error.message} Run the task again when the service is back."
        )
        raise DittoError("JOB_SERVICE_UNAVAILABLE", message, retryable=True) from None


def _rejected(reason: str) -> ToolError:
    return ToolError(reason, code="CLAIM_REJECTED")
