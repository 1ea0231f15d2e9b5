"""The default search beside classic ML-kNN, a random forest and kernel ridge, on standard splits.

    python -m experiments.accuracy [DATA ...]    test micro-F1, Brier score and seconds
    python -m experiments.accuracy --objectives  what choosing another objective gains

Everything is chosen on the training rows: the forest's threshold out of bag, kernel ridge's
width, penalty and threshold by 5-fold cross-validation. Ours and the forest are means over the
seeds. Our time is all of `tune`; the forest's is one 5-fold cross-validation on all cores.
"""

import argparse
from itertools import product

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import f1_score, precision_recall_curve
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import StandardScaler

from experiments.scratch import scratch_store, timed
from mlknn_mlflow import MLkNNClassifier, load_dataset, tune
from mlknn_mlflow.data import stratified_folds

SETS = ["yeast", "scene", "image135", "emotions", "birds", "medical", "enron"]
OBJECTIVES = ["micro_f1", "average_precision", "macro_f1", "hamming_loss"]


def as_arrays(data):
    if isinstance(data.X, pd.DataFrame):
        both = pd.get_dummies(pd.concat([data.X, data.X_test])).to_numpy(float)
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

    def chances(trees, rows):  # a label that no training row has gives one column
        return np.transpose([1 - each[:, 0] for each in trees.predict_proba(rows)])

    def cross_validate():
        for train, held in stratified_folds(data.Y, 5, seed):
            chances(model.fit(X[train], data.Y[train]), X[held])

    seconds = timed(cross_validate)[1] if seed == 0 else np.nan
    model.fit(X, data.Y)
    sums, counts = np.zeros(data.Y.shape), np.zeros((len(X), 1))
    for tree, drawn in zip(model.estimators_, model.estimators_samples_, strict=True):
        unseen = np.setdiff1d(np.arange(len(X)), drawn)
        sums[unseen] += chances(tree, X[unseen])
        counts[unseen] += 1
    threshold = best_threshold(data.Y, sums / counts)[1]
    scores = chances(model, X_test)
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


def compare(data, seeds):
    classic = MLkNNClassifier().fit(data.X, data.Y).predict(data.X_test)
    runs = pd.DataFrame([ours(data, seed) | forest(data, seed) for seed in range(seeds)])
    return {
        "ML-kNN, k = 10": f1_score(data.Y_test, classic, average="micro"),
        "RBF kernel ridge": kernel_ridge(data),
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
    sets = [load_dataset(name) for name in options.data]
    with scratch_store():
        if options.objectives:
            return print_markdown(compare_objectives(sets, options.seeds))
        for data in sets:  # start-up: imports, the store's tables and compilation
            tune(data, 3, model_name="warm-up")
        table = pd.DataFrame({data.name: compare(data, options.seeds) for data in sets})
        return print_markdown(table.assign(mean=table.mean(axis=1)))


if __name__ == "__main__":
    main()
