"""A checkpoint is a zip file, whose checksums torch writes and never reads."""

from io import BytesIO
from zipfile import ZipFile

ZIP_SIGNATURE = b"PK\x03\x04"


def is_whole_zip(content: bytes) -> bool:
    try:
        return ZipFile(BytesIO(content)).testzip() is None
    except Exception:  # zipfile raises whatever the damaged bytes happen to provoke
        return False
