import copy
import pickle

import pytest
import torch
import torch.nn.functional as F
import torch_geometric.nn as pyg
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

from gnn_impls import accelerate, dropout
from gnn_impls.backends.fused_cpu import FusedCpu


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
def test_the_mask_depends_on_the_seed_and_the_place_alone(shape):
    x, threads = torch.randn(shape), torch.get_num_threads()
    mask = seeded(dropout, torch.ones(300_000))[: x.numel()].view(shape)
    torch.set_num_threads(threads + 1)
    try:
        for same in (x, x.double(), torch.stack([x, x], -1)[..., 0]):
            assert torch.equal(seeded(dropout, same), same * mask)
    finally:
        torch.set_num_threads(threads)
    assert x.numel() < 9 or not torch.equal(seeded(dropout, x, seed=1), x * mask)


def test_every_derivative_repeats_the_mask_and_nothing_is_stored():
    x, stored = torch.randn(5, 9, dtype=torch.float64, requires_grad=True), []
    with torch.autograd.graph.saved_tensors_hooks(stored.append, id):
        dropout(x)
    assert not stored
    assert torch.autograd.gradcheck(lambda x: seeded(dropout, x), x, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(lambda x: seeded(dropout, x).square(), x)


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing(reentrant):
    x = torch.randn(40, 9, requires_grad=True)
    out = checkpoint(lambda x: dropout(x).square(), x, use_reentrant=reentrant)
    out.sum().backward()
    assert_close(x.grad, 2 * out / x)


def test_in_place():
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
    x = torch.randn(20, 9)
    assert dropout(x, training=False) is dropout(x, 0) is x
    assert not dropout(x, 1).any()
    assert dropout(torch.full((99,), torch.nan)).isnan().all()
    with pytest.raises(ValueError, match="between 0 and 1"):
        dropout(x, 1.5)
    for wrap in (
        lambda f: lambda x: f(x.bfloat16()),
        lambda f: torch.vmap(f, randomness="same"),
        lambda f: lambda x: torch.func.jvp(f, (x,), (x,)),
        lambda f: torch.compile(f, backend="eager", fullgraph=True),
    ):
        assert_close(seeded(wrap(dropout), x), seeded(wrap(F.dropout), x))
    monkeypatch.setattr(FusedCpu, "unavailable", lambda *_: "it is broken")
    assert torch.equal(seeded(dropout, x), seeded(F.dropout, x))


class Own(nn.Dropout):
    pass


def network():
    return nn.Sequential(pyg.MLP([4, 30, 30], dropout=0.5, norm=None), nn.Dropout(0.3), Own(0.1))


def test_accelerate_gives_it_to_plain_modules_and_can_take_it_back(capsys):
    plain, x = network(), torch.randn(20, 4)
    model = accelerate(copy.deepcopy(plain), verbose=True)
    said = capsys.readouterr().out.splitlines()
    assert said[-2:] == ["0 (MLP): faster dropout", "1 (Dropout): faster dropout"]
    first, second = plain[0].lins
    right = seeded(lambda: F.dropout(dropout(second(dropout(first(x).relu())), 0.3), 0.1))
    for each in (model, copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert torch.equal(seeded(each, x), right)
    assert not torch.equal(seeded(plain, x), right)
    assert torch.equal(seeded(accelerate(model, dropout=False), x), seeded(plain, x))


@pytest.mark.parametrize(
    "convert",
    [torch.jit.script, lambda model: torch.compile(model, backend="eager", fullgraph=True)],
)
def test_an_accelerated_model_can_be_scripted_and_compiled(convert):
    plain, x = network(), torch.randn(20, 4)
    model = convert(accelerate(copy.deepcopy(plain)))
    assert torch.equal(seeded(model, x), seeded(plain, x))


def test_a_traced_model_still_follows_eval():
    traced, x = torch.fx.symbolic_trace(accelerate(nn.Sequential(nn.Dropout()))), torch.ones(99)
    assert not traced(x).all()
    assert traced.eval()(x).all()


def test_a_patch_on_pygs_class_is_kept(monkeypatch):
    model = accelerate(pyg.MLP([4, 4, 4], dropout=0.5))
    monkeypatch.setattr(pyg.MLP, "forward", lambda self, x: "patched")
    assert model(torch.ones(2, 4)) == "patched"
