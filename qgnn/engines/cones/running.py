"""The light cones of many circuits as jobs of the Pauli engine."""

from collections.abc import Sequence

import numpy as np
import torch

from qgnn.engines.choosing import PAULI
from qgnn.engines.cones.cutting import Cones
from qgnn.engines.dispatch import own_rates
from qgnn.engines.interface import Rates
from qgnn.noise.stack import StackNoise

_NUMBERS_AT_ONCE = 2**21


def bloch_vectors(
    circuits: Sequence[Cones],
    rows: np.ndarray,
    noise: StackNoise,
    weights: torch.Tensor,
    features: torch.Tensor,
    starts: np.ndarray,
) -> torch.Tensor:
    """(wires, copies, 3): ⟨X⟩, ⟨Y⟩ and ⟨Z⟩ of each measured wire of each job, in the order of ``rows``.

    A job runs its circuit several times, under the same noise, with other values in each copy.

    Args:
        rows: (members, samples), each job's circuit.
        weights: (members, weights, copies).
        features: (numbers, copies), of all jobs.
        starts: (members, samples), where each job's features begin.
    """
    sizes = np.array([len(circuit.cones) for circuit in circuits])
    numbers, values, own = np.concatenate([circuit.counts for circuit in circuits], 1)
    _, examples, plan_of = np.unique(numbers, return_index=True, return_inverse=True)
    plans = [cone.plan for cone in np.concatenate([circuit.cones for circuit in circuits])[examples]]
    positions = _padded([circuit.positions for circuit in circuits], values)
    places = _padded([circuit.rates for circuit in circuits], own)

    # For each wire of each job: that job, and the wire's number among those of all the circuits.
    counts = sizes[rows.ravel()]
    jobs = np.arange(rows.size).repeat(counts)
    wires = np.arange(len(jobs)) + (sizes.cumsum()[rows.ravel()] - counts.cumsum())[jobs]

    _, shared, copies = weights.shape
    table = torch.cat([weights.flatten(0, 1), features])
    rates, shares = _rates_of_jobs(circuits, rows, noise)
    nothing, parts = table.new_empty(len(plans), 0), []
    step = max(1, _NUMBERS_AT_ONCE // (copies * (8 + positions.shape[1] + places.shape[1])))
    for start in range(0, len(jobs), step):
        job, wire = jobs[start : start + step], wires[start : start + step]
        first_weight = job // rows.shape[1] * shared
        first_feature = starts.ravel()[job] + (len(rows) - 1) * shared
        index = positions[wire]
        index += np.where(index < shared, first_weight[:, None], first_feature[:, None])
        angles = table.index_select(0, torch.from_numpy(index.ravel()).to(table.device))
        # To the engine each copy of each cone is a member with one sample, whose weights are its angles.
        angles = angles.view(len(job), -1, copies).mT.flatten(0, 1)
        chosen, nodes = plan_of[wire].repeat(copies)[:, None], []
        for variants in rates.rows[:, job]:
            known = rates.table
            if circuits[0].channels:
                known, variants = known[variants[:, None], places[wire]], np.arange(len(job))
            nodes.append(
                PAULI.run(plans, chosen, Rates(known, variants.repeat(copies)[:, None]), [angles], nothing)
            )
        parts.append(nodes[0] if len(nodes) == 1 else torch.stack(nodes, -1) @ table.new_tensor(shares))
    return (parts[0] if len(parts) == 1 else torch.cat(parts)).view(-1, copies, 3)


def _rates_of_jobs(
    circuits: Sequence[Cones], rows: np.ndarray, noise: StackNoise
) -> tuple[Rates, np.ndarray]:
    """Rates whose rows are (nodes, jobs), and the shares of those nodes in the average over drift."""
    shares = np.ones(1)
    if noise.factors is None and noise.form.structure.drifts:
        noise, shares = noise.over_drift
    rates, every = Rates(noise.rates, noise.variants[:, None]), rows.repeat(len(shares), 0)
    if circuits[0].channels:
        rates = own_rates(circuits, every, noise, rates)
    by_node = np.broadcast_to(rates.rows, every.shape).reshape(len(rows), len(shares), -1).swapaxes(0, 1)
    return rates._replace(rows=by_node.reshape(len(shares), -1)), shares


def _padded(parts: Sequence[np.ndarray], lengths: np.ndarray) -> np.ndarray:
    """Joined, and cut into rows of these lengths, which are filled up with zeros."""
    padded = np.zeros((len(lengths), lengths.max()), np.int64)
    padded[np.arange(padded.shape[1]) < lengths[:, None]] = np.concatenate(parts)
    return padded
