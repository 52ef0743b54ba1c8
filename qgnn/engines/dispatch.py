"""The engines' one entrance. It settles drift, a circuit's own channels, and which engine gets which jobs."""

from __future__ import annotations

from collections.abc import Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import torch

from qgnn.engines.choosing import PAULI, Choice, Prepared
from qgnn.engines.circuit import Circuit, Location, Operation, Piece
from qgnn.engines.interface import Rates
from qgnn.engines.tensors import rows_or_all, with_linear
from qgnn.noise.locations import ChannelKey, CircuitChannels, Site, entries_for
from qgnn.noise.stack import NoiseForm, StackNoise

# A stack's members without noise get a call of their own only if a call, and a job, cost this much.
_SECONDS_WORTH_A_CALL, _SECONDS_WORTH_A_CHOICE = 1e-3, 3e-5
# Below this, float32 would save less than its own compiled kernel costs.
_SECONDS_WORTH_SINGLE = 1e-3


class Probed(NamedTuple):
    """A simulation whose (members, samples, rates) ``rates`` will get their gradient.

    Attributes:
        channels: of each sample.
    """

    rates: torch.Tensor
    channels: list[CircuitChannels]
    noise: StackNoise


def prepare(circuit: Circuit, form: NoiseForm, must_match: bool = True, is_shared: bool = True) -> Prepared:
    channels = None
    if form.structure.hardware or form.structure.is_separate:
        circuit, channels = with_own_channels(circuit, form, must_match)
    return Prepared(circuit, channels.form if channels else form, channels, is_shared)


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
    first = circuits[0]
    slowest = first if len(circuits) == 1 else max(circuits, key=attrgetter("seconds"))
    shape = (len(noise.variants), features.shape[0]) if rows is None else rows.shape
    seconds = slowest.seconds * shape[0] * shape[1]
    rates = Rates(noise.rates, noise.variants[:, None])
    if seconds > _SECONDS_WORTH_A_CALL or noise.draws:
        rates = _with_draws_and_precision(rates, noise, shape, seconds)
        repeats = 1 if slowest.is_pauli else rates.trajectories
        slowest.warn_if_slow(seconds * repeats / torch.get_num_threads())
    by_member = seconds > _SECONDS_WORTH_A_CALL and slowest.seconds > _SECONDS_WORTH_A_CHOICE
    by_member = by_member and _has_noiseless(noise) and slowest.noiseless is not slowest.usual
    if by_member or (len(circuits) > 1 and not all(map(attrgetter("is_pauli"), circuits))):
        rows = rows_or_all(rows, *shape)
        calls = _calls(circuits, rows, noise, by_member)
        return with_linear(_run_apart(calls, circuits, rows, noise, rates, weights, features), linear)
    return _run_together(
        [circuit.usual for circuit in circuits], circuits, rows, noise, rates, weights, features, linear
    )


def _with_draws_and_precision(
    rates: Rates, noise: StackNoise, shape: tuple[int, ...], seconds: float
) -> Rates:
    if noise.draws:
        rates = rates._replace(trajectories=noise.draws.trajectories, draws=noise.draws.seeds(*shape))
    is_single = noise.is_single and seconds * rates.trajectories > _SECONDS_WORTH_SINGLE
    return rates._replace(dtype=np.dtype(np.float32)) if is_single else rates


def _has_noiseless(noise: StackNoise) -> bool:
    return noise.are_rates_plain and any(noise.noises[variant].is_off for variant in noise.variants.tolist())


def _run_together(
    choices: Sequence[Choice],
    circuits: Sequence[Prepared],
    rows: np.ndarray | None,
    noise: StackNoise,
    rates: Rates,
    *tensors: Any,
) -> torch.Tensor:
    if circuits[0].channels:
        rates = own_rates(circuits, rows_or_all(rows, 1, len(tensors[1])), noise, rates)
    return choices[0].engine.run([choice.plan for choice in choices], rows, rates, *tensors)


def _calls(
    circuits: Sequence[Prepared], rows: np.ndarray, noise: StackNoise, by_member: bool
) -> dict[Choice | None, np.ndarray]:
    """The jobs of each statevector plan, and under None all those of the Pauli engine."""
    is_off = np.array([by_member and noise.noises[variant].is_off for variant in noise.variants])
    kinds, of_job = np.unique(2 * rows * (len(circuits) > 1) + is_off[:, None], return_inverse=True)
    numbers: dict[Choice | None, int] = {}
    calls = np.empty(len(kinds), np.int64)
    for place, kind in enumerate(kinds.tolist()):
        choice = circuits[kind // 2].noiseless if kind % 2 else circuits[kind // 2].usual
        calls[place] = numbers.setdefault(None if choice.engine is PAULI else choice, len(numbers))
    order = calls[of_job.ravel()].argsort(kind="stable")
    ends = np.bincount(calls[of_job.ravel()]).cumsum()
    return dict(zip(numbers, np.split(order, ends[:-1]), strict=True))


def _run_apart(
    calls: dict[Choice | None, np.ndarray],
    circuits: Sequence[Prepared],
    rows: np.ndarray,
    noise: StackNoise,
    rates: Rates,
    weights: Sequence[torch.Tensor],
    features: torch.Tensor,
) -> torch.Tensor:
    """Within a call, each job is a member with one sample."""
    outputs = []
    for choice, jobs in calls.items():
        members = jobs // rows.shape[1]
        used, own_rows = np.unique(rows.ravel()[jobs], return_inverse=True)
        own = circuits if len(circuits) == 1 else [circuits[row] for row in (used[:1] if choice else used)]
        choices, own_noise = [choice] if choice else [circuit.usual for circuit in own], noise.select(members)
        draws = None if rates.draws is None else rates.draws.reshape(2, -1, 1)[:, jobs]
        own_rates = rates._replace(rows=own_noise.variants[:, None], draws=draws)
        own_weights = [part.reshape(len(rows), -1)[torch.from_numpy(members)] for part in weights]
        tensors = own_weights, features[torch.from_numpy(used)]
        outputs.append(_run_together(choices, own, own_rows[:, None], own_noise, own_rates, *tensors)[:, 0])
    back = torch.from_numpy(np.concatenate([*calls.values()]).argsort())
    return torch.cat(outputs)[back].unflatten(0, rows.shape)


def with_own_channels(circuit: Circuit, form: NoiseForm, must_match: bool) -> tuple[Circuit, CircuitChannels]:
    numbers: dict[tuple[ChannelKey, Site | None], int] = {}
    operations: list[Operation] = []
    for item in (item for piece in circuit.pieces for item in piece.operations):
        if not isinstance(item, Location) or (isinstance(item.channel, int) and not item.site):
            operations.append(item)
        elif entries_for(item.channel, form):
            number = numbers.setdefault((item.channel, item.site), len(numbers))
            operations.append(Location(item.wires, len(form.patterns) + number, item.gate))
    keys, sites = [key for key, _ in numbers], [site for _, site in numbers if site]
    return circuit._replace(pieces=[Piece(operations)]), CircuitChannels(keys, sites, form, must_match)


def own_rates(circuits: Sequence[Any], rows: np.ndarray, noise: StackNoise, rates: Rates) -> Rates:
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
        return rates._replace(table=table, rows=of_job)
    leaf = torch.from_numpy(table[of_job + 0 * rows]).requires_grad_()
    noise.probe.append(Probed(leaf, [channels[number] for number in chosen[0]], noise))
    return Rates(leaf.flatten(0, 1), np.arange(leaf.shape[:2].numel()).reshape(leaf.shape[:2]))
