"""Starts an ended task again, from the request that its history holds."""

from dataclasses import dataclass
from typing import Any

from temporalio.client import Client
from temporalio.common import WorkflowIDConflictPolicy, WorkflowIDReusePolicy
from temporalio.converter import WorkflowSerializationContext

from ._errors import DittoError
from ._firings import marked
from ._graph_children import WORKFLOW_TASK_TIMEOUT
from ._runs import Handle, start_of
from ._task import workflow_id


@dataclass(frozen=True)
class Request:
    """`task` is plain JSON, since a client need not have the type of its input."""

    workflow: str
    workflow_id: str
    task_queue: str
    task: dict[str, Any]


async def request_of(client: Client, run: Handle, name: str) -> Request:
    """Give what would start the task `name` again, or raise if it cannot be."""
    described = await run.describe()
    if described.close_time is None:
        raise DittoError("INVALID_INPUT", f"Task {name} is running.")
    converter = client.data_converter.with_context(WorkflowSerializationContext(client.namespace, run.id))
    match await converter.decode((await start_of(run)).input.payloads):
        case [{"origin": {"effects": "rehearse", "task": original}}]:
            raise DittoError("INVALID_INPUT", f"Task {name} is a rehearsal. Rehearse {original} again.")
        case [{"parent": {"tasks": [root, *_]}}]:
            # On its own, it would work for a caller that has gone, and take its asks nowhere.
            raise DittoError("INVALID_INPUT", f"Task {name} is a child task. Retry its root, {root}.")
        case [{"id": str()} as given]:
            task = {key: value for key, value in given.items() if key not in ("resume", "stop_after")}
        case _:
            raise DittoError("INVALID_INPUT", f"Task {name} was not started with a task's JSON object.")
    id = run.id
    if firing := marked(described.typed_search_attributes):  # Its input has the ID that all firings share.
        id, task["id"] = workflow_id(*firing), firing[1]
    return Request(described.workflow_type, id, described.task_queue, task)


async def start_again(client: Client, request: Request, model: str | None, task_queue: str | None) -> Handle:
    """If someone else has just started it, join that run."""
    await client.start_workflow(
        request.workflow,
        request.task | {"model": model} if model else request.task,
        id=request.workflow_id,
        task_queue=task_queue or request.task_queue,
        task_timeout=WORKFLOW_TASK_TIMEOUT,
        id_reuse_policy=WorkflowIDReusePolicy.ALLOW_DUPLICATE,
        id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
    )
    return client.get_workflow_handle(request.workflow_id)
