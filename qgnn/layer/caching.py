"""A cache of plans and recordings that threads can share and that cannot fill the memory."""

import threading
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from cachetools import LRUCache

Item = TypeVar("Item")

_BYTES = 300_000_000
# What Python's own objects round an item are taken to weigh.
_OVERHEAD_BYTES = 4000
_MISSING = object()


class BoundedCache(Generic[Item]):
    def __init__(self, size_of: Callable[[Item], int], limit: int = _BYTES) -> None:
        # An item above the limit still gets in, alone: planning it again would cost the most of all.
        self._items: LRUCache = LRUCache(limit, lambda item: min(limit, size_of(item) + _OVERHEAD_BYTES))
        self._lock = threading.Lock()

    def get(self, key: Hashable, make: Callable[[], Item]) -> Item:
        with self._lock:
            item = self._items.get(key, _MISSING)
        if item is _MISSING:
            item = make()
            with self._lock:
                self._items[key] = item
        return item
