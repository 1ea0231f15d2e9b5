"""Gradient-boosted trees for each label, on the raw numbers, categories and dates."""

import math
from importlib.metadata import version
from itertools import product

import numpy as np

from mlknn_mlflow.errors import InputError
from mlknn_mlflow.metrics import Scores
from mlknn_mlflow.schema.rows import Matrix
from mlknn_mlflow.scorers.base import Scorer, State, Training, require_consistent
from mlknn_mlflow.scorers.search_space import DataProfile
from mlknn_mlflow.threads import run_parallel, thread_count, threads_worth_using

_PARTS = 4
_MOST_TREES, _PATIENCE = 300, 10
_SETTINGS = {
    "objective": "binary",
    "learning_rate": 0.1,
    "num_leaves": 15,
    "min_data_in_leaf": 5,
    # This is the least number of rows of a category. LightGBM's 100 suits only large tables.
    "min_data_per_group": 10,
    "cat_smooth": 5,
    "lambda_l2": 1.0,
    "max_delta_step": 5.0,  # Without this limit, the first steps for a rare label would be huge.
    "feature_fraction": 0.7,
    "num_threads": 1,  # The labels are fitted in parallel, each on one thread.
    # Otherwise LightGBM chooses by timing both ways, and the result may vary.
    "force_col_wise": True,
    "verbose": -1,
}
_FEWEST_ROWS, _MANY_ROWS = 400, 2_000
_FEW_COLUMNS = 64
_MOST_COLUMNS_TIMES_LABELS = 10_000


class Trees(Scorer[Scores]):
    """The mean of four LightGBM fits, each of which leaves out a quarter of the rows.

    That quarter is used for early stopping, and the same fit gives its out-of-sample scores. The
    trees are stored in LightGBM's text format, so no pickle is needed.
    """

    role = "trees"
    reads = "cells"
    is_cached = True

    def fit(self, training: Training) -> State:
        if not training.rows.shape[1]:
            raise InputError("partner='trees' needs a column of numbers, categories or dates.")
        Y, part_of = training.Y, training.parts(_PARTS)
        n_batches = min(Y.shape[1], math.ceil(thread_count() / _PARTS))
        label_batches = np.array_split(np.arange(Y.shape[1]), n_batches)
        scores, texts = np.empty(Y.shape), [[""] * (part_of.max() + 1) for _ in Y.T]

        def fit_part(job: tuple[int, np.ndarray]) -> None:
            part, labels = job
            fits = _boost(training, Y[:, labels], part_of == part)
            for label, (text, held) in zip(labels, fits, strict=True):
                texts[label][part], scores[part_of == part, label] = text, held

        run_parallel(fit_part, product(range(part_of.max() + 1), label_batches))
        return self.restore({"models": texts}, training) | {"_out_of_sample": scores}

    def restore(self, stored: State, training: Training) -> State:
        from lightgbm import Booster

        require_consistent(len(stored["models"]) == training.n_labels, "trees")
        boosters = [
            [Booster(model_str=text) for text in fit_models] for fit_models in stored["models"]
        ]
        return stored | {"_boosters": boosters}

    def out_of_sample(self, state: State, training: Training) -> Scores:
        if "_out_of_sample" not in state:
            raise InputError(
                "A stored model with trees cannot score its training rows. Fit it again."
            )
        return Scores.of(training.sampled(state["_out_of_sample"]))

    def score(self, state: State, rows: Matrix) -> Scores:
        boosters, threads = state["_boosters"], threads_worth_using(len(rows) * 1e-6)
        scores = np.empty((len(rows), len(boosters)))
        for label, fits in enumerate(boosters if len(rows) else ()):
            total = sum(booster.predict(rows, num_threads=threads) for booster in fits)
            scores[:, label] = total / len(fits)
        return Scores.of(scores)

    def requirements(self, state: State) -> list[str]:
        return [f"lightgbm=={version('lightgbm')}"]

    @classmethod
    def suit(cls, profile: DataProfile) -> bool:
        """Tell whether trees are worth a trial on such data."""
        if profile.n_rows < _FEWEST_ROWS or not profile.n_plain_columns:
            return False
        is_too_slow = profile.n_plain_columns * profile.n_labels > _MOST_COLUMNS_TIMES_LABELS
        # On few rows of many similar measurements, the kernel ridge does better.
        is_wide = profile.n_plain_columns > _FEW_COLUMNS
        is_ridge_better = is_wide and not profile.is_mixed and profile.n_rows <= _MANY_ROWS
        return not (is_too_slow or is_ridge_better or profile.why_labels_are_too_many)


def _boost(training: Training, Y: np.ndarray, is_held: np.ndarray) -> list[tuple[str, np.ndarray]]:
    """Return for each label the model as text, and its scores for the held-out rows."""
    import lightgbm

    categories = list(range(training.n_categories))
    rows, held_rows = training.rows[~is_held], training.rows[is_held]
    # All labels share the binning of the columns.
    train = lightgbm.Dataset(rows, Y[~is_held, 0], categorical_feature=categories, params=_SETTINGS)
    held = train.create_valid(held_rows, Y[is_held, 0], params=_SETTINGS)
    found = []
    for y in Y.T:
        booster = lightgbm.Booster(_SETTINGS, train.construct().set_label(y[~is_held]))
        booster.add_valid(held.construct().set_label(y[is_held]), "held")
        losses: list[float] = []
        while len(losses) < _MOST_TREES and len(losses) - np.argmin(losses or [0]) <= _PATIENCE:
            booster.update()
            losses.append(booster.eval_valid()[0][2])
        count = int(np.argmin(losses)) + 1
        scores = booster.predict(held_rows, num_iteration=count, num_threads=1)
        found.append((booster.model_to_string(count), np.asarray(scores)))
    return found
