"""The simulators. Each prepares a ``Circuit`` once, then runs jobs and sweeps back for their gradients.

They know nothing of PennyLane, Lightning or molecules.
"""

from qgnn.engines.interface import Engine, Plan
from qgnn.engines.pauli.engine import PauliEngine

ENGINE: Engine = PauliEngine()

__all__ = ["ENGINE", "Engine", "Plan"]
