"""Whether today's table is a sound successor of the one that the champion was trained on.

A comparison of two models cannot tell. It scores both on today's table, so the model that has
learned the damage wins.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from mlknn_mlflow.data import Dataset, take_rows
from mlknn_mlflow.metrics import METRICS, Evaluation
from mlknn_mlflow.model import MLkNNClassifier, MultiLabelClassifier
from mlknn_mlflow.model.label_checks import FAR_BELOW, score_change
from mlknn_mlflow.model.monitoring import FEWEST_ROWS, label_problem, recorded_score
from mlknn_mlflow.schema.column_checks import check_columns
from mlknn_mlflow.schema.matching import name_key
from mlknn_mlflow.schema.measures import kinds_of
from mlknn_mlflow.schema.rows import Rows, convert_rows, sample_positions
from mlknn_mlflow.schema.summary import SAMPLE_ROWS, Summary
from mlknn_mlflow.wording import counted, listed
from mlknn_mlflow.workflows.known_rows import count_among, find_edited_rows, find_known_rows
from mlknn_mlflow.workflows.table_rows import TableRows

_LEAST_SIZE = 0.7  # Deleting rows leaves at least this part of a table.
_LEAST_OVERLAP = 0.2  # A rolling window keeps at least this part of its rows.
_MOST_COPIED = 0.25
_MOST_NATURAL_REPEATS = 0.02  # Where more rows are equal by chance, copies cannot be recognised.

# Corrections touch a few per cent of the rows, or else a small part of the labels' uses. They leave
# most uses in place, of all labels together and of each one.
_MOST_CORRECTED_ROWS, _MOST_CORRECTED_USES, _MOST_REMOVED_USES = 0.07, 0.3, 0.2
_MOST_REMOVED_OF_ONE_LABEL, _FEWEST_USES = 0.5, 20
_MOST_LOST_LABELS = 0.3  # Each label counts as often as the champion's training rows have it.

# The cells of a column may change by this part of the difference between two random rows. Where
# most cells change, as in another unit, they may change by less: enough for rounding or an age.
_MOST_CELL_CHANGE, _MOST_CHANGE_OF_ALL_CELLS = 0.3, 0.12
_FEWEST_CHANGES = 10  # In a small table, a handful of corrections is a large share.
_MOST_EDITED_ROWS = 0.1  # This applies where the champion cannot tell how much a cell has changed.
_MOST_COLUMNS_DESCRIBED = 5


def table_problems(
    champion: Any, model: MultiLabelClassifier, data: Dataset, table: TableRows
) -> list[str]:
    """Give a sentence for each sign of damage, and for each check that cannot be made.

    `model` is the one that was trained on `data`, and `table` has all rows of `data`.
    """
    return list(_TableCheck(champion, data, table).problems(model))


class _TableCheck:
    def __init__(self, champion: Any, data: Dataset, table: TableRows) -> None:
        self._champion, self._data, self._table = champion, data, table
        self._record, self._schema = champion.record_, champion.schema_
        self._X, self._labels = self._table.features_for(champion), self._table.labels_for(champion)
        self._known = known = find_known_rows(champion, self._table)
        # Test rows are left out: the new model has not learned from them, and most of them were
        # the champion's test rows too, among which a few damaged new ones would not show.
        self._new = np.flatnonzero(~known.is_known & ~self._table.candidates)

        self._old, self._places = np.arange(len(known.places)), known.places
        if self._record.summary:
            self._ranked_places = find_edited_rows(champion, self._table, known)
            exact = known.places[self._record.ranked_rows]
            if np.mean(self._ranked_places != exact) > _MOST_EDITED_ROWS:
                # The ranked rows stand in for all, since only they can be found after an edit.
                self._old, self._places = self._record.ranked_rows, self._ranked_places

    def problems(self, model: MultiLabelClassifier) -> Iterator[str]:
        recorded = self._recorded_score()
        found = [*self._broken_columns(), *self._lost_or_copied_rows()]
        found += list(self._changed_labels()) or self._lost_labels(model)
        # A low score would only repeat any of the findings above, and be less precise.
        if not found and recorded is not None:
            found += self._wrong_new_labels(recorded) or self._lower_score(model, recorded)
        yield from found
        if self._record.labels is None or recorded is None:
            yield (
                "The table cannot be checked in full, because the champion has no record of its "
                "training labels or its score."
            )

    def _lost_or_copied_rows(self) -> Iterator[str]:
        data, known, trained = self._data, self._known, self._champion.training_rows_
        before = (getattr(self._champion, "recipe_", None) or {}).get("table_rows")
        now = data.n_table_rows
        if before is None:
            before, now = len(known.places), data.n_rows
        now = max(now, known.is_known.sum())
        overlap = np.mean(self._places >= 0)
        if now < _LEAST_SIZE * before:
            yield f"The table has {counted(now, 'row')}, and the champion's table had {before:,}."
        # A table that is several times as large does not need the champion's rows.
        elif overlap < _LEAST_OVERLAP and now < _LEAST_SIZE * (now + before):
            lost = np.count_nonzero(known.places < 0)
            yield (
                f"Of the champion's {len(known.places):,} training rows, {lost:,} are "
                + ("missing from the table." if known.by_id else "missing or have changed.")
            )

        if trained.repeats is not None and trained.repeats.mean() <= _MOST_NATURAL_REPEATS:
            own = trained.content
            copied = np.count_nonzero(count_among(own, known.content) > count_among(own, own))
            if copied > _MOST_COPIED * len(own):
                yield f"The table repeats {copied:,} of the champion's {len(own):,} training rows."

    def _broken_columns(self) -> Iterator[str]:
        """Check the known rows and the new ones apart, so that neither hides the other's fault."""
        summary, known = self._record.summary, self._places[self._places >= 0]
        problems: dict[int, str] = {}
        if summary is not None:
            problems = self._changed_cells(summary)
        elif len(known) >= FEWEST_ROWS:
            yield from self._edited_rows_of_older_model()
            # Its training rows are still in the table, so they can be summarised now.
            summary = Summary.of(self._rows(np.sort(known)), self._schema)
        else:
            yield "The columns cannot be checked, because the champion has no summary of them."
            return

        if len(self._new) >= FEWEST_ROWS:
            sample = self._new[sample_positions(len(self._new), SAMPLE_ROWS)]
            which = "new rows" if self._known.by_id else "new or changed rows"
            found = check_columns(summary, self._rows(sample), self._schema).problems
            for at, problem in found.items():
                problems.setdefault(at, f"in the {len(self._new):,} {which}, {problem}")

        names = [repr(self._schema.features[at].name) for at in problems]
        for name, problem in zip(names[:_MOST_COLUMNS_DESCRIBED], problems.values(), strict=False):
            yield f"Column {name} looks broken: {problem}."
        if others := names[_MOST_COLUMNS_DESCRIBED:]:
            yield f"These columns look broken too: {listed(others, 20)}."

    def _changed_cells(self, summary: Summary) -> dict[int, str]:
        """Find the columns in which known rows now have values of another nature, or far off."""
        schema, is_found = self._schema, self._ranked_places >= 0
        if is_found.sum() < FEWEST_ROWS:
            return {}
        rows = self._rows(self._ranked_places[is_found])
        before, now = self._record.ranks[:, is_found], summary.ranks(rows, schema)
        shuffled = before[:, np.random.default_rng(0).permutation(before.shape[1])]
        change, by_chance = (
            summary.differences(before, other, schema).mean(axis=1) for other in (now, shuffled)
        )
        n_changed = np.count_nonzero(before != now, axis=1)
        are_most = n_changed > is_found.sum() / 2
        is_far = (
            change > np.where(are_most, _MOST_CHANGE_OF_ALL_CELLS, _MOST_CELL_CHANGE) * by_chance
        )
        is_far &= kinds_of(schema, summary.columns) != "date"  # An export may renew a date.

        natures, problems = check_columns(summary, rows, schema).problems, {}
        for at in np.flatnonzero(n_changed >= _FEWEST_CHANGES):
            column = int(summary.columns[at])
            if column in natures:
                problems[column] = f"in the rows that the champion knew, {natures[column]}"
            elif is_far[at]:
                changed = f"{n_changed[at] / is_found.sum():.0%}"
                problems[column] = (
                    f"it has other values in about {changed} of the rows that the champion knew"
                )
        return problems

    def _edited_rows_of_older_model(self) -> Iterator[str]:
        known, is_found = self._known, self._known.places >= 0
        before = self._champion.training_rows_.content[is_found]
        edited = np.count_nonzero(before != known.content[known.places[is_found]])
        if edited > _MOST_EDITED_ROWS * len(before):
            yield (
                f"{edited:,} of the {len(before):,} rows that the champion knew have other cells. "
                "It has no summary of its columns, and so cannot tell which."
            )

    def _changed_labels(self) -> Iterator[str]:
        is_paired, repeats = self._places >= 0, self._champion.training_rows_.repeats
        if repeats is not None and not self._known.by_id:
            is_paired &= ~repeats[self._old]  # Another row may have the same content by chance.
        if self._record.labels is None or not is_paired.any():
            return
        before = self._record.labels[self._old[is_paired]]
        now = self._labels[self._places[is_paired]]
        removed, added, uses = before > now, now > before, before.sum(axis=0)
        changed = np.count_nonzero((removed + added).sum(axis=1))
        is_lost = (uses >= _FEWEST_USES) & (removed.sum(axis=0) > _MOST_REMOVED_OF_ONE_LABEL * uses)
        is_widespread = changed > _MOST_CORRECTED_ROWS * before.shape[0]
        is_much = is_widespread and (removed + added).sum() > _MOST_CORRECTED_USES * uses.sum()
        is_much = is_much or removed.sum() > _MOST_REMOVED_USES * uses.sum()
        if changed >= _FEWEST_CHANGES and (is_much or is_lost.any()):
            problem = f"The labels have changed in {changed:,} of {before.shape[0]:,} known rows."
            if is_lost.any():
                lost = listed(np.array(self._schema.label_names)[is_lost].tolist())
                problem += f" These labels have lost most of their rows: {lost}."
            yield problem

    def _lost_labels(self, model: MultiLabelClassifier) -> list[str]:
        """The comparison of the two models counts only the labels that both know."""
        names, labels = np.array(self._schema.label_names), self._record.labels
        kept = set(map(name_key, model.schema_.label_names))
        is_lost = np.array([name_key(name) not in kept for name in names])
        uses = None if labels is None else labels.sum(axis=0)
        if np.average(is_lost, weights=uses) <= _MOST_LOST_LABELS:
            return []
        return [
            f"The table lacks many of the champion's labels: {listed(names[is_lost].tolist())}."
        ]

    def _wrong_new_labels(self, recorded: float) -> list[str]:
        if len(self._new) < FEWEST_ROWS:
            return []
        rows = self._new[sample_positions(len(self._new), SAMPLE_ROWS)]
        has_other = self._table.labels[rows].sum(axis=1) > self._labels[rows].sum(axis=1)
        truth = sparse.hstack([self._labels[rows], sparse.csr_array(has_other[:, None])], "csr")
        predictions = self._champion.predictions(take_rows(self._X, rows))
        names = self._schema.label_names
        evaluation = Evaluation(
            truth, predictions.relabelled(np.arange(len(names)), len(names) + 1)
        )
        problem = label_problem(self._champion, evaluation, recorded)
        return [f"The labels of the new rows look wrong: {problem}."] if problem else []

    def _lower_score(self, model: MultiLabelClassifier, recorded: float) -> list[str]:
        recipe, own = getattr(self._champion, "recipe_", None) or {}, model.recipe_ or {}
        if recipe.get("validation", own["validation"]) != own["validation"]:
            return []  # Scores under another kind of split say nothing about each other.
        # A new label may be hard to learn, and the champion's score did not include it.
        expected = recorded * self._labels.sum() / self._table.labels.sum()
        score = own["cv"]["micro_f1"]
        if not score_change(expected, self._record.labels, score, self._data.labels).fell_below(
            FAR_BELOW
        ):
            return []
        return [
            f"The cross-validated micro_f1 fell from the champion's {recorded:.2f} to {score:.2f}."
        ]

    def _recorded_score(self) -> float | None:
        """An ML-kNN model that `tune` did not make, or that is older, can score its own rows."""
        recorded = recorded_score(self._champion)
        if recorded is None and isinstance(self._champion, MLkNNClassifier):
            return METRICS["micro_f1"].of(self._champion.leave_one_out())
        return recorded

    def _rows(self, positions: np.ndarray) -> Rows:
        return convert_rows(take_rows(self._X, positions), self._schema)
