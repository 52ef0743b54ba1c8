"""Finding PCQM4Mv2's table, and fetching it with ogb when it is missing."""

import socket
import sys
import zipfile
import zlib
from http.client import HTTPException
from pathlib import Path
from tempfile import TemporaryDirectory

from qgnn.errors import InputError

URL = "https://dgl-data.s3-accelerate.amazonaws.com/dataset/OGB-LSC/pcqm4m-v2.zip"
TABLE = Path("pcqm4m-v2/raw/data.csv.gz")
_TIMEOUT_SECONDS = 30
# ogb raises RuntimeError for a broken transfer and TypeError for a reply without a length.
_FAILURES = (OSError, HTTPException, RuntimeError, TypeError, EOFError, zipfile.BadZipFile, zlib.error)


def locate(root: Path, download: bool) -> Path:
    """The path of the table under ``root``."""
    table = root / TABLE
    if table.is_file():
        return table
    if (root.parent / TABLE).is_file() and root.name == TABLE.parts[0]:
        raise InputError(f"data.root must be the folder that holds {root.name}/: use {root.parent}")
    advice = f"Unpack {URL} in {root} (data.root), so that the file {table} exists"
    if not download:
        raise InputError(f"PCQM4Mv2 is missing. {advice}")
    try:
        _download(root)
    except _FAILURES as error:
        raise InputError(f"PCQM4Mv2 is missing and could not be downloaded ({error}).\n{advice}") from None
    return table


def _download(root: Path) -> None:
    """Uses ogb's transfer functions and not its data set class, which prompts and may delete a folder."""
    # Importing ogb asks PyPI for a newer release, unless it cannot import ``outdated``.
    hidden = sys.modules.get("outdated")
    sys.modules["outdated"] = None  # type: ignore[assignment]
    try:
        from ogb.utils.url import download_url, extract_zip
    finally:
        del sys.modules["outdated"]
        if hidden:
            sys.modules["outdated"] = hidden

    root.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".pcqm4m-v2-partial-", dir=root) as scratch:
        timeout = socket.getdefaulttimeout()
        socket.setdefaulttimeout(_TIMEOUT_SECONDS)  # ogb sets none, so a silent network would hang it
        try:
            archive = download_url(URL, scratch)
        except RuntimeError as error:
            # ogb turns Ctrl-C into a failed download.
            if isinstance(error.__context__, KeyboardInterrupt):
                raise KeyboardInterrupt from None
            raise
        finally:
            socket.setdefaulttimeout(timeout)
        extract_zip(archive, scratch, log=False)
        if not (scratch / TABLE).is_file():
            raise zipfile.BadZipFile(f"the archive has no {TABLE}")
        files = [
            path.relative_to(scratch) for path in Path(scratch, TABLE.parts[0]).rglob("*") if path.is_file()
        ]
        # The table moves last, since its presence says that the download is complete.
        for file in sorted(files, key=lambda file: file == TABLE):
            if not (root / file).exists():
                (root / file).parent.mkdir(parents=True, exist_ok=True)
                (scratch / file).replace(root / file)
