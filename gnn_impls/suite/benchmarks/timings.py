"""A class per task. A bare `asv run` takes the preset in $GNN_IMPLS_PRESET, or `quick`."""

from gnn_impls.suite.runner.harness import Timing as _Timing


class Layer(_Timing, task="layer"):
    """One whole layer on a prepared graph."""


class EdgeIndex(_Timing, task="edge_index"):
    """One whole layer, called again with the same bare edge_index."""


class Kernel(_Timing, task="kernel"):
    """The aggregation alone, and the floor under it."""


class Batches(_Timing, task="batches"):
    """One layer on a new batch of small graphs, preparation included."""


class Epoch(_Timing, task="epoch"):
    """A whole model's training epoch."""


class EpochSparse(_Timing, task="epoch_sparse"):
    """A whole model's training epoch, on sparse input features."""
