"""The finished runs of a folder, each under the hash of everything that determines it."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from qgnn.errors import InputError

FORMAT = 1
CONFIG, SUMMARY, CHECKPOINT, EVENTS = "config.json", "summary.json", "model.ckpt", "events.out.tfevents.run"
_LOCK_PATIENCE = 2  # seconds: the workers of a killed sweep hold its lock for a moment longer


class RunStore:
    """``root/runs/ID`` appears whole, by a rename, or not at all."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._staging = root / "runs" / ".staging"

    def folder(self, run_id: str) -> Path:
        return self.root / "runs" / run_id

    def summary(self, run_id: str) -> dict[str, Any] | None:
        """None if the run has not finished, or if a power cut left it unreadable."""
        try:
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
                    for name, content in contents.items():
                        (self._staging / run_id / name).write_bytes(content)
                for run_id in runs:
                    shutil.rmtree(self.folder(run_id), ignore_errors=True)
                    (self._staging / run_id).rename(self.folder(run_id))
            finally:
                shutil.rmtree(self._staging, ignore_errors=True)


def replace_file(path: Path, text: str) -> None:
    """Readers see the old text or the new, never a part."""
    draft = path.with_name(f".{path.name}.draft")
    with writing_to(path.parent):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_text(text, encoding="utf-8", newline="")
            os.replace(draft, path)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"cannot write to {folder}: {error.strerror or error}. "
            "Finished runs are kept, and the same command goes on from them."
        ) from error
