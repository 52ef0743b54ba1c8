"""How the Numba functions are compiled, and the notice while that happens."""

import sys
from functools import partial
from typing import Any

import numba
from numba.core import event

entry_point = partial(numba.njit, cache=True, nogil=True, error_model="numpy")
"""Called from Python. Its machine code, with that of all it calls, is cached on disk."""

# Without wrappers for Python, which halves the time to compile.
helper = partial(numba.njit, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)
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
