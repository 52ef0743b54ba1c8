"""The cache of molecules that are planned for a device.

Such a plan is a molecule's own, large and slow to make. In the common cache, the routes that led to the plans
would push them out before the next epoch.
"""

import logging
import threading
from collections.abc import Callable, Hashable
from functools import lru_cache
from operator import attrgetter
from typing import Any

import cachetools
import torch

from qgnn.engines.memory import LIMIT_VARIABLE, Item, cached, memory_limit

_SHARE_OF_LIMIT = 1 / 4

logger = logging.getLogger(__name__)


class _Plans(cachetools.LRUCache):
    has_warned = False

    def popitem(self) -> tuple[Any, Any]:
        if torch.is_grad_enabled() and not self.has_warned:
            self.has_warned = True
            logger.warning(
                "The plans of %d molecules on a device fill their cache of %.2g GB. With more, "
                "every epoch routes some again, which is slow. Raising %s enlarges the cache",
                len(self),
                self.maxsize / 1e9,
                LIMIT_VARIABLE,
            )
        return super().popitem()


@lru_cache(maxsize=1)
def _cache_of(nbytes: float) -> Any:
    keep = cachetools.cached(_Plans(nbytes, attrgetter("nbytes")), lambda key, *_: key, threading.Lock())
    return keep(lambda key, make, *arguments: make(*arguments))


def cached_routed(key: Hashable, make: Callable[..., Item], *arguments: Any) -> Item:
    """``make(*arguments)``, kept for as long as a quarter of the memory limit has room for its ``nbytes``."""
    own = _cache_of(_SHARE_OF_LIMIT * memory_limit())
    # A process that only predicts meets each molecule once, so it keeps to the smaller cache.
    return (own if torch.is_grad_enabled() or own.cache else cached)(key, make, *arguments)
