"""TASK.CLAIM: ties a task's ID to one request, whichever client started it."""

from temporalio import activity

from ditto_runtime import DittoError
from ditto_runtime._internal import REVISION, Claim, Origin, Step, conflict, nodes

from .._namespaces import namespace_id
from .._search_attributes import has_search_attributes
from .._services import Services
from ..stores._claims import PRUNED, PRUNING, REBUILT, has_begun
from ..stores._origins import parse_origin, read_task
from ._earlier_runs import earlier_claim

_DERIVED = "derived:"
"""Begins the fingerprint of a task with an origin. No worker that does not know of origins can then claim it."""


async def claim(services: Services, step: Step, request: nodes.ClaimRequest) -> Claim:
    if step.generation:
        await services.stores._used_keys.record(step, request.used_keys)
        row = await read_task(services.stores._database, step.tenant, step.task)
        origin = (row and row.origin) or request.origin
    else:
        # A child's step names its parent's stores, which have been checked against this worker's.
        if not (request.first_run or step.store) and not await has_begun(
            services.stores, step.tenant, step.task
        ):
            await _refuse_other_stores(services, step)
        origin = await _bind(services, step, request)
    if origin is not None and request.revision < 3:
        raise conflict(step.task)
    routes = {"model": services.settings.model_queue, "sandbox": services.settings.sandbox_queue}
    return Claim(
        store=services.stores.id,
        queues={kind: queue for kind, queue in routes.items() if queue},
        revision=min(request.revision, REVISION),
        max_graphs=request.max_graphs,
        task=step.task,
        searchable=request.revision >= 3 and await has_search_attributes(activity.client()),
        local_tools=services.tools.local_names() if request.revision >= 4 else (),
        origin=origin,
    )


async def _refuse_other_stores(services: Services, step: Step) -> None:
    """A task that is new to these stores may have run on others, which hold its receipts."""
    earlier = await earlier_claim(activity.client(), activity.info())
    if earlier and earlier.task == step.task and earlier.store != services.stores.id:
        raise services.stores._wrong_store(step.task, earlier.store)


async def _bind(services: Services, step: Step, request: nodes.ClaimRequest) -> Origin | None:
    """Give the origin that the task's first claim stored."""
    database, origin = services.stores._database, request.origin
    if origin and origin.effects != "rehearse":
        source = await read_task(database, step.tenant, origin.task)
        if source is None or source.fingerprint in (PRUNING, PRUNED):
            raise DittoError("TASK_PRUNED", f"These stores no longer have the fork's parent, {origin.task}.")
    row = {
        "tenant": step.tenant,
        "id": step.task,
        "workflow": request.workflow,
        "fingerprint": _DERIVED + request.fingerprint if origin else request.fingerprint,
        "workflow_id": activity.info().workflow_id,
        "namespace": await namespace_id(activity.client()),
        "parent": step.ancestors[-1] if step.ancestors else None,
        "origin": origin and origin.model_dump_json(exclude_defaults=True),
        "forked_from": origin.task if origin and origin.effects != "rehearse" else None,
        "request": request.task,
        "started_by": request.started_by,
    }
    unsorted = () if origin else request.unsorted
    claimed = await database.fetch(
        f"INSERT INTO tasks ({', '.join(row)}, created_at, claimed_at) "
        f"VALUES ({', '.join('?' for _ in row)}, {database.now}, {database.now}) ON CONFLICT (tenant, id) DO UPDATE "
        "SET workflow_id = excluded.workflow_id, namespace = excluded.namespace, claimed_at = excluded.claimed_at, "
        "parent = COALESCE(tasks.parent, excluded.parent), origin = COALESCE(tasks.origin, excluded.origin), "
        "forked_from = COALESCE(tasks.forked_from, excluded.forked_from), "
        "request = COALESCE(excluded.request, tasks.request), "
        "fingerprint = CASE WHEN tasks.origin IS NULL THEN excluded.fingerprint ELSE ? END "
        f"WHERE tasks.fingerprint IN (excluded.fingerprint, ?, '{REBUILT}') "
        f"OR substr(tasks.fingerprint, 1, 16) IN ({', '.join('?' for _ in unsorted) or 'NULL'}) RETURNING origin",
        [*row.values(), *[_DERIVED + request.fingerprint] * 2, *unsorted],
    )
    if not claimed:
        standing = await read_task(database, step.tenant, step.task)
        if standing and standing.fingerprint in (PRUNING, PRUNED):
            raise DittoError(
                "TASK_PRUNED", f"Task {step.task} has been pruned, so it cannot run again. Use a new ID."
            )
        raise conflict(step.task)
    stored = parse_origin(claimed[0][0])
    if origin and not origin.same_as(stored):
        raise conflict(step.task)
    return stored
