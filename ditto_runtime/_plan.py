"""The list of nodes behind a builder, and the forms that their arguments take."""

import re
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeAlias, TypeVar

from . import _nodes as nodes
from ._execution import Executor, PlannedNode
from ._messages import Message, Part
from ._policy import NodePolicy
from ._ref import Ref, lift
from ._values import Artifact, Value

T = TypeVar("T")

Arg: TypeAlias = Ref[T] | T
Many: TypeAlias = Ref[Sequence[T]] | Sequence[Ref[T] | T]
Said = Part | Message
"""A message, or the content of a user's message."""


class Plan:
    """The nodes that a builder has been given, in order."""

    def __init__(self) -> None:
        self.nodes: list[PlannedNode] = []
        self.policies: dict[str, NodePolicy] = {}

    def add(self, id: str, local: bool, input: Any, run: Callable[[Executor, Any], Awaitable[T]]) -> Ref[T]:
        if not re.fullmatch(r"[A-Za-z0-9_.-]{1,80}", id):
            raise ValueError(f"Node ID {id!r} must be 1 to 80 letters, digits, dots, hyphens or underscores.")
        known = {node.id for node in self.nodes}
        if id in known:
            raise ValueError(f"Node ID {id!r} is used twice in one Graph.")
        lifted = lift(input)
        if not lifted._needs <= known:
            raise ValueError(f"Node {id!r} was given a Ref from another Graph.")
        self.nodes.append(PlannedNode(id, local, lifted, run))
        return Ref(frozenset([id]), lambda values: values[id])

    def node(self, node: nodes.Node[Any, T], id: str, request: Any = None, **fields: Any) -> Ref[T]:
        """Add a node that is one activity, given its whole request or the request's fields."""

        async def run(executor: Executor, given: Any) -> T:
            if not isinstance(given, Value):
                given = node.request(**given_only(given))
            executor.had_effect |= node is nodes.MEMORY_UPDATE or (
                node is nodes.MEMORY_WRITE and any(draft.key is None for draft in given.memories)
            )
            return await executor.call(node, id, given)

        return self.add(id, node.local, fields if request is None else request, run)


def given_only(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def as_messages(said: Any) -> list[Any]:
    items = said if isinstance(said, list | tuple) else [said]
    return [
        Message(role="user", content=item) if isinstance(item, str | Artifact) else item for item in items
    ]
