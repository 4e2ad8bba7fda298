"""A command starts quickly because it imports only what it uses."""

import asyncio
import json
import re

from ditto_dev._demos._conversation import SOURCE
from tests.cli.driver import Cli
from tests.workflows.analysis.shop import PLAN, make_shop

WORKER_SIDE = (
    *(
        "ditto_activities._plugin",
        "ditto_activities._sandbox",
        "ditto_activities._engine.nodes",
        "ditto_dev._kit",
    ),
    *("ditto_dev._scripted", "docker", "httpx", "jsonschema", "matplotlib", "redis"),
)
UNUSED = (*WORKER_SIDE, "rich", "yaml", "dotenv")


async def imports(cli, *arguments, code=0):
    ran = await cli.run(*arguments)
    assert ran.code == code, ran
    return set(re.findall(r"^import '([\w.]+)'", ran.stderr, re.MULTILINE))


def families(modules):
    packages = {name.split(".")[1] for name in modules if name.startswith("ditto_workflows.")}
    return {name for name in packages if not name.startswith("_")}


async def test_help_imports_no_library_but_click(tmp_path):
    loaded = await imports(Cli(tmp_path, tmp_path, {"PYTHONVERBOSE": "1"}), "--help")
    assert loaded & {"click", "temporalio", "pydantic", "rich", "ditto_runtime"} == {"click"}


async def test_help_lists_the_commands(tmp_path):
    ran = await Cli(tmp_path, tmp_path, {}).run("--help")
    assert ran.code == 0 and "approve" in ran.stdout


async def test_a_client_loads_no_worker_and_only_its_own_family(stack, serve, model, tenant, tmp_path):
    model.script = lambda request: "Done."
    (tmp_path / "plan.json").write_text(json.dumps(PLAN))
    (tmp_path / "source.json").write_text(SOURCE)
    cli = Cli(stack.home, tmp_path, {"PYTHONVERBOSE": "1", "DITTO_TASK_QUEUE": tenant})
    flags = ("--tenant", tenant, "--json")
    query = ("run", "query", *make_shop(tmp_path), "--plan", "plan.json", "--no-explain")
    async with serve():
        *started, _ = await asyncio.gather(
            imports(cli, "agent", "Go.", "--id", "a", "--layout", "inline", *flags),
            imports(cli, *query, "--id", "q", "--layout", "inline", *flags),
            cli.run("chat", "c", "--source", "source.json", *flags),
        )
        inspected = await asyncio.gather(
            imports(cli, "result", "a", *flags),
            imports(cli, "result", "q", *flags),
            imports(cli, "chat", "c", *flags),
            imports(cli, "list", *flags),
            *[imports(cli, command, "a", *flags) for command in ("status", "cancel", "receipts")],
            imports(cli, "approve", "a", *flags, code=2),
        )
    replayed = await imports(cli, "status", "a", *flags)
    assert [families(each) for each in started] == [{"agent"}, {"analysis"}]
    assert [families(each) for each in inspected] == [
        {"agent"},
        {"analysis"},
        {"conversation", "release"},
    ] + [set()] * 5
    assert families(replayed) == {"agent"}
    for each in (*started, *inspected):
        assert each.intersection((*UNUSED, "temporalio.worker")) == set()
