"""`check`: read a user's layer and examine it, or say why it cannot be read."""

import torch
from torch import Tensor, nn

from gnn_impls.suite.copies import copied, held_by, undisturbed
from gnn_impls.suite.equivalence.errors import full_precision
from gnn_impls.suite.own_layer.calling import FORMS, Probe, Search, search
from gnn_impls.suite.own_layer.examination import Examination
from gnn_impls.suite.own_layer.fitting import fit
from gnn_impls.suite.own_layer.verdict import Verdict


def check(layer: nn.Module, model: str | None = None, graph_as: str | None = None) -> Verdict:
    """Say which equation `layer(x, graph)` computes, and name its mistake if that is no GCN or GAT.

    It runs on copies, so the layer and the random state stay as they are.

    Args:
        layer: One layer, as a tutorial writes it.
        model: "gcn" or "gat". By default it is found by trying.
        graph_as: "dense", "coo" or "edge_index". By default it is found by trying.

    >>> import torch_geometric
    >>> verdict = check(torch_geometric.nn.GATConv(16, 8, heads=2))
    >>> verdict.passed, verdict.line
    (True, 'gnn_impls.GATConv(16, 8, heads=2)')
    """
    if not isinstance(layer, nn.Module):
        given = f"the class {layer.__name__}" if isinstance(layer, type) else repr(layer)[:80]
        raise ValueError(f"layer must be an instance of torch.nn.Module, got {given}")
    if model not in (None, "gcn", "gat"):
        raise ValueError(f"model must be 'gcn' or 'gat', got {model!r}")
    if graph_as not in (None, *FORMS):
        raise ValueError(f"graph_as must be 'dense', 'coo' or 'edge_index', got {graph_as!r}")
    if obstacle := _obstacle(layer):
        return Verdict(layer, unreadable=obstacle)
    device = next(layer.parameters()).device
    with undisturbed(device), full_precision(), torch.autocast(device.type, enabled=False):
        try:
            specimen = copied(layer, held_by(layer))
        except Exception as raised:  # an object's own way of copying may raise anything
            return Verdict(
                layer, unreadable=f"It is checked on a copy, but copying raised {raised}"
            )
        return _judge(Verdict(layer), search(specimen, graph_as), model)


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
    return "" if [*layer.parameters()] else "It has no parameters, and a GCN or GAT has a weight."


def _judge(verdict: Verdict, found: Search, model: str | None) -> Verdict:
    fits = []
    for probe in found.probes:
        if (each := fit(probe, model, found.fixed)) is not None:
            fits.append(each)
            if each.exact:
                break
    best = max(fits, key=lambda each: each.exact, default=None)
    if best is None or (found.fixed and not (best.exact or _is_spoilt(best.guess.probe))):
        verdict.unreadable = _why_unreadable(found, model)
        return verdict
    Examination(verdict, best).run(found)
    return verdict


def _is_spoilt(probe: Probe) -> bool:
    return not probe.run(probe.plain()).output.isfinite().all()


def _why_unreadable(found: Search, model: str | None) -> str:
    if found.fixed or not found.probes:
        lines = ["It was called as layer(x, graph), in these ways:"]
        for raised in dict.fromkeys(found.attempts.values()):
            lines += [f"  {each}" for each, own in found.attempts.items() if own == raised]
            lines.append(f"    -> {raised}")
        return "\n".join(lines)
    probe = found.probes[0]
    named = probe.layer.named_parameters()
    shapes = ", ".join(f"{name} {list(each.shape)}" for name, each in named)
    widths = f"{probe.width} features to {probe.run(probe.plain()).output.shape[1]}"
    return (
        f"It runs on {probe.calling}, from {widths}. But its parameters fit no "
        f"{(model or 'GCN or GAT').upper().replace('OR', 'or')} of those widths: {shapes}. If it "
        "has several layers, check one at a time."
    )
