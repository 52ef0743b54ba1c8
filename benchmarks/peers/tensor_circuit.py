"""TensorCircuit-NG's DMCircuit under JAX."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pennylane as qml
import tensorcircuit as tc
import tensornetwork as tn

from benchmarks.peers import PENNYLANE_CHANNELS
from benchmarks.peers.translation import Circuit, Gate

# For each of PennyLane's gates, one of TensorCircuit's an angle.
_GATES = {
    "RX": ["rx"],
    "RY": ["ry"],
    "RZ": ["rz"],
    "Rot": ["rz", "ry", "rz"],
    "PhaseShift": ["phase"],
    "IsingXX": ["rxx"],
    "IsingZZ": ["rzz"],
}
_FIXED_GATES = {"CNOT": "cnot", "Hadamard": "h"}
_DIAGONAL = np.einsum("ij,jk->ijk", np.eye(2), np.eye(2)).astype(complex)


class TensorCircuit:
    """With ``diagonal``, probabilities come from a network that never holds the whole density matrix."""

    def __init__(self, contractor: str, diagonal: bool) -> None:
        self._diagonal = diagonal
        tc.set_backend("jax")
        tc.set_dtype("complex128")
        if contractor == "cotengra":
            import cotengra

            search = cotengra.ReusableHyperOptimizer(
                methods=["greedy"], minimize="combo", max_time=10, max_repeats=64, parallel=False
            )
            tc.set_contractor("custom", optimizer=search, preprocessing=True)
        else:
            tc.set_contractor(contractor, preprocessing=True)

    def evolve(self, circuit: Circuit, state: Any, gates: list[Gate]) -> Any:
        return _network(circuit, state, gates).densitymatrix()

    def measure(self, circuit: Circuit, state: Any, gates: list[Gate]) -> Any:
        """Takes the probabilities of all wires, or expectations of products of Z."""
        network, (first, *others) = _network(circuit, state, gates), circuit.measurements
        if first.obs is not None and not others:
            factors = [(tc.gates.z(), [wire]) for wire in first.wires]
            return jnp.real(network.expectation(*factors, reuse=False)).reshape(1)
        probabilities = jnp.real(_diagonal(network) if self._diagonal else jnp.diag(network.densitymatrix()))
        if first.obs is None:
            return probabilities
        signs = [qml.matrix(item.obs, range(circuit.wires)).diagonal().real for item in circuit.measurements]
        return jnp.stack(signs) @ probabilities


def _network(circuit: Circuit, state: Any, gates: list[Gate]) -> Any:
    network = tc.DMCircuit(circuit.wires, dminputs=state)
    kraus = [
        matrix.astype(complex)
        for matrix in PENNYLANE_CHANNELS[circuit.channel](circuit.beta, 0).kraus_matrices()
    ]
    for name, wires, angles in gates:
        if name in _FIXED_GATES:
            getattr(network, _FIXED_GATES[name])(*wires)
        else:
            for method, angle in zip(_GATES[name], angles, strict=True):
                getattr(network, method)(*wires, theta=angle)
        # Folding the constant channels while tracing spares XLA most of the graph.
        with jax.ensure_compile_time_eval():
            for wire in wires:
                network.general_kraus(kraus, wire)
    return network


def _diagonal(network: Any) -> Any:
    operator = network.get_dm_as_quoperator()
    nodes, outcomes = list(operator.nodes), []
    for ket, bra in zip(operator.out_edges, operator.in_edges, strict=True):
        nodes.append(tn.Node(jnp.asarray(_DIAGONAL)))
        tn.connect(ket, nodes[-1][0])
        tn.connect(bra, nodes[-1][1])
        outcomes.append(nodes[-1][2])
    return tc.cons.contractor(nodes, output_edge_order=outcomes).tensor.reshape(-1)
