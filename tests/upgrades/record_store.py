"""Fills a store with one of each thing that a release keeps for good, and gives its files."""

import asyncio
import json
import sqlite3
from contextlib import closing

from pydantic_core import to_jsonable_python

from ditto_activities import export_files
from ditto_dev._demos._conversation import REQUEST
from ditto_workflows.agent import AgentLoop, AgentRequest
from tests.upgrades import office
from tests.upgrades.invoicing import invoice
from tests.upgrades.scenarios import Scene, asked, stopped


async def fill(ditto, settings, scripts, sent):
    """Run the tasks, and leave one in the middle of its effect. Give what was asked and answered."""
    ids = ("answered", "halted", "letters", "interrupted", "talk", "booked")
    scenes = [Scene(ditto, scripts, settings.home, id, "inline") for id in ids]
    query, halted, letters, interrupted, talk, booked = scenes

    result = await query.analyse("query")
    await export_files(result.files, ditto.artifacts, settings.home / "report")
    await stopped(halted)
    calls = [("send", {"outcome": outcome}) for outcome in ("done", "failed", "unknown")]
    handle = await letters.agent(*calls, ("pay", {"cents": 5}))
    await handle.approve(await asked(handle), remember="this_call", by="ada", reason="The bill matches.")
    await handle.result()
    state = await (await talk.talk()).send(REQUEST)

    request = AgentRequest(goal="Book the room.", tools=("book",))
    await (await booked.start(AgentLoop.run, request, office.calling(("book", {"room": "blue"})))).result()
    assert await ditto.undo("booked/action-0-0/call")

    scripts[office.PRICED] = office.calling(("note", {"text": "Seen."}))
    session = office.session(ditto)
    await session.send("File the letter.", message_id="first")
    invoices, _ = await invoice(ditto, settings, "recorded", ["A-1", "A-2"])

    await interrupted.agent(("send", {"outcome": "claimed"}))
    while "claimed" not in sent:
        await asyncio.sleep(0.05)
    return {
        "tenant": ditto.tenant,
        "inputs": {scene.id: scene.input for scene in scenes},
        "results": {id: await ditto.task(id).result() for id in ("answered", "letters")},
        "view": state.view,
        "messages": await session.messages(),
        "invoices": invoices,
        "spending": await ditto.stores.usage(["task"], tenant=ditto.tenant),
    }


def copy_sqlite(home):
    with closing(sqlite3.connect(home / "ditto.sqlite")) as database:
        database.execute("VACUUM INTO ?", [str(home / "copy.sqlite")])
    return (home / "copy.sqlite").read_bytes()


def files_beside_the_database(home, tasks):
    kept = [path for name in ("artifacts", "report") for path in (home / name).rglob("*") if path.is_file()]
    return {str(path.relative_to(home)): path.read_bytes() for path in kept} | {
        "business.sqlite": (home / "inline/answered/business.sqlite").read_bytes(),
        "tasks.json": json.dumps(to_jsonable_python(tasks), indent=1).encode(),
    }
