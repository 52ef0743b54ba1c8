"""What the statevector knows of a circuit before it meets any job, and what a batch of jobs adds."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from qgnn.engines.circuit import Circuit, Columns, Probabilities
from qgnn.engines.interface import Rates, UnfitError
from qgnn.engines.statevector import layout
from qgnn.engines.statevector.staging import Staged, staged
from qgnn.engines.statevector.steps import Dense, Measure, Steps, Turn
from qgnn.engines.statevector.unravelling import Choices, choices_of, is_invertible, sparse_kraus
from qgnn.noise.stack import NoiseForm

# A block of the state and one of its adjoint take half a megabyte, which most second-level caches hold.
_BLOCK_BITS, _LONE_BLOCK_BITS = 11, 14
# On one core, for one lane with its gradient.
_SECONDS_AN_AMPLITUDE, _SECONDS_A_FACTOR = 1e-9, 3e-8


class Batch(NamedTuple):
    """Jobs of one plan, apart from their values.

    Attributes:
        variants: (jobs,), each one's row of ``maps`` and of ``choices``.
        draws: (2, jobs), the seeds of each one's value and of its gradient.
        maps: (variants, wires, 2, 2). Each takes a wire's two probabilities to what is measured of it.
    """

    plan: VectorPlan
    variants: np.ndarray
    trajectories: int
    draws: np.ndarray
    maps: np.ndarray
    choices: Choices
    dtype: np.dtype

    @property
    def is_followed(self) -> bool:
        """Whether any job's chances follow its state."""
        return bool(self.choices.follows[self.variants].any())


class VectorPlan:
    """``seconds`` estimates the cost of one trajectory of a job."""

    def __init__(self, circuit: Circuit, form: NoiseForm) -> None:
        self.steps = Steps(circuit, form)
        self.width, self.values, self.measurement, self._form = (
            circuit.width,
            circuit.values,
            circuit.measurement,
            form,
        )
        prepared = [wire for state in self.steps.states for wire in state.wires]
        self.order = [*prepared[::-1], *(wire for wire in range(self.width) if wire not in prepared)]
        self.amplitudes = 2 ** len(prepared) if prepared else 0
        self.outputs = sum(len(step.outputs) for step in self.steps.steps if isinstance(step, Measure))
        self._staged: dict[int, Staged] = {}
        self._latest: tuple[object, np.ndarray, Choices] | None = None

        turns = [step for step in self.steps.steps if isinstance(step, Turn)]
        dense = [step for step in self.steps.steps if isinstance(step, Dense)]
        factors = [*(factor for step in turns for factor in step.factors), *(step.matrix for step in dense)]
        constants = [factor for factor in factors if isinstance(factor, np.ndarray)]
        if not all(is_invertible(kraus[0]) for kraus in constants if len(kraus) == 1):
            raise UnfitError("a gate without an inverse")
        self.is_random = any(isinstance(factor, int) for factor in factors) or any(
            len(kraus) > 1 for kraus in constants
        )
        self.varying = [factor for factor in factors if isinstance(factor, Columns)]
        passes: float = len(turns) + sum(2 ** len(step.wires) for step in dense)
        passes += sum(1 + len(step.wires) / 8 for step in self.steps.steps if isinstance(step, Measure))
        self.seconds = passes * 2**self.width * _SECONDS_AN_AMPLITUDE + len(factors) * _SECONDS_A_FACTOR
        self.nbytes = 1000 * len(self.steps.steps) + 50 * self.outputs

    @staticmethod
    def least_seconds(width: int) -> float:
        return width * 2.0 ** min(width, 500) * _SECONDS_AN_AMPLITUDE

    def staged(self, lanes: int, is_followed: bool = False) -> Staged:
        """Chances that follow the state need all of it at each operation, so it is then one block."""
        bits = self.width if is_followed else _LONE_BLOCK_BITS if lanes == 1 else _BLOCK_BITS
        if bits not in self._staged:
            self._staged[bits] = staged(self.steps.steps, self.order, bits, self.values + 2 * self.amplitudes)
        return self._staged[bits]

    def batch(self, rates: Rates, shape: tuple[int, ...]) -> Batch:
        latest = self._latest
        if latest is None or latest[0] is not rates.table:
            self._latest = latest = rates.table, self._maps(rates.table), self._choices(rates.table)
        variants = np.broadcast_to(rates.rows, shape).flatten()
        draws = (
            np.zeros((2, len(variants)), np.uint64)
            if rates.draws is None
            else np.ascontiguousarray(rates.draws).reshape(2, -1)
        )
        _, maps, choices = latest
        # Undoing a weighted operator magnifies rounding.
        dtype = rates.dtype if choices.are_unitary else np.dtype(np.float64)
        return Batch(self, variants, rates.trajectories if self.is_random else 1, draws, maps, choices, dtype)

    def _matrices(self, channel: int, table: np.ndarray) -> np.ndarray:
        pattern = self._form.patterns[channel]
        assert pattern
        return pattern.matrices(table)

    def _maps(self, table: np.ndarray) -> np.ndarray:
        maps = np.tile([[1.0, 1.0], [1.0, -1.0]], (len(table), self.width, 1, 1))
        for wire, channels in self.steps.misreadings.items():
            for channel in channels:
                maps[:, wire] = self._matrices(channel, table)[:, ::3, ::3] @ maps[:, wire]
        return [[0.5, 0.5], [0.5, -0.5]] @ maps if isinstance(self.measurement, Probabilities) else maps

    def _choices(self, table: np.ndarray) -> Choices:
        _, factors, channels, _ = self.staged(2)
        krauses = [
            [*map(sparse_kraus, self._matrices(channel, table))] if isinstance(channel, int) else [channel]
            for channel in channels
        ]
        uses = np.bincount(factors[factors[:, layout.AXIS] == 0, layout.POSITION].astype(int))
        return choices_of(krauses, uses.tolist(), len(table))
