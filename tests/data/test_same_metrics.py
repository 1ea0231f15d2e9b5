import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file

from mlknn_mlflow import load_dataset
from mlknn_mlflow.tuning.search import Search
from mlknn_mlflow.tuning.settings import Settings
from tests.support import numeric_table

TABLE = numeric_table(120).replace({"sea": "0", r"C\+\+": "1", "café": "2", "山": "3"}, regex=True)
X, Y = TABLE.drop(columns="tags"), TABLE["tags"].str.get_dummies().drop(columns="", errors="ignore")
WIDE = pd.concat([X, Y.add_prefix("tag")], axis=1)


def write_arff(path):
    header = [f"@attribute {name} {'numeric' if name in X else '{0,1}'}" for name in WIDE]
    rows = [", ".join(f"{i} {cell:g}" for i, cell in enumerate(row) if cell) for row in WIDE.values]
    lines = ["@relation 't: -C -4'", *header, "@data", *(f"{{{row}}}" for row in rows)]
    path.write_text("\n".join(lines))


FORMS = {
    "t.csv": (lambda path: WIDE.to_csv(path, sep=";", decimal=",", encoding="utf-16"), "tag*"),
    "t.tsv.gz": (lambda path: TABLE.to_csv(path, sep="\t", index=False), "tags"),
    "t.xlsx": (lambda path: WIDE.to_excel(path, index=False), "last:4"),
    "t.parquet": (TABLE.to_parquet, "tags"),
    "t.jsonl": (lambda path: TABLE.to_json(path, orient="records", lines=True), "tags"),
    "t.arff": (write_arff, None),
    "t.svm": (lambda path: dump_svmlight_file(X, Y, str(path), multilabel=True), None),
}


def scores(data):
    return [trial.scores.mean for trial in Search(data, Settings(trials=8, folds=3)).run()]


@pytest.mark.parametrize("name", FORMS)
def test_a_table_scores_the_same_in_every_form(tmp_path, name):
    write, labels = FORMS[name]
    write(tmp_path / name)
    assert scores(load_dataset(tmp_path / name, labels)) == scores(load_dataset(TABLE, "tags"))
