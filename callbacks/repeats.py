"""Estimates and standard errors from the independent repeats of a measurement under trajectories.

An array of *estimates* is (members, 1 + groups, ...): one from all groups of repeats, then one without each.
"""

from collections.abc import Mapping

import numpy as np
import torch

REPEATS = 16
# A layer after the circuit that is not linear sees each repeat's noise, which no average over repeats undoes.
LEAST_TRAJECTORIES = 16
STDERR = "_stderr"


def jackknife_means(groups: torch.Tensor) -> torch.Tensor:
    """The estimates of the mean of (members, groups, ...) values."""
    total, count = groups.sum(1, keepdim=True), groups.shape[1]
    return torch.cat([total / count, (total - groups) / (count - 1)], 1)


def without_bias(estimates: np.ndarray) -> np.ndarray:
    """Less the jackknife's bias. In a square, this leaves just the products of different groups."""
    count = estimates.shape[1] - 1
    return count * estimates[:, 0] - (count - 1) * estimates[:, 1:].mean(axis=1)


def standard_errors(estimates: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The jackknife's, (members, ...), under names such as ``d_eff_stderr``."""
    return {
        name + STDERR: np.sqrt((values.shape[1] - 2) * values[:, 1:].var(axis=1))
        for name, values in estimates.items()
    }


def with_standard_errors(estimates: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The value, held at 0 or above, and the standard error of each quantity that cannot be negative."""
    return {name: values[:, 0].clip(min=0) for name, values in estimates.items()} | standard_errors(estimates)
