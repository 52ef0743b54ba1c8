"""Molecular graphs packed into flat arrays, so that a batch is a few gathers instead of a PyG collation."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
import torch

from qgnn.errors import InputError

if TYPE_CHECKING:
    from torch_geometric.data import Batch, Data

BOND_TYPES = ("single", "aromatic", "double", "triple")
ATOM_COLUMNS = ("atomic number", "heavy-atom degree", "hydrogens", "aromatic", "hybridisation")
UNKNOWN_CHARGE = -128


@dataclass(frozen=True, eq=False)
class Molecules:
    """Graph k owns ``atoms[atom_starts[k]:atom_starts[k + 1]]``, and likewise its bonds.

    atoms: (atoms, 5) int64, by ``ATOM_COLUMNS``. As a PyG ``Data`` this is ``x``.
    bonds: (bonds, 3) int64 rows (type, i, j) in the order of application, i and j counted within the
        graph. As a ``Data`` these are ``edge_type`` and ``edge_index``, each bond listed once.
    smiles: (graphs,) object array.
    charges: (atoms,) int64 formal charges, as a ``Data``'s ``charge``, or else ``UNKNOWN_CHARGE``.
    """

    atoms: np.ndarray
    bonds: np.ndarray
    atom_starts: np.ndarray
    bond_starts: np.ndarray
    smiles: np.ndarray
    charges: np.ndarray

    @classmethod
    def pack(cls, graphs: Sequence[tuple[np.ndarray, np.ndarray, str, np.ndarray]]) -> Molecules:
        """From each graph's (atoms, bonds, SMILES, charges)."""
        atoms, bonds, smiles, charges = zip(*graphs, strict=True) if graphs else ((), (), (), ())
        return cls(
            np.concatenate([np.empty((0, len(ATOM_COLUMNS)), np.int64), *atoms]),
            np.concatenate([np.empty((0, 3), np.int64), *bonds]),
            _starts([len(rows) for rows in atoms]),
            _starts([len(rows) for rows in bonds]),
            np.array(smiles, dtype=object),
            np.concatenate([np.empty(0, np.int64), *charges]),
        )

    @classmethod
    def from_pyg(cls, graphs: Data | Batch) -> Molecules:
        """From one featurised graph or a batch of them."""
        fields = graphs.to_dict() if hasattr(graphs, "stores") else {}
        x = fields.get("x")
        if x is None or "edge_type" not in fields or x.shape[1:] != (5,) or x.is_floating_point():
            raise InputError(
                f"expected molecules made by datamodules.featurize; got a {type(graphs).__name__}"
                + (" with other features" if fields else "")
            )
        atoms = x.cpu().numpy().astype(np.int64, copy=False)
        atom_starts = fields["ptr"].cpu().numpy() if "ptr" in fields else np.array([0, len(atoms)])
        ends = fields["edge_index"].cpu().numpy()
        owners = atom_starts[1:].searchsorted(ends[0], "right")
        bonds = np.empty((len(owners), 3), np.int64)
        bonds[:, 0] = fields["edge_type"].cpu().numpy()
        np.subtract(ends, atom_starts.take(owners), out=bonds.T[1:])
        smiles = np.empty(len(atom_starts) - 1, dtype=object)
        smiles[:] = fields.get("smiles", "")
        charge = fields.get("charge")
        # A user's own field of this name may hold partial charges, or the molecule's.
        if (
            isinstance(charge, torch.Tensor)
            and charge.shape == (len(atoms),)
            and not charge.is_floating_point()
        ):
            charges = charge.cpu().numpy().astype(np.int64, copy=False)
        else:
            charges = np.full(len(atoms), UNKNOWN_CHARGE)
        bond_starts = owners.searchsorted(np.arange(len(atom_starts)))
        return cls(atoms, bonds, atom_starts, bond_starts, smiles, charges)

    def __len__(self) -> int:
        return len(self.smiles)

    @property
    def sizes(self) -> np.ndarray:
        """Each graph's number of atoms."""
        return self.atom_starts[1:] - self.atom_starts[:-1]

    def owner_of(self, atom: int | np.integer) -> int:
        """The graph that has this row of ``atoms``."""
        return int(self.atom_starts.searchsorted(atom, "right")) - 1

    def arrays(self, index: int) -> tuple[np.ndarray, np.ndarray, str, np.ndarray]:
        """One graph, as ``pack`` takes it."""
        own = slice(*self.atom_starts[index : index + 2])
        bonds = self.bonds[self.bond_starts[index] : self.bond_starts[index + 1]]
        return self.atoms[own], bonds, self.smiles[index], self.charges[own]

    def take(self, indices: np.ndarray) -> Molecules:
        atom_rows, atom_starts = _ranges(self.atom_starts, indices)
        bond_rows, bond_starts = _ranges(self.bond_starts, indices)
        atoms, bonds = self.atoms[atom_rows], self.bonds[bond_rows]
        return Molecules(
            atoms, bonds, atom_starts, bond_starts, self.smiles[indices], self.charges[atom_rows]
        )

    def collate(self, targets: torch.Tensor | None = None) -> Batch:
        """The ``Batch`` that PyG's ``Batch.from_data_list`` would give."""
        count = len(self)
        offsets = self.atom_starts[:-1].repeat(self.bond_starts[1:] - self.bond_starts[:-1])
        atom_starts, bond_starts = torch.from_numpy(self.atom_starts), torch.from_numpy(self.bond_starts)
        each, unshifted = torch.arange(count + 1), torch.zeros(count, dtype=torch.int64)
        fields = {
            "x": (torch.from_numpy(self.atoms), atom_starts, unshifted),
            "edge_index": (torch.from_numpy(self.bonds[:, 1:].T + offsets), bond_starts, atom_starts[:-1]),
            "edge_type": (torch.from_numpy(self.bonds[:, 0].copy()), bond_starts, unshifted),
            "smiles": (self.smiles.tolist(), each, None),
            "charge": (torch.from_numpy(self.charges), atom_starts, unshifted),
        }
        if targets is not None:
            fields["y"] = (targets, each, unshifted)
        batch = copy.copy(_empty_batch())
        batch.update({name: field[0] for name, field in fields.items()})
        batch.batch, batch.ptr = torch.from_numpy(np.arange(count).repeat(self.sizes)), atom_starts
        batch._num_graphs = count
        batch._slice_dict = {name: field[1] for name, field in fields.items()}
        batch._inc_dict = {name: field[2] for name, field in fields.items()}
        return batch


@cache
def _empty_batch() -> Batch:
    """To copy, since PyG's constructor inspects signatures for longer than a batch takes to simulate."""
    from torch_geometric.data import Batch

    return Batch()


@cache
def element_symbols() -> list[str]:
    """By atomic number."""
    from rdkit import Chem

    return [Chem.GetPeriodicTable().GetElementSymbol(number) for number in range(119)]


def as_graph(atoms: np.ndarray, bonds: np.ndarray, smiles: str, charges: np.ndarray) -> Data:
    # Imported here because runs on tables never need PyG, which is slow to load.
    from torch_geometric.data import Data

    return Data(
        x=torch.from_numpy(atoms.copy()),
        edge_index=torch.from_numpy(bonds[:, 1:].T.copy()),
        edge_type=torch.from_numpy(bonds[:, 0].copy()),
        smiles=smiles,
        charge=torch.from_numpy(charges.copy()),
    )


def _starts(lengths: Sequence[int] | np.ndarray) -> np.ndarray:
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


def _ranges(starts: np.ndarray, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the chosen graphs, and where each graph starts among them."""
    lengths = starts[indices + 1] - starts[indices]
    new_starts = _starts(lengths)
    return np.arange(new_starts[-1]) + (starts[indices] - new_starts[:-1]).repeat(lengths), new_starts
