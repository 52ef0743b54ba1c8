"""The sections that time parts of the models by themselves."""

from collections.abc import Iterator
from functools import partial
from statistics import fmean, median

import numpy as np
import torch

from benchmarks.kernel_meter import metered
from benchmarks.peak_rate import peak_rate
from benchmarks.problems import Problem, circuit, diabetes, gradient_step, qm9
from benchmarks.tables import duration, figure, print_table, ratio
from benchmarks.timing import timed, warmed_up
from datamodules import QM9DataModule, featurize
from datamodules.featurisation import graph_of
from qgnn.data import Molecules, Samples
from qgnn.models import QuantumGNN, jacobian
from qgnn.noise import Noise

_FIRST_SEEN = 500
_DRUGS = {
    "diazepam": "CN1C(=O)CN=C(c2ccccc2)c2cc(Cl)ccc21",
    "promethazine": "CC(CN1c2ccccc2Sc2ccccc21)N(C)C",
    "estradiol": "CC12CCC3c4ccc(O)cc4CCC3C1CCC2O",
    "oxazepam": "OC1N=C(c2ccccc2)c2cc(Cl)ccc2NC1=O",
    "nortriptyline": "CNCCC=C1c2ccccc2CCc2ccccc21",
    "estrone": "CC12CCC3c4ccc(O)cc4CCC3C1CCC2=O",
    "desipramine": "CNCCCN1c2ccccc2CCc2ccccc21",
    "promazine": "CN(C)CCCN1c2ccccc2Sc2ccccc21",
    "mianserin": "CN1CCN2c3ccccc3Cc3ccccc3C2C1",
}


def _gradient_seconds(problem: Problem) -> float:
    return warmed_up(partial(gradient_step, problem.model, problem.model), problem.batches())


def jacobians() -> None:
    def rows() -> Iterator[list[str]]:
        for case in (diabetes(), diabetes(samples=400), qm9(8), qm9(8, 80), qm9(8, 800), qm9(9, 80)):
            problem = case.build("fast")
            gradient = _gradient_seconds(problem)
            whole = warmed_up(partial(jacobian, problem.model), [inputs for inputs, _ in problem.batches()])
            yield [case.name, duration(gradient), duration(whole), ratio(whole / gradient)]

    print_table("The Jacobian", ["Work", "One gradient", "Full Jacobian", "Ratio"], rows())


def molecules() -> None:
    print_table(
        "A first-seen molecule",
        ["Atoms", "Featurise, median", "Plan and predict, median", "Both, median", "Both, mean"],
        map(_first_seen, (8, 9)),
        f"{_FIRST_SEEN} distinct QM9 molecules, one at a time, after one other. "
        "The mean includes recording each new kind of atom and bond.",
    )
    graphs = [graph for graph in map(graph_of, _DRUGS.values()) if len(graph.atoms) == 20]
    samples = Samples(Molecules.pack(2 * graphs), torch.zeros(2 * len(graphs), dtype=torch.float64))
    model = QuantumGNN(readout="local", noise=Noise("bit_flip", 0.05))
    seconds = _gradient_seconds(Problem(model, samples, len(samples)))
    print_table(
        "The local readout, forward and backward",
        ["Work", "The batch", "A molecule"],
        [
            [
                f"{len(samples)} polycyclic drugs of 20 atoms",
                duration(seconds),
                duration(seconds / len(samples)),
            ]
        ],
    )


@torch.no_grad()
def _first_seen(atoms: int) -> list[object]:
    model = QuantumGNN(atoms, noise=Noise("bit_flip", 0.05))
    known = sorted(set(QM9DataModule(atoms).selection.smiles))
    first, *others = np.random.default_rng(0).choice(known, 1 + _FIRST_SEEN, replace=False).tolist()
    model(featurize(first))
    times = []
    for smiles in others:
        featurising, graph = timed(featurize, smiles)
        predicting, _ = timed(model, graph)
        times.append((featurising, predicting, featurising + predicting))
    columns = list(zip(*times, strict=True))
    return [atoms, *map(duration, [*map(median, columns), fmean(columns[-1])])]


def kernel_rate() -> None:
    cases = [
        diabetes(samples=400),
        qm9(8),
        qm9(8, 800),
        circuit("ising", 6, 6, 32),
        circuit("entangling", 8, 4, 16),
    ]

    def rows() -> Iterator[list[object]]:
        for threads in sorted({1, torch.get_num_threads()}):
            torch.set_num_threads(threads)
            peak = peak_rate(threads)
            yield ["The machine's peak: vector FMA on registers", threads, figure(peak / 1e9), "100%"]
            for case in cases:
                problem = case.build("fast")
                gradient_step(problem.model, problem.model, problem.batches()[0])
                with metered(count=True) as meter:
                    _gradient_seconds(problem)
                rate = meter.multiply_adds / meter.seconds
                yield [case.name, threads, figure(rate / 1e9), f"{rate / peak:.0%}"]

    print_table(
        "The kernels' rate, forward and backward",
        ["Work", "Threads", "10⁹ multiply-adds a second", "Of the peak"],
        rows(),
        "The count is of the contractions alone; the time also covers the angles and building the blocks.",
    )
