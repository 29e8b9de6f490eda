"""What is timed, and on which axes. Each class is one kind of call.

Every class has the same asv parameters:

    graph     its name, then the threads, and any unusual shape, dtype or kind of input
    model     the layer, such as gcn or gat
    mode      inference, or training (forward and backward)
    backend   a back end, auto, or one of PyG's own paths
    device    cpu, cuda or mps

A sweep varies one axis, and `gnn_impls/suite/plan/presets.py` has its values. A bare `asv run`
takes the sweeps of the preset in $GNN_IMPLS_PRESET, by default `quick`: size, density and map.
"""

from gnn_impls.suite.runner.harness import Timing as _Timing


class Layer(_Timing, task="layer"):
    """One whole layer on a prepared graph.

    Nodes:         smoke, small, size, medium, large, scaling
    Density:       density, density_models, map, crossover
    Kind of graph: family, real
    Kind of input: bipartite, edge_features
    Channels:      width, wide, heads
    Threads:       threads
    Against PyG:   race, race_5m, race_heads, race_models, race_tolokers
    On a GPU:      race_first, race_1m, race_10m, race_50m
    """


class EdgeIndex(_Timing, task="edge_index"):
    """One whole layer, called again with the same bare edge_index.

    Graph: calls
    """


class Kernel(_Timing, task="kernel"):
    """The aggregation alone, beside a loop that only reads the same rows.

    Graph and threads: kernels, and on a GPU bandwidth
    """


class Batches(_Timing, task="batches"):
    """One layer on a new graph in every call, preparation included.

    Molecules in a batch, or a sampled neighbourhood: batches
    """


class Epoch(_Timing, task="epoch"):
    """A whole model's training epoch.

    Graph and network: epochs
    """


class EpochSparse(_Timing, task="epoch_sparse"):
    """A whole model's training epoch, on sparse input features.

    Network: sparse_epochs
    """
