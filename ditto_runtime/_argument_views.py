"""Validated arguments as JSON again: what a person is shown, and what validation changed.

Values are read from the objects themselves, since a serializer could hide or alter them. A value that still means
what was sent keeps the spelling that it was sent in.
"""

import base64
import copy
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any, cast

from pydantic import BaseModel, JsonValue, RootModel, TypeAdapter
from pydantic_core import to_json, to_jsonable_python

from ._argument_encoding import encode
from ._fields import MASK, MISSING, SCALARS, fields_of, is_record, is_secret, item_of, keys_of
from ._values import canonical_json

_Child = tuple[Any, Any, Any]
"""A part of a value: its key in JSON, its name or index in Python, and the part."""


def view(value: Any, sent: Any, *, shown: bool) -> JsonValue:
    """With `shown`, defaults are filled in and secrets masked. Without, the result is `sent` unless it was changed."""
    if type(value) in SCALARS and type(value) is type(sent) and value == sent:
        return cast(JsonValue, sent)
    if is_secret(value):
        return MASK if shown else view(value.get_secret_value(), sent, shown=False)
    if isinstance(value, RootModel):
        return view(value.root, sent, shown=shown)
    if (children := _children(value, sent)) is None:
        return _leaf(value, sent, shown)
    parts = {
        key: view(part, item_of(sent, key), shown=shown)
        for key, name, part in children
        if shown or item_of(sent, key) is not MISSING or not _is_default(value, name, part)
    }
    return list(parts.values()) if isinstance(value, list | tuple | deque) else parts


def restored(value: Any, sent: Any, earlier: Any) -> Any:
    """Give `value` with the values of an `earlier` view, as far as its shape and types can take them."""
    if view(value, sent, shown=True) == earlier or is_secret(value):
        return value
    if isinstance(value, RootModel):
        return value.model_copy(update={"root": restored(value.root, sent, earlier)})
    if (children := _children(value, sent)) is None:
        read = _read_like(value, earlier)
        return value if read is MISSING else read
    parts = {name: restored(part, item_of(sent, key), item_of(earlier, key)) for key, name, part in children}
    if isinstance(value, BaseModel):
        changed = {name: parts[name] for _, name, part in children if parts[name] is not part}
        return value.model_copy(update=changed)
    if isinstance(value, tuple):
        return tuple.__new__(type(value), parts.values())
    put: Any = object.__setattr__ if is_record(value) else type(value).__setitem__
    value = copy.copy(value)
    for name, part in parts.items():
        put(value, name, part)
    return value


def _children(value: Any, sent: Any) -> list[_Child] | None:
    if is_record(value):
        children = []
        for name, field in fields_of(type(value)).items():
            keys = keys_of(type(value), name, field)
            key = next((key for key in keys if item_of(sent, key) is not MISSING), keys[0])
            children.append((key, name, getattr(value, name, None)))
        extra = value.model_extra if isinstance(value, BaseModel) else None
        return children + [(key, key, part) for key, part in (extra or {}).items()]
    if isinstance(value, dict):
        keys = list(to_jsonable_python(dict.fromkeys(value), fallback=str))
        return list(zip(keys, value, value.values(), strict=False))
    if isinstance(value, list | tuple | deque):
        return [(index, index, part) for index, part in enumerate(value)]
    return None


def _is_default(value: Any, name: Any, part: Any) -> bool:
    if isinstance(value, BaseModel) and name in value.model_fields_set:
        return False
    if is_record(value):
        field = fields_of(type(value)).get(name)
        return field is not None and not field.is_required()
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        defaults: dict[str, Any] = getattr(value, "_field_defaults", {})
        return defaults.get(value._fields[name], MISSING) is part
    return False


def _leaf(value: Any, sent: Any, shown: bool) -> JsonValue:
    unchanged: JsonValue = sent
    if isinstance(value, set | frozenset):
        return _set(value, sent if isinstance(sent, list) else [], shown)
    if isinstance(value, bytes):
        spellings = (base64.b64encode(value).decode(), base64.urlsafe_b64encode(value).decode(), value.hex())
        return unchanged if sent in spellings else encode(value)
    if _reads_as(value, sent):
        return unchanged
    if not isinstance(value, Iterator):  # Reading one would leave nothing for the tool.
        with suppress(ValueError):
            return cast(JsonValue, to_jsonable_python(value, inf_nan_mode="strings"))
        kind: Any = type(value)
        with suppress(Exception):  # A class of the user's may have a schema of its own.
            return cast(JsonValue, _adapter(kind).dump_python(value, mode="json"))
    return f"<{type(value).__name__}>" if sent is MISSING else unchanged


def _set(value: set[Any] | frozenset[Any], sent: list[Any], shown: bool) -> JsonValue:
    spellings = {}
    for example in {type(item): item for item in value}.values():
        for data in sent:
            with suppress(TypeError):  # What cannot be hashed is not in the set.
                spellings[_read_like(example, data)] = data
    items = sorted(
        (view(item, spellings.get(item, MISSING), shown=shown) for item in value), key=canonical_json
    )
    return sent if set(map(canonical_json, items)) == set(map(canonical_json, sent)) else items


def _reads_as(value: Any, data: Any) -> bool:
    read = _read_like(value, data)
    return read is not MISSING and (read == value) is True


def _read_like(value: Any, data: Any) -> Any:
    """Read JSON data as a value of the same type, without the parameter's own validators, or give `MISSING`."""
    if data is MISSING or isinstance(value, Iterator):
        return MISSING
    kind: Any = type(value)
    if isinstance(value, set | frozenset) and value:
        kind = kind[type(next(iter(value)))]
    try:
        return _adapter(kind).validate_json(to_json(data))
    except Exception:  # The type has no schema, or its own code refuses the data.
        return MISSING


@lru_cache(maxsize=256)
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
