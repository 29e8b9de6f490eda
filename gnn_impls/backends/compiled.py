"""An aggregation as one opaque op, so that `torch.compile` traces neither graph nor back end.

Layouts depend on the data, so they are found or built when the op runs, as in any other call. The
op records its own small autograd graph, which a ticket carries to the backward op.
"""

import functools
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import get_gradient_edge, saved_tensors_hooks

from gnn_impls.aggregations import AGGREGATIONS, Aggregation
from gnn_impls.aggregations.request import Links, Request, cast
from gnn_impls.backends import dispatch
from gnn_impls.compat.torch import autograd_in_op
from gnn_impls.graph import Edges, Graph

_TAGS = (torch.Tag.cudagraph_unsafe,)
# By the storage of their ticket, so that a recording lives as long as a backward may come.
_recordings: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()


def aggregate(links: Links, request: Request, aggregation: Aggregation) -> Tensor:
    """As `dispatch.aggregate`, for a `Graph` or an `edge_index`."""
    index, weight, is_graph = links.value, links.weight, isinstance(links.value, Graph)
    if is_graph:
        if request.weighted and weight is None:
            weight = index._unchecked_weight()
        index = index._edges._index
    slots = [weight, *[getattr(aggregation, name) for name in aggregation.operands]]
    tensors = [tensor for tensor in slots if tensor is not None]
    # Under a dispatch mode the op draws what a plain call would, so a checkpoint gets one mask.
    needs_a_seed = aggregation.dropout and torch.compiler.is_compiling()
    return _forward(
        tensors=tensors,
        filled=[tensor is not None for tensor in slots],
        wanted=[tensor.requires_grad and torch.is_grad_enabled() for tensor in tensors],
        method=aggregation.method,
        # Never empty, or torch would take it for a list of tensors.
        numbers=[
            request.loop_weight,
            *[getattr(aggregation, name) for name in aggregation.numbers],
        ],
        sizes=[links.sources, links.targets],
        dtype=request.dtype,
        index=index,
        is_graph=is_graph,
        # With the seed as an input the op is pure, so the compiler may merge or repeat calls.
        seed=torch.randint(2**62, (), device="cpu") if needs_a_seed else None,
        backend=request.backend,
        self_loops=request.self_loops,
        normalize=request.normalize,
        weighted=request.weighted,
        own_targets=request.own_targets,
    )[0]


@torch.library.custom_op("gnn_impls::aggregate", mutates_args=(), tags=_TAGS)
def _forward(
    tensors: list[Tensor],
    filled: list[bool],
    wanted: list[bool],
    method: str,
    numbers: list[float],
    sizes: list[int],
    dtype: torch.dtype,
    index: Tensor | None,
    is_graph: bool,
    seed: Tensor | None,
    backend: str,
    self_loops: bool,
    normalize: str | None,
    weighted: bool,
    own_targets: bool,
) -> tuple[Tensor, Tensor]:
    request = Request(
        kind=AGGREGATIONS[method],
        backend=backend,
        dtype=dtype,
        self_loops=self_loops,
        normalize=normalize,  # type: ignore[arg-type]
        loop_weight=numbers[0],
        weighted=weighted,
        own_targets=own_targets,
    )
    ticket, device = torch.zeros(1, device="cpu"), tensors[0].device
    with ExitStack() as contexts:
        if seed is not None:
            contexts.enter_context(_seeded(int(seed), device))
        if any(wanted):
            contexts.enter_context(autograd_in_op())
            contexts.enter_context(saved_tensors_hooks(Tensor.detach, lambda saved: saved))
            # Copies, because compiled code reuses an input's memory once this op has returned.
            tensors = [
                t.detach().clone().requires_grad_(w) for t, w in zip(tensors, wanted, strict=True)
            ]
        else:
            contexts.enter_context(torch.no_grad())
        weight, *slots = _spread(tensors, filled)
        links = Links(
            _graph(index, sizes[0], device) if is_graph else index, sizes[0], sizes[1], weight
        )
        out, name = dispatch.aggregate(links, request, _record(method, slots, numbers[1:]))
        out = cast(out, dtype)
        if any(wanted):
            leaves = [tensor for tensor in tensors if tensor.requires_grad]
            _recordings[ticket.untyped_storage()] = get_gradient_edge(out), leaves
    # The compiler may write to the output, which only our fused back ends are known not to keep.
    is_own = name.startswith("fused_") and out.is_contiguous() and not out.storage_offset()
    return out.detach() if is_own else out.detach().clone(
        memory_format=torch.contiguous_format
    ), ticket


@torch.library.custom_op("gnn_impls::aggregate_backward", mutates_args=(), tags=_TAGS)
def _backward(ticket: Tensor, grad: Tensor, shapes: list[int], like: list[Tensor]) -> list[Tensor]:
    if ticket.untyped_storage() not in _recordings:
        raise RuntimeError("a compiled graph layer cannot have its saved tensors moved or copied")
    out, leaves = _recordings[ticket.untyped_storage()]
    with autograd_in_op():
        grads = torch.autograd.grad(out, leaves, grad, retain_graph=True, allow_unused=True)
    return [
        torch.zeros_like(leaf).contiguous() if each is None else _own_memory(each, grad, grads)
        for leaf, each in zip(leaves, grads, strict=True)
    ]


@_forward.register_fake
def _forward_shapes(tensors: list[Tensor], filled: list[bool], *rest: Any) -> tuple[Tensor, Tensor]:
    _, method, numbers, (_, targets), dtype, *_ = rest
    record = _record(method, _spread(tensors, filled)[1:], numbers[1:])
    return record.x.new_empty(record.shape(targets), dtype=dtype), torch.empty(1, device="cpu")


@_backward.register_fake
def _backward_shapes(_: Tensor, grad: Tensor, shapes: list[int], like: list[Tensor]) -> Any:
    lengths = iter(shapes)
    return [kind.new_empty([next(lengths) for _ in kind.shape]) for kind in like]


def _remember(ctx: Any, inputs: Any, output: tuple[Tensor, Tensor]) -> None:
    tensors, _, ctx.wanted, *_ = inputs
    leaves = [tensor for tensor, wanted in zip(tensors, ctx.wanted, strict=True) if wanted]
    # Only their shapes and types: saving the inputs would keep each beside its copy.
    ctx.shapes = [length for leaf in leaves for length in leaf.shape]
    ctx.kinds = [(leaf.dim(), leaf.dtype) for leaf in leaves]
    ctx.mark_non_differentiable(output[1])
    ctx.save_for_backward(output[1])


def _differentiate(ctx: Any, grad: Tensor, _: Any) -> tuple[Any, ...]:
    like = [grad.new_empty([0] * dims, dtype=dtype) for dims, dtype in ctx.kinds]
    grads = _backward(*ctx.saved_tensors, grad, ctx.shapes, like)
    return _spread(grads, ctx.wanted), *[None] * (len(ctx.needs_input_grad) - 1)


_forward.register_autograd(_differentiate, setup_context=_remember)


def _record(method: str, tensors: list[Any], numbers: list[float]) -> Aggregation:
    kind = AGGREGATIONS[method]
    return kind(**dict(zip(kind.operands + kind.numbers, tensors + numbers, strict=True)))


def _spread(tensors: list[Tensor], filled: list[bool]) -> list[Any]:
    rest = iter(tensors)
    return [next(rest) if is_filled else None for is_filled in filled]


def _own_memory(tensor: Tensor, given: Tensor, results: Any) -> Tensor:
    """An op's results must be contiguous, and share memory with nothing."""
    start = tensor.untyped_storage().data_ptr()
    others = [given, *(each for each in results if each is not None)]
    sharers = sum(each.untyped_storage().data_ptr() == start for each in others)
    if sharers == 1 and tensor.is_contiguous() and not tensor.storage_offset():
        return tensor
    return tensor.clone(memory_format=torch.contiguous_format)


def _graph(index: Tensor | None, nodes: int, device: torch.device) -> Any:
    """The `Graph` that `index` came from, so that its layouts serve and nothing is compared."""
    if index is None:
        return _complete(nodes, device)
    owner = Graph._owning(index)
    if owner is None:
        return index
    return owner if owner._weight is None else owner.cached("bare", lambda: Graph(owner._edges))


@functools.lru_cache(maxsize=4)
def _complete(nodes: int, device: torch.device) -> Graph:
    return Graph(Edges(None, nodes, device))


@contextmanager
def _seeded(seed: int, device: torch.device) -> Iterator[None]:
    devices = [] if device.type == "cpu" else [device]
    with torch.random.fork_rng(devices, device_type=device.type):
        torch.default_generator.manual_seed(seed)
        for each in devices:
            state = torch.Generator(each).manual_seed(seed).get_state()
            torch.get_device_module(each).set_rng_state(state, each)
        yield
