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
