"""Predicting a user's file. In the CSV every input row keeps its place, with a value or a reason."""

import csv
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import compress, islice
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np
import torch
from tqdm import tqdm

from datamodules.assembled import AssembledDataModule
from datamodules.file_source import FileSource, RowParser
from datamodules.records import packed
from qgnn.data import Batches, Samples, declared_task, take
from qgnn.data.samples import model_inputs
from qgnn.errors import InputError
from qgnn.files import atomic_write
from qgnn.reading.cells import is_number
from qgnn.reading.reader import Row, TableReader
from qgnn.spreadsheet import without_formulas
from qgnn.tasks import Regression

_KINDS = {"table": "a table of numbers", "molecules": "molecules"}
_CHUNK = 512

logger = logging.getLogger(__name__)


class _Result(NamedTuple):
    """The columns that are added to a row. Molecules have no ``outside_range``."""

    prediction: Any = None
    reason: str = ""
    outside_range: str = ""


class FileDataModule(AssembledDataModule):
    """A datamodule over a user's file, which can also be one to predict."""

    _source: FileSource

    def predict_dataloader(self) -> Batches:
        """The test split or, without a ``target``, every row of ``path``, with NaN as targets."""
        if self._source.target:
            return super().predict_dataloader()
        self.follow_trainer()
        if (history := self._following[0]) is None:
            raise InputError("the model has not been trained, so its columns and their scaling are unknown")
        scaling = history.scaling
        inputs = self._source.unlabelled(scaling.features if scaling else ())
        return Batches(Samples.scaled(packed(inputs), np.full(len(inputs), np.nan), scaling))

    def write_predictions(self, model: Any, out: Path) -> tuple[int, int]:
        """Copies the rows of ``path`` to the CSV ``out``, each with its prediction or the reason for none.

        Returns:
            The numbers of rows predicted and refused.
        """
        if model.input_kind != self._source.input_kind:
            raise InputError(
                f"the model was trained on {_KINDS[model.input_kind]}, "
                f"but {type(self).__name__} reads {_KINDS[self._source.input_kind]}"
            )
        was_training = model.training
        try:
            model.eval()
            counts = _write(self._source, model, Path(out))
        finally:
            model.train(was_training)
        if counts["outside"]:
            logger.warning(
                "Rows beyond the training range: %d. See the column outside_range", counts["outside"]
            )
        return counts["predicted"], counts["refused"]


def _write(source: FileSource, model: Any, out: Path) -> Counter[str]:
    features = model.scaling.features if model.scaling else []
    reader = source.open(source.files()[0], features)
    if out.exists() and out.samefile(reader.path):
        raise InputError(f"the predictions would overwrite their input, {out}; choose another file")
    parse = source.row_parser(reader, source.choose_features(reader, features), [])
    added = _Result._fields[: 2 if source.input_kind == "molecules" else 3]
    width, counts, rows = len(reader.columns), Counter[str](), reader.rows()
    with _replacing(out) as file, tqdm(desc="Predicting", unit=" rows", delay=2, disable=None) as progress:
        writer = csv.writer(file)
        writer.writerow([*map(as_text, _renamed(reader.columns, added)), *added])
        while chunk := list(islice(rows, _CHUNK)):
            for row, result in zip(chunk, _results(model, reader, parse, chunk), strict=True):
                cells = [*map(as_text, row.cells[:width]), *[""] * (width - len(row.cells))]
                own = [as_text(cell) if cell and isinstance(cell, str) else cell for cell in result]
                writer.writerow([*cells, *own[: len(added)]])
                counts["refused" if result.reason else "predicted"] += 1
                counts["outside"] += bool(result.outside_range)
            progress.update(len(chunk))
        if not counts:
            raise InputError(f"{reader.path} has a header but no rows")
    return counts


def as_text(cell: str) -> str:
    """The cell, with an apostrophe wherever a spreadsheet would start a formula."""
    return cell if is_number(cell) else without_formulas(cell)


def _results(model: Any, reader: TableReader, parse: RowParser, rows: list[Row]) -> list[_Result]:
    results, inputs = {}, {}
    for row in rows:
        try:
            inputs[row.number] = parse(row)[0]
        except InputError as error:
            results[row.number] = _Result(reason=str(error))
    if inputs:
        results.update(zip(inputs, _predicted(model, list(inputs.values())), strict=True))
    return [results[row.number] for row in rows]


@torch.no_grad()
def _predicted(model: Any, values: list[Any]) -> list[_Result]:
    inputs, scaling = model_inputs(packed(values), model.scaling), model.scaling
    problems = model.problems(inputs) if model.input_kind == "molecules" else [None] * len(values)
    results = [_Result(reason=problem or "the model's output is not finite") for problem in problems]
    usable = np.flatnonzero([problem is None for problem in problems])
    if not len(usable):
        return results
    outputs = model(take(inputs, usable)).double().numpy(force=True).reshape(len(usable), -1)
    outputs = scaling.unscale_targets(outputs) if scaling else outputs
    predictions = (declared_task(model) or Regression()).decode(outputs).tolist()
    features = scaling.features if scaling else []
    for row, prediction in compress(zip(usable, predictions, strict=True), np.isfinite(outputs).all(axis=1)):
        beyond = compress(features, scaling.outside(values[row])) if features else ()
        results[row] = _Result(prediction, "", ", ".join(beyond))
    return results


def _renamed(columns: list[str], added: Sequence[str]) -> Iterator[str]:
    """The input's column names, kept apart from the ones that are added."""
    for name in columns:
        if name in added:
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
