import ast
import json

import pytest

from gnn_impls.suite.catalog import MODELS
from gnn_impls.suite.report.text.advice import advice, paragraphs
from tests.suite.report.synthetic import GAT, NAN, OWN_MODEL, cell, table


def text_of(entries):
    return " ".join(sentence for found in paragraphs(entries) for sentence in found.sentences)


def test_the_winner_with_its_margin_memory_and_code():
    seconds = {"auto": 0.5, "fused_cpu": 1.0, "coo": 3.0, "pyg": 8.0}
    (entry,) = advice(table(*(cell(*pair, **GAT) for pair in seconds.items())))
    assert (entry["winner"], entry["runner_up"], entry["tie"]) == ("fused_cpu", "coo", False)
    assert (entry["margin"], entry["pyg_ratio"], entry["peak_bytes"]) == (3, 8, 2**20)
    assert entry["code"] == [
        "from gnn_impls import GATConv",
        "layer = GATConv(64, 8, heads=8, backend='fused_cpu')",
    ]
    assert "fused_cpu wins at 1 s, 3× faster than coo" in text_of([entry])


def test_it_says_whether_dense_wins_and_what_is_saved_against_pyg():
    cells = [cell("dense", 1.0), cell("csr", 2.0), cell("pyg", 4.0, peak_bytes=9 * 2**20)]
    text = text_of(advice(table(*cells)))
    assert "dense wins: it is 2× faster than csr" in text
    assert (
        "4× faster than PyG at its best (1 s against 4 s), and saves 8 MiB (2 MiB against" in text
    )


@pytest.mark.parametrize("unknown", ["csr", "pyg"])
def test_an_unknown_peak_claims_no_saving(unknown):
    seconds = {"csr": 1.0, "pyg": 4.0, "pyg_sparse": 3.0}
    cells = [cell(*p, peak_bytes=NAN if p[0] == unknown else 2**30) for p in seconds.items()]
    text = text_of(advice(table(*cells)))
    assert "its memory cannot be compared" in text and "unknown" in text


def test_a_plug_ins_unknown_layout_claims_no_saving():
    cells = cell("mine", 1.0, layout_bytes=NAN), cell("pyg", 4.0, peak_bytes=2**30)
    assert "its memory cannot be compared (unknown against" in text_of(advice(table(*cells)))


def test_a_tie_never_skips_a_faster_method():
    first, third = cell("dense", 1.0), cell("mine", 3.0, interval=5)
    assert advice(table(first, cell("coo", 1.2), third))[0]["tied_with"] == []
    assert advice(table(first, cell("coo", 1.02), third))[0]["tied_with"] == ["coo", "mine"]


@pytest.mark.parametrize("doubt", [{"interval": 5}, {"samples": 4}])
def test_a_wide_interval_or_few_rounds_leave_it_undecided(doubt):
    (entry,) = advice(table(cell("dense", 1.0), cell("coo", 3.0, **doubt)))
    assert entry["tie"] and entry["undecided"]
    assert entry["sentences"][0].startswith("It is undecided between dense and coo")


def test_auto_floor_and_mismatches_never_win():
    losers = cell("auto", 0.1), cell("floor", 0.1), cell("dense", 0.1, status="mismatch")
    assert advice(table(*losers, cell("coo", 1.0)))[0]["winner"] == "coo"


def test_auto_contends_where_it_is_our_only_method():
    assert advice(table(cell("auto", 1.0), cell("pyg", 2.0)))[0]["winner"] == "auto"


def test_the_released_keys_stay():
    released = """graph model mode in_channels out_channels heads dtype device winner runner_up tie
        tied_with margin seconds pyg_path pyg_ratio pyg_tie peak_bytes layout_bytes code"""
    (entry,) = advice(table(cell("coo", 1.0)))
    assert set(released.split()) <= set(entry)


@pytest.mark.parametrize(
    ("ours", "code"), [(1.0, ["model = accelerate(model, backend='csr')"]), (3.0, [])]
)
def test_a_users_model_is_accelerated_only_if_that_pays(ours, code):
    (entry,) = advice(table(cell("csr", ours, **OWN_MODEL), cell("pyg", 2.0, **OWN_MODEL)))
    assert entry["code"][1:] == code
    assert paragraphs([entry])[0].heading == "MyNet, inference on cpu"


@pytest.mark.parametrize("winner", ["coo", "pyg"])
@pytest.mark.parametrize("model", MODELS)
def test_the_lines_to_paste_run(model, winner):
    (entry,) = advice(table(cell(winner, 1.0, model=model)))
    namespace = {}
    exec("\n".join(entry["code"]), namespace)
    assert type(namespace["layer"]).__name__ == MODELS[model].layer


def test_ties_lone_back_ends_and_no_times_are_said_and_are_strict_json():
    entries = advice(
        table(
            cell("coo", 1.0),
            cell("dense", 1.04),
            cell("coo", 1.0, mode="training"),
            cell("coo", status="unavailable", **GAT),
        )
    )
    assert json.loads(json.dumps(entries, allow_nan=False)) == entries
    text = text_of(entries)
    assert "coo and dense tie" in text
    assert "Only coo was timed" in text
    assert "No back end was timed" in text
    assert "wins" not in text


@pytest.mark.parametrize("peer", ["pyg", "pyg_sparse", "pyg_compiled"])
def test_the_code_for_a_peer_builds_its_layer(peer):
    (entry,) = advice(table(cell(peer, 1.0, dtype="float64"), cell("coo", 2.0, dtype="float64")))
    code = "\n".join(entry["code"])
    assert "from torch_geometric.nn import GCNConv" in code
    assert "backend" not in code
    assert "torch.float64" in code
    assert ("torch.compile" in code) == (peer == "pyg_compiled")
    ast.parse(code)


def test_the_code_for_pyg_names_the_format_that_was_timed():
    (entry,) = advice(table(cell("pyg_sparse", 1.0, chosen="EdgeIndex"), cell("coo", 2.0)))
    assert entry["code"][-1].endswith("# with the graph as EdgeIndex, built once")


def test_a_plug_ins_name_stays_a_string():
    name = "a'\")\nimport os"
    (entry,) = advice(table(cell(name, 1.0)))
    assert ast.parse(entry["code"][-1]).body[0].value.keywords[0].value.value == name
