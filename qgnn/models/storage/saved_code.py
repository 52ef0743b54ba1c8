"""A checkpoint's record of the user's code, and finding that code again before any of it runs."""

from __future__ import annotations

import hashlib
import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from qgnn.errors import InputError
from qgnn.user_code import MODEL_CODE_KEYS, UserCode, home_of, is_code_key, is_library, locate, texts_in
from qgnn.user_code.pinned_imports import Source

_KEY = "qgnn_code"


def add_code(checkpoint: dict[str, Any], names: Iterable[str], code: UserCode) -> None:
    """Records the part of ``code`` that each name stands for. What the model has recorded of itself stays."""
    record = {
        name: [
            {"module": source.module, "path": source.path.as_posix(), "sha256": _digest(source.text)}
            for source in code.sources[home_of(name)]
        ]
        for name in names
        # Only the script itself can name __main__, and then it is already running.
        if home_of(name) in code.sources.keys() - {"__main__"}
    }
    checkpoint[_KEY] = record | checkpoint.get(_KEY, {})


@dataclass(frozen=True)
class SavedCode:
    """For each name, the ``module``, ``path`` and ``sha256`` of its file and of each of its helpers."""

    record: Mapping[str, list[dict[str, str]]]
    checkpoint: Path

    @classmethod
    def of(cls, contents: Mapping[str, Any], checkpoint: Path) -> SavedCode:
        return cls(contents.get(_KEY, {}), checkpoint.absolute())

    def recall(self, settings: Iterable[tuple[str, str]]) -> UserCode:
        """The code that the (key, name) settings stood for. Refuses any that is changed or missing."""
        sources = {}
        for key, name in settings:
            if name in self.record:
                sources[home_of(name)] = tuple(self._unchanged(file, key, name) for file in self.record[name])
            elif found := self._only_candidate(key, name):
                sources[home_of(name)] = found
        return UserCode(sources)

    def users_settings(self, config: Mapping[str, Any]) -> list[tuple[str, str]]:
        """The (key, name) settings of a stored config that stand for the user's code."""
        return [
            (key, text)
            for key, text in texts_in(config)
            if text in self.record or (is_code_key(key) and not is_library(text) and self._candidates(text))
        ]

    def describe(self, code: UserCode) -> Iterator[str]:
        """A line for each file or module named, which says whether it is the checkpoint's."""
        record = {home_of(name): files for name, files in self.record.items()}
        for home, sources in code.sources.items():
            if home not in record:
                remark = "; the checkpoint has no digest of it"
            elif {file["sha256"] for file in record[home]} <= {_digest(each.text) for each in sources}:
                remark = ""
            else:
                remark = "; this is not the code that the checkpoint was trained with"
            helpers = ", ".join(source.module for source in sources[1:])
            yield f"Running {sources[0].path}{helpers and f' (with {helpers})'}{remark}"

    def log(self, code: UserCode) -> None:
        for line in self.describe(code):
            logging.getLogger(__name__).log(logging.INFO if self.record else logging.WARNING, line)

    def _folders(self) -> list[Path]:
        """A project that was moved or copied whole lies above its checkpoint."""
        return [*self.checkpoint.resolve().parents, Path.cwd()]

    def _unchanged(self, file: Mapping[str, str], key: str, name: str) -> Source:
        module, parts = file["module"], PurePosixPath(file["path"]).parts
        shortest = module.count(".") + 1 + (parts[-1] == "__init__.py")
        tails = [Path(*parts[start:]) for start in range(1, len(parts) - shortest + 1)]
        *above, here = ([folder / tail for tail in tails] for folder in self._folders())
        places = [*(path for paths in above for path in paths), Path(file["path"]), *here]
        places += filter(None, [locate(module) if module else None])
        # A place that the user may not read is no candidate, and no reason to stop.
        texts = {path: text for path in places if (text := _text_of(path)) is not None}
        for path, text in texts.items():
            if _digest(text) == file["sha256"]:
                return Source(module, path, text)
        nearest = next((path for path in texts if path not in here or path == Path(file["path"])), None)
        if nearest:
            problem = f"{nearest} has changed since {self.checkpoint} was trained"
        else:
            problem = f"{self.checkpoint} was trained with {file['path']}, which is missing"
        raise InputError(f"{problem}. Put it back, or {_advice(key, name)}")

    def _candidates(self, name: str) -> list[tuple[Source, ...]]:
        found = (UserCode.find([name], folder).sources for folder in self._folders())
        return [sources for each in found for home, sources in each.items() if home != "__main__"]

    def _only_candidate(self, key: str, name: str) -> tuple[Source, ...]:
        """Format 1 has no digests, so nothing can choose between two different files."""
        first, *others = self._candidates(name) or [()]
        for other in others:
            if [source.text for source in other] != [source.text for source in first]:
                raise InputError(
                    f"{self.checkpoint} does not say whether it was trained with {first[0].path} or "
                    f"{other[0].path}; {_advice(key, name)}"
                )
        return first


def _advice(key: str, name: str) -> str:
    flag = f"--{key.removesuffix('.class_path')}={name}"
    keyword = f", or {key.removeprefix('model.')}={name!r} in load_from_checkpoint" * (key in MODEL_CODE_KEYS)
    return f"name the code to run, as the current folder sees it: {flag}{keyword}"


def _text_of(path: Path) -> bytes | None:
    try:
        return path.read_bytes() if path.is_file() else None
    except OSError:
        return None


def _digest(text: bytes) -> str:
    # Git changes the line ends between systems.
    return hashlib.sha256(text.replace(b"\r\n", b"\n")).hexdigest()
