"""The fields of a pydantic model or a dataclass, under the keys that JSON gives them."""

import dataclasses
from typing import Any

from pydantic import AliasChoices, BaseModel
from pydantic.fields import FieldInfo

MISSING: Any = object()
"""Stands for the JSON of a value that has none."""
MASK = "**********"
SCALARS = (str, int, float, bool, type(None))


def is_record(value: object) -> bool:
    return isinstance(value, BaseModel) or (dataclasses.is_dataclass(value) and not isinstance(value, type))


def is_secret(value: object) -> bool:
    return hasattr(type(value), "get_secret_value")


def fields_of(kind: Any) -> dict[str, FieldInfo]:
    declared: dict[str, FieldInfo] | None = getattr(kind, "__pydantic_fields__", None)
    if declared is not None:
        return declared
    return {
        field.name: FieldInfo.from_annotated_attribute(field.type, field)  # type: ignore[arg-type]
        for field in dataclasses.fields(kind)
    }


def config_of(kind: Any) -> dict[str, Any]:
    return getattr(kind, "model_config", None) or getattr(kind, "__pydantic_config__", {})


def keys_of(kind: Any, name: str, field: FieldInfo) -> list[str]:
    """List the keys from which validation reads a field. The first is the one in the schema."""
    if (alias := field.validation_alias) is None:
        return [name]
    config = config_of(kind)
    choices = alias.choices if isinstance(alias, AliasChoices) else [alias]
    keys = [choice for choice in choices if isinstance(choice, str) and config.get("validate_by_alias", True)]
    if not keys or config.get("validate_by_name") or config.get("populate_by_name"):
        keys.append(name)
    return keys


def item_of(data: Any, key: str | int) -> Any:
    """Look inside JSON data, which may have another shape than the value that it stands for."""
    if isinstance(data, dict):
        return data.get(key, MISSING)
    if isinstance(data, list) and isinstance(key, int) and key < len(data):
        return data[key]
    return MISSING
