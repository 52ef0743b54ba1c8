"""What a user's molecules need, whether they come from a file or a PyG data set."""

from __future__ import annotations

import numpy as np

from datamodules.featurisation import Graph, graph_of
from datamodules.scaled import Unscaled
from datamodules.user_data import Record, UserDataModule
from qgnn.data import Molecules, Split
from qgnn.errors import InputError, check_integer


class UserMolecules(UserDataModule):
    """Keeps every row of one molecule in one split, however each is spelled."""

    max_atoms: int | None

    def limit_atoms(self, max_atoms: int | None) -> None:
        if max_atoms is not None:
            check_integer("data.max_atoms", max_atoms)
        self.max_atoms = max_atoms

    def graph_within_limit(self, smiles: str) -> Graph:
        graph = graph_of(smiles)
        if self.max_atoms is not None and len(graph.atoms) > self.max_atoms:
            raise InputError(
                f"the molecule is too large: {len(graph.atoms)} heavy atoms, "
                f"and data.max_atoms is {self.max_atoms} (above 20 needs model.readout=local)"
            )
        return graph

    def identity(self, record: Record) -> str:
        return record.inputs.smiles

    def unscaled(self, split: Split) -> Unscaled | None:
        records = self.records(split)
        if not records:
            return None
        _, graphs, targets = zip(*records, strict=True)
        return Unscaled(Molecules.pack(graphs), np.array(targets))
