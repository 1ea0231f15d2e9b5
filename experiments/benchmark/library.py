"""The estimator and the metrics beside scikit-multilearn-ng and scikit-learn."""

import statistics
import warnings
from functools import partial

import numpy as np
from skmultilearn.adapt import MLkNN

from experiments.benchmark.measuring import Cost, in_turns, row
from experiments.benchmark.tuning import scikit_learn_metrics
from mlknn_mlflow import MLkNNClassifier, load_dataset, multilabel_metrics


def fit_and_predict(learner, data):
    return learner(k=10).fit(data.X, data.Y.astype(int)).predict(data.X_test)


def estimator_rows():
    """The peer counts a training row as its own neighbour, so some decisions differ."""
    seconds = []
    for name in ("yeast", "scene", "enron", "bibtex"):
        data = load_dataset(name)
        calls = [partial(fit_and_predict, learner, data) for learner in (MLkNNClassifier, MLkNN)]
        calls[0]()
        ours, peer = in_turns(*calls)
        agreement = np.mean(ours.result == peer.result.toarray())
        seconds.append((ours.seconds, peer.seconds))
        peer_name = f"scikit-multilearn-ng (agrees on {agreement:.1%})"
        yield row(f"fit and predict, {name}", ours, peer_name, peer)
    ours, peer = (Cost(statistics.geometric_mean(side)) for side in zip(*seconds, strict=True))
    yield row("fit and predict, geometric mean", ours, "scikit-multilearn-ng", peer, goal=30)


def metric_rows():
    random = np.random.default_rng(0)
    for shape, share, goal in (((1_000, 14), 0.3, 30), ((10_000, 1_000), 0.01, 10)):
        truth = random.random(shape) < share
        truth[np.arange(shape[0]), random.integers(shape[1], size=shape[0])] = True
        scores = truth + random.normal(size=shape)
        outcome = truth, scores > np.quantile(scores, 1 - share), scores
        calls = [partial(call, *outcome) for call in (multilabel_metrics, scikit_learn_metrics)]
        calls[0]()
        ours, peer = in_turns(*calls)
        np.testing.assert_allclose(
            [ours.result[name] for name in peer.result], [*peer.result.values()]
        )
        yield row(f"the 20 metrics, {shape[0]:,} × {shape[1]:,}", ours, "scikit-learn", peer, goal)


def rows():
    warnings.simplefilter("ignore")
    yield from estimator_rows()
    yield from metric_rows()
