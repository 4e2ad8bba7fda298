"""Compaction never hides from the model that it has acted."""

import asyncio
import json
import re

import hypothesis
from hypothesis import given
from hypothesis import strategies as st
from temporalio import workflow

from ditto_activities._engine.context._call_log import line
from ditto_activities._engine.context._compaction import compress, may_be_effect
from ditto_dev import ScriptedReply
from ditto_runtime import (
    Builder,
    ContextItem,
    ContextRef,
    DittoError,
    Loop,
    Message,
    Ref,
    Task,
    ToolCall,
    ToolContext,
    graph,
    tool,
)
from ditto_workflows.agent import Agent, Budget
from tests.workflows.agent.desk import Desk, page, with_window
from tests.workflows.agent.test_context_nodes import said, tokens
from tests.workflows.agent.test_long_runs import assert_paired


@tool
async def mail(body: str, to: str, ctx: ToolContext) -> str:
    """Send a mail."""
    Desk.note(ctx, to)
    return "Queued. " + "-" * (3000 if body == "long result" else 0)


postman = Agent("postman", [mail], budget=Budget(max_steps=60))


def mailing(request):
    """Mail the first person whom the transcript does not show as mailed."""
    assert_paired(request)
    count, long, *_ = request.messages[1]["content"].split()
    shown = json.dumps(request.messages)
    to = next((f"p{n}@x" for n in range(int(count)) if f"p{n}@x" not in shown), None)
    if to is None:
        return "Sent."
    body = {"arguments": "minutes " * 1200, "result": "long result"}.get(long, "hello")
    return ScriptedReply("Hm. " * 2400 if long == "text" else "", calls=[("mail", {"body": body, "to": to})])


async def test_each_mail_is_sent_once_whatever_is_too_long(serve, settings, model, layout):
    model.script, desk = mailing, Desk()
    goals = {long: f"3 {long} " + "pad " * 600 for long in ("arguments", "text", "result")}
    goals["full"] = "50 arguments " + "pad " * 1500
    async with serve(postman, settings=with_window(settings, 2000), extensions=[desk]) as ditto:
        runs = [ditto.run(postman.run, goal, id=id, layout=layout) for id, goal in goals.items()]
        results = dict(zip(goals, await asyncio.gather(*runs), strict=True))
        turns = {id: await result.turns.load(ditto.artifacts) for id, result in results.items()}
    full = results.pop("full")
    assert full.stop_reason == "context_window"
    assert 1 < full.action_calls < 50
    assert desk.of("full") == [(f"p{n}@x",) for n in range(full.action_calls)]
    for id, result in results.items():
        assert result.answer == "Sent."
        assert desk.of(id) == [("p0@x",), ("p1@x",), ("p2@x",)]
        assert [(len(turn.observations), turn.feedback) for turn in turns[id]] == [(1, "")] * 3 + [(0, "")]
    assert turns["arguments"][0].actions[0].arguments["body"] == "minutes " * 1200
    assert turns["text"][0].text == "Hm. " * 2400


@graph("own.begin")
def begin(g: Builder[str]) -> Ref[ContextRef]:
    return g.context.load("load", [said("goal", current_goal=True)])


@graph("own.turn")
def own_turn(g: Builder[tuple[ContextRef, tuple[Message, ...]]]) -> Ref[ContextRef]:
    added = g.context.update("add", g.input.map(lambda it: it[0]), add=g.input.map(lambda it: it[1]))
    return g.context.compress("compress", added, max_items=4)


@graph("own.read")
def read(g: Builder[ContextRef]) -> Ref[list[str]]:
    return g.context.read("read", g.input).map(lambda items: [str(item.content.parts) for item in items])


def exchange(n, name, arguments, result):
    call = ToolCall(id=f"c{n}", name=name, arguments=arguments)
    return (
        Message(role="assistant", calls=(call,)),
        Message(role="tool", content=result, call_id=call.id, name=name),
    )


@workflow.defn(name="own-turns")
class OwnTurns:
    @workflow.run
    async def run(self, task: Task[int]) -> list[str]:
        loop = Loop(task)
        context = await loop.run(begin, "", key="begin")
        for n in range(task.input):
            messages = exchange(n, ("mail", "page", "unheard_of")[n % 3], {"n": f"<{n}>"}, "ok")
            context = await loop.run(own_turn, (context, messages), key=f"turn-{n}")
        return await loop.run(read, context, key="read")


async def test_an_own_loop_logs_all_but_known_reads_and_stores_each_line_once(serve, tenant):
    async with serve(OwnTurns, mail, page, passthrough=[__name__]) as ditto:
        _, log, _, _ = await ditto.run(OwnTurns.run, 10, layout="inline")
        stored = await ditto.stores._database.fetch(
            "SELECT content FROM memories WHERE tenant = ?", [f"{tenant}.engine"]
        )
    assert re.findall(r"<(\d)>", log) == ["0", "2", "3", "5", "6", "8"]
    assert str(stored).count("-> done") == 6


JSON = st.recursive(
    st.none() | st.integers() | st.text(max_size=20) | st.integers(0, 900).map(lambda n: "y\n" * n),
    lambda inner: st.lists(inner, max_size=30) | st.dictionaries(st.text(max_size=60), inner, max_size=30),
    max_leaves=40,
)


@hypothesis.settings(max_examples=40)
@given(JSON, st.text())
def test_a_line_is_one_short_line_and_shows_the_short_field(body, result):
    call = ToolCall(id="c", name="mail", arguments={"body": [body, "y" * 50], "to": "ann@x"})
    written = line(call, Message(role="tool"), result)
    assert '"to":"ann@x"' in written
    assert "\n" not in written
    assert len(written.rpartition(" -> done: ")[0]) < 600


TURN = st.tuples(st.booleans(), st.integers(0, 3000), st.integers(0, 3000), st.booleans())


@given(st.lists(TURN, max_size=12), st.integers(100, 2000), st.none() | st.integers(3, 12))
def test_effects_and_the_newest_call_outlast_any_number_of_compactions(turns, limit, max_items):
    items, acted = [said("goal", current_goal=True)], []
    for n, (is_effect, asked, answered, requery) in enumerate(turns):
        name = "mail" if is_effect else "page"
        reply, result = exchange(n, name, {"body": "b" * asked, "n": f"<{n}>"}, f"({n})" + "r" * answered)
        metadata = {"retention": "requery"} if requery else {}
        items += [
            ContextItem(id=f"a{n}", content=reply),
            ContextItem(id=f"r{n}", content=result, metadata=metadata),
        ]
        if n == 0:
            items.append(said("note", "Compacted.", role="system"))
        if is_effect:
            acted.append(n)
        effects = {it.id: it.content.content for it in items if may_be_effect(it, {"page"}, {"mail"})}
        try:
            items = compress(
                items, max_items=max_items, max_tokens=limit, target_tokens=limit // 2, effects=effects
            )
        except DittoError as error:
            assert error.code == "BUDGET_UNSATISFIABLE"
            assert limit < 125 + 100 * len({*acted, n}) + 100 * sum(not turn[0] for turn in turns[:n])
            return
        shown = str([item.content for item in items])
        assert all(f"<{m}>" in shown and f"({m})" in shown for m in acted)
        assert f"<{n}>" in shown
        assert tokens(items) <= limit
        assert max_items is None or len(items) <= max_items
        called = [call.id for item in items for call in item.content.calls]
        assert called == [item.content.call_id for item in items if item.content.role == "tool"]
