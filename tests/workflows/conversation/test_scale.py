"""Long conversations, and many. CONVERSATION_SCALE sets a smaller size, from 60, while developing."""

import asyncio
import json
import os
import re

import pytest
from pydantic import BaseModel

from ditto_dev._demos._conversation import REQUEST_ZH, analyse
from ditto_workflows.conversation import Application, Conversation, Done
from tests.workflows.conversation.talks import STATUS, records, refused, talk

SCALE = int(os.environ.get("CONVERSATION_SCALE", 500))


class Booking(BaseModel):
    guest: str
    room: str


async def book(loop, case):
    return Done(text=f"{case.needs.guest} has {case.needs.room}.")


BOOKINGS = Application(name="bookings", purpose="It books rooms.", needs=Booking, work=book)


@pytest.mark.timeout(900)
async def test_500_turns_keep_history_and_storage_flat(serve, model, tmp_path):
    messages = SCALE // 2  # Turns count both roles.
    async with serve() as ditto:
        conversation = talk(ditto, tmp_path, max_turns=SCALE + 10)
        first = await conversation.send(REQUEST_ZH, message_id="m0")
        for number in range(1, messages):
            state = await conversation.send(STATUS, revision=number)
        assert (state.turns, len(model.requests)) == (2 * messages, messages)
        histories = await ditto.task("c").histories()

        async def remembers_the_first_message():
            assert (await conversation.send(REQUEST_ZH, message_id="m0", revision=0)).revision == messages
            with refused("MESSAGE_CONFLICT"):
                await conversation.send(STATUS, message_id="m0")

        await remembers_the_first_message()
        await ditto.task("c").workflow.terminate()
        await remembers_the_first_message()
        last = await conversation.send("改成 JSON")
        archives = [len(json.dumps(each)) for each in await records(ditto, "c", "conversation/archive/")]

    # The first turn left the model's window long ago, and its values and quotes are still there.
    assert REQUEST_ZH not in model.requests[-1].text and analyse(model.requests[-1])["topic"] is None
    assert (last.status, last.view.analysis["format"]) == ("completed", "json")
    assert last.view.analysis["evidence"]["deadline"] == first.view.analysis["evidence"]["deadline"]
    sizes = [sum(event.ByteSize() for event in history.events) for history in histories]
    print(f"{len(sizes)} runs of at most {max(sizes):,} bytes; {sum(sizes) // messages:,} bytes a message")
    assert len(histories) > 1 or SCALE < 500
    assert max(len(history.events) for history in histories) < 2200
    assert max(sizes) < 2_000_000
    assert max(archives) < 1.2 * archives[1]
    prompts = [len(request.text) for request in model.requests]
    assert max(prompts) < 1.05 * max(prompts[:25])


@pytest.mark.timeout(900)
async def test_500_conversations_wait_through_a_worker_restart(serve, model):
    def words(request):
        turn, name, said = re.findall(r"\[(user-\d+)\] (\w+): (\w+)", request.text)[-1]
        evidence = {"turn_id": turn, "quote": said}
        return {"intent": "request", name: said, "evidence": {"intent": evidence, name: evidence}}

    model.script, at_once = words, asyncio.Semaphore(8)

    async def send(ditto, number, text, revision, token=None):
        async with at_once:
            conversation = Conversation(ditto, BOOKINGS, f"c{number}", layout="inline")
            return await conversation.send(text, revision=revision, token=token)

    async with serve(BOOKINGS) as ditto:
        asked = await asyncio.gather(*[send(ditto, n, f"guest: g{n}", 0) for n in range(SCALE)])
    assert {(state.status, state.view.missing) for state in asked} == {("needs_clarification", ("room",))}
    async with serve(BOOKINGS) as ditto:
        replies = [send(ditto, n, f"room: r{n}", 1, state.view.token) for n, state in enumerate(asked)]
        answered = await asyncio.gather(*replies)
    assert [(state.revision, state.view.text) for state in answered] == [
        (2, f"g{n} has r{n}.") for n in range(SCALE)
    ]
    assert len(model.requests) == 2 * SCALE
