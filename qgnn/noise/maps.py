"""The forms of one linear map on k wires: Kraus operators, a superoperator and a Pauli transfer matrix.

A word is a tuple of digits I, X, Y, Z = 0…3, one a wire, and its index has the first wire most significant.
A transfer matrix acts on the 4ᵏ real numbers r_P = Tr(P ρ); on one wire, these are 1 and the Bloch vector.
"""

from functools import cache, reduce
from typing import Any

import numpy as np

LETTERS = "IXYZ"
PAULIS = np.array([[[1, 0], [0, 1]], [[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
ROUNDING = 2e-15


def is_identity(matrix: np.ndarray) -> bool:
    return bool((matrix == np.eye(len(matrix))).all())


def relaxation(coherence: Any, decay: Any) -> np.ndarray:
    """(..., 4, 4) transfer matrices that keep ``coherence`` of x and y, and take ``decay`` of |1⟩ to |0⟩."""
    matrices = np.zeros((*np.shape(coherence), 4, 4))
    matrices[..., 0, 0] = 1
    matrices[..., 1, 1] = matrices[..., 2, 2] = coherence
    matrices[..., 3, 0], matrices[..., 3, 3] = decay, 1 - decay
    return matrices


def word_matrices(wires: int) -> np.ndarray:
    return reduce(np.kron, [PAULIS] * wires)


@cache
def rotation_generator(word: tuple[int, ...]) -> np.ndarray:
    """The derivative by θ, at 0, of the transfer matrix of exp(−iθP/2). Its entries are 0 and ±1."""
    words, pauli = word_matrices(len(word)), reduce(np.kron, PAULIS[list(word)])
    return np.einsum("pab,qba->pq", words, -0.5j * (pauli @ words - words @ pauli)).real / len(pauli) + 0.0


def transfer_matrix(kraus: np.ndarray) -> np.ndarray:
    """(operators, 2ᵏ, 2ᵏ) → (4ᵏ, 4ᵏ). Exact zeros and ones keep Clifford gates sparse."""
    size = kraus.shape[-1]
    words = word_matrices(size.bit_length() - 1)
    images = sum(operator @ words @ operator.conj().T for operator in kraus)
    matrix = (words.conj().reshape(size**2, -1) @ np.reshape(images, (size**2, -1)).T).real / size
    return np.where(np.abs(matrix - matrix.round()) < ROUNDING, matrix.round(), matrix) + 0.0


def superoperator(matrix: np.ndarray) -> np.ndarray:
    """S such that a transfer matrix takes ρ to Σ S[a, b, c, d] ρ[c, d]."""
    words = word_matrices(len(matrix).bit_length() // 2)
    return np.einsum("pab,pq,qdc->abcd", words, matrix, words) / words.shape[-1]


def kraus_operators(matrix: np.ndarray) -> np.ndarray | None:
    """(operators, 2ᵏ, 2ᵏ) of a transfer matrix, or None if it is not that of a physical channel."""
    images = superoperator(matrix)
    weights, vectors = np.linalg.eigh(images.transpose(0, 2, 1, 3).reshape(matrix.shape))
    if weights[0] < -1e-9 or not np.allclose(matrix[0], np.eye(len(matrix))[0], atol=1e-7):
        return None
    kept = weights > ROUNDING
    return (vectors[:, kept] * np.sqrt(weights[kept])).T.reshape(-1, *images.shape[:2])
