"""A noise rule need not match every molecule, but it must match some molecule that the model could take."""

from collections.abc import Callable

import pennylane as qml

from qgnn.compiler.hardware.steps import GATES
from qgnn.compiler.placement import check_noise_applies
from qgnn.noise import NoiseStructure


def check_noise_for(
    atoms: int, atom: Callable[[int], None], bond: Callable[[int, int], None], structure: NoiseStructure
) -> None:
    """Against every gate that a molecule of this size could have. ``atom`` and ``bond`` queue blocks."""
    with qml.queuing.AnnotatedQueue() as queue:
        if structure.hardware:
            for name, qubits in structure.hardware.calibration.working:
                GATES[name](*[0.0] * GATES[name].num_params, wires=qubits)
        for wire in range(0 if structure.hardware else atoms if structure.depends_on_wire else min(atoms, 2)):
            atom(wire)
            for earlier in range(wire):
                bond(earlier, wire)
    wires = list(structure.hardware.calibration.qubits if structure.hardware else range(atoms))
    check_noise_applies(queue.queue, [qml.probs(wires)], structure)
