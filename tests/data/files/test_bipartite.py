import io

import numpy as np
import pytest
import scipy.io
import scipy.sparse

ROWS = "1,1\n1,2\n2,1\n"
APART = "left 1>right 1 left 1>right 2 left 2>right 1"
WIDE = np.array([[0, 0, 0, 0], [0, 1, 1, 0], [0, 1, 0, 0]], dtype=bool)


def saved(save, *values):
    save(file := io.BytesIO(), *values)
    return file.getvalue()


@pytest.mark.parametrize(
    "header",
    [
        "userID,artistID",
        "user_id,item_id",
        "uid,iid",
        "u,i",
        "u_id,i_id",
        "uID,mID",
        "U,I",
        "uid,vid",
        "Kunde,Artikel",
        "drug,target",
        "user,post",
        "from_user,to_item",
        "user_id:token,item_id:token",
        "user,followed_artist",
        ":START_ID(User),:END_ID(Film)",
    ],
)
def test_a_header_of_two_kinds_needs_an_answer(edges, header):
    text = f"{header}\n{ROWS}"
    for flags in ({}, {"source": "1", "target": "2"}, {"header": True}):
        with pytest.raises(ValueError, match=r"1 is both .*--bipartite.*--no-bipartite"):
            edges(text, **flags)
    assert edges(text, bipartite=True) == APART
    assert edges(text, bipartite=False) == "1>1 1>2 2>1"


@pytest.mark.parametrize(
    "header",
    [
        "source,target",
        "FromNodeId,ToNodeId",
        "u,v",
        "i,j",
        "a_id,b_id",
        "s,d",
        "row,col",
        "txId1,txId2",
        "gene_a,gene_b",
        "caller,callee",
        "paper_id,cited_paper_id",
        "userID,friendID",
        "follower,followee",
        "Nœud 1,Nœud 2",
        ":START_ID(User),:END_ID(User)",
    ],
)
def test_a_header_of_one_kind_needs_none(edges, header):
    assert edges(f"{header}\n{ROWS}") == "1>1 1>2 2>1"


def test_a_comment_about_users_is_no_header(edges):
    assert edges(f"# User friendships\n# Users who vote\n{ROWS}") == "1>1 1>2 2>1"


def test_two_kinds_that_share_no_number_need_no_flag(edges):
    assert edges("user,item\n1,10\n2,10\n") == "1>10 2>10"


@pytest.mark.parametrize(
    ("data", "format", "nodes"),
    [
        (ROWS, None, 4),
        ("1 1 2\n2 1\n3\n", "adjacency_list", 5),
        (saved(np.save, np.array(WIDE.nonzero())), None, 6),
        (saved(np.save, WIDE), None, 7),
        (saved(scipy.sparse.save_npz, scipy.sparse.csr_array(WIDE)), None, 7),
        (saved(scipy.io.savemat, {"R": WIDE[1:, 1:]}), "matrix", 5),
        ("%%MatrixMarket matrix coordinate pattern general\n2 3 3\n1 1\n1 2\n2 1\n", None, 5),
    ],
    ids=["edge list", "adjacency list", "edge_index", "dense", "sparse", "mat", "mtx"],
)
def test_each_side_has_its_own_nodes(load, edges, data, format, nodes):
    file = load(data, format=format, bipartite=True)
    assert (file.graph.num_nodes, len(set(file.labels))) == (nodes, nodes)
    assert edges(data, format=format, bipartite=True) == APART
    assert "(--no-bipartite)" in file.description


def test_undirected_adds_every_edge_back(load):
    graph = load(ROWS, bipartite=True, undirected=True).graph
    assert graph.edge_index.tolist() == [[0, 0, 1, 2, 3, 2], [2, 3, 2, 0, 0, 1]]


@pytest.mark.parametrize("text", ["p edge 2 1\ne 1 2\n", "graph [ node [ id 0 ] ]"])
def test_declared_nodes_are_not_split(load, text):
    with pytest.raises(ValueError, match="--bipartite does not apply"):
        load(text, bipartite=True)
