import pytest

from ditto_activities._engine._settings import Settings
from ditto_activities._engine.models._models import Models
from ditto_dev._scripted import ScriptedModel
from tests.activities.engine.models.wire import KEY, isolate


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, tmp_path):
    isolate(monkeypatch, tmp_path)


@pytest.fixture
def server():
    with ScriptedModel() as model:
        yield model


@pytest.fixture
async def models(server):
    """The default model speaks OpenAI's format and `claude` Anthropic's, both to the scripted server."""
    profiles = {
        "claude": {"provider": "anthropic", "model": "claude-test"},
        "modern": {"model": "m", "token_field": "max_completion_tokens"},
        "hasty": {"model": "m", "timeout_seconds": 0.2},
        "tuned": {"model": "m", "max_output_tokens": 100, "provider_options": {"seed": None, "user": "u"}},
    }
    keys = {"openai_api_key": KEY, "anthropic_api_key": KEY}
    pool = Models(Settings(**server.settings, **keys, anthropic_base_url=server.url, models=profiles))
    yield pool
    await pool.aclose()
