"""What one call of the simulator runs."""

from collections.abc import Sequence

import numpy as np

from qgnn.engines.pauli.planning.program import Program

WEIGHTS, FEATURES, VARIANT, PROGRAM = range(4)


class Jobs:
    """A (members, samples) grid of runs, where member m has row m of the weights.

    Args:
        programs: one, or one for each row of the features, with equal numbers of outputs.
        rows: (members, samples), each job's row of the features.
        variants: (members, samples or 1), each job's row of the rates.
    """

    def __init__(
        self,
        programs: Sequence[Program],
        rows: np.ndarray,
        variants: np.ndarray,
    ) -> None:
        self.programs = programs
        self.shape = rows.shape
        table = np.empty((*rows.shape, 4), np.int64)
        table[..., WEIGHTS] = np.arange(len(rows))[:, None]
        table[..., FEATURES] = rows
        table[..., VARIANT] = variants
        table[..., PROGRAM] = rows if len(programs) > 1 else 0
        self.table = table.reshape(-1, 4)
        needs = np.frombuffer(b"".join([program.needs for program in programs]), np.int64).reshape(-1, 7)
        self.addresses = needs[:, :3].copy()
        # Numbers a lane without gradients and with them, then those of the states of a plan in stages.
        self.sizes = needs[:, 3:].max(0).tolist()
        self.outputs = programs[0].outputs
