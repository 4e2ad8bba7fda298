import sys
from dataclasses import replace

import genai_prices
import pytest
from genai_prices import data_snapshot
from hypothesis import given
from hypothesis import strategies as st

from ditto_activities import ModelProfile, ModelRequest, Settings
from ditto_activities._engine.models import _prices
from ditto_activities._engine.models._bounds import PromptBounds
from ditto_activities._engine.models._meter import _Quote
from ditto_activities._engine.models._models import Models
from ditto_activities._engine.models._prices import find_tariff, with_window
from ditto_dev import ScriptedReply
from ditto_runtime import Message, Spent, Usage
from ditto_runtime._internal import format_dollars
from tests.activities.engine.models.wire import HELLO, ask

MILLION = 1_000_000


def cost(usage, **profile):
    tariff = find_tariff(ModelProfile(**profile), profile["model"])
    return tariff and pytest.approx(tariff(usage))


def test_cached_tokens_and_long_prompts_have_their_own_prices():
    usage = Usage(
        input_tokens=100_000, cache_read_tokens=60_000, cache_write_tokens=20_000, output_tokens=1000
    )
    assert cost(usage, model="claude-sonnet-4-5") == 0.06 + 0.018 + 0.075 + 0.015
    assert cost(Usage(input_tokens=MILLION), model="claude-sonnet-4-5") == 6
    assert cost(usage, model="claude-sonnet-4-5", price={"input": 1, "output": 10}) == 0.11
    hour = {"cache_control": {"ttl": "1h"}}
    assert cost(usage, model="claude-sonnet-4-5", provider_options=hour) == 0.06 + 0.018 + 0.12 + 0.015
    own = {"input": 1, "output": 10, "cache_read": 0, "cache_write": 2}
    assert cost(usage, model="anything", price=own) == 0.02 + 0.04 + 0.01


def test_the_host_and_the_options_choose_the_price():
    usage = Usage(input_tokens=MILLION)
    assert cost(usage, model="gpt-4o", base_url="http://127.0.0.1:1/v1") == 2.5
    assert cost(usage, model="gpt-4o", base_url="https://api.groq.com/openai/v1") is None
    assert cost(usage, model="o3", provider_options={"service_tier": "priority"}).expected > 2
    assert cost(usage, model="qwen3-8b:free", base_url="https://openrouter.ai/api/v1") == 0
    assert cost(usage, model="whisper-1", base_url="https://api.openai.com/v1") is None
    assert cost(usage, model="qwen-3-coder-480b", base_url="https://api.cerebras.ai/v1") is None
    assert cost(usage, model="my-own-tune") is None


def test_the_window_is_the_profiles_or_else_the_tables():
    def window(**profile):
        return with_window(ModelProfile(**profile)).context_window

    assert window(model="claude-opus-4-5") == 200_000
    assert window(model="claude-opus-4-5", context_window=128_000) == 128_000
    assert window(model="my-own-tune") == 128_000


def test_a_table_that_the_process_has_downloaded_is_not_used(monkeypatch):
    _prices._find.cache_clear()
    _prices._table.cache_clear()
    monkeypatch.setattr(data_snapshot, "_custom_snapshot", data_snapshot.DataSnapshot([], True))
    with pytest.raises(LookupError):
        genai_prices.calc_price(genai_prices.Usage(input_tokens=1), "gpt-4o")
    assert cost(Usage(input_tokens=MILLION), model="gpt-4o") == 2.5


async def test_a_profile_that_says_it_all_needs_no_table(server, monkeypatch):
    _prices._table.cache_clear()
    monkeypatch.setitem(sys.modules, "genai_prices.data", None)
    profile = {"model": "said", "context_window": 9000, "price": {"input": 1, "output": 1}}
    models = Models(Settings(**server.settings, models={"said": profile}))
    server.script = ["Hi"]
    usage = (await models.complete("said", ask())).usage
    await models.aclose()
    assert usage.cost == pytest.approx((usage.input_tokens + usage.output_tokens) / MILLION)


@pytest.mark.parametrize(
    ("name", "answered", "usage", "expected"),
    [
        ("openai:gpt-4o", "gpt-4o", {"prompt_tokens": 1000, "completion_tokens": 100}, 0.0035),
        ("openai:deployment", "gpt-4o", {"prompt_tokens": 1000, "completion_tokens": 100}, 0.0035),
        ("openai:deployment", "deployment", {"prompt_tokens": 1000, "completion_tokens": 100}, None),
        ("openai:gpt-4o", "gpt-4o", {"prompt_tokens": 0, "completion_tokens": 0}, None),
        ("openai:gpt-4o", "gpt-4o", {"prompt_tokens": 1000, "completion_tokens": -5}, 0.0025),
        ("openai:gpt-4o", "gpt-4o", None, None),
    ],
)
async def test_a_reply_has_its_cost(models, server, name, answered, usage, expected):
    choice = {"message": {"content": "Hi"}, "finish_reason": "stop"}
    server.script = [ScriptedReply(body={"model": answered, "choices": [choice], "usage": usage})]
    assert ((await models.complete(name, ask())).usage or Usage()).cost == expected


@given(st.lists(st.sampled_from([None, "uncounted", 0.0, 0.1, 0.2]), min_size=1))
def test_a_sum_is_unknown_if_any_part_is(costs):
    usages = [Usage() if each == "uncounted" else Usage(input_tokens=1, cost=each) for each in costs]
    total = sum((Spent(model_calls=1, usage=usage) for usage in usages), Spent())
    is_known = all(isinstance(each, float) for each in costs)
    assert total.usage.cost == (pytest.approx(sum(costs)) if is_known else None)


def test_what_a_released_history_spent_is_unknown():
    released = Spent.model_validate({"model_calls": 2, "usage": {"input_tokens": 9, "output_tokens": 1}})
    assert (released + Spent(model_calls=1, usage=Usage(input_tokens=1, cost=0.5))).usage.cost is None


@given(st.integers(1, 400_000), st.integers(1, 64_000), st.floats(0, 1), st.floats(0, 1), st.floats(0, 1))
def test_no_reply_within_its_limit_costs_more_than_was_reserved(prompt, wanted, funds, read, written):
    quote = _Quote(find_tariff(ModelProfile(model="claude-sonnet-4-5"), "claude-sonnet-4-5"), prompt)
    amount = quote.cost(1) + int(funds * (quote.cost(wanted) - quote.cost(1)))
    allowed = quote.affordable(amount, wanted)
    cached = {"cache_read_tokens": int(prompt * read), "cache_write_tokens": int(prompt * written)}
    assert quote.tariff(Usage(input_tokens=prompt, output_tokens=allowed, **cached)) * 1e9 <= amount + 0.001
    assert allowed == wanted or quote.cost(allowed + 1) > amount


def test_a_prompt_is_bounded_by_its_bytes_until_the_provider_has_counted_it():
    bounds, first = PromptBounds(), ModelRequest([Message(role="user", content="字" * 1000 + "\ud800")])
    most, digest = bounds.most("m", first)
    assert 3000 < most < 3400
    bounds.learn(digest, 700)
    longer = replace(first, messages=[*first.messages, HELLO])
    assert 700 < bounds.most("m", longer)[0] < 900
    assert bounds.most("another", longer)[0] > most


def test_a_small_cost_is_not_shown_as_zero():
    shown = [format_dollars(each) for each in (0, 0.5, 1234.5, 0.0035, 1e-8, None)]
    assert shown == ["$0.00", "$0.50", "$1,234.50", "$0.0035", "under $0.000001", "an unknown cost"]
