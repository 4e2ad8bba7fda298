"""A session's money, attachments and sizes. The model's replies are scripted and model-written."""

from dataclasses import replace

import pytest

from ditto_activities import ModelProfile
from ditto_activities._engine.stores._memos import Memos
from ditto_activities._families.agent._session_records import SessionRecords
from ditto_runtime import Artifact, ContextRef, DittoError, Generation
from ditto_runtime._internal import Step
from ditto_workflows._internal import as_record
from ditto_workflows.agent import Agent, Budget, Session
from ditto_workflows.agent._internal import stages
from tests.workflows.agent.chatter import chatter


async def test_max_cost_caps_the_whole_session_unless_that_has_a_cap_of_its_own(serve, settings, model):
    async def spent_by(ditto, agent):
        spent = 0
        for _ in range(30):
            # It closes after each turn, so only the ledger knows of the earlier ones.
            result = await Session(ditto, agent, agent.name, layout="inline", idle_seconds=0).send("hello")
            spent += result.usage.cost
            if result.stop_reason == "max_cost":
                return spent
        raise AssertionError(f"{agent.name} was never stopped.")

    model.script = ["word " * 80] * 60
    price = {"input": 0, "output": 1000}
    profile = ModelProfile(model="scripted", base_url=settings.openai_base_url, price=price)
    priced = settings.model_copy(update={"models": {"priced": profile}, "model": "priced"})
    one = Agent("one", budget=Budget(max_cost=0.25), generation=Generation(max_tokens=120))
    both = replace(one, name="both", budget=Budget(max_cost=0.25, max_session_cost=0.45))
    async with serve(one, both, settings=priced) as ditto:
        assert 0.1 < await spent_by(ditto, one) <= 0.25 < await spent_by(ditto, both) <= 0.45


async def test_attachments_and_long_texts_reach_the_model_and_are_read_back(serve, model):
    model.script, long = ["Read."] * 2, "é" * 150_000
    async with serve(chatter) as ditto:
        session = Session(ditto, chatter, "s", layout="inline")
        letter = await ditto.artifacts.put("Dear shop, my parcel is late.")
        await session.send("", message_id="a", attachments=[letter])
        await session.send(long)
        listed = await session.messages()
        with pytest.raises(DittoError, match="other text or attachments"):
            await session.send("", message_id="a", attachments=[await ditto.artifacts.put("Another.")])
        for text, words in ((long * 2, "500,000 bytes"), (" ", "needs text"), ("\ud800", "text")):
            with pytest.raises(DittoError, match=words):
                await session.send(text)
        history = await session.handle.workflow.fetch_history()
    assert [(each.text, each.attachments) for each in listed] == [("", (letter,)), (long, ())]
    assert "my parcel is late" in model.requests[-1].text
    assert not any(b"my parcel is late" in event.SerializeToString() for event in history.events)


async def test_the_last_turn_is_found_whatever_the_workflow_expects(serve, tenant):
    start = stages.TurnStart(
        number=0,
        first=0,
        message=stages.UserMessage(id="a", text="hello"),
        context=ContextRef(scope="s", revision=1, digest="0" * 64),
        catalog=Artifact(sha256="0" * 64, size=0),
        started_at="2026-01-01T00:00:00Z",
    )
    async with serve() as ditto:
        memos = Memos(ditto.stores.memory, Step(tenant=tenant, task="s", key="", node="", store=""))
        records, written = SessionRecords(memos), 0
        assert await records.latest(None) == (None, None)
        for count in (1, 31, 32, 33, 1023, 1024, 1057):
            turns = {
                f"session/turn/{n}": as_record(start) | {"number": n} for n in range(written + 1, count + 1)
            }
            await memos.put(f"up-to-{count}", None, beside=turns)
            written = count
            for expected in (None, count - 1, count, count + 1):
                assert (await records.latest(expected))[0].number == count
