"""One search: which point comes next, what it scores, and which is best."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from mlknn_mlflow.data import Dataset
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.estimators import MLkNNClassifier, MultiLabelClassifier
from mlknn_mlflow.estimators.base import check_choice
from mlknn_mlflow.estimators.memo import Memo
from mlknn_mlflow.metrics import metric_named
from mlknn_mlflow.tuning.mlknn_space import CLASSIC, SPACES, read_choices
from mlknn_mlflow.tuning.space import Point
from mlknn_mlflow.tuning.study import Study
from mlknn_mlflow.tuning.validation import CrossValidation, Scores


@dataclass(frozen=True)
class Settings:
    trials: int = 100
    folds: int = 5
    objective: str = "micro_f1"
    space: str = "wide"
    seed: int = 0
    narrowing: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        metric_named(self.objective)
        check_choice("space", self.space, SPACES)
        for name, least in (("trials", 1), ("folds", 2), ("seed", 0)):
            if getattr(self, name) < least:
                raise InputError(f"{name} must be at least {least}, not {getattr(self, name)}.")


class Trial(NamedTuple):
    number: int
    params: Point
    scores: Scores

    @property
    def name(self) -> str:
        return "k={k} {distance} {postprocessor}".format_map(self.params)

    @property
    def description(self) -> str:
        """The name, and whatever else sets the trial apart from classic ML-kNN."""
        if self.params == CLASSIC:
            return f"{self.name} (classic ML-kNN)"
        defaults = MLkNNClassifier().get_params()
        extras = [
            f"{name}={value}"
            for name, value in self.params.items()
            if name not in (*CLASSIC, "cut_for") and value != defaults[name]
        ]
        return " ".join([self.name, *extras])


class Search:
    def __init__(self, data: Dataset, settings: Settings) -> None:
        self.trials: list[Trial] = []
        data = _without_unseen_tags(data)
        self._data, self._settings = data, settings
        self._validation = CrossValidation(data, settings.folds, settings.seed)
        choices = read_choices(settings.narrowing, self._validation.largest_k)
        self._validation.depth = max(choices["k"]) + 1
        space = SPACES[settings.space](data, settings.objective).narrowed(choices)
        self._baseline = _classic_within(space.closest(CLASSIC), choices)
        self._study = Study(space, settings.seed)

    def run(self) -> Iterator[Trial]:
        """Yield each trial as it finishes, until there are enough or the space is used up."""
        with threadpool_limits(1, "blas"):  # our own threads fill the cores
            while len(self.trials) < self._settings.trials:
                point = self._study.propose() if self.trials else self._baseline
                if point is None:
                    return
                scores = self._validation.score(MLkNNClassifier, point)
                trial = Trial(len(self.trials), point, scores)
                self.trials.append(trial)
                self._study.record(point, self._gain(trial))
                yield trial

    def ranked(self) -> list[Trial]:
        """Best first; the earlier of equals comes first."""
        return sorted(self.trials, key=self._gain, reverse=True)

    def refit_best(self) -> MultiLabelClassifier:
        best, data = self.ranked()[0], self._data
        if self._gain(best) == -float("inf"):
            raise InputError(
                f"{self._settings.objective} is undefined in every fold of these rows. "
                "Choose another objective."
            )
        return MLkNNClassifier(**best.params).fit_checked(data.X, data.Y, data.schema, Memo())

    def _gain(self, trial: Trial) -> float:
        objective = self._settings.objective
        return float(metric_named(objective).gain(trial.scores.mean[objective]))


def _classic_within(closest: Point, choices: Mapping[str, Any]) -> Point:
    """Classic ML-kNN, changed only where the user's narrowing rules it out."""
    return {name: value for name, value in closest.items() if name in CLASSIC or name in choices}


def _without_unseen_tags(data: Dataset) -> Dataset:
    """A tag that only test rows have must not reach the search, not even as an empty column."""
    known = data.Y.sum(axis=0) > 0
    if data.schema.label_column is None or known.all():
        return data
    schema = replace(data.schema, label_names=tuple(compress(data.label_names, known)))
    Y, Y_test = (np.ascontiguousarray(labels[:, known]) for labels in (data.Y, data.Y_test))
    return replace(data, Y=Y, Y_test=Y_test, schema=schema)
