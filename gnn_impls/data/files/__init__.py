"""Read a graph from an edge list, Matrix Market, GraphML, GML or .npz file, gzipped or not."""

from .options import ReadOptions
from .reader import GraphFile, read_graph

__all__ = ["GraphFile", "ReadOptions", "read_graph"]
