"""Admits a task, saves its report, and checks that report against its evidence before each delivery."""

from datetime import UTC, datetime

from ditto_runtime import Artifacts, DittoError, Stored, ToolContext, ToolDispatchResult, tool
from ditto_workflows.jobs import JobReport, JobRequest, JobResult
from ditto_workflows.jobs._contracts import AUTHORIZE, PUBLISH, REPORT, Findings
from ditto_workflows.jobs._shapes import Observation, Turn

from .._parts import read_text
from ._case import Case
from ._evidence import Evidence, Observed, altered, as_file, fetch, find, keep, read
from ._verify import load_receipt
from ._wording import render_markdown, summarize

_VERIFIED = {"status", "summary", "total_cents", "evidence_ids"}


@tool(AUTHORIZE, effect="read", controller_only=True, fresh=True)
async def authorize(request: JobRequest, context: ToolContext) -> str:
    return (await Case.begin(request, context)).fingerprint


@tool(REPORT, effect="read", controller_only=True, fresh=True)
async def save_report(findings: Findings, context: ToolContext) -> str:
    """Save the report, unless an earlier run did. Its conclusions are the receipt's, never the model's."""
    case = await Case.resume(context)
    verification_id = findings.verified.verification_id if findings.verified else None
    if verification_id is None:
        conclusion = {
            "status": "partial",
            "summary": summarize(case.request, "partial", findings.stop_reason),
        }
    else:
        conclusion = (await load_receipt(case, verification_id)).model_dump(include=_VERIFIED)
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
            "goal": case.request.goal,
            "stop_reason": conclusion["status"] if verification_id else findings.stop_reason,
            "verification_id": verification_id,
            "turns": turns,
            "usage": findings.usage,
            "scripted": findings.scripted,
            "generated_at": datetime.now(UTC),
        }
    )
    await keep(case, "report", as_file(report))
    return report.status


@tool(PUBLISH, effect="read", controller_only=True, fresh=True)
async def publish(request: JobRequest, context: ToolContext) -> JobResult:
    """Give the files to deliver. It calls neither the service nor a model, so it always gives the same ones."""
    case = await Case.begin(request, context)
    saved = await fetch(case, "report")
    if saved is None:
        raise altered("report")
    report = JobReport.model_validate_json(saved)
    if report.usage.model_calls > request.max_steps or report.usage.action_calls > request.max_actions:
        raise DittoError("INVALID_STATE", "The saved report is over the request's budgets. Use a new ID.")
    evidence = await _evidence(case, report)
    contents: dict[str, str | bytes] = {"report.json": saved, "report.md": render_markdown(report)}
    if report.status != "partial":
        receipt = await load_receipt(case, report.verification_id or "")
        if receipt.model_dump(include=_VERIFIED) != report.model_dump(include=_VERIFIED):
            raise altered("report")
        contents[f"verification/{report.verification_id}.json"] = as_file(receipt)
    contents |= {f"evidence/{each.id}.json": as_file(each) for each in evidence}
    files = {name: (await context.artifacts.put(content)).sha256 for name, content in contents.items()}
    for each in evidence:
        for name, sha256 in each.data.get("files", {}).items():
            await read(case, name, sha256)
            files[name] = sha256
    return JobResult(
        task_id=context.task_id,
        report=Stored[JobReport](sha256=files["report.json"], size=len(saved)),
        files=files,
        **report.model_dump(include={"status", "stop_reason", "summary", "total_cents", "scripted"}),
    )


async def _observation(result: ToolDispatchResult, artifacts: Artifacts) -> Observation:
    text = "\n".join([await read_text(part, artifacts) for part in result.output.parts])
    outcome = Observation(call_id=result.tool_call_id, tool=result.resolved_tool_name, status=result.status)
    if result.is_error:
        return outcome.model_copy(update={"code": result.code, "error": text})
    return outcome.model_copy(update=dict(Observed.model_validate_json(text)))


async def _evidence(case: Case, report: JobReport) -> list[Evidence]:
    """Load what the model saw, then what it cited, and check the former against the report."""
    seen = [each for turn in report.turns for each in turn.observations if each.status == "success"]
    loaded: dict[str, Evidence] = {}
    for id in [*(each.evidence_id or "" for each in seen), *report.evidence_ids]:
        evidence = loaded.pop(id, None) or await find(case, id)
        if evidence is None:
            raise altered(f"evidence/{id}")
        loaded[id] = evidence
    for each in seen:
        evidence = loaded[each.evidence_id or ""]
        if (evidence.tool, evidence.data) != (each.tool, each.data):
            raise altered("report")
    return list(loaded.values())
