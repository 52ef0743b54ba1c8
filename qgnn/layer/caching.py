"""A cache of plans and recordings that threads can share and that cannot fill the memory."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

Item = TypeVar("Item")

_LIMIT_BYTES = 300_000_000
# What Python's own objects round an item are taken to weigh.
_OVERHEAD_BYTES = 4000


class BoundedCache(Generic[Item]):
    """Drops its oldest items, so that a hit is one dictionary lookup: a batch makes one for each molecule."""

    def __init__(self, size_of: Callable[[Item], int]) -> None:
        self._items: OrderedDict[Hashable, tuple[Item, int]] = OrderedDict()
        self._size_of, self._total = size_of, 0
        self._lock = threading.Lock()

    def get(self, key: Hashable, make: Callable[..., Item], *arguments: Any) -> Item:
        if found := self._items.get(key):
            return found[0]
        item = make(*arguments)
        size = self._size_of(item) + _OVERHEAD_BYTES
        with self._lock:
            while self._items and self._total + size > _LIMIT_BYTES:
                self._total -= self._items.popitem(last=False)[1][1]
            if key not in self._items:
                self._items[key] = item, size
                self._total += size
        return item
