"""How much of a sweep is simulation, and what a second worker gains."""

from itertools import product
from tempfile import TemporaryDirectory

import torch

from benchmarks.kernel_meter import metered
from benchmarks.stopwatch import time_qgnn
from benchmarks.tables import duration, memory, print_table, ratio
from benchmarks.timing import timed
from qgnn.runs import load_config, train_stack

_BETAS = (0, 1e-4, 3e-4, 1e-3, 2e-3, 5e-3, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5)
_SWEEP = ("sweep", "fig3", "--model.noise.channel=bit_flip", "--out", "out")


def sweeps() -> None:
    torch.set_num_threads(1)
    print_table(
        "A stack of runs on one thread, as a sweep's worker trains it",
        ["Config", "Runs", "Time", "A run", "In the kernels"],
        (_stack(name, seeds) for name, seeds in {"diabetes": 10, "qm9_ha8": 5}.items()),
    )
    with TemporaryDirectory() as first, TemporaryDirectory() as second:
        runs = {1: time_qgnn(first, *_SWEEP, "--workers=1"), 2: time_qgnn(second, *_SWEEP, "--workers=2")}
        fixed, _ = time_qgnn(second, *_SWEEP)
    one, _ = runs[1]
    print_table(
        f"`qgnn {' '.join(_SWEEP)}`",
        ["Workers", "Time", "Speed-up", "Speed-up without start-up and report", "Peak memory of a process"],
        [
            [
                workers,
                duration(seconds),
                ratio(one / seconds),
                ratio((one - fixed) / (seconds - fixed)),
                memory(size),
            ]
            for workers, (seconds, size) in runs.items()
        ],
        f"Start-up and the report take {duration(fixed)}: the same command with every run already finished.",
    )


def _stack(name: str, seeds: int) -> list[object]:
    train_stack([load_config(name, {"trainer.max_epochs": 1})])
    config = load_config(name, {"model.noise.channel": "bit_flip"})
    members = [
        config.with_settings({"model.seed": seed, "model.noise.beta": beta})
        for beta, seed in product(_BETAS, range(seeds))
    ]
    with metered() as meter:
        seconds, _ = timed(train_stack, members)
    return [
        name,
        len(members),
        duration(seconds),
        duration(seconds / len(members)),
        f"{meter.seconds / seconds:.0%}",
    ]
