"""Seconds per tuning trial, logging included, beside the usual glue code.

Both sides use Optuna's TPE over k from 1 to 100, the same five folds, and one nested MLflow run
per trial in SQLite. Our time is the whole of `tune` over its 200 trials, so it includes every
graph, the refit, the report and the registration. The peer has only Euclidean distance and Bayes.
"""

import statistics
import warnings
from functools import partial

import mlflow
import numpy as np
import optuna
from scipy import sparse
from sklearn import metrics
from skmultilearn.adapt import MLkNN

from experiments.benchmark.measuring import Cost, measure, row
from mlknn_mlflow import load_dataset, tune
from mlknn_mlflow.data import stratified_folds

PEER = "Optuna, scikit-multilearn-ng, scikit-learn, MLflow"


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


def per_trial(search, data, trials):
    cost = measure(partial(search, data, trials))
    return cost._replace(seconds=cost.seconds / trials)


def rows():
    warnings.simplefilter("ignore")
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    costs = []
    for name in ("yeast", "scene", "enron"):
        data = load_dataset(name)
        tune(data, 15, space="paper", seed=1, model_name=f"warm-up-{name}")
        ours, peer = (
            per_trial(partial(tune, space="paper"), data, 200),
            per_trial(peer_search, data, 3),
        )
        costs.append((ours.seconds, peer.seconds))
        yield row(f"a trial, {name}", ours, PEER, peer)
    ours, peer = (Cost(statistics.geometric_mean(side)) for side in zip(*costs, strict=True))
    yield row("a trial, geometric mean", ours, PEER, peer, goal=50)
