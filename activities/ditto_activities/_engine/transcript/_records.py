"""Turns one task's records and receipts into steps."""

import json
import re
from collections.abc import Iterable, Sequence

from pydantic import JsonValue

from ditto_runtime import (
    Artifacts,
    AskEvent,
    Decision,
    MemoryRecord,
    ModelStep,
    Sample,
    ToolDispatchResult,
    ToolStep,
    TurnStartEvent,
    Usage,
)
from ditto_runtime._internal import Part, Refused, Reply, compact_json, ignoring

from .._parts import is_file, read_text
from ..events import _pieces
from ..events._exchanges import Exchange
from ..events._journal import Entry
from ..events._outcomes import CallFacts
from ..forks._changes import Change
from ..stores._receipt import Receipt

AnyStep = ModelStep | ToolStep

_OUTPUT_BYTES = 2**20
# A step's key has slashes too, so each kind of name is read from its end.
_KEY_IN_NAME = {
    "decision": re.compile(r"(.+?/sample)/.*|(.+)/[^/]+/[^/]+"),
    "sample": re.compile(r"(.+)/[0-9a-f]{32}"),
    "call": re.compile(r"(.+)/[0-9a-f]{32}(?:/[^/]*|~\d+)?"),
    "change": re.compile(r"[0-9a-f]{32}/([^@]+)(?:@.*)?"),
}


class StepReader:
    """Reads one task, once. Its records come in the order of their commits."""

    def __init__(self, task: str, artifacts: Artifacts, *, requests: bool) -> None:
        self._task, self._artifacts, self._requests = task, artifacts, requests
        self._steps: list[tuple[int, AnyStep]] = []
        self._said: list[str] = []
        self._heard: set[str] = set()
        self._asked: dict[str, JsonValue] = {}

    async def read(self, records: Sequence[MemoryRecord], receipts: Iterable[Receipt]) -> list[AnyStep]:
        named = [(str(each.key).removeprefix(f"ditto/{self._task}/"), each) for each in records]
        pieces = {
            name.removeprefix(_pieces.PREFIX): each.content
            for name, each in named
            if name.startswith(_pieces.PREFIX)
        }
        self._bodies = _pieces.Bodies(pieces, self._artifacts)
        for name, record in named:
            await self._take(*name.partition("/")[::2], record)
        shown = {step.receipt for _, step in self._steps if isinstance(step, ToolStep)}
        for receipt in receipts:
            if receipt.key not in shown:
                await self._receipt(receipt)
        last = {(generation, step.key): step for generation, step in self._steps}
        marked = [
            step.model_copy(update={"superseded": last[generation, step.key] is not step})
            for generation, step in self._steps
        ]
        # An ask that has been answered is in its outcome's `gate`.
        return [each for each in marked if not (each.superseded and getattr(each, "status", "") == "asked")]

    async def _take(self, kind: str, name: str, record: MemoryRecord) -> None:
        found = _KEY_IN_NAME[kind].fullmatch(name) if kind in _KEY_IN_NAME else None
        key = found[found.lastindex or 0] if found else name
        match kind:
            case "exchange":
                await self._exchange(Exchange.model_validate(record.content))
            case "decision":
                self._saved_reply(key, _decided(Decision.model_validate(record.content, extra="ignore")))
            case "sample":
                sample = Sample.model_validate(record.content, extra="ignore")
                fields = sample.model_dump(include={"finish_reason", "model", "usage", "scripted"})
                text = await self._text(sample.message.parts)
                self._saved_reply(key, Reply(text=text, calls=sample.message.calls, **fields))
            case "call" | "outcome":
                result = ToolDispatchResult.model_validate(record.content, extra="ignore")
                # The first release kept no facts with an outcome.
                facts = record.metadata or {"key": key, "arguments": self._asked.get(result.tool_call_id)}
                await self._outcome(CallFacts.model_validate(facts), result)
            case "change":
                self._change(key, Change.model_validate(record.content, extra="ignore"))
            case "events":
                await self._entry(Entry.model_validate(json.loads(str(record.content)), extra="ignore"))

    def _saved_reply(self, key: str, reply: Reply) -> None:
        """A memo stands for a reply that a fork inherited or the first release got, unless its exchange follows."""
        self._add_model(0, ModelStep(task=self._task, key=key, reply=reply, usage=reply.usage))

    async def _exchange(self, exchange: Exchange) -> None:
        if exchange.has_memo:
            self._drop_memo(exchange.key)
        *refused, last = exchange.sent
        reply = Reply.model_validate(exchange.reply) if exchange.reply is not None else None
        usages = [each.usage for each in (*exchange.sent, reply) if each and each.usage]
        earlier = [
            Refused(model=it.model, request=await self._request(it.body), error=it.error) for it in refused
        ]
        step = ModelStep(
            task=self._task,
            **exchange.model_dump(include={"key", "at", "seconds", "error"}),
            model=last.model,
            request=await self._request(last.body),
            reply=reply,
            usage=sum(usages, Usage()) if usages else None,
            refused=tuple(earlier),
        )
        self._add_model(exchange.generation, step)

    def _drop_memo(self, key: str) -> None:
        for index in reversed(range(len(self._steps))):
            if isinstance(step := self._steps[index][1], ModelStep) and (step.key, step.at) == (key, None):
                self._said[:0] = step.messages
                del self._steps[index]
                return

    def _add_model(self, generation: int, step: ModelStep) -> None:
        self._steps.append((generation, step.model_copy(update={"messages": tuple(self._said)})))
        self._said = []
        self._asked = {call.id: call.arguments for call in step.reply.calls} if step.reply else {}

    async def _request(self, root: str) -> JsonValue:
        body: JsonValue = json.loads(await self._bodies.text(root)) if self._requests else None
        return body

    async def _outcome(self, facts: CallFacts, result: ToolDispatchResult) -> None:
        step = ToolStep(
            task=self._task,
            key=facts.key,
            at=facts.at or None,
            seconds=result.duration,
            tool=result.resolved_tool_name,
            arguments=facts.arguments,
            output=await self._text(result.output.parts),
            ran_with=result.arguments,
            child=result.task_id,
            **{name: getattr(result, name) for name in ("status", "code", "gate", "receipt", "reused")},
        )
        self._steps.append((facts.generation, step))

    def _change(self, key: str, change: Change) -> None:
        step = ToolStep(
            task=self._task,
            key=key,
            at=change.at,
            seconds=change.seconds,
            tool=change.node,
            arguments=change.arguments,
            status="success",
            output=compact_json(change.result),
            reused=change.inherited,
        )
        self._steps.append((0, step))

    async def _entry(self, entry: Entry) -> None:
        for event in entry.known_events() if entry.origin.task == self._task else ():
            if isinstance(event, TurnStartEvent) and event.message_id not in self._heard:
                self._heard.add(event.message_id)
                self._said.append(await self._text([entry.text]))
            elif isinstance(event, AskEvent):
                key, _, generation = entry.origin.step.partition("@")
                ask = event.approval
                step = ToolStep(
                    task=self._task,
                    key=key,
                    tool=ask.tool,
                    arguments=ask.arguments,
                    status="asked",
                    output=ask.prompt,
                )
                self._steps.append((int(generation or 0), step))

    async def _receipt(self, receipt: Receipt) -> None:
        """Show an effect that has no outcome: it is running, its worker died, or it is an undo."""
        result, at = receipt.result, receipt.sent_at or receipt.created_at
        status = {"claimed": "running", "unknown": "unknown", "failed": "failed"}.get(
            receipt.state, "success"
        )
        step = ToolStep.model_validate(
            {
                "task": self._task,
                "key": receipt.step,
                "at": at,
                "tool": receipt.tool,
                "arguments": receipt.arguments,
                "status": status,
                "output": await self._text(result.output.parts) if result else receipt.note or "",
                "code": result and result.code,
                "gate": result and result.gate,
                "receipt": receipt.key,
            }
        )
        later = (index for index, (_, each) in enumerate(self._steps) if (each.at or 0) > at)
        self._steps.insert(next(later, len(self._steps)), (0, step))

    async def _text(self, parts: Sequence[Part]) -> str:
        return "\n".join([await self._part(each) for each in parts])

    async def _part(self, part: Part) -> str:
        if isinstance(part, str):
            return part
        named = f"{part.size:,} bytes of {part.media_type.partition(';')[0]}, the artifact {part.sha256}"
        if is_file(part) or part.size > _OUTPUT_BYTES:
            return f"[{named}]"
        with ignoring("ARTIFACT_NOT_FOUND"):
            return await read_text(part, self._artifacts)
        return f"[Lost: {named}]"


def _decided(decision: Decision) -> Reply:
    calls = tuple(action.call for wave in decision.waves for action in wave)
    return Reply(
        text=decision.text,
        calls=calls,
        finish_reason="length" if decision.kind == "truncated" else "action_request" if calls else "stop",
        model=decision.model,
        usage=decision.usage,
        scripted=decision.scripted,
    )
