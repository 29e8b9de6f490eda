"""What a layer asks of a back end. Each aggregation is one class."""

from gnn_impls.aggregations.attention import Attention, DotAttention, PairAttention
from gnn_impls.aggregations.base import AGGREGATIONS, Aggregation
from gnn_impls.aggregations.message import Message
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
