"""A cache that is bounded by the size of what it holds."""

from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

T = TypeVar("T")


class SizedCache(Generic[T]):
    """Forgets what was used least lately. A value of more than a quarter of the capacity is not kept."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._entries: OrderedDict[Hashable, tuple[T, int]] = OrderedDict()
        self._size = 0

    def get(self, key: Hashable) -> T | None:
        if key not in self._entries:
            return None
        self._entries.move_to_end(key)
        return self._entries[key][0]

    def put(self, key: Hashable, value: T, size: int) -> None:
        self.drop(key)
        if size <= self._capacity // 4:
            self._entries[key] = value, size
            self._size += size
        while self._size > self._capacity:
            self._size -= self._entries.popitem(last=False)[1][1]

    def drop(self, key: Hashable) -> None:
        if key in self._entries:
            self._size -= self._entries.pop(key)[1]
