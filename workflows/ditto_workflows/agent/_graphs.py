"""An agent's stages. A turn is `decide`, and then `act` for each call. `turn` holds both in one child."""

from typing import Any

from ditto_runtime import (
    Action,
    Artifact,
    Builder,
    Catalog,
    ContextItem,
    ContextRef,
    Decision,
    Generation,
    Message,
    Ref,
    Stored,
    ToolCall,
    ToolDispatchResult,
    Value,
    graph,
)
from ditto_runtime._internal import GraphPair

from ._contracts import CLOSE, OPEN, Closed, Closing, Opened, Opening
from ._state import rescaled, result_bytes
from ._transcript import as_item

_COMPACTED = ContextItem(
    id="compacted",
    content=Message(role="system", content="Earlier turns may have been removed to fit the context window."),
)


class Deciding(Value):
    context: ContextRef
    catalog: Artifact
    add: tuple[ContextItem, ...] = ()
    generation: Generation
    model: str | None = None
    strict: bool = False
    saved_only: bool = False


class Acting(Value):
    id: str
    action: Action
    max_bytes: int
    saved_only: bool = False


class Lookahead(Value):
    """What `turn` needs of the Loop's state to make a decision's only call as the Loop would."""

    id: str
    max_bytes: int
    window: int
    scale: float
    size: int


class Compacting(Value):
    context: ContextRef
    add: tuple[ContextItem, ...] = ()
    max_tokens: int
    target_tokens: int


@graph("ditto.agent.discover")
def discover(g: Builder[tuple[str, ...]]) -> Ref[Stored[Catalog]]:
    return g.discover("discover", g.input)


@graph("ditto.agent.open")
def begin(g: Builder[Opening]) -> Ref[Opened]:
    return g.tool("open", OPEN, g.input, local=True)


@graph("ditto.agent.decide")
def decide(g: Builder[Deciding]) -> Ref[Decision]:
    return g.decide(
        "sample",
        g.input.map(lambda given: given.context),
        g.input.map(lambda given: given.catalog),
        add=g.input.map(lambda given: given.add),
        generation=g.input.map(lambda given: given.generation),
        model=g.input.map(lambda given: given.model),
        strict=g.input.map(lambda given: given.strict),
        saved_only=g.input.map(lambda given: given.saved_only),
    )


@graph("ditto.agent.act")
def act(g: Builder[Acting]) -> Ref[ContextItem]:
    result = g.call(
        "call",
        g.input.map(lambda given: given.action),
        allow=g.input.map(lambda given: [given.action.call.name]),
        saved_only=g.input.map(lambda given: given.saved_only),
    )
    message = g.observe("observe", result, max_bytes=g.input.map(lambda given: given.max_bytes))
    return g.input.zip(result.zip(message)).map(lambda all: as_item(all[0].id, *all[1]))


def _only_call(decision: Decision, hint: Any) -> Acting | None:
    calls, ahead = [action for wave in decision.waves for action in wave], Lookahead.model_validate(hint)
    if decision.kind != "actions" or len(calls) != 1 or decision.capped:
        return None
    window, scale = min(ahead.window, decision.context_window), rescaled(ahead.scale, ahead.size, decision)
    return Acting(id=ahead.id, action=calls[0], max_bytes=result_bytes(ahead.max_bytes, window, scale, 1))


turn = GraphPair("ditto.agent.turn", decide, act, _only_call)


@graph("ditto.agent.compact")
def compact(g: Builder[Compacting]) -> Ref[ContextRef]:
    added = g.input.map(lambda given: (*given.add, _COMPACTED))
    return g.context.compress(
        "compress",
        g.context.update("update", g.input.map(lambda given: given.context), add=added),
        max_tokens=g.input.map(lambda given: given.max_tokens),
        target_tokens=g.input.map(lambda given: given.target_tokens),
    )


@graph("ditto.agent.verify")
def verify(g: Builder[ToolCall]) -> Ref[ToolDispatchResult]:
    return g.call("verify", g.input, allow=None)


@graph("ditto.agent.close")
def close(g: Builder[Closing]) -> Ref[Closed]:
    return g.tool("save", CLOSE, g.input, local=True)
