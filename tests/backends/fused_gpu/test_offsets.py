"""Offsets past 2^31 elements. `test_compile` shows that no kernel multiplies in 32 bits."""

import pytest
import torch

from gnn_impls.backends.fused_gpu.runtime import launch, tile_for

WIDTH = 128
NODES = 2**31 // WIDTH + 2


def untouched_rows(path, dtype, device):
    """[NODES, WIDTH], which on the CPU takes up only the pages that are written to."""
    if device.type == "cpu":
        return torch.from_file(str(path), True, NODES * WIDTH, dtype=dtype).view(NODES, WIDTH)
    if torch.cuda.mem_get_info(device)[0] < 1.1 * NODES * WIDTH * dtype.itemsize:
        pytest.skip("the card has too little free memory")
    return torch.empty(NODES, WIDTH, dtype=dtype, device=device)


def test_rows_are_read_and_written_past_2_to_the_31(device, tmp_path):
    x = untouched_rows(tmp_path / "x", torch.float16, device)
    out = untouched_rows(tmp_path / "out", torch.float32, device)
    last = NODES - 1
    x[0], x[last] = torch.randn(2, WIDTH)
    pieces = torch.tensor([[last, 0, 2, last, 0]], device=device)
    neighbours = torch.tensor([0, last], dtype=torch.int32, device=device)
    weight, tile = torch.tensor([2.0, 4.0], device=device), tile_for(x, 1, WIDTH)
    schedule = pieces, 1, neighbours, torch.arange(2, device=device)
    launch("weighted_sum.weighted_sum", tile.grid(1), tile, x, None, weight, out, *schedule)
    torch.testing.assert_close(out[last], 2 * x[0].float() + 4 * x[last].float())
