"""Work that has effects, across follow-ups, cancels and corrections. The cases of a test share one worker."""

import asyncio

import pytest
from temporalio.client import WorkflowUpdateFailedError, WorkflowUpdateStage
from temporalio.worker import Replayer

from ditto_runtime import DittoError, DittoPlugin
from ditto_workflows.conversation import Setup
from tests import support
from tests.workflows.conversation import expenses
from tests.workflows.conversation.expenses import FEE, Bank, Claimant, fill_form
from tests.workflows.conversation.talks import records, refused, until


@pytest.fixture
def settings(settings):
    return settings.model_copy(update={"outage_seconds": 1})


class Office:
    """What the cases of one test share."""

    def __init__(self, ditto, memory, bank, layout):
        self.ditto, self.memory, self.bank, self.layout = ditto, memory, bank, layout

    def open(self, id, **setup):
        return Claimant(self.ditto, self.bank, id, self.layout, Setup(**setup))


async def run_cases(serve, model, memory, layout, *cases):
    """Run them at once, and replay the runs of each conversation that they return."""
    model.script, bank = fill_form, Bank()
    async with serve(expenses, extensions=[bank], memory=memory) as ditto:
        talks = await asyncio.gather(*(case(Office(ditto, memory, bank, layout)) for case in cases))
        histories = [each for talk in talks if talk for each in await talk.task.histories()]

    async def runs():
        for history in histories:
            if history.workflow_id.startswith("ditto/"):
                yield history

    await Replayer(workflows=[], plugins=[DittoPlugin(expenses)]).replay_workflows(runs())


async def unchanged_needs_pay_once_through_a_close(office):
    talk = office.open("thanks", idle_seconds=0.1)
    await talk.send("Claim 40 EUR")
    await talk.task.result()
    state = await talk.send("Thanks, so 40 EUR is on its way? note: none")
    assert (state.status, state.reason, talk.paid) == ("answered", "NOTHING_NEW", [40])
    assert "Paid 40" in state.view.text
    assert (await talk.send("And 5 EUR")).view.text == "Paid 5 after [(1, 'completed', 40, [40])]."


async def an_equal_call_asks_and_a_denied_one_can_be_tried_again(office):
    talk = office.open("equal")
    await talk.send("Claim 40 EUR")
    await talk.task.deny(await talk.claim("Add a note: client"))
    assert ((await talk.resume()).status, talk.paid) == ("failed", [40])
    await talk.task.approve(await talk.claim("Please try 40 EUR again"))
    assert ((await talk.resume()).status, talk.paid) == ("completed", [40, 40])


async def an_equal_call_of_a_child_task_asks_too(office):
    talk, child = office.open("kin"), Claimant(office.ditto, office.bank, "kin-r2", office.layout)
    await talk.send("Claim 40 EUR, plan: child")
    await talk.send("Add a note: client", wait=False)

    async def is_asking():
        try:
            return await child.asks()
        except DittoError as error:
            assert error.code == "TASK_NOT_FOUND"

    [ask] = await support.until(is_asking)
    await child.task.deny(ask.id)
    assert ((await talk.resume()).status, talk.paid) == ("failed", [40])


async def failed_and_blocked_work_can_run_again(office):
    talk = office.open("again")
    assert (await talk.send("Claim 40 EUR, plan: blocked")).reason == "TOO_EARLY"
    office.bank.closed_to.add("again")
    assert (await talk.send("Try again")).reason == "CLOSED"
    office.bank.closed_to.remove("again")
    state = await talk.send("Try again")
    assert (state.view.text, talk.paid) == ("Paid 40 after [(2, 'failed', 40, [])].", [40])


async def work_goes_on_in_a_new_run_after_an_outage(office):
    talk, office.memory.down = office.open("outage"), "ledger/outage"
    with refused("STATE_STORE_UNAVAILABLE"):
        await talk.send("Claim 40 EUR, plan: booked")
    office.memory.down = None
    assert ((await talk.resume()).status, talk.paid) == ("completed", [40])
    assert ((await talk.send("So, 40 EUR")).reason, talk.paid) == ("NOTHING_NEW", [40])


async def a_terminated_revision_hides_no_effect(office):
    talk = office.open("terminated")
    talk.release()
    await talk.claim("Claim 400 EUR, plan: after")
    await talk.task.workflow.terminate()
    text = (await talk.send("No, 40 EUR, plan: plain", revision=1)).view.text
    assert text.startswith("Paid 40 after [(1, 'cancelled', None, [1])].") and text.endswith('"euros": 1}')
    assert talk.paid == [FEE, 40]


async def what_work_is_told_is_bounded(office):
    talk = office.open("bounded")
    state = await talk.send("Claim 2 EUR, plan: instalments")
    assert state.view.text.endswith('- pay {"to": "bounded", "euros": 11}\n- and 2 more')
    for euros in range(20, 31):
        state = await talk.send(f"Claim {euros} EUR, plan: plain")
    told = [(revision, "completed", revision + 18, [revision + 18]) for revision in range(2, 12)]
    assert (state.view.text, len(talk.paid)) == (f"Paid 30 after {told}.", 23)


async def test_long_records(serve, model, memory):
    await run_cases(serve, model, memory, "inline", what_work_is_told_is_bounded)


async def test_follow_ups(serve, model, memory, layout):
    await run_cases(
        *(serve, model, memory, layout),
        unchanged_needs_pay_once_through_a_close,
        an_equal_call_asks_and_a_denied_one_can_be_tried_again,
        an_equal_call_of_a_child_task_asks_too,
        failed_and_blocked_work_can_run_again,
        work_goes_on_in_a_new_run_after_an_outage,
        a_terminated_revision_hides_no_effect,
    )


async def only_a_real_change_withdraws_the_ask(office):
    talk = office.open("repeat")
    ask = await talk.claim("Claim 400 EUR", message_id="m1")
    await talk.task.workflow.signal("ditto.cancel", {"revision": 0})
    await talk.task.workflow.signal("ditto.message", {"message_id": "m2", "text": "4 EUR", "revision": 7})
    assert (await talk.send("Claim 400 EUR", message_id="m1", wait=False)).revision == 1
    with refused("MESSAGE_CONFLICT"):
        await talk.send("4 EUR", message_id="m1")
    assert await talk.ask() == ask

    assert (await talk.send("No, 40 EUR", wait=False)).revision == 2
    with refused("NOT_WAITING"):
        await talk.task.approve(ask)
    assert ((await talk.resume()).view.text, talk.paid) == ("Paid 40 after [].", [40])
    views = [each["message"]["kind"] for each in await records(office.ditto, talk.id, "output/")]
    assert views == ["cancelled", "completed"]


async def a_signal_beats_the_approval_behind_it(office):
    talk = office.open("signal")
    ask = await talk.claim("Claim 400 EUR")
    await talk.task.workflow.signal("ditto.cancel")
    await talk.task.workflow.signal("ditto.approve", {"id": ask})
    state = await talk.resume()
    assert (state.status, state.reason, talk.paid) == ("cancelled", "CALLER_CANCELLED", [])
    await talk.claim("Or rather 300 EUR")
    assert ((await talk.cancel()).status, await talk.asks()) == ("cancelled", ())
    await talk.task.approve(await talk.claim("On second thought, do pay 300 EUR"))
    assert ((await talk.resume()).status, talk.paid) == ("completed", [300])


async def a_cancel_that_came_before_the_ask_withdraws_it(office):
    talk = office.open("before")
    await talk.send("Claim 400 EUR, plan: after", wait=False)
    await support.until(lambda: talk.paid)
    assert (await talk.task.workflow.execute_update("ditto.cancel", {"wait": False}))["status"] == "ready"
    talk.release()
    state = await talk.resume()
    assert (state.status, talk.paid, await talk.asks()) == ("cancelled", [FEE], ())
    assert state.view.text.endswith('- pay {"to": "before", "euros": 1}')
    return talk


async def an_effect_in_flight_finishes_and_is_reported(office):
    talk = office.open("beside")
    await talk.claim("Claim 400 EUR, plan: beside")
    await support.until(lambda: talk.paid)
    accepted = await talk.send("No, 40 EUR, plan: plain", wait=False)
    assert (accepted.status, accepted.revision, await talk.asks()) == ("received", 2, ())
    assert (await talk.state()).revision == 2
    waiting = asyncio.create_task(talk.resume())
    talk.release()
    answer, _, effect = (await waiting).view.text.splitlines()
    assert (answer, talk.paid) == ("Paid 40 after [(1, 'cancelled', 400, [1])].", [FEE, 40])
    assert effect == '- pay {"to": "beside", "euros": 1}'
    return talk


async def an_old_message_id_is_looked_up_while_the_ask_waits(office):
    talk, long = office.open("long"), "Status?\n" + "." * 7990
    for number in range(3):
        await talk.send(long, message_id=f"m{number}")
    ask = await talk.claim("Claim 400 EUR")
    assert (await talk.send(long, message_id="m0", wait=False)).revision == 4
    assert await talk.ask() == ask
    assert "was stopped" in (await talk.send("Status?")).view.text
    assert (talk.paid, await talk.asks()) == ([], ())
    return talk


async def a_child_task_loses_its_ask_too(office):
    talk, child = office.open("parent"), Claimant(office.ditto, office.bank, "parent-r1", office.layout)
    await talk.send("Claim 400 EUR, plan: child", wait=False)
    await until(talk, lambda state: state.status == "ready")

    async def is_asking():
        try:
            return await child.asks()
        except DittoError as error:
            assert error.code == "TASK_NOT_FOUND"

    await support.until(is_asking)
    assert (await talk.send("No, 40 EUR")).status == "completed"
    assert (await talk.send("And 5 EUR")).view.text == "Paid 5 after [(2, 'completed', 40, [40])]."
    assert talk.paid == [40, 5]
    return talk


async def test_cancels_and_corrections(serve, model, memory, layout):
    await run_cases(
        *(serve, model, memory, layout),
        only_a_real_change_withdraws_the_ask,
        a_signal_beats_the_approval_behind_it,
        a_cancel_that_came_before_the_ask_withdraws_it,
        an_effect_in_flight_finishes_and_is_reported,
        an_old_message_id_is_looked_up_while_the_ask_waits,
        a_child_task_loses_its_ask_too,
    )


async def crowd(talk, name, arguments):
    """Send updates as a stock client does. Give those that wait, having checked that the rest heard why not."""
    waiting = []
    for argument in arguments:
        update = await talk.task.workflow.start_update(
            name, argument, wait_for_stage=WorkflowUpdateStage.ACCEPTED
        )
        if update._known_outcome is None:
            waiting.append(update)
            continue
        try:
            await update.result()
        except WorkflowUpdateFailedError as error:
            assert DittoError.of(error).code == "BUSY"
    return waiting


async def an_approval_gets_past_those_who_wait(office):
    talk = office.open("approved")
    ask = await talk.claim("Claim 400 EUR")
    assert len(await crowd(talk, "ditto.resume", [{}] * 12)) == 5
    patient = [asyncio.create_task(talk.resume()) for _ in range(30)]
    await talk.task.approve(ask)
    assert ({state.status for state in await asyncio.gather(*patient)}, talk.paid) == ({"completed"}, [400])


async def a_cancel_gets_past_a_full_inbox(office):
    talk, message = office.open("full"), {"message_id": "m2", "text": "No, 40 EUR", "revision": 1}
    await talk.send("Claim 400 EUR, plan: after", wait=False)
    await support.until(lambda: talk.paid)
    assert len(await crowd(talk, "ditto.message", [message] * 12)) == 7
    for _ in range(12):
        await talk.task.workflow.signal("ditto.message", message)
    assert (await talk.state()).queued == 16
    [cancel] = await crowd(talk, "ditto.cancel", [{}] * 12)
    talk.release()
    state = await cancel.result()
    assert (state["status"], state["revision"], talk.paid) == ("cancelled", 2, [FEE])
    assert '"euros": 1' in state["view"]["text"]
    return talk


async def test_a_crowd_of_senders(serve, model, memory, layout):
    await run_cases(
        serve, model, memory, layout, an_approval_gets_past_those_who_wait, a_cancel_gets_past_a_full_inbox
    )
