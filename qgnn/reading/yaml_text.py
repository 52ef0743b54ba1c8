"""Reading and writing YAML: within bounds, and without forgetting how a name such as NO or 010 was spelt."""

import dataclasses
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml
from jsonargparse import get_loader

from qgnn.errors import InputError

MAX_DEPTH = 32
MAX_CLASS_DEPTH = 6
"""The config parser's time more than doubles with each class inside another."""
MAX_REPEATED = 100_000
"""How many characters aliases may add to a document."""
_LONGEST_NUMBER = 1000  # Python refuses to read much longer ones
_TAG = "tag:yaml.org,2002:"


class Word(str):
    """Unquoted text, such as ``010``, which is a name or a number depending on the setting that takes it."""


def read_yaml(path: Path) -> str:
    """The text of a UTF-8 file that ``load_yaml`` takes."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        load_yaml(text, str(path))
    except (UnicodeDecodeError, yaml.YAMLError) as error:
        raise InputError(f"{path} is not valid YAML in UTF-8: {' '.join(str(error).split())}") from error
    return text


def load_yaml(text: str, source: str = "a value") -> Any:
    """The document, with a ``Word`` for each number and truth value."""
    _check_bounds(text, source)
    document = yaml.load(text, _Loader)
    if _class_depth(document) > MAX_CLASS_DEPTH:
        raise InputError(f"{source} has classes nested more than {MAX_CLASS_DEPTH} levels deep")
    return document


def load_flag(text: str, flag: str) -> Any:
    """As ``load_yaml``, but text, and what is not YAML at all, stay as they were typed."""
    try:
        value = load_yaml(str(text), f"the value of {flag}")
    except (yaml.YAMLError, UnicodeError):
        return str(text)
    return str(text) if type(value) is str else value


def meaning(value: Any) -> Any:
    """The value with each ``Word`` in it read as the number or truth value that it spells."""
    if isinstance(value, dict):
        return {key: meaning(item) for key, item in value.items()}
    if isinstance(value, list):
        return [meaning(item) for item in value]
    if not isinstance(value, Word):
        return value
    # YAML reads 010 as octal, but a flag reads it as ten.
    return int(value) if re.fullmatch(r"[-+]?[0-9]+", value) else get_loader("yaml")(str(value))


def dump_yaml(value: Any, allow_unicode: bool = False) -> str:
    """YAML that ``load_yaml`` reads back as ``value``."""
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=allow_unicode)


def plain_data(value: Any) -> Any:
    """What stands in a config for an object that YAML and JSON do not know."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    if isinstance(value, Mapping):
        return dict(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _check_bounds(text: str, source: str, depth: int = 0) -> None:
    """Measures the document from its events, before anything recurses into it or follows an alias."""
    anchored: dict[str | None, tuple[int, int] | None] = {}
    parents: list[list[Any]] = [[None, 0, 0]]  # the anchor, size and height of each open collection
    repeated = 0
    event: Any
    for event in yaml.parse(text, _Loader):
        anchor, size, height = None, 0, 0
        if isinstance(event, yaml.CollectionStartEvent):
            parents.append([event.anchor, 1, 1])
            anchored[event.anchor] = None
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, size, height = parents.pop()
        elif isinstance(event, yaml.ScalarEvent):
            anchor, size = event.anchor, len(event.value) + 1
            if event.style:
                # The config parser reads quoted text as YAML again.
                with suppress(yaml.YAMLError):
                    _check_bounds(event.value, source, depth + len(parents))
        elif isinstance(event, yaml.AliasEvent):
            measured = anchored.get(event.anchor, (0, 0))
            if measured is None:
                raise InputError(f"{source} refers to itself through the alias *{event.anchor}")
            size, height = measured
            repeated += size
        if anchor:
            anchored[anchor] = size, height
        parents[-1][1:] = parents[-1][1] + size, max(parents[-1][2], height + 1)
        if depth + len(parents) - 1 + height > MAX_DEPTH:
            raise InputError(f"{source} is nested more than {MAX_DEPTH} levels deep")
        if repeated > MAX_REPEATED:
            raise InputError(f"the aliases in {source} repeat more than {MAX_REPEATED:,} characters")


def _class_depth(value: Any) -> int:
    if isinstance(value, dict):
        return ("class_path" in value) + _class_depth(list(value.values()))
    return max(map(_class_depth, value), default=0) if isinstance(value, list) else 0


class _Loader(yaml.CSafeLoader):
    def construct_text(self, node: Any) -> str:
        return str(self.construct_scalar(node))

    def construct_word(self, node: Any) -> str:
        text = self.construct_text(node)
        return Word(text) if len(text) <= _LONGEST_NUMBER else text

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        return {meaning(key): value for key, value in super().construct_mapping(node, deep).items()}


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_word(self, word: Word) -> yaml.ScalarNode:
        return self.represent_scalar(self.resolve(yaml.ScalarNode, str(word), (True, False)), str(word))


for _kind in ("int", "float", "bool"):
    _Loader.add_constructor(_TAG + _kind, _Loader.construct_word)
_Loader.add_constructor(_TAG + "timestamp", _Loader.construct_text)
_Dumper.add_representer(Word, _Dumper.represent_word)
_Dumper.add_multi_representer(object, lambda dumper, value: dumper.represent_data(plain_data(value)))
for _side in (_Loader, _Dumper):
    # PyYAML takes 1e-3 for text.
    _side.add_implicit_resolver(
        _TAG + "float", re.compile(r"[-+]?[0-9][0-9_]*(\.[0-9_]*)?[eE][-+]?[0-9]+$"), list("-+0123456789")
    )
