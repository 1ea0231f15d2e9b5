"""Which columns of a later table are broken, and which have only drifted.

Drift moves a column's values, or changes how common each one is. A fault in an export empties a
column, fills it with one value, or writes it in another unit or spelling. Every rule asks for a
change that is both large and beyond sampling error, so neither a small file nor a very large one
raises false alarms.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mlknn_mlflow.schema.columns import Schema
from mlknn_mlflow.schema.distribution import (
    FEWEST_VALUES,
    LEVELS,
    LOWER_QUARTILE,
    MEDIAN,
    UPPER_QUARTILE,
    ShareChange,
    share,
)
from mlknn_mlflow.schema.matching import name_key
from mlknn_mlflow.schema.measures import are_hashed, kinds_of
from mlknn_mlflow.schema.rows import Rows
from mlknn_mlflow.schema.summary import Summary, category_counts, cells_of_kind
from mlknn_mlflow.wording import listed

FEWEST_ROWS = 30
"""With fewer rows, no check is made."""

# A share has jumped if it rose by much, or if it rose by less and to a multiple of what it was.
_LARGE_RISE, _SMALL_RISE, _MULTIPLE = 0.3, 0.07, 5
# A common value has vanished if this part of its share is left, and a rarer one if nothing is.
# The rarest values vanish by drift alone, above all in a table with a column for each word.
_REMAINDER, _COMMON = 0.1, 0.1
_LEAST_LOST_SHARE, _LEAST_LOST_SHARE_IF_WIDE, _WIDE_COLUMNS = 0.02, 0.2, 100
_FLIP = 0.6  # A larger change in the share of zeros means that a flag was inverted or recoded.
_MOST = 0.5  # A normal distribution has to move by 2.3 deviations to leave half of its range.
_OTHER_UNIT = 5  # The quantiles at all of the following levels changed by more than this factor.
_SCALE_LEVELS = np.isin(LEVELS, (0.1, 0.25, 0.75, 0.9))  # The median may well be near zero.
_OTHER_LANGUAGE = 1 / 3  # Texts on another topic keep more than this part of the common words.
_DRIFT = 0.2  # This is the distance of Kolmogorov and Smirnov, measured at the quantiles.

Rule = tuple[np.ndarray, Callable[[int], str]]
"""Marks the columns that break the rule, and describes the problem of the one at a position."""


class ColumnFindings(NamedTuple):
    problems: dict[int, str]
    """What is wrong with each broken column, by its position among the features."""
    drifted: list[int]


def check_columns(summary: Summary, rows: Rows, schema: Schema) -> ColumnFindings:
    comparison = _Comparison(summary, rows, schema)
    problems: dict[int, str] = {}
    for is_broken, describe in comparison.rules():
        for at in np.flatnonzero(is_broken).tolist():
            problems.setdefault(at, describe(at))
    has_drifted = comparison.drift()
    for at, counts in category_counts(comparison.sample, schema).items():
        problem, has_drifted[at] = comparison.categories(at, counts)
        problems = ({at: problem} if problem else {}) | problems
    for at, values in cells_of_kind("text", comparison.sample, schema).items():
        if problem := comparison.words(at, values):
            problems.setdefault(at, problem)
    positions = summary.columns.tolist()
    return ColumnFindings(
        {positions[at]: problems[at] for at in sorted(problems)},
        [positions[at] for at in np.flatnonzero(has_drifted).tolist() if at not in problems],
    )


class _Comparison:
    """The distribution of each column in training beside that in later rows."""

    def __init__(self, summary: Summary, rows: Rows, schema: Schema) -> None:
        self._summary, self._kinds = summary, kinds_of(schema, summary.columns)
        self.sample, now = summary.beside(rows, schema)
        self._before, self._now = summary.distribution, now
        # If a column was sorted in training but is not now, each row is evidence after all.
        self._independence = summary.independence
        if len(summary.ordered_columns(schema)):
            later = summary.independence_in(self.sample, schema, where_constant=0)
            self._independence = np.maximum(summary.independence, later)
        is_wide = len(summary.columns) > _WIDE_COLUMNS
        self._least_lost = _LEAST_LOST_SHARE_IF_WIDE if is_wide else _LEAST_LOST_SHARE
        has_range = self._before.quantiles.any(axis=1) & ~are_hashed(self._kinds)
        self._has_range = has_range & (self._kinds != "boolean")

        self._missing = self._change(lambda d: (d.n_rows - d.filled, d.n_rows), 1)
        self._zeros = self._change(lambda d: (d.filled - d.nonzero, d.filled))

    def rules(self) -> Iterator[Rule]:
        """List the rules for a broken column.

        Where a column breaks several rules, the first gives the plainest description.
        """
        yield self._emptied()
        yield self._flag_stuck_or_inverted()
        yield self._filled_with_zeros()
        yield self._filled_with_one_value()
        yield self._in_another_unit()
        yield self._out_of_range()

    def drift(self) -> np.ndarray:
        has_moved = self._quantiles_moved(_DRIFT, self._independence)
        has_moved &= self._has_range & (self._kinds != "date")
        return has_moved | self._zeros.has_drifted | self._missing.has_drifted

    def categories(self, at: int, counts: dict[str, int]) -> tuple[str | None, bool]:
        """Give the problem of a column of categories, and whether it has drifted.

        A new category beside the old ones is drift. One that replaces an old one is a problem.
        """
        known = self._summary.categories[at]
        n_before, n_now = self._before.filled[at], self._now.filled[at]
        weight, n_tests = self._independence[at], len(self._kinds)

        def change(before: Any, now: Any) -> ShareChange:
            before, now = share(before, n_before), share(now, n_now)
            return ShareChange.of(before, weight * n_before, now, weight * n_now, n_tests)

        names, before = np.array(list(known), dtype=object), np.array(list(known.values()), int)
        now = np.array([counts.get(name, 0) for name in known], int)
        each, others = change(before, now), change(before.sum(), now.sum()).rest
        has_vanished = each.fell_below(_REMAINDER)
        keys = set(map(name_key, known))
        respelled = sum(n for name, n in counts.items() if name_key(name) in keys) - now.sum()
        replaced = each.before[has_vanished].sum() + share(respelled, n_now)
        is_recoded = others.rose(self._least_lost) and replaced > (others.now - others.before) / 2
        is_recoded |= _jumped(ShareChange.of(0, n_before, share(respelled, n_now), n_now, n_tests))
        if not (is_recoded or others.rose(_MOST)):
            return None, bool(each.has_drifted.any() or others.has_drifted)
        problem = others.in_words("its cells hold a new or rare category")
        if has_vanished.any():
            problem += f"; it now lacks {listed(list(map(repr, names[has_vanished])), 3)}"
        elif respelled:
            problem += "; they differ from known ones in letter case or spacing"
        return problem, False

    def words(self, at: int, values: pd.Series) -> str | None:
        """Give the problem that the words or symbols of a text column show."""
        vocabulary, before = self._summary.texts[at]
        now = vocabulary.usage(values)
        words, symbols = (
            ShareChange.of(old, before.n_texts, new, now.n_texts, len(self._kinds))
            for old, new in zip(before[1:], now[1:], strict=True)
        )
        if symbols.rose(_LARGE_RISE):
            found = symbols.in_words("its texts hold unusual symbols")
            return f"{found}, as with markup or a wrong encoding"
        if words.fell_below(_OTHER_LANGUAGE):
            found = words.in_words("its words are common ones")
            return f"only {found}, as with another language or another column"
        return None

    def _emptied(self) -> Rule:
        missing = self._missing
        is_broken = _jumped(missing) | self._vanished(missing.rest)
        return is_broken, lambda at: missing.at(at).in_words("its cells are empty")

    def _flag_stuck_or_inverted(self) -> Rule:
        false, true = self._zeros, self._zeros.rest
        is_broken = self._vanished(false) | self._vanished(true) | true.moved(_FLIP)
        is_broken &= self._kinds == "boolean"
        return is_broken, lambda at: true.at(at).in_words("its values are true")

    def _filled_with_zeros(self) -> Rule:
        """Zero often stands in for a missing value, and is then far commoner than any other."""
        zeros, now = self._zeros, self._now
        # In a column that never had a zero, the order of the rows cannot explain one.
        weight = np.where(zeros.before == 0, 1, self._independence)
        zeros = self._change(lambda d: (d.filled - d.nonzero, d.filled), weight)
        is_spike = _jumped(zeros) & (now.filled - now.nonzero > _MULTIPLE * now.commonest)
        is_broken = is_spike | self._vanished(zeros.rest) | zeros.moved(_FLIP)
        is_broken &= np.isin(self._kinds, ("number", "vector"))
        return is_broken, lambda at: zeros.at(at).in_words("its values are zero")

    def _filled_with_one_value(self) -> Rule:
        """Find columns in which one value has become much more common.

        This also finds a code for a missing value, such as -999, and texts that were cut off.
        """
        same = self._change(lambda d: (d.commonest, d.filled))
        is_broken = self._vanished(same.rest) | (_multiplied(same) & (self._kinds != "category"))
        is_broken &= ~np.isin(self._kinds, ("boolean", "date"))

        def describe(at: int) -> str:
            is_text = self._kinds[at] == "text"
            what = "its texts have the same length" if is_text else "its cells hold the same value"
            return same.at(at).in_words(what)

        return is_broken, describe

    def _in_another_unit(self) -> Rule:
        """Drift in a skewed column can multiply its median, but does not carry both tails along."""
        before, now = (
            np.sort(np.abs(each.quantiles[:, _SCALE_LEVELS])) for each in (self._before, self._now)
        )
        has_grown, has_shrunk = now > _OTHER_UNIT * before, before > _OTHER_UNIT * now
        is_broken = (has_grown.all(axis=1) | has_shrunk.all(axis=1)) & self._quantiles_moved(0, 1)
        is_broken &= self._has_range & (self._kinds != "date")
        is_broken &= self._now.nonzero >= FEWEST_VALUES

        def describe(at: int) -> str:
            old, new = self._before.quantiles[at], self._now.quantiles[at]
            if self._kinds[at] == "text":
                return (
                    f"a typical text has {new[MEDIAN]:,.0f} characters, "
                    f"against {old[MEDIAN]:,.0f} in training"
                )
            if self._kinds[at] == "vector":
                return "its vectors have another scale than in training"
            new, old = (_span(each[LOWER_QUARTILE], each[UPPER_QUARTILE]) for each in (new, old))
            return f"its typical values are {new}, against {old} in training, as in another unit"

        return is_broken, describe

    def _out_of_range(self) -> Rule:
        outside = self._change(lambda d: (d.outside, d.nonzero))
        far = self._change(lambda d: (d.far_outside, d.nonzero), 1)
        is_far = _jumped(far) & (self._kinds != "text")
        is_broken = self._has_range & (is_far | (outside.rose(_MOST) & (self._kinds != "date")))

        def describe(at: int) -> str:
            where = "far outside" if is_far[at] else "outside"
            what = {"text": "text lengths", "date": "dates"}.get(self._kinds[at], "values")
            usual = "the usual range"
            if self._kinds[at] == "number":
                usual += f" of {_span(*self._before.quantiles[at, [0, -1]])}"
            change = far if is_far[at] else outside
            return change.at(at).in_words(f"its {what} lie {where} {usual}")

        return is_broken, describe

    def _quantiles_moved(self, by: float, independence: Any) -> np.ndarray:
        """Tell whether the share of the values below any training quantile has changed."""
        changes = (
            self._change(lambda d, level=level: (d.below[:, level], d.nonzero), independence)
            for level in range(len(LEVELS))
        )
        return np.any([change.moved(by) for change in changes], axis=0)

    def _change(self, counts: Callable[..., tuple], independence: Any = None) -> ShareChange:
        """Compare a share between training and the new rows.

        `counts` takes a distribution, and gives the size of a part and of the whole.

        Rows that resemble their neighbours count for less. Otherwise the rows of a single month
        would seem to have a broken month column.
        """
        weight = self._independence if independence is None else independence
        (part_before, before), (part_now, now) = counts(self._before), counts(self._now)
        shares = share(part_before, before), share(part_now, now)
        return ShareChange.of(shares[0], weight * before, shares[1], weight * now, len(self._kinds))

    def _vanished(self, change: ShareChange) -> np.ndarray:
        is_gone = change.fell_below(_REMAINDER) & ((change.before >= _COMMON) | (change.now == 0))
        return is_gone & (change.before >= self._least_lost)


def _multiplied(change: ShareChange) -> np.ndarray:
    return change.rose(_SMALL_RISE) & (change.now > _MULTIPLE * change.before)


def _jumped(change: ShareChange) -> np.ndarray:
    return _multiplied(change) | change.rose(_LARGE_RISE)


def _span(low: float, high: float) -> str:
    """Write two numbers with three digits, or with as many as it takes to tell them apart."""
    for digits in range(3, 16):
        shown = [f"{float(f'{value:.{digits}g}'):,.15g}" for value in (low, high)]
        if shown[0] != shown[1]:
            return " to ".join(shown)
    return shown[0]
