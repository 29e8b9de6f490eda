"""Tell a matrix or an edge_index, saved as text, from an edge list by the table's shape."""

from dataclasses import replace

from .comments import split_comments
from .edge_list import read_edge_list
from .edges import Edges
from .layout import commented_header
from .options import ReadOptions
from .rows import filled_lines, separator_in
from .text_edge_index import fit_edge_index
from .text_matrix import fit_matrix

_EDGE_LIST_COLUMNS = 3  # source, target and weight


def read_by_shape(text: bytes, options: ReadOptions) -> Edges:
    fit = fit_edge_index(text, options) or fit_matrix(text, options)
    if fit is None or _comments_declare_edges(text, fit.columns, options):
        return read_edge_list(text, options)
    is_narrow = fit.columns <= _EDGE_LIST_COLUMNS
    if fit.is_likely and not is_narrow:
        return fit.read()
    if not fit.is_likely and (is_narrow or options.ignore_weights):
        edges = read_edge_list(text, options)
        note = f"the table's shape would also fit --format {fit.format}"
        return replace(edges, notes=[*edges.notes, note])
    raise ValueError(
        f"the table's shape fits two formats; pass --format {fit.format}, "
        "or --format edge_list if each row is one edge"
    )


def _comments_declare_edges(text: bytes, columns: int, options: ReadOptions) -> bool:
    comments, _ = split_comments(text)
    header = commented_header(comments, separator_in(next(filled_lines(text))), columns, options)
    return bool(comments.konect_kind or comments.promised_edges or header)
