"""A split held in memory."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset

from qgnn.data.keys import digest, ties_of
from qgnn.data.molecules import Molecules, as_graph
from qgnn.data.scaling import Scaling
from qgnn.tasks import TASKS, Regression, Task


@dataclass(frozen=True, eq=False)
class Samples(Dataset):
    """Inputs, a (samples, features) tensor or molecules, with (samples,) or (samples, targets) targets.

    An item or a batch is an ``(inputs, targets)`` pair, or for molecules a PyG object with ``y``.

    The bundled datamodules add the ``scaling`` that they applied, and each row's ``keys``.
    """

    inputs: torch.Tensor | Molecules
    targets: torch.Tensor
    scaling: Scaling | None = None
    keys: np.ndarray | None = None
    task: Task = field(default_factory=Regression)

    @classmethod
    def scaled(cls, inputs: Any, targets: np.ndarray, scaling: Scaling | None, **known: Any) -> Samples:
        """From values in their own units, and the ``keys`` and ``task`` if those are ``known``."""
        targets = scaling.scale_targets(targets) if scaling else targets
        # Samples first asked for under inference mode are kept, and may be differentiated through later.
        with torch.inference_mode(False):
            return cls(model_inputs(inputs, scaling), torch.tensor(targets), scaling, **known)

    @property
    def ties(self) -> np.ndarray:
        """(samples, 0 to 4) digests of each sample's molecule, group, scaffold and parent, where known."""
        if self.keys is not None:
            return ties_of(self.keys, isinstance(self.inputs, Molecules))
        if isinstance(self.inputs, Molecules) and all(self.inputs.smiles):
            return np.array([[digest(smiles.encode())] for smiles in self.inputs.smiles])
        return np.empty((len(self), 0), np.int64)

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, index: int) -> Any:
        if isinstance(self.inputs, Molecules):
            graph = as_graph(*self.inputs.arrays(range(len(self))[index]))
            graph.y = self.targets[index].unsqueeze(0)
            return graph
        return self.inputs[index], self.targets[index]

    def take(self, indices: np.ndarray) -> Samples:
        keys = None if self.keys is None else self.keys[indices]
        return Samples(take(self.inputs, indices), take(self.targets, indices), self.scaling, keys, self.task)

    def as_batch(self) -> Any:
        if isinstance(self.inputs, Molecules):
            return self.inputs.collate(self.targets)
        return self.inputs, self.targets


def take(inputs: Any, rows: np.ndarray) -> Any:
    """A copy of these samples of a tensor, of ``Molecules`` or of a PyG batch."""
    if isinstance(inputs, torch.Tensor):
        return inputs[torch.from_numpy(np.ascontiguousarray(rows))]
    if isinstance(inputs, Molecules):
        return inputs.take(rows)
    return type(inputs).from_data_list(inputs.index_select(rows))


def sample_count(inputs: Any) -> int:
    return len(inputs) if isinstance(inputs, torch.Tensor | Molecules) else getattr(inputs, "num_graphs", 1)


def declared_task(owner: object) -> Task | None:
    """The ``task`` of a datamodule or a model, or the one that it names. A user's may mean something else."""
    task = getattr(owner, "task", None)
    if isinstance(task, str) and task in TASKS:
        return Task.named(task)
    return task if isinstance(task, Task) else None


def model_inputs(inputs: np.ndarray | Molecules, scaling: Scaling | None) -> torch.Tensor | Molecules:
    """Molecules, or a table's (rows, features) values, as a model with this scaling takes them."""
    if isinstance(inputs, Molecules):
        return inputs
    scaled = scaling.scale_features(inputs) if scaling and scaling.features else inputs
    return torch.tensor(np.ascontiguousarray(scaled))
