"""The options that fit, validate, test and predict share."""

from __future__ import annotations

import argparse
from pathlib import Path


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
