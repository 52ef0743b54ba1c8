"""A device's measured figures, from the files and objects in which they come."""

from qgnn.calibration.figures import Calibration
from qgnn.calibration.sources import read_calibration

__all__ = ["Calibration", "read_calibration"]
