"""The rule that picks a candidate from a scan."""

from qgnn.studies.validation.cross_validation import Scan

MIN_GAIN = 0.01  # the share by which noise must improve the held-out score to be worth adding
_LEAST_DIMENSION = 0.5  # what one direction counts for when its eigenvalue is at the regulariser


def beats(scan: Scan, value: float, other: float) -> bool:
    return scan.gain(value, other)[0] > MIN_GAIN * abs(scan.score(other))


def erases_circuit(scan: Scan, value: float) -> bool:
    """Whether the circuit's weights move the predictions at 0, and no longer at this value."""
    dimensions = scan.d_eff_circuit.mean(1)
    return bool(dimensions[scan.values.index(value)] < _LEAST_DIMENSION <= dimensions[0])


def chosen(scan: Scan) -> float:
    """The value with the best held-out score, or 0 if it gains next to nothing."""
    return scan.best if beats(scan, scan.best, 0.0) else 0.0
