"""Which reader a file gets, by the end of its name."""

from collections.abc import Sequence
from pathlib import Path

from qgnn.errors import InputError
from qgnn.reading.delimited import DelimitedReader
from qgnn.reading.reader import FileFormat, TableReader, opened

_OTHER_FORMATS = {
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls"], "an Excel workbook"),
    **dict.fromkeys([".ods", ".numbers"], "a spreadsheet"),
    **dict.fromkeys([".zip", ".tar", ".tgz", ".7z", ".bz2", ".xz", ".zst"], "an archive"),
    ".parquet": "a Parquet file",
}
_MOLECULE_FORMATS = (".smi", ".sdf", ".sd")
_CHUNK = 2**20


def open_table(path: Path, required: Sequence[str], file_format: FileFormat, molecules: bool) -> TableReader:
    """The file's rows. For ``molecules``, the first of the ``required`` columns is that of the SMILES."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in _OTHER_FORMATS:
        raise InputError(f"{path} is {_OTHER_FORMATS[suffix]} ({suffix}); save the table as CSV in UTF-8")
    if suffix not in _MOLECULE_FORMATS:
        return DelimitedReader(path, required, file_format)
    if not molecules:
        raise InputError(f"{path} holds molecules ({suffix}); use the config `smiles`, or SmilesDataModule")
    from datamodules.molecule_files import SdfReader, SmiReader  # a table does not wait for RDKit

    return (SmiReader if suffix == ".smi" else SdfReader)(path, required, file_format)


def check_size(path: Path, limit: int) -> None:
    """Counts the bytes as they unpack, since a small compressed file may hold any number."""
    with opened(path) as file:
        while file.read(_CHUNK):
            if file.tell() > limit:
                raise InputError(f"{path} holds over {limit // 10**6} MB, too large to train or test on")
