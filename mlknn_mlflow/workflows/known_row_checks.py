"""Whether the rows that the champion was trained on still have their cells and their labels."""

from typing import Any

import numpy as np

from mlknn_mlflow.schema.column_checks import FEWEST_ROWS, check_columns
from mlknn_mlflow.schema.conversion import convert_rows
from mlknn_mlflow.schema.measures import kinds_of
from mlknn_mlflow.schema.rows import take_rows
from mlknn_mlflow.wording import listed
from mlknn_mlflow.workflows.known_rows import (
    TableRows,
    count_among,
    find_edited_rows,
    find_known_rows,
)

_MOST_REPEATED = 0.25
_MOST_NATURAL_REPEATS = 0.02  # Where more rows are equal by chance, copies cannot be recognised.
_MOST_EDITED_ROWS = 0.1
_FEWEST_CHANGES = 10  # In a small table, a handful of corrections is a large share.

# A use of a label is one row that has it. Corrections touch few rows or few uses, and they leave
# most uses in place, both of all labels together and of each common one.
_MOST_CORRECTED_ROWS, _MOST_CORRECTED_USES = 0.07, 0.3
_MOST_REMOVED_USES, _MOST_REMOVED_OF_ONE_LABEL, _COMMON_USES = 0.2, 0.5, 20

# The cells of a column may change by this part of the difference between two random rows. Where
# most cells change, as in another unit, they may change by less: enough for rounding or an age.
_MOST_CELL_CHANGE, _MOST_CHANGE_OF_ALL_CELLS = 0.3, 0.18


class KnownRowChecks:
    def __init__(self, champion: Any, table: TableRows) -> None:
        self._champion, self._record, self._table = champion, champion.record_, table
        self.rows = find_known_rows(champion, table)

        # These are the training rows that are judged, and their positions in the table.
        self._judged, self._places = np.arange(len(self.rows.places)), self.rows.places
        if self._record.summary:
            ranked = self._record.ranked_rows
            self._ranked_places = find_edited_rows(champion, table, self.rows)
            if np.mean(self._ranked_places != self.rows.places[ranked]) > _MOST_EDITED_ROWS:
                # The ranked rows stand in for all, since only they can be found after an edit.
                self._judged, self._places = ranked, self._ranked_places

    @property
    def overlap(self) -> float:
        """The share of the champion's training rows that the table still has."""
        return float(np.mean(self._places >= 0))

    def repeated_rows(self) -> list[str]:
        content, _, _, _, repeats = self._champion.training_rows_
        if repeats is None or repeats.mean() > _MOST_NATURAL_REPEATS:
            return []
        count = np.sum(count_among(content, self.rows.content) > count_among(content, content))
        if count <= _MOST_REPEATED * len(content):
            return []
        return [f"The table repeats {count:,} of the champion's {len(content):,} training rows."]

    def changed_cells(self) -> dict[int, str]:
        """Describe each column whose values have changed their nature, or have moved far."""
        summary, schema = self._record.summary, self._champion.schema_
        is_found = self._ranked_places >= 0
        if is_found.sum() < FEWEST_ROWS:
            return {}
        X = take_rows(self._table.features_for(self._champion), self._ranked_places[is_found])
        rows = convert_rows(X, schema)
        before, now = self._record.ranks[:, is_found], summary.ranks(rows, schema)
        shuffled = before[:, np.random.default_rng(0).permutation(before.shape[1])]
        change, by_chance = (
            summary.differences(before, other, schema).mean(axis=1) for other in (now, shuffled)
        )
        is_changed = before != now
        allowed = np.where(
            is_changed.mean(axis=1) > 0.5, _MOST_CHANGE_OF_ALL_CELLS, _MOST_CELL_CHANGE
        )
        is_far = change > allowed * by_chance
        is_far &= kinds_of(schema, summary.columns) != "date"  # An export may renew a date.

        natures, problems = check_columns(summary, rows, schema).problems, {}
        for at in np.flatnonzero(is_changed.sum(axis=1) >= _FEWEST_CHANGES):
            column = int(summary.columns[at])
            if column in natures:
                problems[column] = f"in the rows that the champion knew, {natures[column]}"
            elif is_far[at]:
                problems[column] = (
                    f"it has other values in about {is_changed[at].mean():.0%} of the rows that "
                    "the champion knew"
                )
        return problems

    def edited_rows(self) -> list[str]:
        """Report that many known rows have other cells.

        This takes the place of `changed_cells` for a champion without a summary.
        """
        is_found = self.rows.places >= 0
        before = self._champion.training_rows_.content[is_found]
        count = np.sum(before != self.rows.content[self.rows.places[is_found]])
        if count <= _MOST_EDITED_ROWS * len(before):
            return []
        return [
            f"{count:,} of the {len(before):,} rows that the champion knew have other cells. "
            "It has no summary of its columns, and so cannot tell which."
        ]

    def changed_labels(self) -> list[str]:
        is_paired, repeats = self._places >= 0, self._champion.training_rows_.repeats
        if repeats is not None and not self.rows.by_id:
            is_paired &= ~repeats[self._judged]  # Another row may have the same content by chance.
        before = self._record.labels[self._judged[is_paired]]
        now = self._table.labels_for(self._champion)[self._places[is_paired]]
        differs, uses, removed = before != now, before.sum(axis=0), (before > now).sum(axis=0)
        n_changed, n_paired = np.count_nonzero(differs.sum(axis=1)), before.shape[0]

        is_widespread = n_changed > _MOST_CORRECTED_ROWS * n_paired
        is_too_much = (
            (is_widespread and differs.sum() > _MOST_CORRECTED_USES * uses.sum())
            or removed.sum() > _MOST_REMOVED_USES * uses.sum()
            or ((uses >= _COMMON_USES) & (removed > _MOST_REMOVED_OF_ONE_LABEL * uses)).any()
        )
        if n_changed < _FEWEST_CHANGES or not is_too_much:
            return []
        changes, names = differs.sum(axis=0), self._champion.schema_.label_names
        changed = [names[at] for at in np.argsort(-changes, kind="stable") if changes[at]]
        return [
            f"The labels have changed in {n_changed:,} of the {n_paired:,} known rows that were "
            f"compared: {removed.sum():,} were removed and {differs.sum() - removed.sum():,} "
            f"added. This concerns {listed(changed, 3)}."
        ]
