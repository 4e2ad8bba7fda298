"""How a function's parameters map to a call's JSON arguments."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, cast, get_type_hints

from pydantic import BaseModel, ConfigDict, JsonValue, ValidationError, create_model
from pydantic_core import to_json, to_jsonable_python

from ._argument_encoding import BINARY, encode, with_bytes
from ._argument_views import view
from ._errors import explain_invalid
from ._fields import is_secret, keys_of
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
        only = hints[self.names[0]] if len(self.names) == 1 else None
        self.whole = isinstance(only, type) and issubclass(only, BaseModel)
        self.model: type[BaseModel]
        if self.whole:
            self.model = cast(type[BaseModel], only)
            return
        # Fields are numbered and aliased, since a parameter may be called `schema`, `json` or `_private`.
        aliases = {f"ditto_parameter_{index}": name for index, name in enumerate(self.names)}
        fields: dict[str, Any] = {}
        for field, name in aliases.items():
            default = parameters[name].default
            fields[field] = (hints[name], ... if default is inspect.Parameter.empty else default)
        # A dataclass or a TypedDict inherits this configuration, and its fields must keep their names.
        config = ConfigDict(extra="forbid", alias_generator=lambda field: aliases.get(field, field))
        self.model = create_model(tool_name, __config__=config, **fields)

    def validated(self, input: Any) -> BaseModel:
        text = to_json(input)
        try:
            if BINARY.encode() in text and (binary := with_bytes(input)) != input:
                return self.model.model_validate(binary, strict=False)
            return self.model.model_validate_json(text)
        except ValidationError as error:
            raise ToolError(f"Invalid arguments: {explain_invalid(error)}", kind="InvalidInput") from None

    def parameters(self, validated: BaseModel) -> dict[str, Any]:
        if self.whole:
            return {self.names[0]: validated}
        pairs = zip(self.names, self.model.model_fields, strict=True)
        return {name: getattr(validated, field) for name, field in pairs}

    def encode(self, input: Any) -> JsonValue:
        """Turn a Graph's input into arguments. It is the only required parameter, or else a mapping of them all."""
        plain = encode(input)
        if self.whole or not self.names:
            return plain
        fields = list(self.model.model_fields.values())
        keys = [keys_of(self.model, name, field) for name, field in zip(self.names, fields, strict=True)]
        accepted = {key for each in keys for key in each}
        aliases = {name: each[0] for name, each in zip(self.names, keys, strict=True) if name not in accepted}
        if len(fields) > 1 and isinstance(input, Mapping) and isinstance(plain, dict):
            named = {aliases.get(key, key): item for key, item in plain.items()}
            # Otherwise it is a value for the first parameter, such as a TypedDict.
            if named.keys() & keys[0] or (not fields[0].is_required() and named.keys() <= accepted):
                return named
        return plain if any(field.is_required() for field in fields[1:]) else {keys[0][0]: plain}

    def canonical_arguments(self, input: Any) -> Any:
        validated = self.validated(input)
        try:
            dumped = validated.model_dump(by_alias=True, exclude_unset=True, exclude_defaults=True)
        except TypeError:  # A set of records cannot be dumped as a set of dicts.
            return view(validated, input, shown=False)
        return _in_order(dumped)


def _in_order(value: Any) -> Any:
    """Give JSON data that is the same in every process: sets are sorted, and secrets are not masked."""
    if isinstance(value, dict):
        return {str(key): _in_order(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(_in_order, value), key=repr)
    if isinstance(value, list | tuple):
        return [_in_order(item) for item in value]
    if is_secret(value):
        return _in_order(value.get_secret_value())
    return to_jsonable_python(value, inf_nan_mode="strings", bytes_mode="base64")
