"""The terms in which an aggregation says what it costs."""

from dataclasses import dataclass
from typing import NamedTuple

from gnn_impls.aggregations.base import AGGREGATIONS, Aggregation


@dataclass(frozen=True)
class Problem:
    """The size of one layer call, for predicting its cost."""

    model: str  # the aggregation's method, such as "gcn"
    training: bool
    nodes: int
    edges: int  # self-loops included
    heads: int
    channels: int  # per head
    itemsize: int

    @property
    def kind(self) -> type[Aggregation]:
        return AGGREGATIONS[self.model]

    @property
    def node_bytes(self) -> int:
        """One feature row per node."""
        return self.nodes * self.heads * self.channels * self.itemsize

    @property
    def message_bytes(self) -> int:
        """One feature row per edge."""
        return self.edges * self.heads * self.channels * self.itemsize

    @property
    def score_bytes(self) -> int:
        """One number per edge and head."""
        return self.edges * self.heads * self.itemsize

    @property
    def matrix_bytes(self) -> int:
        """One N x N matrix."""
        return self.nodes**2 * self.itemsize

    def peak_bytes(self, backend: str) -> float:
        """Of the tensors that the aggregation says are live on this back end."""
        live = self.kind.live[backend][self.training]
        rows = live.features + live.node_scores / self.channels
        messages = live.messages + live.head_messages / self.heads
        per_edge = live.scores * self.score_bytes + messages * self.message_bytes
        return rows * self.node_bytes + per_edge


class Cost(NamedTuple):
    """A prediction for one whole layer call."""

    layout_bytes: float
    peak_bytes: float
    moved_bytes: float  # read and written; sets the time, with `flops`
    flops: float = 0
