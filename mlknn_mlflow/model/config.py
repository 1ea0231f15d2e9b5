"""The checked parameters of a model."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Self

from sklearn.base import BaseEstimator, clone

from mlknn_mlflow.errors import InputError, check_choice
from mlknn_mlflow.features.space import FEATURE_WEIGHTS, SCALINGS
from mlknn_mlflow.metrics import METRICS
from mlknn_mlflow.scorers.base import Learner, View
from mlknn_mlflow.scorers.mlknn import MLkNN
from mlknn_mlflow.scorers.parameters import Choice, Number, check_parameters, domains, parameter
from mlknn_mlflow.scorers.registry import LEARNERS
from mlknn_mlflow.scorers.search_space import Params


def check_precision(target: float | None) -> None:
    if target is not None and not 0 < target < 1:
        raise InputError(f"min_precision must lie between 0 and 1, such as 0.9, not {target}.")


@dataclass(frozen=True)
class ModelConfig:
    """A learner, and the parameters of the steps that come before and after every learner."""

    learner: Learner
    scaling: str = parameter("none", Choice(SCALINGS))
    feature_weights: str = parameter("none", Choice(FEATURE_WEIGHTS))
    dates: str = parameter("all", Choice(("all", "none"), or_instance_of=(str,)))
    cut_for: str | None = parameter(None, Choice(METRICS))
    min_precision: float | None = parameter(None, Number(is_share=True))

    def __post_init__(self) -> None:
        check_parameters(self)
        check_precision(self.min_precision)

    @classmethod
    def of(cls, learner: str | BaseEstimator, params: Params) -> Self:
        """Check the parameters of one of our learners, or of a scikit-learn classifier."""
        common = {name: params[name] for name in domains(cls) if name in params}
        specific = {name: params[name] for name in params.keys() - {*common, "learner"}}
        if not isinstance(learner, str):
            from mlknn_mlflow.scorers.custom import CustomEstimator  # This import is slow.

            return cls(CustomEstimator(clone(learner).set_params(**specific)), **common)
        check_choice("learner", learner, LEARNERS)
        if unknown := sorted(specific.keys() - domains(LEARNERS[learner]).keys()):
            raise InputError(f"{learner} has no parameter {unknown[0]!r}.")
        return cls(LEARNERS[learner](**specific), **common)

    @property
    def tunes_threshold(self) -> bool:
        return bool(self.cut_for or self.min_precision)

    @property
    def favours_text(self) -> bool:
        """Whether texts get character n-grams, and the labels' names are encoded like texts."""
        return isinstance(self.learner, MLkNN) and self.learner.is_learned

    @property
    def largest_sample(self) -> int | None:
        """The most training rows that are scored out of sample, or None for all of them."""
        return self.learner.largest_sample if isinstance(self.learner, MLkNN) else None

    @property
    def encoder_key(self) -> Hashable:
        """The parameters on which the encoder depends, as a key for the cache."""
        return "encoder", self.dates, self.favours_text

    def view_key(self, view: View) -> Hashable:
        """Give the parameters on which this form of the rows depends, as a key for the cache."""
        scaling = (self.scaling, self.feature_weights) if view == "features" else ()
        return view, self.encoder_key, self.largest_sample, scaling


def default_parameters(learner: str) -> Params:
    """Return the defaults of a learner's parameters.

    A custom estimator has only the parameters that every learner has.
    """
    owners = ModelConfig, LEARNERS.get(learner, Learner)
    return {name: getattr(owner, name) for owner in owners for name in domains(owner)}
