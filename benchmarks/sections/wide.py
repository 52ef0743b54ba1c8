"""Wide circuits: without noise against the statevector simulators, and by trajectories against Qiskit Aer."""

import json
import subprocess
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.comparison import TOLERANCE
from benchmarks.isolation import Finished, isolated
from benchmarks.peers import pure
from benchmarks.peers.translation import translate
from benchmarks.problems import BETA, Problem, circuit, gradient_step
from benchmarks.tables import duration, memory, print_table, ratio
from benchmarks.timing import timed, warmed_up

_FAMILIES, _WIDTHS, _DEPTH, _BATCH = ("entangling", "ladder", "ising_z"), (8, 10, 12, 16), 4, 32
# From this width on, peers run a few samples, and their time is taken in proportion.
_SAMPLED_WIDTH, _SAMPLES = 16, 4
_TRAJECTORIES = 64


def _problem(family: str, width: int, batch: int = _BATCH, **settings: object) -> Problem:
    problem = circuit(family, width, _DEPTH, batch).build("fast")
    for name, value in settings.items():
        setattr(problem.layer, name, value)
    return problem


def _ours(family: str, width: int) -> tuple[float, np.ndarray, str]:
    """qgnn's seconds on the whole batch, its gradient on the peers' samples, and the job for them."""
    problem = _problem(family, width, noise=None)
    layer, batches = problem.layer, [inputs for inputs, _ in problem.batches()]
    step = lambda inputs: torch.autograd.grad(layer(inputs).sum(), layer.weights)[0]  # noqa: E731
    seconds, weights = warmed_up(step, batches), layer.weights.flatten().tolist()
    batches = [inputs[: _SAMPLES if width >= _SAMPLED_WIDTH else None] for inputs in batches]
    plain = translate(layer, batches[0][0], False)
    gates = [
        (name, wires, [angle.position + len(weights) * angle.is_feature for angle in angles])
        for name, wires, angles in plain.gates
    ]
    job = pure.Job(width, gates, [item.wires[0] for item in plain.measurements], weights)
    return (
        seconds,
        step(batches[0]).flatten().numpy(),
        json.dumps([job, [inputs.tolist() for inputs in batches]]),
    )


def _theirs(peer: str, jobs: list[str], options: Namespace) -> list[tuple[float, list[float]] | None]:
    """One process runs all the jobs, so that it imports once. Those that it did not finish are None."""
    python = options.mindquantum if peer == "MindQuantum" and options.mindquantum else sys.executable
    try:
        output = subprocess.run(
            [python, "-P", pure.__file__, peer],
            input="\n".join(jobs).encode(),
            capture_output=True,
            timeout=options.seconds * len(jobs),
        )
        lines, errors = output.stdout, output.stderr if output.returncode else b""
    except subprocess.TimeoutExpired as late:
        lines, errors = late.stdout or b"", b"over its budget"
    if errors:
        print(f"{peer}: {errors.decode().splitlines()[-1]}", file=sys.stderr)
    results = [json.loads(line[7:]) for line in lines.splitlines() if line.startswith(b"timing ")]
    return results + [None] * (len(jobs) - len(results))


def noiseless(options: Namespace) -> bool:
    cases = [(family, width) for family in _FAMILIES for width in _WIDTHS if options.only in family]
    ours = isolated(lambda: [_ours(*case) for case in cases])
    if not isinstance(ours, Finished):
        return False
    times, difference = {"qgnn": [seconds for seconds, _, _ in ours.result]}, 0.0
    for peer in (peer for peer in pure.PEERS if peer not in options.without):
        times[peer] = []
        results = _theirs(peer, [job for _, _, job in ours.result], options)
        for (_, width), (_, gradient, _), result in zip(cases, ours.result, results, strict=True):
            times[peer].append(
                result[0] * (_BATCH / _SAMPLES if width >= _SAMPLED_WIDTH else 1) if result else np.nan
            )
            difference = max(difference, np.abs(gradient - result[1]).max() if result else 0)
    rows = [
        [
            *case,
            *[duration(time) if time > 0 else "not run" for time in own],
            ratio(np.nanmin(own[1:]) / own[0]),
        ]
        for case, own in zip(cases, np.array([*times.values()]).T, strict=True)
    ]
    note = f"Depth {_DEPTH}, batch {_BATCH}. Gradients differ by at most {difference:.0e}."
    print_table(
        "Wide circuits without noise", ["Circuit", "Wires", *times, "Against the fastest"], rows, note
    )
    if options.plot:
        _plot({name: own[: len(_WIDTHS)] for name, own in times.items()}, options.plot)
    return difference <= TOLERANCE


def _plot(times: dict[str, list[float]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((6.4, 4), layout="constrained")
    axes = figure.add_subplot(
        yscale="log", xticks=_WIDTHS, xlabel="Wires", ylabel="Forward and backward, 32 samples (ms)"
    )
    for (name, own), marker in zip(times.items(), "osv^DP", strict=False):
        axes.plot(
            _WIDTHS, 1e3 * np.array(own), marker=marker, label=name, linewidth=3 if name == "qgnn" else 1.2
        )
    axes.legend(frameon=False)
    figure.savefig(path, dpi=110)


def _step(width: int, batch: int, **settings: object) -> float:
    problem = _problem("entangling", width, batch, **settings)
    step, batches = partial(gradient_step, problem.model, problem.model), problem.batches()
    return timed(step, batches[0])[0] if width > 16 else warmed_up(step, batches)


@torch.no_grad()
def _forward() -> float:
    problem = _problem("entangling", 12, trajectories=_TRAJECTORIES)
    return warmed_up(problem.layer, [inputs for inputs, _ in problem.batches()])


def _aer() -> float:
    from qiskit import QuantumCircuit
    from qiskit.quantum_info import Pauli
    from qiskit_aer import AerSimulator
    from qiskit_aer.noise import NoiseModel, depolarizing_error

    problem, error, model = _problem("entangling", 12), depolarizing_error(4 * BETA / 3, 1), NoiseModel()
    model.add_all_qubit_quantum_error(error, ["rx", "u"])
    model.add_all_qubit_quantum_error(error.tensor(error), ["cx"])
    weights, circuits = problem.layer.weights.flatten().tolist(), []
    inputs = problem.batches()[0][0][:_SAMPLES]
    for features in inputs.tolist():
        circuits.append(own := QuantumCircuit(12))
        for name, wires, angles in translate(problem.layer, inputs[0], False).gates:
            values = [angle.value(weights, features) for angle in angles]
            values = [values[1], values[2], values[0]] if name == "Rot" else values
            {"RX": own.rx, "Rot": own.u, "CNOT": own.cx}[name](*values, *wires)
        for wire in range(12):
            own.save_expectation_value(Pauli("Z"), [wire], label=str(wire))
    simulator = AerSimulator(method="statevector", noise_model=model)
    return (
        warmed_up(lambda _: simulator.run(circuits, shots=_TRAJECTORIES).result(), [None]) * _BATCH / _SAMPLES
    )


def noisy() -> bool:
    works = {
        "12 wires, 32 samples, 64 trajectories": partial(_step, 12, 32, trajectories=_TRAJECTORIES),
        "The same, forward only": _forward,
        f"The same on Qiskit Aer's statevector, from {_SAMPLES} samples": _aer,
        "20 wires, 4 samples, 4 trajectories, the first call": partial(_step, 20, 4, trajectories=4),
        "22 wires, 2 samples, no noise, the first call": partial(_step, 22, 2, noise=None),
    }
    return _measured("Wide circuits by trajectories", works)


def exact() -> bool:
    depths = {"entangling": 4, "ladder": 12, "ising_z": 6}
    works = {
        f"{family}, depth {depth}, {width} wires, {batch} samples": partial(
            _exact_step, family, width, depth, batch
        )
        for family, depth in depths.items()
        for width, batch in {8: 32, 10: 32, 12: 2}.items()
    }
    return _measured("Wide circuits with exact noise", works)


def _exact_step(*sizes: Any) -> float:
    problem = circuit(*sizes).build("fast")
    return warmed_up(partial(gradient_step, problem.model, problem.model), problem.batches())


def _measured(title: str, works: dict[str, Callable[[], float]]) -> bool:
    outcomes = []

    def rows() -> Iterator[list[str]]:
        for name, work in works.items():
            outcomes.append(outcome := isolated(work))
            yield [
                name,
                *(
                    [duration(outcome.result), memory(outcome.peak_memory)]
                    if isinstance(outcome, Finished)
                    else [outcome.reason, ""]
                ),
            ]

    print_table(title, ["Work", "Time", "Peak memory"], rows())
    return all(isinstance(outcome, Finished) for outcome in outcomes)
