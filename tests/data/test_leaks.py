import numpy as np
import pandas as pd
import pytest

from mlknn_mlflow.data import load_dataset, load_whole
from mlknn_mlflow.errors import InputError

ROWS = 60
RNG = np.random.default_rng(0)
Y = (RNG.random((ROWS, 3)) < 0.4).astype(int)
NAMES = np.array(["sea", "sun", "sky"])
WIDE = pd.DataFrame(Y, columns=NAMES).assign(x=RNG.normal(size=ROWS))
TAGGED = WIDE[["x"]].assign(tags=["|".join(RNG.permutation(NAMES[row == 1])) for row in Y])


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("", range(ROWS)),
        ("id", np.arange(ROWS) % 30),
        ("ticket", np.arange(ROWS) + 1001),
        ("X", RNG.permutation(ROWS)),
        ("index", RNG.choice(5000, ROWS, replace=False)),
        ("index", np.arange(ROWS) % 40),
        ("customerId", RNG.integers(0, 10**9, ROWS)),
        ("file", [f"img{i}.png" for i in range(ROWS)]),
        ("ID", [*range(ROWS - 1), "17b"]),
    ],
)
def test_row_ids_are_no_features(write, name, values):
    frame = pd.concat([pd.Series(values, name=name), TAGGED], axis=1)
    data = load_whole(write(frame.to_csv(index=False)), "tags")
    assert data.feature_names == ["x"]
    assert data.schema.id_columns == (name or "Unnamed: 0",)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("income", RNG.choice(100_000, ROWS, replace=False)),
        ("index", RNG.normal(size=ROWS)),
        ("index", RNG.integers(0, 12, ROWS)),
        ("NO", RNG.integers(0, 200, ROWS)),
        ("paid", RNG.integers(0, 2, ROWS)),
        ("shop_id", RNG.integers(0, 5, ROWS)),
        ("time", np.arange(ROWS) / 7),
        ("sea", RNG.integers(0, 2, ROWS)),
        ("note", [f"the sea, and the sun, {i} times" for i in range(ROWS)]),
    ],
)
def test_real_features_are_kept(name, values):
    data = load_whole(TAGGED.assign(**{name: values}), "tags")
    assert (data.feature_names, data.possible_leaks) == (["x", name], ())


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("price", np.arange(ROWS) ** 2),
        ("motif", Y[:, 1]),
        ("dry", np.where(Y[:, 0], "no", "yes")),
        ("had_sea", [1 - Y[0, 0], *Y[1:, 0]]),
        ("code", Y @ [1, 2, 4]),
        ("count", Y.sum(axis=1)),
        ("hot", Y.tolist()),
        ("ids", [list(np.flatnonzero(row)) for row in Y]),
    ],
)
def test_a_column_that_only_looks_too_good_is_kept_and_named(write, name, values):
    frame = TAGGED.assign(**{name: values})
    for source in frame, write(frame.to_csv(index=False)):
        data = load_whole(source, "tags")
        assert (data.feature_names, data.possible_leaks) == (["x", name], (name,))
        assert data.notes[-1].startswith("Kept, though it")


def test_kinds_override_every_decision(write):
    frame = WIDE.assign(tags=TAGGED["tags"], id=range(ROWS), zip=RNG.choice([10115, 80331], ROWS))
    kinds = "id=number, s*=boolean, ZIP=category, x=id"
    data = load_whole(write(frame.to_csv(index=False)), "tags", kinds=kinds)
    assert {column.name: column.kind for column in data.schema.features} == {
        **dict.fromkeys(NAMES, "boolean"),
        "id": "number",
        "zip": "category",
    }
    assert data.schema.id_columns == ("x",)


@pytest.mark.parametrize(
    ("kinds", "message"),
    [("x", "COLUMN=KIND"), ("x=float", "one of: number"), ("y=text", "no column 'y'")],
)
def test_wrong_kinds_are_named(kinds, message):
    with pytest.raises(InputError, match=message):
        load_whole(TAGGED, "tags", kinds=kinds)


def test_codes_as_the_only_input_come_with_advice():
    frame = TAGGED[["tags"]].assign(formula=[f"C{i}H{2 * i}(O)" for i in range(ROWS)])
    with pytest.raises(InputError, match="--kinds formula=text"):
        load_whole(frame, "tags")
    assert load_whole(frame, "tags", kinds={"formula": "text"}).feature_names == ["formula"]


def test_a_column_of_empty_lists_is_empty():
    assert "Left out as empty: z." in load_whole(TAGGED.assign(z=[[]] * ROWS), "tags").notes


@pytest.mark.parametrize(
    ("frame", "labels", "copies"),
    [
        (WIDE.assign(tags=TAGGED["tags"]), "tags", ("sea", "sun", "sky")),
        (WIDE.assign(tags=TAGGED["tags"]), "sea,sun,sky", ("tags",)),
        (WIDE.assign(label_ids=[list(np.flatnonzero(row)) for row in Y]), "s*", ("label_ids",)),
        (TAGGED.assign(is_sea=Y[:, 0]), "tags", ("is_sea",)),
        (TAGGED.assign(n_tags=Y.sum(axis=1)), "tags", ("n_tags",)),
    ],
)
def test_copies_of_the_labels_are_left_out_and_named(write, frame, labels, copies):
    for source in frame, write(frame.to_csv(index=False)):
        data = load_whole(source, labels)
        assert (data.feature_names, data.schema.unused_columns) == (["x"], copies)
        assert f"Left out as repeating the labels: {', '.join(copies)}." in data.notes


def test_groups_stay_on_one_side():
    frame = TAGGED.assign(patient=np.arange(ROWS) // 4, x=np.arange(ROWS) // 4 + 0.5, junk=1)
    data = load_dataset(frame, "tags", group="patient", ignore="ju*")
    assert data.feature_names == ["x"]
    assert len(data.Y_test) == 12
    assert not set(data.X[:, 0]) & set(data.X_test[:, 0])
    assert data.groups.tolist() == [str(int(x)) for x in data.X[:, 0]]


def test_test_rows_seen_in_training_are_reported():
    data = load_dataset(TAGGED, "tags", TAGGED[:7])
    assert data.notes[-1].startswith("The features of 7 test rows also occur in training.")


def test_a_table_without_features_is_refused():
    with pytest.raises(InputError, match="No column is left"):
        load_whole(TAGGED, "tags", ignore=["x"])
