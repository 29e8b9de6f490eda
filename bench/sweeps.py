"""What asv measures. Each class varies one axis, and has a time, a memory and an error benchmark.

The parameters of a class are:

    backend   a back end, auto, or one of PyG's own paths
    (axis)    the number that the class varies, or the name of a graph
    model     the layer, such as gcn or gat, and anything unusual about its shape or input
    mode      inference, or training (forward and backward)
    device    cpu or cuda
    threads   on the CPU

The installed `gnn-bench` needs the axes' values too, so they stand at the top of
gnn_impls/suite/plan/axes.py. A plain `asv run` takes the preset in $GNN_IMPLS_PRESET, by default
`quick`: Size, Density and Map. Name any other class to run it, as in `asv run --bench Width`.
"""

from gnn_impls.suite.plan import axes
from gnn_impls.suite.runner import harness


class _Sweep:
    version = axes.VERSION
    timeout = harness.TIMEOUT
    rounds = 3
    repeat = (3, 40, 0.12)  # at least, at most, and the seconds after which a round ends
    warmup_time = 0  # `setup` has warmed up
    tag: str
    param_names: list[str]
    params: list[list[axes.Value]]

    def __init_subclass__(cls, tag: str) -> None:
        cls.tag, cls.param_names, cls.params = tag, axes.param_names(tag), harness.params_of(tag)

    def setup(self, *params: axes.Value) -> None:
        """Fails if the method crashes or differs from the reference. Skips if it cannot run."""
        if not hasattr(self, "worker"):  # asv calls this again before every timed call
            self.worker = harness.checked_worker(axes.Slot(self.tag, params))
            self.number = self.worker.outcome.calls_per_sample

    def time_call(self, *params: axes.Value) -> None:
        self.worker.job.timed_call()

    def track_memory(self, *params: axes.Value) -> int:
        """A call's peak, plus the graph as the method has prepared it."""
        return self.worker.outcome.tracked_bytes

    def track_error(self, *params: axes.Value) -> float | None:
        """The largest difference from the float64 reference, in the output or a gradient."""
        return self.worker.outcome.error

    vars(track_memory)["unit"] = axes.UNITS["track_memory"]
    vars(track_error)["unit"] = axes.UNITS["track_error"]


class Size(_Sweep, tag="size"):
    """One layer against `nodes`, on random graphs with four edges for each node."""


class Density(_Sweep, tag="density"):
    """One layer against `density`, at 512 nodes."""


class Map(_Sweep, tag="map"):
    """Dense against sparse over `density` and `nodes`, coarsely."""


class Crossover(_Sweep, tag="crossover"):
    """The same in fine steps, of which `gnn-bench run` times only those that bisection needs."""


class Small(_Sweep, tag="small"):
    """GCN against `nodes`, on graphs so small that a call is mostly overhead."""


class Scaling(_Sweep, tag="scaling"):
    """The fused kernels against `edges`, from a million on."""


class Width(_Sweep, tag="width"):
    """One layer against `width`, which is the channels that it takes and gives."""


class Wide(_Sweep, tag="wide"):
    """The same on a million edges."""


class Heads(_Sweep, tag="heads"):
    """GAT against `heads`, at a width of 64."""


class Threads(_Sweep, tag="threads"):
    """One layer against `threads`."""


class Family(_Sweep, tag="family"):
    """One layer on a uniform graph, a power-law graph and a grid."""


class Real(_Sweep, tag="real"):
    """One layer on public data sets."""


class Race(_Sweep, tag="race"):
    """The fused kernels against CSR and all of PyG's paths."""


class Bipartite(_Sweep, tag="bipartite"):
    """One layer with four sources for each target."""


class EdgeFeatures(_Sweep, tag="edge_features"):
    """GAT with 8 features on each edge."""


class Calls(_Sweep, tag="calls"):
    """One layer, called again with the same bare edge_index."""


class Kernels(_Sweep, tag="kernels"):
    """The aggregation alone, beside a loop that only reads the same rows."""


class Batches(_Sweep, tag="batches"):
    """One layer on a new graph in every call, preparation included."""


class Epochs(_Sweep, tag="epochs"):
    """A whole model's training epoch."""


class Layers(_Sweep, tag="layers"):
    """Each of PyG's layers that `accelerate` serves, on a repeated graph and on new ones."""


class Custom(_Sweep, tag="custom"):
    """One layer on the tiny graph of `smoke`. `gnn-bench` also stores your own sweep here."""
