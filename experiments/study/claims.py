"""The paper's five claims, each as comparisons that cross-validation can decide."""

from collections.abc import Iterable, Iterator
from itertools import combinations
from typing import NamedTuple

import pandas as pd

from experiments.study.measurements import DISTANCES, METRICS, POSTPROCESSORS
from experiments.study.uncertainty import Interval, interval

HOLDS, FAILS, NOISE = "holds", "does not hold", "within noise"
DISTANCE_METRICS = ["hamming_loss", "ranking_loss", "macro_precision", "micro_precision"]
_LITTLE = 5.0  # percent; the paper does not say how much "little" is
_BEST_DISTANCES = {
    "half": ["cosine"],
    "bayes": ["manhattan"],
    "logistic": ["euclidean"],
    "threshold": ["euclidean", "manhattan"],
    "linear": ["manhattan"],
}


class Setting(NamedTuple):
    data: str
    distance: str
    postprocessor: str


class Comparison(NamedTuple):
    first: Setting
    relation: str
    """Either `beats` or `is close to`."""
    second: Setting

    def verdict(self, lead: Interval) -> str:
        if self.relation == "beats":
            return HOLDS if lead.low > 0 else FAILS if lead.high < 0 else NOISE
        if max(-lead.low, lead.high) < _LITTLE:
            return HOLDS
        return FAILS if max(lead.low, -lead.high) > _LITTLE else NOISE


def _at(data: str, *postprocessors: str, distance: str = "euclidean") -> list[Setting]:
    return [Setting(data, distance, name) for name in postprocessors or POSTPROCESSORS]


def _beat(winners: list[Setting], others: list[Setting]) -> list[Comparison]:
    losers = [other for other in others if other not in winners]
    return [Comparison(winner, "beats", loser) for winner in winners for loser in losers]


def _close(settings: Iterable[Setting]) -> list[Comparison]:
    return [Comparison(first, "is close to", second) for first, second in combinations(settings, 2)]


def _best(data: str, postprocessor: str, distance: str = "euclidean") -> list[Comparison]:
    return _beat(_at(data, postprocessor, distance=distance), _at(data, distance=distance))


def _about_distances() -> Iterator[Comparison]:
    for postprocessor, best in _BEST_DISTANCES.items():
        settings = [Setting("yeast", distance, postprocessor) for distance in DISTANCES]
        yield from _close(settings)
        yield from _beat([one for one in settings if one.distance in best], settings)


_CLAIMS: dict[str, tuple[list[str], list[Comparison]]] = {
    "1. yeast: logistic is best, bayes and linear are good, threshold is poor": (
        METRICS,
        _best("yeast", "logistic")
        + _beat(_at("yeast", "bayes", "linear"), _at("yeast", "half", "threshold")),
    ),
    "2. image135: threshold does better than on yeast, logistic is weak, bayes ≈ linear": (
        METRICS,
        _beat(_at("image135", "threshold"), _at("yeast", "threshold"))
        + _beat(_at("image135", "bayes", "linear"), _at("image135", "logistic"))
        + _close(_at("image135", "bayes", "linear")),
    ),
    "3. scene: all differ little, bayes is best, threshold and logistic are weakest": (
        METRICS,
        _close(_at("scene"))
        + _best("scene", "bayes")
        + _beat(_at("scene", "half", "linear"), _at("scene", "threshold", "logistic")),
    ),
    "4. yeast: the distance matters little, and each post-processor has its best one": (
        DISTANCE_METRICS,
        list(_about_distances()),
    ),
    "5. yeast: logistic wins under euclidean, bayes under manhattan and cosine": (
        DISTANCE_METRICS,
        _best("yeast", "logistic")
        + _best("yeast", "bayes", "manhattan")
        + _best("yeast", "bayes", "cosine"),
    ),
}


def compare(gains: pd.DataFrame) -> pd.DataFrame:
    """One row per comparison, for the claims whose data sets were measured."""
    measured, rows = set(gains.index.unique("data")), []
    for claim, (metrics, comparisons) in _CLAIMS.items():
        if any(comparison.first.data not in measured for comparison in comparisons):
            continue
        overall = gains[metrics].mean(axis=1)
        for comparison in comparisons:
            first, relation, second = comparison
            lead = interval(overall[first] - overall[second])
            words = " ".join([*first, relation, *second])
            verdict = comparison.verdict(lead)
            rows.append({"claim": claim, "comparison": words, **lead._asdict(), "verdict": verdict})
    return pd.DataFrame(rows)


def verdicts(comparisons: pd.DataFrame) -> pd.Series:
    """A claim is as weak as its weakest part."""
    by_claim = comparisons.groupby("claim")["verdict"]
    return by_claim.agg(lambda parts: min(parts, key=[FAILS, NOISE, HOLDS].index))
