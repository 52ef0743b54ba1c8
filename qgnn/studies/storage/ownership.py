"""Which files in a study's folder qgnn wrote, and so may replace. One that the user has edited is theirs."""

import csv
import hashlib
import io
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from numbers import Real
from pathlib import Path

import yaml

from qgnn.errors import InputError
from qgnn.files import atomic_write
from qgnn.spreadsheet import without_formulas

LEDGER = ".written-by-qgnn"
_MANIFEST_START = b'{"format": 1, "store": '
# qgnn 0.1.0 kept no ledger, so its files are known by how they start.
_PAGE = rb"<!doctype html>.{0,200}content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'\">"
_STARTS = {
    "report.html": _PAGE,
    "tune.html": _PAGE,
    "results.csv": rb"([^\n]*,)?run\n([^\n]*[0-9a-f]{20}\n)*\Z",
    "failures.txt": rb"(?>(the run|(\S+ )?[\w.]+=[^\n]*): [^\n]*\n)+\Z",
    "claims.md": rb".*\n\| Exhibit \| The paper's claim \| Rule \| Measured \| Verdict \|\n",
    "times.json": rb'\{\s*"format": 1,\s*"commands": ',
    "tune.json": rb'\{\s*"format": 1,\s*"setting": ',
}
_PNG_RESOLUTION = b"pHYs" + (6693).to_bytes(4) * 2  # 170 dpi, in pixels a metre


def check_ours(folder: Path, names: Iterable[str]) -> None:
    """Refuse if any of these paths under the folder holds something of the user's."""
    for name in names:
        path = folder / name
        if path.exists() and not (path.is_file() and _is_ours(path, _digests(folder, name))):
            raise InputError(
                f"{path} was not written by a sweep or another study, or has been edited since; "
                "move it, or use another folder"
            )


def replace_file(path: Path, content: str | bytes, study: Path | None = None) -> None:
    """Whole or not at all, and never over a user's file. ``study`` is the top folder, if not the file's."""
    content, folder = content.encode() if isinstance(content, str) else content, study or path.parent
    name = path.relative_to(folder).as_posix()
    with writing_to(path.parent):
        check_ours(folder, [name])
        # The ledger only grows, and is written first, so the file is ours whether or not it is replaced.
        versions = [content, path.read_bytes()] if path.exists() else [content]
        new = set(map(_digest, versions)) - _digests(folder, name)
        with atomic_write(path) as draft, open(folder / LEDGER, "ab") as ledger:
            ledger.write("".join(f"\n{digest} {name}" for digest in new).encode())
            draft.write_bytes(content)


def replace_table(path: Path, rows: Iterable[Iterable[object]]) -> None:
    """As ``replace_file``, for a CSV file in which text stays text."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in rows)
    replace_file(path, text.getvalue())


def remove_ours(folder: Path, names: Iterable[str]) -> None:
    """Remove those of these paths under the folder that are as qgnn wrote them."""
    with writing_to(folder):
        for name in names:
            if (path := folder / name).is_file() and _digest(path.read_bytes()) in _digests(folder, name):
                path.unlink()


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"cannot write to {folder}: {error.strerror or error}. "
            "Finished runs are kept, and the same command goes on from them."
        ) from error


def _cell(value: object) -> object:
    if value is None or isinstance(value, Real):
        return value
    text = json.dumps(value, default=str) if isinstance(value, list | tuple | dict) else str(value)
    return without_formulas(text)


def _digests(folder: Path, name: str) -> set[str]:
    """Of the versions of a file that qgnn has written."""
    lines = (folder / LEDGER).read_text("utf-8", "replace").splitlines() if (folder / LEDGER).exists() else []
    return {line.partition(" ")[0] for line in lines if line.partition(" ")[2] == name}


def _is_ours(path: Path, digests: set[str]) -> bool:
    content = path.read_bytes()
    if path.name == "sweep.json":
        # A damaged manifest must not stand in the way of the sweep that rewrites it.
        return _MANIFEST_START.startswith(content[: len(_MANIFEST_START)].rstrip(b"\0"))
    return _digest(content) in digests if digests else _is_from_first_release(path, content)


def _is_from_first_release(path: Path, content: bytes) -> bool:
    if path.suffix in (".png", ".pdf"):
        return _is_figure(path)
    if path.name == "tuned.ckpt":
        return any(content == run.read_bytes() for run in path.parent.glob("runs/*/model.ckpt"))
    if path.name == "tuned.yaml":
        return _is_a_runs_config(path.parent, content)
    if path.name in ("results.csv", "failures.txt") and not path.with_name("sweep.json").exists():
        return False
    return path.name in _STARTS and bool(re.match(_STARTS[path.name], content.lstrip(), re.DOTALL))


def _is_figure(path: Path) -> bool:
    """Ours come in pairs: a PNG at our resolution, and a PDF without the date that Matplotlib adds."""
    twins = [path.with_suffix(suffix) for suffix in (".png", ".pdf")]
    png, pdf = (twin.read_bytes() if twin.is_file() else b"" for twin in twins)
    return _PNG_RESOLUTION in png and b"Matplotlib" in pdf and b"/CreationDate" not in pdf


def _is_a_runs_config(folder: Path, content: bytes) -> bool:
    with suppress(yaml.YAMLError, TypeError, ValueError):
        config = yaml.safe_load(content)
        if content == yaml.safe_dump(config, sort_keys=False, allow_unicode=True).encode():
            stored = json.dumps(config).encode()
            return any(stored == run.read_bytes() for run in folder.glob("runs/*/config.json"))
    return False


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
