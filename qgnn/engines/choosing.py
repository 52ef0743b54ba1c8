"""Which engine runs a circuit, by what each estimates that it would cost."""

from __future__ import annotations

import logging
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from qgnn.engines.circuit import Circuit, Location, Matrices
from qgnn.engines.interface import Engine, Plan, UnfitError
from qgnn.engines.memory import TooLargeError
from qgnn.engines.pauli.engine import PauliEngine
from qgnn.engines.statevector.engine import StatevectorEngine
from qgnn.engines.statevector.plan import VectorPlan
from qgnn.errors import InputError
from qgnn.noise.locations import CircuitChannels
from qgnn.noise.stack import NoiseForm

PAULI, STATEVECTOR = PauliEngine(), StatevectorEngine()
# A statevector's call has more round it, so it must save this much a job, or more if the job is alone.
_LEAST_SAVING, _LEAST_SAVING_ALONE = 8e-6, 1e-3
_SLOW_SECONDS = 60
_ADVICE = "trajectories=N (model.trajectories in a config) samples the noise instead"

logger = logging.getLogger(__name__)


class Choice(NamedTuple):
    engine: Engine
    plan: Plan


class Prepared:
    """A circuit that is ready for any weights, features and rates of its form.

    Args:
        is_shared: by the samples of a call. If each has its own, as molecules do, the Pauli engine still
            runs them all at once, while a statevector needs a call for each.

    Attributes:
        usual: for every member, unless ``noiseless`` has a better choice for those without noise.
    """

    def __init__(
        self, circuit: Circuit, form: NoiseForm, channels: CircuitChannels | None, is_shared: bool
    ) -> None:
        self.channels, self._circuit, self._form, self._has_warned = channels, circuit, form, False
        self._least_saving = _LEAST_SAVING if is_shared else _LEAST_SAVING_ALONE
        self._least_seconds = VectorPlan.least_seconds(circuit.width) + self._least_saving
        self.usual = self._usual()
        self.nbytes = self.usual.plan.nbytes + (500 * len(channels.keys) if channels else 0)
        self.seconds, self.is_pauli = self.usual.plan.seconds, self.usual.engine is PAULI

    @cached_property
    def noiseless(self) -> Choice:
        if self.is_pauli and self.seconds > self._least_seconds:
            return self._cheaper(self.usual, self._vector()) or self.usual
        return self.usual

    def warn_if_slow(self, seconds: float) -> None:
        if seconds > _SLOW_SECONDS and not self._has_warned:
            self._has_warned = True
            advice = f"; {_ADVICE}" if self.is_pauli and self._is_noisy else ""
            logger.warning("A step of this circuit will take about %.0f minutes%s", seconds / 60, advice)

    @cached_property
    def _is_noisy(self) -> bool:
        is_separate = self._form.structure.is_separate  # Its readout errors may need their slopes.
        return any(
            (
                isinstance(item, Location)
                and (item.gate != "readout" or is_separate)
                and self._form.patterns[item.channel]
            )
            or (isinstance(item, Matrices) and item.entries.shape[0] > 1)
            for piece in self._circuit.pieces
            for item in piece.operations
        )

    def _usual(self) -> Choice:
        circuit, form = self._circuit, self._form
        if form.is_sampled and self._is_noisy:
            try:
                return Choice(STATEVECTOR, STATEVECTOR.prepare(circuit, form))
            except UnfitError as error:
                raise InputError(f"trajectories cannot run a circuit with {error}") from None
        exact = self._exact(self._least_seconds)
        if exact and exact.plan.seconds < self._least_seconds:
            return exact
        vector = None if self._is_noisy else self._vector()
        if vector:
            return self._cheaper(exact or self._exact(vector.plan.seconds), vector) or vector
        try:
            return exact or Choice(PAULI, PAULI.prepare(circuit, form))
        except TooLargeError as error:
            raise InputError(
                f"{error}; {_ADVICE}" if self._is_noisy and not form.structure.is_separate else str(error)
            ) from None

    def _exact(self, most_seconds: float) -> Choice | None:
        with suppress(TooLargeError, UnfitError):
            return Choice(PAULI, PAULI.prepare(self._circuit, self._form, most_seconds))
        return None

    def _vector(self) -> Choice | None:
        with suppress(TooLargeError, UnfitError):
            return Choice(STATEVECTOR, STATEVECTOR.prepare(self._circuit, self._form))
        return None

    def _cheaper(self, exact: Choice | None, vector: Choice | None) -> Choice | None:
        if exact and vector:
            return vector if vector.plan.seconds + self._least_saving < exact.plan.seconds else exact
        return exact or vector
