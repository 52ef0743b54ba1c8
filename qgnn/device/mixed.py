"""The device, which picks for each circuit the quickest exact way to its results."""

import logging
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import lru_cache
from typing import Any

import pennylane as qml
from pennylane.devices import DefaultMixed, ExecutionConfig
from pennylane.devices.default_mixed import DEFAULT_MIXED_GATES, stopping_condition
from pennylane.devices.modifiers import simulator_tracking, single_tape_support
from pennylane.devices.preprocess import decompose
from pennylane.devices.qubit.sampling import jax_random_split
from pennylane.devices.qubit_mixed import get_final_state
from pennylane.math import Interface
from pennylane.tape import QuantumScript

from qgnn.compiler.lowering import UnsupportedError
from qgnn.compiler.pennylane_backend import double_precision
from qgnn.device.measuring import is_local, measure_state, needs_few_words, sample_state, wires_needed
from qgnn.device.simulation import TAKEN_WHOLE, Simulation
from qgnn.engines.memory import check_memory
from qgnn.errors import check_number
from qgnn.noise import Noise
from qgnn.noise.stack import StackNoise

_log = logging.getLogger("qgnn.device")


class _Name(str):
    """Also equals "default.mixed", the one sign by which ``transpile`` knows a density matrix."""

    def __eq__(self, other: object) -> bool:
        return other in (str(self), "default.mixed")

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__


@simulator_tracking
@single_tape_support
class MixedDevice(DefaultMixed):
    """``default.mixed`` on qgnn's simulator. What that cannot run is left to PennyLane's.

    Args:
        wires: their number or their labels. By default, those that each circuit uses.
        shots: the default for circuits; PennyLane now prefers ``qml.set_shots``.
        seed: for sampling, as ``default.mixed`` takes it.
        readout_prob: the chance of reading the wrong bit from each measured wire.
    """

    def __init__(
        self, wires: Any = None, shots: Any = None, seed: Any = "global", readout_prob: float | None = None
    ) -> None:
        if readout_prob is not None:
            check_number("readout_prob", readout_prob, 0, 1)
            readout_prob = float(readout_prob)
        # default.mixed refuses a count above 23. Here the limit is on memory, which depends on the circuit.
        labels = range(wires) if isinstance(wires, int) else wires
        super().__init__(labels, shots=shots, seed=seed, readout_prob=readout_prob)

    @property
    def name(self) -> str:
        return _Name("qgnn.mixed")

    @property
    def _noise(self) -> Noise:
        return _misreading(self.readout_err).first

    def preprocess(self, execution_config: ExecutionConfig | None = None) -> tuple[Any, ExecutionConfig]:
        """As ``default.mixed``, but leaves whole what the simulator takes whole."""
        pipeline, config = super().preprocess(execution_config)
        for step in pipeline:
            if step.tape_transform is decompose.tape_transform:
                step.kwargs["stopping_condition"] = _needs_no_decomposing
        return pipeline, config

    def execute(
        self, circuits: Sequence[QuantumScript], execution_config: ExecutionConfig | None = None
    ) -> tuple:
        interface = Interface((execution_config or ExecutionConfig()).interface)
        with qml.QueuingManager.stop_recording():
            return tuple(self._run(circuit, interface) for circuit in circuits)

    def _run(self, circuit: QuantumScript, interface: Interface) -> Any:
        if not all(map(is_local, circuit.measurements)):
            circuit = circuit.map_to_standard_wires()
        try:
            return self._run_on_simulator(circuit, interface)
        except UnsupportedError as error:
            _log.info("Running on PennyLane's simulator, because of %s", error.what)
        (circuit,), _ = decompose(
            circuit, stopping_condition, target_gates=DEFAULT_MIXED_GATES, name=self.name
        )
        return self._run_on_pennylane(circuit.map_to_standard_wires(), interface)

    def _run_on_simulator(self, circuit: QuantumScript, interface: Interface) -> Any:
        if self._debugger and self._debugger.active:
            raise UnsupportedError("snapshots")
        if not circuit.wires or not circuit.measurements:
            raise UnsupportedError("a circuit without wires or measurements")
        simulation = Simulation(circuit.operations, interface)
        measurements = dict(enumerate(circuit.measurements))
        if circuit.shots:
            wires = wires_needed(circuit, circuit.measurements)
            return self._sample(circuit, simulation.density_matrix(wires), wires)

        results: dict[int, Any] = {}
        if direct := {place: item for place, item in measurements.items() if needs_few_words(item)}:
            with suppress(UnsupportedError):
                values = simulation.measure(list(direct.values()), _misreading(self.readout_err))
                results.update(zip(direct, values, strict=True))
        if rest := {place: item for place, item in measurements.items() if place not in results}:
            wires = wires_needed(circuit, list(rest.values()))
            state = simulation.density_matrix(wires)
            with _precision(interface):
                values = measure_state(list(rest.values()), state, wires, self._noise)
            results.update(zip(rest, values, strict=True))
        return _packed([results[place] for place in measurements])

    def _run_on_pennylane(self, circuit: QuantumScript, interface: Interface) -> Any:
        wires = range(len(circuit.wires))
        # Capped, since a float cannot hold 4ⁿ for every n.
        size = 16.0 * (circuit.batch_size or 1) * 4 ** min(len(wires), 500)
        check_memory(size, f"the density matrix of {len(wires)} wires")
        with _precision(interface):
            state, _ = get_final_state(
                circuit,
                debugger=self._debugger,
                interface=interface,
                rng=self._rng,
                prng_key=jax_random_split(self._prng_key)[0],
            )
            if circuit.shots:
                return self._sample(circuit, state, wires)
            return _packed(measure_state(circuit.measurements, state, wires, self._noise))

    def _sample(self, circuit: QuantumScript, state: Any, wires: Sequence[Any]) -> Any:
        key = jax_random_split(self._prng_key)[1]
        return sample_state(circuit, state, wires, self._noise, rng=self._rng, prng_key=key)


@lru_cache(maxsize=16)
def _misreading(chance: float | None) -> StackNoise:
    return StackNoise.of([Noise(readout_error=chance)])


def _needs_no_decomposing(operation: qml.operation.Operator) -> bool:
    return type(operation) in TAKEN_WHOLE or stopping_condition(operation)


def _packed(results: list[Any]) -> Any:
    return results[0] if len(results) == 1 else tuple(results)


def _precision(interface: Interface) -> AbstractContextManager:
    return double_precision() if interface == Interface.TORCH else nullcontext()
