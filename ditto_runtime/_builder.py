"""The builder that a `@graph` function declares its nodes on."""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Generic, Literal, TypeAlias, TypeVar, overload

from pydantic import TypeAdapter, ValidationError

from . import _nodes as nodes
from ._artifacts import Stored
from ._context import ContextItem, ContextRef
from ._delivery import Delivery, DeliveryReceipt
from ._errors import DittoError, explain_invalid
from ._execution import Executor, PlannedNode
from ._gates import Resolution
from ._memory import MemoryDraft, MemoryHit, MemoryPage, MemoryPatch, MemoryQuery, MemoryRecord, MemorySearch
from ._messages import Generation, Message, Part, Sample, ToolCall, ToolSchema
from ._ref import Ref, lift
from ._task import Spent
from ._tool import ToolContract
from ._tool_output import ToolDispatchResult
from ._values import Artifact, Value

InputT = TypeVar("InputT")
T = TypeVar("T")
U = TypeVar("U")

Arg: TypeAlias = Ref[T] | T
Many: TypeAlias = Ref[Sequence[T]] | Sequence[Ref[T] | T]
Said = Part | Message
"""A message, or the content of a user's message."""

INPUT = object()


class Plan:
    """The nodes that a builder has been given, in order."""

    def __init__(self) -> None:
        self.nodes: list[PlannedNode] = []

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
                given = node.request(**_set(given))
            return await executor.call(node, id, given)

        return self.add(id, node.local, fields if request is None else request, run)


class Builder(Generic[InputT]):
    """Each method adds one node and returns a Ref to its result. Any argument may itself be a Ref."""

    def __init__(self) -> None:
        self._plan = Plan()
        self.input: Ref[InputT] = Ref(frozenset(), lambda values: values[INPUT])
        self.memory = MemoryNodes(self._plan)
        self.context = ContextNodes(self._plan)

    def gather(self, *refs: Ref[T]) -> Ref[list[T]]:
        """Collect several results. This adds no node."""
        return lift(refs)

    def sample(
        self,
        id: str,
        prompt: Arg[Said] | Many[Said] = (),
        *,
        system: Arg[Part | None] = None,
        context: Arg[ContextRef | None] = None,
        tools: Arg[Artifact | Sequence[ToolSchema]] = (),
        schema: Arg[Artifact | Mapping[str, Any] | None] = None,
        generation: Arg[Generation | None] = None,
        model: Arg[str | None] = None,
        by_reference: bool = False,
    ) -> Ref[Sample]:
        """INFER.REASONING.SAMPLE: send `system`, `context` and `prompt`, in that order, for one reply.

        A re-run of the task gets the same reply to the same request, unless it was cut short or forgotten.
        `schema` asks for JSON and does not check it; `extract` does both. With `by_reference`, a long reply
        goes to the artifact store and not into history.
        """
        fields = {
            "messages": prompt,
            "system": system,
            "context": context,
            "tools": tools,
            "output_schema": schema,
            "generation": generation,
            "model": model,
            "by_reference": by_reference,
        }
        return self._plan.add(id, False, fields, lambda executor, given: _sample(executor, id, given))

    def extract(
        self,
        id: str,
        kind: type[T],
        prompt: Arg[Said] | Many[Said] = (),
        *,
        system: Arg[Part | None] = None,
        context: Arg[ContextRef | None] = None,
        generation: Arg[Generation | None] = None,
        model: Arg[str | None] = None,
    ) -> Ref[T]:
        """Sample a reply and parse it as `kind`, such as a pydantic model.

        A reply that does not fit raises `INVALID_MODEL_OUTPUT`, and a re-run asks again.
        """

        async def run(executor: Executor, given: dict[str, Any]) -> T:
            adapter = TypeAdapter(kind)
            reply = await _sample(executor, id, given | {"output_schema": adapter.json_schema()})
            if reply.finish_reason == "length":
                raise DittoError(
                    "INCOMPLETE_MODEL_OUTPUT", "The model's reply was cut off. Raise max_tokens."
                )
            try:
                return adapter.validate_json(reply.text)
            except ValidationError as error:
                await executor.call(nodes.MEMORY_DELETE, id, _forgetting([reply]))
                problem = explain_invalid(error)
                raise DittoError(
                    "INVALID_MODEL_OUTPUT", f"The model's reply does not fit: {problem}"
                ) from None

        fields = {"messages": prompt, "system": system, "context": context, "generation": generation}
        return self._plan.add(id, False, fields | {"model": model}, run)

    def forget(self, id: str, samples: Many[Sample]) -> Ref[list[str]]:
        """MEMORY.DELETE: drop replies that were rejected, so that a re-run asks the model again."""
        return self._plan.node(nodes.MEMORY_DELETE, id, lift(samples).map(_forgetting))

    @overload
    def tool(
        self, id: str, tool: Arg[ToolContract[T, U]], input: Ref[T | Stored[T]] | T | Stored[T]
    ) -> Ref[U]: ...
    @overload
    def tool(
        self,
        id: str,
        tool: Arg[ToolContract[T, U]],
        input: Ref[T | Stored[T]] | T | Stored[T],
        *,
        by_reference: Literal[True],
    ) -> Ref[Stored[U]]: ...
    def tool(self, id: str, tool: Any, input: Any, *, by_reference: bool = False) -> Ref[Any]:
        """INTERACTION.ACT.TOOL: call a tool for its typed result.

        Any outcome but success raises, with the outcome's code. A re-run reuses a success, and tries again
        after a failure that changed nothing. The result goes into history, unless `by_reference` is set. A tool
        that takes one model also takes a `Stored` one.
        """

        async def run(executor: Executor, bound: list[Any]) -> object:
            tool, given = bound
            stored = given if isinstance(given, Stored) else None
            call = ToolCall(id=id, name=tool.name, arguments=None if stored else tool._encode(given))
            fields = {"call": call, "arguments": stored, "by_reference": by_reference or None}
            result = await _dispatch(executor, id, fields, "sandbox" if tool.sandboxed else "")
            if result.is_error:
                raise DittoError(result.code or "TOOL_FAILED", result.output.text_content())
            return tool._refer(result.output) if by_reference else tool._decode(result.output)

        return self._plan.add(id, False, (tool, input), run)

    def call(self, id: str, call: Arg[ToolCall], *, allow: Arg[Sequence[str]]) -> Ref[ToolDispatchResult]:
        """INTERACTION.ACT.TOOL: make a call that a model chose, among the tools in `allow`.

        Every outcome is a value, and a re-run sees the same one. A long output goes by reference.
        """
        fields = {"call": call, "allow": allow}
        return self._plan.add(id, False, fields, lambda executor, given: _dispatch(executor, id, given, ""))

    def observe(
        self, id: str, result: Arg[ToolDispatchResult], *, max_bytes: Arg[int | None] = None
    ) -> Ref[Message]:
        """INTERACTION.OBSERVE: turn an outcome into a tool message, cut to `max_bytes` (32,000) with a note."""
        return self._plan.node(nodes.OBSERVE, id, result=result, max_bytes=max_bytes)

    def output(self, id: str, delivery: Arg[Delivery]) -> Ref[DeliveryReceipt]:
        """INTERACTION.OUTPUT: hand a message to the worker's output sink. Check the receipt's status."""
        return self._plan.node(nodes.OUTPUT, id, delivery)


class MemoryNodes:
    """`g.memory`: the tenant's lasting records. Their content passes through history, so keep it small."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    def get(
        self, id: str, *, ids: Many[str] | None = None, keys: Many[str] | None = None
    ) -> Ref[list[MemoryRecord]]:
        """MEMORY.GET: records in the order asked for, without the misses."""
        return self._plan.node(nodes.MEMORY_GET, id, ids=ids, keys=keys)

    def write(self, id: str, memories: Many[MemoryDraft]) -> Ref[list[MemoryRecord]]:
        """MEMORY.WRITE: commit all of the drafts or none. A retry or a re-run writes nothing twice."""
        return self._plan.node(nodes.MEMORY_WRITE, id, memories=memories)

    def update(self, id: str, memories: Many[MemoryPatch]) -> Ref[list[MemoryRecord]]:
        """MEMORY.UPDATE: apply all of the patches or none."""
        return self._plan.node(nodes.MEMORY_UPDATE, id, memories=memories)

    def delete(self, id: str, ids: Many[str]) -> Ref[list[str]]:
        """MEMORY.DELETE: gives the IDs that this call removed."""
        return self._plan.node(nodes.MEMORY_DELETE, id, ids=ids)

    def query(self, id: str, query: Arg[MemoryQuery]) -> Ref[MemoryPage]:
        """MEMORY.QUERY: one page of the records that match a filter."""
        return self._plan.node(nodes.MEMORY_QUERY, id, query)

    def search(self, id: str, search: Arg[MemorySearch | str]) -> Ref[list[MemoryHit]]:
        """MEMORY.SEARCH: records in the store's order of relevance."""
        request = lift(search).map(
            lambda given: MemorySearch(query=given) if isinstance(given, str) else given
        )
        return self._plan.node(nodes.MEMORY_SEARCH, id, request)


class ContextNodes:
    """`g.context`: transcripts in Redis, which any reader rebuilds from Memory after they expire."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    def load(self, id: str, items: Many[Said | ContextItem], *, scope: Arg[str] = "main") -> Ref[ContextRef]:
        """CONTEXT.LOAD: start a Context."""
        loaded = self._plan.node(nodes.CONTEXT_LOAD, id, items=lift(items).map(_messages), scope=scope)
        return loaded.map(lambda result: result.context)

    def read(self, id: str, context: Arg[ContextRef]) -> Ref[tuple[ContextItem, ...]]:
        """CONTEXT.LOAD: bring a Context's items into the workflow, and so into history."""
        return self._plan.node(nodes.CONTEXT_LOAD, id, context=context, read=True).map(lambda got: got.items)

    def update(
        self, id: str, context: Arg[ContextRef], *, add: Many[Said | ContextItem] = (), remove: Many[str] = ()
    ) -> Ref[ContextRef]:
        """CONTEXT.UPDATE: remove items by ID, then add. An item with a known ID takes that one's place."""
        added = lift(add).map(_messages)
        return self._plan.node(nodes.CONTEXT_UPDATE, id, context=context, add=added, remove_ids=remove)


def _set(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _messages(said: Any) -> list[Any]:
    items = said if isinstance(said, list | tuple) else [said]
    return [
        Message(role="user", content=item) if isinstance(item, str | Artifact) else item for item in items
    ]


def _forgetting(samples: Sequence[Sample]) -> nodes.DeleteRequest:
    return nodes.DeleteRequest(ids=tuple(sample.memo_id for sample in samples if sample.memo_id), engine=True)


async def _sample(executor: Executor, id: str, given: dict[str, Any]) -> Sample:
    fields: dict[str, Any] = given | {
        "messages": _messages(given["messages"]),
        "system": given["system"] and Message(role="system", content=given["system"]),
        "model": given["model"] or executor.scope.model,
    }
    request = nodes.SampleRequest(**{name: value for name, value in fields.items() if value})
    reply = await executor.call(nodes.SAMPLE, id, request, queue="model")
    executor.spent += Spent(**_set({"model_calls": 1, "usage": reply.usage, "scripted": reply.scripted}))
    return reply


async def _dispatch(executor: Executor, id: str, given: dict[str, Any], queue: str) -> ToolDispatchResult:
    """Call the tool activity, waiting here for each answer that it needs."""
    scope = executor.scope
    resolutions: list[Resolution] = []
    while True:
        fields = given | {
            "resolutions": resolutions or None,
            "interactive": None if scope.interactive else False,
            "user_context": scope.user_context or None,
        }
        dispatched = await executor.call(nodes.ACT_TOOL, id, nodes.ToolRequest(**_set(fields)), queue=queue)
        if dispatched.result is not None:
            return dispatched.result
        assert dispatched.approval is not None
        resolutions.append(await executor.ask(dispatched.approval))
