import random
from decimal import Decimal
from typing import Any

from pydantic import BaseModel

from ditto_activities._engine.models._json import load
from ditto_activities._engine.models._messages import ModelRequest
from ditto_activities._engine.models._turns import read_calls
from ditto_runtime import tool


class Line(BaseModel):
    price: Decimal | None
    parts: list["Line"] = []


@tool
def bill(line: Line, rates: dict[str, tuple[float, Decimal]], note: Any) -> None: ...


def test_a_decimal_keeps_every_digit_and_other_numbers_stay_numbers():
    rng, request = random.Random(4), ModelRequest([], [bill.schema()])
    for _ in range(200):
        n = f"{rng.randrange(10 ** rng.randint(1, 30))}.{rng.randrange(10 ** rng.randint(1, 30))}"
        text = '{"line": {"price": N, "parts": [{"price": N}]}, "rates": {"a": [N, N]}, "note": N}'.replace(
            "N", n
        )
        # OpenAI sends the arguments as text, and Anthropic as part of the reply's own JSON.
        for call in read_calls(request, [("1", "bill", text), ("2", "bill", load(text))]):
            line, rates, note = bill._signature.parameters(bill._signature.validated(call.arguments)).values()
            assert (line.price, line.parts[0].price, rates["a"][1]) == (Decimal(n),) * 3
            assert (call.arguments["rates"]["a"][0], note) == (float(n),) * 2
