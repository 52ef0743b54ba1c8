"""What a command's settings come from, weakest first: bundled configs, the checkpoint, files, flags."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import reduce
from pathlib import Path

from qgnn.errors import InputError
from qgnn.models import SavedCode
from qgnn.pinned_imports import Source
from qgnn.runs.checkpoint import LAST, SavedRun
from qgnn.runs.config import (
    Config,
    bundled_configs,
    find_config,
    import_class,
    import_from_current_folder,
    parse_config,
)
from qgnn.runs.folder import SUMMARY
from qgnn.runs.overlay import flag_layers, overlay
from qgnn.runs.yaml_text import load_yaml, meaning, read_yaml
from qgnn.user_code import UserCode, home_of, is_code_key, is_library, names_in, texts_in

_CONFIG_FOR_INPUT = {"table": "table", "molecules": "smiles"}
# The rest of the trainer's settings belong to the fit and to the machine that ran it.
_TRAINER_KEYS_AFTER_FIT = ("precision", "default_root_dir")
# Likewise the other data settings describe the training file, not the one to predict.
_DATA_KEYS_TO_PREDICT = ("smiles_column", "max_atoms")
# The configs that fit, sweep and tune write, and the checkpoint beside each.
_CHECKPOINT_OF = {"config.yaml": LAST, "config.json": Path("model.ckpt"), "tuned.yaml": Path("tuned.ckpt")}
_BARE = {"model": {"class_path": "pytorch_lightning.LightningModule"}}


class Layers:
    """A command's settings. Code that a stored run names is checked before any of it is imported."""

    def __init__(
        self, command: str, names: Sequence[str], saved: SavedRun | None, flags: Sequence[str]
    ) -> None:
        import_from_current_folder()
        paths = [find_config(name) for name in names]
        self._flags, self._predicting = flags, command == "predict"
        self._bundled = [
            path for path in paths if saved and any(map(path.samefile, bundled_configs().values()))
        ]
        self._own: list[Path | Config] = [path for path in paths if path not in self._bundled]
        self._stored: Config = {}
        # Each stored run's record of code, with the (key, name) settings for which it is to be used.
        self._recalled: list[tuple[SavedCode, list[tuple[str, str]]]] = []
        if saved:
            self._stored = _settings_for(command, saved)
            if not self._stored and not paths and not flags:
                raise InputError(f"ckpt_path: {saved.path} carries no config; give the model's with -c")
        records = {path: code for path in paths if (code := _code_beside(path))}
        if records or (saved and saved.code.users_settings(self._stored)):
            self._sort_out_code(saved, records)

    def printable(self) -> Config:
        """The config, without running any code that only a stored run has named."""
        names = [name for _, settings in self._recalled for key, name in settings if key != "model.circuit"]
        if not names:
            return self._parse()
        print(f"{', '.join(names)}: not imported, so these settings are not checked.", file=sys.stderr)
        return meaning(overlay(parse_config([_BARE]) | {"model": None}, self._overlaid()))

    def stored_code(self) -> UserCode:
        """The code of stored runs that these settings use. Refuses any that is changed or missing."""
        recalled: dict[str, tuple[Source, ...]] = {}
        for saved, settings in reversed(self._recalled):
            recalled |= saved.recall(settings).sources
        return UserCode(recalled)

    def announce(self, code: UserCode) -> None:
        """Says which files a stored run's names stand for."""
        for line in self._recalled[0][0].describe(code) if self._recalled else ():
            print(line, file=sys.stderr)

    @contextmanager
    def running(self) -> Iterator[Config]:
        """The config, while its names stand for the code that was checked."""
        with self.stored_code().running():
            config = self._parse()
            code = UserCode.find(names_in(config))
            self.announce(code)
            with code.running():
                yield config

    def _sort_out_code(self, saved: SavedRun | None, records: dict[Path, SavedCode]) -> None:
        # A run is often evaluated with the config file that trained it, which is no wish to run other code.
        named = {text for layer in flag_layers(self._flags) for _, text in texts_in(layer)} | {
            text
            for path in self._own
            if path not in list(records)
            for key, text in texts_in(_contents(path))
            if not key.startswith(("model", "data"))
        }
        final = self._overlaid()
        kept = {text for _, text in texts_in(final)}

        def sort_out(code: SavedCode, layer: Config) -> Config:
            settings = code.users_settings(layer)
            free = {home_of(name) for _, name in settings if name in named}
            self._recalled.append(
                (code, [(key, name) for key, name in settings if name in kept and home_of(name) not in free])
            )
            return _without({name for key, name in settings if key != "model.circuit"} - kept, layer, final)

        if saved:
            self._stored = sort_out(saved.code, self._stored)
        for path, code in records.items():
            if (layer := sort_out(code, _contents(path))) != _contents(path):
                self._own[self._own.index(path)] = layer

    def _overlaid(self) -> Config:
        return reduce(overlay, [*map(_contents, self._own), *flag_layers(self._flags)], self._stored)

    def _parse(self) -> Config:
        layer = dict(self._stored)
        if self._predicting:
            layer["data"] = _data_to_predict(layer)
        config = parse_config([*self._bundled, *filter(None, [layer]), *self._own], self._flags)
        if "data" in layer and _data_class(config) is not _data_class(layer):
            # The parser would hand the old class's settings, such as n_train, on to the new one.
            del layer["data"]
            config = parse_config([*self._bundled, layer, *self._own], self._flags)
        return config


def _settings_for(command: str, saved: SavedRun) -> Config:
    stored = saved.config
    if command != "fit" and "trainer" in stored:
        stored["trainer"] = {key: stored["trainer"][key] for key in _TRAINER_KEYS_AFTER_FIT}
    if command == "predict" and not saved.data_may_predict:
        stored["data"] = None
    return {key: value for key, value in stored.items() if value is not None}


def _contents(layer: Path | Config) -> Config:
    return load_yaml(read_yaml(layer)) if isinstance(layer, Path) else layer


def _code_beside(path: Path) -> SavedCode | None:
    """The record of the run that wrote this config file, if one did and it had code of the user's."""
    if path.name not in _CHECKPOINT_OF:
        return None
    if all(is_library(text) for key, text in texts_in(_contents(path)) if is_code_key(key)):
        return None
    with suppress(InputError):
        saved = SavedRun.load(path.parent / _CHECKPOINT_OF[path.name])
        return saved.code if "trainer" in saved.config else None
    return SavedCode({}, path.absolute()) if path.with_name(SUMMARY).exists() else None


def _without(replaced: set[str], layer: Config, final: Config) -> Config:
    """A layer less the classes that later ones replace, which the parser would import all the same."""
    kept = {}
    for key, value in layer.items():
        if replaced.isdisjoint(text for _, text in texts_in(value)):
            kept[key] = value
        elif isinstance(value, dict) and value.get("class_path") not in replaced:
            kept[key] = _without(replaced, value, {})
        elif key == "model" and isinstance(final.get(key), dict):
            kept[key] = value | {"class_path": final[key]["class_path"]}
    return kept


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
    kind = (
        getattr(import_class(stored["model"]["class_path"]), "input_kind", None)
        if "model" in stored
        else None
    )
    if kind not in _CONFIG_FOR_INPUT:
        raise InputError(
            "predict needs the checkpoint of a qgnn model, or of a fit on a table or SMILES file"
        )
    reader: Path = bundled_configs()[_CONFIG_FOR_INPUT[kind]]
    return {"class_path": _contents(reader)["data"]["class_path"]}
