"""What a graph means: validated edges, self-loops and normalisation."""

from gnn_impls.graph.edges import Edges, LoopedEdges
from gnn_impls.graph.graph import Graph
from gnn_impls.graph.weights import NegativeDegree, Normalize, WeightedEdges

__all__ = ["Edges", "Graph", "LoopedEdges", "NegativeDegree", "Normalize", "WeightedEdges"]
