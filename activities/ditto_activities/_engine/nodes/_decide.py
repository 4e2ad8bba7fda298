"""INFER.REASONING.SAMPLE as an agent's turn: one activity, and one commit to Memory."""

import json
from dataclasses import replace
from typing import Any

from ditto_runtime import Action, CallEvent, Catalog, ContextItem, Decision, DittoError, Message, digest
from ditto_runtime._internal import Step, json_text, nodes

from .._json_schema import Schema
from .._parts import by_reference, check_answer_size, read_text
from .._services import Services
from ..effects._protocol import FORKED
from ..effects._superseding import Editions, fork_marker
from ..events._calls import call_event
from ..events._publisher import LiveReply
from ..forks._fork import Fork
from ..models._bad_replies import BadReply, streak_digest
from ..models._messages import ModelReply
from ..models._meter import CappedReply
from ..stores._memos import Memos
from . import _transcripts as transcripts
from ._batch import Checked, check_batch, in_waves, invalid_digests
from ._prompt import PromptBuilder

_INLINE_ARGUMENT_BYTES = 1024
_PROBLEM_CHARACTERS = 2000
_NOT_RUN = "Not run, because another call in the same reply was invalid. Send it again if you still need it."
_TRUNCATED = "Your last reply was cut off by the length limit and has been discarded. Reply more briefly."


async def decide(services: Services, step: Step, request: nodes.DecideRequest) -> Decision:
    """Give the decision that this step got before, or else make one. The first attempt to save wins.

    Even a refused turn is saved. If a re-run took another path from there, it could ask for an earlier effect
    under a later step.
    """
    contexts, memos = services.contexts, Memos(services.stores.memory, step)
    items = await contexts.read(step, request.context)
    past = await contexts.journal(step, request.context) if transcripts.has_lost_tag(items) else items
    seen = [*past, *request.add]
    transcript = transcripts.name_transcript(step, request.context.scope, seen)
    released_name = f"decision/{step.path}/{request.context.scope}"
    name = f"{released_name}/{transcript}"
    answered = transcripts.latest_results(seen)
    record, released, *markers = await memos.get_each(name, released_name, *map(fork_marker, answered))
    editions, is_fork = Editions(memos, services.stores.receipts(step.tenant)), any(markers)
    if is_fork:
        transcript = transcripts.name_fork(transcript, await editions.forks(answered))
        name, released = f"{released_name}/{transcript}", None
        record = await memos.get(name)
    if record is not None:
        return Decision.model_validate(record.content)
    # The first release left the messages out of the name.
    if released is not None and not transcripts.is_tagged(seen):
        decision = Decision.model_validate(released.content)
        if transcripts.has_read(await contexts.journal(step, decision.context), seen):
            return decision
    if request.saved_only:
        raise DittoError("NOT_SAVED", f"No earlier run decided {step.path}.")
    carried = transcripts.to_carry(transcript, seen, abandons_released=released is not None)
    async with services.events.reply(step) as live:
        turn = _Turn(services, step, request, carried, live)
        fields = await turn.take(items)
        if is_fork and carried is not None:
            whole = [*await contexts.journal(step, request.context), *request.add]
            await editions.inherit(transcripts.results(whole), carried)
        link = contexts.extend(request.context, turn.additions())
        decision = Decision(
            context=link.context,
            context_window=services.models.profile(request.model).context_window,
            **fields,
        )
        memo = decision.model_dump(mode="json", exclude_defaults=True)
        events = await live.entry(*turn.calls, refused=decision.kind in ("truncated", "bad_answer"))
        return Decision.model_validate(await contexts.save_with(step, link, name, memo, events))


class _Turn:
    """`added` is what the turn adds to the Context."""

    def __init__(
        self,
        services: Services,
        step: Step,
        request: nodes.DecideRequest,
        transcript: str | None,
        live: LiveReply,
    ) -> None:
        self.services, self.step, self.request, self.transcript = services, step, request, transcript
        self.live = live
        self.calls: list[CallEvent] = []
        self.artifacts = services.stores.artifacts(step.tenant)
        self.added: list[ContextItem | Message] = list(request.add)

    def additions(self) -> list[ContextItem | Message]:
        if self.transcript is None or not self.added:
            return self.added
        *others, last = self.added
        if isinstance(last, Message):
            last = ContextItem(id=digest([self.request.context.digest, len(others)])[:16], content=last)
        return [*others, transcripts.tagged(last, self.transcript)]

    async def take(self, items: list[ContextItem]) -> dict[str, Any]:
        request, prompts = self.request, PromptBuilder(self.services, self.step.tenant)
        catalog = Catalog.model_validate_json(await prompts.read(request.catalog))
        if {item.id for item in items} & {item.id for item in request.add if isinstance(item, ContextItem)}:
            raise DittoError("DUPLICATE_ITEM", "A turn adds only new items. Replace one with CONTEXT.UPDATE.")
        fork = Fork.of(self.services, self.step)
        if fork and FORKED not in (self.transcript or "") and (inherited := await fork.decision()):
            return await self._inherit(*inherited, catalog)
        messages = [transcripts.message_of(item) for item in (*items, *request.add)]
        try:
            reply = await prompts.ask(
                request.model, messages, catalog.tools, catalog.answer_schema, request.generation, self.live
            )
        except BadReply as bad:
            return await self._feed_back(bad, messages)
        except DittoError as error:
            if error.code != "CONTEXT_WINDOW_EXCEEDED":
                raise
            return {"kind": "overflow", "text": error.message}
        spent = _spent(reply)
        if isinstance(reply, CappedReply):
            spent["capped"] = reply.reason
        if reply.finish_reason == "length":
            await self._add_reply(replace(reply, text="[Cut off.]", vendor=None))
            self.added.append(Message(role="user", content=_TRUNCATED))
            return spent | {"kind": "truncated", "text": "The model's reply was cut off by its length limit."}
        if reply.calls:
            return spent | await self._actions(reply, catalog, messages)
        await self._add_reply(reply)
        if catalog.answer_schema is not None and (
            problem := _schema_error(reply.text, catalog.answer_schema)
        ):
            self.added.append(Message(role="user", content=f"{problem} Answer again, with the JSON alone."))
            return spent | {"kind": "bad_answer", "text": problem}
        answer = reply.text.encode(errors="replace").decode()
        check_answer_size(answer)
        return spent | {"kind": "answer", "text": answer}

    async def _inherit(self, decision: Decision, added: list[Message], catalog: Catalog) -> dict[str, Any]:
        """Take the decision of a fork's parent as this turn's own."""
        self.added += added
        if added:
            text, calls = await read_text(added[0].parts[0], self.artifacts), added[0].calls
            self.live.reply = ModelReply(
                text, calls, **decision.model_dump(include={"model", "scripted"}), usage=decision.usage
            )
            if decision.kind == "actions":
                self.calls = [call_event(call, catalog, self.services.tools) for call in calls]
        own = {"transcript": self.transcript}
        waves = [[action.model_copy(update=own) for action in wave] for wave in decision.waves]
        return {name: value for name, value in decision if not name.startswith("context")} | {"waves": waves}

    async def _feed_back(self, bad: BadReply, messages: list[Message]) -> dict[str, Any]:
        self.live.reply = bad.reply
        await self._add_reply(bad.reply)
        self.added.append(bad.feedback)
        # Bad replies in a row are one mistake, whatever their words.
        refused = [streak_digest(messages)]
        return _spent(bad.reply) | {"kind": "bad_answer", "text": bad.message, "refused": refused}

    async def _actions(self, reply: ModelReply, catalog: Catalog, messages: list[Message]) -> dict[str, Any]:
        request = self.request
        if request.strict:  # IDs count as used even after compaction has dropped their calls.
            messages = [
                item.content for item in await self.services.contexts.journal(self.step, request.context)
            ]
        used = [call.id for message in messages for call in message.calls]
        batch = check_batch(
            self.services, catalog, reply.calls, used, turn=self.step.path, strict=request.strict
        )
        await self._add_reply(replace(reply, calls=tuple(each.call for each in batch)))
        problems = [f"{each.call.name}: {each.problem}" for each in batch if each.problem is not None]
        if not problems:
            self.calls = [call_event(each.call, catalog, self.services.tools) for each in batch]
            waves = [[await self._action(each, catalog) for each in wave] for wave in in_waves(batch)]
            return {"kind": "actions", "waves": waves}
        for each in batch:
            text = _NOT_RUN if each.problem is None else each.problem[:_PROBLEM_CHARACTERS]
            self.added.append(
                Message(role="tool", content=text, call_id=each.call.id, name=each.call.name, is_error=True)
            )
        text = " ".join(problems)[:_PROBLEM_CHARACTERS]
        return {"kind": "bad_actions", "text": text, "refused": invalid_digests(batch)}

    async def _action(self, checked: Checked, catalog: Catalog) -> Action:
        call, stored = checked.call, None
        if len(text := json_text(call.arguments).encode()) > _INLINE_ARGUMENT_BYTES:
            # With sorted keys, equal arguments are one artifact, and a repetition shows in the reference.
            text = json.dumps(call.arguments, sort_keys=True, ensure_ascii=False).encode()
            stored = await self.artifacts.put(text, "application/json")
            call = call.model_copy(update={"arguments": None})
        return Action(
            call=call,
            arguments=stored,
            catalog=self.request.catalog if call.name in catalog.mcp else None,
            transcript=self.transcript,
            schema_digest=checked.schema_digest,
        )

    async def _add_reply(self, reply: ModelReply) -> None:
        message = Message(
            role="assistant",
            content=await by_reference(reply.text, self.artifacts),
            calls=reply.calls,
            vendor=reply.vendor and await by_reference(reply.vendor, self.artifacts),
        )
        self.added.append(message)


def _spent(reply: ModelReply) -> dict[str, Any]:
    return {"usage": reply.usage, "scripted": reply.scripted, "model": reply.model}


def _schema_error(text: str, schema: dict[str, Any]) -> str | None:
    try:
        value = json.loads(text)
        digest(value)
    except (ValueError, RecursionError):
        return "The answer is not valid JSON."
    problems = Schema.of_answer(schema).problems(value)
    return f"The answer does not fit its schema: {'; '.join(problems)}." if problems else None
