"""The tools with which a session's workflow receives messages, and opens and closes their turns."""

import json
from typing import Any

from ditto_activities._engine._parts import by_reference, read_text
from ditto_activities._engine._services import Services
from ditto_activities._engine.events._publisher import entry_for
from ditto_activities._engine.nodes._mcp import discover
from ditto_activities._engine.stores._memos import Memos
from ditto_runtime import (
    Catalog,
    ContextItem,
    ContextRef,
    Message,
    Stored,
    ToolContext,
    ToolSchema,
    TurnEndEvent,
    TurnStartEvent,
    tool,
)
from ditto_runtime._internal import nodes
from ditto_workflows.agent import AgentOptions, AgentResult, SessionMessage, Turn
from ditto_workflows.agent._internal import MessagePage, stages

from ._record import equip, step_of, turns_of, unknown_in
from ._session_context import SYSTEM, carried_over, closing_items, unanswered_calls
from ._session_forks import inherit_turns
from ._session_records import SessionRecords, TurnEnd

_PAGE_TURNS, _PAGE_BYTES = 100, 200_000
_ASK_USER = ToolSchema(
    tool=stages.ASK_USER,
    description="Ask the user a question that you cannot go on without. This ends your turn, so call it alone.",
    input_schema={
        "type": "object",
        "properties": {"question": {"type": "string", "minLength": 1}},
        "required": ["question"],
        "additionalProperties": False,
    },
)


@tool(stages.RECEIVE, effect="read", controller_only=True, fresh=True)
async def receive(receiving: stages.Receiving, ctx: ToolContext) -> stages.Received:
    """Take a message's ID, or give the result that the message has had."""
    records, message = _records(ctx), receiving.message
    if not await records.take_id(message.id, receiving.digest):
        raise stages.message_conflict(message.id)
    stored = message.model_copy(update={"text": await by_reference(message.text, ctx.artifacts)})
    return stages.Received(message=stored, result=await records.result_of(message.id))


@tool(stages.OPEN_TURN, effect="read", controller_only=True, fresh=True)
async def open_turn(request: stages.TurnOpening, ctx: ToolContext) -> stages.TurnOpened:
    """Begin the message's turn with today's instructions and tools, unless the last turn has no end."""
    records, message, rules = _records(ctx), request.message, request.opening.rules
    if result := await records.result_of(message.id):
        return stages.TurnOpened(result=result)
    last, end = await records.latest(request.latest)
    if last is None and await inherit_turns(Services.of(ctx), step_of(ctx)):
        last, end = await records.latest(None)
    events, started = Services.of(ctx).events, TurnStartEvent(message_id=message.id)
    if last is not None and end is None:
        joins = tuple(await records.joins(last.number))
        if message.id in (last.message.id, *(each.message.id for each in joins)):
            await events.record(step_of(ctx), started, text=message.text)
        return stages.TurnOpened(start=last, rules=rules, is_rerun=True, joins=joins)
    number, opening = last.number + 1 if last else 1, request.opening
    if request.mcp:
        # Here and not in a stage of its own, so that a deploy that adds a server changes no command.
        step = step_of(ctx).model_copy(update={"key": f"turn-{number}"})
        servers = nodes.DiscoverRequest(operation="discover", servers=request.mcp)
        opening = opening.model_copy(update={"discovered": await discover(Services.of(ctx), step, servers)})
    catalog, system = await equip(opening, ctx)
    may_ask = not ctx.is_non_interactive and all(each.tool != stages.ASK_USER for each in catalog.tools)
    if may_ask:
        catalog = catalog.model_copy(update={"tools": (*catalog.tools, _ASK_USER)})
    start = stages.TurnStart(
        number=number,
        first=await records.first_turn_of(message.id) or number,
        message=message,
        context=await _context_for(number, end, system, ctx),
        catalog=await ctx.artifacts.put(catalog.model_dump_json(exclude_defaults=True), "application/json"),
        started_at=opening.now,
        window=end.window if end and end.window.model == request.model else stages.Window(),
        may_ask=may_ask,
        options=await Stored[AgentOptions].put(ctx.artifacts, _options(request))
        if request.is_bundled
        else None,
    )
    start = await records.begin(start, entry_for(step_of(ctx), started, text=message.text))
    events.saved(step_of(ctx))
    return stages.TurnOpened(start=start, rules=rules)


@tool(stages.JOIN, effect="read", controller_only=True, fresh=True)
async def join_turn(join: stages.Join, ctx: ToolContext) -> stages.Join:
    """Record where a message joined its turn, so that a re-run reads it at the same step."""
    if await _records(ctx).first_turn_of(join.message.id):
        return join.model_copy(update={"refused": True})
    joined = TurnStartEvent(message_id=join.message.id, joined=True)
    join = await _records(ctx).join(join, entry_for(step_of(ctx), joined, text=join.message.text))
    Services.of(ctx).events.saved(step_of(ctx))
    return join


@tool(stages.CLOSE_TURN, effect="read", controller_only=True, fresh=True)
async def close_turn(closing: stages.TurnClosing, ctx: ToolContext) -> AgentResult[Any]:
    """Leave the Context fit for the next turn, and record the result under each of the turn's messages."""
    contexts, step, start, ending = Services.of(ctx).contexts, step_of(ctx), closing.start, closing.ending
    added = [*await contexts.journal(step, closing.context, since=start.context), *closing.pending]
    # Compaction adds markers in the place of earlier turns' results.
    own = [
        item
        for item in added
        if not (item.source or "message" in item.metadata)
        and ("outcome" not in item.metadata or item.id.startswith(f"{start.number}/"))
    ]
    unanswered, detail = unanswered_calls(own), ending.detail
    if ending.stop_reason == "question":
        asked: list[Any] = [call.arguments for call in unanswered if call.name == stages.ASK_USER]
        detail = "\n".join(arguments["question"] for arguments in asked)
    answer: Any = ending.answer
    if (
        answer is not None
        and Catalog.model_validate_json(await ctx.artifacts.get(start.catalog)).answer_schema
    ):
        answer = json.loads(answer)
    turns = await turns_of(own, ctx.artifacts)
    result = AgentResult[Any](
        **dict(ending.tally),
        status="completed" if ending.stop_reason == "completed" else "partial",
        stop_reason=ending.stop_reason,
        detail=detail,
        answer=answer,
        verification=ending.verification,
        turns=await Stored[tuple[Turn, ...]].put(ctx.artifacts, turns),
        unknown=await unknown_in(turns, ctx),
    )
    end = TurnEnd(
        result=result,
        messages=closing.messages,
        context=await contexts.change(step, closing.context, (), closing_items(closing, unanswered, detail)),
        window=closing.window,
        compacted=closing.compacted,
        failed=closing.failed,
    )
    end = await _records(ctx).end(start, end, entry_for(step, _ending_event(end)))
    Services.of(ctx).events.saved(step, ends_turn=True)
    return end.result


@tool(stages.FAIL_TURN, effect="read", controller_only=True, fresh=True)
async def fail_turn(failure: TurnEndEvent, ctx: ToolContext) -> None:
    """Tell readers. The turn itself stays open in Memory."""
    await Services.of(ctx).events.record(step_of(ctx), failure)


@tool(stages.READ, effect="read", controller_only=True, fresh=True)
async def read_messages(reading: stages.Reading, ctx: ToolContext) -> MessagePage:
    """Give a page of messages, going back from `before` or from the queue."""
    records = _records(ctx)
    before = reading.before
    if before is None:
        last, _ = await records.latest(reading.latest)
        before = last.number + 1 if last else 1
    numbers = range(before - 1, 0, -1)[: min(reading.limit, _PAGE_TURNS)]
    unanswered = {each.id: each for each in reading.unanswered}
    messages: list[SessionMessage] = []
    size = 0
    for start, end in await records.turns(numbers):
        if start is None or size > _PAGE_BYTES:
            break
        fields: dict[str, Any] = {"turn": start.number, "status": "failed"}
        said = (
            end.messages
            if end
            else (start.message, *(each.message for each in await records.joins(start.number)))
        )
        if end is not None and not end.failed:
            fields |= {"status": "answered", "result": end.result}
        elif end is None and any(each.id in unanswered for each in said):
            fields["status"] = "running"
        else:  # A failed message that was sent again shows in its later place.
            said = tuple([each for each in said if not await _was_resent(each.id, unanswered, records)])
        shown = [await _shown(each, ctx, **fields) for each in said]
        messages[:0], before = shown, start.number
        size += sum(len(each.model_dump_json()) for each in shown)
    listed = {each.id for each in messages}
    messages += [
        await _shown(each, ctx, status="queued") for id, each in unanswered.items() if id not in listed
    ]
    return MessagePage(messages=tuple(messages), before=before if before > 1 else None)


def _ending_event(end: TurnEnd) -> TurnEndEvent:
    result, ids = end.result, tuple(each.id for each in end.messages)
    reason = "failed" if end.failed else result.stop_reason
    return TurnEndEvent(message_ids=ids, stop_reason=reason, detail=result.detail)


async def _was_resent(id: str, unanswered: dict[str, stages.UserMessage], records: SessionRecords) -> bool:
    return id in unanswered or await records.result_of(id) is not None


async def _shown(message: stages.UserMessage, ctx: ToolContext, **fields: Any) -> SessionMessage:
    text = await read_text(message.text, ctx.artifacts)
    return SessionMessage(id=message.id, text=text, attachments=message.attachments, **fields)


async def _context_for(number: int, last: TurnEnd | None, system: Message, ctx: ToolContext) -> ContextRef:
    contexts, step = Services.of(ctx).contexts, step_of(ctx)
    prompt = ContextItem(id=SYSTEM, content=system)
    if last is None:
        return await contexts.create(step, f"session-{number}", [prompt])
    items = await contexts.read(step, last.context)
    if last.compacted:
        # A new chain, so that a reader never has to go through more than about one window.
        contexts.release(step, last.context)
        return await contexts.create(
            step, f"session-{number}", carried_over([prompt, *items[1:]], last.window.tokens)
        )
    return await contexts.change(step, last.context, (), [] if items[0] == prompt else [prompt])


def _options(request: stages.TurnOpening) -> AgentOptions:
    opening = request.opening
    assert opening.rules is not None
    return AgentOptions(
        tools=opening.tools,
        mcp=request.mcp,
        instructions=opening.instructions,
        answer_schema=opening.base.answer_schema,
        verifier=opening.verifier,
        budget=opening.rules.budget,
    )


def _records(ctx: ToolContext) -> SessionRecords:
    return SessionRecords(Memos(Services.of(ctx).stores.memory, step_of(ctx)))
