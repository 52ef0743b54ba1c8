"""The simulator on its own, against dense transfer matrices multiplied out."""

from functools import reduce

import numpy as np
import pytest
import torch
from scipy.linalg import expm

from qgnn import InputError
from qgnn.simulator import Jobs, Program, Rotation, Source, Transfer, execute, fuse, preparation, simulate
from qgnn.simulator.pauli import MATRICES
from tests.oracle import assert_same

VARIANTS = 3


def random_primitives(rng, wires, dtype):
    for _ in range(rng.integers(1, 25)):
        on = tuple(rng.permutation(wires)[: rng.choice([1, 1, 2, 2, 3])].tolist())
        if rng.random() < 0.6:
            word = tuple(rng.integers(1, 4, len(on)).tolist())
            yield Rotation(on, word, Source(int(rng.integers(-1, 5)), rng.normal(), rng.normal()))
        else:
            size = 4 ** len(on[:2])
            entries = rng.normal(size=(VARIANTS, size, size, 2)) @ [1, 1j if dtype is complex else 0]
            yield Transfer(on[:2], np.eye(size) * 0.8 + 0.3 * entries * (rng.random((size, size)) < 0.15))


def brute_force(primitives, wires, values, variant):
    state = reduce(np.multiply.outer, [np.array([1.0, 0, 0, 1])] * wires)
    for primitive in primitives:
        width = len(primitive.wires)
        if isinstance(primitive, Rotation):
            position, scale, offset = primitive.angle
            angle = offset + (scale * values[position] if position >= 0 else 0)
            unitary = expm(-0.5j * angle * reduce(np.kron, MATRICES[list(primitive.word)]))
            words = reduce(np.kron, [MATRICES] * width)
            matrix = np.einsum("pab,qba->pq", words, unitary @ words @ unitary.conj().T).real / 2**width
        else:
            matrix = primitive.matrices[variant]
        moved = np.moveaxis(state, primitive.wires, range(width))
        state = np.moveaxis(
            (matrix @ moved.reshape(4**width, -1)).reshape(moved.shape), range(width), primitive.wires
        )
    return state


@pytest.fixture(params=[1, 2], ids=["one thread", "two threads"])
def threads(request, monkeypatch):
    monkeypatch.setattr("qgnn.simulator.numba_executor._NUMBERS_WORTH_THREADS", 0)
    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield
    torch.set_num_threads(before)


@pytest.mark.parametrize("seed", range(30))
def test_random_networks_in_one_batch(seed, threads, monkeypatch):
    rng, wires = np.random.default_rng(seed), 1 + seed % 6
    circuits = [list(random_primitives(rng, wires, complex if seed % 3 == 2 else float)) for _ in range(2)]
    words = rng.choice([0, 0, 1, 2, 3], (1 + seed % 4, wires)).astype(np.int8)
    programs = [
        Program(fuse([*map(preparation, range(wires)), *one]), np.arange(wires), words) for one in circuits
    ]
    rows, owners = rng.integers(0, 4, (1 + seed % 3, 1 + seed % 7)), np.array([0, 1, 1, 0])
    variants = rng.integers(0, VARIANTS, len(rows))
    weights, features = (
        torch.tensor(rng.normal(size=shape), requires_grad=True) for shape in ((len(rows), 3), (4, 2))
    )
    jobs = Jobs(programs, rows, variants, owners)

    outputs = simulate(jobs, [weights], features)
    for (member, sample), row in np.ndenumerate(rows):
        values = [*weights[member].tolist(), *features[row].tolist()]
        expected = brute_force(circuits[owners[row]], wires, values, variants[member])[tuple(words.T)]
        assert_same(outputs[member, sample].to(torch.complex128), expected, 1e-11)
    assert torch.autograd.gradcheck(lambda w, f: simulate(jobs, [w], f), (weights, features), fast_mode=True)
    with torch.no_grad():
        assert_same(simulate(jobs, [weights], features), outputs, 0)
    monkeypatch.setattr(execute, "needs_torch_executor", lambda tensor: True)
    assert_same(simulate(jobs, [weights], features), outputs, 1e-11)


def chain(wires):
    rotations = [Rotation((wire, wire + 1), (1, 2), Source(0, 1.0)) for wire in range(wires - 1)]
    return (
        fuse([*map(preparation, range(wires)), *rotations]),
        np.arange(wires),
        np.full((1, wires), 3, np.int8),
    )


def test_cost_follows_a_networks_width_and_not_its_wires():
    assert Program(*chain(60)).multiply_adds < 3 * Program(*chain(30)).multiply_adds < 10_000


def test_the_memory_limit_can_be_set(monkeypatch):
    monkeypatch.setenv("QGNN_MEMORY_LIMIT_GB", "1e-6")
    with pytest.raises(InputError, match="would need about"):
        Program(*chain(30))


def test_the_torch_executor_keeps_every_tensor_on_the_device():
    jobs = Jobs([Program(*chain(4))], np.zeros((2, 3), int), np.zeros(2, int))
    weights = torch.empty(2, 1, dtype=torch.float64, device="meta", requires_grad=True)
    outputs = simulate(jobs, [weights], weights.new_empty(1, 0))
    assert outputs.shape == (2, 3, 1)
    assert torch.autograd.grad(outputs.sum(), weights)[0].device.type == "meta"
