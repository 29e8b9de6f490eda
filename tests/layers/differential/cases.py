"""Draw a layer, its options, a graph and a program from a seed."""

import math
import random
from dataclasses import dataclass

import numpy as np
import torch
from torch_geometric.typing import WITH_TORCH_SPARSE

from tests.layers.differential.programs import PROGRAMS

# Seeds below this run with the other tests. They keep to few widths, since each is compiled.
QUICK_SEEDS = 600
RELATIONS = 5

ATTENTION = ("GATConv", "GATv2Conv", "TransformerConv")
OURS = ("GCNConv", *ATTENTION, "SAGEConv", "GINConv")
RECORDED = ("GraphConv", "APPNP", "SGConv", "SSGConv", "TAGConv", "GCN2Conv", "LGConv", "ARMAConv")
RECORDED += ("MixHopConv", "ChebConv", "ClusterGCNConv", "GatedGraphConv", "SimpleConv", "LEConv")
DERIVED = ("GINEConv", "ResGatedGraphConv", "EdgeConv", "CGConv", "PointNetConv")
RECORDED += DERIVED
BIPARTITE = (*ATTENTION, *DERIVED, "SAGEConv", "GINConv", "GraphConv", "SimpleConv", "RGCNConv")
UNWEIGHTED = (*ATTENTION, *DERIVED, "SAGEConv", "GINConv", "ClusterGCNConv")
LISTS = ("edge_index", "int32", "strided", "stepped", "EdgeIndex")
MATRICES = ("coo", "coalesced coo", "csr", "csr with repeats", "csc")
MATRICES += ("SparseTensor",) * WITH_TORCH_SPARSE
GRAPHS = ("Graph", "Graph.from_dense", "Graph.complete")


@dataclass(frozen=True)
class Case:
    seed: int
    layer: str
    options: dict
    other_options: dict  # of a second layer of the same shape
    is_accelerated: bool  # or else imported from gnn_impls
    backend: str
    dtype: torch.dtype
    width: int
    features: str
    sources: int
    targets: int
    edges: int
    hub: int  # so many more edges lead to one node, and as many leave another
    form: str
    has_weights: bool
    call_options: dict
    frozen: tuple[str, ...]
    spoilt: tuple[str, float] | None  # which input holds a value that is not finite
    program: str
    memory: str  # how the features, weights and gradients lie in it
    offset: float  # of the first column of the features
    has_default_sizes: bool  # or else no graph is too small for a recording or for RGCN's rows

    @property
    def is_matrix(self):
        return self.form in MATRICES


class Dice(random.Random):
    def one_of(self, *choices):
        return self.choice(choices)

    def chance(self, share):
        return self.random() < share

    def flag(self, share=0.5):
        """True or false, as a program or a configuration file might spell it."""
        return self.one_of(bool, bool, int, np.bool_)(self.chance(share))

    def size(self, largest):
        """As often in one decade as in the next, and often beside a power of two."""
        size = int(largest ** self.random())
        return max(1, 2 ** size.bit_length() // 2 + self.randint(-1, 1)) if self.flag(0.3) else size


def attention_options(dice, width, out):
    return {
        "in_channels": width,
        "out_channels": out,
        "concat": dice.flag(0.7),
        "negative_slope": dice.one_of(0.2, 0.2, 0.2, 0, 1, -0.5, 2.0),
        "add_self_loops": dice.flag(),
        "fill_value": dice.one_of("mean", "add", "max", 0.0, 1),
        "bias": dice.flag(),
        "residual": dice.flag(0.2),
    }


def gcn_options(dice, width, out):
    normalize = dice.flag(0.75)
    return {
        "in_channels": width,
        "out_channels": out,
        "improved": dice.flag(0.3),
        "cached": dice.flag(0.2),
        "add_self_loops": dice.one_of(None, dice.flag(0.5 if normalize else 0)),
        "normalize": normalize,
        "bias": dice.flag(),
    }


def options_of(layer, dice, width, out):
    shape = {"in_channels": width, "out_channels": out, "bias": dice.flag()}
    loops = {"add_self_loops": dice.flag()}
    cached, normalize = {"cached": dice.flag(0.2)}, {"normalize": dice.flag(0.7)}
    aggr = {"aggr": dice.one_of("add", "sum", "mean", "mean", "mean", "max")}
    steps = {"K": dice.randint(1, 3)}
    root = {"root_weight": dice.flag(0.7), "project": dice.flag(0.2), "normalize": dice.flag(0.2)}
    options = {
        "GCNConv": gcn_options(dice, width, out),
        "GATConv": attention_options(dice, width, out),
        "GATv2Conv": attention_options(dice, width, out) | {"share_weights": dice.flag(0.3)},
        "TransformerConv": shape
        | {"concat": dice.flag(0.7), "beta": dice.flag(0.3), "root_weight": dice.flag(0.7)},
        "RGCNConv": shape
        | aggr
        | {"num_relations": RELATIONS, "root_weight": dice.flag(0.7)}
        | dice.one_of({}, {"num_bases": 2}, {"num_blocks": math.gcd(width, out, 4)}),
        "SAGEConv": shape | aggr | root,
        "GINConv": {"nn": (width, out), "eps": dice.one_of(0, 0.5), "train_eps": dice.flag()},
        "GraphConv": shape | aggr,
        "APPNP": steps | loops | cached | normalize | {"alpha": 0.1},
        "SGConv": shape | steps | loops | cached,
        "SSGConv": shape | steps | loops | cached | {"alpha": 0.1},
        "TAGConv": shape | steps | normalize,
        "GCN2Conv": loops | cached | normalize | {"channels": width, "alpha": 0.1},
        "LGConv": normalize,
        "ARMAConv": shape | {"num_stacks": dice.randint(1, 2), "num_layers": 2, "act": torch.tanh},
        "MixHopConv": shape | loops,
        "ChebConv": shape | {"K": 3, "normalization": dice.one_of("sym", "rw")},
        "ClusterGCNConv": shape | loops | {"diag_lambda": dice.one_of(0.0, 0.5)},
        "GatedGraphConv": {"out_channels": width, "num_layers": 1, "aggr": "mean"},
        "SimpleConv": aggr | {"combine_root": dice.one_of(None, "sum", "cat", "self_loop")},
        "LEConv": shape,
        "GINEConv": aggr | {"nn": (width, out)},
        "ResGatedGraphConv": shape,
        "EdgeConv": aggr | {"nn": (2 * width, out)},
        "CGConv": {"channels": width},
        "PointNetConv": aggr | loops | {"local_nn": (2 * width, out)},
    }[layer]
    return options | ({"flow": "target_to_source"} if dice.chance(0.03) else {})


def draw(seed):
    dice, is_quick = Dice(seed), seed < QUICK_SEEDS
    layer = dice.choice((*OURS[:4], *OURS, "RGCNConv") if dice.chance(0.7) else RECORDED)
    widths = (3, 8) if is_quick else (1, 3, 8, 8, 16, 17, 40, 64, 100)
    width, out = dice.choice(widths), dice.choice(widths)
    shared = {}
    if layer in ATTENTION:
        out = 3 if is_quick else min(out, 40)
        shared = {"heads": 2 if is_quick else dice.one_of(1, 2, 3, 8)}
        shared |= {"edge_dim": 2} if dice.chance(0.3) else {}
    if layer == "GINEConv" or (layer == "ResGatedGraphConv" and dice.chance(0.3)):
        shared = {"edge_dim": 2}
    if layer == "GINEConv" and seed % 2:  # the kernel then reads the caller's edge_attr
        shared = {"edge_dim": None}
    options, other_options = (options_of(layer, dice, width, out) | shared for _ in range(2))

    form = dice.choice(dice.one_of(LISTS[:1], LISTS, MATRICES, GRAPHS if layer in OURS else LISTS))
    features = dice.choice(
        ["plain"] * 5 + ["batch" if layer not in ATTENTION else "plain"]
        + ["pair", "pair", "no targets"] * (layer in BIPARTITE and form not in GRAPHS[1:])
    )  # fmt: skip
    # Sizes fall on both sides of where auto changes its choice, a product becomes our own, threads
    # start, a hub is split and, rarely, a result is streamed past the cache.
    is_square = form in GRAPHS[1:] or form in MATRICES  # PyG's gradient of a matrix is dense
    largest = 150 if form == "Graph.complete" else 1500 if is_square else 6000
    sources = dice.size(largest)
    if not (is_quick or is_square) and dice.chance(0.01):
        sources = dice.randint(30_000, 70_000)
    targets = dice.size(largest) if features == "pair" else sources
    edges = min(dice.size(40) * sources // dice.one_of(1, 2, 4), 20_000 if is_quick else 80_000)
    if form in ("strided", "stepped") and sources > 500:  # so many are compared by a kernel
        edges += 33_000 * dice.chance(0.5)
    hub = dice.one_of(2047, 2048, 2049, 5000, 5000 if is_quick else 17_000) * dice.chance(0.1)

    backend = "auto" if dice.chance(0.8) else dice.one_of("fused_cpu", "csr", "edge_list")
    has_weights = "edge_dim" in shared or (
        (layer not in UNWEIGHTED or form in MATRICES) and dice.chance(0.5)
    )
    call_options = {}
    if layer in ATTENTION and backend == "auto" and form != "Graph.complete" and dice.chance(0.25):
        call_options["return_attention_weights"] = dice.flag(0.8)
    # A Graph and a named back end refuse weights that are not finite, as the manual says.
    takes_any_weight = "edge_dim" in shared or (form not in GRAPHS and backend == "auto")
    places = ["x", "gradient"] + ["weights"] * (has_weights and takes_any_weight)
    spoilt = dice.choice(places), dice.one_of(torch.nan, torch.inf, -torch.inf)
    # PyG's second derivatives on an adj_t are wrong: its sparse kernels leave terms out.
    unfit = {"compiled": is_quick or dice.chance(0.7), "gradient_penalty": form in MATRICES}
    programs = [name for name in PROGRAMS if not unfit.get(name)]
    # Beyond this a softmax is saturated, and PyG's own gradients are rounding noise.
    offsets = (16.0, 16.0) if layer in ATTENTION else (2.0**8, 2.0**20)
    return Case(
        seed=seed,
        layer=layer,
        options=options,
        other_options=other_options,
        is_accelerated=layer not in OURS or dice.chance(0.5),
        backend=backend,
        dtype=torch.float32 if is_quick or dice.chance(0.8) else torch.float64,
        width=width,
        features=features,
        sources=sources,
        targets=targets,
        edges=edges,
        hub=hub,
        form=form,
        has_weights=has_weights,
        call_options=call_options,
        frozen=tuple(
            name
            for name, share in (("x", 0.25), ("parameters", 0.3), ("weights", 0.6))
            if dice.chance(share)
        ),
        spoilt=spoilt if dice.chance(0.2) else None,
        program=dice.choice(programs),
        memory=dice.one_of(*["plain"] * 4, "transposed", "stepped", "shifted", "negated"),
        offset=dice.choice(offsets) * dice.chance(0.7 if layer == "PointNetConv" else 0.1),
        has_default_sizes=dice.chance(0.5),
    )
