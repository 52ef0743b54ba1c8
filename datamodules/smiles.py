"""A user's file of SMILES."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from rdkit import Chem

from datamodules.assembled import MinMax
from datamodules.compounds import Compounds, report_stripped
from datamodules.featurisation import Graph
from datamodules.file_datamodule import FileDataModule
from datamodules.file_source import FileSource, RowParser
from datamodules.fraction_split import FractionSplit
from datamodules.records import Columns, Contents
from qgnn.reading.reader import FileFormat, Row, TableReader


class SmilesDataModule(FileDataModule):
    """Molecules and a target from a CSV, TSV, SMI or SD file. No molecule is in two splits.

    A batch is a PyG ``Batch`` of ``featurize`` graphs, with (molecules,) targets as ``y``.

    Args:
        path: the file.
        target: the column to predict, or a list of several.
        smiles_column: the column of SMILES.
        test_path: a file of test rows, which replaces test_fraction.
        val_fraction: the share of the molecules held out for validation.
        test_fraction: the share of the molecules held out for testing.
        split_seed: seeds the split.
        n_train: keeps only this many of the training rows. Smaller sets are nested in larger ones.
        batch_size: None for full-batch training.
        max_atoms: the most heavy atoms in a labelled molecule. None for no limit.
        scale_target: maps the training targets to [-1, 1], so that any unit trains alike.
        drop_invalid: drops and counts bad rows instead of stopping at the first.
        delimiter: None to find a comma, semicolon, tab or bar in the header.
        decimal: the decimal mark. None to take it from the numbers.
        encoding: the text encoding of the files.
        group: a column of labels, such as a patient or a batch. Rows with one label share a split and a fold.
        task: the name of a ``qgnn.tasks.Task``. None for a trained model's own, or else classification if
            the target holds words and regression if it holds numbers.
        split: "random", or "scaffold" to keep molecules of one Bemis-Murcko scaffold in one split and fold.
        salts: for a salt or a mixture, "refuse" it, keep its "largest" fragment, or keep it "whole".
            None to refuse it. A trained model keeps its own way.
    """

    def __init__(
        self,
        path: str | None = None,
        target: str | list[str] | None = None,
        smiles_column: str = "smiles",
        test_path: str | None = None,
        val_fraction: float = 0.0,
        test_fraction: float = 0.2,
        split_seed: int = 0,
        n_train: int | None = None,
        batch_size: int | None = 16,
        max_atoms: int | None = None,
        scale_target: bool = True,
        drop_invalid: bool = False,
        delimiter: str | None = None,
        decimal: str | None = None,
        encoding: str = "utf-8",
        group: str | None = None,
        task: str | None = None,
        split: str = "random",
        salts: str | None = None,
    ) -> None:
        file_format, compounds = FileFormat(delimiter, decimal, encoding), Compounds(salts, max_atoms)
        super().__init__(
            SmilesFile(path, target, test_path, group, file_format, drop_invalid, smiles_column, compounds),
            FractionSplit(val_fraction, test_fraction, split_seed, n_train, drop_invalid, split),
            MinMax(clip=False) if scale_target else None,
            batch_size,
            task,
        )


@dataclass(frozen=True)
class SmilesFile(FileSource):
    input_kind = "molecules"
    smiles_column: str = "smiles"
    compounds: Compounds = field(default_factory=Compounds)

    def input_columns(self, columns: Columns) -> list[str]:
        return [self.smiles_column]

    def choose_inputs(self, reader: TableReader, columns: Columns) -> Columns:
        return columns._replace(salts=self.compounds.salts_for(columns.salts, columns.met_salts))

    def read(self, columns: Columns) -> Contents:
        contents = super().read(columns)
        report_stripped([*contents.records, *(contents.test or ())])
        return contents

    def row_parser(self, reader: TableReader, columns: Columns, targets: Sequence[str] | None) -> RowParser:
        column, numbers = reader.column(self.smiles_column), reader.numbers((), targets or ())
        # In prediction the model says what is too large for it.
        compounds = Compounds(columns.salts, None if targets is None else self.compounds.max_atoms)

        def parse(row: Row) -> tuple[Graph, list[float]]:
            values = numbers(row)
            return compounds.graph(row.cells[column]), values

        return parse


def as_smiles(cell: Any) -> str:
    """A value in memory, which may be an RDKit molecule, as the text of a cell."""
    return Chem.MolToSmiles(cell) if isinstance(cell, Chem.Mol) else str(cell)
