"""The registry of all scorers that have a name. Each is imported when it is first used."""

from collections.abc import Iterator, Mapping
from functools import cache
from pkgutil import resolve_name
from typing import Any

_resolve = cache(resolve_name)


class ScorerNames(Mapping[str, Any]):
    """A mapping from names to classes of scorers."""

    def __init__(self, **places: str) -> None:
        self.places = {name: f"{__package__}.{place}" for name, place in places.items()}

    def __getitem__(self, name: str) -> Any:
        return _resolve(self.places[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self.places)

    def __len__(self) -> int:
        return len(self.places)


POSTPROCESSORS = ScorerNames(
    half="postprocessors:Half",
    bayes="postprocessors:Bayes",
    logistic="postprocessors:Logistic",
    threshold="postprocessors:RowThreshold",
    linear="postprocessors:Linear",
    learned="learned.network:Learned",
)
RIDGES = ScorerNames(kernel="ridges:KernelRidge", linear="ridges:LinearRidge")
LEARNERS = ScorerNames(
    mlknn="mlknn:MLkNN",
    binary_relevance="multilabel:BinaryRelevance",
    classifier_chain="multilabel:Chains",
    calibrated_label_ranking="multilabel:LabelRanking",
    mldt="multilabel:Tree",
    softmax="multiclass:Softmax",
    one_vs_one="multiclass:OneVsOne",
    one_vs_rest="multiclass:OneVsRest",
    ecoc="multiclass:OutputCodes",
    logistic="multiclass:TwoClassLogistic",
    svm="multiclass:TwoClassSvm",
    knn="multiclass:TwoClassKnn",
)
DEFAULT_LEARNER = "mlknn"
