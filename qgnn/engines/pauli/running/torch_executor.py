"""Runs the same plans as batched torch operations: on any device, and differentiable to any order."""

from __future__ import annotations

from itertools import groupby
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch

from qgnn.engines.pauli import layout
from qgnn.engines.pauli.fusing.blocks import Template
from qgnn.engines.pauli.planning.program import Program, matrix_of, steps_of
from qgnn.engines.pauli.running.jobs import FEATURES, PROGRAM, VARIANT, WEIGHTS, Jobs

_decoded: WeakKeyDictionary[Program, dict[torch.device, _DecodedProgram]] = WeakKeyDictionary()
_WHEN_WHOLE = "on an accelerator, under torch.func or for a second derivative, which keep every state, "


def run_jobs(jobs: Jobs, rates: torch.Tensor, features: torch.Tensor, *weights: torch.Tensor) -> torch.Tensor:
    """(members, samples, outputs). All jobs of one program run as one batch."""
    device, order = features.device, np.argsort(jobs.table[:, PROGRAM], kind="stable")
    present, counts = (array.tolist() for array in np.unique(jobs.table[:, PROGRAM], return_counts=True))
    table = torch.as_tensor(jobs.table[order], device=device)
    columns = [weight.reshape(jobs.shape[0], -1)[table[:, WEIGHTS]] for weight in weights]
    # The last column is what a source without a position reads.
    values = torch.cat([*columns, features[table[:, FEATURES]], features.new_zeros(len(order), 1)], 1)
    parts = zip(present, values.split(counts), rates[table[:, VARIANT]].split(counts), strict=True)
    outputs = torch.cat([_decode(jobs.programs[number], device)(*part) for number, *part in parts])
    return outputs[torch.as_tensor(np.argsort(order), device=device)].unflatten(0, jobs.shape)


def _decode(program: Program, device: torch.device) -> _DecodedProgram:
    by_device = _decoded.setdefault(program, {})
    if device not in by_device:
        # Tensors made in inference mode could not be saved for a later backward pass.
        with torch.inference_mode(False), device:
            by_device[device] = _DecodedProgram(program)
    return by_device[device]


def _indices(array: np.ndarray) -> torch.Tensor:
    return torch.tensor(array, dtype=torch.int64)


class _Terms:
    """Terms (d, c, a, b) that fill ``size`` registers, computed a level of independent ones at a time."""

    def __init__(self, terms: np.ndarray, size: int) -> None:
        depth, self.size = np.zeros(size, int), int(size)
        for target, _, a, b in terms.tolist():
            depth[target] = max(depth[target], depth[a] + 1, depth[b] + 1)
        self.levels = [_indices(terms[depth[terms[:, 0]] == level].T) for level in range(1, depth.max() + 1)]

    def __call__(self, given: torch.Tensor, factors: torch.Tensor) -> torch.Tensor:
        """All registers, of which ``given`` are those after the 1."""
        registers = torch.cat([given.new_ones(*given.shape[:-1], 1), given], -1)
        registers = torch.nn.functional.pad(registers, (0, self.size - registers.shape[-1]))
        for target, factor, a, b in self.levels:
            registers = registers.index_add(
                -1, target, factors[..., factor] * registers[..., a] * registers[..., b]
            )
        return registers


class _Builder:
    """Computes the registers of all instances of one template."""

    def __init__(self, template: Template, sources: np.ndarray) -> None:
        code, body = template.code, template.code[layout.TEMPLATE_HEADER :]
        self.angles, self.positions = int(code[layout.ANGLES]), _indices(sources[..., 0])
        self.scales, self.offsets = torch.tensor(sources[..., 1]), torch.tensor(sources[..., 2])
        self.numbers, self.rates = (
            torch.tensor(template.numbers),
            _indices(template.numbers[: code[layout.RATES]]),
        )
        terms, _, constant_terms = np.split(
            body, np.cumsum([4 * code[layout.TERMS], 3 * code[layout.ENTRIES]])
        )
        self.registers = _Terms(terms.reshape(-1, 4), code[layout.REGISTERS])
        self.constants = _Terms(constant_terms.reshape(-1, 4), code[layout.CONSTANTS])

    def __call__(self, values: torch.Tensor, rates: torch.Tensor) -> torch.Tensor:
        inputs = values[:, self.positions] * self.scales + self.offsets
        angles, plain = inputs[..., : self.angles], inputs[..., self.angles :]
        given = torch.cat([torch.stack([angles.cos(), angles.sin()], -1).flatten(-2), plain], -1)
        constants = self.constants(rates[:, self.rates], self.numbers)
        return self.registers(given.to(rates.dtype), constants[:, None]).flatten(1)


class _Step(NamedTuple):
    """Operands are named by their kept address; one below the first tensor's lies in the registers."""

    a: int
    b: int
    c: int
    a_places: torch.Tensor
    a_present: torch.Tensor
    b_lines: torch.Tensor
    b_offsets: torch.Tensor


class _DecodedProgram:
    def __init__(self, program: Program) -> None:
        self.builders = []
        first = 0
        for template, instances in groupby(program.templates):
            count, inputs = (
                len(list(instances)),
                template.code[layout.ANGLES] + template.code[layout.PLAIN_INPUTS],
            )
            sources = program.sources[first : first + count * inputs].reshape(count, inputs, 3)
            self.builders.append(_Builder(template, sources))
            first += count * inputs
        code = program.plan_whole(_WHEN_WHOLE) if program.code[layout.STAGES] else program.code
        self.steps = [self._step(code, step) for step in steps_of(code)]
        places = code[layout.PLAN_HEADER + steps_of(code).size :][: program.outputs]
        self.places, self.present = _indices(places), torch.tensor(places >= 0)

    @staticmethod
    def _step(code: np.ndarray, step: np.ndarray) -> _Step:
        (places, lines), first = matrix_of(code, step), 0 if step[layout.A_DENSE] else step[layout.A_KEPT]
        offsets = code[step[layout.OFFSETS] :][: step[layout.J_SIZE]]
        a, b, c = step[[layout.A_KEPT, layout.B_KEPT, layout.C_KEPT]].tolist()
        return _Step(
            a, b, c, _indices(first + places), torch.tensor(places >= 0), _indices(lines), _indices(offsets)
        )

    def __call__(self, values: torch.Tensor, rates: torch.Tensor) -> torch.Tensor:
        registers = torch.cat([build(values, rates) for build in self.builders], 1)
        tensors: dict[int, torch.Tensor] = {}
        for step in self.steps:
            a = tensors.pop(step.a, registers)[:, step.a_places] * step.a_present
            b = tensors.pop(step.b, registers)[:, step.b_lines[:, None] + step.b_offsets]
            tensors[step.c] = (a @ b).flatten(1)
        return tensors[self.steps[-1].c][:, self.places] * self.present
