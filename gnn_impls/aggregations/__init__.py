"""What a layer asks of a back end. Each aggregation is one class, in a file of its own."""

from gnn_impls.aggregations.additive_attention import Attention
from gnn_impls.aggregations.base import AGGREGATIONS, Aggregation
from gnn_impls.aggregations.dot_attention import DotAttention
from gnn_impls.aggregations.message import Message
from gnn_impls.aggregations.pair_attention import PairAttention
from gnn_impls.aggregations.request import Request
from gnn_impls.aggregations.weighted_sum import WeightedSum

__all__ = [
    "AGGREGATIONS",
    "Aggregation",
    "Attention",
    "DotAttention",
    "Message",
    "PairAttention",
    "Request",
    "WeightedSum",
]
