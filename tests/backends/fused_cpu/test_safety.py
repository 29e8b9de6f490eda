"""Kernels check no bounds and share one compiler, so these faults would end or hang a process."""

import ctypes
import faulthandler
import mmap
import multiprocessing
import sys
import threading
import time

import pytest
import torch

from gnn_impls import GATConv, GATv2Conv, GCNConv, dropout
from gnn_impls.backends.fused_cpu.jit import runtime

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="it forks, and protects pages"),
    pytest.mark.filterwarnings("ignore:.*fork"),
]


def exit_code(function):
    child = multiprocessing.get_context("fork").Process(target=function)
    child.start()
    child.join(120)
    child.kill()
    return child.exitcode


def _store(chunk, begin, end, value, out):
    out[0] = value()


def test_a_fork_while_another_thread_compiles():
    compiling, out = threading.Event(), torch.zeros(1)

    def slowly():
        compiling.set()
        time.sleep(0.2)
        return 1

    def in_child():
        runtime.launch(runtime.Work(1), (_store, lambda: 2, out))
        assert out == 2

    thread = threading.Thread(target=runtime.launch, args=(runtime.Work(1), (_store, slowly, out)))
    thread.start()
    compiling.wait()
    assert exit_code(in_child) == 0
    thread.join()
    assert out == 1


def before_a_locked_page(storage):
    """A copy of these bytes, such that touching the next one ends the process."""
    size, page = storage.nbytes(), mmap.PAGESIZE
    room = torch.frombuffer(mmap.mmap(-1, (size // page + 2) * page), dtype=torch.uint8)
    last = ctypes.c_void_p(room[-page:].data_ptr())
    assert ctypes.CDLL(None).mprotect(last, ctypes.c_size_t(page), 0) == 0
    copy = room[-page - size : -page]
    ctypes.memmove(copy.data_ptr(), storage.data_ptr(), size)
    return copy


def fence_every_launch():
    """Each tensor that a kernel is given ends at a locked page."""
    kinds, parallel_for, copies = runtime._kinds, runtime._parallel_for, {}

    def fenced_kinds(arguments, frame):
        if not arguments or not callable(arguments[0]):  # no stage, but a part of one
            return kinds(arguments, frame)
        result = []
        for each in arguments:
            result += kinds([each], frame) if not callable(each) else [("constant", each)]
            if isinstance(each, torch.Tensor) and each.numel():
                storage = each.untyped_storage()
                if storage not in copies:
                    copies[storage] = before_a_locked_page(storage)
                frame[-1] += copies[storage].data_ptr() - storage.data_ptr()
        return tuple(result)

    def fenced_call(*arguments):
        failed = parallel_for(*arguments)
        while copies:
            storage, copy = copies.popitem()
            ctypes.memmove(storage.data_ptr(), copy.data_ptr(), len(copy))
        return failed

    runtime._kinds, runtime._parallel_for = fenced_kinds, fenced_call


def _read(chunk, begin, end, x, place, out):
    out[0] = x[place]


@pytest.mark.parametrize(("place", "is_inside"), [(2, True), (3, False)])
def test_the_fence_stops_a_read_past_the_end(place, is_inside):
    def in_child():
        faulthandler.disable()
        ctypes.CDLL(None).prctl(4, 0)  # PR_SET_DUMPABLE: leave no core file
        fence_every_launch()
        runtime.launch(runtime.Work(1), (_read, torch.ones(3), place, torch.ones(1)))

    assert (exit_code(in_child) == 0) == is_inside


def test_no_masked_tail_touches_what_lies_past_a_tensor():
    def in_child():
        torch.set_num_threads(1)
        fence_every_launch()
        x, edges = torch.randn(1031, 7, requires_grad=True), torch.randint(1031, (2, 3000))
        edges[:, 0] = 1030
        options = {"heads": 3, "dropout": 0.5, "backend": "fused_cpu"}
        for layer, extra in [
            (GCNConv(7, 13, backend="fused_cpu"), [torch.rand(3000, requires_grad=True)]),
            (GATConv(7, 5, edge_dim=1, **options), [torch.rand(3000)]),
            (GATv2Conv(7, 3, **options), []),
        ]:
            layer(dropout(x), edges, *extra).square().sum().backward()
        assert x.grad.isfinite().all()

    assert exit_code(in_child) == 0
