"""Starts a fork, and follows it to its result."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ditto_activities._internal import plan_fork
from ditto_runtime import DittoError

from ._families import presenters
from ._families.agent._calls import show_calls
from ._loading import load_modules
from ._options import Payload, TaskFlags
from ._output import Output
from ._results import show_any_result
from ._session import task_session
from ._unserved import find_loop

LOAD_HINTS = {"TOOL_NOT_FOUND": "Name the file of the task's tools with --load."}


async def run_fork(
    out: Output,
    flags: TaskFlags,
    *,
    parent: str,
    step: str,
    load: Sequence[str],
    folder: Path | None,
    **changes: Any,
) -> Payload:
    modules = load_modules(load)
    known = presenters(modules)
    async with task_session(out, flags, *modules, needs_model=False, presenters=known) as session:
        ditto, connection = session.ditto, session.connection
        launch = await plan_fork(ditto, parent, step, id=flags.id, model=flags.model, **changes)
        if session.own_worker:
            require_loop(parent, launch.workflow, modules)
            out.hints |= LOAD_HINTS
        session.keep_if_interrupted()
        if not flags.detach:
            await show_calls(session, only_new=bool(launch.messages))
        handle = await launch.start(ditto)
        if flags.detach:
            return session.detached()
        follower = session.follower(handle)
        if launch.messages:
            value = await follower.turn(launch.messages[0]["message_id"], launch.result(ditto))
        else:
            value = await follower.result()
    settings = connection.settings
    return await show_any_result(out, launch.workflow, value, known, settings, flags.tenant, flags.id, folder)


def require_loop(task_id: str, workflow: str, modules: Sequence[object]) -> None:
    """Raise before anything starts that the command's own worker could not run."""
    if find_loop(workflow, modules) is None:
        raise DittoError(
            "LOAD_FAILED",
            f"Task {task_id} is of the workflow {workflow}. Name the file that defines it with --load.",
        )
