"""What users do around a call. Each program takes a `Stage`, and returns what must equal PyG's."""

import copy
import gc
import pickle
import weakref

import torch
from torch.utils._pytree import tree_map_only
from torch.utils.checkpoint import checkpoint

from gnn_impls.layers.road import TwoRoads

PROGRAMS = {}


def program(function):
    PROGRAMS[function.__name__] = function
    return function


def first(value):
    """`x` from a pair of features, or the output from a call that also returns its attention."""
    return value[0] if isinstance(value, tuple) else value


def with_first(pair, value):
    return (value, *pair[1:]) if isinstance(pair, tuple) else value


@program
def training(stage):
    return stage.trained(stage.call())


@program
def no_grad_then_training(stage):
    with torch.no_grad():
        before = stage.call()
    return before, training(stage)


@program
def inference_then_training(stage):
    with torch.inference_mode():
        before = stage.call()
    return before, training(stage)


@program
def inputs_made_in_inference_mode(stage):
    with torch.inference_mode():
        graph = stage.in_form(*stage.new_edges())
        return [stage.call(with_first(stage.x, first(stage.x) * n), graph) for n in (1, 2)]


@program
def residual_in_place(stage):
    h = first(stage.x).clone()
    out = first(stage.call(with_first(stage.x, h)))
    h += out if out.shape == h.shape else out.sum()
    return stage.trained(h)


@program
def output_changed_in_place(stage):
    return stage.trained(first(stage.call()).mul_(2))


@program
def summed_output(stage):
    """Its gradient is one number, expanded."""
    return stage.gradients(first(stage.call()).sum())


@program
def unfrozen_later(stage):
    for leaf in stage.leaves.values():
        leaf.requires_grad_(False)
    graph = stage.in_form(stage.index, stage.weight)
    before = stage.call(graph=graph)
    for leaf in stage.leaves.values():
        leaf.requires_grad_()
    try:
        return before, stage.trained(stage.call(graph=graph))
    except ValueError as refusal:  # a Graph that copied its weights may refuse, but not ignore them
        if "make the Graph again" not in str(refusal):
            raise
        return before, stage.trained(stage.call(graph=stage.in_form(stage.index, stage.weight)))


@program
def frozen_later(stage):
    before = training(stage)
    for leaf in list(stage.leaves.values())[::2]:
        leaf.requires_grad_(False)
    return before, training(stage)


@program
def optimiser_step(stage):
    before = training(stage)
    with torch.no_grad():
        for leaf in stage.leaves.values():
            if leaf.requires_grad:
                leaf += stage.numbers(*leaf.shape, step=1 / 32, size=0.1).abs()
    if stage.case.is_matrix:  # a matrix holds a copy of the weights
        stage.graph = stage.in_form(stage.index, stage.weight)
    return before, training(stage)


@program
def edited_in_place(stage):
    """Through NumPy, which torch does not notice. A `Graph` is a copy, so it is made again."""
    before = tree_map_only(torch.Tensor, torch.clone, training(stage))  # it may hold the index
    index, weight = stage.index, stage.weight
    if not stage.case.form.startswith("Graph."):
        for edges in (index, stage.graph[0]):
            if type(edges) is torch.Tensor and edges.layout == torch.strided:
                edges.numpy()[0, -1:] = stage.case.sources - 1
    if weight is not None:
        weight.detach().numpy()[:1] += 1
    if stage.case.is_matrix or stage.case.form.startswith("Graph"):
        stage.graph = stage.in_form(index, weight)
    return before, training(stage)


def refilled(stage, tensor):
    """The gradients after a buffer got the next batch's values, in a way that torch cannot see."""
    loss = stage.loss(stage.call())
    before = stage.gradients(loss, retain_graph=True)
    tensor.data.copy_(tensor.detach().flip(0) + (tensor.is_floating_point() and 1))
    after = stage.gradients(loss)
    if not stage.is_ours:  # where PyG's own gradients change, there is nothing to match
        torch.testing.assert_close(after, before, equal_nan=True)
    return after


@program
def features_refilled_before_the_backward(stage):
    return refilled(stage, first(stage.x))


@program
def weights_refilled_before_the_backward(stage):
    return refilled(stage, first(stage.x) if stage.weight is None else stage.weight)


@program
def saved_elsewhere_then_refilled(stage):
    """As when activations are offloaded. Whatever the backward reads must pass through the hook."""
    with torch.autograd.graph.saved_tensors_hooks(lambda each: each.detach().clone(), lambda t: t):
        loss = stage.loss(stage.call())
    with torch.no_grad():
        for tensor in (*stage.leaves.values(), stage.index):
            tensor.zero_()
    return stage.gradients(loss)


@program
def arguments_die_with_the_call(stage):
    """Without the cycle collector, which may not run for many batches."""

    def call():
        x = tree_map_only(torch.Tensor, torch.clone, stage.x)
        edges = tree_map_only(torch.Tensor, torch.clone, (stage.index, stage.weight))
        stage.call(x, stage.in_form(*edges))
        given = [each for each in (first(x), *edges) if each is not None]
        return [weakref.ref(each.untyped_storage()) for each in given]

    gc.disable()
    try:
        with torch.no_grad():
            dropped = call()
        alive = [each() is not None for each in dropped + call()]
    finally:
        gc.enable()
    return {"alive": torch.tensor(alive).float() * (not stage.case.options.get("cached"))}


@program
def output_viewed(stage):
    return stage.trained(first(stage.call()).view(-1))


@program
def two_graphs_in_one_step(stage):
    other = stage.in_form(*stage.new_edges())
    results = [stage.call(graph=graph) for graph in (stage.graph, other, stage.graph)]
    return results, stage.gradients(sum(map(stage.loss, results)))


@program
def two_layers_on_one_graph(stage):
    other = stage.new_layer(stage.case.other_options)
    kinds = {isinstance(layer, TwoRoads) for layer in (other, stage.layer)}
    is_alike = len(kinds) == 1 and stage.case.form != "coo"
    graphs = (
        stage.graph,
        stage.graph if is_alike else stage.in_form(stage.index, stage.weight, other),
    )
    calls = [*zip(graphs, (stage.layer, other), strict=True)]
    return [stage.trained(stage.call(None, *call)) for call in (*calls, calls[0])]


@program
def settings_changed_later(stage):
    before = training(stage)
    for name in ("improved", "add_self_loops", "normalize", "negative_slope", "fill_value"):
        if name in stage.case.other_options:
            setattr(stage.layer, name, stage.case.other_options[name])
    if stage.case.form == "coo":  # PyG marks it as coalesced, and then multiplies it wrongly
        stage.graph = stage.in_form(stage.index, stage.weight)
    return before, training(stage)


@program
def checkpointed(stage):
    return stage.trained(checkpoint(stage.call, stage.x, use_reentrant=False))


@program
def checkpointed_while_lazy(stage):
    torch.manual_seed(0)
    stage.layer = stage.new_layer(stage.case.options, is_lazy=True)
    return checkpointed(stage)


@program
def checkpointed_with_other_graphs_between(stage):
    """What is kept about a graph differs between a call and its repeat, but the road must not."""
    graphs = stage.graph, stage.in_form(*stage.new_edges()), stage.graph
    results = [checkpoint(stage.call, stage.x, each, use_reentrant=False) for each in graphs]
    return stage.gradients(sum(map(stage.loss, results)))


@program
def checkpointed_by_reentry(stage):
    def block(x):
        return first(stage.call(with_first(stage.x, x)))

    out = checkpoint(block, first(stage.x).requires_grad_(), use_reentrant=True)
    stage.loss(out).backward()
    grads = {name: leaf.grad for name, leaf in stage.leaves.items()}
    return out, {
        f"gradient of {name}": torch.zeros_like(stage.leaves[name]) if grad is None else grad
        for name, grad in grads.items()
    }


@program
def backward_twice(stage):
    result = stage.call()
    return stage.trained(result), stage.trained(result)


@program
def gradient_penalty(stage):
    slopes = stage.gradients(stage.loss(stage.call()), create_graph=True)
    return stage.gradients(sum(map(stage.loss, slopes.values()), torch.zeros(())))


@program
def functional_gradient(stage):
    def loss(x):
        return first(stage.call(with_first(stage.x, x))).sin().sum()

    return {"gradient of x": torch.func.grad(loss)(first(stage.x).detach())}


@program
def copied_and_pickled(stage):
    with torch.no_grad():
        stage.call()
        twin = pickle.loads(pickle.dumps(copy.deepcopy(stage.layer)))
        graph = stage.in_form(stage.index, stage.weight)
        if stage.case.form.startswith("Graph"):
            graph = pickle.loads(pickle.dumps(graph))
        return stage.call(graph=graph, layer=twin)


@program
def dropout_at_its_ends(stage):
    """The masks are our own, so only none and all can be compared."""
    if "heads" in stage.case.options:
        stage.layer.dropout = 1.0
    return [stage.trained(stage.call(layer=stage.layer.train(mode))) for mode in (False, True)]


@program
def compiled(stage):
    layer, case = stage.layer, stage.case
    # The manual says that a compiled call refuses weights from which PyG computes NaN.
    has_bad_weights = case.spoilt and case.spoilt[0] == "weights"
    # PyG's code often cannot be compiled for these forms, and ours may then fail as it does.
    if (stage.is_ours or case.is_matrix or case.form == "EdgeIndex") and not has_bad_weights:
        torch.compiler.reset()
        layer = torch.compile(layer, backend="aot_eager", dynamic=case.seed % 2 == 0)
    result = stage.call(layer=layer)
    return {"output": result} | stage.gradients(stage.loss(result))
