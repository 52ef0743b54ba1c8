"""Running sweeps from Python."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qgnn.runs import CommandSettings
from qgnn.runs.config.flags import as_flags
from qgnn.studies.noise_labels import with_device_names
from qgnn.studies.scheduling.runner import Runner
from qgnn.studies.scheduling.trials import Planner
from qgnn.studies.settings import CHANNEL
from qgnn.studies.sweep import output
from qgnn.studies.sweep.controls import SweepControls
from qgnn.studies.sweep.output import Row
from qgnn.studies.sweep.spec import Sweep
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
    controls: bool | None = None,
) -> list[Failure]:
    """Compute the runs that ``out`` lacks, write each sweep's results to ``out/NAME``, and list what failed.

    A run that several sweeps need is computed once. The cheap controls are fitted unless ``controls`` is
    False; True adds the noiseless model with tuned weight decay.
    ``workers`` counts local processes, by default one a core; ``scheduler`` is a Dask cluster's address.

    Example:
        >>> run_sweeps({"dip": Sweep("diabetes", {}, [{"model.seed": [0, 1]}])}, "out")  # doctest: +SKIP
        []
    """
    out = Path(out)
    runner, plans = Runner(out, workers, scheduler), {}
    for name, sweep in sweeps.items():
        with _stored_code(sweep).running():
            plans[name] = _plan(sweep, runner.planner)
    trials = [row.trial for rows in plans.values() for row in rows]
    runner.check_any_can_run(trials)
    for name in plans:
        output.check_folder(out / name)
    with runner:
        runner.lock()
        for name, rows in plans.items():
            output.write_manifest(out / name, runner.store, rows)
        reasons = runner.compute(trials)
        failures, baselines = [], SweepControls(runner, weight_decay=bool(controls))
        for name, rows in plans.items():
            output.write_results(out / name, runner.store, rows)
            failed = [Failure(name, values, reasons[one.id]) for values, one in rows if one.id in reasons]
            output.write_failures(out / name, failed)
            failures += failed
            if controls is not False:
                entries = baselines.of([row for row in rows if row.trial.id not in reasons])
                output.write_manifest(out / name, runner.store, rows, entries)
    return failures


def _stored_code(sweep: Sweep) -> UserCode:
    """If the base is the config of a stored run, that run's code, unless the sweep names its own."""
    if isinstance(sweep.base, dict):
        return UserCode()
    first = sweep.settings_at(next(sweep.points()))
    settings = CommandSettings("fit", [str(sweep.base)], None, as_flags(first))
    settings.announce(code := settings.stored_code())
    return code


def _plan(sweep: Sweep, planner: Planner) -> list[Row]:
    keys = sweep.keys
    rows: dict[tuple[str, str | None], Row] = {}
    for point in sweep.points():
        trial = planner.trial(sweep.base, sweep.settings_at(point))
        values = {key: point[key] if key in point else trial.config.get(key) for key in keys}
        rows.setdefault((trial.id, trial.setting(CHANNEL)), Row(values, trial))
    named = with_device_names([row.settings for row in rows.values()])
    return [Row(values, row.trial) for values, row in zip(named, rows.values(), strict=True)]
