from ditto_runtime import Usage
from tests.workflows.agent.desk import Desk, Total, calls, cashier, results_in


async def test_a_typed_answer_is_checked_verified_and_restored(serve, model, layout):
    desk = Desk()
    model.script = [
        calls(("price", {"item": "tea"}), ("pay", {"cents": 300})),
        "It is three dollars.",
        {"cents": "many"},
        {"cents": -1},
        {"cents": 301},
        {"cents": 300},
    ]
    options = {"id": "a", "layout": layout, "user_context": {"user": "ann"}}
    async with serve(cashier, extensions=[desk]) as ditto:
        result = await ditto.run(cashier.run, "Buy tea.", **options)
        assert await ditto.run(cashier.run, "Buy tea.", **options) == result
        turns = await result.turns.load(ditto.artifacts)
    assert (result.status, result.stop_reason, result.answer) == ("completed", "completed", Total(cents=300))
    assert result.verification == {"checked": 300}
    assert (result.model_calls, result.action_calls, result.scripted) == (6, 2, True)
    assert result.usage != Usage()
    assert desk.of("a") == [("price", "tea"), ("pay", 300, 0), ("check", 301), ("check", 300)]
    assert len(model.requests) == 6
    first = model.requests[0]
    assert first.tools == ["price", "pay"]
    assert first.schema_name == "Total"
    assert "You are a cashier." in first.text
    assert "Prices are in cents." in first.text
    assert results_in(model.requests[1]) == ["300", "paid 300 for ann"]
    assert [each.output.payload for each in turns[0].observations] == ["300", "paid 300 for ann"]
    assert [call.id for call in turns[0].actions] == [each.tool_call_id for each in turns[0].observations]
    told = ["not valid JSON", "$.cents", "never negative", "301 is not the price"]
    for words, turn, request in zip(told, turns[1:], model.requests[2:], strict=False):
        assert words in turn.feedback
        assert words in request.messages[-1]["content"]
