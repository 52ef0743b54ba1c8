"""The CSV of predictions: every input row in its place, with a value or a reason."""

from __future__ import annotations

import csv
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from tqdm import tqdm

from datamodules.cells import is_number
from datamodules.reader import Row, TableReader
from qgnn.errors import InputError
from qgnn.files import atomic_write
from qgnn.spreadsheet import without_formulas

_ADDED_COLUMNS = ("prediction", "reason")
_CHUNK = 512


def write_predictions(
    reader: TableReader,
    parse: Callable[[Row], Any],
    predict: Callable[[list[Any]], list[float | str]],
    out: Path,
) -> tuple[int, int]:
    """Streams the reader's rows to ``out`` and returns the numbers predicted and refused."""
    if out.exists() and out.samefile(reader.path):
        raise InputError(f"the predictions would overwrite their input, {out}; choose another file")
    width, predicted, refused = len(reader.columns), 0, 0
    rows = reader.rows()
    with _replacing(out) as file, tqdm(desc="Predicting", unit=" rows", delay=2, disable=None) as progress:
        writer = csv.writer(file)
        writer.writerow([*map(as_text, _renamed(reader.columns)), *_ADDED_COLUMNS])
        while chunk := list(islice(rows, _CHUNK)):
            for row, result in zip(chunk, _results(reader, chunk, parse, predict), strict=True):
                cells = [*map(as_text, row.cells[:width]), *[""] * (width - len(row.cells))]
                if isinstance(result, str):
                    writer.writerow([*cells, "", as_text(result)])
                    refused += 1
                else:
                    writer.writerow([*cells, result, ""])
                    predicted += 1
            progress.update(len(chunk))
        if not predicted + refused:
            raise InputError(f"{reader.path} has a header but no rows")
    return predicted, refused


def as_text(cell: str) -> str:
    """The cell, with an apostrophe wherever a spreadsheet would start a formula."""
    return cell if is_number(cell) else without_formulas(cell)


def _results(
    reader: TableReader,
    rows: list[Row],
    parse: Callable[[Row], Any],
    predict: Callable[[list[Any]], list[float | str]],
) -> list[float | str]:
    results: dict[int, float | str] = {}
    inputs = {}
    for row in rows:
        try:
            reader.check(row)
            inputs[row.number] = parse(row)
        except InputError as error:
            results[row.number] = str(error)
    for number, result in zip(inputs, predict(list(inputs.values())) if inputs else [], strict=True):
        usable = isinstance(result, str) or math.isfinite(result)
        results[number] = result if usable else "the model's output is not finite"
    return [results[row.number] for row in rows]


def _renamed(columns: list[str]) -> Iterator[str]:
    """The input's column names, kept apart from the ones that are added."""
    for name in columns:
        if name in _ADDED_COLUMNS:
            while name in columns:
                name = f"input_{name}"
        yield name


@contextmanager
def _replacing(out: Path) -> Iterator[TextIO]:
    """A file that becomes ``out`` only once it is complete."""
    if out.exists() and not out.is_file():
        raise InputError(f"cannot write the predictions to {out}: it is not a file")
    try:
        with atomic_write(out) as draft, draft.open("w", encoding="utf-8", newline="") as file:
            yield file
    except OSError as error:
        raise InputError(f"cannot write the predictions to {out}: {error.strerror}") from None
