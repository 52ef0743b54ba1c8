"""PennyLane's default.mixed under JAX."""

from typing import Any

import jax.numpy as jnp
import pennylane as qml
from pennylane.tape import QuantumScript

from benchmarks.peers import PENNYLANE_CHANNELS
from benchmarks.peers.translation import Circuit, Gate


class DefaultMixed:
    def evolve(self, circuit: Circuit, state: Any, gates: list[Gate]) -> Any:
        return _execute(circuit, state, gates, [qml.state()]).astype(jnp.complex128)

    def measure(self, circuit: Circuit, state: Any, gates: list[Gate]) -> Any:
        return jnp.ravel(jnp.asarray(_execute(circuit, state, gates, circuit.measurements)))


def _execute(circuit: Circuit, state: Any, gates: list[Gate], measurements: list[Any]) -> Any:
    operations = [] if state is None else [qml.QubitDensityMatrix(state, range(circuit.wires))]
    for name, wires, angles in gates:
        operations.append(getattr(qml, name)(*angles, wires=wires))
        operations += [PENNYLANE_CHANNELS[circuit.channel](circuit.beta, wire) for wire in wires]
    device = qml.device("default.mixed", wires=circuit.wires)
    return qml.execute([QuantumScript(operations, measurements)], device, "backprop", interface="jax")[0]
