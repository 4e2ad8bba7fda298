"""`@tool`: a tool from a typed function."""

import inspect
from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import Any, Protocol, TypedDict, Unpack, cast, overload

from pydantic import JsonValue

from ._argument_views import restored, view
from ._errors import DittoError
from ._inverse import Inverse, InverseEffect, ReconcilerT, call_with, roles
from ._messages import ToolSchema
from ._tool import Absent, Applied, Effect, InputT, OutputT, Prepared, Tool, ToolContract
from ._tool_context import ToolContext
from ._tool_output import DisplayHint, Retention, ToolError, ToolOutput, json_text
from ._tool_signature import Signature
from ._tool_threads import invoke


class ToolOptions(TypedDict, total=False):
    """See `Tool`. The two key functions take the tool's own arguments, without the context."""

    description: str
    effect: Effect
    timeout: float
    attempts: int
    controller_only: bool
    fresh: bool
    requires_approval: bool
    hold_unknown: bool
    local: bool
    sandboxed: bool
    concurrency_safe: bool
    resource_key: Callable[..., str | None]
    business_key: Callable[..., str | None]
    system_prompt: str
    records_trajectory: bool
    retention: Retention
    display_hint: DisplayHint


class FunctionTool(Tool, ToolContract[InputT, OutputT]):
    """What `@tool` makes. Types are read on first use, as the workflow sandbox imports a module many times."""

    def __init__(self, function: Callable[..., Any], name: str, options: ToolOptions) -> None:
        if unknown := options.keys() - ToolOptions.__annotations__.keys():
            raise TypeError(f"@tool has no option {min(unknown)!r}")
        self.function = function
        self.name = name
        self.description = options.get("description") or inspect.getdoc(function) or name
        self.effect = options.get("effect", Tool.effect)
        self.timeout = options.get("timeout", Tool.timeout)
        self.attempts = options.get("attempts", Tool.attempts)
        self.controller_only = options.get("controller_only", False)
        self.fresh = options.get("fresh", False)
        self.requires_approval = options.get("requires_approval", False)
        self.hold_unknown = options.get("hold_unknown", False)
        self.local = options.get("local", False)
        self.sandboxed = options.get("sandboxed", False)
        self._options = options
        self._reconciler: Callable[..., Any] | None = None
        self._inverse: Inverse | None = None

    def reconciler(self, function: ReconcilerT) -> ReconcilerT:
        """Decorate the function that asks the target what happened. It takes the tool's own parameters."""
        self._reconciler = function
        return function

    @overload
    def inverse(self, function: Callable[..., Any], /) -> Inverse: ...
    @overload
    def inverse(self, /, *, effect: InverseEffect) -> Callable[[Callable[..., Any]], Inverse]: ...
    def inverse(self, function: Any = None, /, *, effect: InverseEffect = "once") -> Any:
        """Decorate the function that undoes a call. `effect` is what it promises, as for a tool.

        It takes the tool's own parameters, and optionally `result`, which the call returned, and a `ToolContext`.
        """
        if function is None:
            return lambda given: self.inverse(given, effect=effect)  # type: ignore[call-overload]
        self._inverse, self.inverse_effect = Inverse(function), effect
        return self._inverse

    def schema(self) -> ToolSchema:
        return self._schema

    def validate(self, input: Any) -> None:
        self._signature.validated(input)

    async def call(self, input: Any, context: ToolContext) -> ToolOutput:
        return self._wrap(await self._invoke(self.function, input, context))

    async def reconcile(self, input: Any, context: ToolContext) -> Applied | Absent | None:
        if self._reconciler is None:
            return None
        found: Applied | Absent | None = await self._invoke(self._reconciler, input, context)
        return Applied(self._wrap(found.result)) if isinstance(found, Applied) else found

    async def call_inverse(self, input: Any, result: ToolOutput, context: ToolContext) -> ToolOutput:
        assert self._inverse is not None
        return self._wrap(await self._invoke_inverse(self._inverse.function, input, result, context))

    async def reconcile_inverse(
        self, input: Any, result: ToolOutput, context: ToolContext
    ) -> Applied | Absent | None:
        if self._inverse is None or self._inverse._reconciler is None:
            return None
        found: Applied | Absent | None = await self._invoke_inverse(
            self._inverse._reconciler, input, result, context
        )
        return Applied(self._wrap(found.result)) if isinstance(found, Applied) else found

    def business_key(self, input: Any) -> str | None:
        return self._key(self._options.get("business_key"), input)

    def resource_key(self, input: Any) -> str | None:
        return self._key(self._options.get("resource_key"), input)

    def is_concurrency_safe(self) -> bool:
        return self._options.get("concurrency_safe", False)

    def system_prompt(self) -> str | None:
        return self._options.get("system_prompt")

    def records_trajectory(self) -> bool:
        return self._options.get("records_trajectory", True)

    @property
    def input_type(self) -> type[InputT]:
        return cast(type[InputT], self._signature.model)

    @property
    def _output(self) -> Any:
        return self._signature.returns

    def _canonical_arguments(self, input: Any) -> Any:
        return self._signature.canonical_arguments(input)

    def _prepare(self, input: Any, earlier: JsonValue = None) -> Prepared:
        validated = self._signature.validated(input)
        if earlier is not None:
            validated = restored(validated, input, earlier)
        shown, effective = view(validated, input, shown=True), view(validated, input, shown=False)
        return Prepared(input, shown, effective, validated)

    @cached_property
    def _signature(self) -> Signature:
        return Signature(self.function, self.name)

    @cached_property
    def _schema(self) -> ToolSchema:
        schema = self._signature.model.model_json_schema()
        return ToolSchema(tool=self.name, description=self.description, input_schema=schema)

    def _key(self, function: Callable[..., str | None] | None, input: Any) -> str | None:
        if function is None:
            return None
        key = function(*self._signature.parameters(self._signature.validated(input)).values())
        return None if key is None else str(key)

    async def _invoke(self, function: Callable[..., Any], input: Any, context: ToolContext) -> Any:
        # Validating again could give other values than were approved. It is taken out, since a tool may pass its
        # context on to another.
        prepared = context.extensions.pop(Prepared, None)
        if (
            isinstance(prepared, Prepared)
            and prepared.input == input
            and type(prepared.validated) is self._signature.model
        ):
            arguments = self._signature.parameters(prepared.validated)
        else:
            arguments = self._signature.parameters(self._signature.validated(input))
        if self._signature.context:
            arguments[self._signature.context] = context
        # A reconciler may spell its parameters differently, so they go by position where they can.
        positional = [arguments.pop(name) for name in self._signature.positional]
        return await invoke(function, *positional, **arguments)

    async def _invoke_inverse(
        self, function: Callable[..., Any], input: Any, result: ToolOutput, context: ToolContext
    ) -> Any:
        def decoded() -> OutputT:
            try:
                return self._decode(result)
            except DittoError as error:  # The inverse has not run, so nothing is unknown.
                raise ToolError(error.message, code=error.code) from None

        arguments = self._signature.parameters(self._signature.validated(input))
        return await call_with(function, arguments, decoded, context)

    def _inverse_fault(self) -> str | None:
        assert self._inverse is not None
        if self.inverse_effect == "reconcilable" and self._inverse._reconciler is None:
            return "it is reconcilable, so it needs a reconciler"
        try:
            for function in filter(None, (self._inverse.function, self._inverse._reconciler)):
                roles(function, self._signature.names)
        except (TypeError, NameError) as error:
            return str(error)
        return None

    def _wrap(self, result: object) -> ToolOutput:
        if not isinstance(result, ToolOutput):
            plain = isinstance(result, str) and self._signature.returns in (str, Any)
            try:
                result = ToolOutput(payload=cast(str, result) if plain else json_text(result))
            except (ValueError, TypeError, RecursionError) as error:
                raise ValueError(
                    f"the tool ran, but its result cannot be written as JSON ({error})"
                ) from None
        return result.model_copy(
            update={
                "retention": result.retention or self._options.get("retention"),
                "display_hint": result.display_hint or self._options.get("display_hint"),
            }
        )

    def _encode(self, input: InputT) -> JsonValue:
        return self._signature.encode(input)

    def _decode(self, output: ToolOutput) -> OutputT:
        if self._output is Any and not _is_json(output):
            return cast(OutputT, output.text_content())
        return super()._decode(output)


def _is_json(output: ToolOutput) -> bool:
    return output.structured_value() is not None or output.payload == "null"


class _Decorator(Protocol):
    @overload
    def __call__(
        self, function: Callable[[ToolContext], Awaitable[OutputT]], /
    ) -> FunctionTool[Any, OutputT]: ...
    @overload
    def __call__(
        self, function: Callable[[InputT, ToolContext], Awaitable[OutputT]], /
    ) -> FunctionTool[InputT, OutputT]: ...
    @overload
    def __call__(
        self, function: Callable[[InputT], Awaitable[OutputT]], /
    ) -> FunctionTool[InputT, OutputT]: ...
    @overload
    def __call__(self, function: Callable[..., Awaitable[OutputT]], /) -> FunctionTool[Any, OutputT]: ...
    @overload
    def __call__(self, function: Callable[[ToolContext], OutputT], /) -> FunctionTool[Any, OutputT]: ...
    @overload
    def __call__(
        self, function: Callable[[InputT, ToolContext], OutputT], /
    ) -> FunctionTool[InputT, OutputT]: ...
    @overload
    def __call__(self, function: Callable[[InputT], OutputT], /) -> FunctionTool[InputT, OutputT]: ...
    @overload
    def __call__(self, function: Callable[..., OutputT], /) -> FunctionTool[Any, OutputT]: ...


@overload
def tool(name: Callable[..., Awaitable[OutputT]], /) -> FunctionTool[Any, OutputT]: ...
@overload
def tool(name: Callable[..., OutputT], /) -> FunctionTool[Any, OutputT]: ...
@overload
def tool(
    name: str | ToolContract[Any, Any] | None = None, /, **options: Unpack[ToolOptions]
) -> _Decorator: ...
def tool(name: Any = None, /, **options: Unpack[ToolOptions]) -> Any:
    """Make a tool from a typed function, named after it unless a name or a contract is given.

    The function takes one pydantic model or plain parameters, and optionally a `ToolContext`. Its docstring is
    the description. It returns text, a `ToolOutput` or anything that JSON can express. A function that is not
    async runs in a thread, which a timeout or cancellation cannot stop.
    """
    if callable(name):
        return FunctionTool(name, name.__name__, options)
    if isinstance(name, ToolContract):
        options.setdefault("sandboxed", name.sandboxed)
        name = name.name
    return lambda function: FunctionTool(function, name or function.__name__, options)
