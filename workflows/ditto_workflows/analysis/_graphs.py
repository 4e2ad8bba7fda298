"""The stages. The Loop decides which to run, and hands each the mode's tools by name."""

from typing import Any

from pydantic import JsonValue

from ditto_runtime import (
    Artifact,
    Builder,
    ContextRef,
    Delivery,
    DeliveryReceipt,
    Generation,
    MemoryDraft,
    Message,
    Ref,
    Sample,
    Stored,
    ToolContract,
    ToolDispatchResult,
    ToolOutput,
    Value,
    graph,
)

from ._contracts import (
    EVIDENCE,
    PUBLISH,
    READ_PLAN,
    SOURCES,
    VERIFY,
    Executed,
    Explanation,
    Planned,
    Proposal,
    Publication,
)
from ._interpretation import Interpretation
from ._request import Request
from ._shapes import Check, Material, Outcome, Result, Snapshots

_MAX_TOKENS = 12288
_EVIDENCE_BYTES = 200_000


class ToolName(Value):
    name: str
    sandboxed: bool = False


class Gathering(Value):
    request: Request
    tool: ToolName
    key: str


class Briefing(Value):
    scope: str
    messages: tuple[Message, ...]


class Amendment(Value):
    context: ContextRef
    messages: tuple[Message, ...]


class Question(Value):
    context: ContextRef
    reply_schema: dict[str, Any]
    temperature: float = 0


class Execution(Value):
    tool: ToolName
    job: Stored[object]


class Checking(Value):
    tool: ToolName
    check: Check


class Delivering(Value):
    publication: Publication
    key: str


@graph("ditto.analysis.restore")
def restore(g: Builder[tuple[str, ...]]) -> Ref[dict[str, JsonValue]]:
    saved = g.memory.get("saved", keys=g.input)
    return saved.map(lambda records: {record.key or "": record.content for record in records})


@graph("ditto.analysis.material")
def material(g: Builder[Gathering]) -> Ref[Material]:
    snapshots = g.tool("sources", SOURCES, g.input.map(lambda given: given.request))
    tool = g.input.map(lambda given: _contract(given.tool, Snapshots, Material))
    made = g.tool("material", tool, snapshots)
    g.memory.write("save", [g.input.zip(made).map(lambda pair: draft(pair[0].key, pair[1]))])
    return made


@graph("ditto.analysis.context")
def context(g: Builder[Briefing]) -> Ref[ContextRef]:
    return g.context.load(
        "load", g.input.map(lambda given: given.messages), scope=g.input.map(lambda it: it.scope)
    )


@graph("ditto.analysis.amend")
def amend(g: Builder[Amendment]) -> Ref[ContextRef]:
    messages = g.input.map(lambda given: given.messages)
    return g.context.update("update", g.input.map(lambda given: given.context), add=messages)


@graph("ditto.analysis.plan")
def plan(g: Builder[Question]) -> Ref[Sample]:
    return _ask(g)


@graph("ditto.analysis.read_plan")
def read_plan(g: Builder[Proposal]) -> Ref[Planned]:
    return g.tool("read", READ_PLAN, g.input)


@graph("ditto.analysis.execute")
def execute(g: Builder[Execution]) -> Ref[Stored[Outcome]]:
    tool = g.input.map(lambda given: _contract(given.tool, object, Outcome))
    return g.tool("run", tool, g.input.map(lambda given: given.job), by_reference=True)


@graph("ditto.analysis.look")
def look(g: Builder[Execution]) -> Ref[Artifact]:
    tool = g.input.map(lambda given: _contract(given.tool, object, str))
    return g.tool("look", tool, g.input.map(lambda given: given.job), by_reference=True)


@graph("ditto.analysis.check")
def check(g: Builder[Checking]) -> Ref[object]:
    tool = g.input.map(lambda given: _contract(given.tool, Check, ToolOutput))
    return g.tool("check", tool, g.input.map(lambda given: given.check)).map(lambda _: None)


@graph("ditto.analysis.save")
def save(g: Builder[MemoryDraft]) -> Ref[object]:
    return g.memory.write("save", [g.input]).map(lambda _: None)


@graph("ditto.analysis.evidence")
def evidence(g: Builder[Executed]) -> Ref[Message]:
    listed = g.tool("catalog", EVIDENCE, g.input, by_reference=True)
    return g.observe("observe", listed.map(_as_result), max_bytes=_EVIDENCE_BYTES)


@graph("ditto.analysis.explain")
def explain(g: Builder[Question]) -> Ref[Sample]:
    return _ask(g)


@graph("ditto.analysis.verify")
def verify(g: Builder[Explanation]) -> Ref[Stored[Interpretation]]:
    return g.tool("verify", VERIFY, g.input, by_reference=True)


@graph("ditto.analysis.forget")
def forget(g: Builder[tuple[Sample, ...]]) -> Ref[object]:
    return g.forget("forget", g.input)


@graph("ditto.analysis.deliver")
def deliver(g: Builder[Delivering]) -> Ref[tuple[Result, DeliveryReceipt]]:
    result = g.tool("publish", PUBLISH, g.input.map(lambda given: given.publication))
    saved = g.memory.write("save", [g.input.zip(result).map(lambda pair: draft(pair[0].key, pair[1]))])
    return result.zip(g.output("output", result.map(_delivery).after(saved)))


def draft(key: str, value: Value) -> MemoryDraft:
    # Without defaults, a later release that adds a field still writes the same record.
    return MemoryDraft(key=key, content=value.model_dump(mode="json", exclude_defaults=True))


def _ask(g: Builder[Question]) -> Ref[Sample]:
    return g.sample(
        "sample",
        context=g.input.map(lambda given: given.context),
        schema=g.input.map(lambda given: given.reply_schema),
        generation=g.input.map(
            lambda given: Generation(temperature=given.temperature, max_tokens=_MAX_TOKENS)
        ),
        by_reference=True,
    )


def _contract(tool: ToolName, input: type[Any], output: type[Any]) -> ToolContract[Any, Any]:
    return ToolContract(tool.name, input, output, sandboxed=tool.sandboxed)


def _as_result(text: Artifact) -> ToolDispatchResult:
    output = ToolOutput.success(text)
    return ToolDispatchResult(
        tool_call_id="catalog", resolved_tool_name=EVIDENCE.name, status="success", output=output
    )


def _delivery(result: Result) -> Delivery:
    files = {
        file.file: Artifact(sha256=file.sha256, size=file.bytes, media_type="application/octet-stream")
        for file in result.files
    }
    return Delivery(delivery_id="report", message=result.summary, artifacts=files)
