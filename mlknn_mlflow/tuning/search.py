"""One search: which learner and point come next, what they score, and which is best."""

import math
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from mlknn_mlflow.columns.cells import spell
from mlknn_mlflow.data import Dataset, stratified_folds
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.estimators import MultiLabelClassifier
from mlknn_mlflow.estimators.memo import Memo
from mlknn_mlflow.metrics import METRICS
from mlknn_mlflow.tuning.learners import LEARNERS, target_of
from mlknn_mlflow.tuning.mlknn_space import CLASSIC
from mlknn_mlflow.tuning.settings import Settings
from mlknn_mlflow.tuning.space import Point, SearchSpace
from mlknn_mlflow.tuning.study import Study
from mlknn_mlflow.tuning.validation import (
    NO_SCORES,
    CrossValidation,
    Scores,
    require_room,
    screening_split,
)

_FINALISTS = 2


class Trial(NamedTuple):
    number: int
    learner: str
    params: Point
    scores: Scores
    seconds: float
    error: str | None = None
    sample: int | None = None
    """For a screening trial, the training rows of its one split. Such a trial cannot win."""

    @property
    def name(self) -> str:
        return LEARNERS[self.learner].title(self.params)

    @property
    def description(self) -> str:
        """The name, and whatever else sets the trial apart from its learner's defaults."""
        if self.params == CLASSIC:
            return f"{self.name} (classic ML-kNN)"
        defaults = LEARNERS[self.learner].build().get_params()
        named = self.name.split()
        extras = [
            f"{name}={value}"
            for name, value in self.params.items()
            if name != "cut_for" and value != defaults[name]
            if value not in named and f"{name}={value}" not in named
        ]
        return " ".join([self.name, *extras])


class Search:
    """On large data most trials only screen points on a sample; the last ones test the best."""

    leader: Trial
    """The best trial so far."""

    def __init__(self, data: Dataset, settings: Settings) -> None:
        self.data, self.settings = _without_unseen_tags(data), settings
        self.trials: list[Trial] = []
        self.skipped: dict[str, str] = {}
        """Why each learner that was asked for takes no part."""
        self.out_of_time = False
        require_room(self.data)
        folds = stratified_folds(self.data.Y, settings.folds, settings.seed, self.data.groups)
        sample = screening_split(self.data, folds[0], settings.seed)
        spaces = self._spaces(min(len(train) for train, _ in ([sample] if sample else folds)) - 1)
        axes = [axis for space in spaces.values() for axis in space.axes]
        depth = 1 + max((max(axis.values) for axis in axes if axis.name == "k"), default=0)
        self.validation = CrossValidation(self.data, folds, 0 if sample else depth)
        self._screening = CrossValidation(self.data, [sample], depth) if sample else None
        self._studies = {name: Study(space, settings.seed) for name, space in spaces.items()}

    def run(self) -> Iterator[Trial]:
        """Yield trials until there are enough, or the space is used up. `record` each in turn."""
        while (left := self.settings.trials - len(self.trials)) > 0:
            finalist = self._next_finalist()
            ending = left <= _FINALISTS or self.out_of_time
            if not (ending and finalist) and (proposal := self._propose()):
                yield self._evaluate(*proposal, self._screening if left > 1 else None)
            elif finalist:
                yield self._evaluate(finalist.learner, finalist.params, None)
            else:
                return

    def record(self, trial: Trial) -> None:
        """Take note of a trial, be it fresh from `run` or from an earlier process."""
        if not self.trials or self._standing(trial) > self._standing(self.leader):
            self.leader = trial
        self.trials.append(trial)
        if bool(trial.sample) == bool(self._screening):  # TPE compares like with like
            self._studies[trial.learner].record(trial.params, self.gain(trial))

    def has_winner(self) -> bool:
        return bool(self.trials) and not (self.leader.error or self.leader.sample)

    def gain(self, trial: Trial) -> float:
        objective = self.settings.objective
        return float(METRICS[objective].gain(trial.scores.mean[objective]))

    def ranked(self) -> list[Trial]:
        """Best first, fully evaluated before screened; the earlier of equals comes first."""
        return sorted(self.trials, key=self._standing, reverse=True)

    def best(self) -> Trial:
        best = self.leader
        if not self.has_winner():
            raise InputError(f"No trial has a score. The last failed with: {self.trials[-1].error}")
        if self.gain(best) == -math.inf:
            raise InputError(
                f"{self.settings.objective} is undefined in every fold of these rows. "
                "Choose another objective."
            )
        return best

    def refit(self, trial: Trial) -> MultiLabelClassifier:
        model = LEARNERS[trial.learner].build(**trial.params)
        with threadpool_limits(1, "blas"):  # as in the trials, whatever the machine
            model.fit_checked(self.data.X, self.data.Y, self.data.schema, Memo())
        if self.data.ids is not None:
            model.row_ids_ = list(map(spell, self.data.ids.tolist()))
        return model

    def _standing(self, trial: Trial) -> tuple[bool, bool, float]:
        return not trial.error, not trial.sample, self.gain(trial)

    def _next_finalist(self) -> Trial | None:
        if not self._screening:
            return None
        done = [(trial.learner, trial.params) for trial in self.trials if not trial.sample]
        best = [trial for trial in self.ranked() if trial.sample and not trial.error][:_FINALISTS]
        return next((trial for trial in best if (trial.learner, trial.params) not in done), None)

    def _propose(self) -> tuple[str, Point] | None:
        """The learner with the fewest trials goes next, so that all get the same share."""
        counts = Counter(trial.learner for trial in self.trials)
        for learner in sorted(self._studies, key=lambda learner: counts[learner]):
            if point := self._studies[learner].propose():
                return learner, point
        return None

    def _evaluate(self, learner: str, point: Point, screening: CrossValidation | None) -> Trial:
        started, scores, failure = time.perf_counter(), NO_SCORES, None
        try:
            scores = (screening or self.validation).score(LEARNERS[learner].build, point)
        except (ValueError, ArithmeticError, MemoryError) as error:
            failure = f"{type(error).__name__}: {error}"
        seconds = time.perf_counter() - started
        sample = len(screening.folds[0][0]) if screening else None
        return Trial(len(self.trials), learner, point, scores, seconds, failure, sample)

    def _spaces(self, largest_k: int) -> dict[str, SearchSpace]:
        settings, choices = self.settings, self.settings.choices
        spaces = {
            name: LEARNERS[name].space(self.data, settings.objective, settings.space == "wide")
            for name in self._learners()
        }
        axes = dict.fromkeys(axis.name for space in spaces.values() for axis in space.axes)
        for name in choices.keys() - axes.keys():
            raise InputError(f"This search has no axis {name!r}. It has: {', '.join(axes)}.")
        return {
            name: space.narrowed(choices).capped("k", largest_k) for name, space in spaces.items()
        }

    def _learners(self) -> list[str]:
        target, asked = target_of(self.data), self.settings.learners.split(",")
        suited = [name for name, learner in LEARNERS.items() if target in learner.targets]
        for name in set(asked) - {*suited, "all"}:
            raise InputError(
                f"{name} does not suit a {target} target. These do: {', '.join(suited)}."
            )
        chosen = [name for name in suited if name in asked or "all" in asked]
        self.skipped = {name: why for name in chosen if (why := LEARNERS[name].obstacle(self.data))}
        if len(self.skipped) == len(chosen):
            raise InputError("\n".join(f"{name}: {why}" for name, why in self.skipped.items()))
        return [name for name in chosen if name not in self.skipped]


def _without_unseen_tags(data: Dataset) -> Dataset:
    """A tag that only test rows have must not reach the search, not even as an empty column."""
    known = data.Y.sum(axis=0) > 0
    if data.schema.label_column is None or known.all():
        return data
    schema = replace(data.schema, label_names=tuple(compress(data.label_names, known)))
    Y, Y_test = (np.ascontiguousarray(labels[:, known]) for labels in (data.Y, data.Y_test))
    return replace(data, Y=Y, Y_test=Y_test, schema=schema)
