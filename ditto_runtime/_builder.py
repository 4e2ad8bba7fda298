"""The builder that a `@graph` function declares its nodes on."""

from collections.abc import Mapping, Sequence
from typing import Any, Generic, Literal, TypeVar, overload

from pydantic import TypeAdapter, ValidationError

from . import _nodes as nodes
from ._artifacts import Stored
from ._context import ContextItem, ContextRef
from ._decisions import Action, Catalog, Decision
from ._delivery import Delivery, DeliveryReceipt
from ._dispatch import dispatch
from ._errors import DittoError, explain_invalid
from ._execution import Executor
from ._messages import Generation, Message, Part, Sample, ToolCall, ToolSchema
from ._observation import observation, text_bytes
from ._plan import Arg, Many, Plan, Said, as_messages, given_only
from ._policy import NodePolicy
from ._ref import Ref, lift
from ._store_nodes import ContextNodes, MemoryNodes
from ._task import Spent
from ._tool import ToolContract
from ._tool_output import ToolDispatchResult
from ._values import Artifact

InputT = TypeVar("InputT")
T = TypeVar("T")
U = TypeVar("U")

INPUT = object()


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

    def policy(self, id: str, policy: NodePolicy) -> None:
        """Set the timeout and retries of a node that has been added. What it leaves unset is the worker's."""
        if all(node.id != id for node in self._plan.nodes):
            raise ValueError(f"This Graph has no node {id!r} yet. Add the node before its policy.")
        self._plan.policies[id] = policy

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
        by_reference: Arg[bool] = False,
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

    def decide(
        self,
        id: str,
        context: Arg[ContextRef],
        catalog: Arg[Artifact],
        *,
        add: Many[Message | ContextItem] = (),
        generation: Arg[Generation | None] = None,
        model: Arg[str | None] = None,
        strict: Arg[bool] = False,
        saved_only: Arg[bool] = False,
    ) -> Ref[Decision]:
        """INFER.REASONING.SAMPLE as an agent's turn: extend `context`, sample, and check the reply.

        `catalog` is a stored `Catalog`. Every call is checked before any is handed out. A call ID that was used
        before is replaced, or with `strict` refused. A re-run gets this node's earlier decision, since effects may
        hang on it, unless the Context's scope or the user's messages differ. With `saved_only`, a turn that no earlier
        run took raises `NOT_SAVED`.
        """

        async def run(executor: Executor, given: dict[str, Any]) -> Decision:
            given = given | {"operation": "decide", "model": given["model"] or executor.scope.model}
            request = nodes.DecideRequest(**{name: value for name, value in given.items() if value})
            decision = await executor.call(nodes.DECIDE, id, request, queue="model")
            if decision.kind != "overflow":
                executor.spent += Spent._of(decision)
            return decision

        fields = {"context": context, "catalog": catalog, "add": add, "generation": generation}
        options = {"model": model, "strict": strict, "saved_only": saved_only}
        return self._plan.add(id, False, fields | options, run)

    def discover(self, id: str, servers: Many[str]) -> Ref[Stored[Catalog]]:
        """INTERACTION.ACT.MCP: list the tools of the worker's MCP servers. A re-run gets the same list.

        Each entry is a server's name, or `server:tool` for one of its tools.
        """
        return self._plan.node(nodes.MCP_DISCOVER, id, operation="discover", servers=servers)

    def forget(self, id: str, samples: Many[Sample]) -> Ref[list[str]]:
        """MEMORY.DELETE: drop replies that were rejected, so that a re-run asks the model again."""
        return self._plan.node(nodes.MEMORY_DELETE, id, lift(samples).map(_forgetting))

    @overload
    def tool(
        self,
        id: str,
        tool: Arg[ToolContract[T, U]],
        input: Ref[T | Stored[T]] | T | Stored[T],
        *,
        local: bool = False,
    ) -> Ref[U]: ...
    @overload
    def tool(
        self,
        id: str,
        tool: Arg[ToolContract[T, U]],
        input: Ref[T | Stored[T]] | T | Stored[T],
        *,
        by_reference: Literal[True],
        local: bool = False,
    ) -> Ref[Stored[U]]: ...
    def tool(
        self, id: str, tool: Any, input: Any, *, by_reference: bool = False, local: bool = False
    ) -> Ref[Any]:
        """INTERACTION.ACT.TOOL: call a tool for its typed result.

        Any outcome but success raises, with the outcome's code. A re-run reuses a success, and tries again
        after a failure that changed nothing. The result goes into history, unless `by_reference` is set. A tool
        that takes one model also takes a `Stored` one. `local` is for a quick `read` tool: the inline layout runs it
        as a local activity.
        """

        async def run(executor: Executor, bound: list[Any]) -> object:
            tool, given = bound
            stored = given if isinstance(given, Stored) else None
            call = ToolCall(id=id, name=tool.name, arguments=None if stored else tool._encode(given))
            fields = {"call": call, "arguments": stored, "by_reference": by_reference or None}
            node = nodes.LOCAL_TOOL if local else nodes.ACT_TOOL
            result = await dispatch(executor, node, id, fields, "sandbox" if tool.sandboxed else "")
            if result.is_error:
                raise DittoError(result.code or "TOOL_FAILED", result.output.text_content())
            return tool._refer(result.output) if by_reference else tool._decode(result.output)

        return self._plan.add(id, local, (tool, input), run)

    def call(
        self,
        id: str,
        call: Arg[ToolCall | Action],
        *,
        allow: Arg[Sequence[str] | None],
        saved_only: Arg[bool] = False,
    ) -> Ref[ToolDispatchResult]:
        """INTERACTION.ACT.TOOL or ACT.MCP: make a call that a model chose, among the tools in `allow`.

        Every outcome is a value, and a re-run sees the same one. A long output goes by reference. With
        `saved_only`, a call that no earlier run finished raises `NOT_SAVED`. If `allow` is None the Graph chose the
        call, which is then made as `tool` makes it.
        """

        async def run(executor: Executor, given: dict[str, Any]) -> ToolDispatchResult:
            fields = given | {"saved_only": given["saved_only"] or None}
            if isinstance(given["call"], Action):
                fields |= dict(given["call"])
            node = nodes.MCP_INVOKE if fields.get("catalog") else nodes.ACT_TOOL
            return await dispatch(executor, node, id, fields, "")

        return self._plan.add(id, False, {"call": call, "allow": allow, "saved_only": saved_only}, run)

    def observe(
        self, id: str, result: Arg[ToolDispatchResult], *, max_bytes: Arg[int | None] = None
    ) -> Ref[Message]:
        """INTERACTION.OBSERVE: turn an outcome into a tool message, cut to `max_bytes` (32,000) with a note.

        The inline layout spends an activity on it only if there is something to cut.
        """

        async def run(executor: Executor, given: dict[str, Any]) -> Message:
            request = nodes.ObserveRequest(**given_only(given))
            parts = request.result.output.parts
            may_skip = executor.scope.layout == "inline" or executor.is_paired
            if may_skip and sum(map(text_bytes, parts)) <= request.max_bytes:
                return observation(request.result, parts)
            return await executor.call(nodes.OBSERVE, id, request)

        return self._plan.add(id, True, {"result": result, "max_bytes": max_bytes}, run)

    def output(self, id: str, delivery: Arg[Delivery]) -> Ref[DeliveryReceipt]:
        """INTERACTION.OUTPUT: hand a message to the worker's output sink. Check the receipt's status."""
        return self._plan.node(nodes.OUTPUT, id, delivery)


def _forgetting(samples: Sequence[Sample]) -> nodes.DeleteRequest:
    return nodes.DeleteRequest(ids=tuple(sample.memo_id for sample in samples if sample.memo_id), engine=True)


async def _sample(executor: Executor, id: str, given: dict[str, Any]) -> Sample:
    fields: dict[str, Any] = given | {
        "messages": as_messages(given["messages"]),
        "system": given["system"] and Message(role="system", content=given["system"]),
        "model": given["model"] or executor.scope.model,
    }
    request = nodes.SampleRequest(**{name: value for name, value in fields.items() if value})
    reply = await executor.call(nodes.SAMPLE, id, request, queue="model")
    executor.spent += Spent._of(reply)
    return reply
