"""Presents a finished task as the command that ran it would."""

import json
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import to_json
from rich.text import Text

from ditto_activities import Settings, Stores, export_files
from ditto_runtime import Artifacts
from ditto_workflows.agent import AgentResult
from ditto_workflows.analysis import Result
from ditto_workflows.jobs import JobResult

from ._agent import show_result
from ._analysis import default_folder, present
from ._options import Payload
from ._output import Output, plain


async def present_any(
    out: Output, value: Any, settings: Settings, tenant: str, id: str, folder: Path | None
) -> Payload:
    """Go by the result's shape, since users' modes and agents have workflow types of their own."""
    for kind in (Result, JobResult, AgentResult[Any]):
        try:
            result = kind.model_validate_json(to_json(value))
        except ValidationError:
            continue
        folder = folder or default_folder(settings, tenant, id)
        async with await Stores.open(settings) as stores:
            artifacts = stores.artifacts(tenant)
            if isinstance(result, Result):
                return await present(out, result, artifacts, folder)
            if isinstance(result, JobResult):
                return await present_job(out, result, artifacts, folder)
            return await show_result(out, result, artifacts, tenant, id)
    out.say(value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False))
    return {"task_id": id, "status": "completed", "result": value}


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
    out.say(Text.assemble(("Report  ", "bold"), plain(folder / "report.md")))
    beside = dict.fromkeys("".join(name.partition("/")[:2]) for name in result.files if name != "report.md")
    out.say(f"        beside {', '.join(beside)}", "dim")
    return {
        "task_id": result.task_id,
        **report.model_dump(mode="json", exclude={"format", "request_id"}),
        "files": [
            {"file": name, "sha256": sha256, "path": str(folder.absolute() / name)}
            for name, sha256 in result.files.items()
        ],
    }
