"""``qgnn predict``."""

from __future__ import annotations

import argparse
import itertools
from pathlib import Path
from typing import TYPE_CHECKING

from qgnn.cli.options import add_run_options, run_with_config
from qgnn.errors import InputError

if TYPE_CHECKING:
    from qgnn.runs.checkpoint import SavedRun
    from qgnn.runs.config import Config

_EPILOG = """\
  qgnn predict --ckpt_path runs/table/version_0 --data.path new.csv

The file needs the model's feature columns, or a column of SMILES, and no labels.
Flags such as --data.smiles_column, --data.delimiter and --model.noise.beta work as in `qgnn fit`."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run_options(parser, _EPILOG, needs_checkpoint=True)
    parser.add_argument(
        "--out", type=Path, help="the CSV to write, which must not exist (default: NAME_predictions.csv)"
    )


def run(args: argparse.Namespace) -> int:
    if args.out and args.out.exists():
        raise InputError(f"--out: {args.out} exists; remove it or choose another name")
    return run_with_config(args, _predict)


def _predict(args: argparse.Namespace, config: Config, saved: SavedRun | None) -> int:
    from qgnn.runs.building import build_datamodule
    from qgnn.runs.single import restore_model

    source = config["data"] and config["data"]["init_args"].get("path")
    if not source:
        raise InputError("data.path: name the file to predict, as in --data.path new.csv")
    write_predictions = getattr(build_datamodule(config), "write_predictions", None)
    if write_predictions is None:
        raise InputError(f"data: {config['data']['class_path']} has no write_predictions method")
    model = restore_model(config, saved).eval()
    out = args.out or _unused_name(f"{Path(source.removesuffix('.gz')).stem}_predictions")
    out.parent.mkdir(parents=True, exist_ok=True)
    predicted, refused = write_predictions(model, out)
    print(f"Predicted {predicted:,} of {predicted + refused:,} rows into {out}")
    if refused:
        print(f"The file gives a reason for each of the other {refused:,}.")
    return 1 if refused and not predicted else 0


def _unused_name(stem: str) -> Path:
    names = itertools.chain([f"{stem}.csv"], (f"{stem}_{number}.csv" for number in itertools.count(2)))
    return next(path for path in map(Path, names) if not path.exists())
