"""Whole files: writing one whole or not at all, its digest, and telling whether a checkpoint is whole."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

from qgnn.errors import InputError

ZIP_SIGNATURE = b"PK\x03\x04"


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Gives a draft to write, which replaces ``path`` if the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # A folder of its own gives the draft the usual permissions, which a temporary file would not have.
    with TemporaryDirectory(prefix=".draft-", dir=path.parent) as folder:
        draft = Path(folder, path.name)
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.replace(path)


def file_digest(path: Path) -> str:
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


def is_whole_zip(content: bytes) -> bool:
    """A checkpoint is a zip file, whose checksums torch writes and never reads."""
    try:
        return ZipFile(BytesIO(content)).testzip() is None
    except Exception:  # zipfile raises whatever the damaged bytes happen to provoke
        return False
