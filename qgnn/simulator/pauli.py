"""The Pauli basis. A state on k wires is the 4ᵏ real numbers r_P = Tr(P ρ).

A word is a tuple of digits I, X, Y, Z = 0…3, one a wire, and its index has the first wire most significant.
"""

from functools import cache, reduce

import numpy as np
import torch

LETTERS = "IXYZ"
MATRICES = np.array([[[1, 0], [0, 1]], [[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])


def pauli_vector(operator: torch.Tensor) -> torch.Tensor:
    """Tr(P A) for every word P: (..., 2ᵏ, 2ᵏ) Hermitian → (..., 4ᵏ) real."""
    batch, wires = operator.shape[:-2], operator.shape[-1].bit_length() - 1
    paulis = torch.as_tensor(MATRICES, device=operator.device)
    partial = operator.to(torch.complex128)
    for done in range(wires):
        rest = 2 ** (wires - done - 1)
        partial = torch.einsum("pba,nasbt->npst", paulis, partial.reshape(-1, 2, rest, 2, rest))
    return partial.real.reshape(*batch, 4**wires)


def transfer_matrix(kraus: torch.Tensor) -> torch.Tensor:
    """R_PQ = Σ Tr(P K Q K†) / 2ᵏ: (..., operators, 2ᵏ, 2ᵏ) → (..., 4ᵏ, 4ᵏ) real."""
    size = kraus.shape[-1]
    words = torch.as_tensor(_word_matrices(size.bit_length() - 1), device=kraus.device)
    kraus = kraus.to(torch.complex128).unsqueeze(-3)
    images = (kraus @ words @ kraus.mH).sum(-4)
    return pauli_vector(images).mT / size


@cache
def rotation_entries(word: tuple[int, ...]) -> tuple[list[int], list[tuple[int, int, float]]]:
    """How exp(−iθP/2) acts on words: those that it leaves alone, and (row, column, sign) for the rest.

    Each of the rest has cos θ on the diagonal and sign · sin θ at (row, column).
    """
    words = _word_matrices(len(word))
    generator = reduce(np.kron, MATRICES[list(word)])
    commutators = -0.5j * (generator @ words - words @ generator)
    derivative = np.einsum("pab,qba->pq", words, commutators).real / len(generator)
    turned = [(int(row), int(column), derivative[row, column]) for row, column in np.argwhere(derivative)]
    return np.flatnonzero(~derivative.any(axis=1)).tolist(), turned


def _word_matrices(wires: int) -> np.ndarray:
    return reduce(np.kron, [MATRICES] * wires)
