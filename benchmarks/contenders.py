"""The simulators that are compared, each as a function from a case to its timing."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
import torch

from benchmarks.peers.qnode import plain_qnode
from benchmarks.problems import Answer, Case, Problem, gradient_step
from benchmarks.timing import steady_state, timed


class Timing(NamedTuple):
    """Seconds for the first call and for a later one, on ``samples`` samples, and the case's answer."""

    first_call: float
    step: float
    samples: int
    answer: Answer


class Contender(NamedTuple):
    name: str
    measure: Callable[[Case], Timing]
    needs: tuple[str, ...] = ()

    @property
    def missing(self) -> list[str]:
        return [module for module in self.needs if not find_spec(module)]


def _on_torch(problem: Problem, forward: Callable, answered: int | None, timed_on: int | None) -> Timing:
    step = partial(gradient_step, problem.model, forward)
    first_call, predictions = timed(step, problem.batches(answered)[0])
    gradient = torch.cat([parameter.grad.flatten() for parameter in problem.model.parameters()])
    answer = predictions.detach().numpy().ravel(), gradient.numpy()
    batches = problem.batches(timed_on)
    if timed_on != answered:
        step(batches[0])
    elif timed_on and problem.has_molecules:
        batches = batches[:1]
    return Timing(first_call, steady_state(step, batches), timed_on or problem.batch_size, answer)


def _qgnn(case: Case) -> Timing:
    problem = case.build("fast")
    return _on_torch(problem, problem.model, case.sample, None)


def _not_static(case: Case) -> Timing:
    problem = case.build("fast")
    problem.layer.static = False
    return _on_torch(problem, problem.model, case.sample, None)


def _pennylane_backend(case: Case) -> Timing:
    problem = case.build("pennylane")
    return _on_torch(problem, problem.model, case.sample, case.sample)


def _device(name: str, case: Case) -> Timing:
    # default.mixed would otherwise round RZ to single precision.
    torch.set_default_dtype(torch.float64)
    problem = case.build("fast")
    return _on_torch(problem, plain_qnode(problem, name), case.sample, case.sample)


def _on_jax(make_simulator: Callable[[], Any], scan: bool | None, case: Case) -> Timing:
    from benchmarks.peers.jax_step import compiled_step

    problem = case.build("fast")
    step, batches = compiled_step(problem, case.sample, make_simulator(), case.scan if scan is None else scan)
    first_call, (predictions, gradient) = timed(step, batches[0])
    answer = np.ravel(predictions), np.asarray(gradient)
    return Timing(first_call, steady_state(step, batches), case.sample or case.batch_size, answer)


def pennylane_jax(scan: bool | None = None) -> Contender:
    def make() -> Any:
        from benchmarks.peers.pennylane_jax import DefaultMixed

        return DefaultMixed()

    return Contender(f"default.mixed, jax.jit{_looping(scan)}", partial(_on_jax, make, scan), ("jax",))


def tensorcircuit(contractor: str, scan: bool | None = None, diagonal: bool = True) -> Contender:
    """``scan`` None leaves it to the case. Without ``diagonal`` it builds the whole density matrix."""

    def make() -> Any:
        from benchmarks.peers.tensor_circuit import TensorCircuit

        return TensorCircuit(contractor, diagonal)

    name = f"TensorCircuit-NG, {contractor}{_looping(scan)}{'' if diagonal else ', whole matrix'}"
    needs = ("jax", "tensorcircuit", *{contractor} & {"cotengra"})
    return Contender(name, partial(_on_jax, make, scan), needs)


def _looping(scan: bool | None) -> str:
    return {None: "", True: ", scan", False: ", unrolled"}[scan]


QGNN = Contender("qgnn", _qgnn)
QGNN_NOT_STATIC = Contender("qgnn, static=False", _not_static)
QGNN_DEVICE = Contender("qgnn.mixed, plain QNode", partial(_device, "qgnn.mixed"))
PENNYLANE_BACKEND = Contender("backend: pennylane", _pennylane_backend)
DEFAULT_MIXED = Contender("default.mixed, torch", partial(_device, "default.mixed"))
CONTRACTORS = ("greedy", "plain", "cotengra")


def peers(all_settings: bool) -> list[Contender]:
    # cotengra matched greedy on the unrolled regressor, and beat it on a molecule and in a scan.
    if not all_settings:
        return [DEFAULT_MIXED, pennylane_jax(), tensorcircuit("cotengra")]
    return [
        DEFAULT_MIXED,
        *[pennylane_jax(scan) for scan in (False, True)],
        *[tensorcircuit(contractor, scan) for contractor in CONTRACTORS for scan in (False, True)],
        tensorcircuit("greedy", diagonal=False),
    ]
