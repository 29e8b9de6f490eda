import os

import numba
import pytest
import torch

from gnn_impls.backends.fused_cpu.jit import cache, runtime
from gnn_impls.compat import numba as compat


def _count(chunk, begin, end, out):
    out[0] = end


@pytest.fixture
def compiles(tmp_path, monkeypatch):
    """Run a kernel as a new process would, and say whether it had to be compiled."""
    runtime.launch(runtime.Work(0))
    worker = runtime._compiled["worker"]
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))

    def run():
        monkeypatch.setattr(runtime, "_compiled", {"worker": worker})
        out = torch.tensor([0])
        runtime.launch(runtime.Work(7), (_count, out))
        assert out.item() == 7
        return not isinstance(runtime._compiled[_count, ("pointer", torch.int64)], compat.Loaded)

    return run


def flip_a_bit(data):
    middle = len(data) // 2
    return data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:999], flip_a_bit])
def test_a_damaged_file_is_a_miss_and_is_replaced(compiles, tmp_path, damage):
    assert [compiles(), compiles()] == [True, False]
    (path,) = tmp_path.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert [compiles(), compiles()] == [True, False]


def test_another_cpu_and_other_sources_have_files_of_their_own(compiles, monkeypatch):
    assert compiles()
    triple, name, features = cache.TARGET
    monkeypatch.setattr(cache, "TARGET", (triple, name, features + ",+another"))
    assert [compiles(), compiles()] == [True, False]
    assert any(b"def exp(" in source for source in cache._SOURCES)
    monkeypatch.setattr(cache, "_SOURCES", [*cache._SOURCES, b"edited"])
    assert [compiles(), compiles()] == [True, False]


def test_a_folder_that_cannot_be_written_to(compiles, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", os.devnull)
    assert [compiles(), compiles()] == [True, True]


@pytest.mark.parametrize("name", ["serialize_using_object_code", "_unserialize"])
def test_a_private_name_that_is_gone_only_costs_the_cache(compiles, monkeypatch, name):
    monkeypatch.setattr(numba.core.codegen.CPUCodeLibrary, name, None)
    assert [compiles(), compiles()] == [True, True]
