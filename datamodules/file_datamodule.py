"""Predicting a user's file. In the CSV every input row keeps its place, with a value or a reason."""

import csv
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from datamodules.assembled import AssembledDataModule
from datamodules.file_source import FileSource
from datamodules.predictor import Predictor
from datamodules.records import Columns, packed
from qgnn.data import Batches, Samples
from qgnn.errors import InputError
from qgnn.files import atomic_write
from qgnn.processes import Bar
from qgnn.reading.cells import is_number
from qgnn.spreadsheet import without_formulas

_KINDS = {"table": "a table", "molecules": "molecules"}

logger = logging.getLogger(__name__)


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
        records, scaling = self._source.unlabelled(Columns.to_predict(history)), history.scaling
        blanks = np.full((len(records), *np.shape(scaling.target_low if scaling else 0)), np.nan)
        return Batches(Samples.scaled(packed(records, scaling), blanks, scaling))

    def write_predictions(self, model: Any, out: Path) -> tuple[int, int]:
        """Copies the rows of ``path`` to the CSV ``out``, each with its prediction or the reason for none.

        Returns:
            The numbers of rows predicted and refused.
        """
        predictor = Predictor(model)
        if predictor.input_kind != self._source.input_kind:
            raise InputError(
                f"the model was trained on {_KINDS[predictor.input_kind]}, "
                f"but {type(self).__name__} reads {_KINDS[self._source.input_kind]}"
            )
        counts = _write(self._source, predictor, Path(out))
        if counts["outside"]:
            logger.warning(
                "Rows beyond the training range: %d. See the column outside_range", counts["outside"]
            )
        return counts["predicted"], counts["refused"]


def _write(source: FileSource, predictor: Predictor, out: Path) -> Counter[str]:
    reader = source.open(source.files()[0], predictor.columns)
    if out.exists() and out.samefile(reader.path):
        raise InputError(f"the predictions would overwrite their input, {out}; choose another file")
    columns = source.choose_inputs(reader, predictor.columns)
    parse = source.input_parser(reader, columns)
    remarks = ["reason"] + ["outside_range"] * predictor.knows_range
    remarks += ["smiles_used"] * (columns.salts == "largest")
    added = [*predictor.outputs, *remarks]
    width, counts = len(reader.columns), Counter[str]()
    with (
        _replacing(out) as file,
        closing(predictor.results(parse, reader.rows())) as results,
        Bar(results, "Predicting", unit=" rows", delay=2, disable=None) as progress,
    ):
        writer = csv.writer(file)
        writer.writerow(map(as_text, [*_renamed(reader.columns, added), *added]))
        for row, result in progress:
            cells = [*map(as_text, row.cells[:width]), *[""] * (width - len(row.cells))]
            values = [
                *(result.values or [""] * len(predictor.outputs)),
                *(getattr(result, name) for name in remarks),
            ]
            own = [as_text(cell) if cell and isinstance(cell, str) else cell for cell in values]
            writer.writerow([*cells, *own])
            counts["refused" if result.reason else "predicted"] += 1
            counts["outside"] += bool(result.outside_range)
        if not counts:
            raise InputError(f"{reader.path} has a header but no rows")
    return counts


def as_text(cell: str) -> str:
    """The cell, with an apostrophe wherever a spreadsheet would start a formula."""
    return cell if is_number(cell) else without_formulas(cell)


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
