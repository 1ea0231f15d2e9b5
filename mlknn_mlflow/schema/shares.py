"""A share of the rows in training beside the same share in a later table."""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import rel_entr

# The chance that ordinary rows pass for a change in any one of a set of tests.
_FALSE_ALARM_RATE = 0.002
_LEAST_DRIFT, _LEAST_RELATIVE_DRIFT = 0.05, 0.5


class ShareChange(NamedTuple):
    """Each field is a number, or an array with one entry for each column or label."""

    before: Any
    now: Any
    is_significant: Any
    """Whether sampling error is too small to explain the difference."""

    @classmethod
    def of(cls, before: Any, n_before: Any, now: Any, n_now: Any, n_tests: int = 1) -> Self:
        """Compare two shares of so many rows by a G-test, with Bonferroni's correction."""
        pooled = share(before * n_before + now * n_now, n_before + n_now).clip(1e-12, 1 - 1e-12)
        evidence = n_before * _divergence(before, pooled) + n_now * _divergence(now, pooled)
        return cls(before, now, evidence > np.log(n_tests / _FALSE_ALARM_RATE))

    @property
    def rest(self) -> ShareChange:
        """The same change, seen from the other rows."""
        return ShareChange(1 - self.before, 1 - self.now, self.is_significant)

    @property
    def has_drifted(self) -> Any:
        """Whether the change is also large enough to matter, in points and as a ratio."""
        smallest = np.min([self.before, self.now, 1 - self.before, 1 - self.now], axis=0)
        return self.moved(np.maximum(_LEAST_DRIFT, _LEAST_RELATIVE_DRIFT * smallest))

    def rose(self, by: Any) -> Any:
        return self.is_significant & (self.now - self.before > by)

    def moved(self, by: Any) -> Any:
        return self.is_significant & (np.abs(self.now - self.before) > by)

    def fell_below(self, part: float) -> Any:
        """Tell whether less than this part of the earlier share is left."""
        return self.is_significant & (self.now < part * self.before)

    def at(self, position: int) -> ShareChange:
        return ShareChange(*(values[position] for values in self))

    def in_words(self, what: str) -> str:
        return f"{percent(self.now)} of {what}, against {percent(self.before)} in training"


def share(count: Any, total: Any) -> Any:
    """Divide, and give 0 where the total is 0."""
    return np.divide(count, np.maximum(total, 1e-12))


def percent(value: float) -> str:
    """Write a share so that neither a few rows nor nearly all are rounded to none or all."""
    return f"{value:.1%}" if 0 < min(value, 1 - value) < 0.02 else f"{value:.0%}"


def _divergence(observed: Any, expected: Any) -> Any:
    return rel_entr(observed, expected) + rel_entr(1 - observed, 1 - expected)
