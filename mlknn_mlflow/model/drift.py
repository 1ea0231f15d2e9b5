"""Whether a file's rows are unlike the training rows: the sign to retrain."""

from typing import Any

import numpy as np

from mlknn_mlflow.schema.rows import take_rows
from mlknn_mlflow.wording import listed

_UNFAMILIAR = 0.95
_FEWEST_ROWS, _SAMPLE_ROWS, _MOST_ROWS = 30, 500, 5_000
_STANDARD_ERRORS = 4
_LEAST_CHANGE, _LEAST_RATIO = 0.05, 1.5


class Drift:
    """Takes a file part by part, and judges the novelty of a sample of each."""

    def __init__(self, model: Any, are_true: bool) -> None:
        """`are_true` says whether the labels to come are true ones, or the model's own."""
        self._model, self._novelty = model, list[float]()
        self._n_rows, self._counts = 0, np.zeros(len(model.schema_.label_names))
        fitted = getattr(model, "fitted_", None)  # a pipeline has none
        self._rates = fitted and (fitted.threshold.prior if are_true else fitted.threshold.applied)
        self._n_trained = len(model.training_rows_.content)

    def add(self, X: Any, labels: np.ndarray | None) -> None:
        """`labels` has the number of each label of each row, in any order."""
        n_rows = X.shape[0]
        if labels is not None:
            self._n_rows += n_rows
            self._counts += np.bincount(labels, minlength=len(self._counts))[: len(self._counts)]
        if (
            hasattr(self._model, "novelty")
            and n_rows >= _FEWEST_ROWS
            and len(self._novelty) < _MOST_ROWS
        ):
            sample = np.linspace(0, n_rows - 1, min(n_rows, _SAMPLE_ROWS)).astype(int)
            self._novelty += self._model.novelty(take_rows(X, sample)).tolist()

    def warning(self) -> str | None:
        findings = [each for each in (self._unfamiliar(), self._other_rates()) if each]
        return (
            f"Unlike in training: {'; '.join(findings)}. Consider retraining." if findings else None
        )

    def _unfamiliar(self) -> str | None:
        if not self._novelty:
            return None
        share, usual = np.mean(np.array(self._novelty) > _UNFAMILIAR), 1 - _UNFAMILIAR
        if share < 3 * usual or not self._is_clear(share, usual, len(self._novelty)):
            return None
        return f"{share:.0%} of the rows are unfamiliar, where {usual:.0%} is usual"

    def _other_rates(self) -> str | None:
        if self._rates is None or self._n_rows < _FEWEST_ROWS:
            return None
        now, before = self._counts / self._n_rows, self._rates
        change, low = np.abs(now - before), np.minimum(now, before)
        is_large = (change > _LEAST_CHANGE) & (low + change > _LEAST_RATIO * low)
        moved = np.flatnonzero(is_large & self._is_clear(now, before, self._n_rows))
        names = self._model.schema_.label_names
        moved = moved[np.argsort(-change[moved], kind="stable")]
        shown = [f"{names[at][:20]} {before[at]:.0%} → {now[at]:.0%}" for at in moved]
        return f"the labels have other rates ({listed(shown, 3)})" if shown else None

    def _is_clear(self, now: Any, before: Any, n_rows: int) -> Any:
        mean = (now + before) / 2
        error = np.sqrt(mean * (1 - mean) * (1 / n_rows + 1 / self._n_trained))
        return np.abs(now - before) > _STANDARD_ERRORS * error
