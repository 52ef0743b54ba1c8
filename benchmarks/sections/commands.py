"""Whole commands, from the interpreter's start to its exit."""

from importlib.util import find_spec
from tempfile import TemporaryDirectory

from benchmarks.stopwatch import time_qgnn
from benchmarks.tables import duration, memory, print_table


def commands() -> None:
    with TemporaryDirectory() as folder, TemporaryDirectory() as empty:

        def row(command: str, remark: str = "", **environment: str) -> list[str]:
            seconds, size = time_qgnn(folder, *command.split(), **environment)
            return [f"`qgnn {command}`{remark}", duration(seconds), memory(size)]

        rows = [
            row("--help"),
            row("fit -c diabetes", ", first run: compiles", NUMBA_CACHE_DIR=empty),
            row("fit -c diabetes", NUMBA_CACHE_DIR=empty),
            row("fit -c qm9_ha8"),
        ]
    note = "JAX is installed, and PennyLane's import of it adds to these times." if find_spec("jax") else ""
    print_table("Commands", ["Command", "Time", "Peak memory"], rows, note)
