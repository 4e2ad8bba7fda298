"""One payload converter for our workflows and for others that share their client.

Temporal's default converter and pydantic's both call their JSON `json/plain`, yet they differ: the first writes
nested bytes as a list of numbers, and the second as text. Each also takes types that the other refuses. A history
can hold either form, and does not say which.
"""

import dataclasses
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from pydantic import BaseModel
from temporalio.api.common.v1 import Payload
from temporalio.contrib.pydantic import PydanticJSONPlainPayloadConverter
from temporalio.converter import (
    CompositePayloadConverter,
    DataConverter,
    DefaultPayloadConverter,
    EncodingPayloadConverter,
    JSONPlainPayloadConverter,
)

from ._errors import depth_limit
from ._fields import SCALARS
from ._values import Value, unknown_fields

_DEFAULT = JSONPlainPayloadConverter()


class PayloadConverter(CompositePayloadConverter):
    """Reads what either converter wrote, and writes what a client or worker without our plugin can read."""

    def __init__(self) -> None:
        stock = DefaultPayloadConverter.default_encoding_payload_converters
        super().__init__(*(_Json() if each.encoding == _DEFAULT.encoding else each for each in stock))


def with_our_payloads(converter: DataConverter | None) -> DataConverter:
    """Replace the payload converter, unless the user chose one."""
    converter = converter or DataConverter.default
    if converter.payload_converter_class is not DefaultPayloadConverter:
        return converter
    return dataclasses.replace(converter, payload_converter_class=PayloadConverter)


def holds_bytes(value: object) -> bool:
    """Tell whether there are bytes inside a value. Bytes on their own are a payload, and no JSON."""
    return not isinstance(value, bytes) and _holds(value, lambda part: isinstance(part, bytes | bytearray))


class _Json(EncodingPayloadConverter):
    """If both converters refuse something, the error is that of the one which was tried first."""

    def __init__(self) -> None:
        self._pydantic = PydanticJSONPlainPayloadConverter()

    @property
    def encoding(self) -> str:
        return _DEFAULT.encoding

    def to_payload(self, value: Any) -> Payload | None:
        first, second = (_DEFAULT, self._pydantic) if holds_bytes(value) else (self._pydantic, _DEFAULT)
        try:
            return first.to_payload(value)
        except Exception:
            with suppress(Exception):
                return second.to_payload(value)
            raise

    def from_payload(self, payload: Payload, type_hint: type | None = None) -> Any:
        if isinstance(type_hint, type) and issubclass(type_hint, Value):
            with depth_limit("The JSON"):
                return type_hint.model_validate_json(payload.data, extra=unknown_fields(type_hint))
        if isinstance(type_hint, type) and issubclass(type_hint, BaseModel):
            return self._pydantic.from_payload(payload, type_hint)
        try:
            value = self._pydantic.from_payload(payload, type_hint)
        except Exception:
            with suppress(Exception):
                return _DEFAULT.from_payload(payload, type_hint)
            raise
        # Pydantic drops what was written for a field with init=False. Plain JSON, as nodes send, has none.
        if type_hint not in (None, Any, dict[str, Any]) and _holds(value, _has_derived_field):
            with suppress(Exception):
                return _DEFAULT.from_payload(payload, type_hint)
        return value


def _has_derived_field(value: object) -> bool:
    return dataclasses.is_dataclass(value) and not all(field.init for field in dataclasses.fields(value))


def _holds(value: object, wanted: Callable[[object], bool]) -> bool:
    """Look through containers and dataclasses. A pydantic model has its own rules for what is inside it."""
    if wanted(value):
        return True
    parts: Iterable[object]
    if isinstance(value, dict):
        parts = value.values()
    elif isinstance(value, (list, tuple, set, frozenset)):
        parts = value
    elif dataclasses.is_dataclass(value):
        parts = [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    else:
        return False
    return any(_holds(part, wanted) for part in parts if type(part) not in SCALARS)
