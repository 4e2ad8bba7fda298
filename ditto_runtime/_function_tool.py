"""`@tool`: a tool from a typed function."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from functools import cached_property
from typing import Any, Protocol, TypedDict, TypeVar, Unpack, cast, get_type_hints, overload

from pydantic import BaseModel, ConfigDict, JsonValue, ValidationError, create_model
from pydantic_core import to_json, to_jsonable_python

from ._errors import explain_invalid
from ._messages import ToolSchema
from ._tool import Absent, Applied, Effect, InputT, OutputT, Tool, ToolContract
from ._tool_context import ToolContext
from ._tool_output import DisplayHint, Retention, ToolError, ToolOutput, json_text

ReconcilerT = TypeVar("ReconcilerT", bound=Callable[..., Any])


class ToolOptions(TypedDict, total=False):
    """See `Tool`. The two key functions take the tool's own arguments, without the context."""

    description: str
    effect: Effect
    timeout: float
    attempts: int
    controller_only: bool
    fresh: bool
    requires_approval: bool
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
        self.sandboxed = options.get("sandboxed", False)
        self._options = options
        self._reconciler: Callable[..., Any] | None = None

    def reconciler(self, function: ReconcilerT) -> ReconcilerT:
        """Decorate the function that asks the target what happened. It takes the tool's own parameters."""
        self._reconciler = function
        return function

    def schema(self) -> ToolSchema:
        return self._schema

    def validate(self, input: Any) -> None:
        self._signature.parse(input)

    async def call(self, input: Any, context: ToolContext) -> ToolOutput:
        return self._wrap(await self._invoke(self.function, input, context))

    async def reconcile(self, input: Any, context: ToolContext) -> Applied | Absent | None:
        if self._reconciler is None:
            return None
        found: Applied | Absent | None = await self._invoke(self._reconciler, input, context)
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

    def _essence(self, input: Any) -> Any:
        parsed = self._signature.model.model_validate_json(to_json(input))
        return _in_order(parsed.model_dump(by_alias=True, exclude_unset=True, exclude_defaults=True))

    @cached_property
    def _signature(self) -> "_Signature":
        return _Signature(self.function, self.name)

    @cached_property
    def _schema(self) -> ToolSchema:
        schema = self._signature.model.model_json_schema()
        return ToolSchema(tool=self.name, description=self.description, input_schema=schema)

    def _key(self, function: Callable[..., str | None] | None, input: Any) -> str | None:
        key = function(*self._signature.parse(input).values()) if function else None
        return None if key is None else str(key)

    async def _invoke(self, function: Callable[..., Any], input: Any, context: ToolContext) -> Any:
        arguments = self._signature.parse(input)
        if self._signature.context:
            arguments[self._signature.context] = context
        # A reconciler may spell its parameters differently, so they go by position where they can.
        positional = [arguments.pop(name) for name in self._signature.positional]
        if inspect.iscoroutinefunction(function):
            return await function(*positional, **arguments)
        return await _in_own_thread(lambda: function(*positional, **arguments))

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
        names, plain = self._signature.names, to_jsonable_python(input)
        return cast(JsonValue, {names[0]: plain} if len(names) == 1 and not self._signature.whole else plain)

    def _decode(self, output: ToolOutput) -> OutputT:
        if self._output is Any and not _is_json(output):
            return cast(OutputT, output.text_content())
        return super()._decode(output)


def _in_order(value: Any) -> Any:
    """Give JSON data that is the same in every process: sets are sorted, and secrets are not masked."""
    if isinstance(value, dict):
        return {str(key): _in_order(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(_in_order, value), key=repr)
    if isinstance(value, list | tuple):
        return [_in_order(item) for item in value]
    if hasattr(value, "get_secret_value"):
        return _in_order(value.get_secret_value())
    return to_jsonable_python(value, inf_nan_mode="strings", bytes_mode="base64")


async def _in_own_thread(work: Callable[[], Any]) -> Any:
    """Run blocking code where, should it hang, it starves no pool and does not keep the process alive."""
    outcome: Future[Any] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:  # A future cannot carry StopIteration, and SystemExit must stay here.
            plain = isinstance(error, Exception) and not isinstance(error, StopIteration)
            outcome.set_exception(error if plain else RuntimeError(repr(error)))

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    return await asyncio.wrap_future(outcome)


def _is_json(output: ToolOutput) -> bool:
    return output.structured_value() is not None or output.payload == "null"


class _Signature:
    """A function's parameters as one JSON object: the fields of its only model, or else one field each."""

    def __init__(self, function: Callable[..., Any], tool_name: str) -> None:
        hints = get_type_hints(function, include_extras=True)
        parameters = inspect.signature(function).parameters
        for name, parameter in parameters.items():
            if name not in hints or parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                raise TypeError(f"Tool {tool_name}: {name} must be a named parameter with a type annotation.")
        self.returns: Any = hints.get("return", Any)
        self.context = next((name for name in parameters if hints[name] is ToolContext), None)
        self.names = [name for name in parameters if name != self.context]
        self.positional = [name for name, each in parameters.items() if each.kind is not each.KEYWORD_ONLY]
        only = hints[self.names[0]] if len(self.names) == 1 else None
        self.whole = isinstance(only, type) and issubclass(only, BaseModel)
        self.model: type[BaseModel]
        if self.whole:
            self.model = cast(type[BaseModel], only)
            return
        # Fields are numbered and aliased, since a parameter may be called `schema`, `json` or `_private`.
        fields: dict[str, Any] = {}
        for index, name in enumerate(self.names):
            default = parameters[name].default
            fields[f"p{index}"] = (hints[name], ... if default is inspect.Parameter.empty else default)
        config = ConfigDict(extra="forbid", alias_generator=lambda field: self.names[int(field[1:])])
        self.model = create_model(tool_name, __config__=config, **fields)

    def parse(self, input: Any) -> dict[str, Any]:
        try:
            parsed = self.model.model_validate_json(to_json(input))
        except ValidationError as error:
            raise ToolError(f"Invalid arguments: {explain_invalid(error)}", kind="InvalidInput") from None
        if self.whole:
            return {self.names[0]: parsed}
        return {name: getattr(parsed, f"p{index}") for index, name in enumerate(self.names)}


class _Decorator(Protocol):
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
