"""What one call of the simulator runs."""

from collections.abc import Sequence

import numpy as np

from qgnn.simulator.program import Program

WEIGHTS, FEATURES, VARIANT, PROGRAM = range(4)


class Jobs:
    """A (members, samples) grid of runs, where member m has row m of the weights.

    Args:
        programs: with equal numbers of outputs.
        rows: (members, samples), each job's row of the features.
        variants: (members,), which of the blocks' constants each member uses.
        program_of_row: each row's program, if there are several.
    """

    def __init__(
        self,
        programs: Sequence[Program],
        rows: np.ndarray,
        variants: np.ndarray,
        program_of_row: np.ndarray | None = None,
    ) -> None:
        self.programs = programs
        self.shape = rows.shape
        table = np.empty((*rows.shape, 4), np.int64)
        table[..., WEIGHTS] = np.arange(len(rows))[:, None]
        table[..., FEATURES] = rows
        table[..., VARIANT] = variants[:, None]
        table[..., PROGRAM] = 0 if program_of_row is None else program_of_row[rows]
        self.table = table.reshape(-1, 4)
        needs = np.frombuffer(b"".join([program.needs for program in programs]), np.int64).reshape(-1, 6)
        self.addresses = needs[:, :3].copy()
        self.forward_size, self.gradient_size, self.is_complex = needs[:, 3:].max(0).tolist()
        self.outputs = programs[0].outputs
