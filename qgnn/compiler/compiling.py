"""A tape, or a function that queues gates, as a ``Circuit``."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import pennylane as qml
import torch
from pennylane.tape import QuantumScript

from qgnn.compiler.bindings import Bindings
from qgnn.compiler.lowering import Lowering
from qgnn.compiler.outputs import Outputs
from qgnn.compiler.placement import Target, place_noise, with_noise
from qgnn.compiler.tracing import Tracer
from qgnn.engines.circuit import Circuit, Piece, Start, Words
from qgnn.noise import NoiseStructure


def compile_tape(tape: QuantumScript, target: Target, bindings: Bindings) -> tuple[Circuit, Outputs]:
    """The circuit, and how the Pauli words that it measures give the tape's measurements."""
    placed, measurements, misreadings = place_noise(tape, target)
    outputs, lowering = Outputs(measurements), Lowering(bindings)
    operations = [*lowering.lowered([*placed, *misreadings])]
    words, width = Words(lowering.numbers(outputs.wires), outputs.words), len(lowering.wires)
    return Circuit([Piece([Start(tuple(range(width))), *operations])], width, words, bindings.values), outputs


def compile_piece(
    function: Callable[[torch.Tensor], None], weights: int, wires: Sequence[Any], structure: NoiseStructure
) -> Piece:
    """What a function of a vector of weights queues on ``wires``, which are numbered from 0 in that order.

    Its angles must be affine in the weights.
    """
    with torch.inference_mode(False), qml.queuing.AnnotatedQueue() as queue:
        vector = torch.zeros(weights, dtype=torch.float64)
        with Tracer([vector]) as tracer:
            function(vector)
    bindings = Bindings(1, weights, 0, tracer)
    lowering = Lowering(bindings)
    lowering.numbers(wires)
    piece = Piece([*lowering.lowered(with_noise(queue.queue, structure))])
    assert tracer.is_complete and not bindings.columns
    return piece
