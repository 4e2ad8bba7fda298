"""Asks, receipts and histories, and the stock `temporal` CLI."""

import asyncio
import json
import signal
import sys
import threading
from pathlib import Path

from ditto_activities._engine._programs import find_program
from tests.cli.driver import Cli, Running
from tests.support import until
from tests.workflows.agent.desk import calls
from tests.workflows.analysis.shop import QUESTION, make_shop, replies

REFUND = Path(__file__).parents[2] / "examples" / "refund.py"
TOOLS = """
from ditto_runtime import Ask, ToolCall, ToolContext, gate, tool

@tool()
def pay(cents: int) -> str:
    with open("ledger", "a") as ledger:
        print(cents, file=ledger)
    raise ConnectionError("The bank hung up.")

@gate
def limit(call: ToolCall, context: ToolContext) -> Ask:
    return Ask("Pay this?", timeout=3600)
"""


async def finished(*command, **options):
    pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.PIPE}
    return await Running(await asyncio.create_subprocess_exec(*command, **pipes, **options)).end()


async def test_asks_are_answered_with_and_without_a_worker_and_an_unknown_effect_is_settled(
    stack, model, tenant, tmp_path
):
    (tmp_path / "bank.py").write_text(TOOLS)
    model.script = [calls(("pay", {"cents": 900})), calls(("pay", {"cents": 5})), "I tried."]
    cli, task = Cli(stack.home, tmp_path, dict(model.env)), ("a", "--tenant", tenant)
    command = ("agent", "Pay.", "--tools", "bank.py", "--layout", "inline", "--id", *task)
    async with cli.start(*command) as running:
        await running.says('Pay this?\n  {"cents": 900}')
        assert (await cli.json("deny", *task, "--reason", "Too much."))["has_worker"]
        await running.says('Pay this?\n  {"cents": 5}')
        await running.end(signal.SIGKILL)
    for call in (
        '{"cents": 900}',
        '{"cents": 5}',
    ):  # A call that is shown after its ask seems to have gone ahead.
        assert running.stderr.index(f"→ pay {call}") < running.stderr.index(f"Pay this?\n  {call}")

    [ask] = (await cli.json("status", *task))["progress"]["approvals"]
    assert ask["arguments"] == {"cents": 5}
    assert not (await cli.json("approve", *task, ask["id"], "--remember", "this_tool"))["has_worker"]
    assert (await cli.json("deny", *task, ask["id"], code=2))["error"]["code"] == "NOT_WAITING"
    assert not (tmp_path / "ledger").exists()
    done = await cli.json(*command)
    assert (done["answer"], (tmp_path / "ledger").read_text()) == ("I tried.", "5\n")
    assert "Too much." in model.requests[1].messages[-1]["content"]
    assert model.requests[2].messages[-1]["content"].startswith("Error (")

    result, receipts, grants = await asyncio.gather(
        cli.json("result", *task), cli.json("receipts", *task), cli.json("grants", "--tenant", tenant)
    )
    assert result == done
    [receipt], [grant] = receipts["receipts"], grants["grants"]
    assert (receipt["state"], grant["tool"]) == ("unknown", "pay")
    resolved, revoked = await asyncio.gather(
        cli.json("resolve", receipt["key"], "--applied", "--tenant", tenant),
        cli.json("grants", "--revoke", grant["id"], "--tenant", tenant),
    )
    assert (resolved["receipt"]["state"], revoked["grants"]) == ("done", [])


async def test_a_saved_history_replays_until_its_graph_changes(stack, tmp_path):
    cli, source = Cli(stack.home, tmp_path), REFUND.read_text().replace("A-17", "R-1")
    (tmp_path / "refund.py").write_text(source)
    (tmp_path / "changed.py").write_text(
        source.replace("    paid = ", '    g.sample("first", "Hi.")\n    paid = ')
    )
    ran = await finished(sys.executable, "refund.py", cwd=tmp_path, env=cli.environment)
    assert ran.code == 0, ran
    saved = await cli.run("history", "refund-R-1", "--out", "saved")
    assert "saved: 2. Check them with: dittoctl replay saved --load FILE.py" in saved.stdout
    same, changed, missing = await asyncio.gather(
        cli.json("replay", "saved", "--load", "refund.py"),
        cli.json("replay", "saved", "--load", "changed.py", code=1),
        cli.json("replay", "saved", code=1),
    )
    assert same["histories"] == sorted(f"saved/{file.name}" for file in (tmp_path / "saved").iterdir())
    assert changed["error"]["code"] == "REPLAY_MISMATCH" and "has changed" in changed["error"]["message"]
    assert "refund is not loaded. Name its file with --load." in missing["error"]["message"]


async def test_the_stock_temporal_cli_starts_queries_and_cancels_a_query(
    serve, stack, model, tenant, tmp_path
):
    released = threading.Event()
    model.script = lambda request: released.wait(300) and replies(request)
    request = {"sources": [{"path": path.name} for path in make_shop(tmp_path)], "instruction": QUESTION}

    async def temporal(verb, id, *arguments):
        target = ("--workflow-id", f"ditto/{tenant}/{id}", "--address", stack.temporal_address, "-o", "json")
        return await finished(find_program("temporal"), "workflow", verb, *target, *arguments)

    def start(verb, id, input):
        task = json.dumps({"id": id, "tenant": tenant, "layout": "inline", "input": input})
        return temporal(verb, id, "--type", "ditto.query", "--task-queue", tenant, "--input", task)

    async with serve() as ditto:
        try:
            assert (await start("start", "held", request)).code == 0
            await until(lambda: model.requests)
            [progress] = json.loads((await temporal("query", "held", "--name", "ditto.progress")).stdout)[
                "queryResult"
            ]
            assert (progress["stages"][-1]["key"], progress["stages"][-1]["status"]) == ("plan-0", "started")
            assert (await temporal("cancel", "held")).code == 0
            await temporal("result", "held")
            assert (await ditto.task("held").describe()).status == "cancelled"
        finally:
            released.set()
        done, malformed = await asyncio.gather(
            start("execute", "done", request), start("execute", "malformed", {"sources": "shop.sqlite"})
        )
        assert json.loads(done.stdout)["result"]["summary"] == "North leads with $42.00."
        assert malformed.code == 1 and "sources" in malformed.stdout
        assert (await ditto.task("malformed").describe()).status == "failed"
