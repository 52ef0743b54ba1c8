"""``qgnn fit``, ``validate`` and ``test``."""

from __future__ import annotations

import argparse
import sys
from typing import TYPE_CHECKING, Any

from qgnn.cli.options import add_run_options, run_with_config

if TYPE_CHECKING:
    from qgnn.runs.checkpoint import SavedRun
    from qgnn.runs.config import Config

_EPILOG = """\
Any key of the config is also a flag, and flags win over files and the checkpoint:
  --model.noise.channel=bit_flip --model.noise.beta=0.02 --model.seed=3
  --data.n_train=160             --data.path=my.csv --data.target=gap
  --optimizer.lr=0.01            --programming.sigma=0.01
  --gap.epochs=[100,200]         --d_eff.surrogate=true --gamma.enabled=false
  --trainer.max_epochs=100       --trainer.default_root_dir=out
--print_config lists the keys. --model.help=CLASS and --data.help=CLASS describe a class's own."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run_options(parser, _EPILOG)


def run(args: argparse.Namespace) -> int:
    return run_with_config(args, _train)


def _train(args: argparse.Namespace, config: Config, saved: SavedRun | None) -> int:
    from qgnn.runs import single

    if args.command != "fit" and saved is None:
        print("No --ckpt_path was given, so this evaluates an untrained model.", file=sys.stderr)
    if args.command == "fit" and saved and not saved.resumable:
        print(f"{saved.path} holds no optimizer state: a new fit starts from its weights.", file=sys.stderr)
    finished = single.run(args.command, config, saved)
    if finished:
        print(_table(finished.summary))
        print(f"Saved in {finished.folder}")
    return 0


def _table(summary: dict[str, Any]) -> str:
    unit = summary.get("target_unit")
    rows = {
        name: f"{value:.6g}" + (f" {unit}²" if unit and name.endswith(("_mse", "_gap")) else "")
        for name, value in summary.items()
        if isinstance(value, int | float) and name != "format"
    }
    width = max(map(len, rows), default=0)
    return "\n".join(f"{name:<{width}}  {text}" for name, text in rows.items())
