import pytest

from ditto_activities import Settings
from tests.sandbox_image import build_sandbox_image


@pytest.fixture
def sandbox():
    """The worker's sandbox settings. Parametrize it to change them."""
    return {}


@pytest.fixture
def settings(stack, model, tenant, tmp_path, sandbox):
    docker = {} if "engine" in sandbox else {"engine": "docker", "image": build_sandbox_image()}
    return Settings.load(
        home=stack.home,
        workspace=tmp_path,
        sandbox=docker | sandbox,
        context_prefix=f"{tenant}:",
        **model.settings,
    )
