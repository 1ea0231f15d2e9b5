import bz2
import gzip
import lzma

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from mlknn_mlflow import limits
from mlknn_mlflow.data import load_dataset, load_whole
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.readers import decoding
from mlknn_mlflow.readers.delimited import read_delimited
from mlknn_mlflow.readers.options import Reading

CLEAN = "size,weight,tags\n1.5,1200,café|sea\n2.25,30,sea\n-3.5,4,\n"
SEMICOLONS = "size;weight;tags\n1,5;1.200;café|sea\n2,25;30;sea\n-3,5;4;\n"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        SEMICOLONS,
        "sep=;\n" + SEMICOLONS,
        "Export, May;;\n;;\n" + SEMICOLONS + ";;\n",
        "My table\nMade by: me\n\n" + CLEAN,
        "Exported,2024-01-01,\n" + CLEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("café|sea", ' "café, sea"'),
        CLEAN.replace("1200", '"1,200"'),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n,,\n  \n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("tags", "tags,"),
        CLEAN + "Total,1234,\n",
        *(CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "cp1252")),
    ],
)
def test_csv_as_spreadsheets_save_it(write, content):
    data = load_whole(write(content), "tags")
    assert data.feature_names == ["size", "weight"]
    assert data.X.tolist() == [[1.5, 1200], [2.25, 30], [-3.5, 4]]
    assert data.label_names == ["café", "sea"]
    assert data.Y.tolist() == [[1, 1], [0, 1], [0, 0]]


def outcome(path):
    try:
        data = load_whole(path, "tags")
    except InputError as error:
        return str(error)
    return pd.DataFrame(data.X).to_csv(), data.Y.tolist(), data.notes


@pytest.mark.parametrize("delimiter", ",;")
@pytest.mark.parametrize(
    "last_line",
    ['0.1,7,"a, b"', "NA,NA,", "inf,7,a", ",,", "", "ten,7,a", "1,7", "1,7,a,b", '1,7,"a\nb"'],
)
def test_the_size_of_the_blocks_changes_nothing(write, monkeypatch, delimiter, last_line):
    rows = [f"{x!r},00{i % 3},{'ab'[i % 2]}" for i, x in enumerate(np.sin(range(200)).tolist())]
    text = "\r\n".join(["\ufeffTitle", "", "x,code,tags", *rows, last_line, ""])
    path = write(text if delimiter == "," else text.replace(",", ";").replace(".", ","))
    expected = outcome(path)
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 300)
    assert outcome(path) == expected


def test_first_row_of_numbers_is_data(write):
    data = load_whole(write("0.5,2,1,0\n1.5,3,0,1\n"), "last:2")
    assert data.X.tolist() == [[0.5, 2], [1.5, 3]]
    assert not data.schema.named


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ("400.5,401,402,tags\n1,3,2,a\n5,4,2,b\n", ["400.5", "401", "402"]),
        ("x,7,3,12,tags\n1,3,2,2,0\n5,4,2,2,1\n", ["x", "7", "3", "12"]),
        ("word,,tags\nup,in,a\ndown,out,b\n", ["word", "Unnamed: 1"]),
    ],
)
def test_unusual_headers(write, content, names):
    assert load_whole(write(content), "tags").feature_names == names


@given(
    st.lists(st.text('ab ,;|\t"\né', min_size=1).map("x{}x".format), min_size=1, max_size=6),
    st.sampled_from(",;\t"),
)
def test_any_text_survives_csv(texts, delimiter):
    frame = pd.DataFrame({"text": texts, "size": "1", "more": texts})
    table = read_delimited(
        iter([frame.to_csv(index=False, sep=delimiter, lineterminator="\n").encode()]), Reading()
    )
    assert table.frame.to_dict("list") == frame.to_dict("list")


def test_one_numeric_table_in_every_form(tmp_path, write):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 3)).round(5) * (rng.random((40, 3)) < 0.8) + 0.0
    Y = (rng.random((40, 3)) < 0.4).astype(int)
    features = pd.DataFrame(X, columns=["a", "b", "c"])
    wide = features.join(pd.DataFrame(Y).add_prefix("y"))
    tagged = features.assign(tags=[[f"y{i}" for i in np.flatnonzero(row)] for row in Y])
    wide.to_excel(tmp_path / "t.xlsx", index=False, startrow=2, startcol=1)
    tagged.to_parquet(tmp_path / "t.parquet")
    tagged.to_json(tmp_path / "t.jsonl", orient="records", lines=True)
    tagged.to_json(tmp_path / "t.json", orient="records")
    tagged.to_csv(tmp_path / "t.csv.zip")
    header = (
        "@relation 't: -C -3'\n" + "".join(f"@attribute {n} numeric\n" for n in wide) + "@data\n"
    )
    dense = header + wide.to_csv(index=False, header=False)
    pairs = [",".join(f"{i} {v}" for i, v in enumerate(row) if v) for row in wide.to_numpy()]
    libsvm = "".join(
        ",".join(map(str, np.flatnonzero(y))) + "".join(f" {i}:{v}" for i, v in enumerate(x)) + "\n"
        for x, y in zip(X, Y, strict=True)
    )
    expected = load_dataset(X, Y)
    for form in [
        (wide, "y*"),
        (sparse.csr_matrix(X), sparse.csr_matrix(Y)),
        (tmp_path / "t.xlsx", "last:3"),
        *((tmp_path / name, "tags") for name in ("t.parquet", "t.jsonl", "t.json", "t.csv.zip")),
        (write(gzip.compress(dense.encode(), mtime=0), "t.arff.gz"),),
        (write(lzma.compress(dense.encode()), "t.arff.xz"),),
        (write(bz2.compress((header + "{" + "}\n{".join(pairs) + "}").encode()), "t.arff.bz2"),),
        (write(libsvm, "t.txt"),),
        (write("40 3 3\n" + libsvm, "xc.txt"),),
    ]:
        data = load_dataset(*form)
        for part in ("X", "Y", "X_test", "Y_test"):
            found = sparse.csr_matrix(getattr(data, part)).toarray()
            np.testing.assert_array_equal(found, getattr(expected, part), err_msg=str(form))


def test_one_mixed_table_in_every_form(tmp_path):
    frame = pd.DataFrame(
        {
            "size": [1.5, None, 3.0],
            "city": ["Köln", None, "Paris"],
            "new": [True, False, None],
            "day": pd.to_datetime(["2024-01-02", None, "2024-03-04"]),
            "note": ["the sea was calm today", "what a fine, red sunset", None],
            "embedding": [[0.5, 1.0], None, [2.0, 3.0]],
            "tags": ["C++|海", "海", None],
        }
    )
    frame.to_csv(tmp_path / "t.csv", index=False)
    frame.to_excel(tmp_path / "t.xlsx", index=False)
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_json(tmp_path / "t.jsonl", orient="records", lines=True, date_format="iso")
    expected = load_whole(frame, "tags")
    for path in tmp_path.iterdir():
        data = load_whole(path, "tags")
        kinds = [column.kind for column in data.schema.features]
        assert kinds == ["number", "category", "boolean", "date", "text", "vector"]
        pd.testing.assert_frame_equal(data.X, expected.X)
        assert (data.label_names, data.Y.tolist()) == (["C++", "海"], [[1, 1], [0, 1], [0, 0]])


def test_workbook_with_a_cover_sheet(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"Read me": ["See the next sheet"]}).to_excel(
            book, sheet_name="a", index=False
        )
        rows = pd.DataFrame({"x": ["1,5", "2"], "n": ["1.200", "3"], "tags": ["a", "b"]})
        rows.to_excel(book, sheet_name="rows", index=False)
    data = load_whole(tmp_path / "t.xlsx", "tags")
    assert data.X.tolist() == [[1.5, 1200], [2, 3]]
    assert "Read only the sheet 'rows'." in data.notes


ARFF = r"""% a comment
@RELATION 'birds: -C 1'
@attribute size	NUMERIC % in mm
@attribute place {'far, away',near}
@attribute 'Swainson\'s Thrush' {0,1}
@attribute "100% jay" {1,0}
@data
"""
XML = """<labels xmlns="http://mulan.sourceforge.net/labels">
<label name="100% jay"/><label name="Swainson's Thrush"/></labels>"""


@pytest.mark.parametrize(
    "rows",
    ["1.5,near,1,0 % first\n0,'far, away',0,1\n?,?,0,1", "{0 1.5,1 near,2 1,3 0}\n{}\n{0 ?,1 ?}"],
)
def test_arff_with_a_label_list_beside_it(write, rows):
    write(XML, "birds.xml")
    data = load_whole(write(ARFF + rows, "birds-train.arff"))
    assert data.label_names == ["Swainson's Thrush", "100% jay"]
    assert data.Y.tolist() == [[1, 0], [0, 1], [0, 1]]
    np.testing.assert_array_equal(data.X["size"], [1.5, 0, np.nan])
    assert data.X["place"].tolist()[:2] == ["near", "far, away"]


def test_libsvm_header_sets_the_shape(write):
    data = load_whole(write("3 4 3\n0, 1 1:0.5\n 2:1\n1\n", "t.txt"))
    assert data.X.toarray().tolist() == [[0, 0.5, 0, 0], [0, 0, 1, 0], [0, 0, 0, 0]]
    assert data.Y.tolist() == [[1, 1, 0], [0, 0, 0], [0, 1, 0]]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "", "is empty"),
        ("t.csv", "\n \n", "no rows"),
        ("t.csv", "x,tags\n", "no rows"),
        ("t.csv", "x,x,tags\n1,2,a\n", "Two columns are named 'x'"),
        ("t.csv", "x,y,tags\n1,2,a\n\n1,b\n3,4,a\n", "Line 4 has 2 cells, but the header has 3"),
        ("t.csv", "x,tags\n1,a,b\n2,b,c\n3,a,c\n", "Line 2 has 3 cells, but the header has 2"),
        ("t.csv", 'x,tags\n1,a\n2,"b\n3,a\n4,b\n', "Line 3 opens a quote"),
        ("t.csv", "x,tags\n1,a\n\n2,b\nten,a\n", "'x', line 5: 'ten' is not a number"),
        ("t.csv", "x,tags\n1,a\ninf,b\n", "'x', line 3: 'inf' is infinite"),
        ("t.csv", bytes(range(8)) * 50, "not text"),
        ("t.csv.gz", gzip.compress(CLEAN.encode(), mtime=0)[:30], "Cannot read it"),
        ("t.xlsx", CLEAN, "Cannot read the workbook"),
        ("t.parquet", CLEAN, "Cannot read it as Parquet"),
        ("t.jsonl", '{"x": 1}\n{"x": }\n', "Line 2 is not valid JSON"),
        ("t.jsonl", '{"x": 1}\n[1]\n', "Line 2 is not a JSON object"),
        ("t.arff", ARFF + "1,near,0,1\n1,near,0\n", "Line 9 does not match the 4"),
        ("t.arff", ARFF + "big,near,0,1\n", "Line 8 has a word"),
        ("t.arff", ARFF + "{7 1}\n", "Line 8 does not match"),
        ("t.arff", "@relation r\n@attribute x real\n", "no @data"),
        ("t.txt", "0 1:1\n1 1:2\n1 2:x\n", "Line 3 is not LIBSVM"),
        ("t.txt", "5 2 2\n0 1:1\n", "announces 5 rows, but 1 follow"),
        ("t.txt", "0 1:1\n1 2000000000:1\n", "the limit is 5,000,000"),
    ],
)
def test_bad_files_are_refused_by_name(write, name, content, message):
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        load_whole(write(content, name), "tags")


def test_data_too_large_for_memory_is_refused(write, monkeypatch):
    monkeypatch.setattr(limits, "memory_bytes", lambda: 4000)
    with pytest.raises(InputError, match="a quarter of the memory"):
        load_whole(write(gzip.compress(CLEAN.encode() * 100), "t.csv.gz"), "tags")
