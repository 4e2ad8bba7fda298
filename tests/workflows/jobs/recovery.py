"""One task with its own job service, model script and output folder."""

import asyncio
from contextlib import ExitStack

import pytest

from ditto_activities import export_files, set_job_policy, verify_report
from ditto_dev._job_script import recover_job
from ditto_dev._job_service import JobService
from ditto_runtime import DittoError, TaskStopped
from ditto_workflows.jobs import JobPolicy, JobRecovery, JobRequest


class Recoveries(ExitStack):
    """Makes tasks that share one scripted model, which tells them apart by a mark in their goals."""

    def __init__(self, model, folder):
        super().__init__()
        self.model, self.folder, self.scripts = model, folder, {}
        model.script = lambda request: next(
            script for mark, script in self.scripts.items() if mark in request.text
        )(request)

    async def new(
        self,
        ditto,
        id,
        scenario="transient",
        *,
        script=recover_job,
        layout="inline",
        permitted=True,
        **fields,
    ):
        mark = f"<{ditto.tenant}/{id}>"
        self.scripts[mark] = script
        service = JobService(
            self.folder / id, scenario, task_id=id, mode=fields.get("mode", "recover"), delay=600
        )
        self.enter_context(service)
        fields = {"principal": "ops", "job_id": "JOB-204", "http_timeout_seconds": 60} | fields
        fields["goal"] = f"{fields.get('goal', 'Recover the export and report its total.')} {mark}"
        task = Recovery(ditto, id, service, JobRequest(origin=service.origin, **fields), self, mark, layout)
        if permitted:
            await task.permit()
        return task


class Recovery:
    def __init__(self, ditto, id, service, request, group, mark, layout):
        self.ditto, self.id, self.service, self.request, self.layout = ditto, id, service, request, layout
        self.out = service.path.parent / "out"
        self._group, self.mark = group, mark

    @property
    def asked(self):
        return [request for request in self._group.model.requests if self.mark in request.text]

    @property
    def posts(self):
        return self.service.count("POST", "/retry")

    def before_next_reply(self, change, once_told=""):
        """Await `change()` while the model is answering, the first time that it has been sent those words."""
        loop = asyncio.get_running_loop()

        def script(request):
            if once_told in request.text:
                self._group.scripts[self.mark] = recover_job
                asyncio.run_coroutine_threadsafe(change(), loop).result(120)
            return recover_job(request)

        self._group.scripts[self.mark] = script

    async def permit(self, **changes):
        policy = JobPolicy(**{"principals": ["ops"], "origins": [self.service.origin]} | changes)
        await set_job_policy(self.ditto.stores, policy, tenant=self.ditto.tenant, task_id=self.id)

    async def start(self, **options):
        return await self.ditto.start(
            JobRecovery.run, self.request, id=self.id, layout=self.layout, **options
        )

    async def deliver(self):
        result = await (await self.start()).result()
        await export_files(result.files, self.ditto.artifacts, self.out)
        return result

    async def stop_after(self, stage):
        with pytest.raises(TaskStopped, match=stage):
            await (await self.start(stop_after=stage)).result()

    async def fails(self, code, match=None):
        with pytest.raises(DittoError, match=match) as raised:
            await self.deliver()
        assert raised.value.code == code
        assert not (self.out / "report.json").exists()

    async def ends(self, status="completed", *, reason=None, retries=1, posts=None):
        """Run to the end, check what every scenario promises, and give the report."""
        result = await self.deliver()
        report = await result.report.load(self.ditto.artifacts)
        assert (report.status, report.stop_reason) == (status, reason or status)
        assert result.total_cents == report.total_cents == (2450 if status == "completed" else None)
        assert bool(report.evidence_ids) == bool(report.verification_id) == (status != "partial")
        assert self.service.state()["retries"] == retries
        assert self.posts == (retries if posts is None else posts)
        assert verify_report(self.out).mismatches == ()
        calls = len(self.asked), self.service.requests()
        assert await self.deliver() == result
        assert (len(self.asked), self.service.requests()) == calls
        return report

    async def record(self, name):
        key = f"ditto/{self.id}/job/{name}"
        [record] = await self.ditto.stores.memory.get(self.ditto.tenant, keys=[key])
        return record


def outcomes(report, tool):
    return [
        seen.code or seen.status for turn in report.turns for seen in turn.observations if seen.tool == tool
    ]
