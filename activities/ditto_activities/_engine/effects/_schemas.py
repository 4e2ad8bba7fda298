"""JSON Schema, with no network and a time limit on patterns."""

from itertools import islice
from typing import Any


class Schema:
    """A schema that checks values. A `$ref` resolves only within it, or to a standard metaschema."""

    def __init__(self, schema: Any, *, draft_07: bool = True) -> None:
        """Raise ValueError if `schema` is not Draft 07, or else 2020-12."""
        from jsonschema import SchemaError

        from .._json_schema import check_schema, validator

        try:
            check_schema(schema, draft_07=draft_07)
        except SchemaError as error:
            raise ValueError(f"{error.json_path}: {_short(error.message)}") from None
        self._validator = validator(schema, draft_07=draft_07)

    def problems(self, value: Any) -> list[str]:
        """Describe the first few ways in which `value` does not fit."""
        from jsonschema.exceptions import best_match
        from referencing.exceptions import Unresolvable

        from .._json_schema import PatternTimeout, pattern_time_limit

        try:
            with pattern_time_limit():
                found = list(islice(self._validator.iter_errors(value), 5))
        except PatternTimeout as error:
            return [_short(str(error))]
        except Unresolvable as error:
            return [f"the schema refers to {error.ref}, which is not inside it"]
        except RecursionError:
            return ["the value or the schema nests too deeply"]
        errors = [best_match([error]) or error for error in found]
        return [f"{error.json_path}: {_short(error.message)}" for error in errors]


def _short(message: str) -> str:
    # A message starts with the value, and ends with what is wrong with it.
    return message if len(message) <= 300 else f"{message[:140]} ... {message[-150:]}"
