"""Check attention dropout, although each back end draws a mask of its own.

The output is linear in the mask. Where a target has no more distinct sources than a head has
channels, least squares finds how many of each pair's edges were kept. The reference then runs with
that mask, and must give the same output and the same gradients.
"""

import math
from typing import Any

import torch
from torch import Tensor

from gnn_impls.suite.equivalence.errors import Check
from gnn_impls.suite.operators.attention import edges_of
from gnn_impls.suite.operators.base import Operator
from gnn_impls.suite.operators.reference import Inputs

DEVIATIONS = 5.5  # a right mask is further than this from its rate once in 25 million checks


class MaskReader:
    def __init__(self, operator: Operator, layer: Any, inputs: Inputs) -> None:
        (sources, targets), self.keep = inputs.size, 1 - layer.dropout

        @torch.no_grad()
        def output(kept: Tensor) -> Tensor:
            mask = kept.to(inputs.x.device)[None, :, None].expand(targets, -1, layer.heads)
            out = operator.reference(layer, inputs._replace(dropout=mask)).out
            return out.cpu().unflatten(1, (layer.heads, -1))

        self.rest = output(torch.zeros(sources).double())  # [T, H, C]
        shares = [output(alone) - self.rest for alone in torch.eye(sources).double()]
        self.solver = torch.linalg.pinv(torch.stack(shares, dim=-1), rtol=1e-12)  # [T, H, S, C]
        source, target = edges_of(layer, inputs).cpu()
        counts = torch.bincount(target * sources + source, minlength=targets * sources)
        self.counts = counts.view(targets, sources, 1).expand(-1, -1, layer.heads).double()

    def mask(self, out: Tensor) -> Tensor:
        """[T, S, H] the nearest factors that whole edges, kept and scaled up, can give."""
        rows = out.detach().cpu().double().view_as(self.rest) - self.rest
        factors = torch.einsum("thsc,thc->tsh", self.solver, rows)
        kept = (factors * self.keep * self.counts).round().clamp(min=0).minimum(self.counts)
        return (kept / self.counts.clamp(min=1) / self.keep).to(out.device)

    def fault(self, first: Tensor, second: Tensor) -> Check | None:
        """What chance would not do to the masks of two calls."""
        is_pair = self.counts > 0
        draws = torch.stack([first, second]).cpu()[:, is_pair] * self.keep
        # A dense back end draws once for all the repeats of an edge, which varies most.
        spread = math.sqrt(self.keep * (1 - self.keep) / draws.numel())
        if abs((share := float(draws.mean())) - self.keep) > DEVIATIONS * spread:
            return Check(
                "dropout", math.inf, f"keeps {share:.0%} of the edges, not {self.keep:.0%}"
            )
        if draws.shape[1] > 60 and torch.equal(first, second):
            return Check("dropout", math.inf, "draws the same mask in every call")
        return None
