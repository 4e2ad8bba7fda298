"""Presents a job recovery."""

from pathlib import Path

from ditto_activities import export_files
from ditto_cli._options import Payload
from ditto_cli._output import Output
from ditto_cli._results import located, name_report
from ditto_runtime import Artifacts
from ditto_workflows.jobs import JobResult


async def present_job(
    out: Output, result: JobResult, artifacts: Artifacts, folder: Path, remark: str = ""
) -> Payload:
    """Export a job recovery's files, print its calls and summary, and give the task's JSON."""
    report = await result.report.load(artifacts)
    await export_files(result.files, artifacts, folder)
    rows = [
        (turn.step, seen.tool, seen.status, seen.code or (seen.evidence_id or "")[:12])
        for turn in report.turns
        for seen in turn.observations
    ]
    out.say()
    if rows:
        out.table(["Step", "Tool", "Outcome", "Evidence or error"], rows)
        out.say()
    out.say(report.summary, "bold")
    if remark:
        out.say(remark)
    if report.scripted:
        out.say("The model was scripted.", "yellow")
    name_report(out, folder, "report.md", result.files)
    return {
        "task_id": result.task_id,
        **report.model_dump(mode="json", exclude={"format", "request_id"}),
        "files": located(result.files, folder),
    }
