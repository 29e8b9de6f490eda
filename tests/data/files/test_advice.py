"""Following a refusal's advice gives the right graph, or another refusal."""

import re
from pathlib import Path

import numpy as np
import pytest

from gnn_impls.data.options import FORMATS

CASES = Path(__file__).with_name("cases")
RANDOM = np.random.default_rng(0)
HEADS, TAILS = RANDOM.integers(60, size=(2, 400))
RELATIONS, TIMES = RANDOM.integers(4, size=400), 10**9 + np.arange(400)
ENTITIES = len({*HEADS, *TAILS})
TWO_SIDES = len(set(HEADS)) + len(set(TAILS))


def table(*columns, top="", separator=" "):
    return top + "".join(separator.join(map(str, row)) + "\n" for row in zip(*columns, strict=True))


def truth(source=1, target=2, **others):
    """What the file's owner would answer for each flag."""
    ends = {"source": str(source), "target": str(target), "ignore_weights": True}
    plain = {"format": "edge_list", "header": False, "bipartite": False}
    return plain | (ends if "format" not in others else {}) | others


def case(name):
    return (CASES / name).read_text()


# The text, the truth about it, and its nodes and edges.
FILES = {
    "users and artists": (case("user_item.tsv"), truth(header=True, bipartite=True), 7, 5),
    "baskets": (case("user_items.txt"), truth(format="adjacency_list", bipartite=True), 9, 10),
    "few triples": (case("numeric_triples.txt"), truth(1, 3), 10, 12),
    "few with the type first": (case("type_first.txt"), truth(2, 3), 6, 8),
    "few quadruples": (case("quadruples.txt"), truth(1, 3), 7, 7),
    "a count above triples": (case("count_then_triples.txt"), truth(header=True), 5, 5),
    "a count in a spreadsheet": ("2,,\n5,6,1\n6,7,1\n", truth(header=True), 3, 2),
    "a count above names": ("2\na b\nb c\n", truth(header=True), 3, 2),
    "a count above a matrix": (
        "4\n0 1 0 0\n0 0 1 0\n0 0 0 1\n1 0 0 0\n",
        truth(format="matrix", header=True),
        4,
        4,
    ),
    "kinds in a comment": ("# user item\n1 1\n2 1\n", truth(bipartite=True), 3, 2),
    "kinds in a title": ("user id item id\n1 1\n2 1\n", truth(bipartite=True), 3, 2),
    "triples of words": (case("triples.tsv"), truth(1, 3), 4, 4),
    "triples": (table(HEADS, RELATIONS, TAILS), truth(1, 3), ENTITIES, 400),
    "triples from savetxt": (
        table(HEADS / 1, RELATIONS / 1, TAILS / 1),
        truth(1, 3),
        ENTITIES,
        400,
    ),
    "the relation first": (table(RELATIONS, HEADS, TAILS), truth(2, 3), ENTITIES, 400),
    "a count above h r t": (
        table(HEADS, RELATIONS, TAILS, top="400\n"),
        truth(1, 3, header=True),
        ENTITIES,
        400,
    ),
    "triples under pandas' numbers": (
        table(HEADS, RELATIONS, TAILS, top="0,1,2\n", separator=","),
        truth(1, 3, header=True),
        ENTITIES,
        400,
    ),
    "triples under names": (
        table(HEADS, RELATIONS, TAILS, top="head relation tail\n"),
        truth(1, 3, header=True),
        ENTITIES,
        400,
    ),
    "quadruples": (table(HEADS, RELATIONS, TAILS, TIMES), truth(1, 3), ENTITIES, 400),
    "the time first": (table(TIMES, HEADS, TAILS, RELATIONS), truth(2, 3), ENTITIES, 400),
    "ratings": (table(HEADS, TAILS, RELATIONS, TIMES), truth(bipartite=True), TWO_SIDES, 400),
    "ratings under names": (
        table(HEADS, TAILS, RELATIONS, top="userId movieId rating\n"),
        truth(header=True, bipartite=True),
        TWO_SIDES,
        400,
    ),
    "clicks with times": (table(HEADS, TAILS, TIMES), truth(bipartite=True), TWO_SIDES, 400),
    "votes": (table(HEADS, TAILS, top="voter candidate\n"), truth(header=True), ENTITIES, 400),
    "two rows of titles": ("Exported 2024\nu v\n1 2\n2 3\n", truth(header=True), 3, 2),
    "a name below the header": ("u,v\nNA,2\n2,3\n", truth(header=True), 3, 2),
    "a sentence above names": ("People that I know\na b\nb c\n", truth(header=True), 3, 2),
    "R's row names": ('"V1" "V2"\n"1" 5 6\n"2" 6 7\n', truth(2, 3, header=True), 3, 2),
    "lists under a header": (
        "user,items\n0,1,2\n1,0\n",
        truth(format="adjacency_list", header=True, bipartite=True),
        5,
        3,
    ),
    "lists of names": ("a b c\nb c\nc a b\n", truth(format="adjacency_list"), 3, 5),
    "a small matrix": ("0 1 0\n0 0 1\n1 1 0\n", truth(format="matrix"), 3, 4),
    "a small edge_index": ("1 2 5 1\n2 3 7 9\n", truth(format="edge_index"), 10, 4),
}


def named_flags(refusal):
    return {flag.replace("-", "_") for flag in re.findall(r"--(?:no-)?([a-z-]+)", str(refusal))}


@pytest.mark.parametrize("name", FILES)
def test_true_answers_to_the_flags_that_are_named_give_the_right_graph(load, name):
    text, facts, nodes, edges = FILES[name]
    flags = {}
    while True:
        try:
            graph = load(text, **flags).graph
            break
        except ValueError as refusal:
            answers = {flag: facts[flag] for flag in named_flags(refusal) if flag in facts}
            assert answers.keys() - flags.keys(), f"the advice leads nowhere: {refusal}"
            flags |= answers
    assert flags and (graph.num_nodes, graph.num_edges) == (nodes, edges)


@pytest.mark.parametrize("name", sorted(FILES.keys() - {"clicks with times"}))
def test_ignoring_weights_chooses_no_columns(load, name):
    with pytest.raises(ValueError, match="--"):
        load(FILES[name][0], ignore_weights=True)


@pytest.mark.parametrize("name", ["lfs_pointer.csv.gz", "adj.pkl"])
def test_no_flag_makes_a_graph_of_what_is_none(load, name):
    formats = [{"format": format, "header": True} for format in FORMATS]
    for flags in [{"header": True}, {"header": False}, truth(), *formats]:
        with pytest.raises(ValueError, match=r"this is a (Git LFS pointer|pickle)"):
            load(case(name), name, **flags)


@pytest.mark.parametrize(
    "columns",
    [
        (HEADS, TAILS, RELATIONS + 1),
        (HEADS, TAILS, RANDOM.integers(60, size=400)),
        (HEADS, TAILS, RANDOM.integers(10**5, size=400)),
        (HEADS, RELATIONS + 100, RELATIONS[::-1]),
        ([1, 1, 1, 2, 2], [2, 3, 4, 5, 6], [10, 20, 30, 40, 50]),
    ],
    ids=["few weights", "weights like nodes", "many weights", "few targets", "a small tree"],
)
def test_whole_numbers_are_still_weights(load, columns):
    assert load(table(*columns)).graph.edge_weight.tolist() == list(columns[2])


def test_a_named_weight_is_no_node(load):
    assert load(table(HEADS, RELATIONS, TAILS), weight="3").graph.edge_weight.tolist() == list(
        TAILS
    )
