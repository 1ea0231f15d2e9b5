"""The default search beside classic ML-kNN, a forest, kernel ridge and boosted trees.

    python -m experiments.accuracy [DATA ...]    test micro-F1, Brier score and seconds
    python -m experiments.accuracy --objectives  what choosing another objective gains

Everything is chosen on the training rows: the forest's threshold out of bag, CatBoost's on a fifth
of them, and LightGBM's threshold and kernel ridge's parameters by 5-fold cross-validation. Ours and
the forest are means over the seeds. Our time is all of `tune`; a peer's is one 5-fold
cross-validation on all cores. thyroid/{train,test}.csv must be under MLKNN_DATA_DIR.
"""

import argparse
import sys
from itertools import product

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import f1_score, precision_recall_curve
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import StandardScaler

from experiments.scratch import load, scratch_store, timed
from mlknn_mlflow import MLkNNClassifier, tune
from mlknn_mlflow.data import stratified_folds, take_rows
from mlknn_mlflow.threads import run_parallel

SETS = ["yeast", "scene", "image135", "emotions", "birds", "medical", "enron", "thyroid"]
OBJECTIVES = ["micro_f1", "average_precision", "macro_f1", "hamming_loss"]


def as_arrays(data, fill=True):
    if isinstance(data.X, pd.DataFrame):
        both = pd.get_dummies(pd.concat([data.X, data.X_test])).astype(float)
        both = (both.fillna(both[: data.n_rows].mean()) if fill else both).to_numpy()
        return np.split(both, [len(data.Y)])
    return [X.toarray() if sparse.issparse(X) else X for X in (data.X, data.X_test)]


def best_threshold(Y, scores):
    """The best micro-F1 on these rows, and the threshold that gives it."""
    precision, recall, thresholds = precision_recall_curve(Y.ravel(), scores.ravel())
    f1 = (2 * precision * recall / np.maximum(precision + recall, 1e-12))[:-1]
    return f1.max(), thresholds[f1.argmax()]


def ours(data, seed):
    result, seconds = timed(lambda: tune(data, seed=seed, model_name=f"{data.name}-{seed}"))
    brier = np.mean((result.model.predict_proba(data.X_test) - data.Y_test) ** 2)
    return {"ours": result.test["micro_f1"], "Brier, ours": brier, "seconds, ours": seconds}


def forest(data, seed):
    X, X_test = as_arrays(data)
    model = RandomForestClassifier(300, n_jobs=-1, random_state=seed)

    def probabilities(trees, rows):  # a label that no training row has gives one column
        return np.transpose([1 - each[:, 0] for each in trees.predict_proba(rows)])

    def cross_validate():
        for train, held in stratified_folds(data.Y, 5, seed):
            probabilities(model.fit(X[train], data.Y[train]), X[held])

    seconds = timed(cross_validate)[1] if seed == 0 else np.nan
    model.fit(X, data.Y)
    sums, counts = np.zeros(data.Y.shape), np.zeros((len(X), 1))
    for tree, drawn in zip(model.estimators_, model.estimators_samples_, strict=True):
        unseen = np.setdiff1d(np.arange(len(X)), drawn)
        sums[unseen] += probabilities(tree, X[unseen])
        counts[unseen] += 1
    threshold = best_threshold(data.Y, sums / counts)[1]
    scores = probabilities(model, X_test)
    return {
        "random forest": f1_score(data.Y_test, scores >= threshold, average="micro"),
        "Brier, forest": np.mean((scores - data.Y_test) ** 2),
        "seconds, forest": seconds,
    }


def kernel_ridge(data):
    X, X_test = as_arrays(data)
    if not sparse.issparse(data.X):
        scaler = StandardScaler().fit(X)
        X, X_test = scaler.transform(X), scaler.transform(X_test)
    folds, targets, candidates = stratified_folds(data.Y, 5, 0), data.Y.astype(float), []
    for width, alpha in product((0.25, 0.5, 1, 2), (0.1, 0.3, 1)):
        model = KernelRidge(kernel="rbf", gamma=width / X.var(axis=0).sum(), alpha=alpha)
        scores = cross_val_predict(model, X, targets, cv=folds)
        candidates.append((*best_threshold(data.Y, scores), model))
    _, threshold, model = max(candidates, key=lambda candidate: candidate[0])
    predicted = model.fit(X, targets).predict(X_test) >= threshold
    return f1_score(data.Y_test, predicted, average="micro")


def lightgbm_scores(X, Y, queries):
    def of_label(y):
        if y.min() == y.max():
            return np.full(queries.shape[0], y[0])
        # Without a penalty it diverges on rare labels, and scores 0.74 on thyroid.
        model = LGBMClassifier(n_estimators=200, reg_lambda=1, n_jobs=1, verbose=-1)
        return model.fit(X, y).predict_proba(queries)[:, 1]

    return np.transpose(run_parallel(of_label, Y.T))


def cross_validate_lightgbm(data):
    scores = np.empty(data.Y.shape)
    for train, held in stratified_folds(data.Y, 5, 0):
        scores[held] = lightgbm_scores(
            take_rows(data.X, train), data.Y[train], take_rows(data.X, held)
        )
    return scores


def lightgbm(data):
    scores, seconds = timed(cross_validate_lightgbm, data)
    predicted = lightgbm_scores(data.X, data.Y, data.X_test) >= best_threshold(data.Y, scores)[1]
    return {
        "LightGBM": f1_score(data.Y_test, predicted, average="micro"),
        "seconds, LightGBM": seconds,
    }


def catboost(data):
    """It takes the gaps as they are, and the categories one-hot."""
    from catboost import CatBoostClassifier

    X, X_test = as_arrays(data, fill=False)
    settings = {"iterations": 300, "learning_rate": 0.1, "border_count": 32, "verbose": False}
    settings |= {"allow_writing_files": False, "allow_const_label": True}
    model = CatBoostClassifier(loss_function="MultiLogloss", **settings)
    train, held = stratified_folds(data.Y, 5, 0)[0]
    scores = model.fit(X[train], data.Y[train]).predict_proba(X[held])
    predicted = (
        model.fit(X, data.Y).predict_proba(X_test) >= best_threshold(data.Y[held], scores)[1]
    )
    return f1_score(data.Y_test, predicted, average="micro")


def compare(data, seeds):
    classic = MLkNNClassifier().fit(data.X, data.Y).predict(data.X_test)
    runs = pd.DataFrame([ours(data, seed) | forest(data, seed) for seed in range(seeds)])
    return {
        "ML-kNN, k = 10": f1_score(data.Y_test, classic, average="micro"),
        "RBF kernel ridge": kernel_ridge(data),
        "CatBoost": catboost(data),
        **lightgbm(data),
        **runs.mean(),
    }


def compare_objectives(sets, seeds):
    """Rows are what was searched for, columns the mean test metrics."""
    table = {}
    for objective in OBJECTIVES:
        tests = [
            tune(data, objective=objective, seed=seed).test
            for data, seed in product(sets, range(seeds))
        ]
        table[objective] = pd.DataFrame(tests)[OBJECTIVES].mean()
    return pd.DataFrame(table).T


def print_markdown(table):
    print("| |", " | ".join(table.columns), "|\n|---|" + "--:|" * table.shape[1])
    for name, row in table.iterrows():
        digits = 1 if name.startswith("seconds") else 4
        print(f"| {name} |", " | ".join(f"{value:.{digits}f}" for value in row), "|")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="*", default=SETS)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--objectives", action="store_true")
    options = parser.parse_args()
    sets = [load(name) for name in options.data]
    with scratch_store():
        if options.objectives:
            return print_markdown(compare_objectives(sets[:7], options.seeds))
        for data in sets:  # start-up: imports, the store's tables and compilation
            tune(data, 3, model_name="warm-up")
        table = pd.DataFrame()
        for data in sets:
            table[data.name] = pd.Series(compare(data, options.seeds))
            print(data.name, table[data.name].round(4).to_dict(), file=sys.stderr)
        return print_markdown(table.assign(mean=table.filter(SETS[:7]).mean(axis=1)))


if __name__ == "__main__":
    main()
