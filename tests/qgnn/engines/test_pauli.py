"""The simulator on its own, against dense transfer matrices multiplied out."""

from functools import reduce

import numba
import numpy as np
import pennylane as qml
import pytest
import torch
from scipy.linalg import expm

from qgnn import InputError
from qgnn.engines.circuit import Rotation, Source
from qgnn.engines.jit.lanes import as_numbers
from qgnn.engines.jit.sines import room_for, to_cosines_and_sines
from qgnn.engines.pauli.fusing.blocks import fuse
from qgnn.engines.pauli.fusing.primitives import Noisy, Transfer, preparation
from qgnn.engines.pauli.planning.program import Program
from qgnn.engines.pauli.planning.stages import Chain
from qgnn.engines.pauli.running import execute, unrolling
from qgnn.engines.pauli.running.execute import simulate
from qgnn.engines.pauli.running.jobs import Jobs
from qgnn.engines.pauli.running.numba_executor import run_jobs
from qgnn.noise.maps import PAULIS
from qgnn.noise.patterns import UNIT, Entries, Pattern
from tests.layers import layer_of, samples
from tests.oracle import assert_same, assert_same_with_gradients

VARIANTS, RATES = 3, 6


def random_primitives(rng, wires):
    for _ in range(rng.integers(1, 25)):
        on = tuple(rng.permutation(wires)[: rng.choice([1, 1, 2, 2, 3])].tolist())
        size, kind = 4 ** len(on[:2]), rng.random()
        matrix = np.eye(size) * 0.8 + 0.3 * rng.normal(size=(size, size)) * (rng.random((size, size)) < 0.15)
        if kind < 0.5:
            word = tuple(rng.integers(1, 4, len(on)).tolist())
            yield Rotation(on, word, Source(int(rng.integers(-1, 5)), rng.normal(), rng.normal()))
        elif kind < 0.7:
            yield Transfer(on[:2], matrix)
        else:
            entries = [
                (row, column, int(rng.integers(UNIT, 3))) for row, column in np.argwhere(matrix).tolist()
            ]
            yield Noisy(on[:2], Pattern(Entries(len(matrix), tuple(entries)), int(rng.choice([0, 3]))))


def brute_force(primitives, wires, values, rates):
    state = reduce(np.multiply.outer, [np.array([1.0, 0, 0, 1])] * wires)
    for primitive in primitives:
        width = len(primitive.wires)
        if isinstance(primitive, Rotation):
            position, scale, offset = primitive.angle
            angle = offset + (scale * values[position] if position >= 0 else 0)
            unitary = expm(-0.5j * angle * reduce(np.kron, PAULIS[list(primitive.word)]))
            words = reduce(np.kron, [PAULIS] * width)
            matrix = np.einsum("pab,qba->pq", words, unitary @ words @ unitary.conj().T).real / 2**width
        elif isinstance(primitive, Transfer):
            matrix = primitive.matrix
        else:
            matrix = np.zeros((4**width, 4**width), rates.dtype)
            for row, column, k in primitive.pattern.entries.cells:
                matrix[row, column] = 1 if k == UNIT else rates[primitive.pattern.first + k]
        moved = np.moveaxis(state, primitive.wires, range(width))
        state = np.moveaxis(
            (matrix @ moved.reshape(4**width, -1)).reshape(moved.shape), range(width), primitive.wires
        )
    return state


@pytest.fixture(params=[1, 2], ids=["one thread", "two threads"])
def threads(request, monkeypatch):
    monkeypatch.setattr("qgnn.engines.pauli.running.numba_executor._NUMBERS_WORTH_THREADS", 0)
    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield
    torch.set_num_threads(before)


def force_stages(monkeypatch, slice_numbers):
    settings = {"program._BYTES_IN_CACHE": 0, "program._SLOWDOWN": np.inf, "slicing._SMALLEST_SLICED": 0}
    for name, value in (settings | {"stages._SLICE_NUMBERS": slice_numbers}).items():
        monkeypatch.setattr(f"qgnn.engines.pauli.planning.{name}", value)


@pytest.mark.parametrize("staged", [0, 1, 2], ids=["whole", "one in stages", "both in stages"])
@pytest.mark.parametrize("seed", range(30))
def test_random_networks_in_one_batch(seed, staged, threads, monkeypatch):
    rng, wires = np.random.default_rng(seed), 1 + seed % 6
    circuits = [list(random_primitives(rng, wires)) for _ in range(2)]
    words = rng.choice([0, 0, 1, 2, 3], (1 + seed % 4, wires)).astype(np.int8)
    programs = []
    for number, one in enumerate(circuits):
        if number + staged > 1:
            force_stages(monkeypatch, 4 ** (1 + seed % 4))
        programs.append(Program(fuse([*map(preparation, range(wires)), *one]), np.arange(wires), words))
    assert sum("stages" in repr(program) for program in programs) == staged
    rows, owners = rng.integers(0, 4, (1 + seed % 3, 1 + seed % 7)), np.array([0, 1, 1, 0])
    variants = rng.integers(0, VARIANTS, len(rows))
    weights, features = (
        torch.tensor(rng.normal(size=shape), requires_grad=True) for shape in ((len(rows), 3), (4, 2))
    )
    jobs = Jobs([programs[owner] for owner in owners], rows, variants[:, None])
    rates = rng.uniform(-0.7, 0.7, (VARIANTS, RATES, 2)) @ [1, 1j if seed % 3 == 2 else 0]

    outputs = simulate(jobs, rates, [weights], features)
    for (member, sample), row in np.ndenumerate(rows):
        values = [*weights[member].tolist(), *features[row].tolist()]
        expected = brute_force(circuits[owners[row]], wires, values, rates[variants[member]])[tuple(words.T)]
        assert_same(outputs[member, sample].to(torch.complex128), expected, 1e-11)
    arguments = rates if seed % 3 == 2 else torch.tensor(rates, requires_grad=True), weights, features
    assert torch.autograd.gradcheck(lambda r, w, f: simulate(jobs, r, [w], f), arguments, fast_mode=True)
    with torch.no_grad():
        assert_same(simulate(jobs, rates, [weights], features), outputs, 0)
    monkeypatch.setattr(execute, "needs_torch_executor", lambda tensor: True)
    assert_same(simulate(jobs, rates, [weights], features), outputs, 1e-11)


@pytest.mark.parametrize("seed", range(12))
def test_an_unrolled_plan_gives_what_its_tables_do(seed, threads, monkeypatch, mocker):
    rng, wires = np.random.default_rng(seed), 1 + seed % 5
    dtype, tolerance = (np.float32, 1e-4) if seed % 4 == 3 else (np.float64, 1e-12)
    words = rng.choice([0, 1, 2, 3], (1 + seed % 3, wires)).astype(np.int8)
    blocks = fuse([*map(preparation, range(wires)), *random_primitives(rng, wires)])
    jobs = Jobs([Program(blocks, np.arange(wires), words)], 50, np.arange(VARIANTS)[:, None])
    weights, features = rng.normal(size=(VARIANTS, 3)), rng.normal(size=(50, 2))
    rates, seeds = rng.uniform(-0.7, 0.7, (VARIANTS, RATES)).astype(dtype), rng.normal(size=(150, len(words)))
    expected = run_jobs(jobs, weights, features, rates, True, seeds, 5, True)

    monkeypatch.setattr(unrolling, "_WORK_AN_ENTRY", 0)
    monkeypatch.setattr(unrolling, "_REGISTERS", [22, 10, 3][seed % 3])
    spy = mocker.spy(unrolling, "MachineCode")
    for got, wanted in zip(
        run_jobs(jobs, weights, features, rates, True, seeds, 5, True), expected, strict=True
    ):
        np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance)
    outputs, _, _ = run_jobs(jobs, weights, features, rates, True, None, 0, False)
    np.testing.assert_allclose(outputs, expected[0], rtol=tolerance, atol=tolerance)
    assert spy.call_count == 1


def chain(wires):
    rotations = [Rotation((wire, wire + 1), (1, 2), Source(0, 1.0)) for wire in range(wires - 1)]
    return (
        fuse([*map(preparation, range(wires)), *rotations]),
        np.arange(wires),
        np.full((1, wires), 3, np.int8),
    )


def test_cost_follows_a_networks_width_and_not_its_wires():
    assert Program(*chain(60)).multiply_adds < 3 * Program(*chain(30)).multiply_adds < 10_000


def rings(wires, depth):
    rotations = [
        Rotation(on, word, Source((wire + layer) % 3, 1.0, wire))
        for layer in range(depth)
        for wire in range(wires)
        for on, word in [((wire,), (2,)), ((wire, (wire + 1 + layer % 3) % wires), (3, 1))]
    ]
    return rotations, np.arange(wires), 3 * np.eye(wires, dtype=np.int8)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_wide_deep_state_runs_in_stages_and_keeps_less(dtype, monkeypatch):
    rotations, measured, words = rings(8, 6)
    blocks, rates = fuse([*map(preparation, range(8)), *rotations]), np.zeros((1, 0), dtype)
    staged = Program(blocks, measured, words)
    monkeypatch.setattr("qgnn.engines.pauli.planning.program._BYTES_IN_CACHE", np.inf)
    whole = Program(blocks, measured, words)
    assert staged.job_bytes < whole.job_bytes / 2
    weights = torch.tensor([[0.3, -1.1, 0.8]], dtype=torch.float64, requires_grad=True)
    outputs = [
        simulate(Jobs([program], np.zeros((1, 1), int), 0), rates, [weights], torch.empty(1, 0))[0, 0]
        for program in (staged, whole)
    ]
    tolerance = 1e-11 if dtype is np.float64 else 1e-5
    assert_same(outputs[0], brute_force(rotations, 8, weights[0].tolist(), None)[tuple(words.T)], tolerance)
    slopes = [torch.autograd.grad(own.sin().sum(), weights, retain_graph=True)[0] for own in outputs]
    assert_same(*slopes, tolerance)
    monkeypatch.setenv("QGNN_MEMORY_LIMIT_GB", str(staged.job_bytes * 1.5e-9))
    with pytest.raises(InputError, match="second derivative, which keep every state"):
        torch.autograd.grad(outputs[0].sum(), weights, create_graph=True)


@pytest.mark.parametrize("prepared", [[0, 1, 2, 3], [3, 0, 2], [2, 1]])
@pytest.mark.parametrize(("is_constant", "layered"), [(False, 4), (True, 4), (False, 3)])
def test_stages_begin_with_a_prepared_state(prepared, is_constant, layered, monkeypatch, mocker):
    def circuit(inputs, weights):
        amplitudes = np.arange(1.0, 1 + 2 ** len(prepared)) if is_constant else inputs
        qml.AmplitudeEmbedding(amplitudes, prepared, normalize=True)
        qml.RX(inputs[..., 0], 1)
        qml.StronglyEntanglingLayers(weights[:, :layered], range(layered))
        return [qml.expval(qml.Z(0)), qml.expval(qml.X(2) @ qml.Y(layered - 1 - layered % 2))]

    force_stages(monkeypatch, 16)
    spy = mocker.spy(Chain, "after_first")
    noise = {"channel": "amplitude_damping", "beta": 0.03}
    ours, theirs = (
        layer_of(circuit, 4, {"weights": (2, 4, 3)}, noise, backend=name) for name in ("fast", "pennylane")
    )
    inputs, theirs.weights.data = samples(3, 2 ** len(prepared)), ours.weights.data
    assert_same_with_gradients(ours(inputs), theirs(inputs), [inputs])
    assert spy.called == (len(prepared) > 2)


def test_the_memory_limit_can_be_set(monkeypatch):
    monkeypatch.setenv("QGNN_MEMORY_LIMIT_GB", "1e-6")
    with pytest.raises(InputError, match="would need about"):
        Program(*chain(30))


def test_the_torch_executor_keeps_every_tensor_on_the_device():
    jobs = Jobs([Program(*chain(4))], np.zeros((2, 3), int), np.zeros((2, 1), int))
    weights = torch.empty(2, 1, dtype=torch.float64, device="meta", requires_grad=True)
    outputs = simulate(jobs, np.empty((1, 0)), [weights], weights.new_empty(1, 0))
    assert outputs.shape == (2, 3, 1)
    assert torch.autograd.grad(outputs.sum(), weights)[0].device.type == "meta"


def test_sines_of_any_angle_match_the_c_librarys():
    @numba.njit
    def turned(angles):
        room = np.empty(room_for(len(angles)))
        room[: len(angles)] = angles
        sines = to_cosines_and_sines(as_numbers(room), len(angles))
        return room[: len(angles)], numba.carray(sines, len(angles)).copy()

    rng = np.random.default_rng(0)
    angles = np.concatenate(
        [np.pi / 4 * np.arange(-40, 40), *(size * rng.normal(size=1001) for size in (1, 1e3, 5e5, 1e18))]
    )
    np.testing.assert_allclose(turned(angles), [np.cos(angles), np.sin(angles)], rtol=0, atol=5e-16)
    assert np.isnan(turned(np.array([np.inf, np.nan]))).all()
    assert np.array(turned(np.zeros(1))).tolist() == [[1], [0]]
