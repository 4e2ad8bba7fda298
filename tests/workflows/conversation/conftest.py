import pytest

from ditto_activities import Stores
from ditto_dev import ScriptedModel
from ditto_dev._demos._conversation import analyse
from tests.workflows.conversation.talks import Failing


@pytest.fixture
def model():
    with ScriptedModel(analyse) as scripted:
        yield scripted


@pytest.fixture
async def memory(settings):
    async with await Stores.open(settings) as stores:
        yield Failing(stores.memory)
