"""How well a table's shape fits a format other than an edge list."""

from collections.abc import Callable
from typing import NamedTuple

from .edges import Edges

# An edge list with more columns than this does not have two rows, or a square of them, by chance.
FEW_COLUMNS = 8


class Fit(NamedTuple):
    format: str
    columns: int
    is_likely: bool  # whether the table's width or its values speak for the format too
    read: Callable[[], Edges]
