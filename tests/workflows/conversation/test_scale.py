"""Long conversations, and many. CONVERSATION_SCALE sets a smaller size while developing."""

import asyncio
import json
import os

import pytest

from ditto_dev._demos._conversation import REQUEST_ZH, analyse
from tests.workflows.conversation.talks import STATUS, VAGUE, records, refused, talk

SCALE = int(os.environ.get("CONVERSATION_SCALE", 500))


@pytest.mark.timeout(900)
async def test_500_turns_keep_history_and_storage_flat(serve, model, tmp_path):
    messages = SCALE // 2  # Turns count both roles.
    async with serve() as ditto:
        conversation = talk(ditto, tmp_path, max_turns=SCALE + 10)
        first = await conversation.send(REQUEST_ZH, message_id="m0")
        for number in range(1, messages):
            state = await conversation.send(STATUS, message_id=f"m{number}", revision=number)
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
async def test_500_conversations_wait_through_a_worker_restart(serve, model, tmp_path):
    at_once = asyncio.Semaphore(6)

    async def send(ditto, number, text, revision, token=None):
        async with at_once:
            return await talk(ditto, tmp_path, f"c{number}").send(text, revision=revision, token=token)

    async with serve() as ditto:
        asked = await asyncio.gather(*[send(ditto, number, VAGUE, 0) for number in range(SCALE)])
    assert {state.status for state in asked} == {"needs_clarification"}
    async with serve() as ditto:
        replies = [send(ditto, n, "改成 JSON", 1, state.view.token) for n, state in enumerate(asked)]
        answered = await asyncio.gather(*replies)
    outcomes = {
        (state.revision, state.view.analysis["topic"], state.view.analysis["format"]) for state in answered
    }
    assert (outcomes, len(model.requests)) == ({(2, "Atlas", "json")}, 2 * SCALE)
