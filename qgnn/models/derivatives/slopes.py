"""How each noisy location moves a model's predictions."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch

from qgnn.data import Molecules, sample_count, take
from qgnn.engines.dispatch import Probed
from qgnn.errors import InputError
from qgnn.internals.of_torch import all_parameters
from qgnn.layer.inspection import evaluating, layers_of
from qgnn.models.raw_rows import as_inputs
from qgnn.models.stackable import StackableModel
from qgnn.noise import Noise
from qgnn.noise.locations import CircuitChannels, Site
from qgnn.noise.stack import StackNoise

_SAMPLES_AT_ONCE = 256


class NoiseSlopes(NamedTuple):
    """A location that a sample's circuit lacks, as a small molecule's does, has zeros for that sample.

    Attributes:
        locations: in the order in which they were met. ``str`` of one is its name in ``noise.protected``.
        predictions: (samples, outputs).
        jacobian: (samples, outputs, locations), by a factor on that location's noise alone, at 1.
    """

    locations: list[Site]
    predictions: torch.Tensor
    jacobian: torch.Tensor


def noise_jacobian(model: torch.nn.Module, inputs: Any) -> torch.Tensor:
    """J[a, ℓ] = ∂ model(inputs)[a] / ∂ (a factor on location ℓ's noise alone), at 1: (samples, locations).

    A model of several outputs gives (samples, outputs, locations). A row sums to ``scale`` times the
    derivative by ``scale``. ``noise_locations`` describes the columns. Shots are ignored.
    ``inputs`` may be raw rows or SMILES, as for ``draw``; the outputs stay in the model's scaled units.

    Example:
        >>> import qgnn
        >>> model = qgnn.QuantumRegressor(noise=qgnn.Noise("bit_flip", 0.01))
        >>> noise_jacobian(model, torch.ones(3, 2)).shape
        torch.Size([3, 126])
    """
    return noise_slopes(model, as_inputs(model, inputs)).jacobian.squeeze(1)


def noise_locations(model: torch.nn.Module, inputs: Any) -> list[Site]:
    """The columns of ``noise_jacobian``, each with its ``layer``, ``gate``, ``wires`` and ``source``.

    Example:
        >>> import qgnn
        >>> model = qgnn.QuantumRegressor(noise=qgnn.Noise("bit_flip", 0.01))
        >>> str(noise_locations(model, torch.ones(1, 2))[2])
        'layer1/IsingXX/0/beta/1'
    """
    passes = _passes(model, as_inputs(model, inputs), differentiable=False)
    return [
        *dict.fromkeys(
            site for _, _, runs in passes for run in runs for own, _ in _circuits(run) for site in own.sites
        )
    ]


def location_chances(model: torch.nn.Module, inputs: Any) -> dict[Site, np.ndarray]:
    """For each location: how many samples meet it, and the sum over them of its chance of an error."""
    found: dict[Site, np.ndarray] = defaultdict(lambda: np.zeros(2))
    for rows, _, runs in _passes(model, inputs, differentiable=False):
        counts: Counter[Site] = Counter()
        for run in runs:
            for own, places in _circuits(run):
                for site, chance in zip(own.sites, own.error_probabilities(run.noise.first), strict=True):
                    counts[site] += len(places)
                    found[site][1] += len(places) * chance
        for site, count in counts.items():
            found[site][0] += min(count, len(rows))  # A sample may run a circuit several times.
    return dict(found)


def noise_slopes(model: torch.nn.Module, inputs: Any) -> NoiseSlopes:
    """All locations' slopes, from one backward pass for each output."""
    predictions, parts = [], []
    for rows, outputs, runs in _passes(model, inputs, differentiable=True):
        predictions.append(outputs.detach())
        for output, values in enumerate(outputs.unbind(1)):
            leaves = [run.rates for run in runs]
            gradients = torch.autograd.grad(values.sum(), leaves, retain_graph=True, materialize_grads=True)
            for run, gradient in zip(runs, gradients, strict=True):
                for own, places in _circuits(run):
                    slopes = own.slopes(gradient.numpy()[:, places], run.noise)
                    if len(places) > len(rows):
                        slopes = slopes.sum(0, keepdims=True)
                    parts.append((rows[places[: len(slopes)] % len(rows)], output, own, slopes))
    circuits = [*dict.fromkeys(own for _, _, own, _ in parts)]
    sites = [site for own in circuits for site in own.sites]
    ids, firsts = np.unique(np.concatenate([own.site_ids for own in circuits]), return_index=True)
    columns = firsts.argsort().argsort()
    jacobian = np.zeros((sample_count(inputs), predictions[0].shape[1], len(firsts)))
    for rows, output, own, slopes in parts:
        jacobian[rows[:, None], output, columns[ids.searchsorted(own.site_ids)]] += slopes
    return NoiseSlopes(
        [sites[k] for k in sorted(firsts.tolist())], torch.cat(predictions), torch.from_numpy(jacobian)
    )


def _passes(
    model: torch.nn.Module, inputs: Any, differentiable: bool
) -> Iterator[tuple[np.ndarray, torch.Tensor, list[Probed]]]:
    """Some samples' rows, their (samples, outputs) predictions, and the simulations that gave them."""
    if getattr(model, "stacked", False):
        raise InputError("noisy locations are those of a single model; pass model.member(i)")
    if not (count := sample_count(inputs)):
        raise InputError("noisy locations need at least one sample")
    start, step = 0, _SAMPLES_AT_ONCE
    while start < count:
        rows = np.arange(start, min(count, start + step))
        with torch.inference_mode(False), torch.set_grad_enabled(differentiable), evaluating(model):
            outputs, runs = _probed(model, take(inputs, rows))
        # A network may give its layer several rows for each sample, in any order.
        if len(rows) > 1 and any(len(run.channels) != len(rows) for run in runs):
            step = 1
            continue
        yield rows, outputs.reshape(len(rows), -1), runs
        start += step


def _probed(model: torch.nn.Module, inputs: Any) -> tuple[torch.Tensor, list[Probed]]:
    runs: list[Probed] = []
    if isinstance(model, StackableModel):
        noise = replace(_separate(model.noise), probe=runs)
        return model.evaluate_members(all_parameters(model), inputs, None, noise), runs
    layers = layers_of(model)
    probes: dict[str, list[Probed]] = {name: [] for name in layers}
    with ExitStack() as lent:
        for name, layer in layers.items():
            if not isinstance(layer.noise, Noise):
                raise InputError("noisy locations are those of a qgnn.Noise, and a qml.NoiseModel has none")
            lent.enter_context(layer.running_with(replace(_separate(layer.noise), probe=probes[name]), None))
        outputs = model(inputs.collate() if isinstance(inputs, Molecules) else inputs)
    for name, own in probes.items():
        for run in own:
            named = {channels: channels.in_module(name) for channels in set(run.channels) if len(layers) > 1}
            runs.append(run._replace(channels=[named.get(channels, channels) for channels in run.channels]))
    return outputs, runs


@lru_cache(maxsize=16)
def _separate(noise: Noise) -> StackNoise:
    return StackNoise.of([replace(noise, protected=noise.protected or [])])


def _circuits(run: Probed) -> list[tuple[CircuitChannels, np.ndarray]]:
    """Each distinct circuit of a simulation, and the samples that ran it."""
    places: dict[CircuitChannels, list[int]] = {}
    for place, own in enumerate(run.channels):
        places.setdefault(own, []).append(place)
    return [(own, np.array(found)) for own, found in places.items()]
