"""What each preset sweeps. Every sweep varies one axis around a base case."""

from dataclasses import dataclass

from gnn_impls.suite.plan.cells import DEFAULT_SHAPES, MODES, Shape

Names = tuple[str, ...]

MEAN_DEGREE = 4  # as in Cora
PYG = ("pyg", "pyg_sparse", "pyg_compiled")
FUSED = ("fused_cpu", "fused_gpu")
RACE_SHAPES = (*DEFAULT_SHAPES.values(), Shape("gat", 64, 16, 4))


@dataclass(frozen=True)
class Sweep:
    tag: str  # the report draws the cells of one tag together
    graphs: Names
    backends: Names | None = None  # None means all, plug-ins too, but not the slow pyg_compiled
    task: str = "layer"
    shapes: tuple[Shape, ...] = tuple(DEFAULT_SHAPES.values())
    modes: Names = MODES
    vary_threads: bool = False


def _sized(*nodes: int, family: str = "uniform", degree: int = MEAN_DEGREE) -> Names:
    return tuple(f"{family}-n{count}-e{count * degree}" for count in nodes)


def _filled(nodes: int, *densities: float) -> Names:
    return tuple(f"uniform-n{nodes}-e{round(share * nodes * (nodes - 1))}" for share in densities)


def _both_families(nodes: int, degree: int) -> Names:
    return (*_sized(nodes, degree=degree), *_sized(nodes, family="power_law", degree=degree))


_BASE_NODES = 16_384
_BASE = _sized(_BASE_NODES)
_SCALABLE = ("coo", "torch_sparse", "edge_list", *FUSED, "auto", "pyg", "pyg_sparse")
_RACERS = (*FUSED, *PYG)
_MILLION_EDGES = _both_families(100_000, 10)
_WIDTHS = tuple(
    shape
    for width in (16, 64, 256)
    for shape in (Shape("gcn", width, width), Shape("gat", width, width // 8, 8))
)

SWEEPS = {
    "smoke": Sweep("custom", _sized(64)),
    "size": Sweep("size", _sized(32, 256, 2048, _BASE_NODES)),
    "density": Sweep("density", _filled(512, 0.01, 0.05, 0.25, 1)),
    "large": Sweep("size", _sized(131_072, 1_000_000)),
    "map": Sweep(
        "map",
        (*_filled(128, 0.01, 0.05, 0.25, 1), *_filled(2048, 0.02, 0.1, 0.5)),
        ("dense", "coo", "torch_sparse", "edge_list", *FUSED, "auto"),
        modes=("inference",),
    ),
    "family": Sweep(
        "family",
        (*_both_families(_BASE_NODES, MEAN_DEGREE), f"grid-n{_BASE_NODES}"),
        _SCALABLE,
    ),
    "width": Sweep("width", _BASE, _SCALABLE, shapes=_WIDTHS),
    "heads": Sweep(
        "heads", _BASE, _SCALABLE, shapes=tuple(Shape("gat", 64, 64 // h, h) for h in (1, 4, 8, 16))
    ),
    "threads": Sweep("threads", _BASE, _SCALABLE, vary_threads=True),
    "real": Sweep("real", ("cora", "citeseer", "minesweeper", "tolokers"), _SCALABLE),
    "race": Sweep(
        "race",
        ("cora", "minesweeper", "tolokers", *_MILLION_EDGES, *_sized(250_000, degree=20)),
        _RACERS,
        shapes=RACE_SHAPES,
    ),
    "scaling": Sweep("scaling", _sized(100_000, 250_000, 500_000, 1_000_000, degree=10), FUSED),
    "kernels": Sweep(
        "kernels", ("tolokers", *_MILLION_EDGES), (*FUSED, "floor"), "kernel", vary_threads=True
    ),
    "calls": Sweep("calls", ("cora", "tolokers", _MILLION_EDGES[0]), FUSED, "edge_index"),
    "batches": Sweep(
        "batches", ("mutag",), ("dense", "coo", "edge_list", *FUSED, "auto", "pyg"), "batches"
    ),
    "epochs": Sweep("epochs", ("cora", "tolokers"), ("auto", *PYG), "epoch", modes=("training",)),
    "sparse_epochs": Sweep(
        "epochs", ("cora",), ("auto", "pyg", "pyg_sparse"), "epoch_sparse", modes=("training",)
    ),
    "race_1m": Sweep("race", _MILLION_EDGES, _RACERS),
    "race_10m": Sweep("race", _both_families(500_000, 20), _RACERS),
    "race_50m": Sweep("race", _both_families(1_000_000, 50), _RACERS),
    "bandwidth": Sweep(
        "kernels", _both_families(500_000, 20), FUSED, "kernel", modes=("inference",)
    ),
}

_GPU = ("race_1m", "race_10m", "race_50m", "bandwidth")
PRESETS: dict[str, Names] = {
    "smoke": ("smoke",),
    "quick": ("size", "density"),
    "full": tuple(name for name in SWEEPS if name not in ("smoke", *_GPU)),
    "race": ("race",),
}
