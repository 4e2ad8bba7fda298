"""The stages that the families share, and how they name and write their records in Memory.

A stage's key says what it is for in a task. Whatever runs one of these Graphs lists this module in its components.
"""

from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel, JsonValue

from ditto_runtime import (
    Artifact,
    Builder,
    ContextRef,
    Delivery,
    DeliveryReceipt,
    DittoError,
    Generation,
    MemoryDraft,
    Message,
    Ref,
    Sample,
    ToolContract,
    Value,
    graph,
)

from ._file import File


def memory_key(task_id: str, family: str, name: str) -> str:
    return f"ditto/{task_id}/{family}/{name}"


def as_record(value: BaseModel) -> dict[str, Any]:
    """Leave out the defaults, so that a later release that adds a field still writes the same record."""
    return value.model_dump(mode="json", exclude_defaults=True)


def draft(key: str, value: BaseModel) -> MemoryDraft:
    return MemoryDraft(key=key, content=as_record(value))


def delivery(id: str, message: JsonValue, files: Iterable[File]) -> Delivery:
    artifacts = {
        each.file: Artifact(sha256=each.sha256, size=each.bytes, media_type="application/octet-stream")
        for each in files
    }
    return Delivery(delivery_id=id, message=message, artifacts=artifacts)


class ToolName(Value):
    """A tool that a stage is told of in its input."""

    name: str
    sandboxed: bool = False

    @classmethod
    def of(cls, tool: ToolContract[Any, Any]) -> "ToolName":
        return cls(name=tool.name, sandboxed=tool.sandboxed)

    def returning(self, output: type[Any]) -> ToolContract[Any, Any]:
        return ToolContract(self.name, object, output, sandboxed=self.sandboxed)


class Briefing(Value):
    scope: str
    messages: tuple[Message, ...]


class Extension(Value):
    context: ContextRef
    messages: tuple[Message, ...]


class Question(Value):
    """The model is sent `system`, the Context and `prompt`, in that order."""

    context: ContextRef
    reply_schema: dict[str, Any]
    max_tokens: int
    temperature: float = 0
    system: str | None = None
    prompt: tuple[str, ...] = ()
    model: str | None = None
    by_reference: bool = False


class Call(Value):
    tool: ToolName
    input: Any


@graph("ditto.stage.recall")
def recall(g: Builder[tuple[str, ...]]) -> Ref[dict[str, JsonValue]]:
    """Give the content of each key that has a record."""
    found = g.memory.get("get", keys=g.input)
    return found.map(lambda records: {record.key or "": record.content for record in records})


@graph("ditto.stage.save")
def save(g: Builder[tuple[MemoryDraft, ...]]) -> Ref[None]:
    return g.memory.write("write", g.input).map(lambda _: None)


@graph("ditto.stage.start_context")
def start_context(g: Builder[Briefing]) -> Ref[ContextRef]:
    return g.context.load("load", g.input.map(lambda it: it.messages), scope=g.input.map(lambda it: it.scope))


@graph("ditto.stage.extend_context")
def extend_context(g: Builder[Extension]) -> Ref[ContextRef]:
    messages = g.input.map(lambda it: it.messages)
    return g.context.update("update", g.input.map(lambda it: it.context), add=messages)


@graph("ditto.stage.ask_model")
def ask_model(g: Builder[Question]) -> Ref[Sample]:
    return g.sample(
        "sample",
        g.input.map(lambda it: it.prompt),
        system=g.input.map(lambda it: it.system),
        context=g.input.map(lambda it: it.context),
        schema=g.input.map(lambda it: it.reply_schema),
        generation=g.input.map(lambda it: Generation(temperature=it.temperature, max_tokens=it.max_tokens)),
        model=g.input.map(lambda it: it.model),
        by_reference=g.input.map(lambda it: it.by_reference),
    )


@graph("ditto.stage.call_tool")
def call_tool(g: Builder[Call]) -> Ref[str]:
    """Give the text of the tool's result."""
    return g.tool("call", g.input.map(lambda it: it.tool.returning(str)), g.input.map(lambda it: it.input))


@graph("ditto.stage.deliver")
def deliver(g: Builder[Delivery]) -> Ref[None]:
    """Hand a result to the worker's output sink, or raise `DELIVERY_FAILED`."""
    return g.output("output", g.input).map(_require_accepted)


def _require_accepted(receipt: DeliveryReceipt) -> None:
    if receipt.status != "accepted":
        raise DittoError(
            "DELIVERY_FAILED",
            f"The result is kept, but its delivery {receipt.delivery_id} is {receipt.status}: {receipt.error}",
        )
