"""Check a new training table for damage, by comparing it with the champion's.

A comparison of the two models cannot find damage. It scores both on the new table, so the model
that has learned the damage wins.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from scipy import sparse

from mlknn_mlflow.data import Dataset, take_rows
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.metrics import METRICS
from mlknn_mlflow.metrics.evaluation import evaluate
from mlknn_mlflow.model import MLkNNClassifier, MultiLabelClassifier
from mlknn_mlflow.model.classifier import recipe_of, recorded_score
from mlknn_mlflow.model.label_checks import FAR_BELOW, label_problem, missing_labels, score_change
from mlknn_mlflow.schema.column_checks import FEWEST_ROWS, check_columns
from mlknn_mlflow.schema.conversion import convert_rows
from mlknn_mlflow.schema.distribution import ShareChange
from mlknn_mlflow.schema.matching import Header
from mlknn_mlflow.schema.rows import Rows, sample_positions
from mlknn_mlflow.schema.summary import SAMPLE_ROWS, Summary
from mlknn_mlflow.wording import counted, listed
from mlknn_mlflow.workflows.known_row_checks import KnownRowChecks
from mlknn_mlflow.workflows.known_rows import TableRows

_LEAST_SIZE = 0.7  # A table with less than this share of the earlier row count is reported.
_LEAST_OVERLAP = 0.2  # At least this share of the champion's rows must still be present.
# A label with at least 20 rows is reported if its rate falls below 30% of the earlier rate.
_FEWEST_LABEL_ROWS, _LEAST_KEPT_RATE = 20, 0.3
_LATEST_ROWS = 100
_LEAST_AUC = 0.7  # A new label counts as learnable above this AUC. Guessing gives 0.5.
_MOST_COLUMNS_DESCRIBED = 5


class TableChecks:
    """The checks that run before a new model replaces the champion.

    `model` was trained on `data`, and `table` has all rows of `data`.
    """

    def __init__(
        self, champion: Any, model: MultiLabelClassifier, data: Dataset, table: TableRows
    ) -> None:
        self._champion, self._model, self._data, self._table = champion, model, data, table
        self._record, self._schema = champion.record_, champion.schema_
        self._X, self._labels = table.features_for(champion), table.labels_for(champion)
        self._known = KnownRowChecks(champion, table)

        known_labels = Header(self._schema.label_names)
        self._new_labels = [name for name in table.label_names if not known_labels.positions(name)]

    def problems(self) -> list[str]:
        """Describe the signs of damage, and the checks that cannot be made."""
        found = [*self._broken_columns(), *self._lost_rows(), *self._known.repeated_rows()]
        recorded = self._recorded_score()
        if self._record.labels is None or recorded is None:
            return [
                *found,
                "The table cannot be checked in full, because the champion has no record of its "
                "training labels or its score.",
            ]
        found += self._known.changed_labels()
        # Any fault above would also show in the checks below, which describe it less precisely.
        return (
            found
            or self._vanished_labels()
            or self._wrong_new_labels(recorded)
            or self._lower_score(recorded)
        )

    def _new_rows(self) -> Iterator[tuple[np.ndarray, str]]:
        """Yield each set of new rows to check as `monitor` does, with its name for messages.

        Test rows are left out. The new model has not learned from them, and most of them are
        old, so they would hide a few damaged new rows.
        """
        training = np.flatnonzero(~self._table.candidates)
        new = training[~self._known.rows.is_known[training]]
        if len(new) >= FEWEST_ROWS:
            description = "new rows" if self._known.rows.by_id else "new or changed rows"
            yield new[sample_positions(len(new), SAMPLE_ROWS)], f"the {len(new):,} {description}"
        # If each retraining adds only a few rows, the latest rows are checked together.
        if 0 < len(new) < _LATEST_ROWS < len(training) / 2:
            for rows, end in (
                (training[-_LATEST_ROWS:], "last"),
                (training[:_LATEST_ROWS], "first"),
            ):
                if np.isin(new, rows).all():
                    yield rows, f"the {end} {_LATEST_ROWS} training rows"

    def _lost_rows(self) -> Iterator[str]:
        places = self._known.rows.places
        before, now = recipe_of(self._champion).get("table_rows"), self._data.n_table_rows
        if before is None:
            before, now = len(places), self._data.n_rows
        now = max(now, self._known.rows.is_known.sum())  # A test file may hold old training rows.
        if now < _LEAST_SIZE * before:
            yield f"The table has {counted(now, 'row')}, and the champion's table had {before:,}."
        # A table that is several times as large does not need the champion's rows.
        elif self._known.overlap < _LEAST_OVERLAP and now < _LEAST_SIZE * (now + before):
            yield (
                f"Of the champion's {len(places):,} training rows, {np.sum(places < 0):,} are "
                + ("missing from the table." if self._known.rows.by_id else "missing or changed.")
            )

    def _broken_columns(self) -> Iterator[str]:
        """Check the known rows and the new ones apart, so that neither hides the other's fault."""
        summary, places = self._record.summary, self._known.rows.places
        problems: dict[int, str] = {}
        if summary is not None:
            problems = self._known.changed_cells()
        elif np.sum(places >= 0) >= FEWEST_ROWS:
            yield from self._known.edited_rows()
            # The champion's training rows are still in the table, so they can be summarised now.
            summary = Summary.of(self._rows(np.sort(places[places >= 0])), self._schema)
        else:
            yield "The columns cannot be checked, because the champion has no summary of them."
            return

        for rows, description in self._new_rows():
            for at, problem in check_columns(summary, self._rows(rows), self._schema)[0].items():
                problems.setdefault(at, f"in {description}, {problem}")

        names = [repr(self._schema.features[at].name) for at in problems]
        for name, problem in zip(names[:_MOST_COLUMNS_DESCRIBED], problems.values(), strict=False):
            yield f"Column {name} looks broken: {problem}."
        if others := names[_MOST_COLUMNS_DESCRIBED:]:
            yield f"These columns look broken too: {listed(others, 20)}."

    def _vanished_labels(self) -> list[str]:
        """Report the labels that have lost most of their rows.

        A filter in the export may have removed the rows of a label, and left all others.
        """
        before, now = (labels.sum(axis=0) for labels in (self._record.labels, self._labels))
        n_before, n_now = self._record.labels.shape[0], self._labels.shape[0]
        rates = ShareChange.of(before / n_before, n_before, now / n_now, n_now, len(before))
        # A label whose rate falls only because the table has grown has not vanished.
        is_gone = (
            rates.fell_below(_LEAST_KEPT_RATE) & (now < before / 2) & (before >= _FEWEST_LABEL_ROWS)
        )
        counts = [
            f"{self._schema.label_names[at][:20]} {before[at]:,} → {now[at]:,}"
            for at in np.flatnonzero(is_gone)
        ]
        return [f"These labels have lost most of their rows: {listed(counts)}."] if counts else []

    def _wrong_new_labels(self, recorded: float) -> list[str]:
        training, names = self._record.labels, self._schema.label_names
        is_new = np.isin(self._table.label_names, self._new_labels)
        for rows, description in self._new_rows():
            truth = sparse.hstack([self._labels[rows], self._table.labels[rows][:, is_new]], "csr")
            X = take_rows(self._X, rows)
            evaluation = evaluate(self._champion, X, truth, [*names, *self._new_labels])
            if problem := label_problem(evaluation, training, names, recorded):
                return [f"The labels of {description} look wrong: {problem}."]
            if (
                self._new_labels
                and missing_labels(evaluation, training)
                and not self._learns_new_labels()
            ):
                return [
                    f"In {description}, the champion's labels were replaced by new ones that "
                    f"cannot be learned, and may be placeholders: {listed(self._new_labels)}."
                ]
        return []

    def _learns_new_labels(self) -> bool:
        """Tell whether the new model predicts the new labels on rows that it has not seen."""
        model, data = self._model, self._data
        if isinstance(model, MLkNNClassifier):
            evaluation, names = model.leave_one_out(), model.schema_.label_names
        elif data.n_test_rows:
            names = data.schema.label_names
            evaluation = evaluate(model, data.X_test, data.test_labels, names)
        else:
            return False
        uses = evaluation.by_label.relevant * np.isin(names, self._new_labels)
        return bool(np.nan_to_num(evaluation.aucs) @ uses > _LEAST_AUC * uses.sum())

    def _lower_score(self, recorded: float) -> list[str]:
        validation, score = recipe_of(self._model)["validation"], recorded_score(self._model) or 0.0
        if recipe_of(self._champion).get("validation", validation) != validation:
            return []  # Scores under another kind of split say nothing about each other.
        # A new label may be hard to learn, and the champion's score did not include it.
        expected = recorded * self._labels.sum() / self._table.labels.sum()
        change = score_change(expected, self._record.labels, score, self._data.labels)
        fall = (
            f"The cross-validated micro_f1 fell from the champion's {recorded:.2f} to {score:.2f}."
        )
        return [fall] if change.fell_below(FAR_BELOW) else []

    def _recorded_score(self) -> float | None:
        """Return the score that the champion recorded in training.

        Without one, ML-kNN is scored by leave-one-out. A stored model with trees cannot be.
        """
        recorded = recorded_score(self._champion)
        if recorded is None and isinstance(self._champion, MLkNNClassifier):
            with suppress(InputError):
                return METRICS["micro_f1"].of(self._champion.leave_one_out())
        return recorded

    def _rows(self, positions: np.ndarray) -> Rows:
        return convert_rows(take_rows(self._X, positions), self._schema)
