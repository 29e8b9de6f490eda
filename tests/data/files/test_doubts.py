import pytest

LONG = "".join(f"{i % 50},{i % 7}\n" for i in range(1500))  # Longer than the sample.
ENDS = {"source": "1", "target": "2"}


@pytest.mark.parametrize("ignore_weights", [False, True])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a likes b\nb likes c\nc hates a\n", "column 3 could hold nodes.*--source and --target"),
        ("ann,likes,tea\nbo,likes,jam\n", "column 3 could hold nodes"),
        ("1 pp 2\n2 pp 3\n3 pd 1\n", "column 3 could hold nodes"),
        ("a,0.5,b\nb,2,c\n", "column 3 could hold nodes|fractions"),
        ("a,b,x,c\nb,c,y,a\n", "column 4 could hold nodes"),
        ("1,2,3\n2,3\n3,1,2\n", "line 2 .*adjacency_list"),
        ("1 2 3\n2 3\n3 1 2\n", "line 2 .*adjacency_list"),
        ("a;b;\nb;c;d\n", "line 1 .*adjacency_list"),
        ("1 2\n2 3 1\n3 1\n", "line 2 .*adjacency_list"),
        ("1 2\n2\n3 1\n", "line 2 .*adjacency_list"),
        ("a,b,c,d\nc,d\nd,c\n", "line 1 .*adjacency_list"),
        (LONG.replace("\n", ",\n") + "5,6,7\n", "line 1 .*adjacency_list"),
        ("1,2,\n" + LONG + "5,6,7\n", "line 1502 .* 3 cells"),
        ("1\t2,3\n2\t3\n3\t1,2\n", "'2,3' looks like a list.*adjacency_list"),
        ('from,to\n1,"[2, 3]"\n2,3\n3,1\n', "looks like a list.*adjacency_list"),
        ("9 2\n1 2\n2 3\n", "line 1 .*counts.*--header"),
        ("3 2\na b\nb c\n", "line 1 .*--header"),
        ("3 3 2\n1 2 0.5\n2 3 4\n", "line 1 .*counts.*--header"),
        ("3 2\n1 2 0.5\n2 3 4\n", "line 1 .*counts.*--header"),
        ("4 4 3\n2 1\n3 1\n4 3\n", "line 1 .*--header"),
        ("0,1,2\n5,6,0.5\n6,7,1\n", "line 1 .*pandas.*--header"),
        ("1,2,note\n2,3,\n", "line 2 .*--source and --target"),
        ("id,a,b,w\n1,x,y,5\n2,y,z,5\n", "--source and --target"),
        ("1 2 5 1\n2 3 7 9\n3 1 7 9\n", "--source and --target"),
        ("V1,V2,V3\n1,2,3\n", "--source and --target"),
        ("u,v,time1,time2\n1,2,3,4\n", "--source and --target"),
    ],
    ids=lambda value: repr(value[-30:]),
)
def test_no_node_is_passed_over(load, text, message, ignore_weights):
    with pytest.raises(ValueError, match=message):
        load(text, ignore_weights=ignore_weights)


def test_a_longer_row_at_the_start_of_a_block(load):
    with pytest.raises(ValueError, match=r"line 262145 .* 3 cells"):
        load("1,2\n" * 2**18 + "1,2,3\n1,2\n")


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("a,b,friend\nb,c,enemy\n", {}, "a>b b>c"),
        ("a,x,4,2020-01-01\nb,x,5,\n", ENDS, "a>x:4 b>x:5"),
        ("1,tea,5\n2,jam,5\n1,jam,5\n", {}, "1>jam:5 1>tea:5 2>jam:5"),
        ("1,2,note\n2,3,\n", ENDS, "1>2 2>3"),
        ("1,2,0.5\n2,3,\n", ENDS | {"ignore_weights": True}, "1>2 2>3"),
        ("ann,tea,buys\nbo,tea,sells\n", ENDS, "ann>tea bo>tea"),
        ("a;b;\nb;c;d\n", ENDS, "a>b b>c"),
        ("9 2\n1 2\n2 3\n", {"header": False}, "1>2 2>3 9>2"),
        ("2 2\n1 2\n2 3\n", {}, "1>2 2>2 2>3"),
        ("0 1\n2 3\n", {}, "0>1 2>3"),
        ("gene_a,gene_b,score\nx,y,3\n", {}, "x>y"),
    ],
)
def test_what_is_no_node_is_passed_over(edges, text, options, expected):
    assert edges(text, **options) == expected


def test_a_first_edge_like_pandas_header_is_pointed_out(load):
    file = load("0,1\n1,2\n2,0\n")
    assert file.graph.num_edges == 3 and "no header (--header)" in file.description


def test_a_period_of_validity_is_no_pair_of_ends(load):
    with pytest.raises(ValueError, match="cannot tell which"):
        load("employee,valid_from,valid_to,manager\nann,2020,2021,bo\nbo,2019,2021,cy\n")
