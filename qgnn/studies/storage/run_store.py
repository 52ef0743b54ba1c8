"""The finished runs of a folder, each under the hash of everything that determines it."""

import json
import shutil
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from qgnn.errors import InputError
from qgnn.files import is_whole_zip
from qgnn.studies.storage.ownership import writing_to

FORMAT = 1
CONFIG, SUMMARY, CHECKPOINT, EVENTS = "config.json", "summary.json", "model.ckpt", "events.out.tfevents.run"
CHECKSUMS = "checksums.json"
_CHECKED = (CONFIG, SUMMARY, CHECKPOINT)  # the curves may be deleted
_LOCK_PATIENCE = 2  # seconds: the workers of a killed sweep hold its lock for a moment longer


class RunStore:
    """``root/runs/ID`` appears whole, by a rename, or not at all."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._staging = root / "runs" / ".staging"
        self._lock = FileLock(root / ".lock")  # it counts how often it is taken
        self._finished: set[str] = set()

    def folder(self, run_id: str) -> Path:
        return self.root / "runs" / run_id

    def summary(self, run_id: str) -> dict[str, Any] | None:
        """None if the run has not finished, or if its config, summary or checkpoint is damaged."""
        try:
            if run_id not in self._finished and not _is_whole(self.folder(run_id)):
                return None
            self._finished.add(run_id)
            return json.loads((self.folder(run_id) / SUMMARY).read_bytes())
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return None

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The right to write. The system takes it back however this process ends."""
        with writing_to(self.root):
            self.root.mkdir(parents=True, exist_ok=True)
            try:
                held = self._lock.acquire(timeout=_LOCK_PATIENCE)
            except Timeout:
                raise InputError(f"another sweep is writing to {self.root}; wait, or change --out") from None
        with held:
            yield

    def add(self, run_ids: Sequence[str], files: Sequence[Mapping[str, bytes]]) -> None:
        """Store the files of each run of a stack. A full disk leaves none of them."""
        shutil.rmtree(self._staging, ignore_errors=True)
        with writing_to(self.root):
            try:
                for run_id, contents in zip(run_ids, files, strict=True):
                    (self._staging / run_id).mkdir(parents=True)
                    for name, content in {**contents, CHECKSUMS: _checksums(contents)}.items():
                        (self._staging / run_id / name).write_bytes(content)
                for run_id in run_ids:
                    _move_in(self._staging / run_id, self.folder(run_id))
            finally:
                shutil.rmtree(self._staging, ignore_errors=True)


def read_versioned(path: Path, key: str, remedy: str) -> dict[str, Any] | None:
    """A study's JSON file, which must be of this format and have ``key``. None if there is no such file."""
    try:
        content = json.loads(path.read_bytes())
        if content["format"] != FORMAT:
            raise ValueError(f"it has format {content['format']}, and this qgnn reads format {FORMAT}")
        return content | {key: list(content[key])}
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"cannot read {path} ({error}); {remedy}") from error


def _checksums(contents: Mapping[str, bytes]) -> bytes:
    return json.dumps({name: zlib.crc32(contents[name]) for name in _CHECKED if name in contents}).encode()


def _is_whole(folder: Path) -> bool:
    if (folder / CHECKSUMS).exists():
        contents = {name: (folder / name).read_bytes() for name in _CHECKED if (folder / name).exists()}
        return _checksums(contents) == (folder / CHECKSUMS).read_bytes()
    # qgnn 0.1.0 wrote no checksums.
    config, summary = (json.loads((folder / name).read_bytes()) for name in (CONFIG, SUMMARY))
    match config, summary:
        case {"model": {"class_path": _}, "trainer": _}, {"format": _, "history": _}:
            return is_whole_zip((folder / CHECKPOINT).read_bytes())
    return False


def _move_in(staged: Path, folder: Path) -> None:
    """Over a damaged run file by file, since the user may keep files there too."""
    if not folder.exists():
        staged.rename(folder)
        return
    # The checksums go first, so that a mix of old and new files fails them.
    for file in sorted(staged.iterdir(), key=lambda file: file.name != CHECKSUMS):
        file.replace(folder / file.name)
