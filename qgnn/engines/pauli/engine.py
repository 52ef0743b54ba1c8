"""A circuit as a program of the Pauli network."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch

from qgnn.engines import circuit as parts
from qgnn.engines.circuit import Circuit, Columns, Location, Matrices, Piece, Source, State, digit_strings
from qgnn.engines.interface import Rates
from qgnn.engines.memory import cached, check_memory
from qgnn.engines.pauli.basis import pauli_vector, transfer_tensor
from qgnn.engines.pauli.fusing.blocks import Block, fuse
from qgnn.engines.pauli.fusing.primitives import Noisy, Primitive, Transfer, Variable, preparation
from qgnn.engines.pauli.planning.program import Program
from qgnn.engines.pauli.pure_states import pure_pauli_vector
from qgnn.engines.pauli.running.execute import simulate
from qgnn.engines.pauli.running.jobs import Jobs
from qgnn.engines.tensors import entries_of
from qgnn.noise.maps import transfer_matrix
from qgnn.noise.stack import NoiseForm

_outcomes = lru_cache(maxsize=4)(digit_strings)
_BYTES_A_SECOND, _BYTES_A_PREPARED_WORD = 3e10, 500
_SUM = np.ones((1, 1), np.int8)


class PauliPlan(NamedTuple):
    """``varying`` operations get their entries in the Pauli basis as further features, in this order."""

    program: Program
    varying: Sequence[State | Matrices]
    nbytes: int
    seconds: float


class PauliEngine:
    """Exact for any noise, at a cost that follows the width of the circuit's tensor network."""

    def prepare(self, circuit: Circuit, form: NoiseForm, most_seconds: float = math.inf) -> PauliPlan:
        """Raises ``TooLargeError`` past the memory limit, or if its memory alone would take longer."""
        limit = most_seconds * _BYTES_A_SECOND
        blocks: list[Block] = []
        varying: list[State | Matrices] = []
        for piece in circuit.pieces:
            blocks += piece.prepared.get(form) or _fused(piece, form, circuit.values, varying, limit)
        measurement, width = circuit.measurement, circuit.width
        if isinstance(measurement, parts.Probabilities):
            n_wires, basis = measurement
            blocks += [_outcome_block(wire, basis) for wire in range(n_wires)]
            program = Program(blocks, np.arange(n_wires), _outcomes(2, n_wires), limit)
        elif isinstance(measurement, parts.WeightedSum):
            blocks += [_sum_block(*term, measurement.basis, width) for term in enumerate(measurement.weights)]
            program = Program(blocks, np.array([width]), _SUM, limit)
        else:
            wires, words = measurement
            program = cached(
                (*blocks, wires, words.tobytes()), Program, blocks, np.array(wires), words, limit
            )
        return PauliPlan(program, varying, program.nbytes, program.seconds)

    def run(
        self,
        plans: Sequence[PauliPlan],
        rows: np.ndarray | None,
        rates: Rates,
        weights: Sequence[torch.Tensor],
        features: torch.Tensor,
        linear: Sequence[torch.Tensor] = (),
    ) -> torch.Tensor:
        if plans[0].varying:
            (plan,) = plans
            derived = [_in_pauli_basis(item, entries_of(item.entries, features)) for item in plan.varying]
            features = torch.cat([features, *derived], 1)
        jobs = Jobs([plan.program for plan in plans], features.shape[0] if rows is None else rows, rates.rows)
        is_single = rates.dtype == np.float32 and isinstance(rates.table, np.ndarray)
        return simulate(
            jobs, rates.table.astype(np.float32) if is_single else rates.table, weights, features, linear
        )


def _fused(
    piece: Piece, form: NoiseForm, values: int, varying: list[State | Matrices], limit: float
) -> list[Block]:
    for state in (item for item in piece.operations if isinstance(item, State)):
        check_memory(
            _BYTES_A_PREPARED_WORD * _size(state), f"a prepared state of {len(state.wires)} wires", limit
        )
    before, operations = len(varying), piece.operations
    match operations:
        case [parts.Start(wires), State() as state, *rest]:  # It needs no |0⟩ before it, and so comes first.
            operations = [state, parts.Start(tuple(wire for wire in wires if wire not in state.wires)), *rest]
    blocks = fuse(item for operation in operations for item in _primitives(operation, form, values, varying))
    if len(varying) == before:
        piece.prepared[form] = blocks
    return blocks


def _primitives(
    operation: parts.Operation, form: NoiseForm, values: int, varying: list[State | Matrices]
) -> Iterator[Primitive]:
    wires = operation.wires
    if isinstance(operation, parts.Rotation):
        yield operation
    elif isinstance(operation, parts.Start):
        yield from map(preparation, wires)
    elif isinstance(operation, Location):
        if pattern := form.patterns[operation.channel]:
            yield Noisy(wires, pattern)
    elif isinstance(operation, Matrices) and not isinstance(operation.entries, Columns):
        yield Transfer(wires, _constant_matrix(operation.entries.tobytes(), len(wires)))
    else:
        places = np.arange(_size(operation))
        sources = np.zeros((len(places), 3))
        if isinstance(operation.entries, Columns):
            sources[:, 0], sources[:, 1] = values + sum(map(_size, varying)) + places, 1
            varying.append(operation)
        else:
            entries = _in_pauli_basis(operation, torch.tensor(operation.entries)[None])[0]
            sources[:, 0], sources[:, 2] = -1, entries.numpy(force=True)
        yield Variable(wires, *np.divmod(places, len(places) // 4 ** len(wires)), sources)


def _size(operation: State | Matrices) -> int:
    return (4 if isinstance(operation, State) else 16) ** len(operation.wires)


def _in_pauli_basis(operation: State | Matrices, entries: torch.Tensor) -> torch.Tensor:
    """(rows, ``_size``) from the operation's entries for each row."""
    if isinstance(operation, Matrices):
        return transfer_tensor(entries).flatten(1)
    return (pauli_vector if entries.ndim == 4 else pure_pauli_vector)(entries[:, 0])


@lru_cache(maxsize=256)
def _constant_matrix(kraus: bytes, width: int) -> np.ndarray:
    return transfer_matrix(np.frombuffer(kraus, np.complex128).reshape(-1, 2**width, 2**width))


@lru_cache(maxsize=1024)
def _outcome_block(wire: int, basis: int) -> Block:
    """Leaves the probabilities of 0 and 1 in the places of I and X."""
    matrix = np.zeros((4, 4))
    matrix[:2, [0, basis]] = [[0.5, 0.5], [0.5, -0.5]]
    (block,) = fuse([Transfer((wire,), matrix)])
    return block


@lru_cache(maxsize=16_384)
def _sum_block(wire: int, weight: Source, basis: int, total: int) -> Block:
    """Adds weight · ⟨P⟩ to a running sum, so that one contraction gives the whole of it.

    The wire ``total`` carries the sum: its entry 0 has taken no term yet, and its entry 1 exactly one.
    """
    sources = np.array([Source(offset=1), Source(offset=1), weight], np.float64)
    adding = Variable((total, wire), np.array([0, 4, 4]), np.array([0, 4, basis]), sources)
    (block,) = fuse([adding])
    return block
