"""The queries that follow a tree of tasks, on SQLite and PostgreSQL."""

from ditto_activities._engine.stores._receipts import Receipt, Receipts, Settled
from ditto_runtime import ToolOutput

PARENTS = {"root": None, "a": "root", "a1": "a", "b": "root", "other": None}


def call(task):
    same = {"step": "s", "tool": "pay", "effect": "once", "arguments_digest": "d", "arguments": {}}
    return Receipt(key=f"{task}/s", task=task, state="claimed", transcript="ab.1", **same)


async def test_receipts_follow_the_tree(database, tenant):
    rows = [(tenant, *each) for each in PARENTS.items()] + [(f"{tenant}-2", "other", "root")]
    for row in rows:
        await database.fetch(
            "INSERT INTO tasks (tenant, id, parent, workflow, workflow_id, fingerprint, created_at, claimed_at) "
            "VALUES (?, ?, ?, '', '', '', 0, 0)",
            row,
        )
    receipts = Receipts(database, tenant)
    held = {task: await receipts._claim(call(task), None, []) for task in ("a1", "other")}
    assert [each.task for each in await receipts._of_tree("root")] == ["a1"]
    assert await receipts._of_tree("b") == []

    assert await receipts._sent_by(["a"], call("b"), ["root"])
    assert not await receipts._sent_by(["root"], call("b"), ["root"])

    assert await receipts._doubted_in_tree("root", call("b")) == []  # Its holder lives.
    for each in held.values():
        await receipts._mark_unknown(each, "Lost.")
    assert [each.task for each in await receipts._doubted_in_tree("root", call("b"))] == ["a1"]
    assert await receipts._doubted_in_tree("root", call("a1")) == []

    await receipts._settle(held["a1"], Settled(output=ToolOutput()))
    assert [len(await receipts._done_by("a1", "pay", turn)) for turn in ("ab", "", "cd")] == [1, 1, 0]
