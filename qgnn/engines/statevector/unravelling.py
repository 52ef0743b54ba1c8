"""A channel as operators to draw from.

A drawn operator A is divided by its chance's root, so that the mean of A ρ A† is the channel's image. The
chance has no gradient, so derivatives are unbiased. Each A is invertible, so that the way back can undo it
and need not store states.

With fixed chances all is drawn in advance, but damping changes the state's norm, which weights the
trajectory. Where such weights could grow uneven, the chances *follow* the state and keep its norm at 1.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qgnn.errors import InputError
from qgnn.noise.maps import superoperator, word_matrices

_NEGLIGIBLE = 1e-14
_WORST_CONDITION = 1e3
# Of the sum over locations of a weight's largest possible variance. Real ones are several times smaller.
_MOST_FIXED_VARIANCE, _UNITARY_VARIANCE = 0.5, 1e-10


class Choices(NamedTuple):
    """What the kernel draws from.

    Attributes:
        firsts: (channels + 1,), each channel's first choice.
        places: (choices,), where its operator, and then that one's inverse, lies among the entries.
        thresholds: (variants, choices), the chance of this or an earlier choice of the channel.
        is_identity: (variants, choices).
        entries: (variants, entries) complex.
        follows: (variants,), whether each fixed chance is multiplied by the norm² that its operator leaves.
    """

    firsts: np.ndarray
    places: np.ndarray
    thresholds: np.ndarray
    is_identity: np.ndarray
    entries: np.ndarray
    follows: np.ndarray
    are_unitary: bool


def choices_of(channels: Sequence[Sequence[np.ndarray]], uses: Sequence[int], variants: int) -> Choices:
    """From each channel's Kraus operators, for every variant or for all at once, and its locations."""
    thresholds, identities, entries = [np.empty((variants, 0))], [np.empty((variants, 0), bool)], []
    variances = np.zeros(variants)
    for krauses, locations in zip(channels, uses, strict=True):
        drawn = [unravelled(kraus) for kraus in krauses]
        count = max(len(chances) for chances, _ in drawn)
        # Variants with fewer choices repeat their last.
        padded = [
            [part[np.arange(count).clip(max=len(part) - 1)] for part in (chances.cumsum(), operators)]
            for chances, operators in drawn
        ]
        sums, operators = (np.array(parts * (variants // len(drawn))) for parts in zip(*padded, strict=True))
        thresholds.append(sums)
        changes = np.abs(np.linalg.svd(operators, compute_uv=False) ** 2 - 1).max(2)
        variances += locations * (np.diff(sums, prepend=0) * changes**2).sum(1)
        identities.append(np.abs(operators - np.eye(operators.shape[-1])).max((2, 3)) < _NEGLIGIBLE)
        entries += [
            *np.stack([operators, np.linalg.inv(operators)], 2).reshape(variants, count, -1).swapaxes(0, 1)
        ]
    return Choices(
        np.cumsum([part.shape[1] for part in thresholds]),
        np.cumsum([0, *[part.shape[1] for part in entries]])[:-1],
        np.concatenate(thresholds, 1),
        np.concatenate(identities, 1),
        np.ascontiguousarray(np.concatenate([np.empty((variants, 0), complex), *entries], 1)),
        variances > _MOST_FIXED_VARIANCE,
        bool(variances.max() < _UNITARY_VARIANCE),
    )


def sparse_kraus(matrix: np.ndarray) -> np.ndarray:
    """Kraus operators of a transfer matrix: the likeliest first, and Pauli words wherever possible."""
    words = word_matrices(len(matrix).bit_length() // 2)
    process = np.einsum("pac,abcd,qbd->pq", words.conj(), superoperator(matrix), words, optimize=True) / len(
        matrix
    )
    columns = []
    while (weight := process.diagonal().real.max()) > _NEGLIGIBLE:  # Cholesky's factors, with pivoting
        columns.append(process[:, process.diagonal().real.argmax()] / np.sqrt(weight))
        process = process - np.outer(columns[-1], columns[-1].conj())
    return np.tensordot(columns, words, 1)


def unravelled(kraus: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The chances, and the operators divided by their chance's root."""
    sizes = np.linalg.svd(kraus, compute_uv=False)
    order = np.argsort(-(sizes**2).sum(1), kind="stable")
    order = order[sizes[order, 0] ** 2 > _NEGLIGIBLE]
    (main, *others), sizes = kraus[order], sizes[order]
    if not is_invertible(main):
        raise InputError(
            "trajectories cannot follow a channel that erases a wire, as damping near the rate 1 does"
        )
    # An operator K such as a decay has no inverse. It takes a share w of the main one, M, as √w M ± K.
    shares = np.where(sizes[1:, 0] > 2 * sizes[1:, -1], (2 * sizes[1:, 0] / sizes[0, -1]) ** 2, 0)
    shares /= max(1, 1.01 * shares.sum())
    operators = [np.sqrt(1 - shares.sum()) * main]
    for share, other in zip(shares, others, strict=True):
        operators += (
            [(np.sqrt(share) * main + sign * other) / np.sqrt(2) for sign in (1, -1)] if share else [other]
        )
    chances = (np.abs(operators) ** 2).sum((1, 2))
    chances /= chances.sum()
    return chances, operators / np.sqrt(chances)[:, None, None]


def is_invertible(operator: np.ndarray) -> bool:
    sizes = np.linalg.svd(operator, compute_uv=False)
    return bool(sizes[0] < _WORST_CONDITION * sizes[-1])
