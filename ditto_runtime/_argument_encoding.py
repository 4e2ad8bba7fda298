"""Writes a Graph's input to a tool as JSON from which validation gets the same values back.

Pydantic serializes for a reader: it masks secrets, leaves out excluded fields, and writes other aliases than it
reads. Its output is kept wherever it loses nothing, since grants are stored for that text.
"""

import base64
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any, cast

from pydantic import BaseModel, JsonValue, RootModel
from pydantic_core import to_jsonable_python

from ._fields import MASK, MISSING, SCALARS, config_of, fields_of, is_record, is_secret, item_of, keys_of
from ._values import canonical_json

BINARY = "ditto+base64:"
"""Starts the text of bytes that are not UTF-8, which JSON cannot hold."""


def encode(value: Any, written: Any = MISSING) -> JsonValue:
    """`written` is what the serializer of an enclosing model made of the value."""
    if type(value) in SCALARS and written is not MISSING:
        return cast(JsonValue, written)
    if is_secret(value) and written in (MISSING, MASK, str(value)):
        return encode(value.get_secret_value())
    if written is MISSING:
        with suppress(ValueError):  # Its parts are tried one by one below.
            written = to_jsonable_python(value, round_trip=True)
    if isinstance(value, RootModel):
        return encode(value.root, written)
    if is_record(value) and (written is MISSING or isinstance(written, dict)):
        return _record(value, written)
    if isinstance(value, Mapping) and _is_like(written, dict, value):
        keys = to_jsonable_python(dict.fromkeys(value)) if written is MISSING else written
        pairs = zip(keys, value.values(), strict=True)
        return {key: encode(item, item_of(written, key)) for key, item in pairs}
    if isinstance(value, list | tuple | deque | set | frozenset) and _is_like(written, list, value):
        items = [encode(item, item_of(written, index)) for index, item in enumerate(value)]
        if isinstance(value, set | frozenset) and not all(isinstance(item, int | float) for item in value):
            items.sort(key=canonical_json)  # Only numbers hash alike in every process.
        return items
    if isinstance(value, Decimal) and isinstance(written, float) and Decimal(repr(written)) != value:
        return str(value)
    if written is MISSING and isinstance(value, bytes | bytearray):
        return BINARY + base64.b64encode(value).decode()
    return cast(JsonValue, to_jsonable_python(value) if written is MISSING else written)


def with_bytes(data: Any) -> Any:
    """Turn what `encode` wrote for binary data into bytes again."""
    if isinstance(data, dict):
        return {key: with_bytes(item) for key, item in data.items()}
    if isinstance(data, list):
        return [with_bytes(item) for item in data]
    if isinstance(data, str) and data.startswith(BINARY):
        with suppress(ValueError):
            binary = base64.b64decode(data.removeprefix(BINARY), validate=True)
            if encode(binary) == data:
                return binary
    return data


def _is_like(written: Any, kind: type[Any], value: Any) -> bool:
    """Tell whether the items of `written` stand for those of `value`. A custom serializer may reshape them."""
    return written is MISSING or (isinstance(written, kind) and len(written) == len(value))


def _record(value: Any, written: Any) -> JsonValue:
    kind, is_model = type(value), isinstance(value, BaseModel)
    data = {} if written is MISSING else dict(written)
    renamed = {}
    for name, field in fields_of(kind).items():
        item, key = getattr(value, name, None), field.serialization_alias or name
        if key not in data and not is_model:
            key = name
        given = not is_model or name in value.model_fields_set
        if field.init is False or (not given and (field.exclude or is_secret(item))):
            data.pop(key, None)  # The tool's own validation fills it in.
        elif field.exclude:
            with suppress(ValueError):  # It may be excluded because it is no data.
                data[key] = encode(item)
        elif key in data or written is MISSING:
            data[key] = encode(item, data.get(key, MISSING))
        accepted = keys_of(kind, name, field)
        if key not in accepted or field.is_required():
            renamed[key] = accepted[0]
    if is_model:
        for key, item in (value.model_extra or {}).items():
            data[key] = encode(item, data.get(key, MISSING))
        if kind.model_computed_fields and config_of(kind).get("extra") != "forbid":
            data |= value.model_dump(mode="json", by_alias=True, include=set(kind.model_computed_fields))
    return {renamed.get(key, key): item for key, item in data.items()}
