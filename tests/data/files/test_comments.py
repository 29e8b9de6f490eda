"""A line that starts with # or % is dropped only where it cannot be an edge."""

import io
import random

import pandas as pd
import pytest


def to_excel(frame):
    frame.to_excel(file := io.BytesIO(), index=False)
    return file.getvalue()


WRITERS = {
    "CSV": lambda frame: frame.to_csv(index=False),
    "TSV": lambda frame: frame.to_csv(index=False, sep="\t"),
    "semicolons": lambda frame: frame.to_csv(index=False, sep=";"),
    "Parquet": lambda frame: frame.to_parquet(),
    "Excel": to_excel,
}
NODES = ["ann", "bo", "#python", "%share", "#c++", "New York"]
NOTES = ["hi", "a\n#coffee", 'a\n% "b"\n', "1 2 #tag", "x\n3 4 # why", "#ff0000", "#000000"]


@pytest.mark.parametrize("order", ["source target note", "note source target"])
@pytest.mark.parametrize("writer", WRITERS)
def test_every_row_that_pandas_wrote_is_read(edges, writer, order):
    pick = random.Random(0).choice
    rows = [(pick(NODES), pick(NODES), pick(NOTES)) for _ in range(60)]
    frame = pd.DataFrame(rows, columns=["source", "target", "note"])[order.split()]
    assert edges(WRITERS[writer](frame)) == " ".join(sorted(f"{s}>{t}" for s, t, _ in rows))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("colour,from,to\n#ff0000,1,2\n#000000,2,3\n", "1>2 2>3"),
        ("from\tto\tcolour\tw\n1\t2\t#ff0000\t3\n", "1>2:3"),
        ("1 2\n# later\n#second part\n% 2024\n# 3 4\n2 3 #why\n", "1>2 2>3"),
        ('a,b\n# as she said, twice, "no\n#plain\nb,c\n# end', "a>b b>c"),
        ("source target\n# comment\n1 2\n", "1>2"),
        ("# train\n1 2\n# test\n3 4\n", "1>2 3>4"),
        ("#gene1\tgene2\na\tb\nb\tc\n", "a>b b>c"),
        ('from,to\na,b\n"#a",b\n', "#a>b a>b"),
    ],
)
def test_comments_and_rows_that_are_plain(edges, text, expected):
    assert edges(text) == expected


@pytest.mark.parametrize(
    ("text", "name", "line"),
    [
        ("1,2\n#3,4\n2,3\n", "g.csv", 2),
        ("from,to\n1,2\n# 3,4\n", "g.csv", 3),
        ("from,to\n1,2\n#note,later\n", "g.csv", 3),
        ("from,to\na,b\n#a,c\n", "g.csv", 3),
        ("from,to\na,b\n#my tag,c\n", "g.csv", 3),
        ("# SNAP\nfrom,to\na,b\n#c,d\n", "g.csv", 4),
        ("#python,ann\nann,bo\nbo,ann\n", "g.csv", 1),
        ("#c,ann\n#go,bo\ncy,di\ncy,ed\n", "g.csv", 1),
        ("#python,5\nann,6\n", "g.csv", 1),
        ("ann bo\n#python ann\nbo ann\n", "g.txt", 2),
        ("the of 5\n% of 2\nof the 1\n", "g.txt", 2),
        ("1 2 3\n#4 5\n2 3\n", "g.adjlist", 2),
        ("a b\nb a\n#c d\n", "g.adjlist", 3),
    ],
)
def test_a_line_that_may_be_either_is_named(load, text, name, line):
    with pytest.raises(ValueError, match=f"line {line} .*may be a comment or an edge"):
        load(text, name)


def test_the_description_counts_them(load):
    assert "1 read, 1 skipped" in load("from,to\n#a,b\n# end\n").description


@pytest.mark.parametrize(
    "text", ["# a\nb 3\nc 5\n# b\nc 2\n", "# 1\n2 3\n# 2\n3 1\n", "# a\nb\n# b\nc"]
)
def test_lgl_is_refused_by_name(load, text):
    with pytest.raises(ValueError, match="LGL is not read"):
        load(text)
