"""TASK.CLAIM: ties a task's ID to one request, whichever client started it."""

from temporalio import activity

from ditto_runtime._nodes import ClaimRequest, Step
from ditto_runtime._task import Claim, conflict

from .._services import Services


async def claim(services: Services, step: Step, request: ClaimRequest) -> Claim:
    database = services.stores._database
    claimed = await database.fetch(
        "INSERT INTO tasks (tenant, id, workflow, workflow_id, fingerprint, created_at, claimed_at) "
        f"VALUES (?, ?, ?, ?, ?, {database.now}, {database.now}) "
        "ON CONFLICT (tenant, id) DO UPDATE SET workflow_id = excluded.workflow_id, claimed_at = excluded.claimed_at "
        "WHERE tasks.fingerprint = excluded.fingerprint RETURNING id",
        [step.tenant, step.task, request.workflow, activity.info().workflow_id, request.fingerprint],
    )
    if not claimed:
        raise conflict(step.task)
    return Claim(store=services.stores.id)
