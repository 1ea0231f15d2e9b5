"""How often an equal, a worse and a better model would take the champion's place.

python -m experiments.promotion

For each kind of table, models are fitted on independent samples of many sizes. Their true micro-F1
is measured on 200,000 fresh rows, and pairs are picked by their true difference. Each contest gives
one pair to `compare`, with 2,000 rows of its own. A search promotes its winner on "better", and
`retrain` on anything but "worse".
"""

import argparse
from collections import Counter

import numpy as np
import pandas as pd

from experiments.scratch import scratch_store
from mlknn_mlflow import MLkNNClassifier, compare, multilabel_metrics, save_model

TEST_ROWS, TRUTH_ROWS = 2_000, 200_000
TRAINING_ROWS = np.geomspace(150, 1_200, 40).astype(int)
DIFFERENCES = {  # the range of the challenger's true micro-F1, less the champion's
    "equal": (-0.001, 0.001),
    "0.01 worse": (-0.012, -0.008),
    "0.03 worse": (-0.032, -0.028),
    "0.03 better": (0.028, 0.032),
}


def numbers(random, n_rows):
    """12 measurements, and 6 labels that a third of the rows have each."""
    weights = np.random.default_rng(0).normal(size=(12, 6))
    X = random.normal(size=(n_rows, 12))
    signal = X @ (weights / np.linalg.norm(weights, axis=0))
    return _frames(X, signal + 0.6 * random.normal(size=signal.shape) > 0.5)


def words(random, n_rows):
    """Counts of 60 words, and 12 labels from common to rare, about one to a row."""
    vocabularies = np.random.default_rng(0).dirichlet(np.full(60, 0.1), 12)
    Y = random.random((n_rows, 12)) < 0.35 / np.arange(1, 13)
    return _frames(random.poisson(0.3 + 4 * Y @ vocabularies), Y)


def _frames(X, Y):
    return pd.DataFrame(X).add_prefix("x"), pd.DataFrame(Y.astype(np.int8)).add_prefix("label")


def fit_models(draw, random):
    """Save the models, and give the true micro-F1 of each by its folder."""
    X, Y = draw(random, TRUTH_ROWS)
    quality = {}
    for n_rows in TRAINING_ROWS:
        model = MLkNNClassifier(15, "cosine", "half", scaling="standard", cut_for="micro_f1")
        folder = f"{draw.__name__}-{n_rows}"
        save_model(model.fit(*draw(random, n_rows)), folder)
        quality[folder] = multilabel_metrics(Y, model.predict(X))["micro_f1"]
    return quality


def hold_contests(draw, random, quality, bounds, count):
    differences = {
        (challenger, champion): quality[challenger] - quality[champion]
        for challenger in quality
        for champion in quality
        if challenger != champion
    }
    pairs = [pair for pair, gain in differences.items() if bounds[0] <= gain <= bounds[1]]
    held = [pairs[number % len(pairs)] for number in range(count)]
    contests = [compare(*pair, pd.concat(draw(random, TEST_ROWS), axis=1)) for pair in held]
    truths = [differences[pair] for pair in held]
    outcomes = Counter(contest.outcome for contest in contests)
    low, high = np.transpose([contest.interval for contest in contests])
    return {
        "pairs": len(set(held)),
        "true difference": f"{np.mean(truths):+.4f}",
        "fewest rows": min(contest.rows for contest in contests),
        "promoted by tune": f"{outcomes['better'] / count:.1%}",
        "by retrain": f"{1 - outcomes['worse'] / count:.1%}",
        "margin": f"{np.mean(high - low) / 2:.4f}",
        "interval holds": f"{np.mean((low <= truths) & (truths <= high)):.1%}",
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--contests", type=int, default=200, help="for each row of the result")
    count = parser.parse_args().contests
    with scratch_store():
        for seed, draw in enumerate([numbers, words], start=1):
            random = np.random.default_rng(seed)
            quality = fit_models(draw, random)
            figures = {
                name: hold_contests(draw, random, quality, bounds, count)
                for name, bounds in DIFFERENCES.items()
            }
            worst, best = min(quality.values()), max(quality.values())
            print(f"{draw.__name__}: true micro-F1 from {worst:.3f} to {best:.3f}")
            print(pd.DataFrame(figures).T.to_string(), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
