"""Typed handles on values that a Graph has not computed yet. They are its edges."""

from collections.abc import Callable
from typing import Any, Generic, NoReturn, TypeVar, cast

T_co = TypeVar("T_co", covariant=True)
U = TypeVar("U")

Values = dict[object, Any]
"""One run of a Graph: each finished node's result by its ID, and each mapped value by its Ref."""


class Ref(Generic[T_co]):
    """The Graph's input, a node's result, or something computed from them.

    A node that is given a Ref waits for the nodes behind it. Other nodes run beside it.
    """

    def __init__(self, needs: frozenset[str], compute: Callable[[Values], T_co]) -> None:
        self._needs = needs
        self._compute = compute

    def map(self, function: Callable[[T_co], U]) -> "Ref[U]":
        """Derive a value. `function` is workflow code: deterministic, and without I/O."""
        return Ref(self._needs, lambda values: function(self._read(values)))

    def zip(self, other: "Ref[U]") -> "Ref[tuple[T_co, U]]":
        """Pair this value with another."""
        return Ref(self._needs | other._needs, lambda values: (self._read(values), other._read(values)))

    def after(self, *others: "Ref[object]") -> "Ref[T_co]":
        """Give the same value, but only once the others are done."""
        return Ref(self._needs.union(*(other._needs for other in others)), self._read)

    def __bool__(self) -> NoReturn:
        raise TypeError("A Ref has no value while its Graph is built. Branch in the Loop, or inside .map().")

    def __format__(self, format_spec: str) -> NoReturn:
        raise TypeError("A Ref has no text while its Graph is built. Format it inside .map().")

    def _read(self, values: Values) -> T_co:
        if self not in values:
            values[self] = self._compute(values)
        return cast(T_co, values[self])


def lift(value: Any) -> Ref[Any]:
    """Make one Ref of a value that may be a Ref, or a list, tuple or dict with Refs in it."""
    if isinstance(value, Ref):
        return value
    if isinstance(value, dict):
        return lift(list(value.values())).map(lambda items: dict(zip(value, items, strict=True)))
    if isinstance(value, list | tuple):
        refs = [lift(item) for item in value]
        needs = frozenset[str]().union(*(ref._needs for ref in refs))
        return Ref(needs, lambda values: [ref._read(values) for ref in refs])
    return Ref(frozenset(), lambda _: value)
