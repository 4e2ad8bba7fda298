"""How a function's parameters map to a call's JSON arguments."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, cast, get_type_hints

from pydantic import BaseModel, ConfigDict, JsonValue, ValidationError, create_model
from pydantic_core import to_json, to_jsonable_python

from ._errors import explain_invalid
from ._tool_context import ToolContext
from ._tool_output import ToolError


class Signature:
    """A function's parameters as one JSON object: the fields of its only model, or else one field each."""

    def __init__(self, function: Callable[..., Any], tool_name: str) -> None:
        hints = get_type_hints(function, include_extras=True)
        parameters = inspect.signature(function).parameters
        for name, parameter in parameters.items():
            if name not in hints or parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                raise TypeError(f"Tool {tool_name}: {name} must be a named parameter with a type annotation.")
        self.returns: Any = hints.get("return", Any)
        self.context = next(
            (name for name in parameters if hints[name] in (ToolContext, ToolContext | None)), None
        )
        self.names = [name for name in parameters if name != self.context]
        self.positional = [name for name, each in parameters.items() if each.kind is not each.KEYWORD_ONLY]
        self._rest_optional = all(
            parameters[name].default is not inspect.Parameter.empty for name in self.names[1:]
        )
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

    def encode(self, input: Any) -> JsonValue:
        """Turn a Graph's input into arguments. It is the only required parameter, or else a mapping of them all."""
        several = len(self.names) > 1 and (isinstance(input, Mapping) or not self._rest_optional)
        plain: JsonValue = to_jsonable_python(input)
        return plain if self.whole or several or not self.names else {self.names[0]: plain}

    def essence(self, input: Any) -> Any:
        parsed = self.model.model_validate_json(to_json(input))
        return _in_order(parsed.model_dump(by_alias=True, exclude_unset=True, exclude_defaults=True))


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
