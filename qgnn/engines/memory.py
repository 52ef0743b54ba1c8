"""The limit on working memory, and the one cache of plans and recordings."""

import math
import os
import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import cachetools

from qgnn.errors import InputError

LIMIT_VARIABLE = "QGNN_MEMORY_LIMIT_GB"
_DEFAULT_LIMIT_GB = 4.0
# Addresses within a plan are int32.
_HIGHEST_LIMIT_GB = 16.0
_CACHE_BYTES = 300_000_000
# What Python's own objects round an item are taken to weigh.
_OVERHEAD_BYTES = 4000

Item = TypeVar("Item")
_cache: Any = cachetools.LRUCache(_CACHE_BYTES, lambda item: _OVERHEAD_BYTES + getattr(item, "nbytes", 0))


class TooLargeError(InputError):
    """A circuit needs more memory than it may have."""


@cachetools.cached(_cache, key=lambda key, *_: key, lock=threading.Lock())
def cached(key: Hashable, make: Callable[..., Item], *arguments: Any) -> Item:
    """``make(*arguments)``, kept for as long as the cache has room for its ``nbytes``."""
    return make(*arguments)


def memory_limit() -> float:
    """The bytes that the simulator's working memory may take."""
    text = os.environ.get(LIMIT_VARIABLE, _DEFAULT_LIMIT_GB)
    try:
        return min(float(text), _HIGHEST_LIMIT_GB) * 1e9
    except ValueError:
        raise InputError(f"{LIMIT_VARIABLE} must be a number; got {text!r}") from None


def check_memory(needed: float, subject: str, limit: float = math.inf) -> None:
    if not needed <= min(limit, memory_limit()):
        raise TooLargeError(
            f"{subject} would need about {needed / 1e9:.3g} GB, above the limit of "
            f"{memory_limit() / 1e9:g} GB ({LIMIT_VARIABLE} can raise it to {_HIGHEST_LIMIT_GB:g})"
        )
