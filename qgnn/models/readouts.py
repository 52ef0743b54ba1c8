"""The classical part of a model, from the circuit's outputs to its predictions."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np
import torch

from qgnn.engines.memory import check_memory

HIDDEN_UNITS = 128


class Readout(torch.nn.Module):
    """Dense layers with tanh between them. With no layer, the circuit's one output is the prediction.

    Args:
        widths: of the input and of each layer.
        rng: draws starting values from U(±1/√inputs), as ``torch.nn.Linear`` does.
    """

    def __init__(self, widths: Sequence[int], rng: np.random.Generator) -> None:
        super().__init__()
        self.depth = len(widths) - 1
        # With its gradient and Adam's two moments.
        check_memory(
            4 * 8 * sum(before * after for before, after in pairwise(widths)), "training this readout"
        )
        for layer, (before, after) in enumerate(pairwise(widths)):
            weight, bias = (rng.uniform(-1, 1, shape) / np.sqrt(before) for shape in ((after, before), after))
            if layer == self.depth - 1:
                bias[:] = 0  # until ``start_at``
            self.register_parameter(f"weight{layer}", torch.nn.Parameter(torch.from_numpy(weight)))
            self.register_parameter(f"bias{layer}", torch.nn.Parameter(torch.from_numpy(bias)))

    def start_at(self, start: torch.Tensor | float) -> None:
        """Gives the output bias this value, unless it has been given one."""
        if self.depth and not (bias := self.get_parameter(f"bias{self.depth - 1}")).any():
            bias.data[...] = start

    def forward(
        self, parameters: Mapping[str, torch.Tensor], outputs: torch.Tensor, squeeze: bool = True
    ) -> torch.Tensor:
        """(members, samples, outputs) by each member's parameters. ``squeeze`` drops a lone output's axis."""
        for layer in range(self.depth):
            weight, bias = parameters[f"weight{layer}"], parameters[f"bias{layer}"]
            if weight.dtype != outputs.dtype:
                weight, bias = weight.to(outputs.dtype), bias.to(outputs.dtype)
            inputs = outputs.tanh() if layer else outputs
            if weight.ndim == 2:
                outputs = torch.nn.functional.linear(inputs, weight, bias)
            else:
                outputs = torch.baddbmm(bias.unsqueeze(1), inputs, weight.mT)
        return outputs.squeeze(2) if squeeze else outputs
