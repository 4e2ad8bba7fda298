"""Two gates that rule as a call's arguments tell them to, and the tools behind them."""

from pydantic import JsonValue

from ditto_runtime import Allow, Ask, Deny, Gate, Modify, tool
from tests.activities.engine.effects.plans import Call, Calls

sent = []


def _policy(name):
    def rule(call, context):
        arguments = call.arguments
        match arguments.get(name):
            case "allow":
                return Allow("looks fine", matched_pattern="send:*")
            case "deny":
                return Deny(f"not for {context.user_context.get('user')}")
            case "double":
                return Modify(arguments | {"cents": arguments["cents"] * 2}, "doubled")
            case "break":
                return Modify(arguments | {"cents": "lots"})
            case "move":
                return Modify(arguments | {"order": "another"})
            case "ask":
                return Ask(f"Send {arguments['cents']}?")
            case "raise":
                raise RuntimeError("policy server is down")
            case "true":
                return True
            case [seconds]:
                return Ask("Quick!", timeout=float(seconds))
        return None

    return Gate(name, rule)


def sending(description="Send money."):
    @tool("send", description=description, business_key=lambda cents, order, *_: order)
    async def send(
        cents: int, order: str | None = None, first: JsonValue = None, second: JsonValue = None
    ) -> int:
        sent.append(cents)
        return cents

    return send


@tool(requires_approval=True)
async def wipe(first: str | None = None) -> str:
    return "wiped"


@tool(controller_only=True)
async def publish(first: str) -> str:
    return "published"


def send(cents, first=None, second=None, *, by_model=True, **more):
    return Call(
        tool="send", arguments={"cents": cents, "first": first, "second": second, **more}, by_model=by_model
    )


GATED = [Calls, _policy("first"), _policy("second"), wipe, publish]
COMPONENTS = [*GATED, sending()]
