"""Works out the receipt that a call in history must have had."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from ditto_runtime import Artifact, DittoError, Tool, ToolDispatchResult, ToolError, digest
from ditto_runtime._internal import Step, ToolRequest, nodes, whole_numbers

from ..effects._keys import shared_key
from ..effects._stamps import given_arguments, implied, read_json
from ..stores._bundle import Stores
from ..stores._receipt import UNDO, Receipt, Settled
from ._recorded_calls import RecordedCall

_REBUILT = "Rebuilt from history."
_CUT_OFF = (
    "Rebuilt from history, which shows that the call began and not how it ended. A gate may have changed it."
)
_STATES = {"success": "done", "unknown": "unknown"}


class Name(NamedTuple):
    tenant: str
    store: str
    key: str


class NeedsTool(Exception):
    """Only the tool's code can say what the receipt was."""


@dataclass(frozen=True)
class RecordedReceipt:
    """History's word on one receipt. `tool` is its call's, if that is loaded."""

    call: RecordedCall
    tool: Tool | None

    @property
    def outcome(self) -> ToolDispatchResult | None:
        return self.call.dispatched.result if self.call.dispatched else None

    @property
    def state(self) -> str:
        if self.outcome is None:
            return "unknown"
        # A call can also fail without touching the receipt that it names.
        failed = "failed" if self._stamp.get("state", "done" if self._stamp else "failed") == "failed" else ""
        return _STATES.get(self.outcome.status, failed)

    @property
    def fields(self) -> dict[str, Any]:
        call = self.call
        return (implied(call.step, call.request) if call.step and call.request else {}) | self._stamp

    @property
    def sent_at(self) -> float:
        return float(self._stamp.get("sent_at") or self.call.began)

    @property
    def _stamp(self) -> dict[str, Any]:
        return (self.call.dispatched.stamp if self.call.dispatched else None) or {}

    async def name(self, stores: Stores) -> Name | None:
        """None means that the call had no receipt."""
        dispatched, fields = self.call.dispatched, self.fields
        if dispatched is None:
            is_ours = fields["store"] == stores.id
            key = await self._wanted_key(stores) if is_ours else None
        elif not self._stamp and (self.call.step is None or self.call.step.revision > 1):
            key = None
        else:
            waiting = dispatched.approval.receipt if dispatched.approval else None
            key = dispatched.result.receipt if dispatched.result else waiting
        return Name(fields["tenant"], fields["store"], key) if key and self.state else None

    async def receipt(self, stores: Stores, name: Name) -> Receipt:
        fields, outcome = self.fields | {"key": name.key, "state": self.state}, self.outcome
        try:
            fields["arguments"] = await self._arguments(stores, name.tenant)
        except DittoError as error:
            if error.code != "ARTIFACT_NOT_FOUND" or not self._stamp:
                raise
            fields["arguments"] = None
        if not self._stamp:
            fields |= self._identity(name.key, fields["arguments"])
            if outcome and outcome.gate and outcome.gate.verdict == "allow_modified":
                fields["arguments"] = None
        if self.call.dispatched is None or fields["arguments"] is None:
            fields["effect"] = "once"  # A resend must repeat the first request, which is not known.
        if outcome and self.state != "unknown":
            fields["result"] = Settled(
                output=outcome.output,
                code=outcome.code,
                gate=outcome.gate,
                arguments=outcome.arguments,
                task_id=outcome.task_id,
            )
        # After a success the caller has been told, whatever the stamp says.
        fields["doubted"] = self.state == "unknown"
        fields["created_at"] = fields["sent_at"] = self.sent_at
        return Receipt.model_validate(fields | {"note": _REBUILT if self.call.dispatched else _CUT_OFF})

    async def _arguments(self, stores: Stores, tenant: str) -> Any:
        if sent := self._stamp.get("sent"):
            return await read_json(Artifact.model_validate(sent), stores.artifacts(tenant))
        if "arguments" in self._stamp:
            return self._stamp["arguments"]
        return await given_arguments(self._input[1], stores.artifacts(tenant))

    async def _wanted_key(self, stores: Stores) -> str | None:
        step, request = self._input
        if isinstance(request, nodes.UndoRequest):
            return UNDO + request.receipt
        refused = any(each.verdict != "ask_allowed" for each in request.resolutions)
        if refused or request.saved_only or request.held:
            return None
        business = None
        if not isinstance(request, nodes.InvokeRequest):
            if (tool := self._loaded).effect == "read":
                return None
            try:
                business = tool.business_key(await self._arguments(stores, step.tenant))
            except ToolError:  # The arguments are invalid, so it was not sent.
                return None
        return f"{step.task}/{step.path}" if business is None else shared_key(self._loaded, business)

    def _identity(self, key: str, arguments: Any) -> dict[str, Any]:
        """Give what a stamp would have said. The first release left none, and nor does a call that is cut off."""
        step, request = self._input
        if isinstance(request, nodes.UndoRequest):
            undone = {"step": UNDO + step.path, "tool": f"{request.call.name}.undo"}
            return undone | {"effect": "once", "arguments_digest": digest(request.receipt)}
        effect, canonical = "once", arguments
        if not isinstance(request, nodes.InvokeRequest):
            effect, canonical = self._loaded.effect, self._loaded._canonical_arguments(arguments)
        # An equal call is answered by the receipt of the step that sent it.
        path = key.removeprefix(f"{step.task}/") if key.startswith(f"{step.task}/") else step.path
        return {"step": path, "effect": effect, "arguments_digest": digest(whole_numbers(canonical))}

    @property
    def _input(self) -> tuple[Step, ToolRequest]:
        assert self.call.step is not None and self.call.request is not None
        return self.call.step, self.call.request

    @property
    def _loaded(self) -> Tool:
        if self.tool is None:
            raise NeedsTool(self._input[1].call.name)
        return self.tool
