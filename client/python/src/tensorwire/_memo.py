"""A cache for the hottest paths."""

from collections.abc import Callable
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")

_MOST_ITEMS = 8192


class Memo(dict[K, V]):
    """`memo[key]` is `function(key)`, in half the time that `functools.lru_cache` takes. It forgets all
    when it is full."""

    __slots__ = ("_function",)

    def __init__(self, function: Callable[[K], V]) -> None:
        self._function = function

    def __missing__(self, key: K) -> V:
        if len(self) >= _MOST_ITEMS:
            self.clear()
        self[key] = value = self._function(key)
        return value
