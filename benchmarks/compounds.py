"""How well does ``qgnn fit -c smiles`` predict real compounds, beside its controls?

    python -m benchmarks.compounds --esol FOLDER --out out/compounds

FOLDER holds esol.csv, with the columns smiles and logS. Fits five random and five scaffold splits of it, and
five disjoint draws of 1,000 QM9 molecules, all with default settings. Prints the table of docs/models.md.
It resumes like any sweep.
"""

import argparse
import os
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.tables import print_table
from datamodules.qm9 import EV_PER_HARTREE, TABLE
from qgnn import read_sweep
from qgnn.studies.sweep.engine import run_sweeps
from qgnn.studies.sweep.results import load_controls
from qgnn.studies.sweep.spec import Sweep

ESOL_VARIABLE = "QGNN_ESOL_ROOT"
MODEL = "Pooled GNN"
_REPEATS, _DRAWN = 5, 1000


def qm9_draws(folder: Path, count: int) -> list[str]:
    """Writes a file for each, of SMILES and gaps in eV."""
    table = pd.read_csv(TABLE).query("left_out.isna()")
    table = table.assign(gap=table.gap_hartree * EV_PER_HARTREE)[["smiles", "gap"]]
    order = np.random.default_rng(0).permutation(len(table))
    folder.mkdir(parents=True, exist_ok=True)
    paths = [str(folder / f"qm9_{draw}.csv") for draw in range(count)]
    for draw, path in enumerate(paths):
        table.iloc[order[draw * _DRAWN :][:_DRAWN]].to_csv(path, index=False)
    return paths


def measure(
    esol: Path,
    out: Path,
    repeats: int = _REPEATS,
    changes: Mapping[str, Any] = {},
    workers: int | None = None,
) -> dict[str, dict[str, list[float]]]:
    """For each data set, the test RMSE of the model and of each control on each split."""
    solubility = {"data.path": str(esol / "esol.csv"), "data.target": "logS"}
    seeds, draws = {"data.split_seed": [*range(repeats)]}, {"data.path": qm9_draws(out / "data", repeats)}
    cases = {
        "esol_random": (solubility, seeds),
        "esol_scaffold": (solubility | {"data.split": "scaffold"}, seeds),
        "qm9": ({"data.target": "gap"}, draws),
    }
    unmeasured = {"d_eff.enabled": False, "gamma.enabled": False}
    sweeps = {
        name: Sweep("smiles", own | unmeasured | {**changes}, [grid]) for name, (own, grid) in cases.items()
    }
    if failures := run_sweeps(sweeps, out, workers):
        raise SystemExit(f"some fits failed: {failures}")
    errors = {}
    for name in cases:
        errors[name] = defaultdict(list, {MODEL: read_sweep(out / name)["test_rmse"].tolist()})
        for control in load_controls(out / name):
            errors[name][control["name"]].append(control["test_rmse"])
    return errors


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    esol = os.environ.get(ESOL_VARIABLE)
    parser.add_argument("--esol", type=Path, default=esol, required=not esol, help=f"or set {ESOL_VARIABLE}")
    parser.add_argument("--out", type=Path, default=Path("out/compounds"))
    parser.add_argument("--workers", type=int)
    args = parser.parse_args()
    errors = measure(args.esol, args.out, workers=args.workers)

    def cell(own: dict[str, list[float]], name: str) -> str:
        wins = "" if name == MODEL else f" ({np.less(own[MODEL], own[name]).sum()})"
        return f"{np.mean(own[name]):.3f} ± {np.std(own[name], ddof=1):.3f}{wins}"

    rows = ([name, *(cell(own, name) for own in errors.values())] for name in errors["qm9"])
    note = "Mean ± one standard deviation. In brackets, the splits on which the pooled GNN does better."
    print_table("Test RMSE", ["Model", *errors], rows, note)


if __name__ == "__main__":
    main()
