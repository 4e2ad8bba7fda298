"""What the conversation tests share. The model's replies come from the demos' phrase book."""

import asyncio
import json
import threading
from contextlib import contextmanager

import pytest

from ditto_dev._demos._conversation import SOURCE, YEAR, analyse
from ditto_runtime import DeliveryReceipt, DittoError, MemoryFilter, MemoryQuery
from ditto_workflows.conversation import Conversation
from ditto_workflows.release import RELEASE, ReleaseSetup, ReleaseSource
from tests import support

VAGUE = "请为 Atlas 项目生成发布报告，面向工程团队。"
REST = f"截止时间 {YEAR}-12-15T09:00:00.000Z，Markdown 格式，预算25元，只生成草稿，包含变更和指标。"
CORRECTION = "改成 JSON，只包含变更。"
STATUS = "现在进度如何？"


def talk(ditto, folder, id="c", layout="inline", **setup):
    """Give a conversation about a source.json of its own in the workspace `folder`."""
    path = folder / f"{id}.json"
    if not path.exists():
        path.write_text(SOURCE)
    return Conversation(
        ditto, RELEASE, id, ReleaseSetup(source=ReleaseSource(path=path.name), **setup), layout=layout
    )


async def records(ditto, id, kind):
    query = MemoryQuery(filter=MemoryFilter(key_prefix=f"ditto/{id}/{kind}"), order_by="key", limit=10_000)
    return [record.content for record in (await ditto.stores.memory.query(ditto.tenant, query)).items]


async def report(ditto, state):
    text = (await ditto.artifacts.get(state.view.artifact.sha256)).decode()
    return json.loads(text) if state.view.artifact.file.endswith(".json") else text


async def until(conversation, condition):
    """Give the first state that meets the condition."""

    async def reached():
        return condition(state := await conversation.state()) and state

    return await support.until(reached, 90)


@contextmanager
def refused(code):
    with pytest.raises(DittoError) as raised:
        yield
    assert raised.value.code == code, raised.value.message


class Slow:
    """A script whose first reply waits for `release`."""

    def __init__(self):
        self._asked, self._released = threading.Event(), threading.Event()
        self.release = self._released.set

    def __call__(self, request):
        if not self._asked.is_set():
            self._asked.set()
            assert self._released.wait(90)
        return analyse(request)

    async def asked(self):
        assert await asyncio.to_thread(self._asked.wait, 90)


class Inbox:
    """An output sink that writes to a folder."""

    def __init__(self, folder):
        self.folder = folder

    async def deliver(self, tenant, task_id, delivery):
        try:
            self.folder.mkdir(exist_ok=True)
            (self.folder / f"{delivery.delivery_id}.json").write_text(json.dumps(delivery.message))
        except OSError as error:
            return DeliveryReceipt(delivery_id=delivery.delivery_id, status="rejected", error=error.strerror)
        return DeliveryReceipt(delivery_id=delivery.delivery_id, status="accepted")


class Failing:
    """The real Memory store, except that a call fails if `down` is in the text of its arguments."""

    def __init__(self, store):
        self._store, self.down = store, None

    def __getattr__(self, name):
        async def call(*args, **options):
            if self.down is not None and self.down in repr((args, options)):
                raise DittoError("STATE_STORE_UNAVAILABLE", "Memory is down.")
            return await getattr(self._store, name)(*args, **options)

        return call
