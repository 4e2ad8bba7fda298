"""A Temporal peer as it is, on a client and a worker that are tuned as the product's are.

BENCH_VARIANT is the peer's module, followed by `local` to run all of its activities as local ones. Those cannot
heartbeat, so a peer has a tuned contestant of each kind.
"""

import asyncio
import hashlib
import importlib
import os
from contextlib import asynccontextmanager
from dataclasses import fields, replace
from datetime import timedelta

from peers import job, temporal_base
from temporalio import activity, worker
from temporalio.api.common.v1 import Payload
from temporalio.client import Client
from temporalio.converter import DataConverter, ExternalStorage, StorageDriver, StorageDriverClaim

SECOND = timedelta(seconds=1)
HEARTBEAT_TIMEOUT, WORKFLOW_TASK_TIMEOUT = 6 * SECOND, 7 * SECOND
THRESHOLD_BYTES = 1024


class Files(StorageDriver):
    """Equal payloads share a file, across tasks too. Nothing is synced to disk, which favours the peer."""

    def name(self):
        return "files"

    async def store(self, context, payloads):
        claims = []
        for payload in payloads:
            content = payload.SerializeToString(deterministic=True)
            name = hashlib.sha256(content).hexdigest()
            (job.STATE / name).write_bytes(content)
            claims.append(StorageDriverClaim({"file": name}))
        return claims

    async def retrieve(self, context, claims):
        return [Payload.FromString((job.STATE / claim.claim_data["file"]).read_bytes()) for claim in claims]


class WithHeartbeatTimeout(worker.WorkflowOutboundInterceptor):
    def start_activity(self, input):
        return self.next.start_activity(replace(input, heartbeat_timeout=HEARTBEAT_TIMEOUT))


class AsLocal(worker.WorkflowOutboundInterceptor):
    def start_activity(self, input):
        options = {
            each.name: getattr(input, each.name, None) for each in fields(worker.StartLocalActivityInput)
        }
        return self.next.start_local_activity(worker.StartLocalActivityInput(**options))


class Heartbeats(worker.ActivityInboundInterceptor):
    async def execute_activity(self, input):
        def beat():
            nonlocal timer
            activity.heartbeat()
            timer = loop.call_later(1, beat)

        loop = asyncio.get_running_loop()
        timer = loop.call_later(1, beat)
        try:
            return await self.next.execute_activity(input)
        finally:
            timer.cancel()


class Tuning(worker.Interceptor):
    def __init__(self, local):
        class Scheduling(worker.WorkflowInboundInterceptor):
            def init(self, outbound):
                super().init(AsLocal(outbound) if local else WithHeartbeatTimeout(outbound))

        self.local, self.scheduling = local, Scheduling

    def workflow_interceptor_class(self, input):
        return self.scheduling

    def intercept_activity(self, next):
        return next if self.local else Heartbeats(next)


class TunedPeer(temporal_base.TemporalPeer):
    async def run(self, task, prompt):
        return await self.client.execute_workflow(
            self.workflow.run, prompt, id=task, task_queue=job.STATE.name, task_timeout=WORKFLOW_TASK_TIMEOUT
        )


def open_peer():
    module, _, local = os.environ["BENCH_VARIANT"].partition(" ")
    os.environ["BENCH_VARIANT"] = ""

    @asynccontextmanager
    async def serve(workflow, activities=(), plugins=(), worker_plugins=()):
        storage = ExternalStorage([Files()], payload_size_threshold=THRESHOLD_BYTES)
        converter = DataConverter(external_storage=storage)
        client = await Client.connect(os.environ["BENCH_TEMPORAL"], plugins=plugins, data_converter=converter)
        async with worker.Worker(
            client,
            task_queue=job.STATE.name,
            workflows=[workflow],
            activities=activities,
            plugins=worker_plugins,
            interceptors=[Tuning(bool(local))],
            workflow_runner=worker.UnsandboxedWorkflowRunner(),  # An `Agent` runs outside the sandbox too.
            sticky_queue_schedule_to_start_timeout=SECOND,
            max_heartbeat_throttle_interval=SECOND,
        ):
            yield TunedPeer(client, workflow)

    temporal_base.serve = serve
    return importlib.import_module(module).open_peer()
