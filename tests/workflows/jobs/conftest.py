import uuid

import pytest

from ditto_activities import Settings
from ditto_dev import ScriptedModel, embedded
from tests.workflows.jobs.recovery import Recoveries


@pytest.fixture(scope="module")
def model():
    with ScriptedModel() as scripted:
        yield scripted


@pytest.fixture(scope="module")
def settings(stack, model):
    return Settings.load(home=stack.home, **model.settings)


@pytest.fixture(scope="module")
async def ditto(settings):
    """One worker for a file's tests."""
    name = f"t{uuid.uuid4().hex[:10]}"
    async with embedded(settings=settings, tenant=name, task_queue=name) as served:
        yield served


@pytest.fixture
def tasks(model, tmp_path):
    with Recoveries(model, tmp_path) as made:
        yield made
