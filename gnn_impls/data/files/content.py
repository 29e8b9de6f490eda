"""A file's unpacked bytes, and those bytes as text or XML."""

import gzip
import os
import re
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

from .limits import MAX_CELL_BYTES, OverLimit, check_size

CELL_BREAKS = b"\n\t ,;|"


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


def check_stretches(text: bytes, breaks: bytes, limit: int, what: str) -> None:
    """Refuse more than `limit` bytes in a row with none of `breaks`. Looks at few of the bytes."""
    start = 0
    while len(text) - start > limit:
        last = max(text.rfind(mark, start, start + limit + 1) for mark in breaks)
        if last < 0:
            line = line_at(text, start)
            raise OverLimit(f"line {line} is over the limit of {limit:,} bytes for {what}")
        start = last + 1


def check_quoted_cells(text: bytes, first_row: int) -> None:
    """A cell in quotes can hold line ends and separators, so `check_stretches` misses it."""
    quote = text.find(b'"', first_row)
    while 0 <= quote < len(text) - MAX_CELL_BYTES:
        later = text.rfind(b'"', quote + 1, quote + MAX_CELL_BYTES + 2)
        starts_a_cell = quote == 0 or text[quote - 1] in CELL_BREAKS
        if later < 0 and starts_a_cell and text.count(b'"', first_row, quote) % 2 == 0:
            raise OverLimit(
                f"line {line_at(text, quote)} opens a quote that is not closed within "
                f"{MAX_CELL_BYTES:,} bytes, the limit for a cell"
            )
        quote = later if later >= 0 else text.find(b'"', quote + 1)


def parse_xml(data: bytes, kind: str) -> ElementTree.Element:
    if b"<!ENTITY" in data:
        raise ValueError("XML entities are not read, since they can unpack to any size")
    check_stretches(data, b"<", MAX_CELL_BYTES, "an element")
    with parsing(kind):
        return ElementTree.fromstring(data)


@contextmanager
def parsing(kind: str) -> Iterator[None]:
    """Around a library's parser, which lets malformed input surface as almost any error."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except MemoryError:
        raise
    except Exception as error:
        cause = re.sub(r"at \((\d+), \d+\)", r"at line \1", str(error))
        raise ValueError(f"this is not valid {kind}: {cause[:300]}") from error
