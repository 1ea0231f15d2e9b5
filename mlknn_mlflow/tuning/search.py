"""One search: which learner and point come next, what they score, and which is best."""

import math
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from mlknn_mlflow.data import Dataset, stratified_folds
from mlknn_mlflow.data.splits import forward_folds
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.estimators import MultiLabelClassifier
from mlknn_mlflow.estimators.base import Verdict
from mlknn_mlflow.metrics import METRICS
from mlknn_mlflow.neighbors.approximate import import_faiss
from mlknn_mlflow.schema.cells import spell
from mlknn_mlflow.tuning.dates import choose_dates
from mlknn_mlflow.tuning.learners import LEARNERS, target_of
from mlknn_mlflow.tuning.mlknn_space import CLASSIC
from mlknn_mlflow.tuning.needs import forecast, require_room
from mlknn_mlflow.tuning.profile import Profile
from mlknn_mlflow.tuning.runners import FINALISTS, LocalRunner, Result, Runner, runner_on
from mlknn_mlflow.tuning.settings import Settings
from mlknn_mlflow.tuning.space import Point, SearchSpace
from mlknn_mlflow.tuning.study import Study
from mlknn_mlflow.tuning.validation import REFIT, Scores, Validation, screening_split

_FIXED = ("search", "dates")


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
    def is_classic(self) -> bool:
        return {name: value for name, value in self.params.items() if name not in _FIXED} == CLASSIC

    @property
    def description(self) -> str:
        """The name, and whatever else sets the trial apart from its learner's defaults."""
        if self.is_classic:
            return f"{self.name} (classic ML-kNN)"
        defaults = LEARNERS[self.learner].build().get_params()
        named = self.name.split()
        extras = [
            f"{name}={value}"
            for name, value in self.params.items()
            if name not in ("cut_for", *_FIXED) and value != defaults[name]
            if value not in named and f"{name}={value}" not in named
        ]
        return " ".join([self.name, *extras])


class _Started(NamedTuple):
    learner: str
    params: Point
    sample: int | None
    wait: Callable[[], Result]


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
        require_room(self.data, settings)
        if settings.search == "approximate":
            import_faiss()  # its absence should not show only at the last trials
        self.dates, times, note = choose_dates(
            self.data, (settings.point or {}).get("dates", settings.dates)
        )
        self.data = replace(self.data, times=times, notes=(*data.notes, *filter(None, [note])))
        if times is None:
            folds = stratified_folds(self.data.Y, settings.folds, settings.seed, self.data.groups)
        else:
            folds = forward_folds(times, settings.folds, self.data.groups)
        sample = screening_split(self.data, folds[0], settings.seed)
        profile = Profile(self.data)
        fewest_rows = min(len(train) for train, _ in ([sample] if sample else folds))
        spaces = self._spaces(profile, largest_k=fewest_rows - 1)
        self._forecast = forecast(profile, settings) if "mlknn" in spaces else None
        axes = [axis for space in spaces.values() for axis in space.axes]
        depth = 1 + max((max(axis.values) for axis in axes if axis.name == "k"), default=0)
        depth = max(depth, 1 + (settings.point or {}).get("k", 0))
        self.validation = Validation(self.data, folds, sample, depth)
        self._studies = {name: Study(space, settings.seed) for name, space in spaces.items()}
        self._runner: Runner = LocalRunner(self.validation)
        self._started: deque[_Started] = deque()

    @contextmanager
    def on_cluster(self, client: Any) -> Iterator[None]:
        """Within this, the work goes to the workers of a Dask client, unless that is None."""
        modules = ["faiss"] if self.settings.search == "approximate" else []
        with runner_on(client, self.validation, modules) as self._runner:
            yield

    def warning(self) -> str | None:
        """What to tell a user whose search will take very long."""
        return self._forecast.warning(self._runner.threads) if self._forecast else None

    def run(self) -> Iterator[Trial]:
        """Yield trials until there are enough, or the space is used up. `record` each in turn."""
        while True:
            while len(self._started) < self._runner.trials_at_once and self._start_next():
                pass
            if not self._started:
                return
            learner, params, sample, wait = self._started.popleft()
            yield Trial(len(self.trials), learner, params, *wait(), sample)

    def record(self, trial: Trial) -> None:
        """Take note of a trial, be it fresh from `run` or from an earlier process."""
        if not self.trials or self._standing(trial) > self._standing(self.leader):
            self.leader = trial
        self.trials.append(trial)
        if bool(trial.sample) == bool(self.validation.sample):  # TPE compares like with like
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

    def refit(self, trial: Trial) -> tuple[MultiLabelClassifier, Verdict]:
        """Fit on all training rows, and judge the test rows."""
        model = LEARNERS[trial.learner].build(**trial.params)
        training, test = self.validation.memos(REFIT, self._runner.refit_shares(model))
        groups = self.validation.fit_groups(np.arange(len(self.data.Y)))
        with threadpool_limits(1, "blas"):  # as in the trials, whatever the machine
            model.fit_checked(self.data.X, self.data.Y, self.data.schema, training, groups)
        model.training_rows_ = self.data.identity or model.training_rows_
        if self.data.ids is not None:
            model.row_ids_ = list(map(spell, self.data.ids.tolist()))
        return model, model.judge(self.data.X_test, test)

    def _standing(self, trial: Trial) -> tuple[bool, bool, float]:
        return not trial.error, not trial.sample, self.gain(trial)

    def _start_next(self) -> bool:
        """Return whether there was a trial that could start now."""
        awaits_winner = any(not started.sample for started in self._started)
        if self.out_of_time and (self.has_winner() or awaits_winner):
            return False
        left = self.settings.trials - len(self.trials) - len(self._started)
        sample, finalist = self.validation.sample, self._next_finalist()
        screening = any(started.sample for started in self._started)
        ending = (left <= FINALISTS or self.out_of_time) and (finalist or screening)
        if left > 0 and not ending and (proposal := self._propose()):
            self._start(*proposal, len(sample[0]) if sample and left > 1 else None)
        elif left > 0 and finalist and not screening:  # only then is it known to be one
            self._start(finalist.learner, finalist.params, None)
        else:
            return False
        return True

    def _start(self, learner: str, point: Point, sample: int | None) -> None:
        wait = self._runner.start(LEARNERS[learner].build(**point), screening=bool(sample))
        self._started.append(_Started(learner, point, sample, wait))

    def _next_finalist(self) -> Trial | None:
        if not self.validation.sample:
            return None
        done = [(trial.learner, trial.params) for trial in self._so_far() if not trial.sample]
        best = [trial for trial in self.ranked() if trial.sample and not trial.error][:FINALISTS]
        return next((trial for trial in best if (trial.learner, trial.params) not in done), None)

    def _so_far(self) -> list[Trial | _Started]:
        return [*self.trials, *self._started]

    def _propose(self) -> tuple[str, Point] | None:
        """The learner with the fewest trials goes next, so that all get the same share."""
        counts = Counter(trial.learner for trial in self._so_far())
        for learner in sorted(self._studies, key=lambda learner: counts[learner]):
            if point := self._studies[learner].propose():
                return learner, point
        return None

    def _spaces(self, profile: Profile, largest_k: int) -> dict[str, SearchSpace]:
        settings, choices = self.settings, self.settings.choices
        if settings.point:
            dates = {} if self.dates == "all" else {"dates": self.dates}
            return {settings.learners: SearchSpace([], baseline={**settings.point, **dates})}
        wide = settings.space == "wide"
        spaces = {
            name: LEARNERS[name].space(profile, settings.objective, wide)
            for name in self._learners()
        }
        if "mlknn" in spaces and settings.search != "exact":
            spaces["mlknn"] = spaces["mlknn"].with_fixed(search=settings.search)
        fixed = {"cut_for": settings.cut_for, "dates": None if self.dates == "all" else self.dates}
        fixed = {name: value for name, value in fixed.items() if value}
        spaces = {name: space.with_fixed(**fixed) for name, space in spaces.items()}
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
    if not data.schema.tag_columns or known.all():
        return data
    schema = replace(data.schema, label_names=tuple(compress(data.label_names, known)))
    Y, Y_test = (np.ascontiguousarray(labels[:, known]) for labels in (data.Y, data.Y_test))
    return replace(data, Y=Y, Y_test=Y_test, schema=schema)
