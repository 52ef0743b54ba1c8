"""Statevector peers, as a script for any Python that has the peer: jobs on stdin, timings on stdout.

Each gives the gradient of the sum of all outputs. That needs one pass with one summed observable, which is
the cheapest that a peer can be asked for.
"""

import json
import runpy
import sys
from collections.abc import Callable, Iterator
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

Step = Callable[[np.ndarray], np.ndarray]
_AXES = {"RX": ["X"], "RY": ["Y"], "RZ": ["Z"], "Rot": ["Z", "Y", "Z"], "IsingZZ": ["ZZ"]}


class Job(NamedTuple):
    """A gate is (name, wires, positions), and a position counts the weights and then the features."""

    wires: int
    gates: list[tuple[str, list[int], list[int]]]
    measured: list[int]
    weights: list[float]

    def rotations(self) -> Iterator[tuple[str, list[int], int | None]]:
        """Each as (Pauli word, wires, position), and a fixed gate as (name, wires, None)."""
        for name, wires, positions in self.gates:
            yield from (
                (word, wires, k) for word, k in zip(_AXES.get(name, [name]), positions or [None], strict=True)
            )


def qulacs(job: Job) -> Step:
    import qulacs

    circuit, positions = qulacs.ParametricQuantumCircuit(job.wires), []
    for word, wires, position in job.rotations():
        if position is None:
            (circuit.add_CNOT_gate if word == "CNOT" else circuit.add_H_gate)(*wires)
            continue
        angle = -job.weights[position] if position < len(job.weights) else 0.0  # It turns the other way.
        positions.append(position)
        if word == "ZZ":
            circuit.add_parametric_multi_Pauli_rotation_gate(wires, [3, 3], angle)
        else:
            getattr(circuit, f"add_parametric_R{word}_gate")(wires[0], angle)
    observable = qulacs.Observable(job.wires)
    for wire in job.measured:
        observable.add_operator(1.0, f"Z {wire}")
    features = [
        (k, position - len(job.weights))
        for k, position in enumerate(positions)
        if position >= len(job.weights)
    ]

    def step(inputs: np.ndarray) -> np.ndarray:
        total = np.zeros(len(positions))
        for sample in inputs.tolist():
            for number, feature in features:
                circuit.set_parameter(number, -sample[feature])
            total -= circuit.backprop(observable)
        return np.bincount(positions, total)[: len(job.weights)]

    return step


def mindquantum(job: Job) -> Step:
    from mindquantum.core import Circuit, Hamiltonian, QubitOperator, gates
    from mindquantum.simulator import Simulator

    circuit = Circuit()
    for word, wires, position in job.rotations():
        if position is None:
            circuit += gates.X.on(wires[1], wires[0]) if word == "CNOT" else gates.H.on(wires[0])
        else:
            gate = getattr(gates, "Rzz" if word == "ZZ" else f"R{word}")(f"p{position}").on(wires)
            piece = Circuit([gate])
            circuit += piece.as_encoder().no_grad() if position >= len(job.weights) else piece
    observable = Hamiltonian(
        reduce(QubitOperator.__add__, [QubitOperator(f"Z{wire}") for wire in job.measured])
    )
    run = Simulator("mqvector", job.wires).get_expectation_with_grad(observable, circuit)
    own, features = (
        [int(name[1:]) for name in names]
        for names in (circuit.ansatz_params_name, circuit.encoder_params_name)
    )
    weights, columns = np.array(job.weights)[own], np.array(features) - len(job.weights)
    return lambda inputs: np.bincount(
        own, run(inputs[:, columns], weights)[2].real.sum((0, 1)), len(job.weights)
    )


def _pennylane(device: str, method: str) -> Callable[[Job], Step]:
    def make(job: Job) -> Step:
        import pennylane as qml
        import torch

        torch.set_default_dtype(torch.float64)

        @qml.qnode(qml.device(device, wires=job.wires), diff_method=method)
        def circuit(weights: Any, inputs: Any) -> Any:
            values = [*weights.unbind(), *inputs.unbind(-1)]
            for name, wires, positions in job.gates:
                getattr(qml, name)(*[values[k] for k in positions], wires=wires)
            return qml.expval(qml.dot([1.0] * len(job.measured), [*map(qml.Z, job.measured)]))

        weights = torch.tensor(job.weights, requires_grad=True)
        return lambda inputs: torch.autograd.grad(circuit(weights, torch.tensor(inputs)).sum(), weights)[
            0
        ].numpy()

    return make


def tensorcircuit(job: Job) -> Step:
    import jax
    import tensorcircuit as tc

    tc.set_backend("jax")
    tc.set_dtype("complex128")
    bits = np.arange(2**job.wires)[:, None] >> job.wires - 1 - np.array(job.measured) & 1
    signs, weights = (1.0 - 2 * bits).sum(1), jax.numpy.array(job.weights)

    def total(weights: Any, features: Any) -> Any:
        circuit = tc.Circuit(job.wires)
        for word, wires, k in job.rotations():
            if k is None:
                (circuit.cnot if word == "CNOT" else circuit.h)(*wires)
            else:
                angle = weights[k] if k < len(weights) else features[k - len(weights)]
                getattr(circuit, f"r{word.lower()}")(*wires, theta=angle)
        state = circuit.state()
        return (state.real**2 + state.imag**2) @ signs

    gradient = jax.jit(jax.grad(lambda weights, inputs: jax.vmap(total, (None, 0))(weights, inputs).sum()))
    return lambda inputs: np.asarray(gradient(weights, inputs))


PEERS = {
    "MindQuantum": mindquantum,
    "Qulacs": qulacs,
    "lightning.qubit": _pennylane("lightning.qubit", "adjoint"),
    "default.qubit": _pennylane("default.qubit", "backprop"),
    "TensorCircuit-NG": tensorcircuit,
}

if __name__ == "__main__":
    steady_state = runpy.run_path(str(Path(__file__).parents[1] / "timing.py"))["steady_state"]
    for line in sys.stdin:
        job, batches = json.loads(line)
        step, batches = PEERS[sys.argv[1]](Job(*job)), np.array(batches)
        gradient = step(batches[0]).tolist()
        print("timing", json.dumps([steady_state(step, batches), gradient]), flush=True)
