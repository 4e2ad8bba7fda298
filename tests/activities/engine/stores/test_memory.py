import asyncio
import json
import random
import time
import uuid

import pytest

from ditto_activities._engine.stores._memory import SqlMemory
from ditto_runtime import MemoryDraft as Draft
from ditto_runtime import MemoryFilter as Filter
from ditto_runtime import MemoryPatch as Patch
from ditto_runtime import MemoryQuery as Query
from ditto_runtime import MemorySearch as Search
from tests.activities.engine.stores.faults import fails


@pytest.fixture
def memory(database):
    return SqlMemory(database)


@pytest.fixture
def tenant():
    return uuid.uuid4().hex


async def listed(memory, tenant, **query):
    return list((await memory.query(tenant, Query(limit=10_000, **query))).items)


async def test_new_records_of_two_tenants_are_written_together_or_not_at_all(memory, tenant):
    other = f"{tenant}.engine"
    written = await memory.write_new(
        [(tenant, Draft(key="a", content=1)), (other, Draft(key="a", content=2))]
    )
    assert written.content == 1
    assert (
        await memory.write_new([(tenant, Draft(key="b", content=3)), (other, Draft(key="a", content=4))])
        is None
    )
    assert await listed(memory, tenant) == [written]
    assert [(record.key, record.content) for record in await listed(memory, other)] == [("a", 2)]


async def test_get_gives_ids_then_keys_once_each(memory, tenant):
    a, b, c = await memory.write(tenant, [Draft(key=key, content=key) for key in "abc"])
    ids, keys = [c.id, "miss\0", "0" * 32, a.id, c.id], ["a", "\0", "\ud800", "", "b", "b"]
    assert await memory.get(tenant, ids=ids, keys=keys) == [c, a, b]


async def test_empty_lists_skip_the_store(memory, database, tenant):
    await database.close()
    assert await memory.get(tenant) == []
    for method in (memory.write, memory.update, memory.delete):
        assert await method(tenant, []) == []


async def test_values_survive_exactly(memory, database, tenant):
    content = {"z": "nul\0 \ud800 \\u0000 😀 '; --", "a": [10**40, 1.0, -0.0, 1e-320, True, None], "\0": {}}
    [written] = await memory.write(tenant, [Draft(content=content, metadata={"k\0": "v\0"})])
    [read] = await listed(memory, tenant, filter=Filter(metadata={"k\0": "v\0"}))
    assert json.dumps(read.content) == json.dumps(written.content) == json.dumps(content)
    [(created,)] = await database.fetch("SELECT created_at FROM memories WHERE id = ?", (read.id,))
    assert abs(created - time.time()) < 300


@pytest.mark.parametrize(
    "other",
    [
        Draft(key="k", content={"a": True, "b": 2}),
        Draft(key="k", content={"a": 1.0, "b": 2}),
        Draft(key="k", content={"a": 1, "b": 2}, metadata={"m": None}),
        Draft(key="nul\0", content=1),
        Draft(content=float("nan")),
    ],
)
async def test_a_key_is_written_once_and_a_bad_draft_stops_its_batch(memory, tenant, other):
    first = await memory.write(tenant, [Draft(key="k", content={"a": 1, "b": 2})])
    assert await memory.write(tenant, [Draft(key="k", content={"b": 2, "a": 1})] * 2) == first * 2
    with fails("INVALID_INPUT"):
        await memory.write(tenant, [Draft(content="fine"), other])
    assert await listed(memory, tenant) == first


async def test_a_retry_with_the_same_token_writes_nothing(memory, tenant):
    drafts = [Draft(content="same"), Draft(content="same"), Draft(key="k", content=1)]
    first, *retries = await asyncio.gather(*(memory.write(tenant, drafts, token="t") for _ in range(3)))
    assert retries == [first, first]
    assert await listed(memory, tenant) == first
    await memory.write(tenant, drafts, token="other")
    await memory.write(tenant, drafts)
    assert len(await listed(memory, tenant)) == 7


async def test_update_keeps_what_is_omitted(memory, tenant):
    a, b = await memory.write(tenant, [Draft(key=key, content=1, metadata={"old": 1}) for key in "ab"])
    updated = await memory.update(tenant, [Patch(id=b.id, content=None), Patch(id=a.id, metadata={})])
    assert [(r.key, r.content, r.metadata) for r in updated] == [("b", None, {"old": 1}), ("a", 1, {})]
    for bad, code in [
        (Patch(id=a.id, metadata={}), "INVALID_INPUT"),
        (Patch(id=b.id), "INVALID_INPUT"),
        (Patch(id=b.id, metadata=None), "INVALID_INPUT"),
        (Patch(id="0" * 32, content=1), "NOT_FOUND"),
        (Patch(id="\0", content=1), "NOT_FOUND"),
    ]:
        with fails(code):
            await memory.update(tenant, [Patch(id=a.id, content="lost"), bad])
    assert await memory.get(tenant, keys=["b", "a"]) == updated


async def test_tenants_see_only_their_own(memory, tenant):
    drafts = [Draft(key="k/1", content="secret"), Draft(content="secret")]
    mine = await memory.write(tenant + "a", drafts, token="t")
    other, ids = tenant + "A", [record.id for record in mine]
    assert await memory.get(other, ids=ids, keys=["k/1"]) == []
    assert await listed(memory, other) == await memory.search(other, Search(query="secret")) == []
    assert await memory.delete(other, ids) == []
    with fails("NOT_FOUND"):
        await memory.update(other, [Patch(id=ids[0], content="")])
    theirs = await memory.write(other, [Draft(key="k/1", content="other"), drafts[1]], token="t")
    assert not {record.id for record in theirs} & set(ids)
    assert await listed(memory, tenant + "a") == mine


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("STRASSE", [0]),
        ("ÉTÉ", [0, 1]),
        ("привет", [2]),
        ("%", [3]),
        ("a_b", [3]),
        ('"hi"\n\\', [4]),
        ("\0", [4]),
        ("42", [2]),
        ("greeting", [2]),
        ("{", []),
    ],
)
async def test_search_is_a_literal_case_blind_substring(memory, tenant, query, expected):
    contents = ["Straße été", "e\u0301te\u0301 axb", {"Greeting": ["ПРИВЕТ", 1420]}, "5% A_B", '"Hi"\n\\\0']
    written = await memory.write(tenant, [Draft(content=content) for content in contents])
    hits = await memory.search(tenant, Search(query=query))
    assert [hit.memory for hit in hits] == [written[index] for index in expected]


async def test_unsupported_requests_are_refused(memory, tenant):
    for search in (Search(query="a", strategy="vector"), Search(query="a", options={"k": 1})):
        with fails("SEARCH_UNAVAILABLE"):
            await memory.search(tenant, search)
    await memory.write(tenant, [Draft(content=1)] * 2)
    by_key = (await memory.query(tenant, Query(limit=1, order_by="key"))).next_cursor
    for cursor in (by_key, "", "é", "not a cursor", "Y3JlYXRlZDo="):
        with fails("INVALID_INPUT", "cursor"):
            await memory.query(tenant, Query(cursor=cursor))


@pytest.mark.parametrize("order", ["created", "key"])
async def test_a_cursor_outlives_changes(memory, tenant, order):
    a, b, c = await memory.write(tenant, [Draft(key=key, content=0) for key in "abc"])
    cursor = (await memory.query(tenant, Query(limit=2, order_by=order))).next_cursor
    await memory.update(tenant, [Patch(id=a.id, content=1)])
    await memory.delete(tenant, [b.id, c.id])
    added = await memory.write(tenant, [Draft(key="d", content=0)])
    assert await listed(memory, tenant, cursor=cursor, order_by=order) == added


async def test_the_longest_keys_work(memory, tenant):
    rng = random.Random(0)
    stem = "".join(chr(rng.randrange(0x10000, 0x10FFFF)) for _ in range(1022))
    keys = [stem + "a1", stem + "a2", stem + "b1"]
    written = await memory.write(tenant, [Draft(key=key, content=0) for key in keys])
    assert await memory.get(tenant, keys=keys) == written
    assert await listed(memory, tenant, filter=Filter(key_prefix=stem + "a")) == written[:2]
    assert len(await listed(memory, tenant, filter=Filter(key_prefix=stem))) == 3


async def test_batches_of_ten_thousand_and_indexed_lookups(memory, database, tenant, monkeypatch):
    drafts = [Draft(key=f"ditto/{n // 10}/{n}", content=f"<{n}>") for n in range(10_000)]
    written = await memory.write(tenant, drafts)
    ids = [record.id for record in written]
    with fails("INVALID_INPUT"):
        await memory.write(tenant, [Draft(content=0)] * 600 + [Draft(key=drafts[0].key, content=0)])
    assert await memory.get(tenant, keys=[draft.key for draft in drafts]) == written
    page = await memory.query(tenant, Query(limit=10_000))
    assert (list(page.items), page.next_cursor) == (written, None)
    assert [hit.memory for hit in await memory.search(tenant, Search(query="<9999>"))] == written[-1:]

    fetch, plans = database.fetch, []
    explain = "EXPLAIN" if database.binary == "BYTEA" else "EXPLAIN QUERY PLAN"

    async def explained(sql, params):
        plans.append(str(await fetch(f"{explain} {sql}", params)))
        return await fetch(sql, params)

    if explain == "EXPLAIN":
        await fetch("ANALYZE memories")
    with monkeypatch.context() as patch:
        patch.setattr(database, "fetch", explained)
        for order in ("created", "key"):
            page = await memory.query(tenant, Query(filter=Filter(key_prefix="ditto/7/"), order_by=order))
            assert list(page.items) == written[70:80]
    assert ["memories_by_slot" in plan for plan in plans] == [True, True], plans

    updated = await memory.update(tenant, [Patch(id=id, content=id) for id in ids])
    assert [record.content for record in updated] == ids
    assert await memory.delete(tenant, ids[:10]) == ids[:10]
    assert await memory.delete(tenant, ids) == ids[10:]


async def test_batches_in_opposite_orders_do_not_deadlock(memory, database, tenant):
    await asyncio.gather(*(database.fetch("SELECT 1") for _ in range(2)))
    drafts = [Draft(key=str(n), content=n) for n in range(1100)]
    up, down = await asyncio.gather(memory.write(tenant, drafts), memory.write(tenant, drafts[::-1]))
    assert up == down[::-1]


async def test_processes_racing_for_keys_agree_on_one_winner(memory, shared_url, tenant, together):
    body = f"""
    memory = SqlMemory(await open_database({shared_url!r}))
    for n in range(40):
        try:
            [record] = await memory.write({tenant!r}, [MemoryDraft(key=str(n), content=argument)])
            print(record.id)
        except DittoError as error:
            print(error.code)"""
    writers = ["red", "red", "blue"]
    outputs = together(body, writers)
    stored = await memory.get(tenant, keys=[str(n) for n in range(40)])
    assert len(stored) == 40
    for writer, output in zip(writers, outputs, strict=True):
        assert output.split() == [r.id if r.content == writer else "INVALID_INPUT" for r in stored]
