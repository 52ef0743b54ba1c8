"""Running sweeps from Python."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qgnn.runs.config import as_flags
from qgnn.runs.layers import Layers
from qgnn.studies.scheduling.runner import Runner
from qgnn.studies.scheduling.trials import Planner, setting_of
from qgnn.studies.sweep import output
from qgnn.studies.sweep.output import Row
from qgnn.studies.sweep.spec import Sweep
from qgnn.studies.validation.controls import Controls, fit_controls
from qgnn.studies.validation.cross_validation import CrossValidation
from qgnn.user_code import UserCode


@dataclass(frozen=True)
class Failure:
    sweep: str
    settings: dict[str, Any]
    reason: str

    def __str__(self) -> str:
        where = [self.sweep, *(f"{key}={value}" for key, value in self.settings.items())]
        return f"{' '.join(where).strip() or 'the run'}: {self.reason}"


def run_sweeps(
    sweeps: Mapping[str, Sweep],
    out: str | Path,
    workers: int | None = None,
    scheduler: str | None = None,
    controls: bool = False,
) -> list[Failure]:
    """Compute the runs that ``out`` lacks, write each sweep's results to ``out/NAME``, and list what failed.

    A run that several sweeps need is computed once. ``controls`` adds the classical baselines.
    """
    out = Path(out)
    runner, planner = Runner(out, workers, scheduler), Planner()
    plans = {}
    for name, sweep in sweeps.items():
        with _stored_code(sweep).running():
            plans[name] = _plan(sweep, planner)
    trials = [row.trial for rows in plans.values() for row in rows]
    runner.check_any_can_run(trials)
    for name in plans:
        output.check_folder(out / name)
    with runner:
        for name, rows in plans.items():
            output.write_manifest(out / name, runner.store, rows)
        reasons = runner.compute(trials)
        failures = []
        for name, rows in plans.items():
            output.write_table(out / name, runner.store, rows)
            output.write_curves(out / name, runner.store, rows)
            failed = [
                Failure(name, values, reasons[trial.id]) for values, trial in rows if trial.id in reasons
            ]
            output.write_failures(out / name, failed)
            failures += failed
            if controls:
                finished = [row for row in rows if row.trial.id not in reasons]
                output.write_manifest(out / name, runner.store, rows, _controls(finished, planner, runner))
    return failures


def _stored_code(sweep: Sweep) -> UserCode:
    """If the base is the config of a stored run, that run's code, unless the sweep names its own."""
    if isinstance(sweep.base, dict):
        return UserCode()
    first = {**sweep.settings, **next(sweep.points())}
    layers = Layers("fit", [str(sweep.base)], None, as_flags(first))
    layers.announce(code := layers.stored_code())
    return code


def _plan(sweep: Sweep, planner: Planner) -> list[Row]:
    keys = sweep.keys
    rows: dict[tuple[str, str], Row] = {}
    for point in sweep.points():
        # Grid values come last, so that they win over a setting of a whole block that holds them.
        fixed = {key: value for key, value in sweep.settings.items() if key not in point}
        trial = planner.trial(sweep.base, fixed | point)
        if len(point) < len(keys):
            config = trial.config
            point = {key: point[key] if key in point else setting_of(config, key) for key in keys}
        rows.setdefault((trial.id, trial.group.key), Row({key: point[key] for key in keys}, trial))
    return list(rows.values())


def _controls(rows: list[Row], planner: Planner, runner: Runner) -> list[dict[str, Any]]:
    """The controls of each data set in the grid, with the model of its first run and all of its seeds."""
    by_data: dict[str, list[Row]] = {}
    for row in rows:
        by_data.setdefault(repr(_data_settings(row)), []).append(row)
    wanted = []
    for same in by_data.values():
        with same[0].trial.group.user_code.running():
            wanted.append(
                Controls(planner, same[0].trial, CrossValidation(), [row.trial.seed for row in same])
            )
    return [
        {**entry, "data": _data_settings(same[0])}
        for same, entries in zip(by_data.values(), fit_controls(wanted, runner), strict=True)
        for entry in entries
    ]


def _data_settings(row: Row) -> dict[str, Any]:
    return {key: value for key, value in row.settings.items() if key.partition(".")[0] == "data"}
