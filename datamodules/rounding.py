"""Recognising a table's rows after it was saved with fewer digits, which changes their digests."""

from decimal import Decimal

import numpy as np

from qgnn.data.keys import repeat_by_chance

_SLACK = 1e-8  # relative; a smaller change seldom alters a digest


def rounded_twins(rows: np.ndarray, training: np.ndarray) -> np.ndarray:
    """For each row, the position of a training row that equals it to the digits that both show, or -1.

    All are -1 if the training rows, to those digits, repeat one another as often.
    """
    own, theirs = _precision(rows)[0], _precision(training)[0]
    # Whole numbers in training are settings, such as doses, between which a test row may fairly lie.
    steps = np.maximum(own, np.where(theirs < 1, theirs, 0))
    # Finer steps would be lost in the division, and are left to the digests.
    steps = np.maximum(steps, _SLACK * np.abs(training).max(axis=0))
    from scipy.spatial import KDTree  # slow to import, and most runs have no test file

    # Programs round a final 5 in different ways, so half a step is near enough in both directions.
    distances, nearest = KDTree(training / steps).query(rows / steps, p=np.inf, distance_upper_bound=0.501)
    twins = np.where(np.isfinite(distances), nearest, -1)
    cells = np.unique(np.rint(training / steps), axis=0, return_inverse=True)[1].ravel()
    return np.full(len(rows), -1) if repeat_by_chance(np.append(cells, -1)[twins], cells) else twins


def may_be_rounded(rows: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Whether each row could be a rounded one of the table with these (2, columns) lowest and highest values.

    It could if it lies between them, and they have more digits than one of the columns shows.
    """
    steps, digits = _precision(np.nan_to_num(rows))
    off_grid = ~np.isclose(np.rint(edges / steps) * steps, edges, rtol=_SLACK, atol=0)
    is_coarser = (off_grid & (_digits(edges)[0] > digits) & ~np.isnan(rows).all(axis=0)).any()
    return is_coarser & ~((rows < edges[0] - steps) | (rows > edges[1] + steps)).any(axis=1)


def _precision(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each column, the unit of the last digit of its largest values, and its most significant digits."""
    digits, last = _digits(rows)
    most, first = digits.max(axis=0), np.where(rows == 0, -400, digits + last).max(axis=0)
    # As %.4f, or as %.5g. Round numbers alone, such as 1000 and 2000, show no loss of digits.
    return 10.0 ** np.maximum(last.min(axis=0).clip(-300, 0), first - most.clip(min=3)), most


def _digits(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each value's number of significant digits, and the power of ten of the last one."""
    written = (Decimal(repr(value)).normalize().as_tuple() for value in values.ravel().tolist())
    pairs = np.array([(len(number.digits), number.exponent) for number in written])
    return pairs[:, 0].reshape(values.shape), pairs[:, 1].reshape(values.shape)
