"""The classical part of a model, from the circuit's outputs to its predictions."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch

from qgnn.engines.memory import check_memory
from qgnn.models.stages import MemberStage, Parameters

HIDDEN_UNITS = 128


class Readout(MemberStage):
    """Dense layers with tanh between them. With no layer, the circuit's outputs are the predictions.

    Args:
        widths: of the input and of each layer.
        rng: draws starting values from U(±1/√inputs), as ``torch.nn.Linear`` does.
        biased: whether the layers have biases.
        std: draw the weights from N(0, std²) instead.
    """

    def __init__(
        self, widths: Sequence[int], rng: np.random.Generator, biased: bool = True, std: float | None = None
    ) -> None:
        super().__init__()
        self.depth, self.biased = len(widths) - 1, biased
        # With its gradient and Adam's two moments.
        check_memory(
            4 * 8 * sum(before * after for before, after in pairwise(widths)), "training this readout"
        )
        for layer, (before, after) in enumerate(pairwise(widths)):
            weight, bias = (rng.uniform(-1, 1, shape) / np.sqrt(before) for shape in ((after, before), after))
            if std is not None:
                weight = rng.normal(0, std, weight.shape)
            if layer == self.depth - 1:
                bias[:] = 0  # until ``start_at``
            self.register_parameter(f"weight{layer}", torch.nn.Parameter(torch.from_numpy(weight)))
            if biased:
                self.register_parameter(f"bias{layer}", torch.nn.Parameter(torch.from_numpy(bias)))

    def start_at(self, start: torch.Tensor | float) -> None:
        """Gives the output bias this value, unless it has been given one."""
        if self.depth and self.biased and not (bias := self.get_parameter(f"bias{self.depth - 1}")).any():
            bias.data[...] = start

    def of_members(self, parameters: Parameters, values: torch.Tensor) -> torch.Tensor:
        return self(parameters, values, squeeze=False)

    def forward(self, parameters: Parameters, outputs: torch.Tensor, squeeze: bool = True) -> torch.Tensor:
        """(members, samples, outputs) by each member's parameters. ``squeeze`` drops a lone output's axis."""
        for layer in range(self.depth):
            weight, bias = parameters[f"weight{layer}"], parameters.get(f"bias{layer}")
            if weight.dtype != outputs.dtype:
                weight, bias = weight.to(outputs.dtype), None if bias is None else bias.to(outputs.dtype)
            inputs = outputs.tanh() if layer else outputs
            if weight.ndim == 2:
                outputs = torch.nn.functional.linear(inputs, weight, bias)
            elif bias is None:
                outputs = torch.bmm(inputs, weight.mT)
            else:
                outputs = torch.baddbmm(bias.unsqueeze(1), inputs, weight.mT)
        return outputs.squeeze(2) if squeeze else outputs
