from dataclasses import replace
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from gnn_impls import GAT, GCN
from gnn_impls.training import Recipe, train
from tests.training.communities import CLASSES, FEATURES, community_task

RECIPE = Recipe(learning_rate=0.05, weight_decay=5e-4, max_epochs=30, patience=30)


def gcn():
    torch.manual_seed(0)
    return GCN(FEATURES, 4, CLASSES, backend="edge_list")


@pytest.mark.parametrize("network", [GCN, partial(GAT, heads=2)], ids=["gcn", "gat"])
def test_all_back_ends_follow_the_same_loss_curve(network, backend):
    def curve(name):
        torch.manual_seed(0)
        model = network(FEATURES, 4, CLASSES, dropout=0, backend=name).double()
        epochs = 3 if backend == "fused_gpu" else 20  # Triton's interpreter is slow
        run = train(model, community_task(torch.float64), replace(RECIPE, max_epochs=epochs))
        return [(epoch.train_loss, epoch.validation_loss) for epoch in run.epochs]

    losses = curve(backend)
    assert losses[-1] < losses[0]
    assert_close(
        losses, curve("dense" if backend == "edge_list" else "edge_list"), atol=1e-10, rtol=0
    )


def test_a_network_learns_the_communities():
    assert train(gcn(), community_task(), RECIPE).test_accuracy == 1


def test_it_stops_early_and_returns_to_the_kept_epoch():
    model, task = gcn(), community_task()
    # With these labels, learning the training split makes validation worse.
    task = replace(task, labels=torch.where(task.validation, 1 - task.labels, task.labels))
    run = train(model, task, replace(RECIPE, patience=4))
    assert len(run.epochs) == run.kept_epoch + 4
    loss = F.nll_loss(model(task.x, task.graph)[task.validation], task.labels[task.validation])
    assert loss.item() == pytest.approx(min(epoch.validation_loss for epoch in run.epochs))


def test_test_labels_change_nothing_but_the_test_accuracy():
    task = community_task()
    flipped = replace(task, labels=torch.where(task.test, 1 - task.labels, task.labels))
    first, second = (train(gcn(), each, RECIPE) for each in (task, flipped))
    assert [epoch[:3] for epoch in first.epochs] == [epoch[:3] for epoch in second.epochs]
    assert first.kept_epoch == second.kept_epoch
    assert first.test_accuracy == 1 - second.test_accuracy


def test_weight_decay_acts_only_on_the_named_parameters():
    plain, decayed = gcn(), gcn()
    for model, decay in ((plain, 0), (decayed, 100)):
        torch.manual_seed(0)
        train(model, community_task(), Recipe(0.1, decay, 1, 1, decayed="convs.0.lin"))
    assert not torch.equal(plain.convs[0].lin.weight, decayed.convs[0].lin.weight)
    assert torch.equal(plain.convs[1].lin.weight, decayed.convs[1].lin.weight)


def test_bad_settings_and_data_are_refused():
    task = community_task()
    with pytest.raises(ValueError, match="validation loss is nan in epoch 1"):
        train(gcn(), replace(task, x=task.x * torch.nan), RECIPE)
    with pytest.raises(ValueError, match="matches no parameter"):
        train(gcn(), task, replace(RECIPE, decayed="conv1"))
    with pytest.raises(ValueError, match="must be positive"):
        replace(RECIPE, max_epochs=0)
