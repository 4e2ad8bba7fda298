"""Admits a task, saves its report, and checks that report against its evidence before each delivery."""

from datetime import UTC, datetime

from ditto_activities._engine._parts import read_text
from ditto_activities._publishing import _manifest as folder
from ditto_activities._publishing._integrity import altered, intact, require_stored
from ditto_runtime import Artifacts, DittoError, Stored, ToolContext, ToolDispatchResult, tool
from ditto_workflows import File
from ditto_workflows._internal import as_record
from ditto_workflows.jobs import JobReport, JobRequest, JobResult
from ditto_workflows.jobs._internal import AUTHORIZE, PUBLISH, REPORT, Findings, Observation, Turn

from ._claim_rules import CONCLUSION, Evidence, attachments, contradiction, evidence_ids
from ._evidence import Observed, as_file, find_evidence, load_record, save_record
from ._task import AuthorizedTask
from ._verify import load_receipt
from ._wording import RENDERER, render_markdown, summarize


@tool(AUTHORIZE, effect="read", controller_only=True, fresh=True)
async def authorize(request: JobRequest, context: ToolContext) -> str:
    return (await AuthorizedTask.begin(request, context)).fingerprint


@tool(REPORT, effect="read", controller_only=True, fresh=True)
async def save_report(findings: Findings, context: ToolContext) -> str:
    """Save the report, unless an earlier run did. Its conclusions are the receipt's, never the model's."""
    task = await AuthorizedTask.resume(context)
    verification_id = findings.verified.verification_id if findings.verified else None
    if verification_id is None:
        conclusion = {
            "status": "partial",
            "summary": summarize(task.request, "partial", findings.stop_reason),
        }
    else:
        conclusion = (await load_receipt(task, verification_id)).model_dump(include=CONCLUSION)
    turns = [
        Turn(
            step=turn.step,
            actions=turn.actions,
            observations=tuple([await _observation(each, context.artifacts) for each in turn.observations]),
        )
        for turn in await findings.turns.load(context.artifacts)
    ]
    report = JobReport.model_validate(
        {
            **conclusion,
            "request_id": context.task_id,
            "job_id": task.request.job_id,
            "goal": task.request.goal,
            "stop_reason": conclusion["status"] if verification_id else findings.stop_reason,
            "verification_id": verification_id,
            "turns": turns,
            "usage": findings.usage,
            "scripted": findings.scripted,
            "generated_at": datetime.now(UTC),
        }
    )
    await save_record(task, "report", as_file(report))
    return report.status


@tool(PUBLISH, effect="read", controller_only=True, fresh=True)
async def publish(request: JobRequest, context: ToolContext) -> JobResult:
    """Give the files to deliver. It calls neither the service nor a model, so it always gives the same ones."""
    task = await AuthorizedTask.begin(request, context)
    saved = await load_record(task, "report")
    if saved is None:
        raise altered("report")
    report = JobReport.model_validate_json(saved)
    if report.usage.model_calls > request.max_steps or report.usage.action_calls > request.max_actions:
        raise DittoError("INVALID_STATE", "The saved report is over the request's budgets. Use a new ID.")
    evidence = {id: await _evidence(task, id) for id in evidence_ids(report)}
    receipt = await load_receipt(task, report.verification_id) if report.verification_id else None
    if problem := contradiction(report, evidence, receipt):
        raise altered("report", problem)
    contents: dict[str, str | bytes] = {folder.REPORT: saved, folder.MARKDOWN: render_markdown(report)}
    if receipt:
        contents[f"verification/{report.verification_id}.json"] = as_file(receipt)
    contents |= {f"evidence/{id}.json": as_file(each) for id, each in evidence.items()}
    for name, sha256 in attachments(evidence.values()).items():
        with intact(name):
            contents[name] = await context.artifacts.get(sha256)
    files = [await File.put(context.artifacts, name, content) for name, content in contents.items()]
    listing = folder.manifest("job_recovery", RENDERER, context.task_id, files)
    written = JobResult(
        task_id=context.task_id,
        report=Stored[JobReport](sha256=files[0].sha256, size=files[0].bytes),
        files=(*files, await File.put(context.artifacts, folder.MANIFEST, listing)),
        **report.model_dump(include={"status", "stop_reason", "summary", "total_cents", "scripted"}),
    )
    # The first result stands, since a later release may lay out other pages under a delivery that has been made.
    result = JobResult.model_validate(await task.put("result", as_record(written)))
    if result.model_copy(update={"files": written.files}) != written:
        raise altered("result")
    await require_stored(context.artifacts, [(file.file, file.sha256) for file in result.files])
    return result


async def _observation(result: ToolDispatchResult, artifacts: Artifacts) -> Observation:
    text = "\n".join([await read_text(part, artifacts) for part in result.output.parts])
    outcome = Observation(call_id=result.tool_call_id, tool=result.resolved_tool_name, status=result.status)
    if result.is_error:
        return outcome.model_copy(update={"code": result.code, "error": text})
    return outcome.model_copy(update=dict(Observed.model_validate_json(text)))


async def _evidence(task: AuthorizedTask, id: str) -> Evidence:
    if (evidence := await find_evidence(task, id)) is None:
        raise altered(f"evidence/{id}")
    return evidence
