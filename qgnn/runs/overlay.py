"""Settings laid over each other as plain data. Unlike the parser, this imports none of their classes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from qgnn.runs.config import Config
from qgnn.runs.yaml_text import Word, load_flag


def overlay(old: Any, new: Any) -> Any:
    """``new`` over ``old``. As for the parser, ``init_args`` and ``class_path`` may be left out."""
    if isinstance(old, dict) and "class_path" in old:
        if isinstance(new, str):
            new = {"class_path": new}
        elif isinstance(new, dict) and not {"class_path", "init_args", "dict_kwargs"} & set(new):
            new = {"init_args": new}
    if isinstance(new, Word) and type(old) is str:
        return str(new)
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return old | {key: overlay(old.get(key), value) for key, value in new.items()}


def flag_layers(flags: Sequence[str]) -> Iterator[Config]:
    """Each ``--key=value`` or ``--key value`` as a nested mapping."""
    words = iter(flags)
    for word in words:
        key, equals, text = word.removeprefix("--").partition("=")
        value = load_flag(text if equals else next(words, ""), f"--{key}")
        # A list's item is changed by a key below the list's own, which must not replace the list.
        for part in reversed(key.replace("callbacks.", "callbacks+.").split(".")):
            value = {part: value}
        yield value
