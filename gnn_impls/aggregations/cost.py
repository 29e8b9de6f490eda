"""The terms in which a back end predicts what a call costs."""

from dataclasses import dataclass
from typing import NamedTuple

from gnn_impls.aggregations.base import AGGREGATIONS, Aggregation


class Live(NamedTuple):
    """How many tensors of each size exist at a call's peak. Tests hold it to within a quarter."""

    features: float  # [N, H, C]
    node_scores: float = 0  # [N, H]
    scores: float = 0  # [E, H]
    messages: float = 0  # [E, H, C]
    head_messages: float = 0  # [E, C]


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

    @property
    def passes(self) -> int:
        """The work of a call, in forward passes."""
        return 3 if self.training else 1

    def peak_bytes(self, table: dict[str, tuple[Live, Live]]) -> float:
        """From a back end's live tensors, by aggregation, in inference and in training."""
        live = table[self.model][self.training]
        rows = live.features + live.node_scores / self.channels
        messages = live.messages + live.head_messages / self.heads
        per_edge = live.scores * self.score_bytes + messages * self.message_bytes
        return rows * self.node_bytes + per_edge


class Cost(NamedTuple):
    """A prediction for one whole layer call."""

    layout_bytes: float
    peak_bytes: float
    moved_bytes: float  # with `flops`, it only has to tell a call of seconds from one of minutes
    flops: float = 0
