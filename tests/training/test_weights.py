from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import torch_geometric.nn as pyg
from torch import nn
from torch.testing import assert_close

from gnn_impls import GAT, GCN, DeepGAT, GCNConv
from gnn_impls.training import load_weights, save_weights

# Written by release 0.1.0. Never write it again: it stands for the files that users have.
FORMAT_1 = Path(__file__).with_name("format-1.pt")


@pytest.fixture
def inputs():
    return torch.randn(8, 3), torch.randint(8, (2, 20))


def test_format_1_still_opens_and_means_the_same(inputs):
    peers = nn.ModuleList([pyg.GATConv(3, 2, 2), pyg.GATConv(4, 2, 2, concat=False)])
    nn.ModuleDict({"convs": peers}).load_state_dict(torch.load(FORMAT_1)["state_dict"])
    x, edge_index = inputs
    expected = peers[1](F.elu(peers[0](x, edge_index)), edge_index).log_softmax(1)
    assert_close(load_weights(FORMAT_1, backend="edge_list")(x, edge_index), expected)


def test_weights_load_under_any_back_end(backend, inputs, tmp_path):
    model = GCN(3, 4, 2, backend="coo").eval()
    save_weights(model, tmp_path / "model.pt")
    loaded = load_weights(tmp_path / "model.pt", backend=backend)
    assert {conv.backend for conv in loaded.convs} == {backend}
    assert_close(loaded(*inputs), model(*inputs))


@pytest.mark.parametrize(
    "build",
    [
        lambda: GCN(-1, np.int64(4), 2, num_layers=3, dropout=np.float64(0.1), backend="dense"),
        lambda: GAT(3, 4, 2, heads=3, output_heads=2, backend="dense"),
        lambda: DeepGAT(3, 4, 2, num_blocks=1, heads=2, backend="dense"),
    ],
)
def test_every_network_comes_back_whole_and_trainable(build, inputs, tmp_path):
    model, x = build().double().eval(), inputs[0].double()
    expected = model(x, inputs[1])
    save_weights(model, tmp_path / "model.pt")
    loaded = load_weights(tmp_path / "model.pt", backend="dense")
    assert (type(loaded), loaded.dropout) == (type(model), model.dropout)
    assert torch.equal(loaded(x, inputs[1]), expected)
    assert all(parameter.requires_grad for parameter in loaded.parameters())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda stored: stored["state_dict"], "bare state_dict"),
        (lambda stored: [stored], "not a weights file"),
        (lambda stored: stored | {"object": Fraction(1, 2)}, "not a weights file"),
        (lambda stored: stored | {"format": 2}, "has format 2.*upgrade"),
        (lambda stored: stored | {"model": "MLP"}, "damaged.*MLP"),
        (lambda stored: stored | {"state_dict": {}}, "damaged.*Missing key"),
        (lambda stored: stored | {"arguments": stored["arguments"] | {"heads": 9}}, "mismatch"),
    ],
)
def test_other_torch_files_are_refused(change, message, tmp_path):
    torch.save(change(torch.load(FORMAT_1)), tmp_path / "other.pt")
    with pytest.raises(ValueError, match=message):
        load_weights(tmp_path / "other.pt")


@pytest.mark.parametrize("content", [b"", b"source,target\n", FORMAT_1.read_bytes()[:500]], ids=len)
def test_other_bytes_are_refused(content, tmp_path):
    (tmp_path / "other.pt").write_bytes(content)
    with pytest.raises(ValueError, match="not a weights file"):
        load_weights(tmp_path / "other.pt")


def test_what_could_not_be_loaded_is_not_saved(tmp_path):
    with pytest.raises(ValueError, match="not GCNConv"):
        save_weights(GCNConv(3, 2), tmp_path / "model.pt")
    with pytest.raises(ValueError, match="call it once"):
        save_weights(GCN(-1, 4, 2), tmp_path / "model.pt")
    assert not list(tmp_path.iterdir())
