import pytest

from mlknn_mlflow import InputError
from mlknn_mlflow.readers.fasttext import looks_like_fasttext, read_fasttext


def test_labels_are_taken_from_anywhere_in_a_line():
    table = read_fasttext(
        '__label__a __label__b "so, it began\n\n'
        "at the end\t__label__c++\n"
        "in __label__a the middle __label__a\n"
        "no my__label__x here\n"
        "__label__a,__label__b, joined\n"
        "__label__ bare\n"
    )
    assert (table.names, table.declared_labels) == (["labels", "text"], ("labels",))
    assert list(table.frame.itertuples(name=None)) == [
        (1, ["a", "b"], '"so, it began'),
        (3, ["c++"], "at the end"),
        (4, ["a"], "in the middle"),
        (5, [], "no my__label__x here"),
        (6, ["a", "b"], "joined"),
        (7, [], "bare"),
    ]


def test_plain_lines_give_one_row_each():
    frame = read_fasttext("\none\n\ntwo\u2028halves\n\n \n").frame
    assert frame["text"].tolist() == ["", "one", "", "two halves"]
    assert frame["labels"].tolist() == [[]] * 4


def test_blank_lines_alone_are_refused():
    with pytest.raises(InputError, match="no rows"):
        read_fasttext("\n \n")


@pytest.mark.parametrize(
    "text",
    [
        "__label__a one line",
        '__label__a "one, two\n__label__b three, four\n',
        "__label__1 , title , text\n__label__2 , title , text\n",
        "__label__a,__label__b one\n__label__a,__label__c two\n",
        "one\t__label__a\ntwo\t__label__b\n",
        "none\t\none\t__label__a\ntwo\t__label__b\n",
        "well, no label\n__label__a one\n__label__b two\n",
    ],
)
def test_fasttext_is_recognised(text):
    assert looks_like_fasttext(text)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "plain\nlines\n",
        "labels,text\n__label__a __label__b,one\n__label__a,two\n",
        'id,the text\n1,"use __label__a here, please"\n2,or __label__b there\n',
        "labels\ttext\n__label__a\tone\n__label__b\ttwo\n",
        "labels, text\n__label__a, one\n__label__b, two\n",
        "text\t__label__a\t__label__b\none\t0\t1\ntwo\t1\t0\n",
        "__label__a,one two\n__label__b,three\n",
        "one,__label__a __label__b\ntwo,__label__b\n",
    ],
)
def test_tables_are_not_taken_for_fasttext(text):
    assert not looks_like_fasttext(text)
