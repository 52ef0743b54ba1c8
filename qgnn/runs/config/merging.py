"""Settings merged as plain data. Unlike the parser, this imports none of their classes."""

from functools import reduce
from typing import Any

from qgnn.reading.yaml_text import Word, load_flag


def merge(old: Any, new: Any) -> Any:
    """``new`` over ``old``. As for the parser, ``init_args`` and ``class_path`` may be left out."""
    if isinstance(old, dict) and "class_path" in old:
        if isinstance(new, str):
            new = {"class_path": new}
        elif isinstance(new, dict) and not {"class_path", "init_args", "dict_kwargs"} & set(new):
            new = {"init_args": new}
    if isinstance(new, Word) and type(old) is str:
        return str(new)
    if isinstance(old, list) and isinstance(new, dict) and all(str(key).isdecimal() for key in new):
        return [merge(item, new.get(str(index), item)) for index, item in enumerate(old)]
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return old | {key: merge(old.get(key), value) for key, value in new.items()}


def nested(key: str, text: str) -> Any:
    """A flag as a mapping to merge."""
    # A list's item is changed by a key below the list's own, which must not replace the list.
    parts = key.replace("callbacks.", "callbacks+.").split(".")
    return reduce(lambda value, part: {part: value}, reversed(parts), load_flag(text, f"--{key}"))
