"""A sweep's view of the store: its manifest, results.csv, and curves named for TensorBoard."""

import json
import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from qgnn.studies.scheduling.trials import Trial
from qgnn.studies.settings import CHANNEL
from qgnn.studies.storage.ownership import check_ours, replace_file, replace_table, writing_to
from qgnn.studies.storage.run_store import EVENTS, FORMAT, RunStore
from qgnn.studies.sweep.results import MANIFEST, readable, scalars_of

TABLE, CURVES, FAILURES = "results.csv", "tensorboard", "failures.txt"
_LABEL_LENGTH = 200
_RUN_ID = "[0-9a-f]" * 20


class Row(NamedTuple):
    settings: dict[str, Any]
    trial: Trial


def check_folder(folder: Path) -> None:
    check_ours(folder, [TABLE, MANIFEST, FAILURES])


def write_manifest(
    folder: Path, store: RunStore, rows: Sequence[Row], controls: Sequence[dict[str, Any]] = ()
) -> None:
    manifest = {
        "format": FORMAT,
        "store": os.path.relpath(store.root, folder),
        "runs": [
            {"id": trial.id, "settings": values, "channel": trial.setting(CHANNEL)} for values, trial in rows
        ],
        "controls": controls,
    }
    replace_file(folder / MANIFEST, json.dumps(manifest, default=str))


def write_results(folder: Path, store: RunStore, rows: Sequence[Row]) -> None:
    """The curves, and a line for each finished run: its grid values, its summary's scalars and its id."""
    lines = [
        (readable(settings), scalars_of(summary), trial.id)
        for settings, trial in rows
        if (summary := store.summary(trial.id)) is not None
    ]
    measures = dict.fromkeys(name for _, scalars, _ in lines for name in scalars)
    cells = [[*values.values(), *map(scalars.get, measures), run_id] for values, scalars, run_id in lines]
    replace_table(folder / TABLE, [[*rows[0].settings, *measures, "run"], *cells])
    _copy_curves(folder, store, rows)


def write_failures(folder: Path, failures: Sequence[object]) -> None:
    if failures:
        replace_file(folder / FAILURES, "".join(f"{failure}\n" for failure in failures))
    else:
        check_ours(folder, [FAILURES])
        (folder / FAILURES).unlink(missing_ok=True)


def _copy_curves(folder: Path, store: RunStore, rows: Sequence[Row]) -> None:
    """TensorBoard names a run after its folder, so each event file is copied under its grid values."""
    wanted = {
        folder / CURVES / _label(settings, trial.id) / f"{EVENTS}-{trial.id}": store.folder(trial.id) / EVENTS
        for settings, trial in rows
    }
    with writing_to(folder):
        present = set((folder / CURVES).glob(f"*/{EVENTS}-{_RUN_ID}"))
        for stale in present - wanted.keys():
            stale.unlink()
            if not any(stale.parent.iterdir()):
                stale.parent.rmdir()
        for copy, source in wanted.items():
            if source.exists() and (copy not in present or copy.stat().st_size != source.stat().st_size):
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, copy)


def _label(settings: dict[str, Any], run_id: str) -> str:
    label = ",".join(f"{key.rpartition('.')[2]}={value}" for key, value in readable(settings).items())
    safe = re.sub(r"[^A-Za-z0-9=,._-]+", "_", label)
    # Two runs must not share a folder because their names were cleaned or cut short.
    return (
        safe if safe == label and 0 < len(safe) <= _LABEL_LENGTH else f"{safe[:_LABEL_LENGTH]}_{run_id[:8]}"
    )
