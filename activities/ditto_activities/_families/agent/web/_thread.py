"""Turns a session's events into AG-UI's messages, and into the AG-UI events that bring a client up to date."""

from collections.abc import Iterator
from datetime import UTC, datetime

from ag_ui import core as ui

from ditto_runtime import (
    AskEvent,
    CallEvent,
    DiscardEvent,
    Event,
    ReasoningEvent,
    ResultEvent,
    TextEvent,
    TurnEndEvent,
    TurnStartEvent,
    UsageEvent,
    digest,
)
from ditto_runtime._internal import compact_json
from ditto_workflows.agent._internal import stages

_APPROVAL = {
    "type": "object",
    "properties": {"approved": {"type": "boolean"}, "reason": {"type": "string", "maxLength": 2000}},
    "required": ["approved"],
}

_Written = ui.AssistantMessage | ui.ReasoningMessage


class Thread:
    """A message's ID depends only on its step and attempt, so every connection gives it the same one."""

    def __init__(self) -> None:
        self.interrupts: list[ui.Interrupt] = []
        self.scripted = False
        self.turns: dict[str, TurnEndEvent | None] = {}
        """By message ID, how its turn ended. The latest turn is last."""
        self._messages: dict[str, ui.Message] = {}
        self._steps: dict[tuple[str, str], set[str]] = {}
        self._calls: dict[tuple[str, str], str] = {}
        self._unfinished: dict[str, _Written] = {}
        self._open: dict[str, _Written] = {}
        """What the client has seen the start of, and not the end."""
        self._is_connected = False

    def add(self, event: Event) -> list[ui.BaseEvent]:
        """A `ResultEvent` must hold its output as text."""
        match event:
            case TextEvent() | ReasoningEvent():
                return list(self._piece(event))
            case CallEvent() if event.call.name != stages.ASK_USER:
                return list(self._call(event))
            case UsageEvent():
                self.scripted |= event.scripted
                return list(self._finish(event))
            case ResultEvent():
                return list(self._result(event))
            case DiscardEvent():
                return list(self._discard(event))
            case AskEvent():
                self.interrupts.append(self._interrupt(event))
            case TurnStartEvent():
                return list(self._start_turn(event))
            case TurnEndEvent():
                for id in event.message_ids:
                    self.turns[id] = event
                if event.stop_reason == "question":
                    return self._say(event, event.detail)
                if event.stop_reason not in ("completed", "failed"):
                    return self._say(event, f"[Stopped early: {event.stop_reason}.]")
        return []

    def add_own(self, id: str, text: str) -> None:
        """Keep the client's message, which a snapshot would otherwise take away until its turn begins."""
        self._messages.setdefault(id, ui.UserMessage(id=id, content=text))

    def snapshot(self) -> Iterator[ui.BaseEvent]:
        """Replace all that the client has. Replies that are still being written start again after it."""
        if not self._is_connected:  # One for each past turn would take quadratic time.
            return
        yield from self.close()
        finished = [each for id, each in self._messages.items() if id not in self._unfinished]
        yield ui.MessagesSnapshotEvent(messages=[each.model_copy(deep=True) for each in finished])
        for message in self._unfinished.values():
            if message.content:
                yield from self._write(message, message.content)

    def close(self) -> Iterator[ui.BaseEvent]:
        for id in list(self._open):
            yield from self._close(id)

    def connect(self) -> Iterator[ui.BaseEvent]:
        """Bring up to date a client that was sent none of the events so far."""
        self._open.clear()
        self._is_connected = True
        yield from self.snapshot()

    def _start_turn(self, event: TurnStartEvent) -> Iterator[ui.BaseEvent]:
        self.turns.pop(event.message_id, None)
        self.turns[event.message_id] = None
        if event.message_id not in self._messages:
            self.add_own(event.message_id, event.text)
            yield from self.snapshot()

    def _piece(self, event: TextEvent | ReasoningEvent) -> Iterator[ui.BaseEvent]:
        if event.type == "text":
            yield from self._close(_id(event, "reasoning"))
        message = self._reply(event, event.type)
        message.content = (message.content or "") + event.text
        yield from self._write(message, event.text)

    def _reply(self, event: Event, kind: str) -> _Written:
        if (id := _id(event, kind)) not in self._unfinished:
            make = ui.ReasoningMessage if kind == "reasoning" else ui.AssistantMessage
            self._unfinished[id] = self._messages[id] = make(id=id, content="", subagent_run_id=_child(event))
            self._steps.setdefault((event.task, event.step), set()).add(id)
        return self._unfinished[id]

    def _write(self, message: _Written, text: str) -> Iterator[ui.BaseEvent]:
        id, child, is_new = message.id, message.subagent_run_id, message.id not in self._open
        self._open[id] = message
        if isinstance(message, ui.ReasoningMessage):
            if is_new:
                yield ui.ReasoningStartEvent(message_id=id, subagent_run_id=child)
                yield ui.ReasoningMessageStartEvent(message_id=id, subagent_run_id=child)
            yield ui.ReasoningMessageContentEvent(message_id=id, delta=text, subagent_run_id=child)
        else:
            if is_new:
                yield ui.TextMessageStartEvent(message_id=id, role="assistant", subagent_run_id=child)
            yield ui.TextMessageContentEvent(message_id=id, delta=text, subagent_run_id=child)

    def _close(self, id: str) -> Iterator[ui.BaseEvent]:
        message = self._open.pop(id, None)
        if isinstance(message, ui.ReasoningMessage):
            yield ui.ReasoningMessageEndEvent(message_id=id, subagent_run_id=message.subagent_run_id)
            yield ui.ReasoningEndEvent(message_id=id, subagent_run_id=message.subagent_run_id)
        elif message is not None:
            yield ui.TextMessageEndEvent(message_id=id, subagent_run_id=message.subagent_run_id)

    def _close_reply(self, event: Event) -> Iterator[ui.BaseEvent]:
        for kind in ("reasoning", "text"):
            yield from self._close(_id(event, kind))

    def _finish(self, event: Event) -> Iterator[ui.BaseEvent]:
        yield from self._close_reply(event)
        for id in self._steps.get((event.task, event.step), ()):
            self._unfinished.pop(id, None)

    def _say(self, event: Event, text: str) -> list[ui.BaseEvent]:
        message = ui.AssistantMessage(id=_id(event, event.type), content=text)
        self._messages[message.id] = message
        return [*self._write(message, text), *self._close(message.id)]

    def _call(self, event: CallEvent) -> Iterator[ui.BaseEvent]:
        yield from self._close_reply(event)
        call, child, message = event.call, _child(event), self._reply(event, "text")
        assert isinstance(message, ui.AssistantMessage)
        # A model's own IDs may repeat in another turn or task.
        id = self._calls[event.task, call.id] = _id(event, f"call {call.id}")
        function = ui.FunctionCall(name=call.name, arguments=compact_json(call.arguments or {}))
        message.tool_calls = [*(message.tool_calls or ()), ui.ToolCall(id=id, function=function)]
        yield ui.ToolCallStartEvent(
            tool_call_id=id, tool_call_name=call.name, parent_message_id=message.id, subagent_run_id=child
        )
        yield ui.ToolCallArgsEvent(tool_call_id=id, delta=function.arguments, subagent_run_id=child)
        yield ui.ToolCallEndEvent(tool_call_id=id, subagent_run_id=child)

    def _result(self, event: ResultEvent) -> Iterator[ui.BaseEvent]:
        result, child = event.result, _child(event)
        if (call := self._calls.get((event.task, result.tool_call_id))) is None:
            return
        id, text = f"{call}-result", result.output.text_content()
        self._messages[id] = ui.ToolMessage(
            id=id, tool_call_id=call, content=text, error=result.code, subagent_run_id=child
        )
        metadata = {"error": result.code} if result.code else None
        yield ui.ToolCallResultEvent(
            message_id=id, tool_call_id=call, content=text, metadata=metadata, subagent_run_id=child
        )

    def _discard(self, event: DiscardEvent) -> Iterator[ui.BaseEvent]:
        """AG-UI has no event that takes a message back, but a snapshot may leave it out."""
        for id in self._steps.pop((event.task, event.step), ()) if event.step else list(self._messages):
            self._messages.pop(id, None)
            self._unfinished.pop(id, None)
        yield from self.snapshot()

    def _interrupt(self, event: AskEvent) -> ui.Interrupt:
        approval = event.approval
        return ui.Interrupt(
            id=approval.id,
            reason="tool_call",
            message=approval.prompt,
            tool_call_id=self._calls.get((event.task, event.call_id)),
            response_schema=_APPROVAL,
            expires_at=datetime.fromtimestamp(approval.expires_at, UTC).isoformat(),
            metadata={"tool": approval.tool, "arguments": approval.arguments},
            subagent_run_id=_child(event),
        )


def _id(event: Event, kind: str) -> str:
    return digest([event.task, event.step, event.attempt, kind])[:20]


def _child(event: Event) -> str | None:
    return event.task if event.depth else None
