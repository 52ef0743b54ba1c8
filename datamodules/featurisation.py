"""From a SMILES string to the one graph of its molecule, however the string spells it."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from rdkit import Chem, rdBase

from qgnn.errors import InputError

if TYPE_CHECKING:
    from torch_geometric.data import Data

MAX_SMILES_LENGTH = 2000

# From a bond's order to its position in qgnn.data.molecules.BOND_TYPES.
_BOND_TYPES = {1.0: 0, 1.5: 1, 2.0: 2, 3.0: 3}
_OTHER_BONDS = frozenset("<>$~")
_DATIVE = "; in place of a dative bond, write the ligand as a fragment of its own, with data.salts=whole"
_HYBRIDISATIONS = {Chem.HybridizationType.SP: 1, Chem.HybridizationType.SP2: 2, Chem.HybridizationType.SP3: 3}


class Graph(NamedTuple):
    """One molecule, as ``qgnn.data.Molecules.pack`` takes it."""

    atoms: np.ndarray
    bonds: np.ndarray
    smiles: str
    charges: np.ndarray


class SmilesError(InputError):
    """A SMILES that gives no graph."""


class DisconnectedError(SmilesError):
    """A salt or a mixture."""


def featurize(smiles: str, connected: bool = True) -> Data:
    """A molecule's heavy atoms and bonds in canonical order, without stereochemistry or isotopes.

    Args:
        connected: refuse a salt or a mixture. If false, one graph holds all its fragments.

    Returns:
        A PyG ``Data`` with ``x`` (atoms, 5): atomic number, heavy-atom degree, hydrogens, aromatic flag and
        hybridisation (1, 2, 3 for sp, sp², sp³, else 0); ``edge_index`` (2, bonds), each bond once as i < j;
        ``edge_type`` (bonds,): 0 single, 1 aromatic, 2 double, 3 triple; the formal ``charge`` (atoms,);
        and the canonical ``smiles``.

    Example:
        >>> featurize("OCC").x[:, 0].tolist()
        [6, 6, 8]
    """
    # Imported here so that selecting molecules from a file does not load torch.
    from qgnn.data.molecules import as_graph

    return as_graph(*graph_of(smiles, connected))


def graph_of(smiles: str, connected: bool = True) -> Graph:
    """``featurize`` as plain arrays, for many molecules at a time."""
    with rdBase.BlockLogs():
        canonical = _canonical(smiles, connected)
        molecule = _parse(canonical)
    if not _OTHER_BONDS.isdisjoint(canonical):
        advice = _DATIVE if "->" in canonical or "<-" in canonical else ""
        raise _refusal(smiles, f"has a bond that is not single, double, triple or aromatic{advice}")
    # Indexing is several times faster than RDKit's atom iterator.
    atoms = [
        (
            atom.GetAtomicNum(),
            atom.GetDegree(),
            atom.GetTotalNumHs(),
            atom.GetIsAromatic(),
            _HYBRIDISATIONS.get(atom.GetHybridization(), 0),
        )
        for atom in map(molecule.GetAtomWithIdx, range(molecule.GetNumAtoms()))
    ]
    orders = Chem.GetAdjacencyMatrix(molecule, useBO=True)
    starts, ends = orders.nonzero()
    pairs = zip(orders[starts, ends].tolist(), starts.tolist(), ends.tolist(), strict=True)
    bonds = sorted((_BOND_TYPES[order], i, j) for order, i, j in pairs if i < j)
    charges = np.zeros(len(atoms), np.int64)
    if "[" in canonical:
        charges[:] = [atom.GetFormalCharge() for atom in molecule.GetAtoms()]
    return Graph(np.array(atoms, np.int64), np.array(bonds, np.int64).reshape(-1, 3), canonical, charges)


def _canonical(smiles: str, connected: bool) -> str:
    if not isinstance(smiles, str):
        raise SmilesError(f"a SMILES must be a string; got a {type(smiles).__name__}")
    smiles = smiles.strip()
    if not smiles:
        raise SmilesError("the SMILES is empty")
    if len(smiles) > MAX_SMILES_LENGTH:
        raise _refusal(smiles, f"is too large: over {MAX_SMILES_LENGTH} characters")
    # RDKit would read the part before a space, or before a stray character, as the whole molecule.
    if " " in smiles or not (smiles.isascii() and smiles.isprintable()):
        raise _refusal(smiles, "is not valid: it holds a space or a character that SMILES does not use")
    molecule = _parse(smiles)
    if connected and "." in smiles and len(Chem.GetMolFrags(molecule)) > 1:
        raise _refusal(smiles, "is a salt or a mixture, not one connected molecule", DisconnectedError)
    if molecule.GetNumHeavyAtoms() < molecule.GetNumAtoms():
        molecule = Chem.RemoveAllHs(molecule)
        if molecule.GetNumHeavyAtoms() < molecule.GetNumAtoms():
            raise _refusal(smiles, "has a wildcard atom")
        if not molecule.GetNumAtoms():
            raise _refusal(smiles, "has no heavy atom")
    if ":" in smiles:
        for atom in molecule.GetAtoms():
            atom.SetAtomMapNum(0)
    return Chem.MolToSmiles(molecule, isomericSmiles=False)


def _parse(smiles: str) -> Chem.Mol:
    # Sanitising as a step of its own skips stereo perception, and says what is wrong.
    molecule = Chem.MolFromSmiles(smiles, sanitize=False)
    if molecule is None:
        raise _refusal(smiles, "is not valid: RDKit cannot parse it")
    try:
        Chem.SanitizeMol(molecule)
    except (ValueError, RuntimeError) as error:
        raise _refusal(smiles, f"is not valid: {str(error).strip().splitlines()[0]}") from None
    return molecule


def _refusal(smiles: str, reason: str, kind: type[SmilesError] = SmilesError) -> SmilesError:
    shown = smiles if len(smiles) <= 80 else smiles[:80] + "…"
    return kind(f"the SMILES {shown!r} {reason}")
