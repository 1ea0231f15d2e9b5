import numpy as np
import pandas as pd
import pytest

from mlknn_mlflow.data import load_dataset, load_labelled, load_whole, read_rows
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.schema import Column, Schema

TRAIN = "id;size;code;day;tags\n001;1,5;007;13/01/2024;a|b\n002;2;A1;14/01/2024;b\n003;3;A1;;\n"
BARE = Schema((Column("x0"), Column("x1")), ("0", "1"), named=False)


@pytest.fixture
def schema(write):
    return load_whole(write(TRAIN, "train.csv"), "tags").schema


def test_test_file_in_another_order_with_a_new_tag(write):
    train = write("x,y,tags\n1,2,a|b\n3,4,b\n", "train.csv")
    data = load_dataset(train, "last:1", write("Tags,y,x\nB|new,6,5\n"))
    assert data.label_names == ["a", "b", "new"]
    assert (data.X_test.tolist(), data.Y_test.tolist()) == ([[5, 6]], [[0, 1, 1]])
    assert data.Y.tolist() == [[1, 1, 0], [0, 1, 0]]


def test_test_file_with_a_new_label_column(write):
    train = write("x,L1,L2\n1,1,0\n3,0,1\n", "train.csv")
    data = load_dataset(train, "L*", write("L3,L2,x,L1\n1,1,5,0\n"))
    assert (data.label_names, data.Y_test.tolist()) == (["L1", "L2", "L3"], [[0, 1, 1]])


def test_libsvm_test_file_with_other_indices(write):
    data = load_dataset(write("0 0:1 2:3\n1 1:2\n", "a.txt"), test=write("1 1:5 9:1\n", "b.txt"))
    assert data.X_test.toarray().tolist() == [[0, 5, 0]]


def test_arrays_with_a_test_pair():
    data = load_dataset(np.eye(2), np.eye(2), ([[3, 4]], np.array([[1, 1]])))
    assert (data.X_test.tolist(), data.Y_test.tolist()) == ([[3, 4]], [[1, 1]])


def test_one_row_is_read_with_the_learned_types(write, schema):
    [(X, ids)] = read_rows(write('day,code,size,id\n01/02/2024,007,"1,234",010\n'), schema)
    assert X.to_dict("records") == [{"size": 1.234, "code": "007", "day": pd.Timestamp(2024, 2, 1)}]
    assert ids.to_dict("list") == {"id": ["010"]}


def test_a_row_of_gaps_is_a_row(write, schema):
    [(X, ids)] = read_rows(write("size,code,day\n1,A1,\n,,\n\n"), schema)
    assert (len(X), ids.shape) == (2, (2, 0))


def test_a_single_text_column(write):
    schema = Schema((Column("text", "text"),), ("a", "b"))
    [(X, _)] = read_rows(write('text\n"Hello, you"\n""\nfine; thanks\n'), schema)
    assert X["text"].fillna("").tolist() == ["Hello, you", "", "fine; thanks"]


def test_a_model_of_bare_arrays_matches_by_position(write):
    X, Y, names, _ = load_labelled(write("sea,sun,id,p,q\n1,0,9,5,6\n"), BARE, "first:2")
    assert (X.tolist(), Y.toarray().tolist(), names) == ([[5, 6]], [[1, 0]], ["0", "1"])
    assert load_labelled(write("1,0,5.5,6\n"), BARE, "first:2")[0].tolist() == [[5.5, 6]]
    assert next(read_rows(write("5.5,6\n"), BARE))[0].tolist() == [[5.5, 6]]
    with pytest.raises(InputError, match="has 3 features, but the model is expecting 2"):
        next(read_rows(write("p,q,r\n1,2,3\n"), BARE))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("size,code,tags\n1,A1,a\n", "Missing columns: 'day'"),
        ("size,code,day\n1,A1,\n", "no label column tags"),
        ("size,code,day,tags\nbig,A1,,a\n", "'size', line 2: 'big' is not a number"),
        ("size,code,day,tags\n1,A1,,z\n", "none of the training labels"),
    ],
)
def test_files_that_do_not_fit_the_model(write, schema, content, message):
    with pytest.raises(InputError, match=f"table.csv: .*{message}"):
        load_labelled(write(content), schema)
