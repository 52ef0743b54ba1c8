import json
from pathlib import Path

import numpy as np
import pytest
from rdkit import Chem

from datamodules import QM9DataModule, featurize
from datamodules.featurisation import graph_of
from datamodules.selection import heavy_atoms_in
from qgnn.errors import InputError

REFERENCE = json.loads((Path(__file__).parents[1] / "reference/molecules.json").read_text())
ELEMENTS = [6, 7, 8, 9, 16, 17]
AWKWARD = [
    "C[C@H](N)C(=O)O",
    "F/C=C\\C(/C)=N/[H]",
    "C[C@H]1CC[C@@H](C)CC1",
    "c1cc[nH]c1",
    "O=[N+]([O-])c1ccccc1Cl",
    "C[S@](=O)c1ccsc1",
    "[NH3+]CC([O-])=O",
    "C[CH]C=O",
    "O=c1cc[nH]c(=O)[nH]1",
    "Brc1ccc2ccccc2c1[SiH3]",
    "[He]",
]


def as_lists(graph):
    return graph.atoms.tolist(), graph.bonds.tolist(), graph.smiles


def test_graphs_match_the_reference():
    for case in REFERENCE["cases"]:
        graph = featurize(case["smiles"])
        assert graph.smiles == case["canonical"]
        assert graph.x.tolist() == [[ELEMENTS[element], *rest] for element, *rest in case["atoms"]]
        assert np.vstack([graph.edge_type, graph.edge_index]).T.tolist() == case["bonds"]


def spellings(smiles, rng):
    molecule = Chem.MolFromSmiles(smiles)
    explicit, labelled, mapped = Chem.AddHs(molecule), Chem.AddHs(molecule), Chem.Mol(molecule)
    for atom in labelled.GetAtoms():
        if rng.random() < 0.4:
            atom.SetIsotope(round(atom.GetMass()) + 1)
    for atom in mapped.GetAtoms():
        atom.SetAtomMapNum(int(rng.integers(1, 99)))
    for form in (molecule, explicit, labelled, mapped):
        shuffled = Chem.RenumberAtoms(form, rng.permutation(form.GetNumAtoms()).tolist())
        yield Chem.MolToSmiles(shuffled, canonical=False)
        yield Chem.MolToSmiles(shuffled, canonical=False, kekuleSmiles=True, allHsExplicit=True)
    yield smiles.replace("@@", "!").replace("@", "@@").replace("!", "@").replace("\\", "/")
    yield Chem.MolToSmiles(molecule, isomericSmiles=False)


def test_every_spelling_gives_one_graph():
    rng = np.random.default_rng(0)
    for smiles in AWKWARD + QM9DataModule().selection.smiles[::100]:
        expected = as_lists(graph_of(smiles))
        for spelling in spellings(smiles, rng):
            assert as_lists(graph_of(spelling)) == expected, spelling
            assert heavy_atoms_in(spelling) == len(expected[0]), spelling


def test_a_single_atom_has_no_bonds():
    graph = featurize(" C\n")
    assert graph.x.tolist() == [[6, 0, 4, 0, 3]]
    assert graph.edge_index.shape == (2, 0)


@pytest.mark.parametrize(
    ("smiles", "cause"),
    [
        ("", "empty"),
        (None, "must be a string"),
        ("C1CC", "cannot parse"),
        ("C(C)(C)(C)(C)C", "valence"),
        ("c1cccc1", "kekulize"),
        ("CC O", "space"),
        ("CCО", "character"),
        ("CC(=O)[O-].[Na+]", "salt"),
        ("[H+].[Cl-]", "salt"),
        ("[H][H]", "no heavy atom"),
        ("*CC", "wildcard"),
        ("N->[Pt]", "bond"),
        ("C~C", "bond"),
        ("C" * 5000, "too large"),
    ],
)
def test_a_refusal_gives_its_cause_and_prints_nothing(smiles, cause, capfd):
    with pytest.raises(InputError, match=cause):
        featurize(smiles)
    assert capfd.readouterr().err == ""


def test_charges_are_kept_and_a_salt_is_one_graph_on_request():
    assert [featurize(smiles).charge.tolist() for smiles in ("[O-]C", "[O]C")] == [[0, -1], [0, 0]]
    salt = featurize("[Na+].[O-]C", connected=False)
    assert salt.smiles == "C[O-].[Na+]" and salt.charge.tolist() == [0, -1, 1]
    assert salt.edge_index.tolist() == [[0], [1]]
