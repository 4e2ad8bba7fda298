"""Presents a job recovery."""

from pathlib import Path

from ditto_activities import export_files
from ditto_runtime import Artifacts
from ditto_workflows.jobs import JobResult

from ._options import Payload
from ._output import Output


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
    out.say()
    out.say([("Report  ", "bold"), str(folder / "report.md")])
    others = [file.file for file in result.files if file.file != "report.md"]
    beside = dict.fromkeys("".join(name.partition("/")[:2]) for name in others)
    out.say(f"        beside {', '.join(beside)}", "dim")
    return {
        "task_id": result.task_id,
        **report.model_dump(mode="json", exclude={"format", "request_id"}),
        "files": [{**file.model_dump(), "path": str(folder.absolute() / file.file)} for file in result.files],
    }
