"""What each preset sweeps. Every sweep varies one axis around a base case."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from gnn_impls.suite.catalog import DEFAULT_MODELS, MODELS, SERVED
from gnn_impls.suite.cells import MODES, Limits, Shape
from gnn_impls.suite.plan import axes
from gnn_impls.suite.plan.grid import MEAN_DEGREE, layers, random_graphs

Names = tuple[str, ...]


@dataclass(frozen=True)
class Sweep:
    tag: str  # names its class in bench/, and the report draws its cells together
    graphs: Names
    groups: Names | None = None  # of contenders; None means all
    task: str = "layer"
    shapes: tuple[Shape, ...] = layers(DEFAULT_MODELS)
    modes: Names = MODES
    variant: str = ""
    any_model: bool = True  # whether `--model` may name a model that is not in `shapes`
    compiles: bool = False  # whether contenders that first compile for long take part
    vary_threads: bool = False


def sweeps_named(names: Iterable[str]) -> list[Sweep]:
    return [part for name in names for part in SWEEPS[name]]


def _sized(*nodes: int, degree: int = MEAN_DEGREE) -> Names:
    return random_graphs(nodes, [degree])


def _both_families(nodes: int, degree: int) -> Names:
    return random_graphs([nodes], [degree], families=["uniform", "power_law"])


def _only(sweep: Sweep, *shapes: Shape) -> Sweep:
    return replace(sweep, shapes=shapes, any_model=False)


def _variant(sweep: Sweep, variant: str, *models: str) -> Sweep:
    return _only(replace(sweep, variant=variant), *layers(models))


_DENSE_OR_SPARSE = ("dense", "sparse", "csr", "fused", "plugin")
_SCALABLE = ("sparse", "csr", "fused", "plugin", "auto", "peer")
_RACERS = ("csr", "fused", "plugin", "peer")
_KERNELS = ("fused", "floor")
_FURTHER_LAYERS = layers([model for model in MODELS if model not in DEFAULT_MODELS])

_BASE_NODES = max(axes.NODES)
_BASE = _sized(_BASE_NODES)
_MILLION_EDGES = _both_families(100_000, 10)

_DENSITY = Sweep(
    "density", random_graphs([512], density=axes.DENSITIES), ("tutorial", *_DENSE_OR_SPARSE, "auto")
)
# It leaves out the complete graph of 2,048 nodes, which is slow, and on which dense has long won.
_MAP = Sweep(
    "crossover",
    random_graphs([128, 2048], density=axes.DENSITIES)[:-1],
    _DENSE_OR_SPARSE,
    modes=("inference",),
)
_RACE = Sweep("race", ("cora", "minesweeper", "tolokers", *_MILLION_EDGES), _RACERS, compiles=True)
_SMALL = Sweep("small", _sized(*axes.SMALL_NODES), ("dense", "auto", *_RACERS))
_FOUR_HEADS = Shape("gat", 64, 16, 4)
_ODD_LAYERS = (Shape("gcn", 100, 47), Shape("gcn", 300, 7), Shape("gat", 100, 40))
_GPU_RACE = replace(_RACE, groups=("sparse", *_RACERS), shapes=layers([*DEFAULT_MODELS, "gatv2"]))
_BATCHES = Sweep("batches", ("mutag",), ("dense", *_SCALABLE), "batches")
_EPOCHS = Sweep(
    "epochs",
    ("cora", "tolokers"),
    ("auto", *_RACERS),
    "epoch",
    modes=("training",),
    any_model=False,
    compiles=True,
)
_TEXTBOOK = replace(_EPOCHS, graphs=("cora",), groups=("auto", "peer"))
_ACCELERATED = Sweep(
    "layers",
    random_graphs([20, 200, 2000, 20_000]),
    ("auto", "peer"),
    "accelerated",
    tuple(Shape(name, 64, 64) for name in SERVED),
    any_model=False,
)

# Each name that `--sweep` takes, with its parts.
SWEEPS: dict[str, list[Sweep]] = {
    "smoke": [Sweep("custom", _sized(64))],
    "size": [Sweep("size", _sized(*dict.fromkeys([axes.FIRST_NODES, *axes.NODES])))],
    "density": [_DENSITY],
    "map": [
        replace(_MAP, tag="map"),
        # Shows where a dense matrix no longer fits. Its degree keeps it off the curve of `medium`.
        Sweep("map", _sized(axes.LARGE_NODES[0], degree=8), ("dense",), modes=("inference",)),
    ],
    "crossover": [
        Sweep("crossover", random_graphs([128, 512], density=axes.DENSITIES), _DENSE_OR_SPARSE),
        _MAP,
    ],
    "density_models": [
        _only(replace(_DENSITY, groups=_DENSE_OR_SPARSE, modes=("training",)), *_FURTHER_LAYERS)
    ],
    "small": [_only(_SMALL, *layers(["gcn"]))],
    "medium": [Sweep("size", _sized(axes.LARGE_NODES[0]))],
    "large": [Sweep("size", _sized(*axes.LARGE_NODES))],
    "family": [
        Sweep(
            "family", (*_both_families(_BASE_NODES, MEAN_DEGREE), f"grid-n{_BASE_NODES}"), _SCALABLE
        )
    ],
    "width": [
        _only(Sweep("width", _BASE, _SCALABLE), *layers(DEFAULT_MODELS, axes.WIDTHS)),
        _only(
            Sweep("width", _BASE, _RACERS),
            *layers(DEFAULT_MODELS, axes.WIDTHS + axes.ODD_WIDTHS, [1]),
        ),
    ],
    "wide": [
        _only(
            Sweep("wide", _MILLION_EDGES[:1], _RACERS), *layers(DEFAULT_MODELS, axes.LARGE_WIDTHS)
        )
    ],
    "heads": [_only(Sweep("heads", _BASE, _SCALABLE), *layers(["gat"], heads=axes.HEADS))],
    "threads": [Sweep("threads", _BASE, _SCALABLE, vary_threads=True)],
    "bipartite": [_variant(Sweep("bipartite", _BASE, _SCALABLE), "bipartite", "gat", "sage")],
    "edge_features": [_variant(Sweep("edge_features", _BASE, _SCALABLE), "edge8", "gat")],
    "real": [Sweep("real", ("cora", "citeseer", "minesweeper", "tolokers"), _SCALABLE)],
    "race": [
        _RACE,
        replace(_RACE, graphs=("cora",), groups=("dense", "sparse")),
        _only(Sweep("race", ("minesweeper", "tolokers"), ("dense",)), *layers(["gcn"])),
        _only(replace(_RACE, graphs=("tolokers",), modes=("training",)), *_ODD_LAYERS),
    ],
    "race_5m": [
        replace(_RACE, graphs=_sized(250_000, degree=20), shapes=(*_RACE.shapes, _FOUR_HEADS))
    ],
    "race_heads": [_only(_RACE, _FOUR_HEADS)],
    "race_models": [_only(_RACE, *_FURTHER_LAYERS)],
    "race_tolokers": [_only(replace(_RACE, graphs=("tolokers",)), *_FURTHER_LAYERS)],
    "scaling": [
        Sweep("scaling", _sized(*(edges // 10 for edges in axes.EDGES), degree=10), ("fused",))
    ],
    "kernels": [
        Sweep(
            "kernels",
            ("tolokers", *_MILLION_EDGES),
            _KERNELS,
            "kernel",
            any_model=False,
            vary_threads=True,
        )
    ],
    "calls": [Sweep("calls", ("cora", "tolokers", _MILLION_EDGES[0]), ("fused",), "edge_index")],
    "batches": [
        _BATCHES,
        replace(_BATCHES, groups=("auto", "peer"), variant="molecules1"),
        replace(_BATCHES, variant="molecules128"),
        replace(_BATCHES, graphs=_sized(100_000, degree=20), groups=_SCALABLE, variant="sampled"),
    ],
    "epochs": [
        _EPOCHS,
        replace(_TEXTBOOK, variant="textbook"),
        replace(_TEXTBOOK, variant="textbook_torch_dropout"),
        _variant(replace(_EPOCHS, graphs=("tolokers",)), "residual256", "gat"),
        _variant(replace(_EPOCHS, graphs=("tolokers",), compiles=False), "sampled", "sage"),
    ],
    "sparse_epochs": [replace(_EPOCHS, graphs=("cora",), task="epoch_sparse", compiles=False)],
    "layers": [replace(_ACCELERATED, variant=variant) for variant in ("repeated", "new")],
    "race_first": [
        replace(_GPU_RACE, graphs=_both_families(100_000, 20), groups=_RACERS, compiles=False)
    ],
    "race_1m": [replace(_GPU_RACE, graphs=_MILLION_EDGES)],
    "race_10m": [replace(_GPU_RACE, graphs=_both_families(500_000, 20))],
    "race_50m": [replace(_GPU_RACE, graphs=_both_families(1_000_000, 50))],
    "bandwidth": [
        Sweep(
            "kernels",
            _both_families(500_000, 20),
            ("fused",),
            "kernel",
            modes=("inference",),
            any_model=False,
        )
    ],
}

_FOR_GPUS = ("race_first", "race_1m", "race_10m", "race_50m", "bandwidth")
# Left out of `full`, which they would make much longer.
_SLOW = ("layers", "large", "scaling", "wide", "race_5m", "race_heads", "race_models")
PRESETS: dict[str, Names] = {
    "smoke": ("smoke",),
    "quick": ("size", "density", "map"),
    "full": tuple(name for name in SWEEPS if name not in ("smoke", *_SLOW, *_FOR_GPUS)),
    "race": ("race", "race_heads", "race_5m"),
}


def limits_of(preset: str) -> Limits:
    """What holds unless a user says otherwise. The presets have many cells, so each gets less."""
    own = {"quick": Limits(2.0, turn_seconds=0.06), "full": Limits(10.0, turn_seconds=0.12)}
    return own.get(preset, Limits())
