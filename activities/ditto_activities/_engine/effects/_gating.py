"""Takes one call through a worker's gates, its tenant's grants and the answers that it has so far."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import JsonValue

from ditto_runtime import (
    Allow,
    Approval,
    Ask,
    Deny,
    DittoError,
    Gate,
    GateDecision,
    Modify,
    Tool,
    ToolCall,
    ToolContext,
    ToolError,
    digest,
)
from ditto_runtime._gates import Resolution, Verdict
from ditto_runtime._nodes import Step, ToolRequest
from ditto_runtime._values import fnv_digest

from .._services import Services
from ..stores._grants import Grant
from ._outputs import clip
from ._running import bounded

_GATE_SECONDS = 60
_SHOWN_BYTES = 8000
_REASON_CHARACTERS = 2000
_RANK: dict[Verdict, int] = {"allow": 0, "ask_allowed": 0, "allow_modified": 1}
_REFUSED = 2
_REFUSALS: dict[Verdict, str] = {
    "deny": "Denied",
    "ask_denied": "A person denied this call",
    "ask_unresolved": "This call needs approval, and nobody is there to give it",
    "ask_expired": "This call needs approval, and none came in time",
}


class MustAsk(Exception):
    """The call cannot go on until the workflow has an answer."""

    def __init__(self, approval: Approval) -> None:
        self.approval = approval


@dataclass
class Gating:
    """`decision` is the call's one record: the first of the highest rank, or None if no gate spoke."""

    services: Services
    step: Step
    request: ToolRequest
    tool: Tool
    context: ToolContext
    decision: GateDecision | None = None

    @property
    def gates(self) -> list[Gate]:
        gates = [] if self.tool.controller_only else list(self.services.gates)
        if self.tool.requires_approval:
            gates.append(Gate("requires_approval", lambda call, _: Ask(f"Run {call.name}?")))
        return gates

    async def admit(self, call: ToolCall, also: Sequence[Gate] = ()) -> JsonValue:
        """Return the arguments to run with. A refusal raises `ToolError`, and an open ask `MustAsk`.

        `also` are the engine's gates for this one call. They come last, and bind `controller_only` tools too.
        """
        self._original = call
        for gate in (*self.gates, *also):
            call = await self._pass(gate, call)
        return call.arguments

    def as_run(self, admitted: JsonValue) -> JsonValue:
        """Give what `admit` returned as the tool sees it. It equals the caller's own unless a value changed."""
        return admitted

    async def _pass(self, gate: Gate, call: ToolCall) -> ToolCall:
        try:
            ruling = await bounded(
                lambda: gate.evaluate(call.model_copy(deep=True), self.context), _GATE_SECONDS
            )
        except ToolError as error:
            ruling = Deny(f"gate {gate.name} failed: {error.message}")
        match ruling:
            case None:
                pass
            case Allow():
                self._record("allow", gate.name, "middleware", ruling.reason, ruling.matched_pattern)
            case Deny():
                self._record("deny", gate.name, "middleware", ruling.reason, ruling.matched_pattern)
            case Modify():
                self._record("allow_modified", gate.name, "middleware", ruling.reason, ruling.matched_pattern)
                self.services.tools.check(self.tool, ruling.arguments)
                return call.model_copy(update={"arguments": ruling.arguments})
            case Ask():
                await self._ask(gate, call, ruling)
            case _:
                raise DittoError(
                    "INVALID_GATE", f"Gate {gate.name} must return Allow, Deny, Modify, Ask or None."
                )
        return call

    async def _ask(self, gate: Gate, call: ToolCall, ask: Ask) -> None:
        # An answer is for these arguments to this tool. If either changes while the ask waits, it is asked anew.
        id = digest(
            [self.step.task, self.step.path, gate.name, self.tool._descriptor_sha256(), call.arguments]
        )[:12]
        grants = self.services.stores.grants(self.step.tenant)
        answer = next((each for each in self.request.resolutions if each.id == id), None)
        if answer is None:
            standing = [
                grant
                for grant in await grants.load(call.name)
                if grant.covers(call.name, call.arguments) and grant.fits(self.tool)
            ]
            if standing:
                grant = max(standing, key=lambda grant: grant.verdict == "Deny")
                verdict: Verdict = "allow" if grant.verdict == "Allow" else "deny"
                self._record(verdict, gate.name, "context", f"grant {grant.id}", ask.matched_pattern)
                return
            if self.request.interactive:
                raise MustAsk(await self._approval(id, call, ask))
            answer = Resolution(id=id, verdict="ask_unresolved")
        if answer.remember:
            scope = "this_tool" if answer.remember == "this_tool" else {"this_call": {"args": call.arguments}}
            allowed = answer.verdict == "ask_allowed"
            await grants.save(
                Grant.of(self.tool, "Allow" if allowed else "Deny", scope, _now_ms(), answer.reason)
            )
        source = "ask_resolver" if answer.verdict in ("ask_allowed", "ask_denied") else "engine"
        self._record(answer.verdict, gate.name, source, answer.reason, ask.matched_pattern)

    async def _approval(self, id: str, call: ToolCall, ask: Ask) -> Approval:
        shown = call.arguments
        if len(text := call.model_dump_json()) > _SHOWN_BYTES:
            shown = {
                "stored_call": (await self.context.artifacts.put(text)).sha256,
                "start": text[:_SHOWN_BYTES],
            }
        return Approval(
            id=id,
            tool=call.name,
            arguments=shown,
            prompt=clip(ask.prompt),
            expires_at=time.time() + ask.timeout,
        )

    def _record(
        self, verdict: Verdict, rule: str, source: Any, reason: str | None, pattern: str | None
    ) -> None:
        rank = _RANK.get(verdict, _REFUSED)
        reason, pattern = (text and clip(str(text), _REASON_CHARACTERS) for text in (reason, pattern))
        if self.decision is None or rank > _RANK.get(self.decision.verdict, _REFUSED):
            self.decision = GateDecision(
                tool=self._original.name,
                args_digest=fnv_digest(self._original.arguments),
                verdict=verdict,
                rule_id=rule,
                rule_source=source,
                matched_pattern=pattern,
                reason=reason,
                ts=_now_ms(),
            )
        if rank == _REFUSED:
            raise ToolError(_REFUSALS[verdict] + (f": {reason}" if reason else "."), kind="Permission")


def _now_ms() -> int:
    return time.time_ns() // 1_000_000
