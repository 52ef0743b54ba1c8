"""A tape as a ``Circuit``."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from pennylane.measurements import VarianceMP
from pennylane.operation import Operator
from pennylane.tape import QuantumScript

from qgnn.compiler.bindings import Bindings, WeightBindings
from qgnn.compiler.lowering import Lowering
from qgnn.compiler.outputs import Outputs
from qgnn.compiler.placement import Target, place_noise
from qgnn.engines.circuit import Circuit, Location, Operation, Piece, Start, Words
from qgnn.errors import InputError


def compile_tape(tape: QuantumScript, target: Target, bindings: Bindings) -> tuple[Circuit, Outputs]:
    """The circuit, and how the Pauli words that it measures give the tape's measurements."""
    placed = place_noise(tape, target)
    if target.noise.form.is_sampled and any(isinstance(item, VarianceMP) for item in placed.measurements):
        raise InputError("trajectories would bias var; measure the observable and its square by expval")
    outputs, lowering = Outputs(placed.measurements), Lowering(bindings)
    operations = [*lowering.lowered([*placed.operations, *placed.misreadings])]
    words, width = Words(lowering.numbers(outputs.wires), outputs.words), len(lowering.wires)
    return Circuit([Piece([Start(tuple(range(width))), *operations])], width, words, bindings.values), outputs


def compile_piece(
    operations: Iterable[Operator | Location], wires: Iterable[Any]
) -> tuple[list[Operation], int]:
    """Operations whose angles are ``Weight``s, and their number of wires. ``wires`` are numbered first."""
    lowering = Lowering(WeightBindings(1))
    lowering.numbers(wires)
    return [*lowering.lowered(operations)], len(lowering.wires)
