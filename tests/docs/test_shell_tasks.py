"""The shell blocks that run modes, agents and conversations."""

import json
import re
import shutil

import pytest
from PIL import Image

from ditto_dev import ScriptedReply
from ditto_dev._stack import Stack
from examples import agent
from tests.docs.terminal import terminal
from tests.sandbox_image import sandbox_image as sandbox_image
from tests.support import require

OWN_SCRIPT = {"dittoctl demo": "DITTO_MODEL= dittoctl demo"}
"""A demo uses its own scripted replies only if no model is configured."""


@pytest.fixture
async def newcomer(folder, providers, sandbox_image):
    """A terminal with no Temporal configured, so that each command runs a worker on the embedded stack."""
    env = {"DITTO_HOME": str(folder / "home"), "DITTO_SANDBOX": json.dumps({"image": sandbox_image})}
    with Stack(folder / "home"):  # Held open, or each command would start the servers again.
        async with terminal(folder, **providers, **env) as opened:
            # The tutorial's test runs uv itself. Without it, each command starts sooner.
            await opened.type('unset DITTO_MODEL; uv() { [ "$1" = run ] && shift && "$@"; }')
            yield opened


async def test_the_readme_and_the_demos(newcomer, folder):
    await newcomer.enter("README", "dittoctl demo")
    await newcomer.enter("job-recovery", "dittoctl demo", "job_retry unknown\nretries applied 1")
    await newcomer.enter("README", "run query", "North leads\nThe tests pass.\nI refunded $12.50.")
    assert (folder / "refunds.txt").read_text() == "A-17 1250\n"


async def test_data(reader, worker, model, sandbox_image):
    await reader.type(f"export DITTO_SANDBOX='{json.dumps({'image': sandbox_image})}'")
    async with worker():
        shows = "North has the most paid revenue\nNorth leads with $42.00."
        shown = await reader.enter("cli", "dittoctl demo", shows, swap=OWN_SCRIPT)
        report = re.findall(r"Report +(\S+)/report.html", shown)[-1]
        await reader.type(f"cp -r {report} out")
        await reader.enter("reports", "dittoctl verify", "The SQL, run again")
        await reader.enter("data", "--no-explain", "profile.csv\nchart.png\ncleaned.csv", swap=OWN_SCRIPT)
        await reader.enter("data", "--follow-up", "North leads\nNorth leads")

        model.script = lambda request: ScriptedReply(status=429)  # The task waits, so there is one to cancel.
        await reader.enter("cli", "temporal workflow start", "RunId\nQueryResult … stages")
        await reader.type("dittoctl result q1 || true", "CANCELLED")


async def test_code(reader, folder, sandbox_image):
    await reader.type(f"export DITTO_SANDBOX='{json.dumps({'image': sandbox_image})}'")
    await reader.enter("guide-mode", "dittoctl run profile", "It makes few calls.")
    await reader.type("dittoctl worker")
    await reader.enter("code", "git apply", "All 7 tests pass.\nThe tests pass.", swap=OWN_SCRIPT)
    assert "round(" in (folder / "my-project/money.py").read_text()


async def test_agents(reader, worker, model, folder, capsys):
    Image.new("RGB", (8, 8)).save(folder / "receipt.png")
    Image.new("RGB", (8, 8)).save(folder / "order.pdf")
    await reader.enter("agents", "--max-steps", "Refunding A-17\nI refunded sent.")
    await reader.enter("streaming", "--stream", 'I refunded $12.50.\n"type": "summary"')
    await reader.type("export DITTO_MODEL=openai:gpt-6.1-sol")
    await reader.enter("costs", "--max-cost", "I refunded $12.50.")

    await reader.enter("commands", "dittoctl usage")
    await reader.enter("costs", "dittoctl usage", "default … gpt-6.1-sol")
    async with worker(agent):
        await reader.enter("agents", "--attach", "I have refunded nothing.")
        parts = model.requests[-1].messages[-1]["content"]
        assert [each["type"] for each in parts if each["type"] != "text"] == ["image_url", "file"]
        await reader.enter("agents", "temporal workflow execute", "COMPLETED\nI refunded sent.")
        await reader.enter("sessions", "execute-update-with-start", "I refunded sent.")
    assert capsys.readouterr().out.count("Refunding A-17") == 2


async def test_sessions(reader):
    shown = await reader.enter(
        "sessions", "--message-id m2", "I refunded sent.\nI refunded sent.\nHow much was that?"
    )
    assert shown.count("Refunding A-17") == 1


async def test_the_session_in_the_help(reader, folder):
    await reader.enter("commands", "--max-steps", "I refunded $12.50.\nI refunded $12.50.")
    assert (folder / "refunds.txt").read_text() == "A-17 1250\n"


async def test_checking_a_model(reader, model):
    def able(request):
        if request.tools and request.messages[-1]["role"] == "user":
            return ScriptedReply(calls=[(request.tools[0], {"order": "A-17"})])
        return {"sum": 5} if request.schema_name else "One two three"

    model.script = able
    await reader.enter(
        "choosing-models", "dittoctl doctor", "text ok\ntool ok\nschema ok\nstream ok\nprice ok"
    )


async def test_conversations(reader, worker):
    require(shutil.which("jq"), "jq")
    async with worker():
        await reader.enter(
            "conversations", "dittoctl demo", "The draft is ready\nTask r1\nTask sales", swap=OWN_SCRIPT
        )
        await reader.enter(
            "conversations", "execute-update-with-start", "needs_clarification\nfor engineering"
        )
    await reader.enter("guide-application", "dittoctl chat", "Task sales")
