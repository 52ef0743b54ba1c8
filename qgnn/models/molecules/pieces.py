"""What the composers do alike: tell molecules apart, and compile blocks with their noise."""

from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import Any

import numpy as np
import pennylane as qml

from qgnn.compiler.compiling import compile_piece
from qgnn.compiler.placement import Placed, with_noise
from qgnn.engines.circuit import Location, Operation, Piece, Start
from qgnn.noise import NoiseStructure


def bytes_by_molecule(rows: np.ndarray, starts: np.ndarray) -> list[bytes]:
    """Each molecule's rows as a slice of bytes, which is far cheaper than a slice of the array."""
    content = rows.tobytes()
    return [content[a:b] for a, b in pairwise((starts * (rows.itemsize * rows.shape[1])).tolist())]


def compiled_block(
    structure: NoiseStructure, last_wire: int, block: Callable, *arguments: Any
) -> list[Operation]:
    with qml.queuing.AnnotatedQueue() as queue:
        block(*arguments)
    return compile_piece(with_noise(queue.queue, structure), range(last_wire + 1))[0]


def compiled_whole(placed: Placed) -> tuple[list[Piece], int]:
    """A whole circuit's pieces and width. The measured wires are numbered first."""
    measured = [wire for item in placed.measurements for wire in item.wires]
    operations, width = compile_piece([*placed.operations, *placed.misreadings], measured)
    return [Piece([Start(tuple(range(width))), *operations])], width


def locations_in(pieces: Iterable[Piece]) -> list[Location]:
    return [item for piece in pieces for item in piece.operations if isinstance(item, Location)]
