"""What a user asks of a search."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from mlknn_mlflow.errors import InputError, check_choice
from mlknn_mlflow.estimators.learners.binary import BASES, KERNELS
from mlknn_mlflow.estimators.postprocessors import POSTPROCESSORS
from mlknn_mlflow.estimators.ridge import RIDGES
from mlknn_mlflow.estimators.votes import VOTE_WEIGHTS
from mlknn_mlflow.features.space import FEATURE_WEIGHTS, SCALINGS
from mlknn_mlflow.metrics import metric_named
from mlknn_mlflow.neighbors import DISTANCES, SEARCHES
from mlknn_mlflow.tuning.learners import LEARNERS

_CHOICES: dict[str, Collection[str]] = {
    "learners": (*LEARNERS, "all"),
    "distance": DISTANCES,
    "postprocessor": POSTPROCESSORS,
    "scaling": SCALINGS,
    "feature_weights": FEATURE_WEIGHTS,
    "vote_weights": VOTE_WEIGHTS,
    "ridge": RIDGES,
    "base": BASES,
    "kernel": KERNELS,
}
_NUMBERS = {
    "C": float,
    "code_size": float,
    "chains": int,
    "max_depth": int,
    "min_samples_leaf": int,
}


@dataclass(frozen=True)
class Settings:
    trials: int = 100
    folds: int = 5
    objective: str = "micro_f1"
    space: str = "wide"
    seed: int = 0
    learners: str = "mlknn"
    search: str = "exact"
    cut_for: str | None = None
    dates: str | None = None
    """This and `cut_for` fix those parameters in every trial."""
    point: Mapping[str, Any] | None = None
    """The only one to try."""
    narrowing: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        metric_named(self.objective)
        check_choice("space", self.space, ("wide", "paper"))
        check_choice("search", self.search, SEARCHES)
        for name, least in (("trials", 1), ("folds", 2), ("seed", 0)):
            if getattr(self, name) < least:
                raise InputError(f"{name} must be at least {least}, not {getattr(self, name)}.")
        # One spelling for each choice, so that settings can be stored and compared as text.
        narrowing = {name: _spell(name, given) for name, given in self.narrowing.items()}
        object.__setattr__(self, "narrowing", narrowing)
        object.__setattr__(self, "learners", _spell("learners", self.learners))

    @classmethod
    def from_flat(cls, given: Mapping[str, Any]) -> "Settings":
        """Any name that is no setting narrows the axis of that name."""
        own = {name: given[name] for name in given if name in cls.__dataclass_fields__}
        own.setdefault("objective", own.get("cut_for") or cls.objective)
        return cls(**own, narrowing={name: given[name] for name in given if name not in own})

    def flat(self) -> dict[str, Any]:
        own = {name: value for name, value in vars(self).items() if name != "narrowing"}
        return {name: value for name, value in own.items() if value is not None} | {
            **self.narrowing
        }

    @property
    def choices(self) -> dict[str, Sequence[Any]]:
        return {name: _read_values(name, given) for name, given in self.narrowing.items()}


def _spell(name: str, given: Any) -> str:
    values = _read_values(name, given)
    return f"{values[0]}:{values[-1]}" if isinstance(values, range) else ",".join(map(str, values))


def _read_values(name: str, given: Any) -> Sequence[Any]:
    """Read a value, a list, or text such as `a,b` and `5:20`."""
    if isinstance(given, str):
        span = re.fullmatch(r"\s*(\d+)\s*(?::|-|\.\.)\s*(\d+)\s*", given)
        given = range(int(span[1]), int(span[2]) + 1) if span else given.split(",")
    if name == "k" and isinstance(given, range) and given.step == 1 and given and given[0] > 0:
        return given
    words = list(dict.fromkeys(str(word).strip().lower() for word in np.atleast_1d(given)))
    if name == "k":
        if not words or not all(word.isdecimal() and int(word) > 0 for word in words):
            raise InputError("k takes whole numbers from 1, such as 10 or 5,10,20 or 5:30.")
        return sorted(set(map(int, words)))
    if name == "blend":
        shares = pd.to_numeric(pd.Series(words), errors="coerce").astype(float)
        if not words or not shares.between(0, 1).all():
            raise InputError("blend takes numbers from 0 to 1, such as 0 or 0.5,0.75.")
        return sorted(set(shares))
    if name in _NUMBERS:
        numbers = pd.to_numeric(pd.Series(words), errors="coerce")
        if not words or not (numbers > 0).all():
            raise InputError(f"{name} takes numbers above 0.")
        return sorted(set(map(_NUMBERS[name], numbers)))
    if name not in _CHOICES:
        raise InputError(f"There is no setting or axis {name!r}.")
    for word in words or [""]:
        check_choice(name.removesuffix("s") if name == "learners" else name, word, _CHOICES[name])
    return words
