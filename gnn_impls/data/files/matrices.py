"""Adjacency matrices, read by SciPy: Matrix Market and .npz."""

import io
import math
import re
import zipfile
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse

from .content import line_at
from .edges import Edges
from .limits import check_counts, check_size
from .options import ReadOptions

_BANNER = re.compile(rb"(\s*)%+ ?MatrixMarket(.*)", re.I)
_HEADER = re.compile(rb"(?:[ \t]*(?:%.*)?\n)*+.*")
_REAL = rb"-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_VALUE = {"pattern": [], "integer": [rb"-?\d+"], "unsigned-integer": [rb"\d+"]}
_ADJACENCY_ARRAYS = ["adj_data", "adj_indices", "adj_indptr", "adj_shape"]


def read_matrix_market(text: bytes, options: ReadOptions) -> Edges:
    # Blank lines move below the banner, where SciPy allows them.
    text = _BANNER.sub(lambda m: b"%%MatrixMarket" + m[2].lower() + m[1], text, count=1)
    text += b"" if text.endswith(b"\n") else b"\n"
    try:
        rows, columns, entries, storage, field, symmetry = scipy.io.mminfo(io.BytesIO(text))
    except (ValueError, OverflowError) as error:
        raise ValueError(f"the Matrix Market banner or size line is wrong: {error}") from error
    _check_shape((rows, columns))
    check_counts(edges=entries)
    if field == "complex":
        raise ValueError("the matrix is complex, and weights must be real")
    if storage == "array" and symmetry != "general":
        entries = rows * (rows + (-1 if symmetry == "skew-symmetric" else 1)) // 2
    _check_entries(text, entries, storage, field)
    try:
        matrix = scipy.sparse.coo_array(scipy.io.mmread(io.BytesIO(text), spmatrix=False))
    except (ValueError, OverflowError) as error:
        raise ValueError(str(error).replace("Line", "line")) from error
    if field == "pattern":
        matrix.data = matrix.data.astype(bool)
    return _edges(matrix, range(1, rows + 1), f"Matrix Market, {field} {symmetry}", options)


def _check_entries(text: bytes, promised: int, storage: str, field: str) -> None:
    """SciPy allocates what the header promises, and would read the value `0,5` as 0."""
    size_line_end = _HEADER.match(text).end()  # type: ignore[union-attr]
    cells = ([rb"\d++"] * 2 if storage == "coordinate" else []) + _VALUE.get(field, [_REAL])
    odd_line = re.compile(rb"\n(?![ \t]*+%s[ \t]*+\n)(.*)" % rb"[ \t]++".join(cells))
    found = text.count(b"\n", size_line_end)
    for odd in odd_line.finditer(text, size_line_end):
        if odd[1].strip():
            raise ValueError(
                f"line {line_at(text, odd.end())}: {odd[1][:60].decode(errors='replace')!r} is "
                f"cut or is not a {storage} {field} entry, which has {len(cells)} plain numbers"
            )
        found -= 1
    if found != promised:
        raise ValueError(
            f"line {line_at(text, size_line_end)}: "
            f"the header promises {promised:,} entries, but the file has {found:,}"
        )


def read_npz(data: bytes, options: ReadOptions) -> Edges:
    try:
        matrix = _load_npz(data)
    except (KeyError, TypeError, AttributeError, OverflowError, RuntimeError) as error:
        raise ValueError(f"the arrays do not make a sparse matrix: {error}") from error
    _check_shape(matrix.shape)
    if hasattr(matrix, "indptr"):
        # SciPy's conversions trust these arrays, and write out of bounds if they are wrong.
        matrix.check_format(full_check=True)
        if (np.diff(matrix.indptr) < 0).any():
            raise ValueError("indptr must be a non-decreasing sequence")
    if matrix.dtype.kind not in "biuf":
        raise ValueError(f"the matrix holds {matrix.dtype}, and weights must be real")
    return _edges(matrix.tocoo(), range(matrix.shape[0]), f"npz, {matrix.format} matrix", options)


def _load_npz(data: bytes) -> Any:
    with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
        if set(_ADJACENCY_ARRAYS) <= set(arrays):
            _check_arrays(arrays.zip, _ADJACENCY_ARRAYS, len(data))
            *csr, shape = (arrays[name] for name in _ADJACENCY_ARRAYS)
            return scipy.sparse.csr_array(tuple(csr), shape=tuple(shape))
        if "format" in arrays:
            _check_arrays(arrays.zip, list(arrays), len(data))
            return scipy.sparse.load_npz(io.BytesIO(data))
        raise ValueError(
            f"expected an .npz from scipy.sparse.save_npz or with {', '.join(_ADJACENCY_ARRAYS)}, "
            f"but this zip archive holds {list(arrays)[:8]}"
        )


def _check_arrays(archive: zipfile.ZipFile, names: list[str], packed: int) -> None:
    """NumPy allocates what an array's header promises before it reads the array."""
    members = [archive.getinfo(f"{name}.npy") for name in names]
    check_size(sum(member.file_size for member in members), packed)
    for member in members:
        with archive.open(member) as file:
            if np.lib.format.read_magic(file) == (1, 0):
                shape, _, dtype = np.lib.format.read_array_header_1_0(file)
            else:
                shape, _, dtype = np.lib.format.read_array_header_2_0(file)
        if dtype.hasobject:
            raise ValueError(f"{member.filename!r} holds pickled objects, which are never loaded")
        if math.prod(shape) * max(dtype.itemsize, 1) > member.file_size:
            raise ValueError(f"{member.filename!r} has fewer entries than its header promises")


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2 or shape[0] != shape[1]:
        size = " × ".join(map(str, shape))
        raise ValueError(f"the matrix is {size}, not square, so it is not a graph's adjacency")
    check_counts(nodes=shape[0])


def _edges(matrix: Any, labels: range, kind: str, options: ReadOptions) -> Edges:
    if options.source or options.target or options.weight:
        raise ValueError("a matrix has no columns for --source, --target or --weight to name")
    weighted = matrix.dtype != bool and not options.ignore_weights
    notes = [kind, "source: row, target: column, weight: " + ("value" if weighted else "none")]
    return Edges(np.stack(matrix.coords), matrix.data if weighted else None, labels, notes)
