"""One tool call, from the request to the outcome that the workflow sees."""

import json
import logging
import time
from typing import Any

from pydantic import JsonValue

from ditto_runtime import (
    Ask,
    DittoError,
    Gate,
    GateDecision,
    MemoryDraft,
    MemoryRecord,
    ResultEvent,
    Tool,
    ToolCall,
    ToolDispatchResult,
    ToolError,
    ToolOutput,
    digest,
)
from ditto_runtime._internal import Step, ToolRequest, disk_full, json_text, nodes

from .._services import Services
from ..effects._effects import Effect, OutcomeUnknown
from ..effects._gating import Gating
from ..effects._outputs import clip
from ..effects._redone import redone_tasks
from ..effects._registry import schema_digest
from ..effects._running import StillRunning, ToolCrash, bounded, crash, says_nothing_changed
from ..effects._stamps import given_arguments
from ..effects._superseding import Editions
from ..events._calls import shown_arguments
from ..events._outcomes import CallFacts, note_outcome
from ..events._publisher import entry_for
from ..stores._memos import Memos
from ..stores._receipts import Settled
from ._calling import Calling

_TRAJECTORY_CHARACTERS = 500
_ARGUMENT_CHARACTERS = 4000
_REPEAT = Gate(
    "repeated_effect",
    lambda call, _: Ask(
        f"An earlier revision or a fork already made this call to {call.name}. Run it again?"
    ),
)

_log = logging.getLogger("ditto.tools")


def call_digest(request: ToolRequest) -> str:
    asked = request.model_dump_json(include={"call": {"name", "arguments"}, "arguments": {"sha256"}})
    return digest(json.loads(asked))[:32]


async def _saved_outcome(record: MemoryRecord) -> list[ToolDispatchResult]:
    return [ToolDispatchResult.model_validate(record.content)]


def _is_bookkeeping(tool: Tool | ToolError) -> bool:
    """The bundled Loops keep their own records through such tools, which a transcript leaves out."""
    return isinstance(tool, Tool) and tool.name.startswith("ditto_") and tool.effect == "read" and tool.fresh


class Call(Calling):
    def __init__(self, services: Services, step: Step, request: ToolRequest) -> None:
        super().__init__(services, step, request)
        self.chosen = request.allow is not None
        self.context = self.context_for(step)
        self.arguments: JsonValue = None
        self.gating: Gating | None = None
        self.trajectory: MemoryDraft | None = None

    async def outcome(self) -> ToolDispatchResult:
        """Give what this step was told before, or else dispatch.

        A model's call is remembered whatever its outcome. If a re-run showed the model something else, it would
        choose anew, and could ask for an earlier effect under a later step. Only an undo or a resolution supersedes it.
        """
        request, memos = self.request, Memos(self.services.stores.memory, self.step)
        found: Tool | ToolError
        try:
            found = self.services.tools.find(request.call.name, request.allow)
        except ToolError as error:
            found = error
        remembers = self.chosen or (isinstance(found, Tool) and found.effect == "read" and not found.fresh)
        if not isinstance(found, Tool) or found.effect != "read":
            await self.services.stores._used_keys.require_new(self.step)
        # Another transcript's call must reach the receipts, which record whom they have answered.
        name = "/".join(filter(None, ("call", self.step.path, call_digest(request), request.transcript)))
        record = None
        if remembers:
            # One that only goes through what was saved can make no call anew.
            name, record = await Editions(memos, self.receipts).find(
                name,
                None if request.saved_only else _saved_outcome,
                (request.transcript or "", request.call.id),
            )
        if record is None:
            if request.saved_only:
                raise DittoError("NOT_SAVED", f"No earlier run finished {self.step.path}.")
            if isinstance(found, ToolError):
                self._hand_on_if_lacking()
            started = time.time()
            result = await self._dispatch(found)
            if not remembers or (result.is_error and not self.chosen):
                if not _is_bookkeeping(found):
                    await note_outcome(memos, result, self._facts(started))
                return await self._present(result)
            saved = result.model_dump(mode="json", exclude_defaults=True)
            is_news = self.chosen and result.task_id is None  # A sub-agent's result is yet to come.
            events = entry_for(self.step, ResultEvent(result=result)) if is_news else []
            facts = self._facts(started)
            record = await memos.put(name, saved, metadata=facts, note=self.trajectory, events=events)
            if events:
                self.services.events.saved(self.step)
        return await self._present(ToolDispatchResult.model_validate(record.content))

    def _facts(self, started: float) -> dict[str, JsonValue]:
        call = self.request.call
        if self.arguments is not None:  # Long ones have been read from the store.
            call = call.model_copy(update={"arguments": self.arguments})
        shown = shown_arguments(call, self.services.tools, self.gating._prepared if self.gating else None)
        return CallFacts.of(self.step, started, shown)

    def _hand_on_if_lacking(self) -> None:
        """What is missing on this worker alone is no outcome. Saved, it would skip the effect for good."""
        name, tools = self.request.call.name, self.services.tools
        if self.request.allow is not None and name not in self.request.allow:
            return
        if not tools.has(name) and not isinstance(self.request, nodes.InvokeRequest):
            raise DittoError("TOOL_NOT_FOUND", tools.lacks(name).message)
        if not tools.is_controller_only(name):
            self.attempt.hand_on(f"This worker may not run the tool {name}.")

    async def _dispatch(self, tool: Tool | ToolError) -> ToolDispatchResult:
        effect = status = None
        try:
            if isinstance(tool, ToolError):
                raise tool
            if _is_bookkeeping(tool) and tool.controller_only:  # Its own types check what the engine wrote.
                arguments = await given_arguments(self.request, self.artifacts)
                return self.result(await self._read(tool, arguments), None)
            await self.attempt.require_wanted()
            call = await self._checked(tool)
            self.gating = gates = self.gating_for(tool, self.context)
            if gates.gates:
                self.attempt.require_activity()
            if tool.effect == "read":
                settled = await self._read(tool, await gates.admit(call))
            else:
                effect = await self._effect(gates, call)
                settled = await effect.perform()
                self.stored = effect.stored
            if self.chosen and not settled.code and tool.records_trajectory():
                await self._draft_trajectory(call, settled.output)
        except ToolError as error:
            settled = await self._keep(error, None)
            status = "timeout" if error.kind == "Timeout" else None
        except OutcomeUnknown as unknown:
            assert effect is not None
            self.hold(effect.tool, effect.key)
            settled, status = self.unknown(effect.tool.name, effect.key, str(unknown)), "unknown"
        result = self.result(settled, effect.key if effect else None, status)
        reused = effect is not None and effect.reused
        return result.model_copy(update={"gate": self._decision() or settled.gate, "reused": reused})

    async def _effect(self, gates: Gating, call: ToolCall) -> Effect:
        tool, transcript = gates.tool, self.request.transcript or ""
        if tool._starts_task:
            self.context.set_extension(await redone_tasks(self.receipts, self.step, tool.name, transcript))
        effect = self.effect(
            self.step,
            gates,
            call.arguments,
            lambda repeats: gates.admit(call, [_REPEAT] if repeats else []),
            self._keep,
        )
        effect.transcript = transcript
        if tool.inverse_effect is not None:
            effect.finish_undo = lambda receipt: self.undo(tool).perform(receipt.key)
        return effect

    async def _checked(self, tool: Tool) -> ToolCall:
        call, arguments = self.request.call, await given_arguments(self.request, self.artifacts)
        try:
            self.services.tools.check(tool, arguments)
            tool.business_key(arguments)
            tool._canonical_arguments(arguments)
        except ToolError:
            if self.request.schema_digest not in (None, schema_digest(tool.schema())):
                self.attempt.hand_on(
                    f"This worker has another version of the tool {tool.name} than the model was offered."
                )
            raise
        except DittoError:
            raise
        except Exception as error:
            raise crash(error) from None
        self.arguments = arguments
        return call.model_copy(update={"arguments": arguments})

    async def _read(self, tool: Tool, arguments: Any) -> Settled:
        seconds, retry = self.attempt.timeout(tool.timeout), self.attempt.may_retry(tool.attempts)
        try:
            returned = await bounded(lambda: tool.call(arguments, self.context), seconds, before_retry=retry)
            return await self._keep(returned, arguments)
        except ToolError as error:
            if isinstance(error, ToolCrash) and not self.chosen and (full := disk_full(error.__context__)):
                raise full from None
            if says_nothing_changed(error) or not retry or isinstance(error, StillRunning):
                raise
            raise DittoError(error.code, clip(error.message), retryable=True) from None

    def _decision(self) -> GateDecision | None:
        return self.gating.decision if self.gating else None

    async def _keep(self, returned: object, admitted: JsonValue) -> Settled:
        """`admitted` is None if the tool did not run."""
        settled = await self.outputs.keep(returned)
        return settled.model_copy(update={"gate": self._decision(), "arguments": self._changed(admitted)})

    def _changed(self, admitted: JsonValue) -> JsonValue:
        if self.gating is None or admitted is None or (ran := self.gating.as_run(admitted)) == self.arguments:
            return None
        text = json_text(ran)
        return ran if len(text) <= _ARGUMENT_CHARACTERS else f"{text[:_ARGUMENT_CHARACTERS]}... (cut)"

    async def _present(self, result: ToolDispatchResult) -> ToolDispatchResult:
        output = await self.outputs.present(result.output)
        return result.model_copy(update={"output": output, "tool_call_id": self.request.call.id})

    async def _draft_trajectory(self, call: ToolCall, output: ToolOutput) -> None:
        try:
            result = await self.outputs.start_of(output, _TRAJECTORY_CHARACTERS)
            content = {"name": call.name, "input": json_text(call.arguments), "result": result}
            self.trajectory = MemoryDraft(
                key=f"ditto/{self.step.task}/trajectory/{self.step.path}",
                content={name: text[:_TRAJECTORY_CHARACTERS] for name, text in content.items()},
                metadata={"kind": "trajectory", "task": self.step.task},
            )
        except DittoError as error:
            _log.warning("A call to %s was not recorded in Memory: %s", call.name, error.message)
