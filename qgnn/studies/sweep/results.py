"""Reading a sweep's folder. Only ``Run.load_model`` needs torch."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qgnn.errors import InputError
from qgnn.studies.noise_labels import NOISE_BLOCKS, noise_label
from qgnn.studies.settings import short_key
from qgnn.studies.storage.run_store import CHECKPOINT, CONFIG, RunStore, read_versioned

if TYPE_CHECKING:
    import pandas

MANIFEST = "sweep.json"


@dataclass(frozen=True)
class Run:
    """A finished run: its grid values, its whole config, its measurements and the folder of its files."""

    id: str
    settings: dict[str, Any]
    config: dict[str, Any]
    summary: dict[str, Any]
    folder: Path = Path()

    def load_model(self) -> Any:
        """The trained LightningModule. Refuses a damaged checkpoint, and user's code that has changed."""
        from qgnn.runs import RunConfig, SavedRun, build_model

        saved = SavedRun.load(self.folder / CHECKPOINT)
        code = saved.code.recall(saved.code.users_settings({"model": self.config["model"]}))
        saved.code.log(code)
        with code.running():
            # From the config: a noiseless run serves every channel, and its checkpoint names only one.
            model = build_model(RunConfig.from_dict(self.config))
            saved.load_weights(model)
        code.leave_importable()
        return model


def load_runs(folder: str | Path) -> list[Run]:
    """The finished runs of a sweep, in the order of its grid. The sweep may still be running.

    Example:
        >>> load_runs("out/demo")[0].settings  # doctest: +SKIP
        {'model.noise.beta': 0, 'model.seed': 0}
    """
    manifest = _manifest(Path(folder))
    store = RunStore(Path(folder) / manifest["store"])
    runs = []
    for entry in manifest["runs"]:
        if (summary := store.summary(entry["id"])) is None:
            continue
        config = json.loads((store.folder(entry["id"]) / CONFIG).read_bytes())
        if entry["channel"] is not None:
            config["model"]["init_args"]["noise"]["channel"] = entry["channel"]
        runs.append(Run(entry["id"], entry["settings"], config, summary, store.folder(entry["id"])))
    return runs


def read_sweep(folder: str | Path) -> "pandas.DataFrame":
    """A sweep's finished runs, a row each, with the columns of its results.csv. It may still be running.

    The columns are the grid's keys, the scalars of the runs' summaries, and the id ``run``.

    Example:
        >>> table = read_sweep("out/demo")  # doctest: +SKIP
        >>> table.groupby("model.noise.beta")["test_mse"].mean().idxmin()  # doctest: +SKIP
        0.02
    """
    import pandas  # slow to import, and a report needs none

    runs = load_runs(folder)
    return pandas.DataFrame(
        readable(run.settings) | scalars_of(run.summary) | {"run": run.id} for run in runs
    )


def readable(settings: dict[str, Any]) -> dict[str, Any]:
    """Grid values for a table: a whole noise, its rules or its drift is put in words."""
    return {
        key: noise_label(short_key(key), value) if value and short_key(key) in NOISE_BLOCKS else value
        for key, value in settings.items()
    }


def scalars_of(summary: dict[str, Any]) -> dict[str, Any]:
    return {
        key: value for key, value in summary.items() if key != "format" and not isinstance(value, list | dict)
    }


def count_runs(folder: str | Path) -> int:
    """The runs of the grid, finished or not."""
    return len(_manifest(Path(folder))["runs"])


def load_controls(folder: str | Path) -> list[dict[str, Any]]:
    """Each control's ``name``, ``setting``, scores on each split, and the ``grid`` values of its runs."""
    # qgnn 0.1.0 called those "data".
    return [{"grid": one.pop("data", {})} | one for one in _manifest(Path(folder)).get("controls", [])]


def _manifest(folder: Path) -> dict[str, Any]:
    if (manifest := read_versioned(folder / MANIFEST, "runs", "run the sweep again to rewrite it")) is None:
        raise InputError(f"{folder} is not a sweep's folder: it has no {MANIFEST}")
    return manifest
