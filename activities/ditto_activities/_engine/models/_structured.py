"""Asking for JSON of a given schema, and mapping the reply back to that schema."""

import re
from contextlib import suppress
from typing import Any

import pydantic_core
import regex
from jsonschema.exceptions import UnknownType
from referencing.exceptions import Unresolvable

from .._json_schema import PatternTimeout, answer_validator, pattern_time_limit
from ._json import dump, find_json, load
from ._portable import portable
from ._strict_modes import OPENAI, StrictMode

Schema = dict[str, Any]

_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minItems", "maxItems")
_FORMATS = ("date-time", "date", "time", "uuid")
_DEFINITIONS = ("$defs", "definitions")


class _Inexpressible(Exception):
    """Strict mode would forbid values that the schema allows."""


def schema_name(schema: Schema) -> str:
    title = schema.get("title") or _resolve(schema, schema).get("title") or "reply"
    return re.sub(r"[^A-Za-z0-9_-]", "_", str(title))[:64]


def describes_object(schema: Schema) -> bool:
    return _resolve(schema, schema).get("type") == "object"


def instruction(schema: Schema) -> str:
    """Most servers only constrain decoding and never show the model the schema, so the prompt has it too."""
    name = schema_name(schema)
    return f'Give your final answer as JSON alone, valid against the JSON Schema "{name}":\n{dump(schema)}'


def openai_format(schema: Schema, *, first_party: bool) -> Schema | None:
    """Give the `json_schema` of a response format, or None if the prompt alone must ask for it."""
    if strict := strict_schema(schema, OPENAI):
        return {"name": schema_name(schema), "schema": strict, "strict": True}
    # Other servers compile any schema to a grammar. OpenAI's wants an object even outside strict mode.
    if first_party and not describes_object(schema):
        return None
    return {
        "name": schema_name(schema),
        "schema": portable(schema) if first_party else schema,
        "strict": False,
    }


def strict_schema(schema: Schema, mode: StrictMode) -> Schema | None:
    """Rewrite a schema for strict mode, or return None if it has parts that the mode cannot express, or too many.

    Objects are closed, optional fields become required and nullable, and unsupported keywords go.
    """
    bounds = mode.bounds
    if not describes_object(schema):
        return None
    try:
        strict = _tighten(_resolve(schema, schema), bounds)
        definitions = {name: item for key in _DEFINITIONS for name, item in schema.get(key, {}).items()}
        if definitions:
            strict["$defs"] = {name: _tighten(item, bounds) for name, item in definitions.items()}
    except _Inexpressible:
        return None
    return strict if mode.takes(strict) else None


def _tighten(node: Any, bounds: bool) -> Schema:
    if not isinstance(node, dict) or node.keys() & {"allOf", "prefixItems", "patternProperties"}:
        raise _Inexpressible
    if "$ref" in node:
        if not (local := re.fullmatch(r"#(/(\$defs|definitions)/([^/]+))?", node["$ref"])):
            raise _Inexpressible
        return {"$ref": f"#/$defs/{local[3]}" if local[3] else "#"}
    kept = ("type", "enum", "description", *(_BOUNDS if bounds else ()))
    strict = {key: node[key] for key in kept if key in node}
    if "const" in node:
        strict["enum"] = [node["const"]]
    if node.get("format") in _FORMATS:
        strict["format"] = node["format"]
    if branches := node.get("anyOf") or node.get("oneOf"):
        if "type" in node:
            raise _Inexpressible
        return strict | {"anyOf": [_tighten(branch, bounds) for branch in branches]}
    if "type" not in node:
        raise _Inexpressible
    types = node["type"] if isinstance(node["type"], list) else [node["type"]]
    if "array" in types:
        strict["items"] = _tighten(node.get("items"), bounds)
    if "object" in types:
        strict |= _close(node, bounds)
    return strict


def _close(node: Schema, bounds: bool) -> Schema:
    required = node.get("required", ())
    # Without `properties` it is a free-form object, unless it says otherwise.
    if node.get("additionalProperties", "properties" not in node) is not False:
        raise _Inexpressible
    properties = {name: _tighten(item, bounds) for name, item in node.get("properties", {}).items()}
    if not set(required) <= properties.keys():
        raise _Inexpressible
    for name, item in properties.items():
        if name not in required and {"type": "null"} not in item.get("anyOf", ()):
            properties[name] = {"anyOf": [*item.get("anyOf", [item]), {"type": "null"}]}
    return {"properties": properties, "required": list(properties), "additionalProperties": False}


@pattern_time_limit()
def bare_json(text: str, schema: Schema) -> str:
    """Return the JSON in a reply, or the reply as it is if it holds none.

    Among several values the last one that fits the schema wins, as drafts and examples come first.
    """
    found = [(source, _restore(value, schema, schema)) for source, value in find_json(text)]
    if not found:
        return text
    fitting = [pair for pair in found if _fits(pair[1], schema, schema)] if len(found) > 1 else found
    source, value = fitting[-1] if fitting else max(found, key=lambda pair: len(pair[0]))
    with suppress(ValueError):
        if pydantic_core.from_json(source) == value:
            return source  # Keeps every digit of a long decimal.
    return dump(value)


@pattern_time_limit()
def is_answer(text: str, schema: Schema) -> bool:
    try:
        return _fits(load(text), schema, schema)
    except ValueError:
        return False


def _restore(value: Any, node: Any, root: Schema) -> Any:
    """Drop the nulls that stand for optional fields left out."""
    if not isinstance(value, dict | list):
        return value
    node = _resolve(node, root)
    for branch in node.get("anyOf") or node.get("oneOf") or ():
        if _fits(restored := _restore(value, branch, root), branch, root):
            return restored
    if isinstance(value, list):
        return [_restore(item, node.get("items"), root) for item in value]
    properties, required = node.get("properties", {}), node.get("required", ())
    return {
        name: _restore(item, properties.get(name), root)
        for name, item in value.items()
        if item is not None or name in required or _fits(None, properties.get(name, True), root)
    }


def _resolve(node: Any, root: Schema) -> Schema:
    if not isinstance(node, dict):
        return {}
    if node.get("$ref") == "#":
        return root
    section, _, name = node.get("$ref", "").removeprefix("#/").partition("/")
    target = root.get(section, {}).get(name) if section in _DEFINITIONS else node
    return target if isinstance(target, dict) else {}


def _fits(value: Any, node: Any, root: Schema) -> bool:
    checker = answer_validator(root)
    try:
        return bool(checker.evolve(schema=node).is_valid(value))
    except PatternTimeout:
        return False
    except (Unresolvable, UnknownType, regex.error):
        return True
