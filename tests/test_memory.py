import pytest
import torch

from gnn_impls import memory
from gnn_impls.memory import cgroup_headroom, peak_bytes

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


@pytest.mark.parametrize(
    ("line", "folder", "names"),
    [
        ("0::/pod/job", "pod", ("memory.max", "memory.current", "inactive_file")),
        (
            "4:memory:/pod/job",
            "memory/pod",
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
        ),
    ],
)
def test_a_container_limit_above_the_process_counts(tmp_path, line, folder, names):
    group = tmp_path / folder
    (group / "job").mkdir(parents=True)
    (group / "job" / names[0]).write_text("max\n")
    (group / names[0]).write_text("1000\n")
    (group / names[1]).write_text("700\n")
    (group / "memory.stat").write_text(f"anon 600\n{names[2]} 100\n")
    (tmp_path / "membership").write_text(f"3:cpu:/\n{line}\n")
    assert cgroup_headroom(tmp_path, tmp_path / "membership") == [400]
