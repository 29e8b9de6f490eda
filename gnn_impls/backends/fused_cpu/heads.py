"""What both kinds of attention share: their arguments, dropout, and the merging of split hubs."""

from typing import Any

import torch
from torch import Tensor

from gnn_impls.aggregations import Aggregation
from gnn_impls.backends.fused_cpu.dropout import described
from gnn_impls.backends.fused_cpu.jit.processor import CPU
from gnn_impls.backends.fused_cpu.jit.runtime import Work, launch, scratch
from gnn_impls.backends.fused_cpu.kernels.dropout import drop_rows
from gnn_impls.backends.fused_cpu.schedule import Schedule


def edge_arguments(
    schedule: Schedule, work: Work, attention: Any, gathered: Tensor, like: Tensor
) -> tuple[Any, ...]:
    """How the arguments of every kernel over edges begin. The last three are scratch rows."""
    return (
        schedule.spans,
        schedule.neighbours,
        schedule.edge_ids,
        float(attention.negative_slope),
        _dropout(attention),
        int(gathered.nbytes > CPU.cache_bytes),
        *scratch(like, work, gathered.shape[1], schedule.longest, schedule.longest, 1),
    )


def merge_hubs(schedule: Schedule, shifts: Tensor, totals: Tensor, *averages: Any) -> None:
    """Fold the further rows of each hub into its first, by their shares of the whole softmax."""
    hubs, hub_of = schedule.hubs.unique(return_inverse=True)
    rows = torch.cat([hubs, torch.arange(schedule.nodes, schedule.rows, device="cpu")])
    hub_of = torch.cat([torch.arange(len(hubs), device="cpu"), hub_of])

    def add_up(values: Tensor) -> Tensor:
        return values.new_zeros(len(hubs), *values.shape[1:]).index_add_(0, hub_of, values)

    own = shifts[rows]
    shift = shifts[hubs].scatter_reduce_(0, hub_of[:, None].expand_as(own), own, "amax")
    # A row whose edges are all masked with -inf has no softmax of its own, and no share.
    is_masked = (own == -torch.inf) & (shift[hub_of] > -torch.inf)
    mass = (totals[rows] * (own - shift[hub_of]).exp()).masked_fill_(is_masked, 0)
    shifts[hubs], totals[hubs] = shift, add_up(mass)
    share = mass / totals[hubs][hub_of]
    for average in averages:
        if average is not None:
            parts = average[rows].view(*share.shape, -1) * share[..., None]
            average[hubs] = add_up(parts.masked_fill_(is_masked[..., None], 0)).view(
                -1, *average.shape[1:]
            )


def kept(count: int, heads: int, attention: Aggregation) -> Tensor:
    """[count, heads] bool: the attention weights that dropout keeps."""
    weights = torch.ones(count, heads, dtype=torch.float32, device="cpu")
    launch(Work(count), (drop_rows, _dropout(attention), weights, weights))
    return weights != 0


def _dropout(attention: Aggregation) -> tuple[int, int, float] | None:
    return None if attention.seed is None else described(int(attention.seed), attention.dropout)
