"""A torch that has lost one of its private names must cost speed, and never a crash."""

import runpy

import pytest
import torch
from torch.testing import assert_close

import gnn_impls
from gnn_impls.compat import torch as compat
from tests.layers.both_imports import LAYERS, assert_same, inputs, with_gradients

NAMES = [
    "torch._C._are_functorch_transforms_active",
    "torch._C._len_torch_dispatch_stack",
    "torch._C._SetExcludeDispatchKeyGuard",
    "torch._C._dynamo.eval_frame.get_eval_frame_callback",
    "torch.nn.modules.module._global_forward_hooks",
    "torch.autograd.forward_ad._current_level",
]


def test_this_torch_has_them_all():
    assert compat.SEES_TRANSFORMS and compat.HAS_AUTOGRAD_IN_OPS and compat.is_plain_eager()
    assert not compat.may_have_hooks(torch.nn.Linear(1, 1))


@pytest.fixture(params=NAMES)
def _without_a_name(request, monkeypatch):
    with monkeypatch.context() as hiding:  # torch itself still needs the name
        hiding.delattr(request.param)
        found = runpy.run_path(compat.__file__)
    changed = {
        name: value
        for name, value in found.items()
        if (value is None or isinstance(value, bool)) and not name.startswith("__")
        if value != getattr(compat, name)
    }
    assert changed
    for name, value in changed.items():
        monkeypatch.setattr(compat, name, value)


@pytest.mark.usefixtures("_without_a_name")
def test_the_layers_still_give_pygs_numbers():
    def program(lib):
        layer, (x, edges) = LAYERS["GATConv"](lib), inputs()
        return with_gradients(layer(x, edges), layer, x), torch.func.jvp(
            lambda x: layer(x, edges), (x,), (x,)
        )

    assert_same(program)
    layer, arguments = LAYERS["GCNConv"](gnn_impls), inputs()
    assert_close(layer(*arguments), gnn_impls.set_backend(layer, "csr")(*arguments))
