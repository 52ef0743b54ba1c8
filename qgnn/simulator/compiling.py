"""How the Numba functions are compiled, and the notice while that happens."""

import sys
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numba
from numba.core import event

_SOURCES = zlib.crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))


def entry_point(function: Callable, parallel: bool = False) -> Callable:
    """For a function called from Python. Its machine code, with that of all it calls, is cached on disk."""
    # Numba watches only the function's own file. The name makes a change to any other file a new entry too.
    function.__qualname__ += f"_{_SOURCES:08x}"
    return numba.njit(function, cache=True, nogil=True, error_model="numpy", parallel=parallel)


# Without wrappers for Python, which halves the time to compile.
allocating = partial(numba.njit, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)
# Without reference counts, which would cost two atomic operations for each array in each call.
helper = partial(allocating, _nrt=False)
inlined = partial(helper, forceinline=True)


class _Notice(event.Listener):
    """Numba raises this event only when its cache has no match."""

    given = False

    def on_start(self, started: Any) -> None:
        if not self.given and started.data["dispatcher"].py_func.__module__.startswith(__package__):
            self.given = True
            print(
                "Compiling the simulator for this machine; later runs reuse it.", file=sys.stderr, flush=True
            )

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Notice())
