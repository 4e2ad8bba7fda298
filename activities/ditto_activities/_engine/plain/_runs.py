"""Where a call stands in its workflow, which `activity.info()` does not say.

A run and its resets share one *origin*, the `original_execution_run_id`. Within it, each scheduled activity has a
*place*. An ordinary activity's place is its ID and the time of its event, which a retry keeps, and which a reset keeps
if it keeps the event. Nothing is asked of the workflow's worker. A local activity has no such event, and its ID can
change when its workflow task is tried again, so the workflow numbers its equal calls. One that fails gives its number
to the next. Otherwise a replay would send the failed call anew, although the workflow's own retry of it has succeeded.
"""

import re
import threading
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import count, filterfalse
from typing import Any

from cachetools import LRUCache
from temporalio import activity, worker, workflow
from temporalio.api.common.v1 import Payload
from temporalio.api.workflow.v1 import PendingActivityInfo
from temporalio.client import Client

from ditto_runtime import digest
from ditto_runtime._internal import key_digest

from ._arguments import canonical

HEADER = "ditto-effect-place"
KEY_PREFIX = "run:"
"""Begins the key of a plain activity's receipt, unless it has a business key. No task's ID has a colon."""

_RPC_TIMEOUT = timedelta(seconds=10)


@dataclass(frozen=True)
class Run:
    origin: str
    inherited: frozenset[str] = frozenset()
    """The places of the activities that a reset has kept."""


class Runs:
    """Asks Temporal once about a run, unless a workflow thread of this worker has told of it."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self._known: LRUCache[str, Run] = LRUCache(10_000)
        self._lock = threading.Lock()

    def remember(self, run_id: str, run: Run) -> None:
        with self._lock:
            self._known[run_id] = run

    async def of(self, info: activity.Info) -> Run:
        run_id = str(info.workflow_run_id)
        with self._lock:
            run = self._known.get(run_id)
        if run is None:
            self.remember(run_id, run := await self._read(str(info.workflow_id), run_id))
        return run

    async def pending(self, info: activity.Info) -> dict[str, PendingActivityInfo]:
        """Give the activities that the run still waits for, by ID. A closed run waits for none."""
        handle = self.client.get_workflow_handle(str(info.workflow_id), run_id=info.workflow_run_id)
        run = await handle.describe(rpc_timeout=_RPC_TIMEOUT)
        pending = () if run.close_time else run.raw_description.pending_activities
        return {each.activity_id: each for each in pending}

    async def _read(self, workflow_id: str, run_id: str) -> Run:
        if (origin := await origin_of(self.client, workflow_id, run_id)) == run_id:
            return Run(origin)
        places = set()
        handle = self.client.get_workflow_handle(workflow_id, run_id=run_id)
        async for event in handle.fetch_history_events(rpc_timeout=_RPC_TIMEOUT):
            if event.workflow_task_failed_event_attributes.new_run_id == run_id:
                break
            if activity_id := event.activity_task_scheduled_event_attributes.activity_id:
                places.add(place_of(activity_id, event.event_time.ToDatetime()))
        return Run(origin, frozenset(places))


async def origin_of(client: Client, workflow_id: str, run_id: str) -> str:
    handle = client.get_workflow_handle(workflow_id, run_id=run_id)
    started = await anext(handle.fetch_history_events(page_size=1, rpc_timeout=_RPC_TIMEOUT))
    return started.workflow_execution_started_event_attributes.original_execution_run_id or run_id


def place_of(activity_id: str, scheduled: datetime) -> str:
    """The time is there since a workflow may use an ID again, and a reset gives used IDs to other calls."""
    name = activity_id if re.fullmatch(r"[\w-]{1,64}", activity_id, re.ASCII) else key_digest(activity_id)
    return f"{name}@{scheduled:%Y%m%dT%H%M%S.%f}"


def numbering(runs: Runs, local_effects: Collection[str]) -> type[worker.WorkflowInboundInterceptor]:
    """Make the workflow interceptor. It adds no command, and history does not hold a local activity's headers."""

    class Outbound(worker.WorkflowOutboundInterceptor):
        def __init__(self, next: worker.WorkflowOutboundInterceptor) -> None:
            super().__init__(next)
            self._taken: defaultdict[str, set[int]] = defaultdict(set)

        def start_local_activity(self, input: worker.StartLocalActivityInput) -> workflow.ActivityHandle[Any]:
            if input.activity not in local_effects:
                return self.next.start_local_activity(input)
            converter = workflow.payload_converter()
            call = digest([input.activity, *(canonical(each, converter) for each in input.args)])[:20]
            taken = self._taken[call]
            number = next(filterfalse(taken.__contains__, count(1)))
            place = Payload(metadata={"encoding": b"binary/plain"}, data=f"{call}-{number}".encode())
            handle = self.next.start_local_activity(replace(input, headers={**input.headers, HEADER: place}))

            def release(_: object) -> None:
                if handle.cancelled() or handle.exception():
                    taken.remove(number)

            taken.add(number)
            handle.add_done_callback(release)
            return handle

    class Inbound(worker.WorkflowInboundInterceptor):
        def init(self, outbound: worker.WorkflowOutboundInterceptor) -> None:
            super().init(Outbound(outbound))

        async def execute_workflow(self, input: worker.ExecuteWorkflowInput) -> Any:
            info = workflow.info()
            if info.original_execution_run_id == info.run_id:
                runs.remember(info.run_id, Run(info.run_id))
            return await self.next.execute_workflow(input)

    return Inbound
