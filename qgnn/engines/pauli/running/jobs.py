"""What one call of the simulator runs."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from qgnn.engines.pauli import layout
from qgnn.engines.pauli.planning.program import Program
from qgnn.engines.tensors import rows_or_all

WEIGHTS, FEATURES, VARIANT, PROGRAM = range(4)


class Jobs:
    """A (members, samples) grid of runs, where member m has row m of the weights.

    Args:
        programs: one, or one for each row of the features, with equal numbers of outputs.
        rows: (members, samples), each job's row of the features; or their number, if every member has all.
        variants: (members, samples or 1), each job's row of the rates.

    Attributes:
        needs: each program's, as ``layout`` has them.
    """

    def __init__(self, programs: Sequence[Program], rows: np.ndarray | int, variants: np.ndarray) -> None:
        self.programs, self.outputs, are_many = programs, programs[0].outputs, len(programs) > 1
        if isinstance(rows, np.ndarray):
            table = _table(rows, variants, are_many)
        else:
            table = _table_of_every_row(rows, variants.tobytes(), len(variants), are_many)
        self.shape, self.table = table.shape[:2], table.reshape(-1, 4)
        needs = bytearray().join([program.needs for program in programs])
        self.needs = np.ndarray((len(programs), layout.NEEDS_SIZE), np.int64, needs)


def _table(rows: np.ndarray, variants: np.ndarray, are_many: bool) -> np.ndarray:
    table = np.empty((*rows.shape, 4), np.int64)
    table[..., WEIGHTS] = np.arange(len(rows))[:, None]
    table[..., FEATURES] = rows
    table[..., VARIANT] = variants
    table[..., PROGRAM] = rows if are_many else 0
    return table


@lru_cache(maxsize=4)
def _table_of_every_row(count: int, variants: bytes, members: int, are_many: bool) -> np.ndarray:
    rows = rows_or_all(None, members, count)
    return _table(rows, np.frombuffer(variants, np.int64).reshape(members, -1), are_many)
