"""One set of tags, stored in each of the ways that people and their tools store them."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from mlknn_mlflow import InputError, MLkNNClassifier, load_dataset
from mlknn_mlflow.data import load_labelled, load_whole

NAMES = ["ash", "elm", "fir", "oak"]
RANDOM = np.random.default_rng(0)
Y = (RANDOM.random((80, 4)) < 0.4).astype(int)
Y[~Y.any(axis=1), 0] = 1
LISTS = [[NAMES[j] for j in np.flatnonzero(row)] for row in Y]
TEXTS = [f"a walk past tree {i} and some {' or '.join(tags)}wood" for i, tags in enumerate(LISTS)]


def frame(cells):
    return pd.DataFrame({"text": TEXTS, "tags": cells})


def in_each_file(table, folder):
    table.to_csv(folder / "t.csv", index=False)
    table.to_json(folder / "t.jsonl", orient="records", lines=True)
    return [table, folder / "t.csv", folder / "t.jsonl"]


BY_NAME = {
    "spaces": " ".join,
    "hash": "#".join,
    "hashtags": lambda tags: " ".join(f"#{tag}" for tag in tags),
    "slash": " / ".join,
    "angles": lambda tags: "".join(f"<{tag}>" for tag in tags),
    "Chinese": "、".join,
    "SharePoint": ";#".join,
    "elements": lambda tags: "".join(f"<D>{tag}</D>" for tag in tags),
    "frozenset": lambda tags: repr(frozenset(tags)),
    "from ids": lambda tags: {f"/m/{NAMES.index(tag)}": tag for tag in tags},
    "flags": lambda tags: [{"name": name, "value": name in tags} for name in NAMES],
    "quoted": lambda tags: ", ".join(map(repr, tags)),
    "R": lambda tags: f"c({', '.join(map(json.dumps, tags))})",
    "PostgreSQL": lambda tags: "{" + ",".join(tags) + "}",
    "NumPy's repr": lambda tags: repr(np.array(tags, dtype=object)),
    "to 0/1": lambda tags: {name: int(name in tags) for name in NAMES},
    "to booleans": lambda tags: {name: name in tags for name in NAMES},
    "to scores": lambda tags: dict.fromkeys(tags, 62.5),
    "objects": lambda tags: [{"id": len(tag), "name": tag} for tag in tags],
    "choices": lambda tags: {"choices": tags} if len(tags) > 1 else tags[0],
    "annotations": lambda tags: [
        {"by": 1, "result": [{"value": {"choices": tags}}]},
        {"by": 2, "result": []},
    ],
}


@pytest.mark.parametrize("form", BY_NAME)
def test_tags_by_name(tmp_path, form):
    for source in in_each_file(frame(list(map(BY_NAME[form], LISTS))), tmp_path):
        data = load_whole(source, "tags")
        assert (data.label_names, data.feature_names) == (NAMES, ["text"])
        assert data.Y.tolist() == Y.tolist()
        assert load_labelled(source, data.schema).labels.toarray().tolist() == Y.tolist()


@pytest.mark.parametrize(
    "write",
    [
        np.ndarray.tolist,
        lambda row: (2 * row - 1).tolist(),
        lambda row: (row == 1).tolist(),
        lambda row: str(list(row)),
        lambda row: str(row * 1.0),
        lambda row: " ".join(map(str, row)),
    ],
)
def test_tags_by_position(tmp_path, write):
    for source in in_each_file(frame([*map(write, Y[:-1]), None]), tmp_path):
        data = load_whole(source, "tags")
        assert data.label_names == ["0", "1", "2", "3"]
        assert data.Y.tolist() == [*Y[:-1].tolist(), [0] * 4]


@pytest.mark.parametrize(
    ("others", "cell", "message"),
    [
        ("[0, 1, 1]", "1", "is not 3 values of 0 or 1"),
        ("[0, 1, 1]", "[0, 2, 1]", "is not 3 values of 0 or 1"),
        ("[0, 0.5, 1]", "[0, 0.25, 1]", "is not 3 values of 0 or 1"),
        ("['a', 'b']", "['a', 'b", "cut short"),
        ("['a', 'b']", "['a', ..., 'z']", "cut short"),
        ("['a', 'b']", '[[0, 4, "a"]]', "nested objects"),
        ("['a', 'b']", '{"who": "me", "when": "now"}', "nested objects"),
    ],
)
def test_what_cannot_be_understood_is_refused_by_its_line(write, others, cell, message):
    path = write(frame([None] * 5 + [cell] + [others] * 74).to_csv(index=False))
    with pytest.raises(InputError, match=f"'tags', line 7.*{message}"):
        load_whole(path, "tags")


@pytest.mark.parametrize(
    "classes",
    [
        ["new york", "paris", "york"],
        ["good", "very good", "bad", "very bad"],
        ["light red", "dark red", "light blue", "dark blue"],
        ["C", "C#", "F#"],
        ["(0, 10]", "(10, 20]"],
        ["(none given)", "[other]", "plain", "simple", "usual"],
        ["Food (hot, cold)", "AC/DC"],
    ],
)
def test_names_that_only_look_like_several_tags(classes):
    data = load_whole(frame(np.resize(classes, 80)), "tags")
    assert (set(data.label_names), data.schema.multiclass) == (set(classes), True)


def test_the_separator_settles_doubt_in_both_directions(write):
    pairs = frame(np.resize(["light red", "dark red", "light blue", "dark blue"], 80))
    data = load_whole(pairs, "tags", separator=" ")
    assert data.label_names == ["blue", "dark", "light", "red"]
    later = write("text,tags\nsome words,dark green\n")
    assert load_labelled(later, data.schema)[2][-1] == "green"
    assert load_whole(frame(list(map(" ".join, LISTS))), "tags", separator="|").schema.multiclass


def test_probabilities_for_every_tag_are_no_tags():
    with pytest.raises(InputError, match="every row ash, elm"):
        load_whole(frame([{"ash": p, "elm": 1 - p} for p in RANDOM.random(80)]), "tags")


def test_one_column_for_each_place(write):
    places = pd.DataFrame(LISTS).add_prefix("tag").assign(text=TEXTS)
    path = write(places.to_csv(index=False))
    with pytest.raises(InputError, match=r"Likely:\n.* --labels 'tag\*'"):
        load_whole(path)
    data = load_dataset(path, "tag*", test=path)
    assert (data.label_names, data.Y.tolist(), data.Y_test.tolist()) == (NAMES, *[Y.tolist()] * 2)


def test_one_row_for_each_item_and_tag(write):
    rows = frame(LISTS).assign(item=[f"i{i}" for i in range(80)]).explode("tags")
    path = write(rows.assign(id=range(len(rows))).to_csv(index=False))
    data = load_dataset(path, "tags", test=path)
    assert (data.feature_names, data.Y.tolist()) == (["text"], Y.tolist())
    assert data.Y_test.tolist() == Y.tolist()


def test_rows_that_repeat_by_nature_are_not_merged():
    table = pd.DataFrame({"city": RANDOM.choice(list("uvw"), 80), "tags": RANDOM.choice(NAMES, 80)})
    assert len(load_whole(table, "tags").Y) == 80


@pytest.mark.parametrize("X", [TEXTS, np.array(TEXTS), pd.Series(TEXTS), pa.table({"t": TEXTS})])
@pytest.mark.parametrize("y", [LISTS, list(map(set, LISTS)), pd.Series(map("|".join, LISTS))])
def test_the_estimator_takes_texts_and_tags(X, y):
    model = MLkNNClassifier(k=3, distance="cosine").fit(X, y)
    expected = MLkNNClassifier(k=3, distance="cosine").fit(pd.DataFrame({"t": TEXTS}), Y)
    assert model.classes_.tolist() == NAMES
    np.testing.assert_array_equal(model.predict(TEXTS), expected.predict(TEXTS))
    assert load_whole(X, y).Y.tolist() == Y.tolist()


def test_two_frames_are_paired_by_index():
    X = pd.DataFrame(Y + RANDOM.normal(0, 0.1, Y.shape), index=[f"s{i}" for i in range(80)])
    shuffled = pd.DataFrame(Y, X.index, NAMES).sample(frac=1, random_state=0)
    assert load_whole(X, shuffled).Y.tolist() == Y.tolist()
    assert MLkNNClassifier(k=1, postprocessor="half").fit(X, shuffled).score(X, Y) == 1
    assert load_whole(X, shuffled.reset_index(drop=True)).Y.tolist() == shuffled.to_numpy().tolist()
    for read in (load_whole, MLkNNClassifier().fit):
        with pytest.raises(InputError, match="different indexes"):
            read(X, shuffled.rename(index=str.upper))


def test_a_failed_fit_leaves_the_model_as_it_was():
    model = MLkNNClassifier(k=3).fit(TEXTS, LISTS)
    before = model.predict_proba(TEXTS)
    with pytest.raises(InputError, match="no distance"):
        model.set_params(distance="euklid").fit(np.eye(5), np.eye(5))
    np.testing.assert_array_equal(
        model.set_params(distance="euclidean").predict_proba(TEXTS), before
    )


@pytest.mark.parametrize("mark", ["NA", "\\N", "character(0)"])
def test_marks_for_no_tags(mark):
    data = load_whole(frame([mark, *map("|".join, LISTS[1:])]), "tags")
    assert (data.label_names, data.Y[0].sum()) == (NAMES, 0)
