"""What a command's settings come from, weakest first: bundled configs, the checkpoint, files, flags."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import reduce
from pathlib import Path
from typing import Any

from qgnn.errors import InputError
from qgnn.models import SavedCode
from qgnn.reading.yaml_text import load_yaml, meaning, read_yaml
from qgnn.runs.config.flags import read_flags
from qgnn.runs.config.importing import import_class, import_from_current_folder
from qgnn.runs.config.merging import merge, nested
from qgnn.runs.config.run_config import RunConfig
from qgnn.runs.config.schema import bundled_configs, find_config
from qgnn.runs.saving.saved_run import CHECKPOINT_OF, SUMMARY, SavedRun
from qgnn.user_code import MODEL_CODE_KEYS, UserCode, home_of, is_code_key, is_library, names_in, texts_in

Settings = dict[str, Any]
_CONFIG_FOR_INPUT = {"table": "table", "molecules": "smiles"}
# The rest of the trainer's settings belong to the fit and to the machine that ran it.
_TRAINER_KEYS_AFTER_FIT = ("precision", "default_root_dir")
# Likewise the other data settings describe the training file, not the one to predict.
_DATA_KEYS_TO_PREDICT = ("smiles_column", "max_atoms")
_BARE = {"model": {"class_path": "pytorch_lightning.LightningModule"}}
_BARE_DATA = {"data": {"class_path": "pytorch_lightning.LightningDataModule"}}
# A config that qgnn wrote lists every setting that its model then had. No overlay would name all of these.
_IN_A_WHOLE_MODEL = {"noise", "seed", "backend", "shots", "loss", "scaling"}


class CommandSettings:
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
        self._own: list[Path | Settings] = [path for path in paths if path not in self._bundled]
        self._stored: Settings = {}
        # Each stored run's record of code, with the (key, name) settings for which it is to be used.
        self._recalled: list[tuple[SavedCode, list[tuple[str, str]]]] = []
        if saved:
            self._stored = _settings_for(command, saved)
            if not self._stored and not paths and not flags:
                raise InputError(f"ckpt_path: {saved.path} carries no config; give the model's with -c")
        elif not paths:
            _check_needs_no_config({key for key, _ in read_flags(flags)})
        records = {path: code for path in paths if (code := _code_beside(path))}
        if records or (saved and saved.code.users_settings(self._stored)):
            self._sort_out_code(saved, records)

    def printable(self) -> Settings:
        """The config, without running any code that only a stored run has named."""
        names = [
            name for _, settings in self._recalled for key, name in settings if key not in MODEL_CODE_KEYS
        ]
        if not names:
            return self._parse().as_dict()
        print(f"{', '.join(names)}: not imported, so these settings are not checked.", file=sys.stderr)
        return meaning(merge(RunConfig.parse([_BARE]).as_dict() | {"model": None}, self._merged))

    def stored_code(self) -> UserCode:
        """The code of stored runs that these settings use. Refuses any that is changed or missing."""
        codes = [saved.recall(settings) for saved, settings in reversed(self._recalled)]
        return UserCode({home: sources for code in codes for home, sources in code.sources.items()})

    def announce(self, code: UserCode) -> None:
        """Says which files a stored run's names stand for."""
        for line in self._recalled[0][0].describe(code) if self._recalled else ():
            print(line, file=sys.stderr)

    @contextmanager
    def running(self) -> Iterator[RunConfig]:
        """The config, while its names stand for the code that was checked."""
        with self.stored_code().running():
            config = self._parse()
            code = UserCode.find(names_in(config.as_dict()))
            self.announce(code)
            with code.running():
                yield config

    def _sort_out_code(self, saved: SavedRun | None, records: dict[Path, SavedCode]) -> None:
        # A run is often evaluated with the config file that trained it, which is no wish to run other code.
        flags = [nested(*flag) for flag in read_flags(self._flags)]
        files = [_contents(path) for path in self._own if path not in list(records)]
        named = {text for _, text in texts_in(flags)}
        named |= {text for key, text in texts_in(files) if not key.startswith(("model", "data"))}
        final = self._merged = reduce(merge, [*map(_contents, self._own), *flags], self._stored)
        kept = {text for _, text in texts_in(final)}

        def sort_out(code: SavedCode, source: Settings) -> Settings:
            settings = code.users_settings(source)
            free = {home_of(name) for _, name in settings if name in named}
            self._recalled.append(
                (code, [(key, name) for key, name in settings if name in kept and home_of(name) not in free])
            )
            return _without(
                {name for key, name in settings if key not in MODEL_CODE_KEYS} - kept, source, final
            )

        if saved:
            self._stored = sort_out(saved.code, self._stored)
        for path, code in records.items():
            if (source := sort_out(code, _contents(path))) != _contents(path):
                self._own[self._own.index(path)] = source

    def _parse(self) -> RunConfig:
        source = dict(self._stored)
        if self._predicting:
            source["data"] = _data_to_predict(source)
        config = RunConfig.parse(self._sources(source), self._flags)
        if "data" in source and _class_of(config.as_dict()["data"]) is not _class_of(source["data"]):
            # The parser would hand the old class's settings, such as n_train, on to the new one.
            del source["data"]
            config = RunConfig.parse(self._sources(source), self._flags)
        return config

    def _sources(self, stored: Settings) -> list[Path | Settings]:
        """A stored model and its data inherit nothing: a newer setting takes the class's default."""
        sources: list[Path | Settings] = []
        for source in filter(None, [*self._bundled, stored, *self._own]):
            # The parser forgets the settings that a change of class leaves without a use.
            if sources and _has_whole_model(source):
                sources.append(_BARE | _BARE_DATA if _names_data_class(source) else _BARE)
            sources.append(source)
        return sources


def _check_needs_no_config(keys: set[str]) -> None:
    if "data.path" in keys and keys.isdisjoint(["data", "data.class_path", "config"]):
        raise InputError(
            "say which model is to read data.path: add -c smiles for molecules, or -c hybrid or -c table "
            "for a table"
        )


def _has_whole_model(source: Path | Settings) -> bool:
    match _contents(source):
        case {"model": {"class_path": _, "init_args": dict(arguments)}}:
            return arguments.keys() >= _IN_A_WHOLE_MODEL
    return False


def _names_data_class(source: Path | Settings) -> bool:
    data = _contents(source).get("data")
    return isinstance(data, dict) and "class_path" in data


def _settings_for(command: str, saved: SavedRun) -> Settings:
    stored = saved.settings
    if command != "fit" and "trainer" in stored:
        stored["trainer"] = {key: stored["trainer"][key] for key in _TRAINER_KEYS_AFTER_FIT}
    if command == "predict" and not saved.data_may_predict:
        stored["data"] = None
    if command == "load" and saved.has_known_task:
        stored |= dict.fromkeys(("data", "optimizer", "lr_scheduler"))
    # An optimizer that had no scheduler must not get that of a bundled config.
    kept_empty = ["lr_scheduler"] if stored.get("optimizer") else []
    return dict.fromkeys(kept_empty) | {key: value for key, value in stored.items() if value is not None}


def _contents(source: Path | Settings) -> Settings:
    return load_yaml(read_yaml(source)) if isinstance(source, Path) else source


def _code_beside(path: Path) -> SavedCode | None:
    """The record of the run that wrote this config file, if one did and it had code of the user's."""
    if path.name not in CHECKPOINT_OF:
        return None
    if all(is_library(text) for key, text in texts_in(_contents(path)) if is_code_key(key)):
        return None
    with suppress(InputError):
        saved = SavedRun.load(path.parent / CHECKPOINT_OF[path.name])
        return saved.code if "trainer" in saved.settings else None
    return SavedCode({}, path.absolute()) if path.with_name(SUMMARY).exists() else None


def _without(replaced: set[str], source: Settings, final: Settings) -> Settings:
    """The settings less the classes that later ones replace, which the parser would import all the same."""
    kept = {}
    for key, value in source.items():
        if replaced.isdisjoint(text for _, text in texts_in(value)):
            kept[key] = value
        elif isinstance(value, dict) and value.get("class_path") not in replaced:
            kept[key] = _without(replaced, value, {})
        elif key == "model" and isinstance(final.get(key), dict):
            kept[key] = value | {"class_path": final[key]["class_path"]}
    return kept


def _class_of(spec: Settings | None) -> Any:
    return spec and import_class(spec["class_path"])


def _data_to_predict(stored: Settings) -> Settings | None:
    """The bundled reader of the files that this model takes, unless it was trained with its own."""
    data = stored.get("data")
    if data and hasattr(_class_of(data), "write_predictions"):
        if not data["class_path"].startswith("datamodules."):
            return data | {"init_args": data["init_args"] | {"path": None}}
        kept = {key: value for key, value in data["init_args"].items() if key in _DATA_KEYS_TO_PREDICT}
        return {"class_path": data["class_path"], "init_args": kept}
    kind = getattr(_class_of(stored.get("model")), "input_kind", None)
    if kind not in _CONFIG_FOR_INPUT:
        raise InputError(
            "predict needs the checkpoint of a qgnn model, or of a fit on a table or SMILES file"
        )
    return {"class_path": _contents(bundled_configs()[_CONFIG_FOR_INPUT[kind]])["data"]["class_path"]}
