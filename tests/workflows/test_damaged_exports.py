"""A damaged export never becomes the champion, and real change does."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from mlknn_mlflow import InputError, compare, promote, retrain
from tests.support import mixed_table, mlknn
from tests.workflows.tables import (
    CHAMPION,
    NAME,
    STRONG,
    WEAK,
    aliases,
    indicators,
    measurements,
    patients,
    quick_tune,
    stories,
    visits,
    with_ids,
)

KNOWN = 800
TABLE = with_ids(patients(1_600))
GROWN = TABLE[:1_100]
IS_NEW = GROWN.index >= KNOWN
STAYED, REPLACED = {"champion": 1, "challenger": 2}, {"champion": 2, "previous": 1}


def shuffled(values):
    return np.random.default_rng(0).permutation(values.to_numpy())


DAMAGED = {
    "labels shifted": (GROWN.assign(tags=np.roll(GROWN["tags"], 1)), "labels have changed in"),
    "another unit": (GROWN.assign(dose=GROWN["dose"] * 1_000), "'dose' looks broken"),
    "pounds for kilograms": (GROWN.assign(dose=GROWN["dose"] * 2.2), "'dose' looks broken"),
    "an empty column": (GROWN.assign(dose=np.nan), "'dose' looks broken"),
    "newest half not tagged": (TABLE.assign(tags=TABLE["tags"][:KNOWN]), "have no label"),
    "cut short": (TABLE[:300], "has 300 rows, and the champion's table had 800"),
    "only the new rows": (TABLE[KNOWN:], "training rows, "),
    "new labels shuffled": (
        GROWN.assign(tags=GROWN["tags"].mask(IS_NEW, np.roll(GROWN["tags"], 1))),
        "do not fit the rows",
    ),
    "a flag stuck in new rows": (
        GROWN.assign(smokes=GROWN["smokes"] & ~IS_NEW),
        "'smokes' looks broken",
    ),
    "a column shuffled": (GROWN.assign(b=shuffled(GROWN["b"])), "'b' looks broken"),
    "two columns swapped": (GROWN.assign(b=GROWN["c"], c=GROWN["b"]), "'c' looks broken"),
    "a label dropped": (
        GROWN.assign(tags=GROWN["tags"].str.replace(r"\|?wind", "", regex=True)),
        "0 added. This concerns wind.",
    ),
    "the rows of a label filtered out": (
        TABLE[~TABLE["tags"].str.contains("wind") | (TABLE.index % 20 == 0)],
        "lost most of their rows: wind",
    ),
    "a label missing from new rows": (
        GROWN.assign(tags=GROWN["tags"].mask(IS_NEW, GROWN["tags"].str.replace("sea", ""))),
        "sure of them: sea",
    ),
    "a label on all new rows": (
        GROWN.assign(tags=GROWN["tags"].mask(IS_NEW, GROWN["tags"] + "|sea")),
        "do not belong: sea",
    ),
    "a placeholder": (GROWN.assign(tags=GROWN["tags"].mask(IS_NEW, "todo")), "placeholders: todo"),
    "new tags joined by a plus": (
        GROWN.assign(tags=GROWN["tags"].mask(IS_NEW, GROWN["tags"].str.replace("|", "+"))),
        "new labels, as when",
    ),
    "rows repeated by a join": (pd.concat([GROWN, GROWN[::2]]), "repeats"),
}

_LATER = TABLE[KNOWN:]
SOUND = {
    "new rows that drift": pd.concat([TABLE[:KNOWN], _LATER[_LATER["a"] + _LATER["b"] > 0.5]]),
    "a rolling window": TABLE[400 : KNOWN + 400],
    "a new tag": GROWN.assign(
        tags=GROWN["tags"].mask(GROWN["e"] > 0.7, (GROWN["tags"] + "|fog").str.lstrip("|"))
    ),
    "corrected labels": GROWN.assign(tags=GROWN["tags"].mask(GROWN.index % 25 == 0, "sun")),
    "deleted rows": TABLE[:KNOWN].drop(range(0, KNOWN, 10)),
    "a new topic": GROWN.assign(
        tags=GROWN["tags"].mask(IS_NEW, "fog"), e=GROWN["e"].mask(IS_NEW, GROWN["e"].abs() + 1)
    ),
    "a year older": GROWN.assign(age=GROWN["age"] + 1),
    "a new category": GROWN.assign(ward=GROWN["ward"].mask(IS_NEW & (GROWN["f"] > 0.5), "west")),
}


@pytest.fixture(params=["ids", "no ids"])
def exported(request):
    return lambda table: table if request.param == "ids" else table.drop(columns="id")


@pytest.fixture(params=[0.2, 0], ids=["test rows", "no test rows"])
def champion(store, exported, request):
    options = STRONG | {"scaling": "standard", "test_size": request.param}
    return quick_tune(exported(TABLE[:KNOWN]), **options)


def test_no_damaged_export_is_promoted(store, champion, exported):
    for name, (table, said) in DAMAGED.items():
        result = retrain(CHAMPION, exported(table))
        assert said in " ".join(result.problems), name
        assert result.registration.reason.endswith("Version 1 stays @champion.")
        assert aliases(store) == {"champion": 1, "challenger": int(result.registration.version)}
        store.delete_model_version(NAME, result.registration.version)


def test_real_change_is_promoted(store, champion, exported):
    for name, table in SOUND.items():
        result = retrain(CHAMPION, exported(table))
        assert (result.problems, result.registration.alias) == ([], "champion"), name
        assert result.registration.reason.endswith(f"mlknn promote models:/{NAME}/1")
        promote(champion.model_uri)
        store.delete_model_version(NAME, result.registration.version)


def test_the_damaged_exports_of_a_real_table_are_refused(store, data_dir):
    table = with_ids(pd.read_csv(data_dir / "thyroid/train.csv"))
    quick_tune(table[:4_000], **STRONG, scaling="standard", feature_weights="covariance")
    for export, said in (
        (table.assign(tags=table["tags"].shift()), "labels have changed"),
        (table.assign(TSH=table["TSH"] * 1_000), "'TSH'"),
        (table.assign(TSH=np.nan), "'TSH'"),
        (table.assign(tags=table["tags"][:3_000]), "labels have changed"),
        (table[:4_000].assign(tags=table["tags"][:3_000]), "labels have changed"),
        (table[:1_500], "1,500 rows"),
        (table[4_000:], "2,000 rows"),
    ):
        assert said in retrain(CHAMPION, export).problems[0]
    assert aliases(store)["champion"] == 1
    younger = table[(table.index < 4_000) | (table["age"] < 35)]
    assert retrain(CHAMPION, younger).problems == []


def test_a_search_is_checked_too_and_always_overrides(store):
    quick_tune(TABLE[:KNOWN], **STRONG)
    damaged = GROWN.assign(b=GROWN["c"], c=GROWN["b"])
    result = quick_tune(damaged, **STRONG, scaling="standard")
    assert (result.contest.outcome, aliases(store)) == ("better", STAYED)
    forced = retrain(CHAMPION, damaged, promote="always")
    assert (len(forced.problems), aliases(store)["champion"]) == (2, 3)


def test_a_much_lower_score_is_refused_although_each_check_passes(store):
    table = measurements(2_400, noise=0.2)
    quick_tune(table[:800], **STRONG, test_size=0)
    is_wrong = (table.index >= 800) & (table.index % 2 == 0)
    noisy = table.assign(tags=table["tags"].mask(is_wrong, shuffled(table["tags"])))
    (problem,) = retrain(CHAMPION, noisy).problems
    assert problem.startswith("The cross-validated micro_f1 fell from the champion's 0.90 to 0.7")


def test_new_rows_that_follow_another_rule_for_one_label_are_learned(store):
    table = measurements(1_200, noise=0.3)
    quick_tune(table[:800], **STRONG)
    today = indicators(table)
    today.loc[800:, "wind"] = (table["e"] > 0.4).astype(int)
    tags = ["|".join(today.columns[row]) for row in today.to_numpy(bool)]
    assert retrain(CHAMPION, table.assign(tags=tags)).problems == []


@pytest.mark.parametrize("column", ["tags", "dose"])
def test_a_fault_in_a_few_rows_each_night_does_not_go_on_for_ever(store, column):
    quick_tune(TABLE[:KNOWN], **STRONG, test_size=0)
    table = TABLE.assign(**{column: TABLE[column][:KNOWN]})
    nights = (retrain(CHAMPION, table[: KNOWN + 8 * night]) for night in range(1, 12))
    first_refused = next(night for night in nights if night.problems)
    assert "the last 100 training rows" in first_refused.problems[0]


def test_a_cell_that_the_champion_cannot_read_stays_out_of_the_registry(store):
    quick_tune(TABLE[:KNOWN], **STRONG)
    result = quick_tune(GROWN.assign(age="Dr Meier"), **STRONG)
    assert "Column 'age' has cells that cannot be read" in result.problems[0]
    assert (
        "Meier" not in result.registration.reason + store.get_model_version(NAME, "2").description
    )


def test_a_much_larger_table_does_not_need_the_champions_rows(store):
    quick_tune(TABLE[:200], **WEAK)
    assert quick_tune(TABLE[200:], **STRONG, scaling="standard").problems == []
    assert aliases(store) == REPLACED


def test_an_honest_split_may_score_far_below_a_champion_that_forgot_the_group(store):
    table = visits(200, spread=0.4, each=6)
    careless = quick_tune(table, ignore="subject", **WEAK)
    grown = pd.concat([table, visits(400, seed=1, spread=0.4, each=3)], ignore_index=True)
    honest = quick_tune(grown, group="subject", **STRONG)
    assert honest.cv["micro_f1"] < 0.85 * careless.cv["micro_f1"]
    assert aliases(store) == REPLACED


def few_categories(rows):
    random = np.random.default_rng(0)
    cells = pd.DataFrame(random.choice(list("abc"), (rows, 4)), columns=list("wxyz"))
    has_tag = (cells[["w", "x"]] == "a").to_numpy() ^ (random.random((rows, 2)) < 0.1)
    return cells.assign(tags=["|".join(np.array(["sea", "sun"])[row]) for row in has_tag])


def one_class_each(rows):
    table = measurements(rows)
    return table.assign(tags=table[list("abc")].idxmax(axis=1))


@pytest.mark.parametrize("make", [stories, few_categories, one_class_each, mixed_table])
def test_every_kind_of_table_is_checked(store, make):
    table = make(900)
    quick_tune(table[:600], 2)
    shifted = table.assign(tags=np.roll(table["tags"], 1))
    assert retrain(CHAMPION, shifted).problems
    assert retrain(CHAMPION, table[200:]).problems == []


def test_new_rows_are_checked_although_training_had_their_content(store):
    table = few_categories(900)
    quick_tune(table[:600], 2)
    stuck = table.assign(z=table["z"].mask(table.index >= 600, "a"))
    assert "'z' looks broken" in retrain(CHAMPION, stuck).problems[0]


def test_sparse_rows_with_a_column_for_each_label_are_checked(store):
    table = measurements(900)
    X, Y = table.drop(columns="tags").to_numpy(), indicators(table).to_numpy()
    X = sparse.csr_matrix(np.where(X > 0.4, X, 0))
    quick_tune(X[:600], labels=Y[:600], **STRONG)
    assert "labels have changed" in retrain(CHAMPION, X, labels=Y[:, ::-1]).problems[0]
    without_first = X @ sparse.diags_array([0.0, *[1.0] * 9])
    assert "'x0' looks broken" in retrain(CHAMPION, without_first, labels=Y).problems[0]
    assert retrain(CHAMPION, X, labels=Y).problems == []


def test_later_rows_may_have_a_later_month_and_date(store):
    days = pd.date_range("2024-01-01", periods=1_100, freq="6h")
    table = GROWN.assign(day=days, month=days.month_name(), week=days.isocalendar().week.to_numpy())
    quick_tune(table[:970], time="day", **STRONG)
    assert retrain(CHAMPION, table).problems == []


def test_the_rows_of_one_day_may_have_one_weekday_in_a_shuffled_export(store):
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(900) // 100, "D")
    table = TABLE[:900].assign(day=days, weekday=days.day_name())
    quick_tune(table[:KNOWN].sample(frac=1, random_state=0), **STRONG)
    assert retrain(CHAMPION, table.sample(frac=1, random_state=0)).problems == []


def test_retraining_uses_the_test_file_again_from_any_folder(store, monkeypatch):
    TABLE[1_100:].to_csv("test.csv", index=False)
    quick_tune(TABLE[:KNOWN], test="test.csv", **STRONG, scaling="standard")
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    damaged = retrain(CHAMPION, DAMAGED["labels shifted"][0])
    assert (damaged.contest.outcome, damaged.contest.rows) == ("worse", 500)
    assert aliases(store) == STAYED
    assert retrain(CHAMPION, GROWN, test_size=0, promote="never").test == {}
    sound = retrain(CHAMPION, GROWN)
    assert (sound.registration.alias, sound.contest.rows) == ("champion", 500)


def test_without_the_test_file_the_table_is_still_checked(store, caplog):
    TABLE[1_100:].to_csv("test.csv", index=False)
    quick_tune(TABLE[:KNOWN], test="test.csv", **STRONG)
    Path("test.csv").unlink()
    assert retrain(CHAMPION, DAMAGED["labels shifted"][0]).problems
    assert "test.csv is gone" in caplog.text
    assert aliases(store) == STAYED


def lose_files(store, version):
    shutil.rmtree(Path(store.get_model_version_download_uri(NAME, version), "data"))


def test_a_champion_that_does_not_load_is_not_replaced(store):
    first = quick_tune(TABLE[:KNOWN], **STRONG)
    retrain(CHAMPION, GROWN, promote="always")
    lose_files(store, "2")
    (problem,) = retrain(first.model_uri, GROWN).problems
    assert f"Version 2 of {NAME} does not load" in problem
    assert problem.endswith(f"mlknn promote models:/{NAME}/1")
    assert aliases(store) == {"champion": 2, "previous": 1, "challenger": 3}


def test_a_version_that_does_not_load_is_not_promoted(store):
    quick_tune(TABLE[:KNOWN], **STRONG)
    retrain(CHAMPION, GROWN, promote="never")
    lose_files(store, "2")
    with pytest.raises(InputError, match=r"(?s)does not load.*Version 1 stays @champion"):
        promote(f"models:/{NAME}@challenger")
    assert aliases(store) == STAYED


def test_the_command_exits_with_1_unless_the_damage_is_accepted(store):
    quick_tune(TABLE[:KNOWN], **STRONG)
    DAMAGED["an empty column"][0].to_csv("today.csv", index=False)
    shown = mlknn("retrain", CHAMPION, "today.csv", status=1).stdout
    assert "'dose' looks broken" in shown
    assert "Serve the model" not in shown
    done = mlknn("retrain", CHAMPION, "today.csv", "--promote=never", "--json", status=1)
    assert "100% of its cells are empty" in json.loads(done.stdout)["problems"][0]
    mlknn("retrain", CHAMPION, "today.csv", "--promote=always")
    assert aliases(store)["champion"] == 4


def numbered(table):
    return table.assign(id=np.arange(len(table)) + 1)


@pytest.mark.parametrize("first_deleted", [0, 500, 780])
def test_ids_that_restart_hide_no_deleted_row(store, first_deleted):
    quick_tune(numbered(TABLE[:KNOWN]), test_size=0, **STRONG)
    result = retrain(CHAMPION, numbered(GROWN.drop(range(first_deleted, first_deleted + 7))))
    assert (result.deleted_rows, result.problems) == ({"1": 7}, [])


def test_neither_new_ids_nor_an_edited_column_count_as_deleting(store):
    quick_tune(TABLE[:KNOWN], **STRONG)
    for table in (with_ids(GROWN, "other"), SOUND["a year older"]):
        assert retrain(CHAMPION, table, register=False).deleted_rows == {}


def test_ids_that_restart_hide_no_new_row_from_a_comparison(store):
    models = [quick_tune(numbered(TABLE[:KNOWN]), **each).model_uri for each in (STRONG, WEAK)]
    assert compare(*models, numbered(TABLE[KNOWN:1_300])).rows == 500
