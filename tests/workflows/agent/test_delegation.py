"""Sub-agents on real Temporal, Redis and SQL. The model is scripted, and effects are counted at their target."""

import asyncio
from datetime import timedelta
from types import SimpleNamespace

import pytest
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest, ResetWorkflowExecutionRequest
from temporalio.worker import Replayer

from ditto_activities import ModelProfile
from ditto_activities._internal import prune
from ditto_runtime import DittoError, DittoPlugin, ResultEvent
from ditto_workflows.agent import AgentLoop, AgentRequest, Budget, Session
from tests.support import until
from tests.workflows.agent import team
from tests.workflows.agent.team import Bank, Changeable, ask, boss, pay, plan, to


@pytest.fixture
async def office(serve, model):
    model.script, bank = team.follow_plan, Bank()
    async with serve(team, extensions=[bank], passthrough=[team.__name__]) as ditto:

        async def start(id, *replies, layout="inline", **options):
            return await ditto.start(boss.run, plan(*replies), id=id, layout=layout, **options)

        async def run(id, *replies, **options):
            return await (await start(id, *replies, **options)).result()

        async def within(id, budget, *replies):
            request = AgentRequest(goal=plan(*replies), tools=("clerk", "team_manager"), budget=budget)
            return await ditto.run(AgentLoop.run, request, id=id, layout="inline")

        async def outcomes(result):
            return [each for turn in await result.turns.load(ditto.artifacts) for each in turn.observations]

        receipts = ditto.stores.receipts(ditto.tenant)
        yield SimpleNamespace(**{name: value for name, value in locals().items() if name != "serve"})
        for event in bank.held.values():
            event.set()


async def together(office, *scenarios):
    async with asyncio.TaskGroup() as group:
        for scenario in scenarios:
            group.create_task(scenario(office))


async def asks_of(handle, count=1):
    async def look():
        approvals = (await handle.progress()).approvals
        return [approvals] if len(approvals) == count else None

    return (await until(look))[0]


async def paid(office, account):
    async def look():
        return office.bank.count(account)

    await until(look)


async def has_ended(handle):
    async def look():
        return (await handle.describe()).status != "running"

    await until(look)
    return (await handle.describe()).status


async def children_run_at_once_as_tasks_of_their_own(office):
    release = office.bank.held["left"] = asyncio.Event()
    handle = await office.start(
        "both",
        [to("clerk", [pay("left")]), to("team_manager", [to("clerk", [pay("right")], note="x" * 5000)])],
        layout="staged",
        interactive=False,
        user_context={"user": "ann"},
    )
    await paid(office, "left")
    await paid(office, "right")  # While the first child is still held.
    release.set()
    result = await handle.result()
    assert (result.answer, result.model_calls, result.action_calls) == ("paid left | paid right", 8, 5)
    assert (await handle.progress()).spent.usage == result.usage
    first, second = await office.outcomes(result)
    assert office.bank.seen["left"] == (first.task_id, {"user": "ann"}, True)
    assert (await office.ditto.task(second.task_id).result())["answer"] == "paid right"
    tools = sorted(each.tool for each in await office.receipts._of_tree("both"))
    assert tools == ["clerk", "clerk", "team_manager", "transfer", "transfer"]
    results = [each.result async for each in handle.events() if isinstance(each, ResultEvent)]
    assert sorted(each.output.text_content() for each in results) == 2 * ["paid left"] + 3 * ["paid right"]
    replayer = Replayer(workflows=[], plugins=[DittoPlugin(team, passthrough=[team.__name__])])
    for history in await handle.histories():
        assert "x" * 5000 not in history.to_json()
        await replayer.replay_workflow(history)


async def equal_delegations_are_two(office):
    twice = to("clerk", [pay("twice")])
    await office.run("twice", [twice, twice], [twice])
    assert office.bank.count("twice") == 3


async def gates_rule_on_the_delegation(office):
    result = await office.run(
        "gated", [to("clerk", [pay("no")], note="forbidden"), to("clerk", [pay("no")], note="redirect")]
    )
    assert "Denied: Not for a clerk." in result.answer
    assert (office.bank.count("no"), office.bank.count("redirected")) == (0, 1)


async def an_unknown_effect_is_told_and_blocks_the_tree(office):
    lost = to("clerk", [pay("lost")])
    result = await office.run("lost", [to("team_manager", [lost])], [lost], [pay("lost")])
    first, second, own = await office.outcomes(result)
    assert (first.status, own.status) == ("unknown", "unknown")
    assert 'repeat one:\ntransfer {"account":"lost"}' in first.output.text_content()
    assert "made an equal call, which has no result" in second.output.text_content()
    assert office.bank.count("lost") == 1


async def a_cycle_ends_at_the_depth_limit(office):
    call = to("echo")
    for _ in range(5):
        call = to("echo", [call])
    result = await office.ditto.run(team.echo.run, plan([call]), id="deep", layout="inline")
    assert "DELEGATION_TOO_DEEP" in result.answer
    assert len(await office.receipts._of_tree("deep")) == 6


async def test_calls(office):
    await together(
        office,
        children_run_at_once_as_tasks_of_their_own,
        equal_delegations_are_two,
        gates_rule_on_the_delegation,
        an_unknown_effect_is_told_and_blocks_the_tree,
        a_cycle_ends_at_the_depth_limit,
    )
    [offered] = [each for each in office.model.requests if each.tools[:1] == ["team_manager"]][:1]
    assert offered.body["tools"][1]["function"]["description"] == "Makes payments."


def spendthrift(account):
    return to("clerk", *[[pay(account)]] * 20)


async def parallel_children_share_the_steps(office):
    result = await office.within("steps", Budget(max_steps=8), [spendthrift("s1"), spendthrift("s2")])
    assert (result.status, result.model_calls) == ("completed", 8)
    first, _ = await office.outcomes(result)
    assert (first.status, first.code) == ("failed", "SUBAGENT_STOPPED")
    assert "The limit of 3 model calls was reached" in first.output.text_content()
    assert first.output.text_content().count('transfer {"account":"s1"}') == office.bank.count("s1") == 2


async def a_child_without_a_share_is_not_started(office):
    result = await office.within("none", Budget(max_steps=3), [spendthrift("n"), spendthrift("n")])
    assert ("Not started" in result.answer, result.model_calls, office.bank.count("n")) == (True, 2, 0)


async def actions_are_shared(office):
    result = await office.within("acts", Budget(max_actions=6), [spendthrift("a"), spendthrift("a")])
    assert (result.action_calls, office.bank.count("a")) == (6, 4)


async def tokens_are_shared(office):
    result = await office.within("tokens", Budget(max_tokens=2000), [spendthrift("t"), spendthrift("t")])
    assert result.stop_reason == "max_tokens"
    assert 2000 <= result.usage.input_tokens + result.usage.output_tokens < 2800


async def the_deadline_reaches_a_grandchild(office):
    late = to("team_manager", [to("clerk", [("nap", {"seconds": 6})], [pay("late")])])
    result = await office.within("late", Budget(deadline_seconds=6), [late])
    assert (result.stop_reason, office.bank.count("late")) == ("deadline", 0)


async def test_budgets(office):
    await together(
        office,
        parallel_children_share_the_steps,
        a_child_without_a_share_is_not_started,
        actions_are_shared,
        tokens_are_shared,
        the_deadline_reaches_a_grandchild,
    )


async def the_root_answers_a_grandchilds_ask(office):
    handle = await office.start(
        "asks", [to("team_manager", [to("clerk", [ask("yes")], [ask("nay")])])], layout="staged"
    )
    [first] = await asks_of(handle)
    assert first.task_id.startswith("asks-clerk-")
    await handle.approve(first.id)
    [second] = await asks_of(handle)
    await handle.deny(second.id, reason="Too much.")
    assert "A person denied this call: Too much." in (await handle.result()).answer
    assert (office.bank.count("yes"), office.bank.count("nay")) == (1, 0)


async def an_ask_that_the_child_had_answered_leaves_the_root(office):
    office.bank.held["after"] = release = asyncio.Event()
    handle = await office.start(
        "direct", [to("team_manager", [to("clerk", [ask("direct")], [pay("after")])])]
    )
    [waiting] = await asks_of(handle)
    await office.ditto.task(waiting.task_id).approve(waiting.id)
    await asks_of(handle, 0)
    release.set()
    assert (await handle.result()).answer == "wired direct | paid after"


async def a_cancellation_reaches_a_grandchild(office):
    calls = [to("team_manager", [to("clerk", [pay("c1")], [ask("c2")])])]
    handle = await office.start("cancel", calls)
    [waiting] = await asks_of(handle)
    await handle.cancel()
    assert await has_ended(handle) == "cancelled"
    assert (await office.ditto.task(waiting.task_id).describe()).status == "cancelled"
    handle = await office.start("cancel", calls)
    await handle.approve((await asks_of(handle))[0].id)
    await handle.result()
    assert (office.bank.count("c1"), office.bank.count("c2")) == (1, 1)


async def an_interruption_reaches_grandchildren_and_the_model_is_told(office):
    office.bank.held["flying"] = release = asyncio.Event()
    session = Session(office.ditto, boss, "talk", layout="inline")
    calls = [to("clerk", [pay("flying")], [pay("never")]), to("clerk", [ask("never")])]
    await session.submit(plan([to("team_manager", calls)]), message_id="m")
    [waiting] = await asks_of(session.handle)
    await paid(office, "flying")
    await session.interrupt()
    await has_ended(office.ditto.task(waiting.task_id))
    release.set()
    result = await session.send(plan([to("team_manager", calls)]), message_id="m")
    [outcome] = await office.outcomes(result)
    assert (result.stop_reason, result.model_calls, office.bank.count("never")) == ("interrupted", 4, 0)
    assert outcome.output.text_content().endswith('were not undone:\ntransfer {"account":"flying"}')
    assert (await session.send(plan([to("clerk", [pay("next")])]))).answer == "paid next"


async def test_asks_and_stopping(office):
    await together(
        office,
        the_root_answers_a_grandchilds_ask,
        an_ask_that_the_child_had_answered_leaves_the_root,
        a_cancellation_reaches_a_grandchild,
        an_interruption_reaches_grandchildren_and_the_model_is_told,
    )


async def a_child_that_failed_half_way_goes_on_without_its_history(office):
    ditto, calls = office.ditto, [to("clerk", [pay("h1")], [("check", {"name": "half"})], [pay("h2")])]
    office.bank.broken.add("half")
    with pytest.raises(DittoError, match=r"LEDGER_DOWN.*sub-agent's task half-clerk-"):
        await office.run("half", calls)
    for id in ("half", office.bank.seen["h1"][0]):
        execution = WorkflowExecution(workflow_id=ditto.task(id).workflow.id)
        await ditto.client.workflow_service.delete_workflow_execution(
            DeleteWorkflowExecutionRequest(namespace=ditto.client.namespace, workflow_execution=execution)
        )
    office.bank.broken.remove("half")
    result = await office.run("half", calls)
    assert (result.answer, result.model_calls) == ("paid h1 | fine | paid h2", 6)
    assert (office.bank.count("h1"), office.bank.count("h2")) == (1, 1)


async def with_goal(office, id, *replies):
    handle = await office.ditto.start(Changeable.run, None, id=id, layout="inline")
    await handle.signal("give", plan(*replies))
    return handle


async def another_path_finds_the_same_child_once(office):
    same = to("clerk", [pay("path")])
    await (await with_goal(office, "path", [("check", {"name": "a"})], [same])).result()
    result = await (await with_goal(office, "path", [same], [("check", {"name": "b"})], [same])).result()
    assert [each.reused for each in await office.outcomes(result)] == [True, False, False]
    assert office.bank.count("path") == 2


async def a_reworded_delegation_asks_before_it_repeats_an_effect(office):
    work = [to("clerk", [pay("words")])]
    await (await with_goal(office, "words", [("check", {"name": "a"})], [to("team_manager", work)])).result()
    handle = await with_goal(office, "words", [to("team_manager", work, note="in other words")])
    [waiting] = await asks_of(handle)
    await handle.deny(waiting.id)
    await handle.result()
    assert (waiting.tool, office.bank.count("words")) == ("transfer", 1)


async def a_reset_takes_over_from_a_running_child(office):
    office.bank.held["r1"] = release = asyncio.Event()
    handle = await office.start("reset", [to("clerk", [pay("r1")], [pay("r2")])], layout="staged")
    await paid(office, "r1")
    client = office.ditto.client
    await client.workflow_service.reset_workflow_execution(
        ResetWorkflowExecutionRequest(
            namespace=client.namespace,
            workflow_execution=WorkflowExecution(workflow_id=handle.workflow.id),
            workflow_task_finish_event_id=4,
            request_id="reset",
        )
    )

    async def has_met_the_child():
        events = (await handle.workflow.fetch_history()).events
        return any(each.HasField("start_child_workflow_execution_failed_event_attributes") for each in events)

    await until(has_met_the_child)
    release.set()
    assert (await handle.result()).answer == "paid r1 | paid r2"
    assert (office.bank.count("r1"), office.bank.count("r2")) == (1, 1)


async def test_reruns(office):
    await together(
        office,
        a_child_that_failed_half_way_goes_on_without_its_history,
        another_path_finds_the_same_child_once,
        a_reworded_delegation_asks_before_it_repeats_an_effect,
        a_reset_takes_over_from_a_running_child,
    )


async def test_a_tree_is_pruned_whole_or_not_at_all(office):
    ditto = office.ditto
    handle = await office.start("tree", [to("clerk", [pay("p1")])], [ask("p2")])
    [waiting] = await asks_of(handle)
    child = office.bank.seen["p1"][0]
    [pruned] = await prune(ditto.client, ditto.stores, timedelta(), tenant=ditto.tenant)
    assert (pruned.tasks, pruned.kept[child]) == ([], "another task of its tree is kept")
    await handle.approve(waiting.id)
    await handle.result()
    [pruned] = await prune(ditto.client, ditto.stores, timedelta(), tenant=ditto.tenant)
    assert pruned.tasks == ["tree", child]


async def test_a_child_stays_with_its_parents_stores(serve, settings, model):
    async with serve(team.clerk, settings=settings.model_copy(update={"hand_on_seconds": 0})) as ditto:
        parent, handle = {"tasks": ["elsewhere"], "store": "another"}, ditto.task("stray")
        task = {"id": "stray", "tenant": ditto.tenant, "input": plan(), "parent": parent}
        await ditto.client.start_workflow("clerk", task, id=handle.workflow.id, task_queue=ditto.task_queue)
        with pytest.raises(DittoError, match="WRONG_STORE"):
            await handle.result()
    assert not model.requests


async def test_parallel_children_share_a_cap_in_money(serve, settings, model):
    priced = ModelProfile(model="scripted", base_url=model.url, price={"input": 10, "output": 0})
    model.script, bank = team.follow_plan, Bank()
    own = settings.model_copy(update={"models": {"priced": priced}, "model": "priced"})
    async with serve(team.manager, settings=own, extensions=[bank]) as ditto:
        goal = plan([spendthrift("m1"), spendthrift("m2")])
        request = AgentRequest(goal=goal, tools=("clerk",), budget=Budget(max_cost=0.08))
        result = await ditto.run(AgentLoop.run, request, layout="inline")
    assert result.model_calls == len(model.requests)
    assert result.usage.cost == pytest.approx(result.usage.input_tokens * 10 / 1e6)
    assert 0.02 < result.usage.cost <= 0.08
    assert 0 < len(bank.paid) < 40


async def test_a_sub_agent_has_the_model_that_a_sessions_message_names(office, model):
    for name in ("first", "second"):
        session = Session(office.ditto, boss, "talk", model=f"openai:{name}", layout="inline")
        await session.send(plan([to("clerk")]))
    assert [request.body["model"] for request in model.requests] == ["first"] * 3 + ["second"] * 3


async def test_allowed_tools_can_leave_a_sub_agent_out(serve, settings, model):
    only = settings.model_copy(
        update={"allowed_tools": [each.name for each in team.TOOLS], "hand_on_seconds": 0}
    )
    async with serve(team.manager, settings=only) as ditto:
        with pytest.raises(DittoError, match="clerk is not in this worker's allowed_tools"):
            await ditto.run(team.manager.run, plan(), layout="inline")
    assert not model.requests
