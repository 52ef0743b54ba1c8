"""Every wire's Bloch vector, each computed exactly from the few operations that can reach it.

Such a light cone recurs among wires and among circuits, so a few small plans serve circuits of any width.
"""

from qgnn.engines.cones.cutting import Cones
from qgnn.engines.cones.running import bloch_vectors

__all__ = ["Cones", "bloch_vectors"]
