"""The rule that picks a candidate from a scan."""

from qgnn.studies.validation.cross_validation import Scan

MIN_GAIN = 0.01  # the share by which noise must improve the held-out score to be worth adding


def beats(scan: Scan, value: float, other: float) -> bool:
    return scan.gain(value, other)[0] > MIN_GAIN * abs(scan.score(other))


def chosen(scan: Scan) -> float:
    """The value with the best held-out score, or 0 if it gains next to nothing."""
    return scan.best if beats(scan, scan.best, 0.0) else 0.0
