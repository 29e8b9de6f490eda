"""`check`: find out by trying how a user's layer is called, and examine it."""

import inspect
import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import replace

import torch
from torch import Tensor, nn

from gnn_impls.suite.copies import copied, held_by, undisturbed
from gnn_impls.suite.equivalence.errors import full_precision
from gnn_impls.suite.own_layer import trials
from gnn_impls.suite.own_layer.calling import (
    FORMS,
    WITH_WEIGHTS,
    Calling,
    Probe,
    Result,
    first_line,
)
from gnn_impls.suite.own_layer.equations import STEPS
from gnn_impls.suite.own_layer.examination import examine
from gnn_impls.suite.own_layer.fitting import fit
from gnn_impls.suite.own_layer.parameters import Built, bindings, drawn, weights_of
from gnn_impls.suite.own_layer.reading import agree
from gnn_impls.suite.own_layer.verdict import Verdict

Build = Callable[[Tensor], nn.Module]

_CALLINGS = (
    *(Calling("edge_index", batched, "2, E") for batched in (False, True)),
    *(Calling("dense"), Calling("dense", True, "B, N, N"), Calling("dense", True)),
    *(Calling("dense", False, "N, N, 1"), Calling("coo")),
)
_ARGUMENT_NAMES = {"edge_index": "edge", "dense": "adj", "coo": "adj"}
_LARGEST_FIXED_GRAPH = 1500


def check(
    layer: nn.Module | Build, model: str | None = None, graph_as: str | None = None
) -> Verdict:
    """Say whether a layer is a correct GCN, GAT or GATv2, and name its mistake if it is not.

    It runs on copies, so the layer and the random state stay as they are.

    Args:
        layer: One layer, as a tutorial writes it. If its constructor takes the graph, pass a
            function that builds it, such as `lambda adj: Layer(16, 8, adj)`.
        model: "gcn", "gat" or "gatv2". By default it is found by trying.
        graph_as: "dense", "coo" or "edge_index". By default it is found by trying.

    >>> import torch_geometric
    >>> verdict = check(torch_geometric.nn.GATConv(16, 8, heads=2))
    >>> verdict.passed, verdict.line
    (True, 'gnn_impls.GATConv(16, 8, heads=2)')
    """
    if isinstance(layer, type) or not callable(layer):
        given = f"the class {layer.__name__}" if isinstance(layer, type) else repr(layer)[:80]
        raise ValueError(
            f"layer must be a torch.nn.Module or a function that builds one, got {given}"
        )
    if model not in (None, *STEPS):
        raise ValueError(f"model must be 'gcn', 'gat' or 'gatv2', got {model!r}")
    if graph_as not in (None, *FORMS):
        raise ValueError(f"graph_as must be 'dense', 'coo' or 'edge_index', got {graph_as!r}")
    if isinstance(layer, nn.Module):
        verdict = Verdict(type(layer).__name__, layer)
    elif isinstance(built := _built(layer, graph_as), str):
        return Verdict("The layer", None, unreadable=f"Building it from a graph raised {built}")
    else:
        verdict, layer = Verdict(type(built.layer).__name__, None), built
    verdict.unreadable = _obstacle(layer)
    if not verdict.unreadable:
        device = next(layer.parameters()).device
        with undisturbed(device), full_precision(), torch.autocast(device.type, enabled=False):
            verdict.unreadable = _judge(verdict, layer, model, graph_as)
    return verdict


def _built(build: Build, graph_as: str | None) -> Built | str:
    """The layer for some graph, or the first error. That may tell the one size that it takes."""
    sizes, errors = [trials.usual_nodes([])], []
    for nodes in sizes:
        for form in [graph_as] if graph_as else ["dense", "edge_index", "coo"]:
            plain = trials.plain(nodes, 1)
            try:
                with undisturbed(torch.device("cpu")):
                    layer = build(Calling(form).graph(plain.edges, None, plain.x.float()))
                if not isinstance(layer, nn.Module):
                    raise TypeError(f"it gave a {type(layer).__name__}, not a torch.nn.Module")
                return Built(build, layer)
            except Exception as error:  # a user's code may raise anything
                errors.append(first_line(error))
        numbers = {*map(int, re.findall(r"[0-9]+", errors[0]))} - {*sizes}
        sizes += sorted(each for each in numbers if 2 < each <= _LARGEST_FIXED_GRAPH)
    return errors[0]


def _obstacle(layer: nn.Module) -> str:
    if any(isinstance(each, torch.jit.ScriptModule) for each in layer.modules()):
        return "TorchScript hides what it calls. Check it before you script it."
    known = {*map(id, layer.modules()), *map(id, layer.parameters())}
    for each in held_by(layer):
        has_weights = isinstance(each, nn.Module) and [*each.parameters()]
        is_weight = isinstance(each, Tensor) and each.is_leaf and each.requires_grad
        if (has_weights or (is_weight and not [*layer.parameters()])) and id(each) not in known:
            return (
                "It holds weights that are not among its parameters(), so no optimiser would train "
                "them. Keep modules in an nn.ModuleList, and tensors as nn.Parameter."
            )
    if any(map(nn.parameter.is_lazy, layer.parameters())):
        return "Its parameters have no shapes yet. Call it once, and then check it."
    return "" if weights_of(layer) else "It has no parameters, and a GCN or GAT has a weight."


def _judge(verdict: Verdict, layer: nn.Module, model: str | None, graph_as: str | None) -> str:
    """Fill in the verdict, or return why the layer cannot be read."""
    try:
        layer = copied(layer, held_by(layer))
    except Exception as raised:  # an object's own way of copying may raise anything
        return f"It is checked on a copy, but copying raised {raised}"
    failures: list[tuple[Calling, Result]] = []
    probes, fixed = _search(layer, graph_as, failures)
    fits = (found for probe in probes if (found := fit(probe, model, fixed)))
    best = next(fits, None)
    if best and not best.exact:
        best = next((each for each in fits if each.exact), best)
    # On one size only, it may run by luck, unless it is known or gives nothing but NaN.
    if best and (best.exact or not fixed or probes[0].run(probes[0].plain()).output.isnan().all()):
        examine(verdict, best, probes, fixed)
        return ""
    if fixed or not probes:
        return _advice(layer, verdict.name, failures)
    probe = probes[0]
    shapes = ", ".join(f"{name} {list(each.shape)}" for name, each in weights_of(layer).items())
    return (
        f"It runs as {probe.calling}, from {probe.width} features to "
        f"{probe.run(probe.plain()).output.shape[1]}. But its parameters fit no "
        f"{model.upper() if model else 'GCN or GAT'} of those widths: {shapes}. If it has several "
        "layers, check one at a time."
    )


def _search(
    layer: nn.Module, graph_as: str | None, failures: list[tuple[Calling, Result]]
) -> tuple[list[Probe], bool]:
    """The ways that run, with the likeliest first, and whether they need one number of nodes."""
    largest_first = sorted(weights_of(layer).values(), key=Tensor.numel, reverse=True)
    sizes = [size for each in largest_first for size in reversed(each.shape) if size] or [1]
    widths = [*dict.fromkeys(sizes)][:5]
    held = [size for each in held_by(layer) if isinstance(each, Tensor) for size in each.shape]
    fixed = [n for n in dict.fromkeys(widths + held) if 2 < n <= _LARGEST_FIXED_GRAPH][:4]
    usual, values = trials.usual_nodes(widths), drawn(layer, 0)
    orders = ["x"] * isinstance(layer, Built) + ["x, graph", "graph, x", "(x, graph)", "(graph, x)"]
    callings = [each for each in _CALLINGS if graph_as in (None, each.form)]
    groups = [[each._replace(arguments=order) for each in callings] for order in orders]
    groups += [[WITH_WEIGHTS]] if graph_as in (None, "edge_index") else []
    for nodes, width, group in itertools.product([usual, *fixed], widths, groups):
        ran = []
        for calling in group:
            for probe in _types(Probe(layer, values, calling, width, nodes, torch.float32)):
                if not (result := probe.run(probe.plain())).raised:
                    ran.append(_with_its_mask(probe))
                    break
                if nodes == usual and probe.dtype == torch.float32 and not probe.calling.boolean:
                    failures.append((calling, result))
        if ran:
            return sorted(ran, key=_is_second_choice), nodes != usual
    return [], False


def _types(probe: Probe) -> Iterator[Probe]:
    """The widest dtype first, and numbers before a boolean mask."""
    masks = (False, True) if probe.calling.form == "dense" else (False,)
    is_mps = next(probe.layer.parameters()).is_mps
    for boolean, dtype in itertools.product(masks, [torch.float64, torch.float32][is_mps:]):
        yield replace(probe, calling=probe.calling._replace(boolean=boolean), dtype=dtype)


def _with_its_mask(probe: Probe) -> Probe:
    """A layer adds its matrix to the scores if -10,000 masks as -inf does, and -3 does not."""
    if probe.calling.form != "dense" or probe.calling.boolean:
        return probe
    plain, absent = probe.plain(), (-torch.inf, -1e4, -3)
    masks = [replace(probe, calling=probe.calling._replace(absent=each)) for each in absent]
    hard, firm, soft = (each.run(plain).output for each in masks)
    adds = agree(hard, firm, plain) and not agree(hard, soft, plain)
    attends = adds and bindings(probe.layer, probe.width, hard.shape[1], ["gat", "gatv2"])
    return masks[0] if attends else probe


def _is_second_choice(probe: Probe) -> bool:
    """Sparse products take a dense matrix too, but their author means a sparse one."""
    codes = [getattr(each.forward, "__code__", None) for each in probe.layer.modules()]
    names = {name for code in codes if code for name in code.co_names}
    return probe.calling.form == "dense" and bool(names & {"spmm", "sparse", "propagate"})


def _advice(layer: nn.Module, name: str, failures: list[tuple[Calling, Result]]) -> str:
    """What to do when no call works. The likeliest suits its arguments' names, and got furthest."""
    takes = inspect.signature((layer.layer if isinstance(layer, Built) else layer).forward)
    needs = [name for name, each in takes.parameters.items() if each.default is each.empty]
    held = (each for each in held_by(layer) if isinstance(each, Tensor) and not each.requires_grad)
    if len(needs) == 1 and not isinstance(layer, Built) and any(each.dim() > 1 for each in held):
        return (
            "If it was built with its graph, let the check build it for each graph:\n"
            f"    gnn_impls.check(lambda adj: {name}(..., adj))\n"
            f"    gnn-bench check --layer 'FILE:{name}(..., adj)'"
        )
    suited = [each for each in failures if _ARGUMENT_NAMES[each[0].form] in " ".join(needs)]
    calling, result = max(suited or failures, key=lambda each: len(each[1].watcher.called))
    return (
        f"No way of calling it worked. The likeliest was {calling}, which raised {result.raised}\n"
        "If it takes other arguments, fill in this class and check that:\n"
        f"    class Wrapped({name}):\n"
        "        def forward(self, x, graph):\n"
        f"            return super().forward({', '.join(f'{each}=...' for each in needs)})"
    )
