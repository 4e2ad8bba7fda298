"""Gives the sets inside a value one order. Python's own differs from process to process."""

import copy
import dataclasses
import itertools
import json
import math
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

T = TypeVar("T")
Arrange = Callable[[list[Any]], list[Any]]


class _Set(set[Any]):
    """Iterates in `order`, so that pydantic, a custom serializer and `identity()` all see that order."""

    order: list[Any]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.order)


class _FrozenSet(frozenset[Any]):
    order: list[Any]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.order)


def sort_sets(value: T) -> T:
    """Give an equal value whose sets iterate in sorted order. It is only for writing, and must not be changed."""
    arranged: T = _arrange(value, lambda items: sorted(items, key=_sort_key))
    return arranged


def set_orders(value: T, limit: int) -> Iterator[T]:
    """Give the value in each order that its sets can have, or in this process's if there are over `limit`."""
    sizes: list[int] = []

    def measure(items: list[Any]) -> list[Any]:
        sizes.append(len(items))
        return items

    def pick(items: list[Any]) -> list[Any]:
        return [items[index] for index in next(orders)]

    if _arrange(value, measure) is value:
        return
    if math.prod(math.factorial(min(size, limit)) for size in sizes) > limit:
        yield value
        return
    for choice in itertools.product(*(itertools.permutations(range(size)) for size in sizes)):
        orders = iter(choice)
        yield _arrange(value, pick)


def _sort_key(item: object) -> tuple[bool, float | str]:
    plain = to_jsonable_python(item, inf_nan_mode="strings", bytes_mode="hex")
    if isinstance(plain, int) or (isinstance(plain, float) and not math.isnan(plain)):
        return False, plain
    return True, json.dumps(plain, sort_keys=True)


def _arrange(value: Any, arrange: Arrange) -> Any:
    """Copy only what holds a set. Anything else is given back as the same object."""
    if isinstance(value, set | frozenset):
        order = arrange([_arrange(item, arrange) for item in value])
        ordered = _Set(order) if isinstance(value, set) else _FrozenSet(order)
        ordered.order = order
        return ordered
    changed = {name: new for name, old in _parts(value) if (new := _arrange(old, arrange)) is not old}
    if not changed:
        return value
    if isinstance(value, tuple):
        items = [changed.get(index, item) for index, item in enumerate(value)]
        return getattr(value, "_make", tuple)(items)
    copied = copy.copy(value)
    for name, part in changed.items():
        if isinstance(copied, dict | list | deque):
            copied[name] = part
        elif isinstance(copied, BaseModel) and name in (extra := copied.model_extra or {}):
            extra[name] = part
        else:
            object.__setattr__(copied, name, part)
    return copied


def _parts(value: Any) -> list[tuple[Any, Any]]:
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, list | tuple | deque):
        return list(enumerate(value))
    if isinstance(value, BaseModel):
        return [*vars(value).items(), *(value.model_extra or {}).items()]
    if dataclasses.is_dataclass(value):
        return [(field.name, getattr(value, field.name, None)) for field in dataclasses.fields(value)]
    return []
