"""Faults around a task. Once each is removed, the task completes with one POST in all."""

import asyncio
import json
import sqlite3
import threading
from contextlib import closing

import pytest
import redis

from ditto_activities import Settings, set_job_policy
from ditto_dev import CrashPoint, WorkerProcess
from ditto_dev._embedded import Embedded
from ditto_dev._job_script import recover_job
from ditto_dev._scripted import ScriptedReply
from ditto_runtime import DittoError, MemoryPatch
from ditto_workflows.agent import AgentLoop, AgentRequest
from ditto_workflows.jobs import JobPolicy
from tests.support import until
from tests.workflows.conversation.talks import Inbox
from tests.workflows.jobs.recovery import outcomes


def expire_context(stack):
    with redis.Redis.from_url(stack.redis_url) as client:
        keys = client.keys("ditto:context:*")
        assert keys
        for key in keys:
            client.pexpire(key, 0)


def stored(stack, sha256, tenant):
    [path] = [path for path in (stack.home / "artifacts").rglob(sha256) if tenant in str(path)]
    path.chmod(0o600)
    return path


async def test_redis_expiry(stack, ditto, tasks):
    task = await tasks.new(ditto, "redis_expiry")
    await task.stop_after("decision")
    assert (len(task.asked), task.service.requests()) == (1, [])
    expire_context(stack)
    await task.stop_after("observation")
    assert (len(task.asked), task.service.requests()) == (1, [("GET", "/status")])

    def expiring(request):
        expire_context(stack)
        return recover_job(request)

    tasks.scripts[task.mark] = expiring
    assert (await task.ends()).usage.model_calls == len(task.asked) == 6


async def test_redis_unavailable_and_memory_unavailable(stack, model, ditto, serve, tasks, tmp_path):
    own = tmp_path / "own.sqlite"

    def rename(old, new):
        with closing(sqlite3.connect(own, timeout=30)) as db:
            db.execute(f"ALTER TABLE {old} RENAME TO {new}")

    settings = Settings.load(home=stack.home, database_url=f"sqlite:///{own}", **model.settings)
    async with serve(settings=settings) as other:
        without_redis = await tasks.new(ditto, "redis_unavailable")
        without_memory = await tasks.new(other, "memory_unavailable")
        rename("memories", "away")
        stack.pause("redis")
        try:
            await asyncio.gather(
                without_redis.fails("STATE_STORE_UNAVAILABLE", "Redis"),
                without_memory.fails("MEMORY_BACKEND_ERROR", "own.sqlite"),
            )
        finally:
            stack.resume("redis")
        assert without_redis.asked == without_memory.asked == []
        rename("away", "memories")
        await asyncio.gather(without_redis.ends(), without_memory.ends())


async def test_a_service_that_is_down_at_verification_costs_no_model_call(ditto, tasks):
    task = await tasks.new(ditto, "service_unavailable", "completed")
    task.before_next_reply(lambda: asyncio.to_thread(task.service.__exit__), once_told="unit_cents")
    await task.fails("JOB_SERVICE_UNAVAILABLE")
    task.service.__enter__()
    assert (await task.ends(retries=0)).usage.model_calls == len(task.asked) == 3


async def test_cancelled(ditto, serve, tenant, tasks):
    unserved = Embedded(ditto.client, ditto.stores, task_queue=tenant, tenant=tenant)
    task = await tasks.new(unserved, "cancelled")
    handle = await task.start()
    await handle.cancel()
    async with serve():
        with pytest.raises(DittoError, match="cancelled"):
            await handle.result()
        assert task.asked == task.service.requests() == []
        await task.ends()


async def test_cancel_after_effect(ditto, tasks):
    task = await tasks.new(ditto, "cancel_after_effect")
    committed, cancelled = threading.Event(), threading.Event()
    task.service.after_commit = lambda: (committed.set(), cancelled.wait(120))
    handle = await task.start()
    await until(committed.is_set)
    await handle.cancel()
    cancelled.set()
    with pytest.raises(DittoError, match="cancelled"):
        await handle.result()
    assert (task.service.state()["retries"], task.service.count("GET", "/result")) == (1, 0)
    await task.ends()


async def test_request_changed(ditto, tasks):
    task = await tasks.new(ditto, "request_changed")
    await task.stop_after("observation")
    original, task.request = task.request, task.request.model_copy(update={"max_steps": 20})
    await task.fails("TASK_CONFLICT")
    task.request, saved = original, await task.record("request")

    async def store(content):
        await ditto.stores.memory.update(ditto.tenant, [MemoryPatch(id=saved.id, content=content)])

    changed = saved.content | {"request": saved.content["request"] | {"job_id": "JOB-999"}}
    task.before_next_reply(lambda: store(changed))
    await task.fails("REQUEST_CHANGED")  # A tool notices, in the middle of the run.
    await task.fails("REQUEST_CHANGED")  # So does the start of the next.
    assert task.service.requests() == [("GET", "/status")]
    await store(saved.content)
    await task.ends()


async def test_permission_revoked(ditto, tasks):
    task = await tasks.new(ditto, "permission_revoked")
    task.before_next_reply(lambda: task.permit(enabled=False), once_told="sha256")
    await task.fails("PERMISSION_DENIED", "disabled")
    assert task.service.requests() == [("GET", "/status"), ("GET", "/logs")]
    await task.permit()
    await task.stop_after("report")
    await task.permit(principals=[])
    await task.fails("PERMISSION_DENIED", "principal ops")
    await task.permit()
    await task.ends()


async def test_input_alone_makes_a_worker_call_no_origin(ditto, tenant, tasks):
    client = Embedded(ditto.client, ditto.stores, task_queue=ditto.task_queue, tenant=tenant)
    task = await tasks.new(client, "denied", "completed", permitted=False)

    async def for_tenant(**fields):
        await set_job_policy(ditto.stores, JobPolicy(principals=["ops"], **fields), tenant=tenant)

    await task.fails("PERMISSION_DENIED", "no job policy")
    await for_tenant()
    await task.fails("PERMISSION_DENIED", "origin")
    await for_tenant(origins=[task.service.origin])
    await task.stop_after("decision")
    await task.permit()
    await for_tenant(enabled=False)
    await task.fails("PERMISSION_DENIED", "disabled")
    assert task.service.requests() == []


async def test_a_general_agent_cannot_use_the_job_tools(ditto, tasks):
    tasks.scripts["Retry it."] = lambda _: ScriptedReply(calls=[("job_retry", {"job_id": "JOB-204"})])
    with pytest.raises(DittoError, match="only in a task that"):
        await ditto.run(AgentLoop.run, AgentRequest(goal="Retry it.", tools=["job_retry"]), layout="inline")


async def test_evidence_tampered(stack, ditto, tasks):
    async def point(record, **change):
        await ditto.stores.memory.update(
            ditto.tenant, [MemoryPatch(id=record.id, content=record.content | change)]
        )

    task = await tasks.new(ditto, "evidence_tampered")
    await task.stop_after("report")
    report = json.loads(await ditto.artifacts.get((await task.record("report")).content["sha256"]))
    uncited = report["turns"][0]["observations"][0]["evidence_id"]
    names = f"evidence/{report['evidence_ids'][-1]}", f"evidence/{uncited}"
    for name in [*names, f"verification/{report['verification_id']}", "report"]:
        path = stored(stack, (await task.record(name)).content["sha256"], ditto.tenant)
        original = path.read_bytes()
        path.write_bytes(original.replace(b"JOB-204", b"JOB-205"))
        await task.fails("EVIDENCE_ALTERED", name)
        path.write_bytes(original)

    saved = await task.record("report")
    inflated = await ditto.artifacts.put(json.dumps(report | {"total_cents": 2451}))
    await point(saved, sha256=inflated.sha256)
    await task.fails("EVIDENCE_ALTERED", "report")
    await point(saved)

    # Altered bytes that are stored under their own hash no longer match the evidence's ID.
    record = await task.record(names[0])
    forged = (await ditto.artifacts.get(record.content["sha256"])).replace(b"2450", b"2451")
    for change in [{"sha256": (await ditto.artifacts.put(forged)).sha256}, {"fingerprint": "another task's"}]:
        await point(record, **change)
        await task.fails("EVIDENCE_ALTERED", names[0])
    await point(record)
    await task.ends()


async def test_publication_retry(ditto, tasks):
    task = await tasks.new(ditto, "publication_retry")
    task.out.mkdir()
    (task.out / "report.md").write_text("someone else's")
    await task.fails("OUTPUT_CONFLICT")
    assert (task.out / "report.md").read_text() == "someone else's"
    (task.out / "report.md").unlink()
    calls = len(task.asked), task.service.requests()
    await task.ends()
    assert (len(task.asked), task.service.requests()) == calls


async def test_the_report_reaches_the_output_sink_once_that_accepts_it(serve, tasks, tmp_path):
    (tmp_path / "inbox").write_text("in the way")
    async with serve(output=Inbox(tmp_path / "inbox")) as ditto:
        task = await tasks.new(ditto, "sink")
        await task.fails("DELIVERY_FAILED", "rejected")
        (tmp_path / "inbox").unlink()
        report = await task.ends()
    assert json.loads((tmp_path / "inbox" / "report.json").read_text()) == report.summary
    assert len(task.asked) == 6


async def test_a_release_with_another_layout_delivers_the_first_files_again(ditto, tasks, monkeypatch):
    task = await tasks.new(ditto, "upgraded", "completed")
    first = await task.deliver()
    [record] = await ditto.stores.memory.get(ditto.tenant, keys=["ditto/upgraded/output/report"])
    assert record.content["artifacts"].keys() == {file.file for file in first.files}
    monkeypatch.setattr(
        "ditto_activities._families.jobs._publish.render_markdown", lambda _: "Another layout."
    )
    assert await task.deliver() == first


async def test_effect_crash_observation_0_0_crash_and_report_crash(stack, settings, tenant, tasks):
    async def crash(name, point, posts_by_then, operation_reads):
        async with WorkerProcess(settings=settings, tenant=tenant, crash_at=point) as worker:
            task = await tasks.new(worker.ditto, name, layout="staged")
            handle = await task.start()
            assert await worker.wait(120) == -9
            assert task.posts == posts_by_then
            await all_dead.wait()
            if name == "effect_crash":
                expire_context(stack)
            await worker.start()
            await handle.result()
            report = await task.ends()
        assert outcomes(report, "job_retry") == ["success"]
        assert len(task.asked) == report.usage.model_calls == 6
        assert task.service.count("GET", "/operation") == operation_reads

    all_dead = asyncio.Barrier(4)
    await asyncio.gather(
        crash("claim_crash", CrashPoint("before_effect", tool="job_retry"), 0, 2),
        crash("effect_crash", CrashPoint("after_effect", tool="job_retry"), 1, 2),
        crash("observation_0_0_crash", CrashPoint("after", node="INTERACTION.OBSERVE"), 0, 1),
        crash("report_crash", CrashPoint("after", step="report/save"), 1, 1),
    )
