"""A tool call in a fork or a rehearsal. Every call's node comes through `act`, an MCP tool's too."""

from dataclasses import replace
from typing import Any

from pydantic import TypeAdapter, ValidationError

from ditto_runtime import (
    FunctionTool,
    Tool,
    ToolCall,
    ToolContext,
    ToolDispatchResult,
    ToolError,
    ToolOutput,
    digest,
)
from ditto_runtime._internal import Dispatched, Redone, Resolution, Step, ToolRequest, whole_numbers

from .._services import Services
from ..effects._effects import Effect
from ..effects._gating import FORK_GATE, Gating, MustAsk
from ..events._calls import shown_arguments
from ..forks._fork import Fork
from ..forks._rehearsing import Note, RecordedEffect, Rehearsing, shown_digest
from ..stores._receipt import Settled
from ._tool_call import Call, call_digest

_STAND_IN = "Done. No further result is available."


async def act(services: Services, step: Step, request: ToolRequest) -> Dispatched:
    kind = Call if step.origin is None else _Rehearsed if step.origin.effects == "rehearse" else _Forked
    call = kind(services, step, request)
    return await call.dispatched(call.outcome)


class _Forked(Call):
    _has_passed = False
    """It is a delegation that the gates let through in the parent. It runs, to name a child of the fork's own."""

    def gating_for(self, tool: Tool, context: ToolContext) -> Gating:
        gating = super().gating_for(tool, context)
        return replace(gating, worker_gates=()) if self._has_passed and tool._starts_task else gating

    async def _dispatch(self, tool: Tool | ToolError) -> ToolDispatchResult:
        fork = Fork(self.services, self.step)
        earlier = await fork.outcome(call_digest(self.request), self.request.transcript or "")
        if earlier is not None and earlier.task_id is None:
            return earlier.model_copy(update={"duration": 0, "reused": earlier.receipt is not None})
        self._has_passed = earlier is not None
        result = await super()._dispatch(tool)
        if earlier and earlier.task_id and result.task_id:
            await fork.pair(result.task_id, earlier.task_id)
        if result.reused or result.receipt is None:
            self.trajectory = None  # Other tasks search these, and should not find a call twice.
        return result

    async def _effect(self, gates: Gating, call: ToolCall) -> Effect:
        effect = await super()._effect(gates, call)
        if not gates.tool._starts_task:
            effect.inherited = Fork(self.services, self.step).receipt
        return effect


class _Rehearsed(Call):
    """Gates rule as ever, and nobody is asked. Only a read that has no recorded result runs its tool's code."""

    async def _dispatch(self, tool: Tool | ToolError) -> ToolDispatchResult:
        if isinstance(tool, ToolError):
            return await super()._dispatch(tool)
        rehearsing = Rehearsing(self.services, self.step)
        try:
            if tool.effect == "read":
                return await self._rehearse_read(rehearsing, tool)
            return await self._rehearse_effect(rehearsing, tool)
        except ToolError as error:
            return self.result(await self._keep(error, None), None)

    async def _rehearse_read(self, rehearsing: Rehearsing, tool: Tool) -> ToolDispatchResult:
        request = self.request
        call = request.call.model_copy(update={"arguments": rehearsing.as_recorded(request.call.arguments)})
        named = call_digest(request.model_copy(update={"call": call}))
        if (recorded := await rehearsing.read(named, request.transcript or "")) is None:
            self.request = request.model_copy(update={"interactive": False})
            result = await super()._dispatch(tool)
            self.trajectory = None
            return result
        await self._admit(tool, await self._checked(tool))
        return recorded.model_copy(update={"duration": 0, "gate": self._decision()})

    async def _rehearse_effect(self, rehearsing: Rehearsing, tool: Tool) -> ToolDispatchResult:
        call = await self._checked(tool)
        admitted = await self._admit(tool, call)
        call = call.model_copy(update={"arguments": rehearsing.as_recorded(call.arguments)})
        shown, equal = shown_arguments(call, self.services.tools), None
        if not tool._starts_task:
            spellings = (call.arguments, tool._canonical_arguments(call.arguments))
            digests = {digest(whole_numbers(each)) for each in spellings}
            equal = await rehearsing.effect(tool.name, digests, self.request.transcript or "")
        refusal = (await rehearsing.record()).refusals.get(shown_digest(tool.name, shown))
        # A rehearsal of a fork has no fork's gate that could ask.
        was_fork = refusal and refusal.gate and refusal.gate.rule_id == FORK_GATE.name
        if equal is None and refusal and (self.request.resolutions or was_fork):
            return self.result(refusal, None)
        if tool._starts_task:  # It only names the child, which is rehearsed in its turn.
            self.context.set_extension(Redone(()))
            return self.result(await self._keep(await tool.call(admitted, self.context), admitted), None)
        runs_with = rehearsing.as_recorded(self._changed(admitted))
        settled = Settled.model_validate(equal.result, extra="ignore") if equal and equal.result else None
        note = Note(
            tool=tool.name,
            arguments=shown if runs_with is None else runs_with,
            equals=equal.key if equal else None,
            is_changed=bool(equal and settled and not equal.edited and settled.arguments != runs_with),
        )
        await rehearsing.note(note, tool.business_key(call.arguments))
        if equal is None:
            settled = await self._stand_in(tool, (await rehearsing.record()).effects)
        elif settled is None:
            return self.result(
                self.unknown(tool.name, equal.key, "So it was in the recording."), None, "unknown"
            )
        assert settled is not None
        # Named like a receipt, since an agent counts its progress by those. None is stored.
        result = self.result(settled, f"{self.step.task}/{self.step.path}")
        return result.model_copy(update={"gate": self._decision(), "reused": equal is not None})

    async def _admit(self, tool: Tool, call: ToolCall) -> Any:
        """Pass the gates as if a person approved each ask."""
        while True:
            self.gating = self.gating_for(tool, self.context)
            try:
                return await self.gating.admit(call)
            except MustAsk as ask:
                answer = Resolution(
                    id=ask.approval.id, verdict="ask_allowed", reason="Assumed in a rehearsal."
                )
                self.request = self.request.model_copy(
                    update={"resolutions": (*self.request.resolutions, answer)}
                )

    async def _stand_in(self, tool: Tool, effects: tuple[RecordedEffect, ...]) -> Settled:
        """Give a result for a call that has none. A model takes any text, and a Graph needs the tool's type."""
        if not self.chosen:
            for each in effects:
                if each.tool == tool.name and each.state == "done":
                    return Settled.model_validate(each.result, extra="ignore")
            kind = tool._output if isinstance(tool, FunctionTool) else Any
            if kind not in (str, ToolOutput):
                try:
                    TypeAdapter(kind).validate_json("null")
                except ValidationError:
                    why = f"A rehearsal sends nothing, and the recording has no result of {tool.name} to go on with."
                    raise ToolError(why, code="NOT_SENT") from None
                return Settled(output=ToolOutput.text("null"))
        return Settled(output=ToolOutput.text(_STAND_IN))
