"""Random sequences of operations must leave SqlMemory equal to a dict."""

import asyncio
import json
import uuid

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from ditto_activities._engine.stores._memory import SqlMemory
from ditto_runtime import MemoryDraft, MemoryFilter, MemoryPatch, MemoryQuery, MemorySearch
from tests.activities.engine.stores.faults import fails

TENANTS = st.sampled_from("ab")
KEYS = st.sampled_from(["a", "A", "a/1", "a/2", "a%", "a_", "ab", "é", "\uffff", "a\U0010ffff"])
SCALARS = st.sampled_from([1, True, 1.0, 10, "1", None])
CONTENTS = st.sampled_from([1, True, None, "Été", "été\0", "x"])
METADATA = st.dictionaries(st.sampled_from("mn"), SCALARS | st.just({"m": 1}), max_size=2)
DRAFTS = st.builds(MemoryDraft, key=st.none() | KEYS, content=CONTENTS, metadata=METADATA)
FILTERS = st.builds(
    MemoryFilter,
    key_prefix=st.sampled_from([None, None, "", "a", "a/", "a%", "a_", "\0"]),
    metadata=st.just({}) | st.dictionaries(st.sampled_from("mn"), SCALARS, max_size=1),
)
PICKS = st.integers(0, 9)


def text(value):
    return json.dumps(value, sort_keys=True)


def dumped(records):
    return text([record.model_dump() for record in records])


class Machine(RuleBasedStateMachine):
    def __init__(self, memory, loop):
        super().__init__()
        self.memory, self.loop = memory, loop
        self.run_id = uuid.uuid4().hex
        self.model = {"a": {}, "b": {}}

    def call(self, method, tenant, *args, **kwargs):
        coroutine = getattr(self.memory, method)(self.run_id + tenant, *args, **kwargs)
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result()

    def pick(self, tenant, number):
        """Mostly one of the tenant's IDs, sometimes the other tenant's or nobody's."""
        ids = [*self.model[tenant], *list(self.model["b" if tenant == "a" else "a"])[:1], "0" * 32]
        return ids[number % len(ids)]

    def matching(self, tenant, filter):
        prefix = filter.key_prefix
        return [
            row
            for row in self.model[tenant].values()
            if (prefix is None or (row["key"] is not None and row["key"].startswith(prefix)))
            and all(repr(row["metadata"].get(k, ...)) == repr(v) for k, v in filter.metadata.items())
        ]

    @rule(tenant=TENANTS, drafts=st.lists(DRAFTS, min_size=1, max_size=5))
    def write(self, tenant, drafts):
        rows = self.model[tenant]
        by_key = {row["key"]: text([row["content"], row["metadata"]]) for row in rows.values()}
        for draft in drafts:
            value = text([draft.content, draft.metadata])
            if draft.key is not None and by_key.setdefault(draft.key, value) != value:
                with fails("INVALID_INPUT"):
                    self.call("write", tenant, drafts)
                return
        for draft, record in zip(drafts, self.call("write", tenant, drafts), strict=True):
            old = [id for id, row in rows.items() if draft.key is not None and row["key"] == draft.key]
            assert [record.id] == old if old else record.id not in rows
            rows[record.id] = {**draft.model_dump(), "id": record.id}
            assert dumped([record]) == text([rows[record.id]])

    @rule(
        tenant=TENANTS,
        changes=st.lists(
            st.tuples(
                PICKS,
                st.fixed_dictionaries({"content": CONTENTS}) | st.fixed_dictionaries({"metadata": METADATA}),
            ),
            min_size=1,
            max_size=2,
        ),
    )
    def update(self, tenant, changes):
        rows = self.model[tenant]
        patches = [MemoryPatch(id=self.pick(tenant, number), **fields) for number, fields in changes]
        ids = [patch.id for patch in patches]
        repeated = len(set(ids)) < len(ids)
        if repeated or not set(ids) <= set(rows):
            with fails("INVALID_INPUT" if repeated else "NOT_FOUND"):
                self.call("update", tenant, patches)
            return
        for id, (_, fields) in zip(ids, changes, strict=True):
            rows[id].update(fields)
        assert dumped(self.call("update", tenant, patches)) == text([rows[id] for id in ids])

    @rule(tenant=TENANTS, numbers=st.lists(PICKS, max_size=3))
    def delete(self, tenant, numbers):
        ids = [self.pick(tenant, number) for number in numbers]
        assert self.call("delete", tenant, ids) == [id for id in ids if self.model[tenant].pop(id, None)]

    @rule(tenant=TENANTS, numbers=st.lists(PICKS, max_size=3), keys=st.lists(KEYS, max_size=4))
    def get(self, tenant, numbers, keys):
        rows, ids = self.model[tenant], [self.pick(tenant, number) for number in numbers]
        wanted = dict.fromkeys(ids + [id for key in keys for id in rows if rows[id]["key"] == key])
        expected = [rows[id] for id in wanted if id in rows]
        assert dumped(self.call("get", tenant, ids=ids, keys=keys)) == text(expected)

    @rule(
        tenant=TENANTS,
        filter=FILTERS,
        order=st.sampled_from(["created", "-created", "key", "-key"]),
        limit=st.integers(1, 3),
    )
    def query(self, tenant, filter, order, limit):
        expected, cursor = self.matching(tenant, filter), None
        if order.endswith("key"):
            expected.sort(key=lambda row: (row["key"] or "", row["id"]))
        if order.startswith("-"):
            expected.reverse()
        for start in range(0, len(expected) or 1, limit):
            page = self.call(
                "query", tenant, MemoryQuery(filter=filter, order_by=order, limit=limit, cursor=cursor)
            )
            assert dumped(page.items) == text(expected[start : start + limit])
            cursor = page.next_cursor
        assert cursor is None

    @rule(tenant=TENANTS, filter=FILTERS, limit=st.integers(1, 3))
    def search(self, tenant, filter, limit):
        expected = [row for row in self.matching(tenant, filter) if row["content"] in ("Été", "été\0")]
        hits = self.call("search", tenant, MemorySearch(query="ÉTÉ", filter=filter, limit=limit))
        assert dumped(hit.memory for hit in hits) == text(expected[:limit])

    @invariant()
    def holds_what_the_model_holds(self):
        for tenant, rows in self.model.items():
            page = self.call("query", tenant, MemoryQuery(limit=1000))
            assert dumped(page.items) == text(list(rows.values()))


async def test_memory_behaves_like_a_dict(database):
    loop = asyncio.get_running_loop()
    await asyncio.to_thread(
        run_state_machine_as_test,
        lambda: Machine(SqlMemory(database), loop),
        settings=settings(max_examples=25, stateful_step_count=25),
    )
