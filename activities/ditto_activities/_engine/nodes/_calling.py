"""What a tool's call and an undo share: the tool's context, the waits for a person, and the form of an outcome."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import JsonValue

from ditto_runtime import (
    Approval,
    AskEvent,
    DittoError,
    Tool,
    ToolCall,
    ToolContext,
    ToolDispatchResult,
    ToolOutput,
    digest,
)
from ditto_runtime._internal import Dispatched, Step, ToolRequest

from .._attempts import Attempt
from .._scratch import remove
from .._services import Services
from ..effects._effects import Effect
from ..effects._gating import Gating, MustAsk
from ..effects._keys import idempotency_key, resolve_command
from ..effects._outputs import Outputs, clip
from ..effects._stamps import stamp
from ..effects._undo import Undo
from ..stores._receipt import Receipt, Settled

_YEAR_SECONDS = 366 * 24 * 3600


class _Held(Exception):
    def __init__(self, key: str) -> None:
        self.key = key


class Calling:
    """One attempt at a node that runs a tool's code."""

    def __init__(self, services: Services, step: Step, request: ToolRequest) -> None:
        self.services, self.step, self.request = services, step, request
        self.attempt, self.receipts = Attempt.current(), services.stores.receipts(step.tenant)
        self.artifacts = services.stores.artifacts(step.tenant)
        self.outputs = Outputs(self.artifacts, request.allow is not None, request.by_reference)
        self.stored: Receipt | None = None
        """The receipt as this attempt has just stored it, which spares reading it again."""
        self._started = time.monotonic()
        self._temp_dir: Path | None = None

    async def dispatched(self, outcome: Callable[[], Awaitable[ToolDispatchResult]]) -> Dispatched:
        """Give the outcome, or what a person must do first."""
        services, step = self.services, self.step
        try:
            # While it is held nothing is sent again, since a target remembers its keys only for so long.
            if (
                (held := self.request.held)
                and (receipt := await self.receipts.get(held))
                and not receipt.result
            ):
                raise _Held(held)
            result = await outcome()
            return Dispatched(result=result, stamp=await self._stamp(result.receipt))
        except _Held as hold:
            return Dispatched(approval=self._wait_for(hold.key), stamp=await self._stamp(hold.key))
        except MustAsk as ask:
            await services.events.record(step, AskEvent(approval=ask.approval, call_id=self.request.call.id))
            run = str(self.attempt.info.workflow_run_id)
            await services.notifier.ask(step.tenant, step.task, ask.approval, run)
            return Dispatched(approval=ask.approval)
        finally:
            if self._temp_dir is not None:
                await asyncio.to_thread(remove, self._temp_dir)

    def hold(self, tool: Tool, key: str | None) -> None:
        """Make the workflow wait for the unknown receipt `key` to be resolved, if that is the tool's choice."""
        if tool.hold_unknown and key is not None and self.step.revision >= 3:
            raise _Held(key)

    def context_for(self, step: Step) -> ToolContext:
        services = self.services
        return ToolContext(
            tenant=step.tenant,
            task_id=step.task,
            artifacts=self.artifacts,
            make_temp_dir=self._make_temp_dir,
            idempotency_key=idempotency_key(step.tenant, f"{step.task}/{step.path}"),
            cwd=services.settings.workspace,
            is_non_interactive=not self.request.interactive,
            user_context=self.request.user_context,
            extensions={type(value): value for value in (services, step, *services.extensions)},
        )

    def gating_for(self, tool: Tool, context: ToolContext) -> Gating:
        services = self.services
        return Gating(services.stores, services.tools, services.gates, self.step, self.request, tool, context)

    def effect(
        self,
        step: Step,
        gates: Gating,
        arguments: JsonValue,
        admit: Callable[[bool], Awaitable[JsonValue]],
        keep: Callable[[object, JsonValue], Awaitable[Settled]],
    ) -> Effect:
        """Every call and every undo that goes out is made here."""
        if self.step.origin and self.step.origin.effects == "rehearse":
            raise DittoError("NOT_SENT", f"A rehearsal sends nothing, so {gates.tool.name} was not called.")
        return Effect(
            self.receipts,
            step,
            self.attempt,
            self.services.background,
            gates.tool,
            arguments,
            gates.context,
            admit,
            keep,
            gated=bool(gates.gates),
            approvals=lambda: gates.approvals,
            drain_seconds=self.services.drain_seconds,
            on_unknown=partial(self.services.notifier.unknown, step.tenant),
        )

    def undo(self, tool: Tool) -> Undo:
        whole = Outputs(self.artifacts, chosen=False, referred=False)

        def effect_of(called: Tool, receipt: Receipt) -> Effect:
            key, _, node = receipt.step.rpartition("/")
            step = Step(tenant=self.step.tenant, task=receipt.task, key=key, node=node, store=self.step.store)
            gates = self.gating_for(called, self.context_for(step))
            call = ToolCall(id=self.request.call.id, name=called.name, arguments=receipt.arguments)

            async def keep(returned: object, _: JsonValue) -> Settled:
                return (await whole.keep(returned)).model_copy(update={"gate": gates.decision})

            return self.effect(step, gates, receipt.arguments, lambda _: gates.admit(call), keep)

        return Undo(self.receipts, tool, effect_of, whole.present)

    def unknown(self, tool: str, key: str | None, why: str) -> Settled:
        text = (
            f"It is not known whether this call to {tool} took effect. {clip(why, 1000)} "
            f"It will not happen twice. An operator can settle it with: {resolve_command(self.step.tenant, key or '')}"
        )
        return Settled(output=ToolOutput.error(text), code="OUTCOME_UNKNOWN")

    def result(self, settled: Settled, receipt: str | None, status: Any = None) -> ToolDispatchResult:
        return ToolDispatchResult(
            tool_call_id=self.request.call.id,
            resolved_tool_name=self.request.call.name,
            status=status or ("failed" if settled.code else "success"),
            output=settled.output,
            code=settled.code,
            duration=round(time.monotonic() - self._started, 3),
            receipt=receipt,
            gate=settled.gate,
            arguments=settled.arguments,
            task_id=settled.task_id,
        )

    async def _stamp(self, key: str | None) -> dict[str, JsonValue] | None:
        if key is None:
            return None
        receipt = self.stored if self.stored and self.stored.key == key else await self.receipts.get(key)
        if receipt is None:
            return None
        return await stamp(
            receipt, self.step, self.request, self.artifacts, is_local=self.attempt.info.is_local
        )

    def _wait_for(self, key: str) -> Approval:
        return Approval(
            id=digest([self.step.task, self.step.path, key])[:12],
            tool=self.request.call.name,
            arguments=None,
            prompt=f"Its outcome is unknown. Check the target, then run: {resolve_command(self.step.tenant, key)}",
            expires_at=time.time() + _YEAR_SECONDS,  # It never lapses. The workflow sets when it looks again.
            receipt=key,
        )

    def _make_temp_dir(self) -> Path:
        self._temp_dir = self._temp_dir or self.services.scratch.make()
        return self._temp_dir
