"""The simulators. Each prepares a ``Circuit`` once, then runs jobs and sweeps back for their gradients.

They know nothing of PennyLane, Lightning or molecules.
"""

from qgnn.engines.choosing import Prepared
from qgnn.engines.dispatch import prepare, run

__all__ = ["Prepared", "prepare", "run"]
