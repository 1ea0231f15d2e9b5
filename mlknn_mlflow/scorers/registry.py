"""Every scorer that has a name. Each is imported when it is first used."""

from collections.abc import Iterator, Mapping
from functools import cache
from pkgutil import resolve_name
from typing import Any

_resolve = cache(resolve_name)


class ScorerNames(Mapping[str, Any]):
    """Names → classes of scorers."""

    def __init__(self, **places: str) -> None:
        self.places = {name: f"{__package__}.{place}" for name, place in places.items()}

    def __getitem__(self, name: str) -> Any:
        return _resolve(self.places[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self.places)

    def __len__(self) -> int:
        return len(self.places)


POSTPROCESSORS = ScorerNames(
    half="postprocessors.half:Half",
    bayes="postprocessors.bayes:Bayes",
    logistic="postprocessors.logistic:Logistic",
    threshold="postprocessors.row_threshold:RowThreshold",
    linear="postprocessors.linear:Linear",
    learned="postprocessors.learned:Learned",
)
RIDGES = ScorerNames(
    kernel="ridges.kernel:KernelRidge",
    linear="ridges.linear:LinearRidge",
)
LEARNERS = ScorerNames(
    mlknn="mlknn:MLkNN",
    binary_relevance="survey.binary_relevance:BinaryRelevance",
    classifier_chain="survey.chains:Chains",
    calibrated_label_ranking="survey.label_ranking:LabelRanking",
    mldt="survey.tree:Tree",
    softmax="survey.classes:Softmax",
    one_vs_one="survey.one_vs_one:OneVsOne",
    one_vs_rest="survey.binary_relevance:OneVsRest",
    ecoc="survey.output_codes:OutputCodes",
    logistic="survey.classes:TwoClassLogistic",
    svm="survey.classes:TwoClassSvm",
    knn="survey.classes:TwoClassKnn",
)
DEFAULT_LEARNER = "mlknn"
