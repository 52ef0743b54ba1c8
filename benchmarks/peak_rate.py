"""The most float64 multiply-adds a second that this machine does."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numba
import numpy as np

from benchmarks.timing import timed
from qgnn.engines.jit.lanes import as_lanes

_CHAINS, _ROUNDS, _TRIES = 12, 20_000_000, 3
_AVX2_LANES, _AVX512_LANES = 4, 8


@numba.njit(nogil=True)
def _spin(numbers: np.ndarray, width: tuple, rounds: int) -> None:
    """Enough independent chains to hide an FMA's latency, and few enough to stay in registers."""
    v = as_lanes(numbers, width)
    a, b, c, d, e, f = v[0], v[1], v[2], v[3], v[4], v[5]
    g, h, i, j, k, m = v[6], v[7], v[8], v[9], v[10], v[11]
    x, y = v[12], v[13]
    for _ in range(rounds):
        a, b, c, d, e, f = a * x + y, b * x + y, c * x + y, d * x + y, e * x + y, f * x + y
        g, h, i, j, k, m = g * x + y, h * x + y, i * x + y, j * x + y, k * x + y, m * x + y
    v[0] = a + b + c + d + e + f + g + h + i + j + k + m


def peak_rate(threads: int) -> float:
    return max(_rate(threads, lanes) for lanes in (_AVX2_LANES, _AVX512_LANES) for _ in range(_TRIES))


def _rate(threads: int, lanes: int) -> float:
    memories = np.full((threads, (_CHAINS + 2) * lanes), 0.5)
    _spin(memories[0], (0,) * lanes, 0)
    with ThreadPoolExecutor(threads) as pool:
        spin = partial(_spin, width=(0,) * lanes, rounds=_ROUNDS)
        seconds, _ = timed(lambda: list(pool.map(spin, memories)))
    return threads * lanes * _CHAINS * _ROUNDS / seconds
