"""States and gates in the Pauli basis, whose words ``qgnn.noise.maps`` numbers."""

from functools import cache, lru_cache, reduce

import numpy as np
import torch

from qgnn.noise.maps import PAULIS, rotation_generator, word_matrices

# I, X, Y / i and Z, which are real. Row p takes a wire's four entries of a matrix M to Tr(P M).
_TRACES = (PAULIS.real + PAULIS.imag).transpose(0, 2, 1).reshape(4, 4)


def pauli_vector(operator: torch.Tensor) -> torch.Tensor:
    """Tr(P A) for every word P: (..., 2ᵏ, 2ᵏ) Hermitian → (..., 4ᵏ) real."""
    operator = operator.to(torch.complex128)
    batch, wires = operator.shape[:-2], operator.shape[-1].bit_length() - 1
    spread, signs = word_tables(wires)
    order = torch.as_tensor(np.add.outer(2 * spread, spread).argsort(None), device=operator.device)
    # Re A is symmetric and Im A antisymmetric, so each word sees only one of them.
    partial = (operator.real + operator.imag).flatten(-2).index_select(-1, order)
    for left in range(wires, 0, -2):
        traces = partial.new_tensor(np.kron(_TRACES, _TRACES) if left > 1 else _TRACES)
        if left > 2:
            partial = traces @ partial.reshape(-1, 16, 4 ** (left - 2))
        else:
            partial = partial.reshape(-1, len(traces)) @ traces.T
    return partial.reshape(*batch, -1) * partial.new_tensor(signs)


@lru_cache(maxsize=4)
def word_tables(wires: int) -> tuple[np.ndarray, np.ndarray]:
    """Each index with its bits spread to every other place, and the sign that each word's Ys give.

    A matrix's entry (r, c) lies at 2 · spread[r] + spread[c] once each wire's two bits are together.
    """
    spread = reduce(np.add.outer, [np.array([0, 4**wire]) for wire in reversed(range(wires))]).ravel()
    ys = reduce(np.add.outer, [np.array([0, 0, 1, 0])] * wires).ravel()
    return spread, (-1.0) ** ((ys + 1) // 2)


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
