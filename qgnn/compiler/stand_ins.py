"""Operations of a user's own classes, as the matrices that they have in one call."""

from __future__ import annotations

from typing import Any

import pennylane as qml
import torch
from pennylane.operation import Channel, Operation, Operator, StatePrepBase

from qgnn.compiler.bindings import as_tensor
from qgnn.compiler.gates import WITHOUT_EFFECT, gate_names, without_batch_of_one

_WIDEST = 3
_MORE_THAN_MATRICES = (qml.ops.Conditional, qml.Projector, StatePrepBase, *WITHOUT_EFFECT)


class _Gate(Operation):
    """Noise rules know it by the ``names`` of the gate that it stands for."""

    num_params, ndim_params = 1, (2,)

    def __init__(self, matrix: Any, wires: Any, names: tuple[str, ...]) -> None:
        super().__init__(matrix, wires=wires)
        self.name, self.other_names = names[0], names[1:]

    @staticmethod
    def compute_matrix(matrix: Any) -> Any:
        return matrix


class _Channel(Channel):
    num_params, ndim_params = 1, (3,)

    def __init__(self, operators: Any, wires: Any, names: tuple[str, ...]) -> None:
        super().__init__(operators, wires=wires)
        self.name = names[0]

    @staticmethod
    def compute_kraus_matrices(operators: Any) -> list[Any]:
        return list(operators)


@qml.QueuingManager.stop_recording()
def stand_in(operation: Operator) -> tuple[type, Any, tuple[str, ...]] | None:
    """The class, matrices and names that make one. None for an operation that is more than its matrices."""
    names = tuple(gate_names(operation))
    if not 0 < len(operation.wires) <= _WIDEST or isinstance(operation, _MORE_THAN_MATRICES):
        return None
    kind: type
    if isinstance(operation, Channel):
        kind, kraus = _Channel, operation.kraus_matrices()
        matrices = torch.stack([as_tensor(matrix).to(torch.complex128) for matrix in kraus])
        if matrices.ndim > 3:
            return None
    elif operation.has_matrix:
        kind, matrices = _Gate, as_tensor(without_batch_of_one(operation).matrix()).to(torch.complex128)
    else:
        return None
    # A constant is part of the plan, where its zeros save work.
    varies = matrices.requires_grad or any(map(torch.is_tensor, operation.data))
    return (
        kind,
        matrices if varies or (operation.data and kind is _Gate) else matrices.numpy(force=True),
        names,
    )
