"""The statevector against PennyLane's default.qubit and the Pauli network, on random circuits."""

import numpy as np
import pennylane as qml
import pytest
import torch

import qgnn
from qgnn import InputError, Noise
from qgnn.engines import choosing
from tests.layers import layer_of, samples
from tests.molecules import MIXED, batch_of
from tests.oracle import assert_same, assert_same_with_gradients

GATES = [
    qml.RX,
    qml.RY,
    qml.RZ,
    qml.Rot,
    qml.H,
    qml.T,
    qml.CNOT,
    qml.CNOT,
    qml.CZ,
    qml.CY,
    qml.SWAP,
    qml.ISWAP,
]
GATES += [
    qml.IsingXX,
    qml.IsingYY,
    qml.IsingZZ,
    qml.IsingXY,
    qml.CRX,
    qml.CRY,
    qml.Toffoli,
    qml.SingleExcitation,
]
WEIGHTS = 9


def random_circuit(seed, width, gates=30):
    def circuit(inputs, weights):
        rng = np.random.default_rng(seed)
        wires = rng.permutation(width).tolist()
        if seed % 3 == 0:
            qml.AmplitudeEmbedding(inputs * torch.exp(1j * weights[:4]), wires[:2], normalize=True)
            qml.StatePrep(np.array([0.6, 0.8j]), wires[3])
        for _ in range(gates):
            kind, on = GATES[rng.integers(len(GATES))], rng.permutation(width).tolist()
            pool = [*weights, *inputs.unbind(-1), torch.tensor(0.7, dtype=torch.float64)]
            kind(
                *[pool[k] for k in rng.integers(len(pool), size=kind.num_params)], wires=on[: kind.num_wires]
            )
        qml.PauliRot(weights[0], "XYZ", wires[:3])
        if seed % 2:
            generator = weights[:4].reshape(2, 2) * (1 + 1j)
            qml.QubitUnitary(torch.linalg.matrix_exp(generator - generator.mH), wires[1])
            qml.QubitUnitary(
                torch.linalg.matrix_exp(torch.kron(generator - generator.mH, torch.ones(2, 2))), wires[2:4]
            )
        a, b, c, d = wires[:4]
        return [
            [qml.probs(wires)],
            [qml.expval(qml.Z(wire)) for wire in range(width)],
            [
                qml.expval(qml.X(a) @ qml.Y(b) + 0.5 * qml.Z(a) @ qml.X(d)),
                qml.probs([c, a]),
                qml.var(qml.Y(d)),
            ],
            [qml.probs(op=qml.X(b) @ qml.Y(c))],
        ][seed % 4]

    return circuit


def pair_of(circuit, width, noise=None, **options):
    ours, theirs = (
        layer_of(circuit, width, {"weights": WEIGHTS}, noise, **more)
        for more in (options, {"backend": "pennylane"})
    )
    theirs.weights = ours.weights
    return ours, lambda inputs: torch.stack([*map(theirs, inputs)])  # PennyLane's IsingXY takes no batch.


@pytest.mark.parametrize("seed", range(24))
def test_random_circuits(seed, statevector, small_blocks):
    width, inputs = 4 + seed % 5, samples([1, 3, 9][seed // 4 % 3], 4)
    noise = Noise(readout_error=[0.02, 0.1]) if seed % 5 == 1 else None
    ours, theirs = pair_of(random_circuit(seed, width), width, noise, static=seed % 2 == 0)
    assert_same_with_gradients(ours(inputs), theirs(inputs), [inputs, ours.weights])
    assert statevector.called


@pytest.mark.parametrize("seed", range(4))
def test_second_derivatives_and_transforms_run_on_torch(seed, statevector):
    layers, inputs = pair_of(random_circuit(seed, 4, 12), 4), samples(2, 4)
    first, second = (
        torch.autograd.grad(layer(inputs).square().sum(), inputs, create_graph=True)[0] for layer in layers
    )
    assert_same_with_gradients(first, second, [inputs, layers[0].weights])
    if seed % 3:
        assert_same(
            torch.func.jacrev(layers[0])(inputs), torch.autograd.functional.jacobian(layers[1], inputs)
        )


def entangling(width, measured=None):
    def circuit(inputs, weights):
        qml.AngleEmbedding(inputs, range(width))
        qml.StronglyEntanglingLayers(weights, range(width))
        return [qml.expval(qml.Z(wire)) for wire in range(measured or width)]

    return circuit


def test_a_wide_deep_circuit_takes_the_statevector_in_blocks(mocker):
    runs, inputs = mocker.spy(choosing.STATEVECTOR, "run"), samples(3, 14)
    ours, theirs = (
        layer_of(entangling(14), 14, {"weights": (3, 14, 3)}, None, backend=name)
        for name in ("fast", "pennylane")
    )
    theirs.weights = ours.weights
    assert_same_with_gradients(ours(inputs), theirs(inputs), [inputs, ours.weights])
    assert runs.call_count == 1


@pytest.mark.parametrize(("width", "depth"), [(3, 4), (20, 1), (60, 2)])
def test_narrow_and_shallow_circuits_keep_the_pauli_network(width, depth, mocker):
    runs = mocker.spy(choosing.STATEVECTOR, "run")
    layer_of(entangling(width, 2), width, {"weights": (depth, width, 3)}, None)(samples(2, width))
    assert not runs.called


def test_a_stacks_members_without_noise_take_the_statevector(mocker):
    models = [
        qgnn.QuantumRegressor(n_qubits=7, n_layers=4, noise=Noise(beta=beta), seed=seed)
        for seed, beta in enumerate([0, 0.01, 0])
    ]
    stacked, inputs, runs = (
        qgnn.stack(models),
        samples(8, 2).detach(),
        mocker.spy(choosing.STATEVECTOR, "run"),
    )
    outputs = stacked(inputs)
    assert runs.call_count == 1 and runs.spy_return.shape[0] == 16
    assert_same(outputs, torch.stack([model(inputs) for model in models]), 1e-12)
    assert_same(
        qgnn.jacobian(stacked, inputs), torch.stack([qgnn.jacobian(model, inputs) for model in models]), 1e-11
    )


@pytest.mark.parametrize(
    "settings", [{"n_qubits": 6}, {"readout": "local", "basis": "X"}, {"n_qubits": 6, "readout": "mlp"}]
)
def test_molecules(settings, statevector):
    noise, molecules = Noise(readout_error=[0.01, 0.05]), batch_of(*MIXED[:3])
    ours, theirs = (
        qgnn.QuantumGNN(**settings, n_layers=2, noise=noise, backend=name) for name in ("fast", "pennylane")
    )
    assert_same(ours(molecules), theirs(molecules))
    assert_same(qgnn.jacobian(ours, molecules), qgnn.jacobian(theirs, molecules))
    assert statevector.called


@pytest.mark.parametrize(
    ("width", "noise"), [(12, None), (7, Noise(beta=0.01))], ids=["statevector", "pauli"]
)
def test_a_float32_layer_computes_in_float32_within_its_accuracy(width, noise):
    layer, inputs = (
        layer_of(entangling(width), width, {"weights": (4, width, 3)}, noise).float(),
        samples(32, width).float(),
    )
    results = []
    for dtype in (torch.float32, torch.float64):
        outputs = layer.to(dtype)(inputs.to(dtype))
        results.append((outputs, *torch.autograd.grad(outputs.sum(), layer.weights)))
    for single, double in zip(*results, strict=True):
        assert_same(single.double(), double, 2e-5)
    assert not torch.equal(results[0][0], results[1][0].float())


def test_a_circuit_that_is_too_large_names_the_setting():
    with pytest.raises(InputError, match=r"GB.*trajectories"):
        layer_of(entangling(16), 16, {"weights": (4, 16, 3)})(samples(1, 16))
    with pytest.raises(InputError, match="GB") as refusal:
        layer_of(entangling(40), 40, {"weights": (6, 40, 3)}, None)(samples(1, 40))
    assert "trajectories" not in str(refusal.value)


def test_small_molecules_without_noise_share_one_call(mocker):
    spy = mocker.spy(choosing.STATEVECTOR, "prepare")
    cages = batch_of("C12C3C4C1C5C2C3C45", "C1C2C3CC4C1C2C34")
    qgnn.QuantumGNN(bond_block="symmetric", readout="mlp", seed=3)(cages).sum().backward()
    assert not spy.called
