import pytest
import torch
import torch.nn.functional as F
import torch_geometric.nn as pyg
from torch import nn
from torch.testing import assert_close

from gnn_impls import GAT, GCN, DeepGAT, Graph, available_backends, models

NETWORKS = [GCN, GAT, DeepGAT]


@pytest.fixture
def inputs():
    return torch.randn(10, 6), torch.randint(10, (2, 30))


def cases():
    gcn, gat = pyg.GCNConv, pyg.GATConv
    blocks = [gat(6, 4, 2), gat(8, 6), gat(6, 4, 2), gat(8, 6)]
    return [
        (GCN(6, 4, 3, num_layers=1), F.relu, [gcn(6, 3)]),
        (GCN(6, 4, 3, num_layers=3), F.relu, [gcn(6, 4), gcn(4, 4), gcn(4, 3)]),
        (GAT(6, 4, 3, heads=2, output_heads=3), F.elu, [gat(6, 4, 2), gat(8, 3, 3, False)]),
        (DeepGAT(6, 4, 3, num_blocks=0), F.elu, [gat(6, 3)]),
        (DeepGAT(6, 4, 3, num_blocks=2, heads=2), F.elu, [*blocks, gat(6, 3)]),
    ]


def test_networks_equal_the_same_stack_of_pyg_layers(inputs):
    x, edge_index = inputs
    for model, activation, peers in cases():
        nn.ModuleList(peers).load_state_dict(model.convs.state_dict())
        h = peers[0](x, edge_index)
        for peer in peers[1:]:
            h = peer(activation(h), edge_index)
        assert_close(model.eval()(x, edge_index), h.log_softmax(1))


@pytest.mark.parametrize("network", NETWORKS)
def test_dropout_acts_only_in_training(network, inputs):
    model = network(6, 4, 3, backend="edge_list")
    assert not torch.equal(model(*inputs), model(*inputs))
    model.eval()
    assert torch.equal(model(*inputs), model(*inputs))


@pytest.mark.parametrize("network", [GAT, DeepGAT])
def test_arguments_reach_every_layer(network):
    model = network(6, 4, 3, dropout=0.25, backend="coo")
    assert {(conv.backend, conv.dropout) for conv in model.convs} == {("coo", 0.25)}


@pytest.mark.parametrize("network", NETWORKS)
def test_a_batch_equals_its_members(network):
    model = network(6, 4, 3, backend="edge_list").eval()
    x, adj = torch.randn(3, 5, 6), torch.rand(3, 5, 5) < 0.4
    members = [model(each, Graph.from_dense(matrix)) for each, matrix in zip(x, adj, strict=True)]
    assert_close(model(x, Graph.from_dense(adj)), torch.stack(members))


@pytest.mark.parametrize("network", NETWORKS)
def test_sparse_features_train_and_give_the_dense_result(network, inputs):
    model, x, edge_index = network(6, 4, 3, backend="edge_list"), inputs[0].relu(), inputs[1]
    model(x.to_sparse_coo(), edge_index)[:, 0].sum().backward()
    assert model.convs[0].lin.weight.grad.any()
    assert_close(model.eval()(x.to_sparse_coo(), edge_index), model(x, edge_index))


@pytest.mark.parametrize("training", [True, False])
def test_bad_features_are_refused_in_both_modes(training, inputs):
    x, edge_index = inputs
    for bad in (x.numpy(), x.long()):
        with pytest.raises(ValueError, match=r"^x "):
            GCN(6, 4, 3).train(training)(bad, edge_index)


@pytest.mark.parametrize(
    ("network", "bad"),
    [
        (GCN, {"num_layers": 0}),
        (GCN, {"dropout": 1.5}),
        (GAT, {"heads": 0}),
        (DeepGAT, {"num_blocks": -1}),
        (DeepGAT, {"in_channels": -1}),
    ],
)
def test_bad_arguments_are_named(network, bad):
    with pytest.raises(ValueError, match=f"{next(iter(bad))} must be"):
        network(**{"in_channels": 6, "hidden_channels": 4, "out_channels": 3} | bad)


@pytest.mark.parametrize("backend", ["auto", *available_backends()])
@pytest.mark.parametrize("convert", [torch.clone, torch.Tensor.to_sparse_coo])
def test_dropout_per_head_is_the_authors_equation(backend, convert, monkeypatch):
    def drop(x, p):
        """Each call has a mask of its own, which both models draw alike."""
        dropped = x.to_dense() * (torch.rand(x.shape) > p) / (1 - p)
        return dropped.to_sparse_coo() if x.is_sparse else dropped

    def by_hand(conv, x):
        h = [drop(x, 0.6) @ weight.T for weight in conv.lin.weight.chunk(conv.heads)]
        h = torch.stack(h, dim=1)
        scores = (h * conv.att_dst).sum(-1)[:, None] + (h * conv.att_src).sum(-1)
        alpha = F.leaky_relu(scores, 0.2).masked_fill(~adj.T[..., None], -torch.inf).softmax(1)
        out = torch.einsum("ijh,jhc->ihc", alpha, drop(h, 0.6))
        return (out.flatten(1) if conv.concat else out.mean(1)) + conv.bias

    monkeypatch.setattr(models, "dropout", drop)
    model = GAT(6, 4, 3, heads=3, output_heads=2, dropout_per_head=True, backend=backend)
    for conv in model.convs:
        conv.dropout = 0  # of the attention, whose masks each back end draws in its own way
        nn.init.normal_(conv.bias)
    x, adj = torch.randn(10, 6), (torch.rand(10, 10) < 0.3) | torch.eye(10, dtype=torch.bool)
    results = []
    for run in (
        lambda: model(convert(x), adj.nonzero().T),
        lambda: by_hand(model.convs[1], F.elu(by_hand(model.convs[0], x))).log_softmax(1),
    ):
        torch.manual_seed(0)
        out = run()
        results.append((out, torch.autograd.grad(out[:, 0].sum(), list(model.parameters()))))
    assert_close(*results, atol=1e-4, rtol=1e-4)
    assert model.convs[0].road.name != "pyg"


def test_dropout_per_head_refuses_a_hook_that_it_would_skip(inputs):
    model = GAT(6, 4, 3, dropout_per_head=True)
    model.convs[0].register_forward_hook(lambda *_: None)
    with pytest.raises(ValueError, match="no hooks"):
        model(*inputs)


def test_dropout_per_head_is_off_by_default_and_only_for_training(inputs):
    plain, model = GAT(6, 4, 3).eval(), GAT(-1, 4, 3, dropout_per_head=True)
    assert model(inputs[0].expand(2, 10, 6), inputs[1]).shape == (2, 10, 3)
    model.load_state_dict(plain.state_dict())
    assert not plain.dropout_per_head
    assert torch.equal(model.eval()(*inputs), plain(*inputs))


@pytest.mark.slow
def test_dropout_per_head_trains_when_compiled(inputs):
    model = GAT(6, 4, 3, dropout_per_head=True)
    torch.compile(model, backend="aot_eager")(*inputs)[:, 0].sum().backward()
    assert model.convs[0].lin.weight.grad.any()
