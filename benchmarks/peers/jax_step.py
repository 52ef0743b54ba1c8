"""A JAX peer's predictions and gradient as one compiled function: x64, jit, vmap and, if asked, scan."""

from collections.abc import Callable
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import torch

from benchmarks.peers.translation import Circuit, Gate, as_loop, translate
from benchmarks.problems import Problem

jax.config.update("jax_enable_x64", True)


class Simulator(Protocol):
    """``state`` is a density matrix, or None for |0…0⟩. The gates' angles are numbers."""

    def evolve(self, circuit: Circuit, state: Any, gates: list[Gate]) -> Any: ...

    def measure(self, circuit: Circuit, state: Any, gates: list[Gate]) -> Any: ...


def compiled_step(
    problem: Problem, sample: int | None, simulator: Simulator, scan: bool
) -> tuple[Callable, list]:
    """The step, and the batches that it takes. Each molecule is compiled for itself, so they never change."""
    batches = problem.batches(sample)[: 1 if problem.has_molecules else None]
    parameters = jnp.asarray(torch.nn.utils.parameters_to_vector(problem.model.parameters()).detach().numpy())
    inputs, targets = batches[0]

    def compile_for(circuit: Circuit) -> Callable:
        def predict(parameters: Any, features: Any) -> Any:
            outputs = _outputs(simulator, circuit, scan, parameters, features)
            if problem.has_molecules:
                return outputs @ parameters[-1 - len(outputs) : -1] + parameters[-1]
            return outputs

        def loss(parameters: Any, features: Any, own_targets: Any) -> tuple[Any, Any]:
            if problem.has_molecules:
                predictions = predict(parameters, None)
            else:
                predictions = jax.vmap(predict, (None, 0))(parameters, features).reshape(own_targets.shape)
            return jnp.sum((predictions - own_targets) ** 2) / targets.numel(), predictions

        return jax.jit(jax.grad(loss, has_aux=True))

    if problem.has_molecules:
        parts = problem.circuit_inputs(inputs)
        data = [[(None, jnp.asarray(target)) for target in targets.tolist()]]
    else:
        parts = [inputs[0]]
        data = [[tuple(jnp.asarray(part.numpy()) for part in batch)] for batch in batches]
    functions = [compile_for(translate(problem.layer, part, problem.has_molecules)) for part in parts]

    def step(batch: list) -> tuple[Any, Any]:
        results = [function(parameters, *part) for function, part in zip(functions, batch, strict=True)]
        gradients, predictions = zip(*jax.block_until_ready(results), strict=True)
        return predictions, sum(map(np.asarray, gradients))

    return step, data


def _outputs(simulator: Simulator, circuit: Circuit, scan: bool, weights: Any, features: Any) -> Any:
    def values(gates: list[Gate]) -> list[tuple]:
        return [tuple(angle.value(weights, features) for angle in gate.angles) for gate in gates]

    def bound(gates: list[Gate], angles: list[tuple]) -> list[Gate]:
        return [gate._replace(angles=own) for gate, own in zip(gates, angles, strict=True)]

    head, body = as_loop(circuit.gates) if scan else (circuit.gates, [])
    if not body:
        return simulator.measure(circuit, None, bound(head, values(head)))
    state, _ = jax.lax.scan(
        lambda state, angles: (simulator.evolve(circuit, state, bound(body, angles)), None),
        simulator.evolve(circuit, None, bound(head, values(head))),
        values(body),
    )
    return simulator.measure(circuit, state, [])
