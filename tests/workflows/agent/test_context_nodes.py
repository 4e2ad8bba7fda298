import pytest
from hypothesis import given
from hypothesis import strategies as st
from temporalio import workflow

from ditto_activities._engine.context._compaction import compress, select
from ditto_runtime import Builder, ContextItem, DittoError, Loop, Message, Ref, Task, ToolCall, graph


def said(id, text="", role="user", **metadata):
    return ContextItem(id=id, content=Message(role=role, content=text or id * 40), metadata=metadata)


def turn(n, results):
    """A reply and its results, with the call IDs that a server would reuse on every turn."""
    asks = tuple(ToolCall(id=f"call_{i}", name="t") for i in range(len(results)))
    items = [ContextItem(id=f"{n}", content=Message(role="assistant", calls=asks))]
    for ask, (size, retention) in zip(asks, results, strict=True):
        message = Message(role="tool", content="x" * size, call_id=ask.id, name="t")
        items.append(ContextItem(id=f"{n}/{ask.id}", content=message, metadata={"retention": retention}))
    return items


def tokens(items):
    return sum(item.content.tokens for item in items)


def ids(items):
    return [item.id for item in items]


RESULT = st.tuples(st.integers(0, 2000), st.sampled_from([None, None, "requery", "durable"]))
TRANSCRIPT = st.lists(st.lists(RESULT, max_size=3), max_size=8).map(
    lambda turns: [
        said("system", role="system"),
        said("goal", current_goal=True),
        *(item for n, results in enumerate(turns) for item in turn(n, results)),
    ]
)
LIMIT = st.none() | st.integers(0, 3000)
LOG_TOKENS = 145
"""A call log with one of these turns in it."""


def assert_whole_turns(kept, items):
    turns = {id.split("/")[0] for id in ids(kept)}
    assert ids(kept) == [id for id in ids(items) if id.split("/")[0] in turns]


@given(TRANSCRIPT, st.none() | st.integers(0, 30), LIMIT, LIMIT)
def test_compress_fits_or_says_that_it_cannot(items, max_items, max_tokens, target):
    durable = [item for item in items if item.metadata.get("retention") == "durable"]
    try:
        kept = compress(items, max_items=max_items, max_tokens=max_tokens, target_tokens=target)
    except DittoError as error:
        assert error.code == "BUDGET_UNSATISFIABLE"
        held = {item.id.split("/")[0] for item in (*items[:2], *durable)}
        needed = [item for item in items if item.id.split("/")[0] in held]
        least = sum(
            min(it.content.tokens, 45) if "/" in it.id and it not in durable else it.content.tokens
            for it in needed
        )
        if items[-1].id.split("/")[0] not in held:  # The newest turn stays, or is in the call log.
            needed.append(items[-1])
            least += tokens([items[-1]]) if "/" not in items[-1].id else LOG_TOKENS
        assert (max_items is not None and len(needed) > max_items) or least > max_tokens
        return
    assert max_items is None or len(kept) <= max_items
    assert max_tokens is None or tokens(kept) <= max_tokens
    assert all(item in kept for item in (*items[:2], *durable))
    assert_whole_turns([item for item in kept if item.source is None], items)
    assert items[-1].id in ids(kept) or kept[-1].content.parts[-1].startswith("t null -> done")
    if len(items) <= (99 if max_items is None else max_items) and all(
        limit is None or tokens(items) <= limit for limit in (max_tokens, target)
    ):
        assert kept == items
    if max_items is None and max_tokens is None:
        assert kept[-1] == items[-1]


@given(TRANSCRIPT, st.none() | st.integers(0, 30), LIMIT)
def test_select_fits_and_keeps_calls_with_results(items, limit, max_tokens):
    kept = select(items, "infer", texts={}, limit=limit, max_tokens=max_tokens)
    assert limit is None or len(kept) <= limit
    assert max_tokens is None or tokens(kept) <= max_tokens
    assert all(item in items for item in kept)
    assert_whole_turns(kept, items)
    assert kept == items or (limit, max_tokens) != (None, None)


def test_compress_drops_low_priority_then_refetchable_then_old():
    items = [
        said("old"),
        said("fetch", retention="requery"),
        said("low", priority=-1),
        said("mid"),
        said("new"),
    ]
    left = [ids(compress(items, max_items=n)) for n in (4, 3, 2)]
    assert left == [["old", "fetch", "mid", "new"], ["old", "mid", "new"], ["mid", "new"]]


def test_a_call_that_waits_and_a_shared_call_id_hold_their_groups():
    waiting = turn(0, [(10, None), (10, None)])[:-1]
    assert compress([*waiting, said("a"), said("b")], max_items=3) == [*waiting, said("b")]
    items = [said("a", call_id="c"), said("b"), said("c", call_id="c", safety=True)]
    assert ids(compress(items, max_items=2)) == ["a", "c"]
    with pytest.raises(DittoError, match="limit is 1 items"):
        compress(items, max_items=1)


NOTES = [
    said("rules", role="system"),
    said("tea", "Ann drinks green tea.", stable=True),
    said("pin", "Her PIN for tea is 1234.", stable=True, private=True),
    said("huge", "tea " * 500),
    said("rain", "It rains."),
]


@graph("notes.choose")
def choose(g: Builder[str]) -> Ref[list[list[str]]]:
    context = g.context.load("load", NOTES)
    infer = g.context.select("infer", context, query=g.input, limit=3, max_tokens=200)
    memory = g.context.select("memory", context, purpose="memory", limit=1)
    reads = [infer.map(lambda it: it.context), g.context.compress("compress", context, max_items=2), context]
    found = [g.context.read(f"read-{n}", each).map(ids) for n, each in enumerate(reads)]
    return g.gather(memory.map(lambda it: list(it.selected_item_ids)), *found)


@workflow.defn(name="notes")
class Notes:
    @workflow.run
    async def run(self, task: Task[str]) -> list[list[str]]:
        return await Loop(task).run(choose, task.input, key="choose")


async def test_select_and_compress_as_nodes(serve):
    async with serve(Notes, passthrough=[__name__]) as ditto:
        memory, infer, compressed, original = await ditto.run(Notes.run, "TEA", layout="inline")
    assert (memory, infer, compressed) == (["tea"], ["rules", "tea", "pin"], ["rules", "rain"])
    assert original == ids(NOTES)
