import pytest

from gnn_impls.training import Recipe
from gnn_impls.training.recipes import EarlyStopping

EPOCHS = [(1.0, 0.5), (0.9, 0.5), (0.8, 0.4), (0.85, 0.6), (0.9, 0.6), (0.9, 0.5)]


@pytest.mark.parametrize(
    ("watch_accuracy", "kept", "last"), [(False, [1, 2, 3], 5), (True, [1, 2], 6)]
)
def test_the_kept_epochs_and_the_last_one(watch_accuracy, kept, last):
    stopping = EarlyStopping(Recipe(0.1, 0, 100, patience=2, watch_accuracy=watch_accuracy))
    seen = [(stopping.observe(*epoch), stopping.exhausted) for epoch in EPOCHS]
    assert [number for number, (keep, _) in enumerate(seen, 1) if keep] == kept
    assert [stop for _, stop in seen].index(True) + 1 == last
