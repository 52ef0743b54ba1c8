"""Settings as words of a command line."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from qgnn.errors import InputError
from qgnn.reading.yaml_text import plain_data

_LISTS_OF_COLUMNS = ("--data.target", "--data.features", "--data.categories")


def read_flags(words: Iterable[str]) -> Iterator[tuple[str, str]]:
    """The key and the text of each ``--key=value`` or ``--key value``."""
    flag = text = ""
    for word in (words := iter(words)):
        if flag in _LISTS_OF_COLUMNS and not word.startswith("-"):
            raise InputError(f"several columns go in brackets, as in {flag}=[{text.rstrip(',')},{word}]")
        flag, equals, text = word.partition("=")
        if not flag.startswith("--") or (not equals and (text := next(words, "--")).startswith("--")):
            raise InputError(f"expected a setting such as --data.n_train=80; got {word!r}")
        yield flag[2:], text


def as_flags(settings: Mapping[str, Any]) -> list[str]:
    return [f"--{key}={as_text(value)}" for key, value in settings.items()]


def as_text(value: Any) -> str:
    """A value as one would type it after a flag."""
    if isinstance(value, str | Path):
        return str(value)
    return json.dumps(value, default=plain_data, ensure_ascii=False)
