"""What the engines do alike in torch."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from qgnn.engines.circuit import Columns
from qgnn.internals.of_torch import is_transformed


def needs_torch_executor(tensor: torch.Tensor) -> bool:
    """A kernel reads plain CPU memory: not an accelerator's, torch.func's, or forward mode's tangents."""
    return not tensor.is_cpu or is_transformed()


def rows_or_all(rows: np.ndarray | None, members: int, count: int) -> np.ndarray:
    """(members, samples). None gives every member all ``count`` rows."""
    return np.arange(count)[None].repeat(members, 0) if rows is None else rows


def entries_of(entries: Columns | np.ndarray, features: torch.Tensor) -> torch.Tensor:
    """The complex array of each row of the features."""
    if isinstance(entries, np.ndarray):
        return torch.tensor(entries, device=features.device).expand(len(features), *entries.shape)
    if entries.is_real:
        numbers = features[:, entries.first : entries.first + math.prod(entries.shape)]
        return numbers.reshape(-1, *entries.shape).to(torch.complex128)
    pairs = features[:, entries.first :][:, : 2 * math.prod(entries.shape)].reshape(-1, *entries.shape, 2)
    return torch.complex(*pairs.unbind(-1))


def with_linear(outputs: torch.Tensor, linear: Sequence[torch.Tensor]) -> torch.Tensor:
    """Each member's w · outputs + b, or the (members, samples, outputs) themselves if there is no (w, b)."""
    if not linear:
        return outputs
    w, b = (tensor.reshape(len(outputs), -1, 1).to(outputs.dtype) for tensor in linear)
    return outputs @ w + b
