import numpy as np
import pytest
from torch_geometric.datasets import Planetoid

from gnn_impls.data.datasets import load_dataset, load_graph


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    def offline(self):
        raise ConnectionError("no network")

    monkeypatch.setattr(Planetoid, "download", offline)
    monkeypatch.setenv("GNN_IMPLS_DATA", str(tmp_path))
    return tmp_path


def raw_folder(root, name):
    (root / name / "raw").mkdir(parents=True)
    return root / name / "raw"


def test_a_name_in_any_case_loads_without_printing(root, capsys):
    masks = np.ones((1, 4), dtype=bool)
    np.savez(
        raw_folder(root, "minesweeper") / "minesweeper.npz",
        node_features=np.eye(4, dtype=np.float32),
        node_labels=np.array([0, 1, 0, 1]),
        edges=np.array([[0, 1]]),
        train_masks=masks,
        val_masks=masks,
        test_masks=masks,
    )
    graph = load_graph("MineSweeper")
    assert (graph.num_nodes, graph.edge_index.tolist()) == (4, [[0, 1], [1, 0]])
    assert capsys.readouterr().out == ""


def test_the_graphs_of_a_collection_stand_side_by_side(root):
    raw = raw_folder(root, "MUTAG")
    (raw / "MUTAG_A.txt").write_text("1, 2\n3, 5\n")
    (raw / "MUTAG_graph_indicator.txt").write_text("1\n1\n2\n2\n2\n")
    (raw / "MUTAG_graph_labels.txt").write_text("1\n-1\n")
    (raw / "MUTAG_node_labels.txt").write_text("0\n1\n0\n1\n1\n")
    assert len(load_dataset("mutag")) == 2
    graph = load_graph("mutag")
    assert (graph.num_nodes, graph.edge_index.tolist()) == (5, [[0, 2], [1, 4]])


def test_a_failed_download_says_which_files_go_where(root):
    with pytest.raises(ValueError, match=r"no network.*ind\.cora\.x, .*test\.index") as caught:
        load_dataset("cora")
    assert str(root / "Cora" / "raw") in str(caught.value)


def test_a_root_that_cannot_be_written_names_the_variable(root, monkeypatch):
    (root / "file").touch()
    monkeypatch.setenv("GNN_IMPLS_DATA", str(root / "file"))
    with pytest.raises(ValueError, match="must be writable; GNN_IMPLS_DATA"):
        load_dataset("citeseer")


def test_the_default_root_is_the_users_cache(root, monkeypatch):
    monkeypatch.delenv("GNN_IMPLS_DATA")
    monkeypatch.setattr("platformdirs.user_cache_dir", lambda name: str(root / name))
    with pytest.raises(ValueError, match=r"gnn-impls.PubMed.raw"):
        load_dataset("pubmed")


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(ValueError, match="unknown data set 'core': choose cora, citeseer"):
        load_graph("core")
