"""What the classical controls read: a table's features, or a chemist's description of each molecule."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from qgnn.data import Molecules

_MORGAN_RADIUS, _MORGAN_SIZE = 2, 2048
# RDKit's whole list is far slower, and changes from release to release.
DESCRIPTORS = (
    *("amw", "NumHeavyAtoms", "NumHeteroatoms", "NumHBD", "NumHBA", "NumRotatableBonds", "NumAmideBonds"),
    *("NumRings", "NumAromaticRings", "NumAliphaticRings", "NumSaturatedRings", "NumHeterocycles"),
    *("NumSpiroAtoms", "NumBridgeheadAtoms", "FractionCSP3", "labuteASA", "tpsa", "CrippenClogP"),
    *("CrippenMR", "chi0v", "chi1v", "hallKierAlpha"),
)


@dataclass(frozen=True)
class Description:
    """Molecules' (molecules, 2048) Morgan counts, and their (molecules, descriptors) ``DESCRIPTORS``."""

    counts: sparse.csr_array
    descriptors: np.ndarray

    def features(self, training: np.ndarray) -> sparse.csr_array:
        """Both side by side, the descriptors standardised as those of the ``training`` molecules would be."""
        spread = np.where(np.ptp(training, axis=0) > 1e-9, training.std(axis=0), np.inf)
        standard = sparse.csr_array((self.descriptors - training.mean(axis=0)) / spread)
        return sparse.hstack([self.counts, standard], format="csr")


def describe(molecules: Molecules) -> Description | None:
    """None if a molecule has no SMILES."""
    from rdkit import Chem  # a table does not wait for RDKit
    from rdkit.Chem.rdFingerprintGenerator import GetMorganGenerator
    from rdkit.Chem.rdMolDescriptors import Properties

    generator = GetMorganGenerator(radius=_MORGAN_RADIUS, fpSize=_MORGAN_SIZE)
    properties, counts = Properties(list(DESCRIPTORS)), sparse.lil_array((len(molecules), _MORGAN_SIZE))
    descriptors = np.empty((len(molecules), len(DESCRIPTORS)))
    for row, smiles in enumerate(molecules.smiles):
        if not smiles or (molecule := Chem.MolFromSmiles(smiles)) is None:
            return None
        own = generator.GetCountFingerprint(molecule).GetNonzeroElements()
        counts[row, list(own)] = list(own.values())
        descriptors[row] = list(properties.ComputeProperties(molecule))
    return Description(counts.tocsr(), descriptors)
