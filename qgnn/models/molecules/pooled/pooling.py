"""From atoms to molecules."""

import numpy as np
import torch
from torch.nn.functional import silu

from qgnn.models.molecules.pooled.layer import Slots
from qgnn.models.readouts import Readout
from qgnn.models.stages import Parameters, part

_UNITS = 32
# These keep the sum of a usual molecule near 1, and make the model try sums before maxima.
_SUM_FACTOR, _MAXIMUM_FACTOR = 1 / 16, 1 / 4


class Pooling(torch.nn.Module):
    """One layer of SiLU units on each atom, then each unit's sum, mean and maximum over the molecule.

    A sum suits what grows with a molecule, a mean what does not, and a maximum what one group decides.
    """

    width = 3 * _UNITS

    def __init__(self, inputs: int, rng: np.random.Generator) -> None:
        super().__init__()
        self.units = Readout([inputs, _UNITS], rng)

    def forward(self, parameters: Parameters, values: torch.Tensor, slots: Slots) -> torch.Tensor:
        """(members, samples, ``width``) from (members, slots, inputs)."""
        units = silu(self.units(part(parameters, "units."), values, squeeze=False))
        members, samples = slots.sizes.shape
        owners = torch.from_numpy(slots.samples).to(units.device)[..., None].expand_as(units)
        sums = units.new_zeros(members, samples + 1, _UNITS).scatter_add(1, owners, units)
        maxima = units.new_full(sums.shape, -torch.inf).scatter_reduce(1, owners, units, "amax")
        sums, sizes = sums[:, :samples], torch.from_numpy(slots.sizes[..., None]).to(units)
        return torch.cat([sums * _SUM_FACTOR, sums / sizes, maxima[:, :samples] * _MAXIMUM_FACTOR], 2)
