"""Today's code must open what every earlier version stored, on a Temporal that has never seen the tasks."""

import json

import pytest

from ditto_activities import export_files, verify_report
from ditto_runtime import DittoError
from ditto_workflows.agent import AgentLoop, AgentRequest, AgentResult
from ditto_workflows.analysis import MODES, Request, Result
from ditto_workflows.conversation import Conversation
from ditto_workflows.release import RELEASE, ReleaseSetup
from tests.upgrades import office
from tests.upgrades.archives import VERSIONS, unpack_store


@pytest.mark.parametrize("version", VERSIONS, ids=lambda path: path.name)
async def test_a_stored_database_serves_re_runs(version, serve, settings, model, tmp_path):
    unpack_store(version, old := tmp_path / "old")
    tasks = json.loads((old / "tasks.json").read_text())
    inputs, results, sent = tasks["inputs"], tasks["results"], office.Sent()
    stores = {"database_url": f"sqlite:///{old}/ditto.sqlite", "artifacts_url": str(old / "artifacts")}
    settings = settings.model_copy(update=stores | {"context_prefix": f"{version.name}:"})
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
