"""Both bond blocks against a circuit written out here, from the method's description."""

import pennylane as qml
import pytest
import torch

import qgnn
from qgnn.data import Molecules
from tests.molecules import batch_of
from tests.oracle import CHANNELS, assert_same, assert_same_with_gradients, default_mixed
from tests.qgnn.models.test_gnn import check_backends_agree, randomised

ELEMENTS = [6, 7, 8, 9, 16, 17]
LOCATIONS = {"one_sided": 10, "symmetric": 15}


def written_out(block, atoms, bonds):
    def circuit(_, alpha, eta, nu, edges):
        for wire, (number, d, h, a, s) in enumerate(atoms.tolist()):
            qml.RY(alpha[ELEMENTS.index(number), 0] * (1 + d / 4), wire)
            qml.RZ(alpha[ELEMENTS.index(number), 1] * (1 + h / 4 + a / 2), wire)
            qml.RX(eta * s / 3, wire)
            qml.Rot(*nu[wire], wire)
        for kind, i, j in bonds.tolist():
            u, v, c, p = edges[kind]
            turns, ends = [(qml.RY, u), (qml.RZ, v)], [j]
            if block == "symmetric":
                turns, ends = [(qml.RZ, v), (qml.RY, u)], [i, j]
            for wire in ends:
                for gate, angle in turns:
                    gate(angle, wire)
            qml.CNOT([i, j])
            qml.RZ(c, j)
            qml.CNOT([i, j])
            for wire in ends:
                qml.PhaseShift(p, wire)
                for gate, angle in reversed(turns):
                    gate(-angle, wire)
        return qml.probs(range(len(atoms)))

    return circuit


@pytest.mark.parametrize("block", LOCATIONS)
@pytest.mark.parametrize(
    ("channel", "beta", "smiles"),
    [
        *zip(CHANNELS, [0.03] * 4, ["C1=CO1", "CC(N)=O", "c1ccoc1", "FCC#N"], strict=True),
        ("bit_flip", 0, "CC=O"),
    ],
)
def test_values_gradients_and_g_match_default_mixed(block, channel, beta, smiles):
    batch = batch_of(smiles)
    atoms, bonds, *_ = Molecules.from_pyg(batch).arrays(0)
    model = randomised(n_qubits=len(atoms), bond_block=block, noise=qgnn.Noise(channel, beta))
    layer, readout = model.circuit, model.readout
    weights = {"alpha": layer.alpha[0], "eta": layer.eta[0], "nu": layer.nu[0], "edges": layer.bonds[0]}
    probabilities = default_mixed(
        written_out(block, atoms, bonds), len(atoms), [None], weights, channel, beta
    )
    expected = (probabilities @ readout.weight0.T + readout.bias0)[:, 0]
    assert_same_with_gradients(model(batch), expected, list(model.parameters()))
    assert model.noisy_locations(batch) == [4 * len(atoms) + LOCATIONS[block] * len(bonds)]


def test_the_symmetric_block_runs_on_pennylanes_devices_too():
    noise = {"channel": "amplitude_damping", "beta": 0.02}
    check_backends_agree(
        batch_of("CC=O", "CN"), readout="local", n_layers=2, bond_block="symmetric", noise=noise
    )


def test_only_the_symmetric_block_ignores_which_end_is_first():
    atoms, bonds, _, charges = Molecules.from_pyg(batch_of("CO")).arrays(0)
    both = Molecules.pack([(atoms, bonds, "", charges), (atoms[::-1], bonds, "", charges)])
    assert_same(*randomised(readout="local", bond_block="symmetric")(both), 1e-13)
    assert not torch.isclose(*randomised(readout="local")(both))


def test_an_unknown_block_is_refused():
    with pytest.raises(qgnn.InputError, match=r"model\.bond_block.*symmetric"):
        qgnn.QuantumGNN(bond_block="both")
