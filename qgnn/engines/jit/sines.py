"""Cosines and sines of a vector of angles at once. The C library takes one angle at a time."""

import math
from typing import Any

import numpy as np

from qgnn.engines.jit.compiling import helper, inlined
from qgnn.engines.jit.lanes import after, as_lanes, times

_WIDTH = (0,) * 8
_LARGEST_ANGLE = 1e6
# Adding this pushes a float64's fraction out.
_ROUNDING = 1.5 * 2**52
# π in two parts. The first is short, so that its multiples up to the largest angle are exact.
_PI_HIGH = round(math.pi * 2**30) / 2**30
_PI_LOW = (math.pi - _PI_HIGH) + math.sin(math.pi)
# Taylor's series, which at π/2 leave out less than 2e-17.
_COSINE, _SINE = (np.array([(-1) ** k / math.factorial(2 * k + odd) for k in range(11)]) for odd in (0, 1))


@helper
def to_cosines_and_sines(numbers: Any, count: int) -> Any:
    """Replaces ``count`` float64 angles by their cosines, and returns where their sines are. Good to 5e-16.

    ``numbers`` needs ``room_for(count)``.
    """
    vectors, groups = as_lanes(numbers, _WIDTH), -(-count // len(_WIDTH))
    sines = after(numbers, (groups + 1) * len(_WIDTH))
    for place in range(count, (groups + 1) * len(_WIDTH)):
        numbers[place] = 1
    ones = vectors[groups]
    for k in range(groups):
        first, are_small = k * len(_WIDTH), True
        for lane in range(len(_WIDTH)):
            are_small &= abs(numbers[first + lane]) < _LARGEST_ANGLE
        if are_small:
            vectors[k], vectors[groups + 1 + k] = _by_series(vectors[k], ones)
        else:
            for place in range(first, first + len(_WIDTH)):
                numbers[place], sines[place] = math.cos(numbers[place]), math.sin(numbers[place])
    return sines


@inlined
def room_for(count: int) -> int:
    return 2 * count + 3 * len(_WIDTH)


@inlined
def _by_series(angles: Any, ones: Any) -> tuple:
    rounding = times(_ROUNDING, ones)
    half_turns = (times(1 / math.pi, angles) + rounding) - rounding
    rest = (angles - times(_PI_HIGH, half_turns)) - times(_PI_LOW, half_turns)
    odd = half_turns - times(2.0, (times(0.5, half_turns) + rounding) - rounding)
    sign, square = ones - times(2.0, odd * odd), rest * rest
    cosine, sine = times(_COSINE[-1], ones), times(_SINE[-1], ones)
    for k in range(len(_SINE) - 2, -1, -1):
        cosine, sine = cosine * square + times(_COSINE[k], ones), sine * square + times(_SINE[k], ones)
    return sign * cosine, sign * (sine * rest)
