"""One view of a quantum model, a stack or any other module, for whatever trains or measures them."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch

from qgnn.data import SplitReader, by_member, sample_count
from qgnn.errors import InputError
from qgnn.layer.inspection import evaluating
from qgnn.models.base import QuantumModel
from qgnn.models.derivatives.gradients import gradients_in_turn, per_sample_gradients
from qgnn.models.raw_rows import as_inputs
from qgnn.models.sampling import sampling_layers
from qgnn.tasks import Regression, Task


class Members:
    """A ``module`` seen as ``count`` members. Any torch module but a stack is one member.

    Member m sees the inputs ``rows[m]``, or all of them if ``rows`` is None.
    """

    is_quantum = False
    seeds: Sequence[int] | None = None

    def __init__(self, module: Any) -> None:
        self.module, self.count = module, len(self.seeds or [None])
        self.trainable = [parameter for parameter in module.parameters() if parameter.requires_grad]
        self.parameter_count = sum(parameter.numel() for parameter in self.trainable) // self.count

    def solo(self, index: int) -> Members:
        """One member, as a module of its own."""
        return self

    def predict(self, inputs: Any, rows: np.ndarray | None) -> torch.Tensor:
        """The predictions, (members, samples, outputs)."""
        outputs = self.module(inputs)
        if outputs.numel() % sample_count(inputs):
            raise InputError(
                f"the model gives shape {tuple(outputs.shape)} for {sample_count(inputs)} samples"
            )
        return by_member(outputs.reshape(sample_count(inputs), -1), rows, 1)

    def jacobians(self, inputs: Any, rows: np.ndarray | None, task: Task) -> torch.Tensor:
        """The gradient of each of the task's effective outputs, (members, samples, outputs, parameters)."""
        return by_member(gradients_in_turn(self.module, self.trainable, inputs, task), rows, 1)

    def noisy_locations(self, splits: SplitReader) -> np.ndarray | None:
        """(members,) the mean g over the training set, if it is known."""
        return None

    @property
    def circuit_parameters(self) -> list[torch.nn.Parameter]:
        """The trainable gate angles: the parameters of its PennyLane layers."""
        layers = [module for module in self.module.modules() if hasattr(module, "qnode")]
        chosen = {parameter for layer in layers for parameter in layer.parameters()}
        return [parameter for parameter in self.trainable if parameter in chosen]

    @property
    def circuit_columns(self) -> np.ndarray:
        """Where the gate angles lie among the columns of a member's Jacobian."""
        chosen = set(self.circuit_parameters)
        sizes = [parameter.numel() // self.count for parameter in self.trainable]
        return np.flatnonzero(np.repeat([parameter in chosen for parameter in self.trainable], sizes))


class _QuantumMembers(Members):
    is_quantum = True

    def __init__(self, module: QuantumModel) -> None:
        self.seeds = module.seeds
        super().__init__(module)

    def solo(self, index: int) -> Members:
        model = self.module
        return (
            members_of(model.member(index).to(model.device).train(model.training)) if model.stacked else self
        )

    def predict(self, inputs: Any, rows: np.ndarray | None) -> torch.Tensor:
        return self.module.outputs(inputs, rows)

    def jacobians(self, inputs: Any, rows: np.ndarray | None, task: Task) -> torch.Tensor:
        rows = np.tile(np.arange(sample_count(inputs)), (self.count, 1)) if rows is None else rows
        if not self.module.bypasses_evaluate():
            lines = np.arange(len(rows))
            return per_sample_gradients(self.module, lines, inputs, rows, self.module.stack_noise, task)
        return torch.cat(
            [Members.jacobians(self.solo(k), inputs, own[None], task) for k, own in enumerate(rows)]
        )

    def noisy_locations(self, splits: SplitReader) -> np.ndarray | None:
        counts = [
            by_member(torch.as_tensor(self.module.noisy_locations(inputs)), rows, self.count)
            for inputs, _, rows in splits.batches("train")
        ]
        return torch.cat(counts, 1).double().mean(1).numpy() if counts else None


def members_of(module: torch.nn.Module) -> Members:
    """The ``Members`` of any module, with the parameters that it has now.

    Example:
        >>> members = members_of(torch.nn.Linear(2, 1))
        >>> members.count, members.parameter_count, members.predict(torch.zeros(5, 2), None).shape
        (1, 3, torch.Size([1, 5, 1]))
    """
    return _QuantumMembers(module) if isinstance(module, QuantumModel) else Members(module)


def jacobian(model: torch.nn.Module, inputs: Any) -> torch.Tensor:
    """J[a, i] = ∂ model(inputs)[a] / ∂θᵢ of any module: (samples, parameters).

    Columns follow the trainable ``model.parameters()``. Shots are ignored, and ``.grad`` is left alone.
    Several outputs give (samples, outputs, parameters), and a stack puts a member axis first.
    ``inputs`` may be raw rows or SMILES, as for ``draw``; the outputs stay in the model's scaled units.

    Example:
        >>> jacobian(torch.nn.Linear(2, 1), torch.tensor([[3.0, 4.0]]))
        tensor([[3., 4., 1.]])
    """
    inputs = as_inputs(model, inputs)
    with ExitStack() as modes:
        for layer in sampling_layers(model):  # Training's own draws stay as they are.
            modes.enter_context(evaluating(layer))
        jacobians = members_of(model).jacobians(inputs, None, Regression()).squeeze(2)
    return jacobians if getattr(model, "stacked", False) else jacobians[0]
