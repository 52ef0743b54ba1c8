"""What a command's settings come from, weakest first: bundled configs, the checkpoint, files, flags."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import yaml

from qgnn.errors import InputError
from qgnn.runs.checkpoint import SavedRun
from qgnn.runs.config import Config, bundled_configs, find_config, import_class, parse_config

_CONFIG_FOR_INPUT = {"table": "table", "molecules": "smiles"}
# The rest of the trainer's settings belong to the fit and to the machine that ran it.
_TRAINER_KEYS_AFTER_FIT = ("precision", "default_root_dir")
# Likewise the other data settings describe the training file, not the one to predict.
_DATA_KEYS_TO_PREDICT = ("smiles_column", "max_atoms")


def command_config(
    command: str, names: Sequence[str], saved: SavedRun | None, flags: Sequence[str]
) -> Config:
    paths = [find_config(name) for name in names]
    if saved is None:
        return parse_config(paths, flags)
    stored = saved.config
    if not stored and not paths and not flags:
        raise InputError(f"ckpt_path: {saved.path} carries no config; give the model's with -c")
    if command != "fit" and "trainer" in stored:
        stored["trainer"] = {key: stored["trainer"][key] for key in _TRAINER_KEYS_AFTER_FIT}
    if command == "predict":
        stored["data"] = _data_to_predict(stored)
    bundled = [path for path in paths if any(map(path.samefile, bundled_configs().values()))]
    own = [path for path in paths if path not in bundled]
    layer = {key: value for key, value in stored.items() if value is not None}
    config = parse_config([*bundled, layer, *own], flags)
    if "data" in layer and _data_class(config) is not _data_class(layer):
        # The parser would hand the old class's settings, such as n_train, on to the new one.
        del layer["data"]
        config = parse_config([*bundled, layer, *own], flags)
    return config


def _data_class(config: Config) -> type | None:
    return import_class(config["data"]["class_path"]) if config["data"] else None


def _data_to_predict(stored: Config) -> Config | None:
    """The bundled reader of the files that this model takes, unless it was trained with its own."""
    data = stored.get("data")
    if data and hasattr(import_class(data["class_path"]), "write_predictions"):
        if not data["class_path"].startswith("datamodules."):
            return data | {"init_args": data["init_args"] | {"path": None}}
        kept = {key: value for key, value in data["init_args"].items() if key in _DATA_KEYS_TO_PREDICT}
        return {"class_path": data["class_path"], "init_args": kept}
    kind = getattr(import_class(stored["model"]["class_path"]), "input_kind", None) if stored else None
    if kind not in _CONFIG_FOR_INPUT:
        raise InputError(
            "predict needs the checkpoint of a qgnn model, or of a fit on a table or SMILES file"
        )
    reader: Path = bundled_configs()[_CONFIG_FOR_INPUT[kind]]
    return {"class_path": yaml.safe_load(reader.read_text(encoding="utf-8"))["data"]["class_path"]}
