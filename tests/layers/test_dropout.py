import sys
from contextlib import nullcontext

import pytest
import torch
import torch.nn.functional as F
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

from gnn_impls import dropout
from gnn_impls.backends.fused_cpu import FusedCpu


@pytest.fixture
def any_size(monkeypatch):
    monkeypatch.setattr(sys.modules[dropout.__module__], "FEWEST_VALUES", 0)


def seeded(function, *arguments, seed=0, **options):
    torch.manual_seed(seed)
    return function(*arguments, **options)


@pytest.mark.parametrize("p", [0.001, 0.1, 0.5, 0.999])
def test_the_rate_is_exact_and_the_rest_is_rescaled(p):
    x = torch.rand(4001, 501) + 1
    out = seeded(dropout, x, p)
    kept = out != 0
    assert abs(kept.double().mean() - (1 - p)) < 4 * (p * (1 - p) / x.numel()) ** 0.5
    assert_close(out[kept], x[kept] / (1 - p))


def test_places_and_calls_are_independent():
    torch.manual_seed(0)
    first, second = (dropout(torch.ones(8192, 256)) - 1 for _ in range(2))
    columns = torch.cat([first[1:], first[:-1], second[1:]], dim=1)
    assert (columns.T.corrcoef() - torch.eye(768)).abs().max() < 0.06  # 5.4 standard errors
    assert first.sum(1).var() == pytest.approx(256, rel=0.07)


@pytest.mark.parametrize("shape", [(), (0, 3), (31,), (257,), (3, 5, 37), (700, 333)])
def test_the_mask_depends_on_the_seed_and_the_place_alone(shape, any_size):
    x, threads = torch.randn(shape), torch.get_num_threads()
    mask = seeded(dropout, torch.ones(300_000))[: x.numel()].view(shape)
    torch.set_num_threads(threads + 1)
    try:
        for same in (x, x.double(), torch.stack([x, x], -1)[..., 0]):
            assert torch.equal(seeded(dropout, same), same * mask)
    finally:
        torch.set_num_threads(threads)
    assert x.numel() < 9 or not torch.equal(seeded(dropout, x, seed=1), x * mask)


def test_every_derivative_repeats_the_mask_and_nothing_is_stored(any_size):
    x, stored = torch.randn(5, 9, dtype=torch.float64, requires_grad=True), []
    with torch.autograd.graph.saved_tensors_hooks(stored.append, id):
        dropout(x)
    assert not stored
    assert torch.autograd.gradcheck(lambda x: seeded(dropout, x), x, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(lambda x: seeded(dropout, x).square(), x)


def test_in_place(any_size):
    leaf = torch.ones(50, 8, requires_grad=True)
    x = leaf * 1
    assert dropout(x, inplace=True) is x
    x.sum().backward()
    assert x.unique().tolist() == [0, 2]
    assert torch.equal(leaf.grad, x)
    with pytest.raises(RuntimeError, match="leaf"):
        dropout(leaf, inplace=True)
    assert leaf.all()


def test_elsewhere_it_is_torchs(monkeypatch):
    x = torch.randn(2000, 9)
    assert dropout(x, training=False) is dropout(x=x, p=0) is x
    assert not dropout(x, 1).any()
    assert dropout(torch.full((19_999,), torch.nan)).isnan().all()
    with pytest.raises(ValueError, match="between 0 and 1"):
        dropout(x, 1.5)
    for wrap in (
        lambda f: lambda x: f(x.bfloat16()),
        lambda f: lambda x: f(x[:20]),
        lambda f: torch.compile(f, backend="eager", fullgraph=True),
    ):
        assert_close(seeded(wrap(dropout), x), seeded(wrap(F.dropout), x))
    monkeypatch.setattr(FusedCpu, "unavailable", lambda *_: "it is broken")
    assert torch.equal(seeded(dropout, x), seeded(F.dropout, x))


def jvp_level():
    return torch.autograd.forward_ad.dual_level()


def flop_counter():
    return FlopCounterMode(display=False)


@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize("mode", [flop_counter, jvp_level])
@pytest.mark.parametrize("watched", ["forward", "backward"])
def test_checkpointing_draws_one_mask_with_a_mode_around_one_pass(reentrant, mode, watched):
    x = torch.randn(2000, 9, requires_grad=True)
    with mode() if watched == "forward" else nullcontext():
        out = checkpoint(lambda x: dropout(x).square(), x, use_reentrant=reentrant)
    with mode() if watched == "backward" else nullcontext():
        out.sum().backward()
    assert_close(x.grad, 2 * out / x)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("p", [1e-12, 0.3, 1 - 1e-12])
def test_transforms_get_the_same_mask(dtype, p):
    x, drop = torch.randn(3, 6001, dtype=dtype), lambda x: dropout(x, p)
    right = seeded(drop, x)
    assert torch.equal(seeded(make_fx(drop)(x), x), right)
    assert torch.equal(seeded(torch.vmap(drop, randomness="same"), x[None])[0], right)
    assert torch.equal(seeded(torch.func.jvp, drop, (x,), (x,))[1], right)
    with jvp_level():
        out = seeded(drop, torch.autograd.forward_ad.make_dual(x, x))
        assert torch.equal(torch.autograd.forward_ad.unpack_dual(out).tangent, right)
    assert not torch.equal(*torch.vmap(dropout, randomness="different")(x.expand(2, 3, -1)))


def test_it_keeps_torchs_strides():
    x = torch.randn(40, 30, 40)
    views = x.transpose(0, 1), x.permute(2, 0, 1)[:, ::2], x[0].T.expand(19, -1, -1), x[:, :, ::2]
    for view in (*views, x[:, :1].expand_as(x).permute(2, 1, 0)):
        right = seeded(dropout, view.contiguous())
        for mode in (nullcontext, flop_counter):
            with mode():
                out = seeded(dropout, view)
            assert out.stride() == F.dropout(view).stride()
            assert torch.equal(out, right)


def test_lazily_negated_values_and_gradients():
    x = torch.randn(18_000, dtype=torch.complex64).conj().imag.as_strided((18_000,), (1,))
    assert x.is_neg()
    right, leaf = seeded(dropout, x.resolve_neg()), torch.ones(18_000, requires_grad=True)
    assert torch.equal(seeded(dropout, x), right)
    assert torch.equal(torch.autograd.grad(seeded(dropout, leaf), leaf, x)[0], right)
