"""The settings of a search, as the user gave them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from numbers import Integral
from typing import Any

import numpy as np

from mlknn_mlflow.errors import InputError, check_choice
from mlknn_mlflow.metrics import metric_named
from mlknn_mlflow.model.config import ModelConfig, check_precision
from mlknn_mlflow.neighbors import SEARCHES
from mlknn_mlflow.scorers.parameters import Choice, Count, Domain, domains
from mlknn_mlflow.scorers.registry import DEFAULT_LEARNER, LEARNERS
from mlknn_mlflow.tuning.learners import Learners
from mlknn_mlflow.tuning.trials import Goal
from mlknn_mlflow.tuning.validation import Splitter


@dataclass(frozen=True)
class Settings:
    trials: int = 100
    folds: Any = 5
    """A number, or a scikit-learn splitter."""
    objective: str = "micro_f1"
    space: str = "wide"
    seed: int = 0
    learners: Any = DEFAULT_LEARNER
    search: str = "exact"
    cut_for: str | None = None
    dates: str | None = None
    """This and `cut_for` fix the parameters of the same names in every trial."""
    min_precision: float | None = None
    point: Mapping[str, Any] | None = None
    """The only configuration to try, if there is no search."""
    narrowing: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        metric_named(self.objective)
        check_choice("space", self.space, ("wide", "paper"))
        check_choice("search", self.search, SEARCHES)
        if not isinstance(self.folds, Integral):
            object.__setattr__(self, "folds", Splitter.of(self.folds))
        for name, least in (("trials", 1), ("folds", 2), ("seed", 0)):
            if not isinstance(getattr(self, name), Splitter) and getattr(self, name) < least:
                raise InputError(f"{name} must be at least {least}, not {getattr(self, name)}.")
        check_precision(self.min_precision)
        # Each choice gets one spelling, so that settings can be stored and compared as text.
        object.__setattr__(self, "learners", Learners.of(self.learners))
        object.__setattr__(
            self, "narrowing", {name: _spell(values) for name, values in self.choices.items()}
        )

    @classmethod
    def from_flat(cls, given: Mapping[str, Any]) -> Settings:
        """Build the settings from keywords. Any other keyword limits the axis of that name."""
        named = {name: given[name] for name in given if name in cls.__dataclass_fields__}
        usual = "micro_recall" if named.get("min_precision") else cls.objective
        named.setdefault("objective", named.get("cut_for") or usual)
        return cls(**named, narrowing={name: given[name] for name in given if name not in named})

    def flat(self) -> dict[str, Any]:
        named = {name: value for name, value in vars(self).items() if name != "narrowing"}
        return {name: value for name, value in named.items() if value is not None} | {
            **self.narrowing
        }

    @property
    def goal(self) -> Goal:
        return Goal(self.objective, self.min_precision)

    @property
    def choices(self) -> dict[str, Sequence[Any]]:
        return {
            name: _read_values(name, given, self._domain(name))
            for name, given in self.narrowing.items()
        }

    def _domain(self, name: str) -> Domain:
        """Return the allowed values of a parameter, looking first at the requested learners."""
        asked = [learner for learner in self.learners.ours if learner in LEARNERS]
        for owner in chain([ModelConfig], map(LEARNERS.get, chain(asked, LEARNERS))):
            if name in domains(owner):
                return domains(owner)[name]
        raise InputError(f"There is no setting or axis {name!r}.")


def _spell(values: Sequence[Any]) -> str:
    return f"{values[0]}:{values[-1]}" if isinstance(values, range) else ",".join(map(str, values))


def _read_values(name: str, given: Any, domain: Domain) -> Sequence[Any]:
    """Read one value, a list, or text such as `a,b` or `5:20`."""
    if isinstance(given, str):
        span = re.fullmatch(r"\s*(\d+)\s*(?::|-|\.\.)\s*(\d+)\s*", given)
        given = range(int(span[1]), int(span[2]) + 1) if span else given.split(",")
    is_span = isinstance(domain, Count) and isinstance(given, range) and given.step == 1
    words = given[:1] if is_span else np.atleast_1d(given)
    values = list(dict.fromkeys(domain.parse(str(word).strip().lower()) for word in words))
    for value in values or [""]:
        domain.check(name, value)
    if is_span:
        return given
    return values if isinstance(domain, Choice) else sorted(values)
