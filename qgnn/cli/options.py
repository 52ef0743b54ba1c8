"""The options that fit, validate, test and predict share."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from qgnn.runs.checkpoint import SavedRun
    from qgnn.runs.config import Config


def add_run_options(parser: argparse.ArgumentParser, epilog: str, needs_checkpoint: bool = False) -> None:
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.epilog = epilog
    parser.add_argument(
        "-c",
        "--config",
        action="append",
        default=[],
        help="a YAML file, or diabetes, qm9_ha8, pcqm4mv2_ha9, table or smiles; may be repeated",
    )
    parser.add_argument(
        "--ckpt_path",
        type=Path,
        required=needs_checkpoint,
        help="a checkpoint or a run's folder; it brings its own config",
    )
    parser.add_argument("--print_config", action="store_true", help="print every setting and exit")
    parser.set_defaults(overrides=[])


def run_with_config(
    args: argparse.Namespace, action: Callable[[argparse.Namespace, Config, SavedRun | None], int]
) -> int:
    """Prints the config that the options give, or else hands it and their checkpoint to ``action``."""
    from qgnn.runs.checkpoint import SavedRun
    from qgnn.runs.folder import config_text
    from qgnn.runs.layers import Layers

    saved = SavedRun.load(args.ckpt_path) if args.ckpt_path else None
    layers = Layers(args.command, args.config, saved, args.overrides)
    if args.print_config:
        print(config_text(layers.printable()), end="")
        return 0
    with layers.running() as config:
        return action(args, config, saved)
