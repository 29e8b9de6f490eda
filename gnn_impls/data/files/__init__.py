"""Read a graph from a file in any of the formats of docs/compare.md, gzipped or not."""

from ..options import ReadOptions
from .reader import GraphFile, read_graph

__all__ = ["GraphFile", "ReadOptions", "read_graph"]
