import functools
import os
import uuid

import hypothesis
import pytest

from ditto_activities import Settings
from ditto_dev import ScriptedModel, embedded
from ditto_dev._stack import Stack

# Tests use only servers that they start, whatever the developer has configured.
for name in [
    name for name in os.environ if name.startswith(("DITTO_", "TEMPORAL_", "OPENAI_", "ANTHROPIC_"))
]:
    del os.environ[name]

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def stack(tmp_path_factory):
    """One Temporal and one Redis for all of a test process's tests. Give each test its own task IDs."""
    home = tmp_path_factory.mktemp("home")
    with Stack(home) as running:
        running.home = home
        yield running


@pytest.fixture
def model():
    with ScriptedModel() as scripted:
        yield scripted


@pytest.fixture
def settings(stack, model, tmp_path):
    """The shared stack, the test's scripted model, and its folder as the workspace."""
    return Settings.load(home=stack.home, workspace=tmp_path, **model.settings)


@pytest.fixture
def tenant():
    """A tenant and task queue name that no other test has."""
    return f"t{uuid.uuid4().hex[:10]}"


@pytest.fixture
def serve(settings, tenant):
    """`async with serve(*components) as ditto` runs a worker for this test's tenant."""
    return functools.partial(embedded, settings=settings, tenant=tenant, task_queue=tenant)


@pytest.fixture(params=["staged", "inline"])
def layout(request):
    return request.param
