"""Encodings, headers and quotes, in training and afterwards."""

import json

import numpy as np
import openpyxl
import pandas as pd
import pytest

from mlknn_mlflow import InputError
from mlknn_mlflow.data import load_whole, read_rows
from mlknn_mlflow.readers import decoding

SAYINGS = {
    "cp1251": ("сегодня весь день идёт холодный дождь", "дождь", "ветер"),
    "gbk": ("今天外面一直在下很大的雨", "下雨", "大风"),
    "shift_jis": ("今日は一日中冷たい雨が降っています", "雨", "風"),
    "cp1252": ("à côté de l'hôtel, très près du niño", "crème", "ação"),
    "cp1250": ("zażółć gęślą jaźń w pięknej Łodzi", "śnieg", "słońce"),
    "utf-16": ("a plain line of text", "café", "山"),
    "utf-16-le": ("a plain line of text", "rain", "wind"),
}


def rows_of(path, schema, **options):
    return pd.concat(pd.DataFrame(X) for X, _ in read_rows(path, schema, **options))


@pytest.mark.parametrize("encoding", SAYINGS)
def test_legacy_encodings(write, encoding):
    text, *tags = SAYINGS[encoding]
    lines = ["text\ttags", *(f"{text} {i}\t{tags[i % 2]}" for i in range(20)), ""]
    data = load_whole(write("\r\n".join(lines).encode(encoding)), "tags")
    assert (set(data.label_names), data.X["text"][0]) == (set(tags), f"{text} 0")
    assert data.notes[0].startswith("Read as ")
    # Two characters could not tell their encoding, but the training file has.
    later = write(f"text\n{tags[0]}\n".encode(encoding), "later.csv")
    assert rows_of(later, data.schema)["text"].tolist() == tags[:1]


def test_the_encoding_can_be_named(write):
    path = write("x,tags\n1.5,Киев\n2.5,Омск\n".encode("koi8_r"))
    assert load_whole(path, "tags", encoding="koi8-r").label_names == ["Киев", "Омск"]
    with pytest.raises(InputError, match="no encoding 'koi'"):
        load_whole(path, "tags", encoding="koi")


@pytest.mark.parametrize("block_bytes", [50, 1 << 20])
def test_a_stray_byte_is_named_and_garbles_nothing(write, monkeypatch, block_bytes):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", block_bytes)
    path = write(("x,tags\n" + "1.5,café\n2.5,thé\n" * 20).encode() + b"3.5,cr\xe8me\n")
    with pytest.raises(InputError, match="Line 42 is not text in the encoding utf-8"):
        load_whole(path, "tags")


def test_half_an_emoji_in_json_is_read(write):
    rows = [{"text": f"a line that was cut {end}", "tags": [end]} for end in ("\ud83d", "😀")]
    data = load_whole(write("\n".join(map(json.dumps, rows)), "t.jsonl"), "tags")
    assert set(data.label_names) == {"\ufffd", "😀"}


@pytest.mark.parametrize(
    "content",
    [
        "calm sea\ta|b\nred sky\tb\nwet road\ta\n",
        "calm sea\tb\nred sky\tb\nwet road\ta\n",
        "the sea was very calm all day\tc\nthe sky was very red all night\tb\nwet road\ta\n",
        "17,sea,c\n4,sky,b\n9,sea,a\n",
        "3.5,1.5,0\n2.5,4.5,1\n0.5,2.5,0\n",
    ],
)
def test_a_first_row_of_data_is_no_header(write, content):
    data = load_whole(write(content), "last:1")
    assert (len(data.Y), data.schema.named) == (3, False)
    assert len(load_whole(write(content), "last:1", header="yes").Y) == 2


def test_a_doubtful_first_row_can_be_called_data(write):
    path = write("calm sea,c\nred sky,b\nwet road,a\n")
    assert [len(load_whole(path, "last:1", header=said).Y) for said in (None, "no")] == [2, 3]


def test_later_rows_that_rise_or_fall_are_no_header(write):
    schema = load_whole(write("5.5,1.5,2.5,u\n1.5,4.5,0.5,u\n2.5,2.5,3.5,v\n"), "last:1").schema
    rows = [[0, 1, 2], [3.5, 2.5, 1.5], [1, 1, 1]]
    for top in ("", "p,q,r\n"):
        later = write(top + "0,1,2\n3.5,2.5,1.5\n1,1,1\n", "later.csv")
        assert rows_of(later, schema).to_numpy().tolist() == rows
    with pytest.raises(InputError, match="'x0', line 1: 'oops' is not a number"):
        rows_of(write("oops,1,2\n3,4,5\n", "later.csv"), schema)


@pytest.mark.parametrize("block_bytes", [1, 1 << 20])
def test_every_line_of_one_column_is_a_row(write, monkeypatch, block_bytes):
    schema = load_whole(write("note,tags\nthe sea is calm,a\nthe sky is red,b\n"), "tags").schema
    monkeypatch.setattr(decoding, "BLOCK_BYTES", block_bytes + 10)
    later = write('Note\nHello, you\n\n\n"12 inch\nfine; thanks\n\n', "later.csv")
    assert rows_of(later, schema)["note"].fillna("").tolist() == [
        *("Hello, you", "", "", '"12 inch', "fine; thanks")
    ]
    with pytest.raises(InputError, match="give --header no"):
        rows_of(write("a day at sea\nthe sky\n", "later.csv"), schema)
    assert len(rows_of(write("a day at sea\nthe sky\n", "later.csv"), schema, header="no")) == 2


def test_a_model_from_fasttext_reads_bare_lines(write):
    data = load_whole(write('__label__a the sea, "calm" now\n__label__b the sky is red\n', "t.txt"))
    later = write("a text, with a comma\nanother\n", "later.txt")
    assert rows_of(later, data.schema)["text"].tolist() == ["a text, with a comma", "another"]


def test_two_stray_quotes_do_not_swallow_the_rows_between(write):
    lines = ["text\ttags", '"one\ta', "two\tb", "three\ta", 'four 12"\tb', "five\ta"]
    data = load_whole(write("\n".join(lines)), "tags")
    assert data.X["text"].tolist() == ['"one', "two", "three", 'four 12"', "five"]
    with pytest.raises(InputError, match="Line 2 opens a quote"):
        load_whole(write("\n".join(lines).replace("\t", ",")), "tags")


def test_a_code_late_in_a_large_file_keeps_its_zeros(write):
    rows = [f"{100_000 + i},{i % 9 + 1},{i}.5,{'ab'[i % 2]}" for i in range(60_000)]
    path = write("\n".join(["id,branch,x,tags", *rows, "000123,007,1.5,a"]))
    data = load_whole(path, "tags")
    assert (data.ids.iloc[-1], data.X["branch"].iloc[-1]) == ("000123", "007")
    [(_, ids)] = read_rows(path, data.schema)
    assert ids["id"].iloc[-1] == "000123"


def test_a_hidden_sheet_is_passed_over(tmp_path):
    book = openpyxl.Workbook()
    for sheet, tags in ((book.active, "uv"), (book.create_sheet(), "ab")):
        for row in (["x", "tags"], [1.5, tags[0]], [2.5, tags[1]]):
            sheet.append(row)
    book.worksheets[0].sheet_state, book.active = "hidden", 1
    book.save(tmp_path / "t.xlsx")
    assert load_whole(tmp_path / "t.xlsx", "tags").label_names == ["a", "b"]


def test_nested_objects_and_durations_in_every_form(tmp_path):
    table = pd.DataFrame(
        {
            "who": [{"home": {"size": 1.5}}, {"home": {"size": 2.5}}, None],
            "took": pd.to_timedelta(["1h", "2 days 30s", None]),
            "tags": ["a", "b", "a"],
        }
    )
    table.to_parquet(tmp_path / "t.parquet")
    table.to_json(tmp_path / "t.jsonl", orient="records", lines=True, date_format="iso")
    expected = [[1.5, 3600], [2.5, 172_830], [np.nan, np.nan]]
    for source in (table, *tmp_path.iterdir()):
        data = load_whole(source, "tags")
        assert data.feature_names == ["who.home.size", "took"]
        np.testing.assert_array_equal(data.X, expected)
        np.testing.assert_array_equal(rows_of(tmp_path / "t.jsonl", data.schema), expected)


def test_lists_as_features_read_alike_typed_and_written(tmp_path):
    table = pd.DataFrame({"colours": [["red", "pink"], ["red"], []], "tags": ["a", "b", "a"]})
    table.to_csv(tmp_path / "t.csv", index=False)
    data = load_whole(table, "tags")
    pd.testing.assert_frame_equal(rows_of(tmp_path / "t.csv", data.schema), data.X)


def test_a_later_row_is_answered_even_if_it_looks_like_a_total(write):
    schema = load_whole(write("brand,x,tags\nTotal,1.5,a\nBP,2.5,b\n"), "tags").schema
    assert len(rows_of(write("brand,x\nBP,1\nBP,1\nBP,1\nTotal,3\n", "later.csv"), schema)) == 4


def test_a_null_object_is_a_gap_in_all_its_columns(write):
    schema = load_whole(pd.DataFrame({"u": [{"x": 1.5}, {"x": 2.5}], "t": ["a", "b"]}), "t").schema
    assert rows_of(write('{"u": null}', "later.jsonl"), schema).isna().to_numpy().tolist() == [
        [True]
    ]
