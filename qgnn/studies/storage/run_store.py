"""The finished runs of a folder, each under the hash of everything that determines it."""

from __future__ import annotations

import json
import shutil
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from qgnn.checksums import is_whole_zip
from qgnn.errors import InputError
from qgnn.files import atomic_write
from qgnn.studies.storage.ownership import claim

FORMAT = 1
CONFIG, SUMMARY, CHECKPOINT, EVENTS = "config.json", "summary.json", "model.ckpt", "events.out.tfevents.run"
CHECKSUMS = "checksums.json"
_LOCK_PATIENCE = 2  # seconds: the workers of a killed sweep hold its lock for a moment longer


class RunStore:
    """``root/runs/ID`` appears whole, by a rename, or not at all."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._staging = root / "runs" / ".staging"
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

    def config(self, run_id: str) -> dict[str, Any]:
        return json.loads((self.folder(run_id) / CONFIG).read_bytes())

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The right to write. The system takes it back however this process ends."""
        lock = FileLock(self.root / ".lock")
        with writing_to(self.root):
            self.root.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire(timeout=_LOCK_PATIENCE)
            except Timeout:
                raise InputError(f"another sweep is writing to {self.root}; wait, or change --out") from None
        try:
            yield
        finally:
            lock.release()

    def add(self, runs: Mapping[str, Mapping[str, bytes]]) -> None:
        """Store the files of each run of a stack. A full disk leaves none of them."""
        shutil.rmtree(self._staging, ignore_errors=True)
        with writing_to(self.root):
            try:
                for run_id, contents in runs.items():
                    (self._staging / run_id).mkdir(parents=True)
                    for name, content in {**contents, CHECKSUMS: _checksums(contents)}.items():
                        (self._staging / run_id / name).write_bytes(content)
                for run_id in runs:
                    _move_in(self._staging / run_id, self.folder(run_id))
            finally:
                shutil.rmtree(self._staging, ignore_errors=True)


def _checksums(contents: Mapping[str, bytes]) -> bytes:
    """Of the files that make a run. Its curves may be deleted."""
    names = [name for name in (CONFIG, SUMMARY, CHECKPOINT) if name in contents]
    return json.dumps({name: zlib.crc32(contents[name]) for name in names}).encode()


def _is_whole(folder: Path) -> bool:
    if (folder / CHECKSUMS).exists():
        names = (name for name in (CONFIG, SUMMARY, CHECKPOINT) if (folder / name).exists())
        return (
            _checksums({name: (folder / name).read_bytes() for name in names})
            == (folder / CHECKSUMS).read_bytes()
        )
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


def replace_file(path: Path, content: str | bytes, study: Path | None = None) -> None:
    """Whole or not at all, and never over a user's file. ``study`` is the top folder, if not the file's."""
    content = content.encode() if isinstance(content, str) else content
    with writing_to(path.parent):
        claim(study or path.parent, path, content)
        with atomic_write(path) as draft:
            draft.write_bytes(content)


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"cannot write to {folder}: {error.strerror or error}. "
            "Finished runs are kept, and the same command goes on from them."
        ) from error
