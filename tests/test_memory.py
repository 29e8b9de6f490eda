import mmap
import time

import numpy as np
import pytest
import torch

from gnn_impls import memory
from gnn_impls.memory import peak_bytes

MIB = 2**20


def test_the_probe_reads_one_call_whatever_ran_before():
    torch.ones(300 * MIB, dtype=torch.uint8)
    assert peak_bytes(lambda: torch.ones(4096, 4096)) == pytest.approx(64 * MIB, abs=2 * MIB)
    assert peak_bytes(lambda: None) < MIB


@pytest.mark.parametrize("lacking", ["clear_refs", "the high-water mark"])
def test_the_probe_polls_where_the_kernel_cannot_tell(monkeypatch, tmp_path, lacking):
    (tmp_path / "status").write_text("VmRSS: 1 kB\n")
    monkeypatch.setattr(
        memory, "_PROCESS", tmp_path / "gone" if lacking == "clear_refs" else tmp_path
    )
    assert peak_bytes(lambda: torch.ones(4096, 4096)) == pytest.approx(64 * MIB, abs=4 * MIB)


@pytest.mark.parametrize("size", [1, 1000, 5 * MIB])
def test_allocations_are_exact_whatever_the_process_holds_or_frees(size):
    older, kept = [torch.empty(MIB)], []

    def call():
        kept.append(torch.empty(size, dtype=torch.uint8))
        out = torch.empty(2 * size, dtype=torch.uint8)
        older.clear()
        return out

    assert memory.allocated_by(call) == (3 * size, size)


def test_a_foreign_peak_counts_numpys_arrays_beside_torchs():
    assert memory.foreign_peak(lambda: (np.empty(8000), torch.empty(8000))) >= 12 * 8000


def test_a_foreign_peak_sees_memory_that_neither_counts():
    def call():
        with mmap.mmap(-1, 32 * MIB) as pages:
            pages[:: mmap.PAGESIZE] = b"1" * (32 * MIB // mmap.PAGESIZE)
            time.sleep(0.01)

    assert memory.foreign_peak(call) == pytest.approx(32 * MIB, abs=4 * MIB)
