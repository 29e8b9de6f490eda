import io

import networkx as nx
import numpy as np
import pandas as pd
import pytest

PLAIN = "1>2 2>30 30>1"
WEIGHTED = "1>2:0.5 2>30:2 30>1:-1.25"
LONG = "".join(f"{i % 50},{i % 7}\n" for i in range(1500))  # Longer than the sample.


@pytest.mark.parametrize(
    "text",
    [
        "1 2\n2 30\n30 1",
        "  1   2 \n2\t30\n30 \t1\n",
        "\ufeff1,2\r\n2,30\r\n30,1\r\n",
        "1|2\r2|30\r30|1\r",
        "# a, b; c\n1\t2\n% later\n\n \t\n2\t30 # why\n  # more\n30\t1\n",
        "SOURCE;Target\n1;2\n;\n2;30\n30;1\n;\n",
        '"1","2"\n"",""\n"2","30"\n"30","1"\n',
        "citing cited\n1 2\n2 30\n30 1\n",
        "Links from one page to another\n\n1 2\n2 30\n30 1\n",
        "My graph\n\nciting cited\n1 2\n2 30\n30 1\n",
        "Survey,,\nExported,2024,\n,,\nfrom,to,year\n1,2,1999\n2,30,2000\n30,1,\n",
        "sep=;\na;b\n1;2\n2;30\n30;1\n",
        'Label,Target,Id,Source\n"x,\ny",2,0,1\n,30,1,2\nz,1,2,30\n',
        ",a,b\n0,1,2\n1,2,30\n2,30,1\n",
        ",0,1\n0,1,2\n1,2,30\n2,30,1\n",
        "1,2,x;y\n2,30,x;y\n30,1,z;y\n",
        "1, 2,\n2, 30,\n30, 1,\n",
        "1.0 2.0\n2.0 3.000e+01\n30 1\n",
        "# target source\n2 1\n30 2\n1 30\n",
        "% asym unweighted\n1 2 1 1200000000\n2 30 1 1200000001\n30 1 1 1200000002\n",
    ],
)
def test_ways_to_save_a_plain_graph(edges, text):
    assert edges(text) == PLAIN


@pytest.mark.parametrize(
    "text",
    [
        "1 2 .5\n2 30 2\n30 1 -125e-2\n",
        "1;2;0,5\n2;30;2\n30;1;-1,25\n",
        "1;2;0.5\n2;30;2\n30;1;-1.25\n",
        "1 2 0,5\n2 30 2\n30 1 -1,25\n",
        '1,2,"0,5"\n2,30,2\n30,1,"-1,25"\n',
        "1 2\t0.5\n2 30\t2\n30 1\t-1.25\n",
        "1,2,0.5,x\n2,30,2,y\n30,1,-1.25,z\n",
        "Weight (kg),dst_id,time,src_id\n0.5,2,7,1\n2,30,8,2\n-1.25,1,9,30\n",
        "u,v,weight\n,,kg\n1,2,0.5\n2,30,2\n30,1,-1.25\n",
        "u,v,weight\n1,2,0.5\n2,30,2\n30,1,-1.25\n",
        "% asym signed\n% 3 3 3\n1 2 0.5 1200000000\n2 30 2\n30 1 -1.25\n",
    ],
)
def test_ways_to_save_a_weighted_graph(edges, text):
    assert edges(text) == WEIGHTED


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("NA,a#1\na#1,null\n", "NA>a#1 a#1>null"),
        ("NA 1\n1 2\n2 NA\n", "1>2 2>NA NA>1"),
        ("007,7\n7,07\n", "007>7 7>07"),
        ("7;1\n1;007\n", "1>007 7>1"),
        ("1.10 1.1\n1.1 2\n", "1.10>1.1 1.1>2"),
        ("-5 3\n3 -5\n", "-5>3 3>-5"),
        (f"{2**64 - 1} {2**64 - 2}\n", f"{2**64 - 1}>{2**64 - 2}"),
        (f"{2**63} 1\n{2**63 + 1} -1\n", f"{2**63}>1 {2**63 + 1}>-1"),
        (f"{2**70} {2**53 + 1}\n", f"{2**70}>{2**53 + 1}"),
        ('from,to\n"Lee, A", New York \nNew York,Zoë\n', "Lee, A>New York New York>Zoë"),
        ('"a b" c\nc "#d"\n', "a b>c c>#d"),
        ("alice,bob\n1,2\n2,alice\n", "1>2 2>alice alice>bob"),
        ("from,weight,to\na,2,b\n", "a>b:2"),
        ("who,whom,weight\na,b,2\n", "a>b:2"),
        ("People I know\na,b\nb,c\n", "a>b b>c"),
        (b"Zo\xeb,Zo\xe9\nZo\xe9,a\n", r"Zo\xe9>a Zo\xeb>Zo\xe9"),
    ],
)
def test_ids_are_labels(edges, text, expected):
    assert edges(text) == expected


@pytest.mark.parametrize("late", ["007", "name", str(2**63 + 1)])
def test_an_odd_id_after_the_sample_keeps_its_text(load, late):
    file = load(f"{LONG}{late},7\n")
    assert file.graph.num_nodes == 51
    assert [str(file.labels[node]) for node in file.graph.edge_index[:, -1]] == [late, "7"]


def test_ids_that_outgrow_int64_in_a_later_block_stay_exact(load):
    file = load("1 2\n" * 300_000 + f"{2**63} 1\n{2**63 + 1} 1\n")
    assert list(file.labels) == [1, 2, 2**63, 2**63 + 1]


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("% sym unweighted\n1 2\n3 3\n", {}, "1>2 2>1 3>3"),
        ("% sym unweighted\n1 2\n", {"undirected": True}, "1>2 2>1"),
        ("% bip unweighted\n1 1\n2 1\n", {}, "left 1>right 1 left 2>right 1"),
        ("Source,Target,Type\n1,2,Undirected\n2,3,Directed\n", {}, "1>2 2>1 2>3"),
        ("Source,Target,Type\n1,2,friend\n", {}, "1>2"),
        ("1 2 5\n3 2 7\n2 3 7\n4 4 1\n", {"undirected": True}, "1>2:5 2>1:5 2>3:7 3>2:7 4>4:1"),
        ("1 2\n1 2\n2 1\n", {"undirected": True}, "1>2 1>2 2>1 2>1"),
        ("1 1\n", {"undirected": True}, "1>1"),
        ("1 2 x\n2 3 5\n", {"ignore_weights": True}, "1>2 2>3"),
        ("A,B,C\n1,2,3\n", {"source": "c", "target": "1", "weight": "B"}, "3>1:2"),
        ("who,whom\na,b\n", {"source": "whom"}, "b>a"),
        ("a,b\nc,d\n", {"header": True}, "c>d"),
        ("a,b\nc,d\n", {"header": False}, "a>b c>d"),
        ("from,to\n1,2\n", {"header": False}, "1>2 from>to"),
        ("3 2\n1 2 5\n2 3 5\n", {"header": True}, "1>2:5 2>3:5"),
        ("1\t2\t1,234\n", {"decimal": ","}, "1>2:1.234"),
    ],
)
def test_declarations_and_flags(edges, text, options, expected):
    assert edges(text, **options) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (" \n", "empty"),
        ("# only\n", "no edges"),
        (",,\n", "no edges"),
        ("source,target\n", "no edges below its header"),
        ("# c\n1 2\n\n3\n4 5\n", "line 4 .* is cut"),
        ("1\n1 2\n2 3\n", "line 1 .*is cut, or is a count; pass --header"),
        ("a\xa0b\nb\xa0c\n", "line 1 has a no-break space"),
        ("a\na,b\nb,c\n", "line 1 .* is cut"),
        ("1,2\n,3\n", "line 2 .* is cut"),
        ("1 2 x\n3 y\n4 5 z\n", "line 2 .* is cut"),
        ("from,to,label\n1,2,x\n3,4", "line 3 .* is cut"),
        (LONG + "5\n", "line 1501 .* is cut"),
        (LONG + "5,6,7\n", "line 1501 .* 3 cells"),
        ("from,to,weight\n1,2,0,5\n", "line 2 .* 4 cells"),
        ("a b\nNew York a\nb c\n", "line 2 .* 3 cells"),
        ("1 2 1\n2 3\n3 1 2\n", "line 2 .* is cut"),
        ("1,2,1\n2,3,nan\n", "line 2 .*--ignore-weights"),
        ("1,2,1\n2,3,inf\n", "line 2 .*finite"),
        ("1;2;0,5\n2;3;1.234,5\n", "line 2 .*--decimal"),
        ("1\t2\t1,234\n", "line 1 .*--decimal"),
        ("1;2;1.234\n", "line 1 .*--decimal"),
        ('from,to\na,"b\nc,d\n', "line 2 .*quote"),
        ('from,to\na,"b\nc,d"\n', "line 2 .*quote"),
        ("from,to\n1,2\nfrom,to\n2,3\n", "line 3 .*repeats the header"),
        ("a,b\nc,d\n", "line 1 .*--header or --no-header"),
        ("user,item\nno.,no.\n1,2\n", "line 2 .*both look like a header"),
        ("u,v,w\na,b,5\n1,2,3\n", "line 2 .*unlike the numbers below"),
        ("Graph 2024\n1 2\n", "line 1 .*--header or --no-header"),
        ("0,1\na,b\n", "line 1 .*--header or --no-header"),
        ("a b\nfrom to\nb a\n", "line 2 .*--header or --no-header"),
        ("from,to\n-,-\n1,2\n", "line 2 .*dashes"),
        ("#N/A,a\na,b\n", "line 1 .*spreadsheet"),
        ("1,2\n#REF!,3\n", "line 2 .*spreadsheet"),
        ("1,2\n\xa0\n2,3\n", "line 2 .* is cut"),
        ("a,b,c\n1,2,3\n", "--source and --target"),
        ("0,a,b\n1,b,c\n", "row numbers.*--source"),
        ('"V1" "V2"\n"1" 5 6\n"2" 6 7\n', "row numbers.*--source"),
        ("0.5 1 2\n", "fractions.*--source"),
        ("from,to,source\n1,2,3\n", "--source"),
        ("1 2 3 4\n", "--weight"),
        ("1 2 1200000000\n", "times or weights.*--weight"),
        ("% sym dynamic\n1 2 -1 5\n", "adds and removes"),
        ("from,to,type\n1,2,Directed\n2,3,Undir\n", "line 3 .*Type"),
        ("% asym unweighted\n% 3 2 2\n1 2\n", "line 2: the header promises 3"),
        (f"% asym unweighted\n% 1 {10**9} {10**9}\n1 2\n", "nodes are over the limit"),
        ("# Nodes: 3 Edges: 2\na b\nb a\n", "declares 3 nodes"),
        ("1 2 5\n2\xa03 5\n", "line 2 has a no-break space"),
        ("# Nodes: 2 Edges: 3\n1 2\n", "line 1: the header promises 3"),
        ("1 2\n".encode("utf-16"), "UTF-8"),
        ("digraph { a -> b }", "DOT"),
    ],
    ids=lambda value: repr(value[-40:]),
)
def test_refusals(load, text, message):
    with pytest.raises(ValueError, match=rf"graph\.txt: .*{message}"):
        load(text)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"source": "nope"}, "--source 'nope'.*'from', 'to'"),
        ({"weight": "3"}, "from 1 to 2"),
        ({"source": "1", "target": "FROM"}, "different columns"),
        ({"weight": "2"}, "no column is left"),
        ({"decimal": "x"}, "--decimal"),
    ],
)
def test_wrong_flags(load, options, message):
    with pytest.raises(ValueError, match=message):
        load("from,to\n1,2\n", **options)


def test_files_as_libraries_write_them(edges):
    rows = [(1, 2, 0.5), (2, 30, 2.0), (30, 1, -1.25)]
    assert edges(pd.DataFrame(rows, columns=["a", "b", "weight"]).to_csv()) == WEIGHTED
    saved = io.StringIO()
    np.savetxt(saved, rows)
    assert edges(saved.getvalue()) == WEIGHTED
    graph = nx.DiGraph([row[:2] for row in rows])
    assert edges("\n".join(nx.generate_edgelist(graph))) == PLAIN
    graph.add_edge(1, 2, kind="x y", weight=np.float64(0.5))
    assert edges("\n".join(nx.generate_edgelist(graph))) == "1>2:0.5 2>30:1 30>1:1"


def test_description_says_what_was_used_and_what_was_not(load):
    assert load("Title\nto;note;from;weight\n1;x;oops;0,5\n").description == (
        "edge list separated by semicolons (--format); header on line 2 (--no-header); "
        "source: 'from', target: 'to' (--source, --target); weight: 'weight' (--ignore-weights); "
        "ignored: 'note' (--weight); decimal commas (--decimal); skipped: line 1 ['Title']; "
        "ids mix numbers with names, such as 'oops'; one set of nodes (--bipartite); "
        "directions as in the file (--undirected)"
    )


@pytest.mark.parametrize(
    ("text", "labels", "expected"),
    [
        ("% asym unweighted\n% 1 4 4\n4 2\n", [1, 2, 3, 4], "4>2"),
        ("# Nodes: 4 Edges: 2\n0 9\n9 2\n", [0, 1, 2, 9], "0>9 9>2"),
        ("% bip unweighted\n% 1 2 1\n2 1\n", ["left 1", "left 2", "right 1"], "left 2>right 1"),
    ],
)
def test_declared_nodes_need_no_edge(load, edges, text, labels, expected):
    assert (list(load(text).labels), edges(text)) == (labels, expected)


@pytest.mark.parametrize("rows", ["1,2,0.1,0.5\n2,3,0.2,0.6\n", "a,b,0.1,0.5\nb,c,0.2,0.6\n"])
@pytest.mark.parametrize(
    "names", ["from_bus,to_bus", "pre,post", "ego,alter", "srcIP,dstIP", "bodyId_pre,bodyId_post"]
)
def test_usual_pairs_of_names_need_no_flag_in_either_order(edges, names, rows):
    a, b, c = "123" if rows[0] == "1" else "abc"
    assert edges(f"{names},r,x\n{rows}") == f"{a}>{b} {b}>{c}"
    swapped = ",".join(names.split(",")[::-1])
    assert edges(f"{swapped}\n{a},{b}\n{b},{c}\n") == f"{b}>{a} {c}>{b}"


def test_what_only_looks_like_such_a_pair(edges):
    assert edges("pre_a,post_a\npre_b,post_b\n", header=False).count(">") == 2
    with pytest.raises(ValueError, match="--header"):
        edges("pre_a,post_a\npre_b,post_b\n")
    for names in ("from_year,to_year,u,v", "src_port,dst_port,src_ip,dst_ip"):
        with pytest.raises(ValueError, match="--source"):
            edges(f"{names}\n1999,2001,1,2\n")
