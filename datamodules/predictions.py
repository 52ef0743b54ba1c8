"""Predicting rows that are in memory. They are read as the cells of a file would be."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from datamodules.file_source import FileSource
from datamodules.predictor import Predictor
from datamodules.records import Record, packed, valid_rows
from datamodules.table import TableFile
from qgnn.data import Molecules
from qgnn.data.samples import model_inputs
from qgnn.errors import InputError
from qgnn.reading.reader import FileFormat, Row, TableReader, listed

logger = logging.getLogger(__name__)
_FILE_ENDINGS = (".csv", ".tsv", ".txt", ".smi", ".gz", ".xlsx", ".parquet")


def predict_rows(model: Any, rows: Any) -> pd.DataFrame:
    """``qgnn.predict``, which describes the rows and the result."""
    predictor = Predictor(model)
    frame, parse, cells = _read(predictor, rows)
    results = [result for _, result in predictor.results(parse, cells)]
    for label, result in zip(frame.index, results, strict=True):
        if result.reason:
            raise InputError(f"row {label}: {result.reason}")
    labelled = zip(frame.index, results, strict=True)
    if outside := [(label, result.outside_range) for label, result in labelled if result.outside_range]:
        logger.warning(
            "Rows beyond the training range: %d. The first is row %s (%s)", len(outside), *outside[0]
        )
    predicted = pd.DataFrame([result.values for result in results], frame.index, predictor.outputs)
    if classes := getattr(predictor.task, "classes", ()):
        predicted["prediction"] = predicted["prediction"].map(_as_pandas_reads(classes))
    if predictor.columns.salts == "largest":
        predicted["smiles_used"] = [result.smiles_used for result in results]
    return predicted


def model_inputs_of(model: Any, rows: Any) -> torch.Tensor | Molecules:
    """What ``predict_rows`` gives the model for these rows: scaled (rows, features) values, or molecules."""
    predictor = Predictor(model)
    frame, parse, cells = _read(predictor, rows)
    records = valid_rows(zip((f"row {label}" for label in frame.index), cells, strict=True), parse)
    if not records:
        raise InputError("the input has no rows")
    return model_inputs(packed(records, predictor.scaling), predictor.scaling)


def _read(predictor: Predictor, rows: Any) -> tuple[pd.DataFrame, Callable[[Row], Record], list[Row]]:
    source: FileSource = TableFile()
    as_text: Callable[[Any], str] = str
    if molecules := predictor.input_kind == "molecules":
        from datamodules.smiles import SmilesFile, as_smiles  # a table does not wait for RDKit

        source, as_text = SmilesFile(), as_smiles
    names = source.input_columns(predictor.columns)
    frame = _as_frame(rows, names, molecules)
    reader = _FrameReader(frame, names, as_text)
    columns = predictor.columns._replace(features=tuple(names or reader.columns))
    return frame, source.input_parser(reader, columns), list(reader.rows())


def _as_frame(rows: Any, names: Sequence[str], molecules: bool) -> pd.DataFrame:
    # A lone word may be a category or SMILES, but none of those ends as a table's file does.
    if isinstance(rows, Path) or (isinstance(rows, str) and rows.lower().endswith(_FILE_ENDINGS)):
        raise InputError(
            f"this takes rows, not a path such as {rows}; read it first, as with pandas.read_csv"
        )
    if isinstance(rows, pd.DataFrame):
        return rows.set_axis(names, axis=1) if molecules and rows.shape[1] == 1 else rows
    if isinstance(rows, pd.Series):
        if molecules or len(names) == 1:
            return rows.to_frame(names[0]) if names[0] not in rows.index else rows.to_frame().T
        rows = rows.to_dict()
    if isinstance(rows, Mapping):
        return pd.DataFrame(rows if all(np.ndim(value) == 1 for value in rows.values()) else [rows])
    rows = rows.tolist() if hasattr(rows, "tolist") else rows
    if isinstance(rows, Sequence) and len(rows) and all(isinstance(row, Mapping) for row in rows):
        return pd.DataFrame(rows)
    cells = np.array(rows, object, ndmin=1)
    if cells.ndim == 1 and not any(np.ndim(cell) for cell in cells):
        cells = cells[:, None] if len(names) == 1 or not len(cells) else cells[None]
    if not len(cells):
        return pd.DataFrame(columns=list(names))
    if cells.ndim != 2 or len(names) not in (0, cells.shape[1]):
        got = f"shape {cells.shape}" if cells.ndim > 1 else "rows of different lengths"
        raise InputError(f"each row must hold a value for {listed(names) or 'each feature'}; got {got}")
    return pd.DataFrame(cells, columns=list(names) or None)


class _FrameReader(TableReader):
    def __init__(self, frame: pd.DataFrame, required: Sequence[str], as_text: Callable[[Any], str]) -> None:
        super().__init__(Path("the input"), required, FileFormat(decimal="."), list(map(str, frame.columns)))
        self._cells = frame.astype(object).where(frame.notna(), "").to_numpy()
        self._as_text = as_text

    def rows(self) -> Iterator[Row]:
        return (Row(number, list(map(self._as_text, cells))) for number, cells in enumerate(self._cells))


def _as_pandas_reads(classes: Sequence[str]) -> dict[str, Any]:
    """Numbers and truth values as such, so that predictions compare equal to a DataFrame's labels."""
    if {label.lower() for label in classes} == {"false", "true"}:
        return {label: label.lower() == "true" for label in classes}
    numbers = pd.to_numeric(pd.Series(classes), errors="coerce")
    return dict(zip(classes, numbers if numbers.notna().all() else classes, strict=True))
