"""Today's code must open what every earlier version stored, on a Temporal that has never seen the tasks."""

import json

import pytest

from ditto_activities import ModelProfile, Spending, export_files, verify_report
from ditto_runtime import DittoError
from ditto_workflows.agent import AgentLoop, AgentRequest, AgentResult, SessionMessage
from ditto_workflows.analysis import MODES, Request, Result
from ditto_workflows.conversation import Conversation
from ditto_workflows.release import RELEASE, ReleaseSetup
from tests.servers import PostgresServer
from tests.upgrades import office
from tests.upgrades.archives import STORES, VERSIONS, unpack_store
from tests.upgrades.invoicing import invoice

SINCE_V2 = [(version, database) for version in VERSIONS[1:] for database in STORES]


def stores(cases):
    ids = [f"{version.name}-{database}" for version, database in cases]
    return pytest.mark.parametrize("stored", cases, ids=ids, indirect=True)


@pytest.fixture(scope="module")
def postgres():
    with PostgresServer() as server:
        yield server


@pytest.fixture
def stored(request, settings, model, tmp_path):
    """A new copy of a store: its folder, what `tasks.json` says, and the settings of a worker that uses it."""
    version, database = request.param
    unpack_store(version, old := tmp_path / "old", database)
    if database == "postgres":
        url = request.getfixturevalue("postgres").restore(old / "ditto.sql")
    else:
        url = f"sqlite:///{old}/ditto.sqlite"
    own = {
        "database_url": url,
        "artifacts_url": str(old / "artifacts"),
        "context_prefix": f"{tmp_path.name}:",
        "models": {name: ModelProfile(**profile) for name, profile in office.priced(model).items()},
    }
    return old, json.loads((old / "tasks.json").read_text()), settings.model_copy(update=own)


@stores([(VERSIONS[0], "sqlite"), *SINCE_V2])
async def test_a_stored_database_serves_re_runs(stored, serve, model, tmp_path):
    old, tasks, settings = stored
    inputs, results, sent = tasks["inputs"], tasks["results"], office.Sent()
    verified = verify_report(old / "report", [old / "business.sqlite"])
    assert verified.ok and "another release" not in " ".join(verified.unchecked)

    async with serve(office.TOOLS, settings=settings, tenant=tasks["tenant"], extensions=[sent]) as ditto:

        async def again(loop, kind, id, **changes):
            request = kind.model_validate(inputs[id] | changes)
            return await ditto.run(loop, request, id=id, model=f"openai:{id}", layout="inline")

        query = MODES["query"].run
        with pytest.raises(DittoError, match="different request"):
            await again(query, Request, "answered", instruction="Something else.")
        assert await again(query, Request, "answered") == Result.model_validate(results["answered"])

        continued = await again(query, Request, "halted")
        await export_files(continued.files, ditto.artifacts, tmp_path / "out")
        assert verify_report(tmp_path / "out", [old / "business.sqlite"]).ok

        answer = await again(AgentLoop.run, AgentRequest, "letters")
        assert dict(answer) == dict(AgentResult.model_validate(results["letters"]))

        setup = ReleaseSetup.model_validate(inputs["talk"])
        state = await Conversation(ditto, RELEASE, "talk", setup, layout="inline").resume()
        assert state.view == type(state.view).model_validate(tasks["view"])
        await ditto.task("talk").workflow.terminate()
        assert model.requests == []

        receipts = await ditto.stores.receipts(ditto.tenant).of_task("letters")
        assert [(each.arguments, each.state) for each in receipts] == [
            *(({"outcome": state}, state) for state in ("done", "failed", "unknown")),
            ({"cents": 5}, "done"),
        ]

        # This receipt was stored as `claimed`. Its effect may have happened, so it must not be sent again.
        model.script = office.calling(("send", {"outcome": "claimed"}))
        result = await again(AgentLoop.run, AgentRequest, "interrupted")
        [call, _] = await result.turns.load(ditto.artifacts)
        assert ([each.status for each in call.observations], len(model.requests), sent) == (
            ["unknown"],
            1,
            [],
        )

        [grant] = await ditto.stores.grants(ditto.tenant).load()
        assert (grant.verdict, grant.fits(office.pay)) == ("Allow", True)
        model.script = office.calling(("pay", {"cents": 5}), ("pay", {"cents": 6}))
        await ditto.run(
            AgentLoop.run, AgentRequest(goal="Pay.", tools=["pay"]), interactive=False, layout="inline"
        )
        assert sent == [5]


@stores(SINCE_V2)
async def test_sessions_undos_signoffs_spending_and_plain_effects_are_kept(stored, serve, model):
    _, tasks, settings = stored
    sent = office.Sent()
    async with serve(office.TOOLS, settings=settings, tenant=tasks["tenant"], extensions=[sent]) as ditto:
        receipts = ditto.stores.receipts(ditto.tenant)
        [signoff] = (await receipts.get("letters/action-3-0/call")).approvals
        assert (signoff.verdict, signoff.by, signoff.reason) == ("ask_allowed", "ada", "The bill matches.")

        session = office.session(ditto)
        [first] = await session.messages()
        assert [first] == [SessionMessage.model_validate(each) for each in tasks["messages"]]
        assert await session.send(first.text, message_id=first.id) == first.result
        assert model.requests == []

        spending = await ditto.stores.usage(["task"], tenant=ditto.tenant)
        assert spending == [Spending.model_validate(each) for each in tasks["spending"]]
        [before] = [each for each in spending if each.task == session.id]
        assert before.cost == pytest.approx(first.result.usage.cost) and before.cost > 0

        # A new turn sees the stored one, and its cost is added to the stored sum.
        model.script = ["Yes."]
        second = await session.send("Is it filed?")
        await session.handle.workflow.terminate()
        assert {first.text, "noted"} <= {each["content"] for each in model.requests[0].messages}
        [after] = await ditto.stores.usage(["task"], tenant=ditto.tenant, task=session.id)
        assert after.cost == pytest.approx(before.cost + second.usage.cost)

        # The undo is not sent again, and a re-run books anew.
        key = "booked/action-0-0/call"
        assert ((await receipts.get(key)).state, await ditto.undo(key), sent) == ("undone", True, [])
        model.script = office.calling(("book", {"room": "blue"}))
        request = AgentRequest.model_validate(tasks["inputs"]["booked"])
        await ditto.run(AgentLoop.run, request, id="booked", layout="inline")
        assert ((await receipts.get(f"{key}~2")).state, sent) == ("done", ["book blue"])

        invoices, invoiced = await invoice(ditto, settings, "later", ["A-1", "A-2", "A-3"])
        assert (invoices[:2], invoiced) == (tasks["invoices"], ["A-3"])
