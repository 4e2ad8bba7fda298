"""`embedded`, beyond what every test that uses `serve` shows."""

from pathlib import Path

import pytest

from ditto_dev import ScriptedModel, embedded
from ditto_dev._stack import Stack
from ditto_runtime import DittoError, tool
from ditto_workflows.agent import Agent


@tool(effect="read")
def look() -> str:
    return "Nothing."


plain = Agent("embedded.plain", [])


async def test_it_starts_and_stops_all_it_needs_and_a_second_run_asks_no_model(settings, tmp_path, capsys):
    settings, model = settings.model_copy(update={"home": tmp_path / "home"}), ScriptedModel(["Hello."])
    for _ in range(2):
        async with embedded(plain, model=model, settings=settings) as ditto:
            result = await ditto.run(plain.run, "Greet me.", id="once", layout="inline")
            assert len(await result.turns.load(ditto.artifacts)) == 1
        assert (result.answer, len(model.requests)) == ("Hello.", 1)
        assert Stack.running(settings.home) is None
    assert "scripted" in capsys.readouterr().err
    with pytest.raises(RuntimeError, match="not serving"):
        _ = model.url


async def test_other_programs_get_other_queues_and_a_serving_model_is_left_serving(settings, model):
    queues = []
    for components in ([plain, look], [look, plain], [plain]):
        async with embedded(*components, model=model, settings=settings) as ditto:
            queues.append(ditto.task_queue)
    assert queues[0] == queues[1] != queues[2]
    assert model.url == settings.openai_base_url


async def test_a_model_is_named_by_a_string(settings, tenant):
    async with embedded(plain, model="nowhere", settings=settings, tenant=tenant, task_queue=tenant) as ditto:
        with pytest.raises(DittoError, match="Unknown model 'nowhere'"):
            await ditto.run(plain.run, "Greet me.", layout="inline")


async def test_an_error_in_the_block_comes_out_as_it_is_and_frees_the_queue(settings, stack, tenant):
    with pytest.raises(FileNotFoundError):
        async with embedded(settings=settings, task_queue=tenant):
            assert stack.is_served(tenant)
            Path("/nonexistent").read_text()
    assert not stack.is_served(tenant)
