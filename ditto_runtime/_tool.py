"""The tool contract."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar, cast

from pydantic import JsonValue, ValidationError

from ._argument_encoding import encode
from ._artifacts import Stored
from ._errors import DittoError, explain_invalid
from ._inverse import InverseEffect
from ._messages import ToolSchema
from ._tool_context import ToolContext
from ._tool_output import ToolOutput
from ._values import adapter_for, digest, fnv_digest

InputT = TypeVar("InputT")
OutputT = TypeVar("OutputT")

Effect = Literal["read", "idempotent", "reconcilable", "once"]
"""What may be done about a call that was started and has no result.

`read` changes nothing and `idempotent` is deduplicated by its target, so both run again. `reconcilable` asks
the target what happened. `once` is never sent again.
"""


@dataclass(frozen=True)
class Applied:
    """The target has the effect. `result` is what the call would have returned."""

    result: object


@dataclass(frozen=True)
class Absent:
    """The target does not have the effect.

    Set `resend` only if the first request can no longer land, or the target deduplicates. Otherwise the outcome
    stays unknown.
    """

    resend: bool = False


@dataclass(frozen=True)
class Prepared:
    """One call's arguments, validated once, so that the values that are shown are those that run."""

    input: JsonValue
    shown: JsonValue
    """What the tool will see, with defaults filled in and secrets masked."""
    effective: JsonValue
    """Equal to `input` unless validation changed a value. It holds secrets, so it is only for comparing."""
    validated: Any = None


@dataclass(frozen=True)
class Redone:
    """The child tasks whose work the one that a call starts may repeat. See `Task.revises`."""

    tasks: tuple[str, ...]


class Tool(ABC):
    """A tool as a class. `@tool` makes one from a typed function."""

    name: str
    description: str
    effect: Effect = "once"
    timeout: float = 300
    """Seconds that one attempt may take."""
    attempts: int = 1
    """Up to 5. How often a call is tried when it times out or raises unexpectedly, as far as `effect` allows."""
    controller_only: bool = False
    """Only Graphs may call it. It reaches no model's catalog and passes no gate."""
    fresh: bool = False
    """For a `read` that authorizes or verifies: a re-run calls it again instead of reusing its result."""
    requires_approval: bool = False
    """Ask a person before each call that no grant covers."""
    hold_unknown: bool = False
    """If a call's outcome is unknown, its task waits until a person has resolved it."""
    local: bool = False
    """For a short tool that no gate applies to: the inline layout calls it as a local activity."""
    inverse_effect: InverseEffect | None = None
    """Set if the tool has `call_inverse`: what may be done about an undo that was started and has no result."""
    _starts_task: bool = False
    """Its output names a child task for the Loop to run. It finds `Redone` among its context's extensions."""

    @abstractmethod
    def schema(self) -> ToolSchema:
        """Describe the arguments, which are checked before each call."""

    @abstractmethod
    async def call(self, input: Any, context: ToolContext) -> ToolOutput:
        """Do the work. Cancellation can stop it at any await."""

    def validate(self, input: Any) -> None:  # noqa: B027 - optional for subclasses
        """Raise `ToolError` for arguments that fit the schema and are still wrong."""

    async def reconcile(self, input: Any, context: ToolContext) -> Applied | Absent | None:
        """Ask the target about `context.idempotency_key`. None means that it cannot tell."""
        return None

    async def call_inverse(self, input: Any, result: ToolOutput, context: ToolContext) -> ToolOutput:
        """Take back the call that had these arguments and this result."""
        raise NotImplementedError

    async def reconcile_inverse(
        self, input: Any, result: ToolOutput, context: ToolContext
    ) -> Applied | Absent | None:
        """Ask the target whether the undo happened."""
        return None

    def business_key(self, input: Any) -> str | None:
        """Name the effect, such as by an order ID, so that it happens once across all of a tenant's tasks."""
        return None

    def is_read_only(self) -> bool:
        return self.effect == "read"

    def is_concurrency_safe(self) -> bool:
        """Say whether calls may overlap other calls."""
        return False

    def is_safe_for_concurrent_execution(self, input: Any) -> bool:
        return self.is_concurrency_safe()

    def resource_key(self, input: Any) -> str | None:
        """Name what the call touches. Calls with one key run in the model's order."""
        return None

    def system_prompt(self) -> str | None:
        """Give text for the system prompt of an agent that has this tool."""
        return None

    def records_trajectory(self) -> bool:
        """Say whether a model's successful calls become memories."""
        return True

    def descriptor_digest(self) -> str:
        """Hash the name, description and schema with FNV-1a 64."""
        return fnv_digest(self._descriptor())

    def _descriptor_sha256(self) -> str:
        """Hash the same text with SHA-256, which resists a crafted collision."""
        return digest(self._descriptor())

    def _inverse_fault(self) -> str | None:
        """Say what is wrong with the inverse, if the tool declares one."""
        if type(self).call_inverse is Tool.call_inverse:
            return "it has no call_inverse"
        if self.inverse_effect == "reconcilable" and type(self).reconcile_inverse is Tool.reconcile_inverse:
            return "it is reconcilable, so it needs reconcile_inverse"
        return None

    def _canonical_arguments(self, input: Any) -> Any:
        """Give the arguments in a form in which two calls that mean the same are equal."""
        return input

    def _prepare(self, input: Any, earlier: JsonValue = None) -> Prepared:
        """Validate the arguments for one call. `earlier` is what a person was shown, whose values are kept."""
        return Prepared(input, input, input)

    def _descriptor(self) -> dict[str, Any]:
        return {"name": self.name, "description": self.description, "schema": self.schema().model_dump()}


class ToolContract(Generic[InputT, OutputT]):
    """A tool's name and types, so that a Graph can call it without importing its code.

    `sandboxed` sends its calls to the task queue that the operator set aside for untrusted code, if any.
    """

    def __init__(
        self, name: str, input: type[InputT], output: type[OutputT], *, sandboxed: bool = False
    ) -> None:
        self.name = name
        self.sandboxed = sandboxed
        self._types = input, output

    @property
    def input_type(self) -> type[InputT]:
        return self._types[0]

    @property
    def _output(self) -> Any:
        return self._types[1]

    def _encode(self, input: InputT) -> JsonValue:
        return encode(input)

    def _decode(self, output: ToolOutput) -> OutputT:
        kind = self._output
        if kind is ToolOutput or kind is str:
            return cast(OutputT, output.text_content() if kind is str else output)
        try:
            return cast(OutputT, adapter_for(kind).validate_json(output.text_content()))
        except ValidationError as error:
            raise DittoError(
                "INVALID_TOOL_OUTPUT",
                f"The result of {self.name} does not fit its return type: {explain_invalid(error)}. "
                "If an operator supplied it, resolve the receipt again with a result that fits.",
            ) from None

    def _refer(self, output: ToolOutput) -> Stored[OutputT]:
        generic: Any = Stored
        return cast(
            Stored[OutputT], generic[self._output].model_validate(output.payload, from_attributes=True)
        )
