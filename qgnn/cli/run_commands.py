"""``qgnn fit``, ``validate``, ``test`` and ``predict``."""

import argparse
import itertools
import json
import sys
from pathlib import Path
from typing import Any

from qgnn.data import SPLITS
from qgnn.errors import InputError
from qgnn.reading.yaml_text import dump_yaml
from qgnn.runs import CommandSettings, RunConfig, SavedRun, build_datamodule, build_model, run_in_folder
from qgnn.runs.saving.saved_run import SUMMARY
from qgnn.tasks import Metric, scoring_of

_SCALED = "(scaled)"


def execute(args: argparse.Namespace) -> int:
    saved = SavedRun.load(args.ckpt_path) if args.ckpt_path else None
    settings = CommandSettings(args.command, args.config, saved, args.overrides)
    if args.print_config:
        print(dump_yaml(settings.printable()), end="")
        return 0
    with settings.running() as config:
        if args.command == "predict":
            return _predict(config, saved, args.out)
        return _train(args.command, config, saved)


def _train(stage: str, config: RunConfig, saved: SavedRun | None) -> int:
    if stage != "fit" and saved is None:
        print("No --ckpt_path was given, so this evaluates an untrained model.", file=sys.stderr)
    if stage == "fit" and saved and not saved.resumable:
        print(f"{saved.path} holds no optimizer state: a new fit starts from its weights.", file=sys.stderr)
    if folder := run_in_folder(stage, config, saved):
        print(_table(json.loads((folder / SUMMARY).read_bytes())))
        print(f"Saved in {folder}")
    return 0


def _table(summary: dict[str, Any]) -> str:
    scoring, notes = scoring_of(summary), dict[str, str]()
    for metric in scoring.metrics:
        notes |= {f"{split}_{metric.name}": _unit(metric, summary) for split in SPLITS}
    notes["gen_gap"] = _unit(scoring.gap, summary)
    notes |= dict.fromkeys(summary.get("logged", ()), "(logged)")
    hidden = {"format", *(f"{split}_{metric.name}" for split in SPLITS for metric in scoring.mixed)}
    rows = {
        name: f"{value:.6g} {notes.get(name.removesuffix('_stderr'), '')}".rstrip()
        for name, value in summary.items()
        if type(value) in (int, float) and name.removesuffix("_stderr") not in hidden
    }
    width = max(map(len, rows), default=0)
    lines = [f"{name:<{width}}  {text}" for name, text in rows.items()]
    if any(notes.get(name) == _SCALED for name in rows):
        lines.append("Scaled: with the training targets mapped to [−1, 1].")
    return "\n".join(lines)


def _unit(metric: Metric, summary: dict[str, Any]) -> str:
    if metric.is_scaled and summary.get("scaled"):
        return _SCALED
    is_unscaled = metric.own_units and summary.get("scaled")
    return metric.unit(summary.get("target_unit")) or ("(original units)" if is_unscaled else "")


def _predict(config: RunConfig, saved: SavedRun | None, out: Path | None) -> int:
    if out and out.exists():
        raise InputError(f"--out: {out} exists; remove it or choose another name")
    if not (source := config.get("data.path")):
        raise InputError("data.path: name the file to predict, as in --data.path new.csv")
    write_predictions = getattr(build_datamodule(config), "write_predictions", None)
    if write_predictions is None:
        raise InputError(f"data: {config.get('data.class_path')} has no write_predictions method")
    model = build_model(config, saved).eval()
    out = out or _unused_name(f"{Path(source.removesuffix('.gz')).stem}_predictions")
    out.parent.mkdir(parents=True, exist_ok=True)
    predicted, refused = write_predictions(model, out)
    print(f"Predicted {predicted:,} of {predicted + refused:,} rows into {out}")
    if refused:
        print(f"The file gives a reason for each of the other {refused:,}.")
    return 1 if refused and not predicted else 0


def _unused_name(stem: str) -> Path:
    names = itertools.chain([f"{stem}.csv"], (f"{stem}_{number}.csv" for number in itertools.count(2)))
    return next(path for path in map(Path, names) if not path.exists())
