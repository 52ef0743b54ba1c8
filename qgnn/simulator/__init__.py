"""An exact simulator of noisy circuits in the Pauli basis.

primitives → ``fuse`` → blocks → ``Program`` (a planned tensor contraction) → ``simulate``.
It knows nothing of PennyLane, Lightning or molecules.
"""

from qgnn.simulator.blocks import Block, fuse
from qgnn.simulator.execute import simulate
from qgnn.simulator.jobs import Jobs
from qgnn.simulator.primitives import Primitive, Rotation, Source, Transfer, Variable, preparation
from qgnn.simulator.program import Program

__all__ = [
    "Block",
    "Jobs",
    "Primitive",
    "Program",
    "Rotation",
    "Source",
    "Transfer",
    "Variable",
    "fuse",
    "preparation",
    "simulate",
]
