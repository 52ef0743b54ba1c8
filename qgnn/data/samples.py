"""A split held in memory."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset

from qgnn.data.molecules import Molecules


@dataclass(frozen=True, eq=False)
class Samples(Dataset):
    """Inputs, a (samples, features) tensor or molecules, with their (samples,) targets.

    An item or a batch is an ``(inputs, targets)`` pair, or for molecules a PyG object with ``y``.
    """

    inputs: torch.Tensor | Molecules
    targets: torch.Tensor

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, index: int) -> Any:
        if isinstance(self.inputs, Molecules):
            graph = self.inputs.graph(index)
            graph.y = self.targets[index].reshape(1)
            return graph
        return self.inputs[index], self.targets[index]

    def take(self, indices: np.ndarray) -> Samples:
        positions = torch.from_numpy(np.ascontiguousarray(indices))
        inputs = self.inputs.take(indices) if isinstance(self.inputs, Molecules) else self.inputs[positions]
        return Samples(inputs, self.targets[positions])

    def as_batch(self) -> Any:
        if isinstance(self.inputs, Molecules):
            return self.inputs.collate(self.targets)
        return self.inputs, self.targets
