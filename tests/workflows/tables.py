"""Seeded tables on which a careless split or comparison goes wrong."""

import numpy as np
import pandas as pd

from mlknn_mlflow import multilabel_metrics, tune

TAGS = ["rain", "sea", "sun", "wind"]
NAME = "weather"
CHAMPION = f"models:/{NAME}@champion"
WEAK = {"k": 1, "distance": "euclidean", "postprocessor": "half", "blend": 0}
STRONG = {"k": 25, "distance": "euclidean", "postprocessor": "half", "blend": 0.8}


def with_tags(table, Y):
    return table.assign(tags=["|".join(np.array(TAGS)[row]) for row in Y])


def indicators(table):
    return table["tags"].str.get_dummies().reindex(columns=TAGS, fill_value=0)


def measurements(rows, seed=0, noise=0.8):
    """Ten features, of which four each tell of one tag."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 10))
    Y = X[:, :4] + noise * random.normal(size=(rows, 4)) > 0.4
    return with_tags(pd.DataFrame(X.round(4), columns=list("abcdefghij")), Y)


def patients(rows, seed=0):
    """The same, with a skewed number, an age, a flag and a category that tell of no tag."""
    random = np.random.default_rng([seed, 2])
    return measurements(rows, seed, noise=0.4).assign(
        dose=random.lognormal(size=rows).round(2),
        age=random.integers(20, 90, rows),
        smokes=random.random(rows) < 0.2,
        ward=random.choice(["north", "south", "east"], rows),
    )


def with_ids(table, prefix="r"):
    return table.assign(id=[f"{prefix}{row:05}" for row in range(len(table))])


def visits(subjects, seed=0, spread=0.05, each=4):
    """Each subject's rows have the same tags, and features that differ by `spread`."""
    table = measurements(subjects, seed)
    table["subject"] = [f"s{seed}-{number}" for number in range(subjects)]
    table = table.loc[table.index.repeat(each)]
    random = np.random.default_rng([seed, 1])
    table[list("abcdefghij")] += random.normal(0, spread, (len(table), 10)).round(4)
    return table.sample(frac=1, random_state=seed, ignore_index=True)


def stories(rows, seed=0):
    """Texts whose words hint at their tags."""
    random = np.random.default_rng(seed)
    Y = random.random((rows, 4)) < 0.35
    vocabulary = np.array([f"{a}{b}{c}o" for a in "bdfgkl" for b in "aeiou" for c in "mnprst"])
    weights = 1 + 4 * Y @ (np.arange(len(vocabulary)) // 15 == np.arange(4)[:, None])
    texts = [" ".join(random.choice(vocabulary, 20, p=row / row.sum())) for row in weights]
    return with_tags(pd.DataFrame({"text": texts}), Y)


def quick_tune(table, trials=1, **options):
    return tune(table, trials, **{"labels": "tags", "folds": 2, "model_name": NAME} | options)


def micro_f1(model, table):
    return multilabel_metrics(indicators(table), model.predict(table))["micro_f1"]


def aliases(store):
    found = store.get_registered_model(NAME).aliases
    return {alias: int(version) for alias, version in found.items()}
