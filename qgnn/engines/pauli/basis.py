"""States and gates in the Pauli basis, whose words ``qgnn.noise.maps`` numbers."""

from functools import cache

import numpy as np
import torch

from qgnn.noise.maps import PAULIS, rotation_generator, word_matrices


def pauli_vector(operator: torch.Tensor) -> torch.Tensor:
    """Tr(P A) for every word P: (..., 2ᵏ, 2ᵏ) Hermitian → (..., 4ᵏ) real."""
    batch, wires = operator.shape[:-2], operator.shape[-1].bit_length() - 1
    paulis = torch.as_tensor(PAULIS, device=operator.device)
    partial = operator.to(torch.complex128)
    for done in range(wires):
        rest = 2 ** (wires - done - 1)
        partial = torch.einsum("pba,nasbt->npst", paulis, partial.reshape(-1, 2, rest, 2, rest))
    return partial.real.reshape(*batch, 4**wires)


def density_matrix(vector: torch.Tensor) -> torch.Tensor:
    """The inverse of ``pauli_vector``, for (samples, 4ᵏ)."""
    halves, state = torch.as_tensor(PAULIS / 2, device=vector.device), vector.to(torch.complex128)
    wires = vector.shape[1].bit_length() // 2
    for size in [2**done for done in range(wires)]:
        state = torch.einsum("pab,npst->nasbt", halves, state.reshape(-1, 4, size, size))
    return state.reshape(-1, 2**wires, 2**wires)


def transfer_tensor(kraus: torch.Tensor) -> torch.Tensor:
    """R_PQ = Σ Tr(P K Q K†) / 2ᵏ: (..., operators, 2ᵏ, 2ᵏ) → (..., 4ᵏ, 4ᵏ) real."""
    size = kraus.shape[-1]
    words = torch.as_tensor(word_matrices(size.bit_length() - 1), device=kraus.device)
    kraus = kraus.to(torch.complex128).unsqueeze(-3)
    images = (kraus @ words @ kraus.mH).sum(-4)
    return pauli_vector(images).mT / size


@cache
def rotation_entries(word: tuple[int, ...]) -> tuple[list[int], list[tuple[int, int, float]]]:
    """How exp(−iθP/2) acts on words: those that it leaves alone, and (row, column, sign) for the rest.

    Each of the rest has cos θ on the diagonal and sign · sin θ at (row, column).
    """
    derivative = rotation_generator(word)
    turned = [(int(row), int(column), derivative[row, column]) for row, column in np.argwhere(derivative)]
    return np.flatnonzero(~derivative.any(axis=1)).tolist(), turned
