"""An application's own work: how it fails, and what happens to messages that arrive while it runs."""

import json
import re

from ditto_dev._demos._conversation import REQUEST
from ditto_workflows.conversation import Conversation
from ditto_workflows.release import RELEASE, ReleaseSetup
from tests.upgrades.archives import VERSIONS, unpack_store
from tests.workflows.conversation import orders
from tests.workflows.conversation.talks import CORRECTION, records, refused, until


def newest_word(request):
    turn, item = re.findall(r"\[(user-\d+)\] (\w+)", request.text)[-1]
    evidence = {"turn_id": turn, "quote": item}
    return {"intent": "request", "item": item, "evidence": {"intent": evidence, "item": evidence}}


async def test_a_failure_ends_the_revision_and_not_the_conversation(serve, model):
    model.script, shop = newest_word, orders.Shop()
    shop.open.set()
    async with serve(orders, extensions=[shop]) as ditto:
        conversation = Conversation(ditto, orders.ORDERS, "c")
        assert (await conversation.send("unicorn")).reason == "SOLD_OUT"
        assert "ZeroDivisionError" in (await conversation.send("bug")).view.text
        assert (await conversation.send("tea")).view.text == "Ordered tea."


async def test_a_model_that_repeats_a_finished_request_starts_no_work(serve, model):
    def says(intent, turn, quote, item="tea", item_turn=1):
        named = {"turn_id": f"user-{item_turn}", "quote": item}
        evidence = {"intent": {"turn_id": f"user-{turn}", "quote": quote}, "item": named}
        model.script = [{"intent": intent, "item": item, "evidence": evidence}]

    shop = orders.Shop()
    shop.open.set()
    async with serve(orders, extensions=[shop]) as ditto:
        conversation = Conversation(ditto, orders.ORDERS, "c", layout="inline")
        for text, analysis, reason, ordered in [
            ("tea", ("request", 1, "tea"), None, 1),
            ("thanks", ("request", 1, "tea"), "NOTHING_NEW", 1),
            ("so, tea", ("request", 3, "so", "tea", 3), "NOTHING_NEW", 1),
            ("cake", ("request", 4, "cake", "cake", 4), None, 2),
            ("no, stop the pie", ("cancel", 5, "stop", "pie", 5), "USER_CANCELLED", 2),
            ("bye", ("request", 4, "cake", "pie", 5), "NOTHING_NEW", 2),
        ]:
            says(*analysis)
            assert ((await conversation.send(text)).reason, len(shop.orders)) == (reason, ordered)


async def test_the_first_releases_archives_say_what_was_done(serve, settings, tmp_path):
    unpack_store(VERSIONS[0], old := tmp_path / "old")
    tasks = json.loads((old / "tasks.json").read_text())
    stores = {"database_url": f"sqlite:///{old}/ditto.sqlite", "artifacts_url": str(old / "artifacts")}
    settings = settings.model_copy(update=stores | {"context_prefix": "archived:"})
    async with serve(settings=settings, tenant=tasks["tenant"]) as ditto:
        setup = ReleaseSetup.model_validate(tasks["inputs"]["talk"])
        conversation = Conversation(ditto, RELEASE, "talk", setup, layout="inline")
        assert (await conversation.send(REQUEST)).reason == "NOTHING_NEW"
        assert (await conversation.send(CORRECTION)).status == "completed"
        await ditto.task("talk").workflow.terminate()


async def test_a_signal_during_the_work_outlasts_a_fault_and_a_new_run(serve, memory, model):
    model.script, shop = newest_word, orders.Shop()
    async with serve(orders, extensions=[shop], memory=memory) as ditto:
        conversation, handle = Conversation(ditto, orders.ORDERS, "c", layout="inline"), ditto.task("c")
        await conversation.send("tea", message_id="m1", wait=False)
        await until(conversation, lambda _: shop.orders)
        await handle.workflow.signal("ditto.message", {"message_id": "m2", "text": "cake", "revision": 1})
        assert (await until(conversation, lambda state: state.queued)).revision == 1
        memory.down = "/archive/000001"
        shop.open.set()
        await until(conversation, lambda state: state.memory_revision == 2)
        assert len(await handle.histories()) == 2
        assert [each["message"]["text"] for each in await records(ditto, "c", "output/")] == [
            "Ordered tea.",
            "Ordered cake.",
        ]
        assert (await conversation.send("tea", message_id="m1")).revision == 2
        with refused("MESSAGE_CONFLICT"):
            await conversation.send("coffee", message_id="m1")
        assert shop.orders == ["tea", "cake"]
