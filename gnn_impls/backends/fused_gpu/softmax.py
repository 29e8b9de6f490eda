"""What the forward passes of both kinds of attention write, and how their hubs are merged."""

from typing import Any, NamedTuple

from torch import Tensor

from gnn_impls.backends.fused_gpu.runtime import ALL_REGISTERS, launch, tile_for
from gnn_impls.backends.fused_gpu.schedule import Schedule


class Results(NamedTuple):
    """Each has a row for every target, and then the spare rows."""

    out: Tensor  # [H, C]
    attended: Any  # [H, C] `out` before its bias: a copy, since callers change `out` in place
    positive: Any  # [H, C] the part of `attended` that came over positive scores
    softmax: Tensor  # [3, H]

    @classmethod
    def empty(cls, way: Schedule, vector: Tensor, attended: bool, positive: bool) -> "Results":
        """In the dtype and the shape of the attention `vector`, with None for what is not asked."""
        out, *copies = (
            vector.new_empty(way.rows, *vector.shape) if wanted else None
            for wanted in (True, attended, positive)
        )
        return cls._make([out, *copies, vector.new_empty(way.rows, 3, len(vector))])

    def merged(self, way: Schedule, bias: Tensor | None) -> Tensor:
        """Complete the hubs' rows, and return `out` for the targets alone."""
        tile = tile_for(self.out, *self.out.shape[1:])
        grid = len(way.hubs), tile.head_blocks, tile.channel_blocks
        launch("softmax.merge_hubs", grid, tile, *self, bias, way.hubs, maxnreg=ALL_REGISTERS)
        return way.without_spare_rows(self.out)
