"""How good are the choices of ``qgnn tune``, and how close is the theory's forecast?

    python benchmarks/tune_quality.py --out out/tune_quality

Tunes under bit flip on ten diabetes splits and five QM9-HA8 draws, and on fewer of them at other training
sizes, all in one pool of workers. Prints the Markdown tables of docs/tune.md. It resumes like any sweep.
"""

from __future__ import annotations

import argparse
import math
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from qgnn.studies.scheduling.runner import Runner
from qgnn.studies.tune import wording
from qgnn.studies.tune.study import Result, tune
from qgnn.studies.validation.cross_validation import CrossValidation


class Case(NamedTuple):
    """Main cases are ``qgnn tune`` as it comes. The others serve the forecast: one repeat, no controls."""

    config: str
    n_train: int
    splits: int
    main: bool = False

    def __str__(self) -> str:
        return f"{self.config}, n = {self.n_train}"


CASES = [
    Case("diabetes", 20, 3),
    Case("diabetes", 40, 10, main=True),
    Case("diabetes", 80, 3),
    Case("qm9_ha8", 40, 3),
    Case("qm9_ha8", 80, 5, main=True),
    Case("qm9_ha8", 160, 3),
]


def tuned(runner: Runner, case: Case, split: int, trial: bool, controls: bool) -> Result:
    overrides = {"model.noise.channel": "bit_flip", "data.n_train": case.n_train, "data.split_seed": split}
    if case.config == "diabetes":
        overrides["data.n_test"] = min(400, 442 - case.n_train)
    if trial:
        overrides["trainer.max_epochs"] = 5
    given, validation = runner.planner.trial(case.config, overrides), CrossValidation(repeats=1 + case.main)
    return tune(runner, given, validation, with_controls=controls and case.main)


def markdown(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in [columns, ["---"] * len(columns), *rows])


def quality_table(case: Case, results: list[Result]) -> str:
    entries = [wording.entries(result) for result in results]
    errors = np.array([[entry["test_mse"] for entry in row] for row in entries], dtype=float)
    noiseless = errors[:, 1]
    rows = [
        (
            entry["name"],
            f"{column.mean():.3f} ± {column.std(ddof=1) / math.sqrt(len(column)):.3f}",
            f"{column.mean() / noiseless.mean() - 1:+.0%}",
            f"{(column < noiseless).sum()} of {len(column)}",
        )
        for entry, column in zip(entries[0], errors.T, strict=True)
    ]
    return markdown(
        [str(case), "Test MSE ± standard error", "Against noiseless", "Splits below noiseless"], rows
    )


def forecast_row(case: Case, results: list[Result]) -> Sequence[object]:
    chosen = [result.choice.value for result in results]
    forecasts = [result.choice.forecast and result.choice.forecast.beta for result in results]
    ratios = np.array(
        [ours / theirs for ours, theirs in zip(forecasts, chosen, strict=True) if ours and theirs]
    )
    return (
        case,
        ", ".join(f"{beta:g}" for beta in chosen),
        ", ".join("none" if beta is None else f"{beta:.2g}" for beta in forecasts),
        f"{np.exp(np.median(np.log(ratios))):.2g}" if len(ratios) else "–",
        f"{(np.abs(np.log2(ratios)) <= 1).sum()} of {len(results)}",
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--out", type=Path, default=Path("out/tune_quality"))
    parser.add_argument("--workers", type=int)
    parser.add_argument("--trial", action="store_true", help="two splits and five epochs, to try the script")
    parser.add_argument("--no-controls", action="store_true", help="saves about a third of the time")
    args = parser.parse_args()
    start = time.perf_counter()
    with Runner(args.out, args.workers) as runner:
        results = {
            case: [
                tuned(runner, case, split, args.trial, not args.no_controls)
                for split in range(2 if args.trial else case.splits)
            ]
            for case in CASES
        }
    columns = ["Data", "Cross-validated β", "Forecast β*", "Median forecast ÷ chosen", "Within a factor of 2"]
    tables = [quality_table(case, results[case]) for case in CASES if case.main]
    tables.append(markdown(columns, (forecast_row(case, results[case]) for case in CASES)))
    print("\n\n".join(tables), f"\n\n{time.perf_counter() - start:.0f} s")


if __name__ == "__main__":
    main()
