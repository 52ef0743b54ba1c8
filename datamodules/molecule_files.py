"""SMILES lists and SD files, as tables whose first column is the SMILES."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from rdkit import Chem, rdBase

from qgnn.errors import InputError
from qgnn.reading.reader import FileFormat, Row, TableReader, opened, text_lines


class SmiReader(TableReader):
    """A molecule a line, with tabs or spaces between its cells.

    Without a header that names the SMILES, whatever follows one on its line is the column ``name``.
    """

    def __init__(self, path: Path, required: Sequence[str], file_format: FileFormat) -> None:
        self.path, self.file_format = path, file_format
        first = next((line.strip() for line in self._lines() if line.strip()), None)
        if first is None:
            raise InputError(f"{path} is empty")
        self._separator = file_format.delimiter or ("\t" if "\t" in first else None)
        names = [name.strip() for name in first.lstrip("# ").split(self._separator)]
        self._has_header = bool(names) and ("smiles" in names[0].lower() or names[0] == required[0])
        others = names[1:] if self._has_header else ["name"]
        super().__init__(path, required, file_format, [required[0], *others])

    def rows(self) -> Iterator[Row]:
        filled = ((number, line) for number, line in enumerate(self._lines(), 1) if line.strip())
        for number, line in islice(filled, self._has_header, None):
            if line.startswith("#"):
                continue
            if self._has_header:
                yield Row(number, line.rstrip("\r\n").split(self._separator))
            else:
                yield Row(number, [*line.strip().split(self.file_format.delimiter, 1), ""][:2])

    def _lines(self) -> Iterator[str]:
        return text_lines(self.path, self.file_format.encoding)


class SdfReader(TableReader):
    """A row for each record: the SMILES of its structure, its title as ``name``, and its data fields."""

    def __init__(self, path: Path, required: Sequence[str], file_format: FileFormat) -> None:
        self.path, self.file_format = path, file_format
        self._fields = list(dict.fromkeys(name for _, fields in self._records() for name in fields))
        names = ["name" if name == "_Name" else name for name in self._fields]
        if not names:
            raise InputError(f"{path} holds no molecule that RDKit can read")
        columns = [required[0], *(f"input_{name}" if name == required[0] else name for name in names)]
        if columns.count("name") > 1:
            columns[1] = "_Name"
        super().__init__(path, required, file_format, columns)

    def rows(self) -> Iterator[Row]:
        for number, (molecule, fields) in enumerate(self._records(), 1):
            cells = (
                [] if molecule is None else [_smiles(molecule), *(fields.get(n, "") for n in self._fields)]
            )
            yield Row(number, cells)

    def check(self, row: Row) -> None:
        if not row.cells:
            raise InputError("RDKit cannot read this record")

    def place(self, row_number: int) -> str:
        return f"{self.path}, record {row_number}"

    def _records(self) -> Iterator[tuple[Chem.Mol | None, dict[str, str]]]:
        with opened(self.path) as file, rdBase.BlockLogs():
            # RDKit would take a fault in reading for the end of the file.
            while file.read(2**20):
                pass
            file.seek(0)
            # Left as it is, a molecule with a wrong valence keeps its fields and is refused with the reason.
            for molecule in Chem.ForwardSDMolSupplier(file, sanitize=False, removeHs=False):
                try:
                    names = [] if molecule is None else ["_Name", *molecule.GetPropNames()]
                    yield molecule, {name: molecule.GetProp(name) for name in names}
                except UnicodeError:
                    raise InputError(f"{self.path} is not utf-8 text, as an SD file must be") from None


def _smiles(molecule: Chem.Mol) -> str:
    if Chem.SanitizeMol(molecule, catchErrors=True) == Chem.SANITIZE_NONE:
        molecule = Chem.RemoveHs(molecule)
    return Chem.MolToSmiles(molecule)
