"""Keeps every digit of a number that a model wrote for a decimal parameter."""

from contextlib import suppress
from typing import Any

import jsonpointer

from ._json import Rounded


def with_exact_decimals(value: Any, schema: dict[str, Any]) -> Any:
    """Where the schema takes a number or a string, as `Decimal`'s does, send what a float would round as a string."""
    return _exact(value, [schema], schema)


def _exact(value: Any, nodes: list[Any], root: dict[str, Any]) -> Any:
    if not isinstance(value, dict | list | Rounded):
        return value
    branches = _branches(nodes, root)
    if isinstance(value, dict):
        return {
            key: _exact(item, [_of_key(node, key) for node in branches], root) for key, item in value.items()
        }
    if isinstance(value, list):
        return [
            _exact(item, [_of_index(node, at) for node in branches], root) for at, item in enumerate(value)
        ]
    types = [node.get("type") for node in branches]
    return value.text if "number" in types and "string" in types else float(value)


def _branches(nodes: list[Any], root: dict[str, Any]) -> list[dict[str, Any]]:
    """List every schema that a value may have to fit. References can form a cycle."""
    found: list[dict[str, Any]] = []
    while nodes:
        node = nodes.pop()
        if isinstance(node, dict) and not any(node is other for other in found):
            found.append(node)
            nodes += [branch for word in ("anyOf", "oneOf", "allOf") for branch in node.get(word, ())]
            with suppress(KeyError, jsonpointer.JsonPointerException):
                nodes.append(jsonpointer.resolve_pointer(root, node["$ref"].removeprefix("#")))
    return found


def _of_key(node: dict[str, Any], key: str) -> Any:
    others = [node.get("additionalProperties"), *node.get("patternProperties", {}).values()]
    return node.get("properties", {}).get(key, {"anyOf": others})


def _of_index(node: dict[str, Any], index: int) -> Any:
    first = node.get("prefixItems", ())
    return first[index] if index < len(first) else node.get("items")
