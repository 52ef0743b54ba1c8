"""What a model was trained on, so that it can say when it predicts beyond that."""

import numpy as np
import torch

from qgnn.data import Molecules
from qgnn.data.molecules import element_symbols


class Coverage(torch.nn.Module):
    """The training molecules' ``elements``, as 1 by atomic number, and the most ``atoms`` in one.

    Both are frozen parameters and not buffers, since each member of a stack has its own.
    """

    def __init__(self) -> None:
        super().__init__()
        elements = torch.zeros(len(element_symbols()), dtype=torch.float64)
        self.elements = torch.nn.Parameter(elements, requires_grad=False)
        self.atoms = torch.nn.Parameter(torch.zeros((), dtype=torch.float64), requires_grad=False)

    def add(self, molecules: Molecules) -> None:
        self.elements.data[np.unique(molecules.atoms[:, 0])] = 1
        self.atoms.data.clamp_(min=float(molecules.sizes.max()))

    def beyond(self, molecules: Molecules) -> list[str]:
        """For each molecule, "size" if it is larger than any, and its new elements. Untrained, nothing."""
        found: list[list[str]] = [
            ["size"] * (0 < self.atoms.item() < size) for size in molecules.sizes.tolist()
        ]
        is_new = self.elements.numpy(force=True)[molecules.atoms[:, 0]] == 0
        for atom in np.flatnonzero(is_new & bool(self.atoms)):
            found[molecules.owner_of(atom)].append(element_symbols()[molecules.atoms[atom, 0]])
        return [", ".join(dict.fromkeys(own)) for own in found]
