"""Seconds per tuning trial, logging included, beside the usual glue code.

    python experiments/tuning_speed.py [--trials 200] [--peer-trials 5] [DATA ...]

Both sides use Optuna's TPE over k from 1 to 100, the same five folds, and one nested MLflow run
per trial in SQLite. Our time is the whole of `tune` over its trials, so it includes every graph,
the refit and the registration. The peer has only Euclidean distance and the Bayes rule.
"""

import argparse
import os
import statistics
import tempfile
import time
import warnings

import mlflow
import numpy as np
import optuna
from scipy import sparse
from sklearn import metrics
from skmultilearn.adapt import MLkNN

from mlknn_mlflow import load_dataset, tune
from mlknn_mlflow.data import stratified_folds


def scikit_learn_metrics(truth, predicted, scores):
    mixed = truth.any(axis=0) & ~truth.all(axis=0)
    values = {
        "hamming_loss": metrics.hamming_loss(truth, predicted),
        "subset_accuracy": metrics.accuracy_score(truth, predicted),
        "sample_accuracy": metrics.jaccard_score(truth, predicted, average="samples"),
        "one_error": 1 - truth[np.arange(len(truth)), scores.argmax(axis=1)].mean(),
        "coverage": metrics.coverage_error(truth, scores) - 1,
        "ranking_loss": metrics.label_ranking_loss(truth, scores),
        "average_precision": metrics.label_ranking_average_precision_score(truth, scores),
        "macro_auc": metrics.roc_auc_score(truth[:, mixed], scores[:, mixed]),
        "micro_auc": metrics.roc_auc_score(truth, scores, average="micro"),
        "macro_accuracy": (truth == predicted)[:, truth.any(axis=0)].mean(),
        "micro_accuracy": (truth == predicted).mean(),
    }
    for average in ("samples", "macro", "micro"):
        triple = metrics.precision_recall_fscore_support(truth, predicted, average=average)
        for name, value in zip(("precision", "recall", "f1"), triple[:3], strict=True):
            values[f"{average.removesuffix('s')}_{name}"] = value
    return values


def peer_search(data, trials):
    folds = stratified_folds(data.Y, 5, seed=0)

    def score_fold(k, train, held):
        model = MLkNN(k=k).fit(data.X[train], data.Y[train].astype(int))
        predicted, scores = model.predict(data.X[held]), model.predict_proba(data.X[held])
        dense = [part.toarray() if sparse.issparse(part) else part for part in (predicted, scores)]
        return scikit_learn_metrics(data.Y[held], *dense)

    def objective(trial):
        k = trial.suggest_int("k", 1, 100, log=True)
        scores = [score_fold(k, *fold) for fold in folds]
        means = {name: np.mean([fold[name] for fold in scores]) for name in scores[0]}
        with mlflow.start_run(nested=True):
            mlflow.log_params(trial.params)
            mlflow.log_metrics(means)
        return means["micro_f1"]

    with mlflow.start_run():
        study = optuna.create_study(
            direction="maximize", sampler=optuna.samplers.TPESampler(seed=0)
        )
        study.optimize(objective, n_trials=trials)


def seconds_per_trial(search, data, trials):
    started = time.perf_counter()
    search(data, trials)
    return (time.perf_counter() - started) / trials


def our_search(data, trials):
    tune(data, trials, space="paper")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="*", default=["yeast", "scene", "enron"])
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--peer-trials", type=int, default=5)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    optuna.logging.set_verbosity(optuna.logging.WARNING)

    ratios = []
    print("| data | ours, ms per trial | peer, ms per trial | ratio |\n|---|--:|--:|--:|")
    for name in options.data:
        data = load_dataset(name)
        tune(data, 20, space="paper", seed=1, model_name=f"warm-up-{name}")
        ours = seconds_per_trial(our_search, data, options.trials)
        peer = seconds_per_trial(peer_search, data, options.peer_trials)
        ratios.append(peer / ours)
        print(f"| {name} | {ours * 1e3:.0f} | {peer * 1e3:,.0f} | {ratios[-1]:.0f}× |", flush=True)
    print(f"| geometric mean | | | {statistics.geometric_mean(ratios):.0f}× |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        mlflow.set_tracking_uri(f"sqlite:///{folder}/mlflow.db")
        main()
