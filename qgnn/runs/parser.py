"""LightningCLI's parser, reading bounded UTF-8 YAML, keeping names as spelt, and giving short errors."""

from __future__ import annotations

import re
import textwrap
from argparse import Action, ArgumentError
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jsonargparse
import yaml
from pytorch_lightning.cli import LightningArgumentParser

from qgnn.errors import InputError
from qgnn.runs.importing import with_clashes_named
from qgnn.runs.yaml_text import Word, dump_yaml, load_flag, load_yaml, meaning, read_yaml

_MODE = "qgnn"
_MOST_READINGS = 10
_LONGEST_MESSAGE = 1000
_NAME = (str, str | None)
_NAMES = (list[str], list[str] | None, Sequence[str], Sequence[str] | None)
_CLASS_SETTING = re.compile(
    r"--(model|data)\.(?:init_args\.)?(?!(?:help|class_path|init_args|dict_kwargs)$)(\w+)"
)
# The lines of a jsonargparse error that tell how it searched, not what is wrong.
_PARSER_ASIDES = re.compile(
    r"Does not validate against|Subtypes:|Errors:|Expected a <class 'NoneType'>|Expected a path but"
    r"|Not a valid subclass|Subclass types expect|a class path|a dict with|Import path .* does not correspond"
    r"|Given value type:|Given value: (NestedArg|Namespace|\{|\[)"
)


class _Parser(LightningArgumentParser):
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
            return str(value)
        if hint in _NAMES and isinstance(value, list):
            value = [str(item) if isinstance(item, Word) else item for item in value]
        elif (
            hint in _NAMES
            and isinstance(value, str)
            and isinstance(listed := load_flag(value, "a flag"), list)
        ):
            return self._check_value_key(action, listed, *args, **kwargs)
        elif action.dest not in ("model", "data"):  # whose classes have parsers of their own
            value = meaning(value)
        return super()._check_value_key(action, value, *args, **kwargs)


def new_parser() -> LightningArgumentParser:
    return _Parser(prog="qgnn", exit_on_error=False, allow_abbrev=False, parser_mode=_MODE)


def checked_flags(words: Sequence[str]) -> list[str]:
    """The flags, with each value within bounds, and safe from being read before its type is known."""
    flags = list(words)
    for index, word in reversed(list(enumerate(words))):
        if word.startswith("--"):
            start, (flag, _, text) = index, word.partition("=")
        else:
            start, flag, text = index - 1, words[max(index - 1, 0)], word
        value = load_flag(text, flag.partition("=")[0])
        setting = _CLASS_SETTING.fullmatch(flag)
        if setting and not isinstance(value, str) and text not in ("", "null"):
            # A column named #atoms or [eV] would be taken for a comment or a list.
            flags[start : index + 1] = [f"--{setting[1]}={dump_yaml({'init_args': {setting[2]: text}})}"]
    return flags


@contextmanager
def reading_utf8() -> Iterator[None]:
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
def short_parser_errors() -> Iterator[None]:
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
