"""Adjacency matrices: Matrix Market files, and the edges of a sparse or a dense matrix."""

import io
import re
from collections.abc import Iterable, Sequence

import numpy as np
import scipy.io
import scipy.sparse

from .content import line_at
from .edges import Edges, Sides, weight_notes
from .limits import check_counts
from .options import ReadOptions
from .rows import REAL

_BANNER = re.compile(rb"(\s*)%+ ?MatrixMarket(.*)", re.I)
_HEADER = re.compile(rb"(?:[ \t]*(?:%.*)?\n)*+.*")
_VALUE = {"pattern": [], "integer": [rb"-?\d+"], "unsigned-integer": [rb"\d+"]}
_COMMENTED_SIZE = re.compile(rb"^(%+[ \t]*)(\d{1,18})[ \t]+\2[ \t]+\d+[ \t]*\n\s*(\d.*)\Z", re.M)


def read_matrix_market(text: bytes, options: ReadOptions) -> Edges:
    # Blank lines move below the banner, where SciPy allows them.
    text = _BANNER.sub(lambda m: b"%%MatrixMarket" + m[2].lower() + m[1], text, count=1)
    text += b"" if text.endswith(b"\n") else b"\n"
    text = _uncomment_size(text)
    if b"+" in text:  # C and Fortran write it, and SciPy refuses it.
        text = re.sub(rb"\+(?<=\s\+)(?=[\d.])", b"", text)
    try:
        rows, columns, entries, storage, field, symmetry = scipy.io.mminfo(io.BytesIO(text))
    except (ValueError, OverflowError) as error:
        raise ValueError(f"the Matrix Market banner or size line is wrong: {error}") from error
    check_shape((rows, columns), options)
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
    return matrix_edges(matrix, f"Matrix Market, {field} {symmetry}", options, first=1)


def _uncomment_size(text: bytes) -> bytes:
    """Some collections have `% 4 4 3` in place of the size line, and others as well as it."""
    header_end = _HEADER.match(text).end()  # type: ignore[union-attr]
    if not (comment := _COMMENTED_SIZE.search(text, 0, header_end)):
        return text
    below = re.match(rb"(\d{1,18})\s+\1\s+\d+\s*$", comment[3])
    if below and int(below[1]) >= int(comment[2]):
        return text
    return text[: comment.start()] + text[comment.end(1) :]


def _check_entries(text: bytes, promised: int, storage: str, field: str) -> None:
    """SciPy allocates what the header promises, and would read the value `0,5` as 0."""
    size_line_end = _HEADER.match(text).end()  # type: ignore[union-attr]
    cells = ([rb"\d++"] * 2 if storage == "coordinate" else []) + _VALUE.get(field, [REAL])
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


def matrix_edges(
    matrix: scipy.sparse.sparray | np.ndarray,
    kind: str,
    options: ReadOptions,
    first: int = 0,  # the number of the first node
    names: Sequence[str] = (),
) -> Edges:
    """A sparse matrix's arrays were read from a file, and so may be anything."""
    options.refuse_columns("a matrix")
    check_shape(matrix.shape, options)
    check_real(matrix.dtype, "the matrix")
    stored = nonzero_entries(matrix, matrix.shape[1]) if isinstance(matrix, np.ndarray) else matrix
    check_counts(edges=stored.data.size)
    if hasattr(stored, "indptr"):
        # SciPy's conversions trust these arrays, and write out of bounds if they are wrong.
        stored.check_format(full_check=True)
        if (np.diff(stored.indptr) < 0).any():
            raise ValueError("indptr must be a non-decreasing sequence")
    entries = stored.tocoo()
    weight = entries.data if entries.dtype != bool and not options.ignore_weights else None
    left, right = (range(first, first + size) for size in matrix.shape)
    labels = (np.array(names, object),) * 2 if names else (left, right)
    notes = [kind, "source: row, target: column", *weight_notes(weight is not None and "value")]
    nodes = Sides(*labels) if options.bipartite else labels[0]
    return Edges(np.stack(entries.coords), weight, nodes, notes)


def nonzero_entries(rows: Iterable[np.ndarray], columns: int) -> scipy.sparse.csr_array:
    """Of a dense matrix. One of zeros and ones becomes boolean, since it has no weights."""
    targets, values, ends = [np.empty(0, np.int64)], [np.empty(0)], [0]
    for row in rows:
        if not np.isfinite(row).all():  # It could mean no edge, so --ignore-weights is no cure.
            raise ValueError(
                f"row {len(ends)}, column {np.isfinite(row).argmin() + 1} of the matrix is not a "
                "finite number; write 0 where there is no edge"
            )
        targets.append(np.flatnonzero(row))
        values.append(row[targets[-1]])
        ends.append(ends[-1] + len(targets[-1]))
        check_counts(edges=ends[-1])
    weight = np.concatenate(values)
    weight = weight.astype(bool) if (weight == 1).all() else weight
    return scipy.sparse.csr_array((weight, np.concatenate(targets), ends), (len(ends) - 1, columns))


def check_real(dtype: np.dtype, what: str) -> None:
    if dtype.kind not in "biuf":
        raise ValueError(f"{what} holds {dtype}, and must hold real numbers")


def check_shape(shape: tuple[int, ...], options: ReadOptions) -> None:
    if len(shape) != 2 or (shape[0] != shape[1] and not options.bipartite):
        raise ValueError(
            f"the matrix is {' × '.join(map(str, shape))}, not square, so it is not a graph's "
            "adjacency; if it links two kinds of thing, like users and items, pass --bipartite"
        )
    check_counts(nodes=max(shape))
