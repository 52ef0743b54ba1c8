import csv
import gzip
import os
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn.utils import parameters_to_vector, vector_to_parameters

import qgnn
from datamodules import QM9DataModule, featurize
from qgnn.data import Molecules
from qgnn.models import gnn
from tests.molecules import DRUG, MIXED, batch_of
from tests.oracle import CHANNELS, assert_same, reference_values

REFERENCE = reference_values("molecules")


def randomised(seed=0, **settings):
    model = qgnn.QuantumGNN(**settings)
    count = len(parameters_to_vector(model.parameters()))
    vector_to_parameters(torch.tensor(np.random.default_rng(seed).normal(size=count)), model.parameters())
    return model


def value_and_gradient(model, batch):
    predictions = model(batch)
    gradients = torch.autograd.grad(predictions.sin().sum(), list(model.parameters()), materialize_grads=True)
    return torch.cat([predictions.detach(), parameters_to_vector([part.contiguous() for part in gradients])])


def check_backends_agree(batch, **settings):
    fast, slow = (
        value_and_gradient(randomised(backend=name, **settings), batch) for name in ("fast", "pennylane")
    )
    assert_same(fast, slow)


@pytest.mark.parametrize("case", REFERENCE["cases"], ids=lambda case: f"{case['smiles']}-{case['channel']}")
def test_reference_values(case):
    n = len(case["atoms"])
    model = qgnn.QuantumGNN(n, basis=case["basis"], noise=qgnn.Noise(case["channel"], case["beta"]))
    vector_to_parameters(
        torch.tensor(REFERENCE[f"theta_{n}_qubits"], dtype=torch.float64), model.parameters()
    )
    batch = batch_of(case["smiles"])
    assert_same(model(batch), [case["prediction"]])
    assert_same(qgnn.jacobian(model, batch)[0, : len(case["circuit_gradient"])], case["circuit_gradient"])
    assert model.noisy_locations(batch) == [case["g"]]


@pytest.mark.parametrize(
    ("settings", "count"), [({}, 310), ({"n_qubits": 9}, 569), ({"readout": "mlp"}, 33_078)]
)
def test_parameter_counts(settings, count):
    assert sum(parameter.numel() for parameter in qgnn.QuantumGNN(**settings).parameters()) == count


@pytest.mark.parametrize(("channel", "size"), list(zip(CHANNELS, (1, 2, 3, 16), strict=True)))
def test_random_molecules_match_default_mixed(channel, size):
    rng = np.random.default_rng(size)
    pool = QM9DataModule(heavy_atoms=4 + (size < 4), n_train=20, pool=20, n_test=1).samples("train")
    batch = pool.take(rng.permutation(20)[:size]).as_batch()
    check_backends_agree(
        batch, n_qubits=4 + (size < 4), noise=qgnn.Noise(channel, rng.uniform(0, 0.2)), seed=size
    )


@pytest.mark.parametrize(
    "settings",
    [
        {"n_qubits": 6, "basis": "X", "readout": "mlp"},
        {"n_qubits": 5, "n_layers": 2, "noise": {"channel": "amplitude_damping", "beta": 0.03}},
        {"readout": "local", "n_layers": 2, "noise": {"channel": "bit_flip", "beta": 0.02}},
        {"readout": "local", "basis": "X", "noise": {"beta": 0.01, "readout_error": [0.02, 0.1]}},
        {
            "n_qubits": 5,
            "noise": {
                "rules": [{"channel": "amplitude_damping", "beta": 0.1, "gate_width": 2, "wires": [1, 4]}],
                "readout_error": {0: [0.02, 0.1], 4: 0.2},
            },
        },
    ],
)
def test_mixed_sizes_and_variants_match_default_mixed(settings):
    check_backends_agree(batch_of(*MIXED[:4]), **settings)


@pytest.mark.parametrize("beta", [0, 0.5, 1])
@pytest.mark.parametrize("channel", CHANNELS)
def test_the_ends_of_the_range_have_finite_gradients(channel, beta):
    assert value_and_gradient(randomised(noise=qgnn.Noise(channel, beta)), batch_of(*MIXED)).isfinite().all()


def test_spellings_of_one_molecule_get_one_prediction():
    spellings = ["Cc1ccccc1O", "Oc1ccccc1C", "CC1=C(O)C=CC=C1", "[H]Oc1c([H])cccc1C([H])([H])[H]"]
    assert len(set(randomised()(batch_of(*spellings)).tolist())) == 1


def test_a_batch_equals_its_molecules_however_it_is_chunked(monkeypatch):
    model = randomised(noise={"beta": 0.02})
    alone = torch.cat([model(featurize(smiles)) for smiles in MIXED])
    assert_same(model(batch_of(*MIXED)), alone, 1e-13)
    monkeypatch.setattr(gnn, "_OUTPUTS_AT_ONCE", 4 * 256)
    assert_same(model(batch_of(*MIXED)), alone, 1e-13)


def check_against_finite_differences(model, batch):
    theta = parameters_to_vector(model.parameters()).detach()
    direction = torch.tensor(np.random.default_rng(1).normal(size=len(theta)))
    slope, ends = qgnn.jacobian(model, batch) @ direction, []
    for step in (1e-6, -1e-6):
        vector_to_parameters(theta + step * direction, model.parameters())
        ends.append(model(batch))
    assert_same(slope, (ends[0] - ends[1]) / 2e-6, 1e-6)


def test_the_local_readout_takes_a_drug_molecule():
    model = randomised(readout="local", noise={"channel": "amplitude_damping", "beta": 0.02})
    assert featurize(DRUG).num_nodes == 51
    check_against_finite_differences(model, batch_of(DRUG))


def test_all_probabilities_of_twenty_atoms_sum_to_one():
    model, batch = randomised(n_qubits=20, noise={"beta": 0.02}), batch_of("CC(=O)Nc1ccc(OC(=O)c2ccccc2O)cc1")
    assert batch.num_nodes == 20
    check_against_finite_differences(model, batch)
    model.readout.weight0.data.fill_(1)
    assert_same(model(batch), 1 + model.readout.bias0)


def test_the_local_readout_takes_every_size_in_pcqm4mv2():
    if "QGNN_PCQM4MV2_ROOT" not in os.environ:
        pytest.skip("QGNN_PCQM4MV2_ROOT is not set")
    with gzip.open(Path(os.environ["QGNN_PCQM4MV2_ROOT"]) / "pcqm4m-v2/raw/data.csv.gz", "rt") as file:
        smiles = [row["smiles"] for row, _ in zip(csv.DictReader(file), range(8200), strict=False)]
    model, by_size = randomised(readout="local", noise={"beta": 0.02}), {}
    for one in smiles:
        try:
            graph = featurize(one)
        except qgnn.InputError:
            continue
        if not any(model.problems(Molecules.from_pyg(graph))):
            by_size[graph.num_nodes] = one
    assert max(by_size) >= 20
    check_against_finite_differences(model, batch_of(*by_size.values()))


@pytest.mark.parametrize(
    ("settings", "smiles", "cause"),
    [
        ({"n_qubits": 2}, "CCO", "3 heavy atoms, and model.n_qubits is 2"),
        ({}, "CBr", "has Br, which is not in model.elements"),
        ({"elements": ["C", "Xx"]}, "C", "model.elements"),
        ({"n_qubits": 21}, "C", "model.n_qubits"),
        (
            {"noise": {"rules": [{"channel": "bit_flip", "beta": 0.1, "gates": ["CZ"]}]}},
            "CC",
            "matches no gate",
        ),
        ({"readout": "local", "n_layers": 12}, DRUG, "would need about"),
    ],
)
def test_refusals_name_the_cause(settings, smiles, cause):
    with pytest.raises(qgnn.InputError, match=cause):
        qgnn.QuantumGNN(**settings)(batch_of(smiles))


def test_it_takes_its_size_and_bias_from_the_data():
    model, data = qgnn.QuantumGNN(), QM9DataModule(heavy_atoms=5, n_train=20, pool=20, n_test=10)
    model.adapt(data)
    assert model.hparams["n_qubits"] == 5
    assert_same(model.readout.bias0, data.samples("train").targets.mean()[None])
