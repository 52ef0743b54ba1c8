"""The other jobs, at their usual size and at ten times that. Imports and first calls are left out."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from benchmarks.isolation import Stopped, isolated
from benchmarks.peers.qnode import plain_qnode
from benchmarks.problems import circuit, diabetes, gradient_step, qm9
from benchmarks.tables import duration, memory, print_table, ratio
from benchmarks.timing import timed, warmed_up
from datamodules import QM9DataModule, SmilesDataModule, TableDataModule
from qgnn.data import SPLITS, SplitDataModule
from qgnn.models import QuantumGNN, QuantumRegressor, surrogate_dimension
from qgnn.noise import Noise
from qgnn.studies.report.build import write_report
from qgnn.studies.sweep.engine import run_sweeps
from qgnn.studies.sweep.spec import load_sweep

_NOISE = Noise("bit_flip", 0.01)
_DEMO_RATES = 10


class Job(NamedTuple):
    """``seconds`` takes the size and an empty folder."""

    name: str
    usual_size: int
    seconds: Callable[[int, Path], float]


def _table(rows: int, folder: Path) -> TableDataModule:
    path = folder / f"{rows}.csv"
    pd.DataFrame(np.random.default_rng(0).normal(size=(rows, 3)), columns=[*"aby"]).to_csv(path, index=False)
    return TableDataModule(str(path), target="y")


def _smiles(rows: int, folder: Path) -> SmilesDataModule:
    path, (smiles, gaps, _) = folder / f"{rows}.csv", QM9DataModule(9).selection
    pd.DataFrame({"smiles": smiles, "y": gaps}).sample(rows, random_state=0).to_csv(path, index=False)
    return SmilesDataModule(str(path), target="y")


def _loading(data: SplitDataModule) -> float:
    return timed(lambda: [data.samples(split) for split in SPLITS])[0]


def _predicting(make_data: Callable, make_model: Callable, rows: int, folder: Path) -> float:
    model, small = make_model(noise=_NOISE), make_data(50, folder)
    model.adapt(small)
    small.write_predictions(model.eval(), folder / "out.csv")
    return timed(make_data(rows, folder).write_predictions, model, folder / "out.csv")[0]


def _reporting(runs: int, folder: Path) -> float:
    sweep = load_sweep("demo", {"model.seed": list(range(runs // _DEMO_RATES)), "trainer.max_epochs": 5})
    if failures := run_sweeps({"": sweep}, folder, workers=1):
        raise RuntimeError(failures[0])
    return timed(write_report, folder)[0]


def _device(batch: int, _: Path) -> float:
    problem = circuit("entangling", 4, 4, batch).build("fast")
    return warmed_up(
        partial(gradient_step, problem.model, plain_qnode(problem, "qgnn.mixed")), problem.batches()
    )


@torch.no_grad()
def _surrogate(make_case: Callable, samples: int, _: Path) -> float:
    problem = make_case(samples).build("fast")
    return warmed_up(partial(surrogate_dimension, problem.model), [problem.samples.inputs])


_JOBS = [
    Job("Predict a table, rows", 10_000, partial(_predicting, _table, QuantumRegressor)),
    Job("Predict SMILES of 9 atoms, rows", 1500, partial(_predicting, _smiles, QuantumGNN)),
    Job("Report, runs", 30, _reporting),
    Job("The device, 4 wires and depth 4, forward and backward, batch", 16, _device),
    Job("The surrogate's d_eff, diabetes, samples", 40, partial(_surrogate, partial(diabetes, "bit_flip"))),
    Job("The surrogate's d_eff, 8 atoms, molecules", 80, partial(_surrogate, partial(qm9, 8))),
    Job("Load QM9, test molecules", 1500, lambda size, _: _loading(QM9DataModule(9, n_test=size))),
    Job("Load a table, rows", 10_000, lambda size, folder: _loading(_table(size, folder))),
    Job("Load SMILES, rows", 1500, lambda size, folder: _loading(_smiles(size, folder))),
]


def scaling() -> bool:
    stopped: list[Stopped] = []

    def rows() -> Iterator[list[str]]:
        usual = float("nan")
        for job, factor in itertools.product(_JOBS, (1, 10)):
            start = [job.name if factor == 1 else "", f"{job.usual_size * factor:,}"]
            with TemporaryDirectory() as folder:
                outcome = isolated(partial(job.seconds, job.usual_size * factor, Path(folder)))
            if isinstance(outcome, Stopped):
                stopped.append(outcome)
                usual = float("nan")
                yield [*start, outcome.reason, "", ""]
                continue
            usual = outcome.result if factor == 1 else usual
            growth = ratio(outcome.result / usual) if factor > 1 else ""
            yield [*start, duration(outcome.result), growth, memory(outcome.peak_memory)]

    print_table(
        "Other jobs, and ten times their size", ["Job", "Size", "Time", "Growth", "Peak memory"], rows()
    )
    return not stopped
