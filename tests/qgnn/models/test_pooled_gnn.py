from dataclasses import replace

import networkx as nx
import numpy as np
import pennylane as qml
import pytest
import torch
from torch_geometric.data import Batch

import qgnn
from datamodules import featurize
from qgnn.data import Molecules
from qgnn.engines import memory
from qgnn.engines.cones import running
from qgnn.models import gnn
from qgnn.models.molecules.pooled import composer, features, routed_cache
from qgnn.noise.drift import quadrature
from tests.devices import props
from tests.molecules import DRUG, MIXED, batch_of
from tests.oracle import CHANNELS, assert_same, assert_same_with_gradients, default_mixed

CORONENE = "c1cc2ccc3ccc4ccc5ccc6ccc1c1c2c3c4c5c61"
CAGES = ["C12C3C4C1C5C2C3C45", "C1C2CC12", "C1CC2CCC1C2", "C1CC2(CN2)C1", "C1CCCCCC1", "C1CCCCCCCCCCC1CC1CC1"]


def pooled(**settings):
    """With angles large enough for every gate to matter."""
    model = qgnn.QuantumGNN(readout="pooled", **{"n_circuits": 2} | settings)
    model.circuit.atoms.data *= 20
    model.readout.weight0.data *= 20
    return model


def trainable(model):
    return [parameter for parameter in model.parameters() if parameter.requires_grad]


def graphs(*smiles):
    return Batch.from_data_list([featurize(one, connected=False) for one in smiles])


def categories(smiles):
    atoms, bonds, _, charges = Molecules.from_pyg(graphs(smiles)).arrays(0)
    return features.categories_of(atoms, charges, bonds[:, 1:].tolist()).astype(int)


def written_out(model, smiles, bonds, channel, beta):
    """The model as its manual describes it, on default.mixed. ``bonds`` are in the order of their rounds."""
    angles = model.circuit.atoms[categories(smiles)].sum(1)

    def circuit(copy):
        for layer in range(model.hparams["n_layers"]):
            for wire, (polar, azimuth) in enumerate(angles[:, layer, :, copy]):
                qml.RY(np.pi / 2 + polar, wire)
                qml.RZ(azimuth, wire)
            for kind, i, j in bonds:
                qml.IsingZZ(model.circuit.bonds[layer, kind, copy], [i, j])
        return [qml.expval(pauli(wire)) for wire in range(len(angles)) for pauli in (qml.X, qml.Y, qml.Z)]

    vectors = default_mixed(circuit, len(angles), range(2), {}, channel, beta).view(2, -1, 3)
    units = vectors.transpose(0, 1).flatten(1) @ model.pooling.units.weight0.T + model.pooling.units.bias0
    units = units * units.sigmoid()
    pools = torch.cat([units.sum(0) / 16, units.mean(0), units.amax(0) / 4])
    return model.readout.weight0 @ pools + model.readout.bias0


@pytest.mark.parametrize(("channel", "layers"), list(zip(CHANNELS, (1, 1, 2, 2), strict=True)))
def test_it_matches_default_mixed(channel, layers):
    rounds = {
        "O=C1CC1": [(0, 1, 2), (0, 1, 3), (0, 2, 3), (2, 0, 1)],
        "N#CCC[O-]": [(0, 1, 2), (0, 3, 4), (0, 2, 3), (3, 0, 1)],
        "C[O-].[Na+]": [(0, 0, 1)],
        "C": [],
    }
    model = pooled(n_layers=layers, noise=qgnn.Noise(channel, 0.07))
    expected = torch.cat([written_out(model, *case, channel, 0.07) for case in rounds.items()])
    assert_same_with_gradients(model(graphs(*rounds)), expected, trainable(model))
    assert model.noisy_locations(graphs(*rounds)).tolist() == [layers * g for g in (16, 18, 8, 2)]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"bonds": False, "noise": {"beta": 0.1}},
        {"noise": {"beta": 0.01, "readout_error": [0.02, 0.1], "scale": 2}},
        {"noise": {"rules": [{"channel": "over_rotation", "angle": 0.3, "axis": "X", "gate_width": 2}]}},
        {"noise": {"rules": [{"channel": "joint_depolarizing", "p": 0.2}]}},
        {"noise": {"rules": [{"channel": "zz_crosstalk", "angle": 0.3, "pairs": [[0, 1]]}]}},
        {
            "noise": {
                "rules": [{"channel": "amplitude_damping", "beta": 1, "wires": [1]}],
                "readout_error": {2: 0.2},
            }
        },
        {"noise": {"beta": 0.1, "protected": ["layer1/IsingZZ/1/beta/1"]}},
        {"noise": {"calibration": props("manila"), "scale": 5}},
    ],
)
def test_every_kind_of_noise_matches_pennylane(settings):
    fast, slow = pooled(**settings), pooled(backend="pennylane", **settings)
    batch = batch_of("C1CC1=O", "c1ccoc1")
    assert_same(fast(batch), slow(batch))
    assert_same(qgnn.jacobian(fast, batch), qgnn.jacobian(slow, batch))


def test_drift_averages_the_bloch_vectors_for_each_member():
    noises = [
        qgnn.Noise("bit_flip", beta, drift={"spread": 0.3, "correlation_time": 5}) for beta in (0.01, 0.03)
    ]
    seen, batch = [], batch_of(*MIXED)

    def vectors(model):
        model.pooling.register_forward_pre_hook(lambda module, arguments: seen.append(arguments[1]))
        model(batch)
        return seen.pop()

    for got, noise in zip(vectors(qgnn.stack([pooled(noise=own) for own in noises])), noises, strict=True):
        steady = [
            share * vectors(pooled(noise=replace(noise, drift=None, scale=np.exp(0.3 * node))))[0]
            for node, share in zip(*quadrature(0.3), strict=True)
        ]
        assert_same(got, sum(steady))


@pytest.mark.parametrize("smiles", [DRUG, CORONENE, "C[N+](C)(C)C12CC1C2.[Br-]", *CAGES[:3]])
def test_without_noise_the_order_of_atoms_and_bonds_does_not_matter(smiles):
    model, graph, rng = pooled(n_layers=2), featurize(smiles, connected=False), np.random.default_rng(0)
    atoms, bonds = (torch.from_numpy(rng.permutation(count)) for count in (graph.num_nodes, graph.num_edges))
    other = graph.clone()
    other.x, other.charge, other.edge_type = graph.x[atoms], graph.charge[atoms], graph.edge_type[bonds]
    other.edge_index = atoms.argsort()[graph.edge_index[:, bonds]]
    assert_same_with_gradients(model(other), model(graph), trainable(model), 1e-12)


def test_it_tells_charges_rings_and_elements_apart():
    smiles = ["C[O-]", "C[O]", "[Na+]", "[K+]", "[Ca+2]", "[Fe+2]", "[Fe+3]", "CBr", "CI", "C[Se]C", "C[Te]C"]
    predictions = pooled()(graphs(*smiles, "C1CCCCC1", "C1CC1.C1CC1"))
    assert predictions.sort().values.diff().min() > 1e-6


@pytest.mark.parametrize("smiles", [DRUG, CORONENE, *CAGES, "C1CCC1.C1CCCCCCC1"])
def test_ring_features_are_those_of_the_graphs_cycles(smiles):
    graph = nx.Graph(featurize(smiles, connected=False).edge_index.T.tolist())
    cycles, found = [*nx.simple_cycles(graph)], categories(smiles) - categories("C")[0]
    graph.remove_edges_from([*nx.bridges(graph)])
    for atom in graph:
        smallest = min([len(cycle) for cycle in cycles if atom in cycle], default=2)
        assert found[atom, -2:].tolist() == [min(smallest, 8) - 2, max(graph.degree[atom] - 1, 0)]


def test_groups_and_periods_are_the_periodic_tables():
    places = {"[He]": (18, 1), "[Li+]": (1, 2), "B": (13, 2), "[Ti]": (4, 4), "I": (17, 5), "[Hg]": (12, 6)}
    for smiles, (group, period) in (places | {"[Gd+3]": (3, 6)}).items():
        assert (categories(smiles) - categories("C"))[0, 1:3].tolist() == [group - 14, period - 2]


def test_a_batch_equals_its_molecules_however_it_is_chunked(monkeypatch):
    model, smiles = pooled(noise={"beta": 0.02}), [*MIXED, DRUG]
    alone = torch.cat([model(featurize(one)) for one in smiles])
    monkeypatch.setattr(running, "_NUMBERS_AT_ONCE", 200)
    monkeypatch.setattr(gnn, "_OUTPUTS_AT_ONCE", 30_000)
    assert_same_with_gradients(model(batch_of(*smiles)), alone, trainable(model), 1e-12)


@pytest.mark.parametrize(
    "noise", [{"beta": 0.02}, {"rules": [{"channel": "over_rotation", "angle": 0.1, "axis": "X"}]}]
)
def test_the_work_for_an_atom_does_not_grow_with_the_molecule(noise):
    model = pooled(noise=noise)
    molecules = Molecules.from_pyg(
        batch_of(*["C" + "c1cc2ccc3ccc4ccc5ccc6cc(c1c1c2c3c4c5c61)C" * count for count in (2, 8)])
    )
    small, large = model.circuit.composer(model.noise.structure).composed(molecules, model.stack_noise)
    assert len(large.categories) == 201
    small, large = (np.mean([cone.plan.seconds for cone in own.cones.cones]) for own in (small, large))
    assert large < 1.5 * small


def test_a_molecule_is_planned_for_a_device_once_unless_a_warning_says_otherwise(monkeypatch, caplog):
    model, batch = pooled(noise={"calibration": props("manila")}), batch_of("CCO", "C=CC", "CC#N")
    planned, cones = [], composer.Cones
    monkeypatch.setattr(composer, "Cones", lambda *given: planned.append(cones(*given)) or planned[-1])
    routed_cache._cache_of.cache_clear()
    first = model(batch)
    memory._cache.clear()
    assert torch.equal(model(batch), first) and len(planned) == 3

    too_little = sum(own.nbytes for own in planned) - 1
    monkeypatch.setattr(routed_cache, "_SHARE_OF_LIMIT", too_little / memory.memory_limit())
    with torch.no_grad():
        assert torch.equal(model(batch), first) and not caplog.text
    assert any(getattr(item, "cones", None) is planned[-1] for item in memory._cache.values())
    assert torch.equal(model(batch), first) and caplog.text.count(memory.LIMIT_VARIABLE) == 1


def test_shots_scatter_round_the_exact_value():
    batch = batch_of(*MIXED)
    assert 0 < (pooled(shots=10**6)(batch) - pooled()(batch)).abs().max() < 1e-2


def test_without_bonds_all_else_starts_alike_and_the_circuit_has_none():
    whole, bare = pooled(), pooled(bonds=False, noise={"beta": 0.1})
    assert whole.state_dict().keys() - bare.state_dict().keys() == {"circuit.bonds"}
    assert all(torch.equal(whole.get_parameter(name), value) for name, value in bare.named_parameters())
    assert "IsingZZ" in qgnn.draw(whole, "CCO") and "IsingZZ" not in qgnn.draw(bare, "CCO")
    assert qgnn.draw(bare, "CCO").count("depolarizing(0.1)") == 6


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"basis": "X"}, "model.basis = X needs model.readout = linear, mlp or local"),
        ({"bond_block": "symmetric"}, "model.bond_block = symmetric needs"),
        ({"readout": "local", "bonds": False}, "model.bonds = False needs model.readout = pooled"),
        ({"n_circuits": 0}, "model.n_circuits"),
        ({"trajectories": 4}, "leave model.trajectories unset"),
        ({"loss": "surrogate"}, "linear in the state"),
        ({"elements": ["C"]}, "has O, which is not in model.elements"),
        ({"n_qubits": 2}, "3 heavy atoms, and model.n_qubits is 2"),
        ({"noise": {"rules": [{"channel": "bit_flip", "beta": 0.1, "gates": ["CNOT"]}]}}, "matches no gate"),
    ],
)
def test_refusals_name_the_cause(settings, cause):
    with pytest.raises(qgnn.InputError, match=cause):
        qgnn.QuantumGNN(**{"readout": "pooled"} | settings)(batch_of("CCO"))


def test_a_graph_without_charges_is_not_taken_for_neutral():
    graph = featurize("C[O-]")
    del graph.charge
    assert qgnn.QuantumGNN()(graph).isfinite()
    with pytest.raises(qgnn.InputError, match="no formal charges"):
        pooled()(graph)
