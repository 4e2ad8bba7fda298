"""`dittoctl worker`, as real processes. The model is scripted."""

import asyncio
import json
import re
import signal
import time
from contextlib import asynccontextmanager
from pathlib import Path

import httpx
import pytest
from temporalio.api.enums.v1 import VersioningBehavior
from temporalio.api.workflowservice.v1 import SetWorkerDeploymentCurrentVersionRequest
from temporalio.service import RPCError

from ditto_activities import Stores
from ditto_dev import Embedded, ScriptedReply
from ditto_dev._connection import connect
from ditto_workflows.analysis import MODES
from tests.activities.engine.operations import plans
from tests.activities.engine.operations.fronts import otlp_receiver, tls_proxy
from tests.activities.engine.operations.plans import Chore, ChoreLoop, SpreadLoop
from tests.cli.driver import Cli
from tests.servers import free_ports
from tests.support import until
from tests.workflows.analysis.shop import make_shop, replies, request_for

KEY = "sk-planted-7c1f0e5b9a3d4e68"
TEMPORAL_KEY = "temporal-planted-41d8cd98"


@pytest.fixture
def cli(stack, model, tenant, tmp_path):
    env = {
        **model.env,
        "TEMPORAL_ADDRESS": stack.temporal_address,
        "DITTO_REDIS_URL": stack.redis_url,
        "DITTO_TASK_QUEUE": tenant,
        "PYTHONPATH": str(Path(__file__).parents[4]),
    }
    return Cli(tmp_path / "home", tmp_path, env)


@asynccontextmanager
async def client_of(cli, settings, tenant):
    stores = await Stores.open(settings.model_copy(update={"home": cli.home}))
    async with stores, connect(settings) as connection:
        yield Embedded(connection.client, stores, task_queue=tenant, tenant=tenant)


def worker(cli, flags=""):
    return cli.start("worker", "--load", plans.__name__, *flags.split())


def scheduled(histories):
    events = [
        e for h in histories for e in h.events if e.HasField("activity_task_scheduled_event_attributes")
    ]
    found = [event.activity_task_scheduled_event_attributes for event in events]
    return {(each.activity_type.name, each.task_queue.name) for each in found}


async def test_is_observed_over_tls_and_shows_no_key(
    cli, settings, stack, model, tenant, tmp_path, monkeypatch
):
    def script(request):
        if "refuse" in request.text:
            return ScriptedReply(f"Incorrect key {request.headers['authorization'][7:]}", status=401)
        return replies(request)

    model.script, [port] = script, free_ports(1)
    with otlp_receiver() as (endpoint, spans):
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint)
        async with tls_proxy(stack.temporal_address, tmp_path) as (tls, requests):
            cli.env |= {**tls, "TEMPORAL_API_KEY": TEMPORAL_KEY, "OPENAI_API_KEY": KEY}
            stranger = Cli(cli.home, cli.cwd, {k: v for k, v in cli.env.items() if "_CLIENT_" not in k})
            flags = f"--metrics 127.0.0.1:{port} --log-level debug"
            async with worker(cli, flags) as running, client_of(cli, settings, tenant) as ditto:
                await running.says("Ready")
                request = await request_for(ditto, make_shop(tmp_path))
                report, refused, crashed, unwelcome = await asyncio.gather(
                    ditto.run(MODES["query"].run, request, id="report", layout="inline"),
                    ditto.run(ChoreLoop.run, Chore(text="refuse"), id="refused"),
                    ditto.run(ChoreLoop.run, Chore(text="x", crash=True), id="crashed"),
                    stranger.run("list"),
                    return_exceptions=True,
                )
                assert await ditto.run(MODES["query"].run, request, id="report", layout="inline") == report
                async with httpx.AsyncClient(trust_env=False) as http:
                    scrape = (await http.get(f"http://127.0.0.1:{port}/metrics")).text
                ids = ("report", "refused", "crashed")
                histories = [history for id in ids for history in await ditto.task(id).histories()]
                assert (await running.end(signal.SIGTERM)).code == 0, running

    assert "TEMPORAL_UNAVAILABLE" in unwelcome.stderr
    assert {each.get("authorization") for each in requests} == {f"Bearer {TEMPORAL_KEY}"}

    logs = [json.loads(line) for line in running.stderr.splitlines()]
    assert any(line["logger"] == "temporalio.core" for line in logs)
    failure = next(line for line in logs if "Incorrect key" in line["message"] + line.get("exception", ""))
    assert (failure["tenant"], failure["task"], failure["node"]) == (tenant, "refused", "explain/explain")

    # The re-run took its replies from Memory, and must not be counted.
    sent = sum(len(each.text) // 4 + 1 for each in model.requests if "refuse" not in each.text)
    used = [line for line in logs if line["logger"] == "ditto.usage"]
    assert [line["task"] for line in used] == ["report"] * 2
    assert sum(line["input_tokens"] for line in used) == sent
    assert re.findall(r'^ditto_input_tokens_total\{.*model="scripted".*\} (\d+)', scrape, re.M) == [str(sent)]
    assert "temporal_workflow_completed" in scrape
    labelled = [(span, {each.key: each.value for each in span.attributes}) for span in spans]
    counted = [labels for _, labels in labelled if "gen_ai.usage.input_tokens" in labels]
    assert sum(labels["gen_ai.usage.input_tokens"].int_value for labels in counted) == sent
    assert {labels["ditto.task"].string_value for labels in counted} == {"report"}
    of_task = [
        s
        for s, labels in labelled
        if "ditto.task" in labels and labels["ditto.task"].string_value == "refused"
    ]
    assert len(of_task) == 3 and len({span.trace_id for span in of_task}) == 1

    assert {each.headers["authorization"] for each in model.requests} == {f"Bearer {KEY}"}
    assert "Incorrect key" in refused.message and "The target refused" in crashed.message
    places = {
        "errors": f"{refused} {crashed} {unwelcome}".encode(),
        "history": b"".join(event.SerializeToString() for each in histories for event in each.events),
        "log": (running.stdout + running.stderr).encode(),
        "traces": b"".join(span.SerializeToString() for span in spans),
        "metrics": scrape.encode(),
        "stores": b"".join(path.read_bytes() for path in cli.home.rglob("*") if path.is_file()),
    }
    assert b"Incorrect key" in places["history"] and b"Incorrect key" in places["traces"]
    assert b"The target refused" in places["stores"] and b"| North | 4,200 |" in places["stores"]
    assert [name for name, held in places.items() if b"planted" in held] == []


async def test_serves_each_queue_within_its_limits(cli, settings, model, tenant):
    calls = []

    def script(request):
        begun = time.monotonic()
        time.sleep(0.1)
        calls.append((begun, time.monotonic()))
        return "Done."

    model.script = script
    cli.env |= {"DITTO_MODEL_QUEUE": f"{tenant}-model", "DITTO_SANDBOX_QUEUE": f"{tenant}-box"}
    async with (
        worker(cli, "--serve main") as main,
        worker(cli, "--serve model --serve sandbox --concurrency model=1 --rate sandbox=1") as other,
        client_of(cli, settings, tenant) as ditto,
    ):
        await asyncio.gather(main.says("Ready"), other.says("Ready"))
        spread = await ditto.start(SpreadLoop.run, 5, layout="inline")
        agent = await ditto.start(plans.helper.run, "Hello.", layout="inline")
        assert await spread.result() == [(f"{tenant}-box", other.process.pid)] * 5
        await agent.result()
        for task in (spread, agent):
            routes = scheduled(await task.histories())
            assert {queue for name, queue in routes if name.endswith("SAMPLE")} == {f"{tenant}-model"}
        [history] = await spread.histories()
    calls.sort()
    assert len(calls) == 6 and all(calls[n][1] <= calls[n + 1][0] for n in range(5))
    starts = [
        e.event_time.ToDatetime()
        for e in history.events
        if e.HasField("activity_task_started_event_attributes")
    ]
    assert (max(starts[-5:]) - min(starts[-5:])).total_seconds() > 1.5  # Temporal allows a burst.


async def test_an_embedded_worker_keeps_its_work_on_its_own_queue(serve, settings, model, tenant):
    model.script = lambda request: "Done."
    routed = settings.model_copy(update={"model_queue": "unserved", "sandbox_queue": "unserved-too"})
    async with serve(plans, settings=routed) as ditto:
        [(queue, _)] = await asyncio.wait_for(ditto.run(SpreadLoop.run, 1, layout="inline"), 60)
    assert queue == tenant


async def test_a_versioned_worker_drains_with_an_effect_in_flight(cli, settings, model, tenant, tmp_path):
    async def made_current():
        request = SetWorkerDeploymentCurrentVersionRequest(
            namespace="default", deployment_name=tenant, build_id="v1", identity="test"
        )
        try:
            return await ditto.client.workflow_service.set_worker_deployment_current_version(request)
        except RPCError:  # Until the worker has polled.
            await asyncio.sleep(0.3)

    hold, begun = tmp_path / "hold", tmp_path / "hold.begun"
    flags = f"--deployment {tenant} --build-id v1 --log-format text"
    async with worker(cli, flags) as running, client_of(cli, settings, tenant) as ditto:
        await running.says("Ready")
        await until(made_current)
        task = await ditto.start(ChoreLoop.run, Chore(text="x", hold=str(hold)), layout="inline")
        await until(begun.exists)
        running.process.send_signal(signal.SIGTERM)
        await running.says("Beginning worker shutdown")
        hold.touch()
        assert (await running.end()).code == 0, running
        [receipt] = await ditto.stores.receipts(tenant).of_task(task.id)
        info = (await task.workflow.describe()).raw_description.workflow_execution_info.versioning_info
    assert (receipt.state, begun.read_text()) == ("done", "x")
    assert (info.behavior, info.deployment_version.build_id) == (
        VersioningBehavior.VERSIONING_BEHAVIOR_PINNED,
        "v1",
    )


async def test_says_what_is_wrong_with_its_flags(cli, stack):
    lost = Cli(cli.home, cli.cwd, cli.env | {"TEMPORAL_NAMESPACE": "absent"})
    cases = [
        (cli, "--serve model", 2, "Set DITTO_MODEL_QUEUE"),
        (cli, "--rate main=nan", 2, "above 0"),
        (cli, "--build-id v1", 2, "needs both"),
        (cli, f"--metrics {stack.temporal_address}", 2, "Give a free IP:PORT"),
        (lost, "", 2, "TEMPORAL_NAMESPACE"),
    ]
    ran = await asyncio.gather(*(each.run("worker", *flags.split()) for each, flags, *_ in cases))
    for (*_, code, words), result in zip(cases, ran, strict=True):
        assert result.code == code and words in result.stderr and "Ready" not in result.stderr, result
