"""The engines' one entrance. It settles what they need not know of: a circuit's own channels, and drift."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from qgnn.engines.circuit import Circuit, Location, Operation, Piece
from qgnn.engines.interface import Engine, Plan, Rates
from qgnn.engines.pauli.engine import PauliEngine
from qgnn.noise.locations import ChannelKey, CircuitChannels, Site, entries_for
from qgnn.noise.stack import NoiseForm, StackNoise

ENGINE: Engine = PauliEngine()


class Prepared(NamedTuple):
    """A circuit that is ready for any weights, features and rates of its form."""

    plan: Plan
    channels: CircuitChannels | None
    nbytes: int


class Probed(NamedTuple):
    """A simulation whose (members, samples, rates) ``rates`` will get their gradient.

    Attributes:
        channels: of each sample.
    """

    rates: torch.Tensor
    channels: list[CircuitChannels]
    noise: StackNoise


def prepare(circuit: Circuit, form: NoiseForm, must_match: bool = True) -> Prepared:
    channels = None
    if form.structure.hardware or form.structure.is_separate:
        circuit, channels = _with_own_channels(circuit, form, must_match)
    plan = ENGINE.prepare(circuit, channels.form if channels else form)
    return Prepared(plan, channels, plan.nbytes + (500 * len(channels.keys) if channels else 0))


def run(
    circuits: Sequence[Prepared],
    rows: np.ndarray | None,
    noise: StackNoise,
    weights: Sequence[torch.Tensor],
    features: torch.Tensor,
    linear: Sequence[torch.Tensor] = (),
) -> torch.Tensor:
    """(members, samples, outputs). ``Engine.run`` describes the arguments."""
    if noise.factors is None and noise.form.structure.drifts:
        members, (noise, shares) = len(noise.variants), noise.over_drift
        weights, linear = (
            [part.reshape(members, -1).repeat_interleave(len(shares), 0) for part in parts]
            for parts in (weights, linear)
        )
        outputs = run(
            circuits, None if rows is None else rows.repeat(len(shares), 0), noise, weights, features, linear
        )
        return torch.einsum("mnso,n->mso", outputs.unflatten(0, (members, -1)), outputs.new_tensor(shares))
    rates = Rates(noise.rates, noise.variants[:, None])
    if circuits[0].channels:
        rates = _own_rates(circuits, np.arange(len(features))[None] if rows is None else rows, noise)
    return ENGINE.run([circuit.plan for circuit in circuits], rows, rates, weights, features, linear)


def _with_own_channels(
    circuit: Circuit, form: NoiseForm, must_match: bool
) -> tuple[Circuit, CircuitChannels]:
    numbers: dict[tuple[ChannelKey, Site | None], int] = {}
    operations: list[Operation] = []
    for item in (item for piece in circuit.pieces for item in piece.operations):
        if not isinstance(item, Location) or (isinstance(item.channel, int) and not item.site):
            operations.append(item)
        elif entries_for(item.channel, form):
            number = numbers.setdefault((item.channel, item.site), len(numbers))
            operations.append(Location(item.wires, len(form.patterns) + number))
    keys, sites = [key for key, _ in numbers], [site for _, site in numbers if site]
    return circuit._replace(pieces=[Piece(operations)]), CircuitChannels(keys, sites, form, must_match)


def _own_rates(circuits: Sequence[Prepared], rows: np.ndarray, noise: StackNoise) -> Rates:
    """The table has a row for each circuit and variant, or for each job if the noise is probed."""
    channels = [circuit.channels for circuit in circuits if circuit.channels]
    tables = [own.rates(noise) for own in channels]
    table = tables[0]
    of_job, chosen = noise.variants[:, None], rows * (len(circuits) > 1)
    if len(tables) > 1:
        table = np.zeros((len(tables) * len(table), max(own.shape[1] for own in tables)))
        for part, own in zip(table.reshape(len(tables), len(noise.noises), -1), tables, strict=True):
            part[:, : own.shape[1]] = own
        of_job = of_job + len(noise.noises) * chosen
    if noise.probe is None:
        return Rates(table, of_job)
    leaf = torch.from_numpy(table[of_job + 0 * rows]).requires_grad_()
    noise.probe.append(Probed(leaf, [channels[number] for number in chosen[0]], noise))
    return Rates(leaf.flatten(0, 1), np.arange(leaf.shape[:2].numel()).reshape(leaf.shape[:2]))
