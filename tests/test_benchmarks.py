"""The benchmarks count and judge rightly. Their timings are not tested."""

import json
import sqlite3
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest
import redis
from temporalio.client import Client

from benchmarks.overhead import measures, stores
from benchmarks.overhead.arena import BARE, EMPTY, INLINE, LOCAL, PYDANTIC, STAGED, Arena
from benchmarks.overhead.sampling import REST, shares
from benchmarks.overhead.tables import report
from ditto_dev import ScriptedModel, ScriptedReply
from tests.support import SHARED

TUNED = f"{BARE}, tuned"


def script(request):
    job = json.loads(next(each["content"] for each in request.messages if each["role"] == "user"))
    step, turns = sum(each["role"] == "tool" for each in request.messages), job.pop("turns")
    return ScriptedReply(calls=[("lookup", job | {"step": step})]) if step < turns - 1 else "done"


class ScriptedArena(Arena):
    """The peers' own mock model needs their environment."""

    def _serve_mock(self, peers):
        return self.enter_context(ScriptedModel(script)).url.removesuffix("/v1")

    def wait_for(self, task, condition):
        return {}


@pytest.fixture
def arena(stack, tmp_path):
    peers = SHARED / "peer-bench"
    if not peers.exists():
        pytest.skip("needs ../shared/peer-bench")
    with ScriptedArena(stack, tmp_path, peers, Path(sys.executable), Path(sys.executable)) as arena:
        yield arena


async def events_of(stack, workflow_id):
    client = await Client.connect(stack.temporal_address)
    return (await client.get_workflow_handle(workflow_id).fetch_history()).events


def test_a_report_judges_what_was_measured_and_compares_with_the_tuned_peers():
    text, met = report({"latency": {LOCAL: 70, PYDANTIC: 100, TUNED: 35}})
    assert met
    assert f"| {LOCAL} | 70 |  |" in text
    assert f"| {TUNED} | 2.00 |" in text
    assert "| 0.70 (70 / 100) | at most 0.75 | met |" in text
    assert text.count("at most") == 1
    assert not report({"latency": {LOCAL: 76, PYDANTIC: 100}})[1]
    assert not report({"throughput": {LOCAL: 12, PYDANTIC: 10}})[1]
    assert not report({"all_50": {INLINE: 100}, "all_500": {INLINE: 1200}})[1]


def test_sql_values_count_as_their_bytes(tmp_path):
    with closing(sqlite3.connect(tmp_path / "db", isolation_level=None)) as db:
        db.execute("CREATE TABLE one (a, b, c, d)")
        db.execute("INSERT INTO one VALUES (?, ?, ?, ?)", ["é", b"\0\0\0", 1234, None])
    assert stores.sql_bytes(tmp_path / "db") == 2 + 3 + 4


def test_redis_counts_the_hashes_and_streams_under_a_prefix(stack, tenant):
    with redis.Redis.from_url(stack.redis_url) as client:
        client.hset(f"{tenant}:a:h", "key", "value")
        client.xadd(f"{tenant}:a:s", {"note": "xy"})
        client.hset(f"{tenant}:b:h", "key", "another contestant's")
    assert stores.redis_bytes(stack.redis_url, f"{tenant}:a:") == 2 * len(f"{tenant}:a:h") + 8 + 6


def test_a_sample_belongs_to_its_innermost_known_frame():
    node = "run (/x/temporalio/worker/_activity.py:1);call (/x/ditto_activities/_engine/nodes/_a.py:2)"
    folded = (
        f"{node};send (/x/httpx/_client.py:3);write (/x/asyncio/s.py:4) 2\n{node} 1\npoll (/x/s.py:5) 1\n"
    )
    assert shares(folded) == {"HTTP": 0.5, "The nodes' other work": 0.25, REST: 0.25}


async def test_a_tuned_peer_has_our_timeouts_and_its_local_twin_only_local_activities(arena, stack):
    events = await events_of(stack, arena[TUNED].ask("task"))
    assert events[0].workflow_execution_started_event_attributes.workflow_task_timeout.seconds == 7
    timeouts = Counter(
        each.activity_task_scheduled_event_attributes.heartbeat_timeout.seconds for each in events
    )
    assert timeouts[6] == 9
    events = await events_of(stack, arena[f"{TUNED}, all local"].ask("task"))
    assert sum(each.HasField("marker_recorded_event_attributes") for each in events) == 9
    assert not any(each.HasField("activity_task_scheduled_event_attributes") for each in events)


def test_every_place_that_holds_the_outputs_is_counted(arena):
    outputs = 4 * 4096
    plain, tuned, ours = (measures.stored_by(arena, name, 5) for name in (BARE, TUNED, INLINE))
    assert plain["files"] == 0
    assert tuned["files"] > 3 * outputs
    assert tuned["history"] < plain["history"] - 3 * outputs
    assert ours["sql"] + ours["files"] > outputs
    assert min(ours.values()) > 0


async def test_empty_workflows_have_the_staged_task_s_activities_and_children(arena, stack):
    task = arena[STAGED].ask("task")
    real, empty = [
        await events_of(stack, each) for each in (f"ditto/default/{task}", arena[EMPTY].ask("task"))
    ]
    for kind in ("activity_task_scheduled", "child_workflow_execution_started"):
        counts = [
            sum(each.HasField(f"{kind}_event_attributes") for each in events) for events in (real, empty)
        ]
        assert counts[0] == counts[1] > 0
