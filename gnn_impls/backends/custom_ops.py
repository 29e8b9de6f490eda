"""Register a fused kernel as a torch custom op.

`torch.library.custom_op` would do, but its first call imports the compiler, which takes seconds.
"""

from collections.abc import Callable
from typing import Any

import torch

_LIBRARY = torch.library.Library("gnn_impls", "FRAGMENT")


def define_op(
    name: str,
    run: Callable[..., Any],
    fake: Callable[..., Any],
    setup_context: Callable[..., None] | None = None,
    backward: Callable[..., Any] | None = None,
) -> Callable[..., Any]:
    """Define `torch.ops.gnn_impls.<name>`, whose schema comes from the annotations of `run`.

    An op without `backward` is itself part of a backward pass: differentiating it raises.
    """

    def refuse(ctx: Any, *grads: Any) -> None:
        raise RuntimeError("the fused back ends have no second derivative here: use 'edge_list'")

    qualified = f"gnn_impls::{name}"
    schema = torch.library.infer_schema(run, mutates_args=(), op_name=name)
    _LIBRARY.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
    _LIBRARY.impl(name, run, "CompositeExplicitAutograd")
    torch.library.register_fake(qualified, fake, lib=_LIBRARY)
    torch.library.register_autograd(
        qualified, backward or refuse, setup_context=setup_context, lib=_LIBRARY
    )
    op = getattr(torch.ops.gnn_impls, name).default

    def forward(ctx: Any, *inputs: Any) -> Any:
        output = run(*inputs)
        if setup_context is not None:
            setup_context(ctx, inputs, output)
        return output

    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward or refuse)}
    direct: Any = type(name, (torch.autograd.Function,), methods)

    def call(*inputs: Any) -> Any:
        # The dispatcher's Python layers take longer than the kernels do on a small graph.
        if not is_eager(inputs[0]):
            return op(*inputs)
        return direct.apply(*inputs) if torch.is_grad_enabled() else run(*inputs)

    return call


def is_eager(tensor: torch.Tensor) -> bool:
    """Whether `tensor` is plain data, and nothing records or transforms the calls made on it."""
    return not (
        torch.compiler.is_dynamo_compiling()
        or type(tensor) not in (torch.Tensor, torch.nn.Parameter)
        or torch._C._is_tracing()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._are_functorch_transforms_active()
    )
