import dataclasses
import json
import shutil
from pathlib import Path

import pytest
from temporalio import workflow
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer

from ditto_activities import data_converter
from ditto_dev import ScriptedReply
from ditto_dev._demos._jobs import failed_job
from ditto_dev._job_script import recover_job
from ditto_runtime import Builder, DittoPlugin, Ref, graph
from ditto_workflows import conversation
from examples import agent, clarify_query, refund
from tests.docs.pages import block, execute
from tests.docs.terminal import own_stores, terminal
from tests.namespaces import namespace as namespace
from tests.support import require
from tests.upgrades.archives import CURRENT, read_histories
from tests.upgrades.test_histories import type_of


async def test_an_applications_rule(serve, model):
    model.script = [json.loads(block("guide-application", "turn_id", "json"))]
    code = block("guide-application", "no_salaries")
    guarded = (await execute(code, conversation, clarify_query, dataclasses=dataclasses))["GUARDED"]
    async with serve(guarded) as ditto:
        talk = conversation.Conversation(ditto, guarded, "pay", clarify_query.Tables(sources=()))
        state = await talk.send("Add up the salaries of all staff.")
    assert state.view.text == "Salaries are confidential."


async def test_job_recovery_from_the_stock_cli(serve, settings, stack, model, namespace, tmp_path):
    require(shutil.which("temporal"), "the temporal CLI")
    model.script = recover_job
    settings, env = own_stores(settings, stack, tmp_path)
    with failed_job(tmp_path / "service", "transient", "recover-204") as (service, _):
        async with (
            serve(settings=settings, task_queue="ditto"),
            terminal(tmp_path, JOB_SERVICE=service.origin, **env) as reader,
        ):
            await reader.follow("guide-job-recovery")
        assert service.count("POST", "/retry") == 1


@graph("refund.settle")
def settle_without_paying(g: Builder[refund.Order]) -> Ref[refund.Sample]:
    return g.sample("explain", "Explain a refund.")


async def test_temporals_replayer(serve, settings, stack, model, namespace, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.script = ["We refunded $12.50."]
    settings, env = own_stores(settings, stack, tmp_path)
    scope = await execute(block("guide-replayer", "import Replayer"), refund, agent)
    changed = Replayer(workflows=[], plugins=[DittoPlugin(settle_without_paying)])
    async with (
        serve(refund, settings=settings, tenant="default") as ditto,
        terminal(tmp_path, **env) as reader,
    ):
        await ditto.run(refund.RefundLoop.run, refund.Order(id="A-17", cents=1250), id="refund-A-17")
        served = await execute(
            block("guide-replayer", ".histories()"), ditto=ditto, replayer=scope["replayer"]
        )
        await reader.enter("guide-replayer", "dittoctl history")
    names = {"Path": Path, "WorkflowHistory": WorkflowHistory, "replayer": scope["replayer"]}
    saved = await execute(block("guide-replayer", "from_json"), **names)
    for each in (served, saved):  # The last history of each is the Graph's.
        with pytest.raises(workflow.NondeterminismError):
            await changed.replay_workflow(each["history"])


async def test_temporals_replayer_with_an_agent(serve, model):
    model.script = [
        ScriptedReply(calls=[("amount_paid", {"order": "A-17"})]),
        {"order": "A-17", "cents": 1250},
    ]
    scope = await execute(block("guide-replayer", "import Replayer"), refund, agent)
    async with serve(agent.support) as ditto:
        await ditto.run(agent.support.run, "Refund order A-17.", id="refund-A-17")
        await execute(block("guide-replayer", ".histories()"), ditto=ditto, replayer=scope["replayer"])
        histories = await ditto.task("refund-A-17").histories()
    assert "ditto.agent.turn" in map(type_of, histories)


async def test_temporals_replayer_with_bundled_workflows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DITTO_HOME", str(tmp_path / "home"))
    tasks = read_histories(CURRENT, "staged")
    (tmp_path / "histories").mkdir()
    for id in ("agent", "session-waiting", "undo", "query"):
        for index, history in enumerate(tasks[id]):
            (tmp_path / "histories" / f"{id}-{index}.json").write_text(json.dumps(history))
    names = {"Replayer": Replayer, "data_converter": data_converter}
    scope = await execute(block("guide-replayer", "import WorkerPlugin"), refund, agent, **names)
    names = {"Path": Path, "WorkflowHistory": WorkflowHistory, "replayer": scope["replayer"]}
    saved = await execute(block("guide-replayer", "from_json"), **names)
    assert (saved["file"].name, (tmp_path / "home").exists()) == ("undo-0.json", False)
