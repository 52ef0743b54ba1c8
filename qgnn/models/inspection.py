"""What any model's circuits meet, found without simulating them: their routes and their errors."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from pytorch_lightning.utilities.seed import isolate_rng

from qgnn import theory
from qgnn.compiler.placement import Placed
from qgnn.data import SPLITS, Molecules, Split, SplitReader, sample_count, take, unpack
from qgnn.engines.circuit import Location
from qgnn.internals.of_lightning import to_model_device
from qgnn.layer import NoisyTorchLayer
from qgnn.layer.inspection import placed_circuits
from qgnn.models.gnn import QuantumGNN
from qgnn.models.stackable import StackableModel
from qgnn.noise import Noise
from qgnn.noise.drift import quadrature
from qgnn.noise.locations import ChannelKey

Circuits = list[tuple[Noise, list[Location]]]


def noises_of(model: torch.nn.Module) -> list[Noise]:
    """Of each member of a qgnn model, or of each layer of any other module."""
    layers = [module for module in model.modules() if isinstance(module, NoisyTorchLayer)]
    if layers and isinstance(model, StackableModel):
        return list(model.noises)
    return [layer.noise for layer in layers if isinstance(layer.noise, Noise)]


def routes_of(model: Any, splits: SplitReader, names: Sequence[Split] = SPLITS) -> list[dict[str, Any]]:
    """A summary's ``routes``: one for each circuit that a sample runs on a device.

    Each molecule has its own, and these are of the largest, so that one that is too wide is refused at once.
    """
    is_routed = any(noise.calibration for noise in noises_of(model))
    if not (found := [own for name in names if is_routed and (own := splits.samples(name))]):
        return []
    samples, row, about = found[0], 0, {}
    if isinstance(samples.inputs, Molecules):
        packs: list[Any] = [own.inputs for own in found]
        samples, pack = max(zip(found, packs, strict=True), key=lambda pair: pair[1].sizes.max())
        row = int(pack.sizes.argmax())
        about = {"molecule": pack.smiles[row]}
    inputs = unpack(to_model_device(model.trainer, samples.take(np.array([row])).as_batch()))[0]
    return [
        {"device": route.device, "qubits": route.qubits, "gate_counts": route.gate_counts}
        | {"duration_ns": route.duration, **about}
        for placed in circuits_of(model, inputs)
        if (route := placed.route)
    ]


def describe_routes(model: Any, splits: SplitReader, names: Sequence[Split] = SPLITS) -> list[str]:
    """A line for each of ``routes_of``, then one for any noise that is added to the device's."""
    routes = [*map(_describe_route, routes_of(model, splits, names))]
    added = (_added_noise(noise) for noise in noises_of(model) if routes and noise.calibration)
    return [*routes, *filter(None, dict.fromkeys(added))]


def _added_noise(noise: Noise) -> str:
    parts = {
        "beta=0": noise.beta and f"{noise.channel} at β = {noise.beta:g} after every native gate",
        "rules=null": noise.rules and "the channels of noise.rules",
        "readout_error=null": noise.readout_error and f"a readout error of {noise.readout_error}",
    }
    added = {f"--model.noise.{flag}": text for flag, text in parts.items() if text}
    if not (added and noise.scale):
        return ""
    return f"Added to the device's noise: {'; '.join(added.values())}. To turn that off: {' '.join(added)}"


def _describe_route(route: dict[str, Any]) -> str:
    gates = ", ".join(f"{count} {name}" for name, count in route["gate_counts"].items()) or "no gates"
    text = f"qubits {route['qubits']}: {gates}; {route['duration_ns'] / 1000:.3g} us"
    if "molecule" in route:
        largest = f"The largest, {route['molecule']}," if route["molecule"] else "The largest"
        return f"{route['device']} routes each molecule anew. {largest} has {text}"
    return f"{route['device']}, {text}"


def purities(model: torch.nn.Module, splits: SplitReader) -> list[float | None]:
    """Each member's s₂ from its locations' own chances of an error, as a mean over its training samples.

    None where the noise is one uniform channel, whose s₂ follows from β and g.
    """
    noises, is_ours = noises_of(model), isinstance(model, StackableModel)
    members: list[Any] = noises if is_ours and noises else [None]
    if all(noise.is_uniform for noise in noises) or not splits.size("train"):
        return [None] * len(members)

    totals = np.zeros(len(members))
    for inputs, _, rows in splits.batches("train"):
        seen = np.arange(sample_count(inputs))[None] if rows is None else rows
        for used, circuits in _locations(model, inputs):
            values = {member: _purity(circuits, member) for member in set(members)}
            totals += np.isin(seen, used).sum(1) * np.array([values[member] for member in members])
    means = (totals / splits.size("train")).tolist()
    return [None if noise and noise.is_uniform else mean for noise, mean in zip(members, means, strict=True)]


def circuits_of(model: torch.nn.Module, sample: Any) -> list[Placed]:
    """Those that a batch of one sample runs."""
    with isolate_rng(include_cuda=False):
        if isinstance(model, StackableModel):
            return model.placed_circuits(sample)
        return placed_circuits(model, lambda: model(sample))


def _locations(model: torch.nn.Module, inputs: Any) -> Iterator[tuple[np.ndarray, Circuits]]:
    """Rows of the inputs that run the same circuits, and those circuits."""
    rows = np.arange(sample_count(inputs))
    if isinstance(model, QuantumGNN):
        molecules = inputs if isinstance(inputs, Molecules) else Molecules.from_pyg(inputs)
        composer = model.circuit.composer(model.noise.structure)
        for row, locations in zip(
            rows[:, None], composer.locations(molecules, model.stack_noise), strict=True
        ):
            yield row, [(model.noise, locations)]
        return
    for used in [rows] if isinstance(inputs, torch.Tensor) else rows[:, None]:
        circuits = circuits_of(model, take(inputs, used[:1]))
        yield used, [(placed.noise, placed.locations) for placed in circuits]


def _purity(circuits: Circuits, member: Noise | None) -> float:
    """With a member's noise in place of the circuits' own."""
    tallies: dict[Noise, Counter[ChannelKey]] = defaultdict(Counter)
    for own, locations in circuits:
        noise = member or own
        protected = set(noise.protected or ())
        tallies[noise].update(item.channel for item in locations if str(item.site) not in protected)
    weights = np.ones(1)
    for noise, tally in tallies.items():
        nodes, shares = quadrature(noise.drifting.spread)
        chances = np.array([_chances(noise, channel) for channel in tally]).reshape(len(tally), len(nodes))
        weights = np.convolve(weights, shares @ theory.location_weights(chances.T, [*tally.values()]))
    return float(weights @ weights)


@lru_cache(maxsize=2**14)
def _chances(noise: Noise, channel: ChannelKey) -> np.ndarray:
    """At each node of the drift's quadrature. Rounding may take one just out of [0, 1]."""
    factors = np.exp(noise.drifting.spread * quadrature(noise.drifting.spread)[0])
    return np.clip([noise.error_probability(channel, factor) for factor in factors.tolist()], 0, 1)
