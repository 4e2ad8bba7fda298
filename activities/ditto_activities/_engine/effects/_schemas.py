"""JSON Schema Draft 07, with no network."""

from itertools import islice
from typing import Any


class Schema:
    """A schema that checks values. A `$ref` resolves only within it, or to a standard metaschema."""

    def __init__(self, schema: Any) -> None:
        """Raise ValueError if `schema` is not Draft 07."""
        import jsonschema
        import referencing

        try:
            jsonschema.Draft7Validator.check_schema(schema)
        except jsonschema.SchemaError as error:
            raise ValueError(f"{error.json_path}: {_short(error.message)}") from None
        # Without a registry of our own, jsonschema fetches remote references.
        self._validator = jsonschema.Draft7Validator(schema, registry=referencing.Registry())

    def problems(self, value: Any) -> list[str]:
        """Describe the first few ways in which `value` does not fit."""
        from jsonschema.exceptions import best_match
        from referencing.exceptions import Unresolvable

        try:
            errors = [best_match([error]) or error for error in islice(self._validator.iter_errors(value), 5)]
        except Unresolvable as error:
            return [f"the schema refers to {error.ref}, which is not inside it"]
        except RecursionError:
            return ["the value or the schema nests too deeply"]
        return [f"{error.json_path}: {_short(error.message)}" for error in errors]


def _short(message: str) -> str:
    # A message starts with the value, and ends with what is wrong with it.
    return message if len(message) <= 300 else f"{message[:140]} ... {message[-150:]}"
