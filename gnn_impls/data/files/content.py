"""Unpack and decode a file's bytes, within the limits on its size."""

import gzip
import io
import re
import tempfile
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

MAX_NODES = 50_000_000
MAX_EDGES = 250_000_000
MAX_BYTES = 4 * 2**30
# Real graphs pack 3 to 50 times and bombs about 1,000 times. A small file may pack any way.
MAX_PACKING = 200
SMALL_BYTES = 64 * 2**20
MAX_LINE_BYTES = 2**20  # in an edge list or a matrix
MAX_CELL_BYTES = 16 * 2**20  # in any text
CELL_BREAKS = b"\n\t ,;|"
_ODD_SPACE = re.compile(r"(?<=\S)([^\S\0-\x7f])++(?=\S)")


class OverLimit(ValueError):
    """The file is too large, in whatever format."""


def check_counts(nodes: int = 0, edges: int = 0) -> None:
    if nodes > MAX_NODES:
        raise OverLimit(f"{nodes:,} nodes are over the limit of {MAX_NODES:,}")
    if edges > MAX_EDGES:
        raise OverLimit(f"{edges:,} edges are over the limit of {MAX_EDGES:,}")


def check_size(unpacked: int, packed: int) -> None:
    if unpacked > MAX_BYTES:
        raise OverLimit(f"the unpacked size is over the limit of {MAX_BYTES:,} bytes")
    if unpacked > max(SMALL_BYTES, MAX_PACKING * packed):
        raise OverLimit(f"the file unpacks to over {MAX_PACKING} times its size, the limit")


def read_bytes(path: Path) -> bytes:
    check_size(size := path.stat().st_size, size)
    if not path.is_file():
        raise ValueError("this is not a regular file")
    with path.open("rb") as file:
        if not file.peek(2).startswith(b"\x1f\x8b"):
            return file.read()
        # The size that gzip records can lie. Unpacking to disk keeps a bomb out of memory.
        with gzip.open(file) as packed, tempfile.TemporaryFile() as unpacked:
            while chunk := packed.read(2**20):
                unpacked.write(chunk)
                check_size(unpacked.tell(), file.tell())
            unpacked.seek(0)
            return unpacked.read()


def check_archive(data: bytes) -> zipfile.ZipFile:
    archive = zipfile.ZipFile(io.BytesIO(data))
    check_size(sum(member.file_size for member in archive.infolist()), len(data))
    return archive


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


def check_spaces(text: bytes, separator: str, start: int = 0) -> None:
    """Between spaces, one that only looks like them may be a separator or part of a name."""
    may_be_odd = separator == " " and not text.isascii()
    if may_be_odd and (odd := _ODD_SPACE.search(text[start:].decode())):
        line = line_at(text, start) + odd.string.count("\n", 0, odd.start())
        raise ValueError(
            f"line {line} has a no-break space or the like ({odd[1]!r}); "
            "replace it with a plain space, or separate the names by tabs"
        )


def check_xml(data: bytes) -> None:
    if b"<!ENTITY" in data:
        raise ValueError("XML entities are not read, since they can unpack to any size")
    check_stretches(data, b"<", MAX_CELL_BYTES, "an element")


@contextmanager
def parsing(kind: str) -> Iterator[None]:
    """Around a library's parser, which lets malformed input surface as almost any error."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (MemoryError, OverLimit):
        raise
    except Exception as error:
        raise ValueError(f"this is not valid {kind}: {str(error)[:300]}") from error
