"""Selecting molecules of one size from PCQM4Mv2's 3.7 million rows, once for each file."""

import csv
import gzip
import json
import math
import os
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import rdkit
from tqdm import tqdm

from datamodules.selection import Screen, Selection, heavy_atoms_in
from qgnn.errors import InputError
from qgnn.files import atomic_write, file_digest

_CACHE_FORMAT = 1
_HEADER = ["idx", "smiles", "homolumogap"]


def cached_selection(table: Path, heavy_atoms: int | None) -> Selection:
    """The selection, from the user's cache folder if a file with these contents has been read before."""
    digest = file_digest(table)
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "qgnn")
    entry = folder / f"pcqm4mv2-v{_CACHE_FORMAT}-{digest[:32]}-rdkit{rdkit.__version__}-{heavy_atoms}.json"
    with suppress(OSError, ValueError, TypeError):
        return Selection(**json.loads(entry.read_text("utf-8")))
    selection = _select(table, heavy_atoms)
    # A cache that cannot be written only costs time.
    with suppress(OSError), atomic_write(entry) as draft:
        draft.write_text(json.dumps(selection._asdict()), "utf-8")
    return selection


def _select(table: Path, heavy_atoms: int | None) -> Selection:
    kept, gaps, left_out, screen = [], [], Counter[str](), Screen()
    for smiles, gap in tqdm(_rows(table), "Selecting from PCQM4Mv2", unit=" rows", delay=2, disable=None):
        if not math.isfinite(gap):
            left_out["unlabelled"] += 1
        elif heavy_atoms is not None and heavy_atoms_in(smiles) != heavy_atoms:
            left_out["other sizes"] += 1
        elif cause := screen.objection(smiles):
            left_out[cause] += 1
        else:
            kept.append(smiles)
            gaps.append(gap)
    return Selection(kept, gaps, dict(left_out))


def _rows(table: Path) -> Iterator[tuple[str, float]]:
    try:
        with gzip.open(table, "rt", encoding="utf-8", newline="") as file:
            reader = csv.reader(file)
            if (header := next(reader, [])) != _HEADER:
                raise ValueError(f"its columns are {header[:10]}, not {_HEADER}")
            for _, smiles, gap in filter(None, reader):
                yield smiles, float(gap or "nan")
    except (OSError, EOFError, ValueError, csv.Error, zlib.error) as error:
        raise InputError(f"{table} is damaged or is not OGB's table ({error}). Replace it") from None
