"""The classical stages before a circuit, from a table's features to its angles."""

import math

import torch

from qgnn.models.readouts import Readout
from qgnn.models.stages import MemberStage, Parameters


class Standardiser(MemberStage):
    """(x − mean) / deviation, by the training rows.

    Both are frozen parameters and not buffers, since each member of a stack has its own.
    """

    def __init__(self, features: int) -> None:
        super().__init__()
        self.mean = torch.nn.Parameter(torch.zeros(features, dtype=torch.float64), requires_grad=False)
        self.deviation = torch.nn.Parameter(torch.ones(features, dtype=torch.float64), requires_grad=False)

    def start_from(self, inputs: torch.Tensor) -> None:
        """Fits (members, samples, features) inputs, unless it has been given values."""
        if self.mean.any() or (self.deviation != 1).any():
            return
        deviation, mean = torch.std_mean(inputs.double(), 1, correction=0)
        # Rounding leaves a constant column with a deviation near 1e-17.
        deviation[inputs.amax(1) == inputs.amin(1)] = 1
        self.mean.data[...], self.deviation.data[...] = mean.squeeze(0), deviation.squeeze(0)

    def of_members(self, parameters: Parameters, values: torch.Tensor) -> torch.Tensor:
        return (values - parameters["mean"].unsqueeze(-2)) / parameters["deviation"].unsqueeze(-2)


class AngleEncoder(Readout):
    """Dense layers, and then (π/2) tanh, so that no angle wraps around."""

    def of_members(self, parameters: Parameters, values: torch.Tensor) -> torch.Tensor:
        return math.pi / 2 * super().of_members(parameters, values).tanh()
