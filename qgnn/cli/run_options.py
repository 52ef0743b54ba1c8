"""The options of fit, validate, test and predict. They load without torch, so that --help is quick."""

import argparse
import gc
from pathlib import Path

_EPILOG = """\
Any key of the config is also a flag, and flags win over files and the checkpoint:
  --model.seed=3                 --model.noise.channel=bit_flip --model.noise.beta=0.02
  --data.n_train=160             --data.path=my.csv --data.target=gap
  --optimizer.lr=0.01            --programming.sigma=0.01
  --gap.epochs=[100,200]         --d_eff.surrogate=true --gamma.enabled=false
  --trainer.max_epochs=100       --trainer.default_root_dir=out
--print_config lists the keys. --model.help=CLASS and --data.help=CLASS describe a class's own."""
_PREDICT_EPILOG = """\
  qgnn predict --ckpt_path runs/table/version_0 --data.path new.csv

The file needs the model's feature columns, or a column of SMILES, and no labels.
Flags such as --data.smiles_column, --data.delimiter and --model.noise.beta work as in `qgnn fit`."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    predicts = parser.prog.endswith("predict")
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.epilog = _PREDICT_EPILOG if predicts else _EPILOG
    parser.add_argument(
        "-c",
        "--config",
        action="append",
        default=[],
        help="a YAML file, or diabetes, qm9_ha8, pcqm4mv2_ha9, table, hybrid or smiles; may be repeated",
    )
    parser.add_argument(
        "--ckpt_path",
        type=Path,
        required=predicts,
        help="a checkpoint or a run's folder; it brings its own config",
    )
    parser.add_argument("--print_config", action="store_true", help="print every setting and exit")
    if predicts:
        parser.add_argument(
            "--out", type=Path, help="the CSV to write, which must not exist (default: NAME_predictions.csv)"
        )
    parser.set_defaults(overrides=[])


def run(args: argparse.Namespace) -> int:
    if args.owns_process:
        gc.disable()
    from qgnn.cli.run_commands import execute

    if args.owns_process:
        # What was imported lasts, and one walk over it would cost a tenth of a short fit.
        gc.freeze()
        gc.enable()
    return execute(args)
