"""Checks a model's claim against the stored evidence and the service as it is now."""

import hashlib

from ditto_activities._engine.stores._artifacts import is_sha256
from ditto_activities._publishing._integrity import altered, rejected
from ditto_runtime import DittoError, ToolContext, ToolError, tool
from ditto_workflows.jobs._internal import VERIFY, ClaimReceipt, JobClaim, Verified

from ._claim_rules import RESULT_TOOLS, Evidence, unsupported
from ._evidence import as_file, find_evidence, load_record, save_record
from ._service import JobExport, JobState, ResponseT, call_service
from ._task import AuthorizedTask
from ._wording import summarize


@tool(VERIFY, effect="read", controller_only=True, fresh=True)
async def verify(claim: JobClaim, context: ToolContext) -> Verified:
    """Give the ID of the claim's receipt. A `ToolError` is a rejection, which goes back to the model."""
    task = await AuthorizedTask.resume(context)
    cited = [await _cited(task, id) for id in dict.fromkeys(claim.evidence_ids)]
    if not cited:
        raise rejected("Cite at least one evidence_id.")
    state = await _reread(task, "/status", JobState)
    await _check_against_the_service(task, claim, cited, state)
    if problem := unsupported(claim, cited, task.request.job_id):
        raise rejected(problem)
    job_state = ", ".join(filter(None, [state.state, state.error_code]))[:200]
    receipt = ClaimReceipt(
        fingerprint=task.fingerprint,
        status=claim.status,
        total_cents=claim.total_cents,
        evidence_ids=tuple(evidence.id for evidence in cited),
        summary=summarize(task.request, claim.status, claim.total_cents if state.complete else job_state),
    )
    text = as_file(receipt)
    id = hashlib.sha256(text.encode()).hexdigest()
    await save_record(task, f"verification/{id}", text)
    return Verified(verification_id=id)


async def load_receipt(task: AuthorizedTask, id: str) -> ClaimReceipt:
    content = await load_record(task, f"verification/{id}")
    if content is not None and hashlib.sha256(content).hexdigest() == id:
        receipt = ClaimReceipt.model_validate_json(content)
        if receipt.fingerprint == task.fingerprint:
            return receipt
    raise altered(f"verification/{id}")


async def _cited(task: AuthorizedTask, id: str) -> Evidence:
    evidence = await find_evidence(task, id) if is_sha256(id) else None
    if evidence is None:
        raise rejected(f"No tool gave the evidence_id {id!r}. Copy IDs from the tools' results.")
    return evidence


async def _check_against_the_service(
    task: AuthorizedTask, claim: JobClaim, cited: list[Evidence], state: JobState
) -> None:
    if claim.status == "completed" and not state.complete:
        raise rejected("The job is not complete.")
    if claim.status == "needs_human" and state.complete:
        raise rejected("The job is complete, so it needs no person. Fetch its result.")
    if state.complete and (results := [each for each in cited if each.tool in RESULT_TOOLS]):
        current = (await _reread(task, "/result", JobExport)).csv
        if any(each.data["csv"] != current for each in results):
            raise rejected(
                f"A cited CSV differs from the service's current one. Call {results[0].tool} again."
            )


async def _reread(task: AuthorizedTask, path: str, kind: type[ResponseT]) -> ResponseT:
    """A service that is down says nothing about the claim, so it does not cost the model a step."""
    try:
        return await call_service(task, "GET", path, kind)
    except ToolError as error:
        message = (
            f"The claim could not be verified: {error.message} Run the task again when the service is back."
        )
        raise DittoError("JOB_SERVICE_UNAVAILABLE", message, retryable=True) from None
