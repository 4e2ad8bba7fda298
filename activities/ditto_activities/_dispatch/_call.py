"""One tool call, from the request to the outcome that the workflow sees."""

import asyncio
import json
import logging
import shutil
import time
from pathlib import Path
from typing import Any

from temporalio import activity

from ditto_runtime import (
    Artifact,
    DittoError,
    MemoryDraft,
    Tool,
    ToolCall,
    ToolContext,
    ToolDispatchResult,
    ToolError,
    ToolOutput,
    digest,
)
from ditto_runtime._nodes import PAYLOAD_LIMIT, Step, ToolRequest
from ditto_runtime._tool_output import Dispatched, json_text

from .._memos import Memos
from .._parts import INLINE_BYTES, by_reference, read_text
from .._services import Services
from .._stores._receipts import Settled
from ._effects import Effect, OutcomeUnknown, idempotency_key
from ._gating import Gating, MustAsk
from ._running import bounded, crash, says_nothing_changed

_SPILLED = "text/plain; spilled=1"
"""Marks text that the engine, and not the tool, moved to the artifact store."""
_ERROR_CHARACTERS = 8000
_TRAJECTORY_CHARACTERS = 500

_log = logging.getLogger("ditto.tools")


async def act(services: Services, step: Step, request: ToolRequest) -> Dispatched:
    call = _Call(services, step, request)
    try:
        return Dispatched(result=await call.outcome())
    except MustAsk as ask:
        return Dispatched(approval=ask.approval)
    finally:
        if call.temp_dir is not None:
            await asyncio.to_thread(shutil.rmtree, call.temp_dir, ignore_errors=True)


class _Call:
    def __init__(self, services: Services, step: Step, request: ToolRequest) -> None:
        self.services, self.step, self.request = services, step, request
        self.chosen = request.allow is not None
        self.temp_dir: Path | None = None
        self.context = ToolContext(
            tenant=step.tenant,
            task_id=step.task,
            artifacts=services.stores.artifacts(step.tenant),
            make_temp_dir=self._make_temp_dir,
            idempotency_key=idempotency_key(step.tenant, f"{step.task}/{step.path}"),
            cwd=services.settings.workspace,
            is_non_interactive=not request.interactive,
            user_context=request.user_context,
            extensions={type(value): value for value in (services, *services.extensions)},
        )

    async def outcome(self) -> ToolDispatchResult:
        """Give what this step was told before, or else dispatch.

        A model's call is remembered whatever its outcome. If a re-run showed the model something else, it would
        choose anew, and could ask for an earlier effect under a later step.
        """
        request, memos = self.request, Memos(self.services.stores.memory, self.step)
        found: Tool | ToolError
        try:
            found = self.services.tools.find(request.call.name, request.allow)
        except ToolError as error:
            found = error
        remembers = self.chosen or (isinstance(found, Tool) and found.effect == "read" and not found.fresh)
        asked = request.model_dump_json(include={"call": {"name", "arguments"}, "arguments": {"sha256"}})
        name = f"call/{self.step.path}/{digest(json.loads(asked))[:32]}"
        record = await memos.get(name) if remembers else None
        if record is None:
            result = await self._dispatch(found)
            if not remembers or (result.is_error and not self.chosen):
                return await self._present(result)
            record = await memos.put(name, result.model_dump(mode="json", exclude_defaults=True))
        return await self._present(ToolDispatchResult.model_validate(record.content))

    async def _dispatch(self, tool: Tool | ToolError) -> ToolDispatchResult:
        started = time.monotonic()
        gating = effect = None
        status: Any = None
        try:
            if isinstance(tool, ToolError):
                raise tool
            call = await self._checked(tool)
            gating = gates = Gating(self.services, self.step, self.request, tool, self.context)
            if tool.effect == "read":
                settled = await self._read(tool, await gates.admit(call))
            else:
                receipts = self.services.stores.receipts(self.step.tenant)
                effect = Effect(
                    receipts,
                    self.step,
                    tool,
                    call.arguments,
                    self.context,
                    lambda: gates.admit(call),
                    self._keep,
                )
                settled = await effect.perform()
            if self.chosen and not settled.code and tool.records_trajectory():
                await self._record_trajectory(call, settled.output)
        except ToolError as error:
            settled = await self._keep(error)
            status = "timeout" if error.kind == "Timeout" else None
        except OutcomeUnknown as unknown:
            assert effect is not None
            text = (
                f"It is not known whether this call to {effect.tool.name} took effect. {unknown} It will not happen "
                f"twice. An operator can settle it with: dittoctl resolve {effect.key}"
            )
            settled, status = Settled(output=ToolOutput.error(text), code="OUTCOME_UNKNOWN"), "unknown"
        return ToolDispatchResult(
            tool_call_id=self.request.call.id,
            resolved_tool_name=self.request.call.name,
            status=status or ("failed" if settled.code else "success"),
            output=settled.output,
            code=settled.code,
            duration=round(time.monotonic() - started, 3),
            receipt=effect and effect.key,
            gate=gating and gating.decision,
        )

    async def _checked(self, tool: Tool) -> ToolCall:
        call, stored = self.request.call, self.request.arguments
        arguments = json.loads(await self.context.artifacts.get(stored)) if stored else call.arguments
        arguments = {} if arguments is None else arguments
        try:
            self.services.tools.check(tool, arguments)
            tool.business_key(arguments)
        except (ToolError, DittoError):
            raise
        except Exception as error:
            raise crash(error) from None
        return call.model_copy(update={"arguments": arguments})

    async def _read(self, tool: Tool, arguments: Any) -> Settled:
        try:
            return await self._keep(await bounded(lambda: tool.call(arguments, self.context), tool.timeout))
        except ToolError as error:
            if says_nothing_changed(error) or activity.info().attempt >= tool.attempts:
                raise
            raise DittoError(error.code, error.message, retryable=True) from None

    async def _keep(self, returned: object) -> Settled:
        """Make what a tool gave back small enough to store."""
        if isinstance(returned, ToolError):
            text = returned.message[:_ERROR_CHARACTERS].encode(errors="replace").decode()
            return Settled(output=ToolOutput.error(text), code=returned.code[:64])
        if not isinstance(returned, ToolOutput):
            try:
                returned = ToolOutput.text(returned if isinstance(returned, str) else json_text(returned))
            except (ValueError, TypeError, RecursionError) as error:
                raise crash(
                    ValueError(f"the tool ran, but its result cannot be written as JSON ({error})")
                ) from None
        small = self.chosen or self.request.by_reference
        output = await self._spill(returned, INLINE_BYTES if small else PAYLOAD_LIMIT // 16)
        return Settled(output=output, code="TOOL_FAILED" if output.is_error else None)

    async def _spill(self, output: ToolOutput, limit: int) -> ToolOutput:
        share = limit // max(len(output.parts), 1)
        parts = [await by_reference(part, self.context.artifacts, share, _SPILLED) for part in output.parts]
        return output.with_payload(tuple(parts) if isinstance(output.payload, tuple) else parts[0])

    async def _present(self, result: ToolDispatchResult) -> ToolDispatchResult:
        """Give the output in the form that was asked for, whichever form was stored."""
        output, artifacts = result.output, self.context.artifacts
        if self.chosen:
            output = await self._spill(output, INLINE_BYTES)
        elif self.request.by_reference and not result.is_error:
            if not isinstance(output.payload, Artifact):
                text = "\n".join([await read_text(part, artifacts) for part in output.parts])
                output = output.with_payload(await artifacts.put(text))
            output = output.with_payload(output.parts[0].model_copy(update={"media_type": "text/plain"}))  # type: ignore[union-attr]
        else:
            parts = [
                await read_text(part, artifacts) if getattr(part, "media_type", "") == _SPILLED else part
                for part in output.parts
            ]
            output = output.with_payload(tuple(parts) if isinstance(output.payload, tuple) else parts[0])
        return result.model_copy(update={"output": output, "tool_call_id": self.request.call.id})

    async def _record_trajectory(self, call: ToolCall, output: ToolOutput) -> None:
        try:
            texts = [part for part in output.parts if isinstance(part, str) or part.media_type == _SPILLED]
            result = await read_text(texts[0], self.context.artifacts) if texts else ""
            content = {"name": call.name, "input": json_text(call.arguments), "result": result}
            draft = MemoryDraft(
                key=f"ditto/{self.step.task}/trajectory/{self.step.path}",
                content={name: text[:_TRAJECTORY_CHARACTERS] for name, text in content.items()},
                metadata={"kind": "trajectory", "task": self.step.task},
            )
            await self.services.stores.memory.write(self.step.tenant, [draft])
        except DittoError as error:
            _log.warning("A call to %s was not recorded in Memory: %s", call.name, error.message)

    def _make_temp_dir(self) -> Path:
        self.temp_dir = self.temp_dir or self.services.scratch.make()
        return self.temp_dir
