"""The subset of Python that kernels are written in."""

import math
import operator
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import gnn_impls
from gnn_impls.backends.fused_cpu.jit import functions
from gnn_impls.backends.fused_cpu.jit.functions import head_sums
from gnn_impls.backends.fused_cpu.jit.lowering import KernelError, inlined
from gnn_impls.backends.fused_cpu.jit.rows import Slice, tiles
from gnn_impls.backends.fused_cpu.jit.runtime import Work, launch
from gnn_impls.backends.fused_cpu.jit.values import where

DTYPES = [torch.float32, torch.float64]
SPECIAL = [
    -math.inf,
    -3.0,
    -1e-42,
    -0.0,
    0.0,
    1e-320,
    1e-42,
    1e-9,
    1.0,
    3.0,
    1e4,
    math.inf,
    math.nan,
]


def _apply(chunk, begin, end, function, operands, out):
    for row in range(begin, end):
        for tile in tiles(out):
            out[row, tile] = function(*[operand[row, tile] for operand in operands])


def apply(function, *operands):
    out = torch.empty_like(operands[0])
    launch(Work(len(out)), (_apply, function, operands, out))
    return out


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("name", "epsilons"), [("exp", 3), ("tanh", 4), ("log", 3), ("sqrt", 1)])
def test_a_function_keeps_its_stated_error(name, epsilons, dtype):
    reach = 87.3 if dtype is torch.float32 else 708.3
    x = torch.cat([torch.linspace(-end, end, 70_000, dtype=dtype) for end in (reach, 2, 1e-4)])
    x = torch.cat(
        [x.exp() if name in ("log", "sqrt") else x, torch.tensor([*SPECIAL, 2], dtype=dtype)]
    )
    actual, right = apply(getattr(functions, name), x.view(-1, 7)), getattr(x.double(), name)()
    limits = {"rtol": epsilons * torch.finfo(dtype).eps, "atol": 0, "equal_nan": True}
    assert_close(actual.flatten(), right.to(dtype), **limits)


@pytest.mark.parametrize("dtype", DTYPES)
def test_wide_exp_reaches_both_ends_of_the_range(dtype):
    limits, reach = torch.finfo(dtype), 140 if dtype is torch.float32 else 800
    x = torch.cat([torch.linspace(-reach, reach, 70_000), torch.tensor([*SPECIAL, 2])]).to(dtype)
    actual, right = apply(functions.wide_exp, x.view(-1, 7)).flatten(), x.double().exp().to(dtype)
    assert_close(actual, right, rtol=3 * limits.eps, atol=limits.tiny * limits.eps, equal_nan=True)


def test_a_lazily_negated_tensor_is_read_with_its_sign():
    x = torch.randn(6, 8, dtype=torch.complex64).conj().imag.as_strided((6, 8), (8, 1))
    assert x.is_neg()
    assert_close(apply(operator.add, torch.ones(6, 8), x), x + 1)


MOVED = """
import pathlib, shutil, sys
installed, folder = map(pathlib.Path, sys.argv[1:])
archive = pathlib.Path(shutil.make_archive(folder / "all", "zip", installed.parent, "gnn_impls"))
sys.path.insert(0, str(archive))
import linecache, torch, gnn_impls
assert gnn_impls.__file__.startswith(str(archive))
x, edge_index = torch.randn(5000, 8, requires_grad=True), torch.randint(5000, (2, 40_000))
gnn_impls.GCNConv(8, 8)(x, edge_index)
archive.unlink(), linecache.clearcache()
layer = gnn_impls.GATConv(8, 8, heads=2)
layer(x, edge_index).sum().backward()
assert layer.road.name == "fused_cpu"
"""


@pytest.mark.slow
def test_kernels_compile_from_a_zip_and_after_their_files_have_changed(tmp_path):
    installed = Path(gnn_impls.__file__).parent
    subprocess.run([sys.executable, "-c", MOVED, installed, tmp_path], check=True, cwd=tmp_path)


@pytest.mark.parametrize(
    ("ours", "right"),
    [
        (functions.maximum, torch.maximum),
        (functions.minimum, torch.minimum),
        *[(each, each) for each in (operator.eq, operator.ne, operator.lt, operator.ge)],
        (lambda a, b: where(~(a > b), abs(a), -b), lambda a, b: a.abs().where(~(a > b), -b)),
    ],
)
def test_special_values_are_treated_as_in_torch(ours, right):
    a, b = (
        each.contiguous() for each in torch.meshgrid([torch.tensor(SPECIAL)] * 2, indexing="ij")
    )
    assert_close(apply(ours, a, b), right(a, b).float(), rtol=0, atol=0, equal_nan=True)


def test_an_expression_has_the_same_bits_whatever_else_uses_its_parts():
    def again(a, b, c, kept):
        product = a * b
        return where(product + c == kept, 1, product)

    a, b, c = torch.randn(3, 100, 37)
    assert (apply(again, a, b, c, apply(lambda a, b, c: a * b + c, a, b, c)) == 1).all()


def _head_sums(chunk, begin, end, h, out):
    heads, channels = (Slice(0, size) for size in h.sizes)
    out[0, heads] = head_sums(h[0, heads, channels] + 1)


@pytest.mark.parametrize("dtype", DTYPES)
def test_sums_across_lanes_and_stores_keep_to_their_own_values(dtype, processor):
    for heads, channels in [(1, 1), (9, 1), (5, 2), (3, 3), (6, 4), (3, 7), (8, 8), (2, 21)]:
        h, out = (
            torch.randint(99, (2, heads, channels), dtype=dtype),
            torch.zeros(2, heads, dtype=dtype),
        )
        launch(Work(1), (_head_sums, h, out))
        assert out.tolist() == [(h[0] + 1).sum(1).tolist(), [0] * heads]


def collatz(n):
    steps = 0
    while n != 1:
        if n & 1:  # noqa: SIM108
            following = 3 * n + 1
        else:
            following = n // 2
        n, steps = following, steps + 1
    return steps


def _control_flow(chunk, begin, end, steps_of, out):
    pair = [0, 1]
    for n in range(1, 30):
        if n == 4:
            continue
        for limit in (200, 100):
            if steps_of(n) > limit:
                break
            pair = [pair[1], pair[0] + steps_of(n)]
    out[0], out[1] = pair


def test_loops_and_branches_run_as_in_python():
    out, right = torch.zeros(2, dtype=torch.int64), [0, 0]
    launch(Work(1), (_control_flow, inlined(collatz), out))
    _control_flow(0, 0, 1, collatz, right)
    assert out.tolist() == right


def _tries(chunk, begin, end, x):
    with open("file"):
        pass


def _tests_a_value(chunk, begin, end, x):
    x[0, 0] = max(begin, end)


def _tests_a_vector(chunk, begin, end, x):
    if x[0, Slice(0, 4)] > 0:
        pass


def _changes_a_type(chunk, begin, end, x):
    while begin < end:
        begin = x[0, 0]


def _changes_a_list(chunk, begin, end, x):
    (sums := [0]).append(0)
    sums[0] += 1


def _returns_early(chunk, begin, end, x):
    for _ in range(end):
        return


def _mixes_shapes(chunk, begin, end, x):
    x[0, Slice(0, 4)] = x[0, Slice(0, 3)]


@pytest.mark.parametrize(
    ("kernel", "line", "reason"),
    [
        (_tries, 1, "cannot have this statement"),
        (_tests_a_value, 1, "only `if` and `while`"),
        (_tests_a_vector, 1, "cannot be tested"),
        (_changes_a_type, 1, "begin changes its type"),
        (_changes_a_list, 2, "item assignment"),
        (_returns_early, 2, "cannot have this statement"),
        (_mixes_shapes, 1, "differ in shape"),
    ],
)
def test_a_construct_outside_the_subset_is_an_error_with_its_line(kernel, line, reason):
    place = f"test_jit.py, line {kernel.__code__.co_firstlineno + line}, "
    with pytest.raises(KernelError, match=f"{place}.*{reason}"):
        launch(Work(1), (kernel, torch.zeros(1, 4)))
    assert apply(abs, -torch.ones(1, 1)).item() == 1
