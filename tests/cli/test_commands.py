import asyncio

from tests.cli.driver import Cli
from tests.workflows.analysis.shop import QUESTION, ROWS, make_shop, replies


async def test_a_query_is_run_on_dev_inspected_and_replayed(stack, model, tenant, tmp_path):
    model.script = replies
    cli = Cli(stack.home, tmp_path, {**model.env, "DITTO_TASK_QUEUE": tenant})
    task = ("q", "--tenant", tenant)
    async with cli.start("dev") as dev:
        await dev.says("Ready")
        ran = await cli.json(
            "run", "query", *make_shop(tmp_path), "-i", QUESTION, "--layout=inline", "--id", *task
        )
        status, result, listed, cancelled, saved, approved = await asyncio.gather(
            cli.json("status", *task),
            cli.json("result", *task),
            cli.json("list", "--tenant", tenant),
            cli.json("cancel", *task),
            cli.json("history", *task, "--out", "saved"),
            cli.json("approve", *task, code=2),
        )
        ended, replayed = await asyncio.gather(dev.end(15), cli.json("replay", "saved"))
    assert ended.code == 0 and stack.ui_url in ended.stdout
    assert ran["outcome"]["result"]["rows"] == ROWS
    assert result == ran
    assert status["progress"]["stages"][-1]["key"] == "deliver"
    assert [each["task_id"] for each in listed["tasks"]] == ["q"]
    assert cancelled["status"] == "completed"
    assert approved["error"]["code"] == "TASK_ENDED"
    assert replayed["histories"] == saved["histories"] != []


async def test_commands_on_an_empty_home(tmp_path):
    cli = Cli(tmp_path / "home", tmp_path)
    modelless, receipts, resolved, grants, usage = await asyncio.gather(
        cli.json("run", "query", *make_shop(tmp_path), "-i", QUESTION, code=2),
        cli.json("receipts", "q", code=2),
        cli.json("resolve", "q/a/b", "--applied", code=2),
        cli.json("grants"),
        cli.json("run", "--nonsense", code=2),
    )
    assert [each["error"]["code"] for each in (modelless, receipts, resolved, usage)] == [
        "MODEL_NOT_CONFIGURED",
        "TASK_NOT_FOUND",
        "NOT_FOUND",
        "USAGE",
    ]
    assert grants["grants"] == []
    assert not (cli.home / "stack").exists()
