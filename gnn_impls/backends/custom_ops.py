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
    return getattr(torch.ops.gnn_impls, name).default
