"""Fixtures for testing Loops. Enable them in conftest.py with `pytest_plugins = ["ditto_dev.pytest_plugin"]`."""

import functools
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager
from pathlib import Path

import pytest

from ditto_activities import Settings
from ditto_activities._internal import environment, temporal_config

from ._embedded import Embedded, embedded
from ._scripted import ScriptedModel
from ._stack import Stack

__all__ = ["layout", "model", "serve", "settings", "stack", "tenant"]


@pytest.fixture(scope="session")
def stack(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Stack]:
    """One Temporal and one Redis for all of a test process's tests, under the folder `stack.home`."""
    with Stack(tmp_path_factory.mktemp("home")) as running:
        yield running


@pytest.fixture
def model() -> Iterator[ScriptedModel]:
    """A scripted model that is serving. Set its `script`."""
    with ScriptedModel() as scripted:
        yield scripted


@pytest.fixture
def settings(stack: Stack, model: ScriptedModel, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Settings:
    """The shared stack, the test's scripted model, and its folder as the workspace, whatever else is configured."""
    loaded = Settings.load(home=stack.home, workspace=tmp_path, **model.settings)
    if temporal_config().get("target_host"):
        for name in environment():
            if name.startswith("TEMPORAL_"):
                monkeypatch.setenv(name, "")  # Unsetting it would uncover the value in .env.
        monkeypatch.setenv("TEMPORAL_CONFIG_FILE", str(tmp_path / "no-temporal.toml"))
    return loaded.model_copy(update=dict.fromkeys(["redis_url", "database_url", "artifacts_url"]))


@pytest.fixture
def tenant() -> str:
    """A tenant and task queue name that no other test has."""
    return f"t{uuid.uuid4().hex[:10]}"


@pytest.fixture
def serve(settings: Settings, tenant: str) -> Callable[..., AbstractAsyncContextManager[Embedded]]:
    """`async with serve(*components) as ditto` runs a worker for this test's tenant."""
    return functools.partial(embedded, settings=settings, tenant=tenant, task_queue=tenant)


@pytest.fixture(params=["staged", "inline"])
def layout(request: pytest.FixtureRequest) -> str:
    """Runs the test once in each layout."""
    return str(request.param)
