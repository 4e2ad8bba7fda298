import subprocess
import sys

import pytest

from ditto_runtime import Builder, DittoError, DittoPlugin, Ref, graph
from tests.histories import replayed
from tests.runtime.plans import Order, Plans, note, steps
from tests.support import ROOT


def scheduled(histories):
    """Each regular activity's type and summary."""
    return [
        (
            event.activity_task_scheduled_event_attributes.activity_type.name,
            event.user_metadata.summary.data.decode(),
        )
        for history in histories
        for event in history.events
        if event.HasField("activity_task_scheduled_event_attributes")
    ]


async def test_independent_nodes_overlap_and_a_join_waits(ditto, probe, layout):
    assert await ditto.run(Plans.run, steps(["diamond", "in"]), layout=layout) == ["IN:MEET+MEET"]
    assert probe.calls == ["meet", "meet", "in:MEET+MEET"]


async def test_concurrency_is_capped(ditto, probe, layout):
    assert await ditto.run(Plans.run, steps(["capped", None]), layout=layout) == [["MEET"] * 6]
    assert probe.most == 2


async def test_after_an_error_running_nodes_finish_and_none_start(ditto, probe, layout):
    assert await ditto.run(Plans.run, Order(plan="recover"), layout=layout) == [
        "BROKEN",
        "It broke.",
        "AFTER",
    ]
    assert probe.calls[2:] == ["slow ended", "after"]


async def test_a_bug_in_a_lambda_fails_the_task_and_names_the_node(ditto, layout):
    with pytest.raises(DittoError, match=r"PLAN_ERROR: In test.typo/note: AttributeError.*uper"):
        await ditto.run(Plans.run, steps(["typo", "a"]), layout=layout)


async def test_input_of_the_wrong_type_is_refused(ditto, layout):
    with pytest.raises(DittoError, match=r"INVALID_INPUT: In test.one: .*valid string"):
        await ditto.run(Plans.run, steps(["one", 5]), layout=layout)


async def test_history_reads_as_the_plan(ditto):
    staged = await ditto.start(Plans.run, steps(["say", "hi"], ["converse", None]))
    inline = await ditto.start(Plans.run, steps(["say", "hi"], ["converse", None]), layout="inline")
    assert await staged.result() == await inline.result()
    histories = await staged.histories()
    types = [h.events[0].workflow_execution_started_event_attributes.workflow_type.name for h in histories]
    assert types == ["test.plans", "test.say", "test.converse"]
    assert scheduled(histories) == [
        ("TASK.CLAIM", '"task/claim"'),
        ("INTERACTION.OUTPUT", '"test.say/say"'),
        ("CONTEXT.LOAD", '"test.converse/load"'),
        ("CONTEXT.UPDATE", '"test.converse/again"'),
        ("CONTEXT.UPDATE", '"test.converse/edit"'),
    ]
    assert scheduled(await inline.histories()) == [("INTERACTION.OUTPUT", '"test.say/say"')]


async def test_a_result_by_reference_stays_out_of_history(ditto, layout):
    task = await ditto.start(Plans.run, steps(["bulk", 3_000_000]), layout=layout)
    [[page, size]] = await task.result()
    assert (size, page["size"]) == (3_000_000, 3_000_011)
    assert sum(event.ByteSize() for history in await task.histories() for event in history.events) < 20_000


async def test_a_result_too_large_for_history_is_a_clear_error(ditto):
    assert await ditto.run(Plans.run, steps(["bulk_inline", 100_000])) == [100_000]
    with pytest.raises(DittoError, match=r"PAYLOAD_TOO_LARGE.*artifact store"):
        await ditto.run(Plans.run, steps(["bulk_inline", 3_000_000]))


async def test_racing_local_and_regular_nodes_replay(ditto):
    tasks = [await ditto.start(Plans.run, steps(["lattice", None]), layout="inline") for _ in range(12)]
    for task in tasks:
        assert await task.result() == [["LANE0", "LANE1", "LANE2", "LANE3"]]
    assert await replayed([history for task in tasks for history in await task.histories()], Plans) == 12


def twice(g: Builder[str]) -> Ref[str]:
    return g.tool("a", note, g.tool("a", note, g.input))


def branches(g: Builder[str]) -> Ref[str]:
    return g.input if g.input else g.tool("a", note, "x")


def formats(g: Builder[str]) -> Ref[str]:
    return g.tool("a", note, f"Hello {g.input}")


def untyped(g):
    return g.input


def forgets(g: Builder[str]) -> Ref[str]:
    g.tool("a", note, g.input)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (twice, "used twice"),
        (branches, "Branch in the Loop"),
        (formats, "Format it inside"),
        (untyped, "needs the annotations"),
        (forgets, "must return a Ref"),
    ],
)
def test_a_faulty_graph_fails_when_it_is_registered(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        DittoPlugin(graph(f"test.{build.__name__}")(build))


def test_mypy_catches_mistakes_in_a_users_graph(tmp_path):
    program = (ROOT / "examples" / "refund.py").read_text()
    (tmp_path / "good.py").write_text(program)
    (tmp_path / "typo.py").write_text(program.replace("{order.cents}", "{order.cent}"))
    (tmp_path / "wrong.py").write_text(program.replace('"pay", refund, g.input', '"pay", refund, "A-17"'))
    files = [str(tmp_path / name) for name in ("good.py", "typo.py", "wrong.py")]
    checked = subprocess.run(
        [sys.executable, "-m", "mypy", *files],
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert '"Order" has no attribute "cent"' in checked.stdout
    assert "wrong.py:" in checked.stdout
    assert "good.py:" not in checked.stdout
