"""The Pauli vectors of pure states. Each is made in place, where torch would write it out several times."""

import sys
from functools import partial
from typing import Any

import numba
import numpy as np
import torch

from qgnn.engines.jit import launching
from qgnn.engines.jit.compiling import entry_point, helper
from qgnn.engines.jit.lanes import after, as_numbers, take_ticket
from qgnn.engines.pauli.basis import pauli_vector, word_tables
from qgnn.engines.tensors import needs_torch_executor
from qgnn.internals.of_torch import has_storage

_ENTRIES_WORTH_THREADS = 2**15


def pure_pauli_vector(amplitudes: torch.Tensor) -> torch.Tensor:
    """Tr(P |ψ⟩⟨ψ|) for every word P: (states, 2ᵏ) complex128 → (states, 4ᵏ) real."""
    return (_on_torch if needs_torch_executor(amplitudes) else _InKernel.apply)(amplitudes)


def _on_torch(amplitudes: torch.Tensor) -> torch.Tensor:
    return pauli_vector(amplitudes[:, :, None] * amplitudes[:, None].conj())


class _InKernel(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, amplitudes: torch.Tensor) -> torch.Tensor:
        ctx.save_for_backward(amplitudes)
        vectors = torch.empty(len(amplitudes), amplitudes.shape[1] ** 2, dtype=torch.float64)
        _launch(amplitudes, vectors, np.empty((0, 0), complex))
        return vectors

    @staticmethod
    def backward(ctx: Any, seeds: torch.Tensor) -> torch.Tensor:
        (amplitudes,) = ctx.saved_tensors
        # The kernel's gradient has no graph for a second derivative, and takes one seed at a time.
        if torch.is_grad_enabled() or not has_storage(seeds):
            return torch.func.vjp(_on_torch, amplitudes)[1](seeds)[0]
        _launch(amplitudes, seeds, gradients := np.zeros(amplitudes.shape, complex))
        return torch.from_numpy(gradients)


def _launch(amplitudes: torch.Tensor, vectors: torch.Tensor, gradients: np.ndarray) -> None:
    arrays = [tensor.contiguous().numpy(force=True) for tensor in (amplitudes, vectors)]
    work = *arrays, gradients, *word_tables(amplitudes.shape[1].bit_length() - 1)
    threads = torch.get_num_threads() if vectors.numel() > _ENTRIES_WORTH_THREADS else 1
    launching.launch(sys.modules[__name__], np.dtype(np.float64), vectors.shape[1], 1, threads, work)


@partial(entry_point, parallel=True)
def run_in_threads(memories: np.ndarray, width: tuple, work: tuple) -> None:
    for thread in numba.prange(len(memories)):
        run(memories[thread], width, work)


@entry_point
def run(memory: np.ndarray, width: tuple, work: tuple) -> None:
    """Fills ``vectors``, or if there are ``gradients`` adds to them what ``vectors`` seeds."""
    ticket, amplitudes, vectors, gradients, spread, signs = work
    size = amplitudes.shape[1]
    while True:
        state = take_ticket(ticket)
        if state >= len(vectors):
            return
        own, vector = amplitudes[state], vectors[state]
        if not len(gradients):
            for row in range(size):
                # Re ρ + Im ρ, as ``pauli_vector`` takes it.
                line, factor = after(as_numbers(vector), 2 * spread[row]), own[row] * (1 - 1j)
                for column in range(size):
                    line[spread[column]] = factor.real * own[column].real + factor.imag * own[column].imag
            _butterflies(as_numbers(vector), len(vector))
            for word in range(len(vector)):
                vector[word] *= signs[word]
            continue
        for word in range(len(vector)):
            memory[word] = vector[word] * signs[word]
        _butterflies(as_numbers(memory), len(vector))
        for row in range(size):
            line, factor, total = after(as_numbers(memory), 2 * spread[row]), own[row] * (1 - 1j), 0j
            for column in range(size):
                total += line[spread[column]] * own[column]
                gradients[state, column] += line[spread[column]] * factor
            gradients[state, row] += total * (1 + 1j)


@helper
def _butterflies(numbers: Any, count: int) -> None:
    """From each wire's entries (00, 01, 10, 11) to traces with (I, X, Y / i, Z). It is its own transpose."""
    for first in range(0, count, 4):
        a, b, c, d = numbers[first], numbers[first + 1], numbers[first + 2], numbers[first + 3]
        numbers[first], numbers[first + 1], numbers[first + 2], numbers[first + 3] = (
            a + d,
            b + c,
            b - c,
            a - d,
        )
    stride = 4
    while stride < count:
        for first in range(0, count, 4 * stride):
            for one, other in ((0, 3), (1, 2)):
                x, y = after(numbers, first + one * stride), after(numbers, first + other * stride)
                for place in range(stride):
                    x[place], y[place] = x[place] + y[place], x[place] - y[place]
        stride *= 4
