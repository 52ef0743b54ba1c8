"""Lets autograd differentiate, to any order, what torch has computed."""

from collections.abc import Callable, Sequence
from typing import Any

import autograd.numpy as anp
import numpy as np
import torch
from autograd.extend import defvjp_argnums, primitive
from autograd.tracer import getval, isbox


class Bridge:
    """Gives autograd's traced values as ``tensors``, and takes back what torch makes of them.

    Only real numbers cross, because the two libraries conjugate complex gradients differently.
    """

    def __init__(self, values: Sequence[Any]) -> None:
        parts = [[anp.real(value), anp.imag(value)] if _is_complex(value) else [value] for value in values]
        self._packed = anp.concatenate([anp.ravel(part) for pair in parts for part in pair])
        self._leaf = _leaf(self._packed)
        pieces = iter(self._leaf.split([anp.size(part) for pair in parts for part in pair]))
        shaped = [[next(pieces).reshape(anp.shape(part)) for part in pair] for pair in parts]
        self.tensors = [torch.complex(*pair) if len(pair) == 2 else pair[0] for pair in shaped]

    def traced(self, tensor: torch.Tensor) -> Any:
        if not tensor.is_complex():
            return _computed(tensor, [self._leaf], self._packed)
        pairs = self.traced(torch.view_as_real(tensor))
        return pairs[..., 0] + 1j * pairs[..., 1]


def _is_complex(value: Any) -> bool:
    return np.iscomplexobj(getval(value))


def _leaf(value: Any) -> torch.Tensor:
    return torch.tensor(np.asarray(getval(value)).real, dtype=torch.float64, requires_grad=True)


@primitive
def _computed(output: torch.Tensor, leaves: list[torch.Tensor], *values: Any) -> np.ndarray:
    """``output`` as a function of ``values``, which torch knows as ``leaves``."""
    return output.numpy(force=True)


def _make_pull_back(positions: Sequence[int], _result: Any, arguments: tuple, _keywords: dict) -> Callable:
    output, leaves, *values = arguments
    wanted = [leaves[position - 2] for position in positions]

    def pull_back(cotangent: Any) -> list[Any]:
        if not output.requires_grad:
            return [np.zeros(leaf.shape) for leaf in wanted]
        seed = _leaf(cotangent)
        # Values that are still boxed belong to an outer derivative, which needs this one's graph.
        is_nested = any(map(isbox, [*values, cotangent]))
        gradients = torch.autograd.grad(
            output, wanted, seed, retain_graph=True, create_graph=is_nested, materialize_grads=True
        )
        return [_computed(gradient, [*leaves, seed], *values, cotangent) for gradient in gradients]

    return pull_back


defvjp_argnums(_computed, _make_pull_back)
