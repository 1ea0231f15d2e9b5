"""The learners that a user asks for: built-in ones by name, and custom scikit-learn estimators."""

import re
import sys
from collections.abc import Iterable, Mapping
from inspect import signature
from pathlib import Path
from pickle import PicklingError
from pkgutil import resolve_name
from typing import Any, NamedTuple, Self

import joblib
import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline

from mlknn_mlflow.errors import InputError
from mlknn_mlflow.model.config import ModelConfig
from mlknn_mlflow.scorers.parameters import domains
from mlknn_mlflow.scorers.registry import LEARNERS
from mlknn_mlflow.scorers.search_space import Axis, DataProfile, Params, SearchSpace

_MARK = "#"  # This mark separates a custom estimator's name from its digest.


class CustomLearner(NamedTuple):
    estimator: Any
    grid: dict[str, list[Any]]
    """The values to search for each parameter."""

    @classmethod
    def of(cls, given: Any) -> Self:
        estimator, axes = given if _is_pair(given) else (given, {})
        estimator = estimator() if isinstance(estimator, type) else estimator
        if not (hasattr(estimator, "__sklearn_tags__") and is_classifier(estimator)):
            raise InputError(
                f"A {type(estimator).__name__} is not a scikit-learn classifier. Give one, "
                "a pipeline that ends in one, or a pair of either and a dict of values to search."
            )
        if hasattr(estimator, "param_grid") or hasattr(estimator, "param_distributions"):
            raise InputError("In place of a search, give a pair: its estimator and its grid.")
        known = {*estimator.get_params(), *signature(type(estimator)).parameters}
        axes = dict(axes)
        for name, values in axes.items():
            if name not in known:
                raise InputError(f"{type(estimator).__name__} has no parameter {name!r} to search.")
            is_list = isinstance(values, Iterable) and not isinstance(values, str)
            axes[name] = list(values) if is_list else []
            if not axes[name]:
                raise InputError(f"Give the values of {name} as a list, not {values!r}.")
        try:
            return cls(clone(estimator), axes)
        except RuntimeError as error:  # This happens with CatBoost's cat_features, for example.
            raise InputError(
                f"{error}. Leave that out; the estimator gets encoded features."
            ) from None

    @property
    def name(self) -> str:
        last = self.estimator[-1] if isinstance(self.estimator, Pipeline) else self.estimator
        return type(last).__name__

    @property
    def digest(self) -> str:
        """Stored searches hold this digest, so the way in which it is computed must not change."""
        grids = {
            name: {_spelled(value): value for value in values} for name, values in self.grid.items()
        }
        return digest_of((self.estimator, grids))

    @property
    def axes(self) -> dict[str, dict[Any, Any]]:
        """For each parameter, its values by the spelling that a trial's record gives them."""
        return {name: _by_spelling(values) for name, values in self.grid.items()}

    def space(self, profile: DataProfile) -> SearchSpace:
        from mlknn_mlflow.scorers.custom import CustomEstimator

        axes = [Axis(name, tuple(values)) for name, values in self.axes.items()]
        if profile.is_wide and CustomEstimator(self.estimator).reads == "features":
            axes.append(Axis("scaling", profile.scalings))
        return SearchSpace(axes)

    def at(self, params: Params) -> tuple[Any, Params]:
        """Return the estimator with this configuration, and the model's other parameters."""
        estimator_params = {
            name: values.get(params[name], params[name]) for name, values in self.axes.items()
        }
        around = {name: params[name] for name in domains(ModelConfig) if name in params}
        return clone(clone(self.estimator).set_params(**estimator_params)), around


class Learners(str):
    """The learners of a search, with one text of their names by which it is stored and compared.

    A custom estimator appears as its name and a digest, so reading a stored search imports nothing.
    """

    custom: dict[str, CustomLearner]

    @classmethod
    def of(cls, given: Any) -> Learners:
        if isinstance(given, Learners):
            return given
        if isinstance(given, str):
            given = given.split(",")
        is_one = hasattr(given, "fit") or _is_pair(given) or not isinstance(given, Iterable)
        words, custom = [], dict[str, CustomLearner]()
        for each in [given] if is_one else given:
            if isinstance(each, str) and ":" not in each:
                words.append(_word(each.strip()))
                continue
            custom_learner = CustomLearner.of(
                _imported(each.strip()) if isinstance(each, str) else each
            )
            name = custom_learner.name + (
                f"_{len(custom) + 1}" if custom_learner.name in custom else ""
            )
            custom[name] = custom_learner
            words.append(f"{name}{_MARK}{custom_learner.digest}")
        learners = cls(",".join(dict.fromkeys(words or [_word("")])))
        learners.custom = custom
        return learners

    @property
    def ours(self) -> list[str]:
        return [word for word in self.split(",") if _MARK not in word]

    def require_custom(self) -> None:
        if _MARK in self and not self.custom:
            raise InputError(
                f"This search has estimators of your own ({self}). Give the same learners again."
            )


def _word(text: str) -> str:
    if _MARK in text:
        return text
    if text.lower() not in (*LEARNERS, "all"):
        raise InputError(
            f"There is no learner {text!r}. Choose one of: {', '.join(LEARNERS)}, all. "
            "Give one of your own as the estimator itself, or as MODULE:NAME."
        )
    return text.lower()


def _is_pair(given: Any) -> bool:
    return isinstance(given, tuple | list) and len(given) == 2 and isinstance(given[1], Mapping)


def _spelled(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, str | int | float | None) else repr(value)


def _by_spelling(values: list[Any]) -> dict[Any, Any]:
    """Python takes 1, 1.0 and True for one key, but `max_features=1` is not `max_features=1.0`."""
    spelled: dict[Any, Any] = {}
    for value in values:
        key = _spelled(value)
        if key in spelled:
            earlier = spelled.pop(key)
            if type(_spelled(earlier)) is not type(key):
                spelled[repr(_spelled(earlier))] = earlier
        spelled[key] = value
    return spelled


def digest_of(value: object) -> str:
    """Give a short hash that is the same in every process."""
    try:
        return joblib.hash(value)[:8]
    except PicklingError, AttributeError:  # It holds a local class or a lambda.
        return joblib.hash(re.sub(r" at 0x\w+", "", repr(value)))[:8]


def _imported(place: str) -> Any:
    """Import an object. Like `python -m`, this also looks in the current folder."""
    sys.path.append(folder := str(Path.cwd()))
    try:
        return resolve_name(place)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"The learner {place} cannot be imported ({error}).\nGive MODULE:NAME, such as "
            "lightgbm:LGBMClassifier, or mine:pipeline for a file mine.py in this folder."
        ) from None
    finally:
        sys.path.remove(folder)
