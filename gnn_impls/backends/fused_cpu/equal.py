"""Tell whether a bare `edge_index` still equals its kept copy, without reading that copy again.

The fingerprint is the NH hash of UMAC, twice for each block of indices. Its keys are random, so any
change, however regular, goes unseen with a chance of at most 2^-64.
"""

import os
from typing import Any

import torch
from torch import Tensor

from gnn_impls.backends.fused_cpu.jit.functions import lane_sum, minimum
from gnn_impls.backends.fused_cpu.jit.rows import Slice, runs
from gnn_impls.backends.fused_cpu.jit.runtime import Work, launch
from gnn_impls.backends.fused_cpu.jit.values import cast

BLOCK = 512
_LANES = 8
_NARROW_KEYS = torch.frombuffer(bytearray(os.urandom(8 * BLOCK)), dtype=torch.int32).view(2, BLOCK)
_KEYS = {torch.int32: _NARROW_KEYS, torch.int64: _NARROW_KEYS.long()}


def equal(given: Tensor, kept: Tensor) -> bool:
    """For indices of one shape, at least `BLOCK`. `kept` never changes, and fits in 32 bits."""
    in_pairs = given.stride(0) == 1  # as `pairs.t()` and `unique(dim=1)` leave them
    known = vars(kept).setdefault("fingerprints", {})
    if in_pairs not in known:
        known[in_pairs] = _fingerprint(kept.t() if in_pairs else kept)
    return torch.equal(_fingerprint(given.t() if in_pairs else given), known[in_pairs])


def _fingerprint(indices: Tensor) -> Tensor:
    count, values = indices.numel(), indices.contiguous().view(-1)
    work = Work(-(-count // BLOCK), 4 * count)
    hashes = indices.new_empty((work.rows, 3), dtype=torch.int64)
    launch(work, (_hash_blocks, count, values, _KEYS[indices.dtype], hashes))
    return hashes


def _hash_blocks(
    chunk: int, begin: int, end: int, count: int, indices: Any, keys: Any, hashes: Any
) -> None:
    for block in range(begin, end):
        start = minimum(block * BLOCK, count - BLOCK)  # the last overlaps the one before
        bits = cast(indices.full(0, Slice(0, _LANES)), "i64")
        sums = [bits, bits]
        for place, _ in runs(BLOCK, 2 * _LANES):
            a, b = (indices[Slice(start + place + by, _LANES)] for by in (0, _LANES))
            bits |= cast(a | b, "i64")
            sums = [
                total
                + _low(a + keys[k, Slice(place, _LANES)])
                * _low(b + keys[k, Slice(place + _LANES, _LANES)])
                for k, total in enumerate(sums)
            ]
        # The hashes see only the low half of each index.
        hashes[block, 0], hashes[block, 1], hashes[block, 2] = map(lane_sum, [*sums, bits >> 32])


def _low(vector: Any) -> Any:
    return cast(vector, "i64") & 0xFFFFFFFF
