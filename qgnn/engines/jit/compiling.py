"""How the Numba functions are compiled, and the notice while that happens."""

import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import numba
from numba.core import event
from numba.core.caching import FunctionCache

_SOURCES = zlib.crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py"))))


class _MendingCache(FunctionCache):
    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # Unpickling a damaged file raises whatever its bytes provoke.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError, EOFError, UnpicklingError):  # A cache that cannot be written only costs time.
            super().save_overload(sig, data)


def entry_point(function: Callable, parallel: bool = False) -> Callable:
    """For a function called from Python. Its machine code, with that of all it calls, is cached on disk."""
    # Numba watches only the function's own file. The name makes a change to any other file a new entry too.
    function.__qualname__ += f"_{_SOURCES:08x}"
    compiled = numba.njit(function, nogil=True, error_model="numpy", parallel=parallel)
    with suppress(RuntimeError):  # No folder is writable.
        compiled._cache = _MendingCache(function)
    return compiled


# Without wrappers for Python, which halves the time to compile.
allocating = partial(numba.njit, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)
# Without reference counts, which would cost two atomic operations for each array in each call.
helper = partial(allocating, _nrt=False)
inlined = partial(helper, forceinline=True)


class _Notice(event.Listener):
    """Numba raises this event only when its cache has no match."""

    given = False

    def on_start(self, started: Any) -> None:
        dispatcher = started.data["dispatcher"]
        if not self.given and dispatcher.py_func.__module__.startswith("qgnn."):
            self.given = True
            is_kept = isinstance(dispatcher._cache, _MendingCache)
            later = (
                "later runs reuse it" if is_kept else "set NUMBA_CACHE_DIR to a writable folder to keep it"
            )
            print(f"Compiling the simulator for this machine; {later}.", file=sys.stderr, flush=True)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Notice())
