"""How later rows differ from a model's training rows: by a fault in the data, or by drift.

The two call for opposite remedies. A broken column must be fixed at its source, and a model must
not learn from it. Drift is the sign to retrain.
"""

from typing import Any, NamedTuple

import numpy as np
from sklearn.pipeline import Pipeline

from mlknn_mlflow.data.dataset import Features, stack_rows
from mlknn_mlflow.metrics import METRICS, Evaluation
from mlknn_mlflow.model.classifier import recorded_score
from mlknn_mlflow.model.label_checks import FAR_BELOW, label_problem, score_change
from mlknn_mlflow.model.mlknn import MLkNNClassifier
from mlknn_mlflow.schema.column_checks import FEWEST_ROWS, check_columns
from mlknn_mlflow.schema.conversion import convert_rows
from mlknn_mlflow.schema.distribution import ShareChange, percent
from mlknn_mlflow.schema.rows import sample_positions, take_rows
from mlknn_mlflow.schema.summary import SAMPLE_ROWS
from mlknn_mlflow.wording import counted, listed

BROKEN_COLUMN_REMEDY = "The model's answers may be wrong. Fix the data, and do not retrain on it."
_NOVELTY_ROWS = 500
_UNFAMILIAR = 0.95  # One ordinary row in twenty has a higher novelty.
_MANY_ROWS = 0.1  # It is drift if so many more rows are unfamiliar, or have a new label.


class Findings(NamedTuple):
    problems: dict[str, str]
    """What is wrong with each broken feature column, by its name."""
    label_problem: str | None
    drift: list[str]
    """It is empty where there is a problem, since a fault in the data would explain any drift."""
    unchecked: list[str]
    """What could not be checked, and why."""
    figures: dict[str, float]

    @property
    def status(self) -> str:
        if self.problems or self.label_problem:
            return "problem"
        if self.drift:
            return "drift"
        were_columns_checked = "drifted_columns" in self.figures
        return "ok" if were_columns_checked else "unchecked"

    @property
    def warning(self) -> str | None:
        """All that was found in one line, with its remedy."""
        if self.problems:
            (name, problem), *others = self.problems.items()
            more = listed([repr(name) for name, _ in others])
            more = f" Also broken: {more}." if others else ""
            return f"Column {name!r} looks broken: {problem}.{more} {BROKEN_COLUMN_REMEDY}"
        if self.label_problem:
            return f"The labels look wrong: {self.label_problem}."
        if self.drift:
            return f"The data has drifted: {'; '.join(self.drift)}. Consider retraining."
        return None


class Monitor:
    """Takes a table in one or more parts, and keeps a random sample of its rows to judge."""

    def __init__(self, model: Any) -> None:
        self._model, self._random = model, np.random.default_rng(0)
        self._sample: Any = None
        self._keys = np.empty(0)
        self._n_predicted, self._predicted = 0, np.zeros(len(model.schema_.label_names))

    def add_rows(self, X: Features) -> None:
        """Add rows to a random sample of bounded size.

        Each row gets a random key, and the sample keeps the rows with the lowest keys.
        """
        X, keys = _with_lowest_keys(X, self._random.random(size=X.shape[:1]))
        if self._sample is not None:
            X, keys = _with_lowest_keys(stack_rows(self._sample, X), np.append(self._keys, keys))
        self._sample, self._keys = X, keys

    def add_predictions(self, labels: np.ndarray, n_rows: int) -> None:
        """Count the labels, by their numbers, that the model has given to so many rows."""
        self._n_predicted += n_rows
        self._predicted += np.bincount(labels, minlength=len(self._predicted))

    def findings(
        self, evaluation: Evaluation | None = None, unreadable: dict[str, str] | None = None
    ) -> Findings:
        """Judge the rows, and also their true labels if an evaluation of them is given.

        `unreadable` has the problems that were found while the table was read.
        """
        found = Findings(dict(unreadable or {}), None, [], [], {})
        if len(self._keys) < FEWEST_ROWS:
            found.unchecked.append(
                f"The table has only {counted(len(self._keys), 'row')}, "
                f"and the checks need {FEWEST_ROWS}."
            )
            return found
        self._check_columns(found)
        if found.problems:
            return found._replace(drift=[])
        if evaluation and (problem := self._label_problem(evaluation)):
            return found._replace(label_problem=problem, drift=[])
        self._check_label_rates(found, evaluation)
        self._check_novelty(found)
        if evaluation:
            self._check_score(found, evaluation)
        return found

    def _check_columns(self, found: Findings) -> None:
        summary, schema = self._model.record_.summary, self._model.schema_
        if summary is None:
            found.unchecked.append(
                "The columns were not checked, because the model has no summary of them. Only a "
                "model from release 0.4.0 or later, outside a Pipeline, has one."
            )
            return
        problems, drifted = check_columns(summary, convert_rows(self._sample, schema), schema)
        names = schema.feature_names
        for at, problem in problems.items():
            found.problems.setdefault(names[at], problem)
        found.figures.update(drifted_columns=len(drifted))
        if drifted:
            found.drift.append(
                f"the values have moved in {listed([repr(names[at]) for at in drifted])}"
            )
        if ordered := [repr(names[at]) for at in summary.ordered_columns(schema)]:
            found.unchecked.append(
                "These columns may be stuck or recoded without an alarm, because the training rows "
                f"are sorted by them, or nearly so: {listed(ordered)}."
            )
        if rare := len(names) - len(summary.columns):
            found.unchecked.append(f"The {rare:,} least filled sparse columns were not checked.")

    def _label_problem(self, evaluation: Evaluation) -> str | None:
        training, names = self._model.record_.labels, self._model.schema_.label_names
        if training is None:
            return None
        return label_problem(evaluation, training, names, recorded_score(self._model))

    def _check_label_rates(self, found: Findings, evaluation: Evaluation | None) -> None:
        """True labels are compared with true ones, and predictions with predictions."""
        classifier = self._model[-1] if isinstance(self._model, Pipeline) else self._model
        threshold, names = classifier.fitted_.threshold, self._model.schema_.label_names
        if evaluation:
            before, n_rows = threshold.prior, evaluation.n_rows
            counts = evaluation.by_label.relevant[: len(names)]
            has_new = np.diff(evaluation.truth[:, len(names) :].indptr) > 0
            if has_new.mean() > _MANY_ROWS:
                found.drift.append(f"{percent(has_new.mean())} of the rows have a new label")
        else:
            before, n_rows, counts = threshold.applied, self._n_predicted, self._predicted
        if before is None or not n_rows:
            found.unchecked.append(
                "The labels' rates were not checked, because the model has no record of them."
            )
            return
        n_trained = len(self._model.training_rows_.content)
        rates = ShareChange.of(before, n_trained, counts / n_rows, n_rows, len(names))
        moved = np.flatnonzero(rates.has_drifted)
        moved = moved[np.argsort(-np.abs(rates.now - before)[moved], kind="stable")]
        found.figures.update(drifted_labels=len(moved), labels_per_row=rates.now.sum())
        shown = [
            f"{names[at][:20]} {percent(before[at])} → {percent(rates.now[at])}" for at in moved
        ]
        if shown:
            found.drift.append(f"the labels have other rates ({listed(shown, 3)})")

    def _check_novelty(self, found: Findings) -> None:
        if not isinstance(self._model, MLkNNClassifier):
            found.unchecked.append(
                "Novelty was not checked, because only ML-kNN outside a Pipeline measures it."
            )
            return
        rows = sample_positions(len(self._keys), _NOVELTY_ROWS)
        now = np.mean(self._model.novelty(take_rows(self._sample, rows)) > _UNFAMILIAR)
        n_trained = len(self._model.training_rows_.content)
        unfamiliar = ShareChange.of(1 - _UNFAMILIAR, n_trained, now, len(rows))
        found.figures.update(unfamiliar_share=float(now))
        if unfamiliar.rose(_MANY_ROWS):
            found.drift.append(unfamiliar.in_words("the rows are unfamiliar"))

    def _check_score(self, found: Findings, evaluation: Evaluation) -> None:
        recorded, labels = recorded_score(self._model), self._model.record_.labels
        if recorded is None:
            found.unchecked.append("The model has no record of its score to compare with.")
            return
        score = METRICS["micro_f1"].of(evaluation)
        if score_change(recorded, labels, score, evaluation.truth).fell_below(FAR_BELOW):
            found.drift.append(f"micro_f1 is {score:.2f}, against {recorded:.2f} in training")


def overlap_note(model: Any, X: Features) -> str | None:
    seen = np.count_nonzero(model.was_trained_on(X))
    return (
        f"The model was trained on {seen:,} of these rows, so its scores are too high."
        if seen
        else None
    )


def _with_lowest_keys(X: Features, keys: np.ndarray) -> tuple[Features, np.ndarray]:
    if len(keys) <= SAMPLE_ROWS:
        return X, keys
    kept = np.sort(np.argpartition(keys, SAMPLE_ROWS)[:SAMPLE_ROWS])
    return take_rows(X, kept), keys[kept]
