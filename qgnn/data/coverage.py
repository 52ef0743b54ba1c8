"""What molecules a model was trained on, so that it can say when it predicts beyond them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from qgnn.data.molecules import UNKNOWN_CHARGE, Molecules, element_symbols
from qgnn.data.samples import Samples

_MEASURES = ("size", "fragments", "charge", "charge", "charge", "charge")


@dataclass(frozen=True)
class Coverage:
    """The training molecules' ``elements``, as atomic numbers, and the ``most`` of each of ``_measures``."""

    elements: tuple[int, ...]
    most: tuple[int, ...]

    @classmethod
    def of(cls, train: Samples | None) -> Coverage | None:
        """None unless there are molecules."""
        if not train or not isinstance(molecules := train.inputs, Molecules):
            return None
        elements, most = np.unique(molecules.atoms[:, 0]), _measures(molecules).max(axis=0)
        return cls(tuple(elements.tolist()), tuple(most.tolist()))

    def joined(self, other: Coverage | None) -> Coverage:
        other = other or self
        return Coverage(
            tuple(sorted({*self.elements, *other.elements})), tuple(map(max, self.most, other.most))
        )

    @property
    def has_salts(self) -> bool:
        return self.most[_MEASURES.index("fragments")] > 1

    def beyond(self, molecules: Molecules) -> list[str]:
        """For each molecule, which of "size", "fragments" and "charge" exceed these, and its new elements."""
        found: list[list[str]] = [[] for _ in range(len(molecules))]
        for molecule, measure in np.argwhere(_measures(molecules) > self.most):
            found[molecule].append(_MEASURES[measure])
        for atom in np.flatnonzero(~np.isin(molecules.atoms[:, 0], self.elements)):
            found[molecules.owner_of(atom)].append(element_symbols()[molecules.atoms[atom, 0]])
        return [", ".join(dict.fromkeys(own)) for own in found]


def _measures(molecules: Molecules) -> np.ndarray:
    """(molecules, 6): atoms, fragments, and the net charge and the highest formal one, under either sign."""
    charges = np.where(molecules.charges == UNKNOWN_CHARGE, 0, molecules.charges)
    signed, owners = np.column_stack([charges, -charges]), np.arange(len(molecules)).repeat(molecules.sizes)
    net, formal = np.zeros((2, len(molecules), 2), np.int64)
    np.add.at(net, owners, signed)
    np.maximum.at(formal, owners, signed)
    fragments = [str(smiles).count(".") + 1 for smiles in molecules.smiles]
    return np.column_stack([molecules.sizes, fragments, net, formal])
