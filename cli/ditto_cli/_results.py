"""Presents a finished task as the command that ran it would."""

import json
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ditto_activities import Settings, Stores
from ditto_runtime import Artifacts
from ditto_workflows import File

from ._options import Payload
from ._output import Output

_FILES_NAMED = 12


def default_folder(settings: Settings, tenant: str, task_id: str) -> Path:
    return settings.home / "output" / tenant / task_id


def located(files: Sequence[File], folder: Path) -> list[Payload]:
    return [{**file.model_dump(), "path": str(folder.absolute() / file.file)} for file in files]


def name_report(out: Output, folder: Path, report: str, files: Sequence[File]) -> None:
    """Say where the report is, and which files and folders are beside it."""
    others = [*dict.fromkeys("".join(file.file.partition("/")[:2]) for file in files if file.file != report)]
    more = f" and {len(others) - _FILES_NAMED} more" if len(others) > _FILES_NAMED else ""
    out.say()
    out.say([("Report  ", "bold"), str(folder / report)])
    out.say(f"        beside {', '.join(others[:_FILES_NAMED])}{more}", "dim")


async def present_any(
    out: Output, value: Any, settings: Settings, tenant: str, id: str, folder: Path | None
) -> Payload:
    present = None
    with suppress(ValidationError):  # A user's own result may have the same fields.
        present = _presenter(out, value, tenant, id, folder or default_folder(settings, tenant, id))
    if present is None:
        out.say(value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False))
        return {"task_id": id, "status": "completed", "result": value}
    async with await Stores.open(settings) as stores:
        return await present(stores.artifacts(tenant))


def _presenter(
    out: Output, value: Any, tenant: str, id: str, folder: Path
) -> Callable[[Artifacts], Awaitable[Payload]] | None:
    """Load the result's own family. Go by its fields, since users' modes and agents have their own workflow types."""
    match value:
        case {"mode": _, "report": _}:
            from ditto_workflows.analysis import Result

            from ._families.analysis._run import present

            result = Result.model_validate(value)
            return lambda artifacts: present(out, result, artifacts, folder)
        case {"stop_reason": _, "report": _}:
            from ditto_workflows.jobs import JobResult

            from ._families.jobs._result import present_job

            recovery = JobResult.model_validate(value)
            return lambda artifacts: present_job(out, recovery, artifacts, folder)
        case {"stop_reason": _, "turns": _}:
            from ditto_workflows.agent import AgentResult

            from ._families.agent._run import show_result

            answered: AgentResult[Any] = AgentResult.model_validate(value)
            return lambda artifacts: show_result(out, answered, artifacts, tenant, id)
    return None
