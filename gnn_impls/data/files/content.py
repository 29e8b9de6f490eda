"""A file's unpacked bytes, and those bytes as text."""

import gzip
import os
import tempfile
from pathlib import Path

from .limits import check_size


def read_bytes(path: Path) -> bytes:
    if path.exists() and not path.is_file():
        raise ValueError("this is not a regular file")
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        check_size(size, size)
        if not file.peek(2).startswith(b"\x1f\x8b"):
            return file.read()
        # The size that gzip records can lie. Unpacking to disk keeps a bomb out of memory.
        with gzip.open(file) as packed, tempfile.TemporaryFile() as unpacked:
            while chunk := packed.read(2**20):
                unpacked.write(chunk)
                check_size(unpacked.tell(), file.tell())
            unpacked.seek(0)
            return unpacked.read()


def plain_text(data: bytes) -> bytes:
    """Valid UTF-8 with Unix line ends. Stray bytes are escaped, so distinct names stay distinct."""
    if b"\0" in data:
        raise ValueError("this is not UTF-8 text or a known graph format; save it as UTF-8 CSV")
    if not data.isascii():  # Spares most large files two copies.
        data = data.decode("utf-8-sig", "backslashreplace").encode()
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def line_at(text: bytes, offset: int) -> int:
    return text.count(b"\n", 0, offset) + 1
