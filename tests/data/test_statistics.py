import json

import numpy as np
import pytest
from scipy import sparse

from mlknn_mlflow.data import describe, load_dataset, load_whole


def test_figures_cover_training_and_test_rows(write):
    path = write("x,city,tags\n1,u,a|b\n1,u,a\n,v,a\n2,v,a\n3,u,a\n3,v,\n")
    figures = json.loads(json.dumps(describe(load_dataset(path, "tags"))))
    del figures["notes"]
    assert figures == {
        "name": "table",
        "rows": 6,
        "features": 2,
        "feature_kinds": {"number": 1, "category": 1},
        "missing_values": 1,
        "labels": 2,
        "multiclass": False,
        "cardinality": 1.0,
        "density": 0.5,
        "distinct_label_sets": 3,
        "mean_imbalance": 3.0,
        "max_imbalance": 5.0,
        "unlabelled_rows": 1,
        "duplicate_rows": 1,
        "label_counts": {"a": 5, "b": 1},
        "rare_labels": ["b"],
    }


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_duplicates_match_a_plain_count(form):
    X = np.random.default_rng(0).integers(0, 2, (100, 7))
    figures = describe(load_whole(form(X), X[:, :2]))
    assert figures["duplicate_rows"] == 100 - len(np.unique(X, axis=0))
