"""LightningCLI's parser, reading bounded UTF-8 YAML, keeping names as spelt, and giving short errors."""

import re
import textwrap
from argparse import Action, ArgumentError
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import jsonargparse
import yaml
from pytorch_lightning.cli import LightningArgumentParser

from qgnn.errors import InputError
from qgnn.reading.yaml_text import Word, dump_yaml, load_flag, load_yaml, meaning, read_yaml
from qgnn.runs.config.calibrations import found_in
from qgnn.runs.config.importing import import_from_current_folder, with_clashes_named

_MODE = "qgnn"
_MOST_READINGS = 10
_LONGEST_MESSAGE = 1000
_NAME_OR_NAMES = str | list[str] | None
_NAME = (str, str | None, _NAME_OR_NAMES)
_NAMES = (list[str], list[str] | None, Sequence[str], Sequence[str] | None)
_CLASS_SETTING = re.compile(
    r"(model|data)\.(?:init_args\.)?(?!(?:help|class_path|init_args|dict_kwargs)$)(\w+)"
)
_NOISE_SETTING = re.compile(r"model\.(?:init_args\.)?noise\.(\w+)")
# The lines of a jsonargparse error that tell how it searched, not what is wrong.
_PARSER_ASIDES = re.compile(
    r"Does not validate against|Subtypes:|Errors:|Expected a <class 'NoneType'>|Expected a path but"
    r"|Not a valid subclass|Subclass types expect|a class path|a dict with|Import path .* does not correspond"
    r"|Given value type:|Given value: (NestedArg|Namespace|\{|\[)"
)


class Parser(LightningArgumentParser):
    @classmethod
    def new(cls) -> Self:
        return cls(prog="qgnn", exit_on_error=False, allow_abbrev=False, parser_mode=_MODE)

    def read(self, sources: Iterable[Path | Mapping[str, Any]], flags: Iterable[tuple[str, str]]) -> Any:
        """Every setting, as plain data. Later sources win over earlier ones, and flags over all."""
        import_from_current_folder()
        words = [
            f"--config={source if isinstance(source, Path) else dump_yaml(source)}" for source in sources
        ]
        words += [_safe_flag(*flag) for flag in flags]
        with _short_errors(), _reading_utf8():
            text = self.dump(self.parse_args(words), skip_none=False, skip_validation=True)
        return meaning(load_yaml(text, "the config"))

    def add_class_arguments(self, *args: Any, **kwargs: Any) -> list[str]:
        added = super().add_class_arguments(*args, **kwargs)
        action: Any
        for action in self._actions:
            if getattr(action, "_typehint", None) in _NAME:
                # Both would read the name as YAML once more, and find nothing in #atoms.
                action.serialize = action.instantiate_classes = lambda value, **_: value
        return added

    def _check_value_key(self, action: Action, value: Any, *args: Any, **kwargs: Any) -> Any:
        """Gives each ``Word`` its sense, here where the setting's type is known."""
        hint = getattr(action, "_typehint", None)
        if hint in _NAME and isinstance(value, str) and value != "null":
            # Where either will do, [a,b] is a list and [eV] is a name.
            names = load_flag(value, "a flag") if hint == _NAME_OR_NAMES else None
            if not isinstance(names, list) or len(names) < 2:
                return str(value)
            value = names
        if hint in (*_NAMES, _NAME_OR_NAMES) and isinstance(value, list):
            value = [str(item) if isinstance(item, Word) else item for item in value]
        elif (
            hint in _NAMES
            and isinstance(value, str)
            and isinstance(listed := load_flag(value, "a flag"), list)
        ):
            return self._check_value_key(action, listed, *args, **kwargs)
        elif action.dest not in ("model", "data"):  # whose classes have parsers of their own
            # While the parser reads a file, that file's folder is the current one.
            value = found_in(Path(), action.dest, meaning(value))
        return super()._check_value_key(action, value, *args, **kwargs)


def instantiate(base: type, key: str, settings: Mapping[str, Any]) -> Any:
    """The object that a config's ``key`` describes; for the Trainer, a namespace of its arguments."""
    import_from_current_folder()
    parser = Parser.new()
    parser.add_lightning_class_args(base, key, subclass_mode="class_path" in settings)
    with _short_errors():
        return parser.instantiate_classes(parser.parse_object({key: settings}))[key]


def _safe_flag(key: str, text: str) -> str:
    """The flag, with its value within bounds, and safe from being read before its type is known."""
    value, setting = load_flag(text, f"--{key}"), _CLASS_SETTING.fullmatch(key)
    if setting and not isinstance(value, str) and text not in ("", "null"):
        # A column named #atoms or [eV] would be taken for a comment or a list.
        key, text = setting[1], dump_yaml({"init_args": {setting[2]: text}})
    elif (text == "null" or isinstance(value, dict)) and (setting := _NOISE_SETTING.fullmatch(key)):
        # The parser would pass null on as the text "None", and a mapping's numbers as text.
        key, text = "model", dump_yaml({"init_args": {"noise": {setting[1]: meaning(value)}}})
    return f"--{key}={text}"


@contextmanager
def _reading_utf8() -> Iterator[None]:
    """jsonargparse has no setting for the encoding of configs, or of the files that they include."""
    readings: Counter[Path] = Counter()
    original = jsonargparse.Path.get_content

    def get_content(self: jsonargparse.Path, mode: str = "r") -> str:
        path = Path(self.absolute).resolve()
        readings[path] += 1
        if readings[path] > _MOST_READINGS:
            raise InputError(f"{path} includes itself")
        return read_yaml(path)

    jsonargparse.Path.get_content = get_content  # type: ignore[method-assign]
    try:
        yield
    finally:
        jsonargparse.Path.get_content = original  # type: ignore[method-assign]


@contextmanager
def _short_errors() -> Iterator[None]:
    try:
        yield
    except (ArgumentError, ValueError) as error:
        # What a constructor refuses comes back wrapped in a ValueError about Union subtypes.
        if not isinstance(error, ArgumentError) and not _PARSER_ASIDES.match(str(error)):
            raise
        lines = [line.strip(" -") for line in str(error).splitlines()]
        message = " ".join(line for line in dict.fromkeys(lines) if line and not _PARSER_ASIDES.match(line))
        message = re.sub(r'Parser key "(.+?)"', r"\1", message)
        message = re.sub(r"<class '(.+?)'>", r"\1", message)
        raise InputError(with_clashes_named(textwrap.shorten(message, _LONGEST_MESSAGE))) from error


def _load_for_parser(text: str) -> Any:
    value = load_yaml(text)
    return meaning(value) if isinstance(value, Word) else value


jsonargparse.set_loader(_MODE, _load_for_parser, (yaml.YAMLError,))
jsonargparse.set_dumper(_MODE, dump_yaml)
