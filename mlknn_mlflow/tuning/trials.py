"""The trials of a search, and their ranking."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from mlknn_mlflow.errors import InputError
from mlknn_mlflow.metrics import METRICS
from mlknn_mlflow.model.config import default_parameters
from mlknn_mlflow.scorers.mlknn import CLASSIC, takes_votes
from mlknn_mlflow.scorers.parameters import domains
from mlknn_mlflow.scorers.registry import DEFAULT_LEARNER, LEARNERS
from mlknn_mlflow.scorers.search_space import Params

_NEVER_SEARCHED = ("search", "dates", "min_precision")
_ABOVE_ANY_LOSS = 1e6
# A trial may miss the minimum precision by this much, because the folds vary by chance.
_CHANCE_SHORTFALL = 0.01


class CrossValidated(NamedTuple):
    mean: dict[str, float]
    spread: dict[str, float]
    """The standard deviations over the folds. Folds in which a metric is undefined are skipped."""
    folds: Sequence[dict[str, float]] = ()
    """Each fold's metrics. For a trial that was read back from MLflow, only its objective."""

    @classmethod
    def of(cls, folds: Sequence[dict[str, float]]) -> CrossValidated:
        mean, spread = {}, {}
        for name in METRICS:
            values = [fold[name] for fold in folds if not math.isnan(fold[name])]
            mean[name] = statistics.fmean(values) if values else math.nan
            squares = sum((value - mean[name]) ** 2 for value in values)
            spread[name] = math.sqrt(squares / (len(values) - 1)) if len(values) > 1 else math.nan
        return cls(mean, spread, folds)


class Goal(NamedTuple):
    objective: str
    min_precision: float | None = None

    def value(self, mean: dict[str, float]) -> float:
        """Return the objective, or the worst value if the minimum precision is missed."""
        shortfall = self.shortfall(mean)
        if not shortfall > 0:
            return mean[self.objective]
        return (
            -shortfall if METRICS[self.objective].higher_is_better else _ABOVE_ANY_LOSS + shortfall
        )

    def shortfall(self, mean: dict[str, float]) -> float:
        return (self.min_precision or 0) - _CHANCE_SHORTFALL - mean["micro_precision"]

    def gain(self, mean: dict[str, float]) -> float:
        return float(METRICS[self.objective].gain(self.value(mean)))

    def unreachable(self) -> InputError:
        return InputError(
            f"A precision of {self.min_precision:g} cannot be reached on these rows, with room for "
            "sampling error.\nGive more rows, or tune with a lower --min-precision. Without one, "
            "the report shows what each threshold gives."
        )


class Proposal(NamedTuple):
    learner: str
    params: Params
    sample: int | None = None


class Trial(NamedTuple):
    number: int
    learner: str
    params: Params
    sample: int | None
    """For a screening trial, the number of training rows of its one split. Such a trial cannot win.
    """
    scores: CrossValidated
    seconds: float
    error: str | None = None

    @property
    def name(self) -> str:
        """A few words that tell this trial from the others of its learner."""
        if self.learner not in LEARNERS:
            return self.learner
        if self.learner == DEFAULT_LEARNER:
            pattern = "k={k} {distance} {postprocessor}" if takes_votes(self.params) else "learned"
            return pattern.format_map(self.params)
        names = [
            name for name in ("learner", *domains(LEARNERS[self.learner])) if name in self.params
        ]
        words = [self.params[name] for name in names if isinstance(self.params[name], str)]
        numbers = [
            f"{name}={self.params[name]}" for name in names if self.params[name] not in words
        ]
        return " ".join(words + numbers)

    @property
    def is_classic(self) -> bool:
        searched = {name: self.params[name] for name in self.params.keys() - _NEVER_SEARCHED}
        return searched == CLASSIC and not self.params.get("min_precision")

    @property
    def description(self) -> str:
        """Describe the trial by its name and by the parameters that differ from the defaults."""
        if self.is_classic:
            return f"{self.name} (classic ML-kNN)"
        defaults, named = default_parameters(self.learner), self.name.split()
        extras = [
            f"{name}={value}"
            for name, value in self.params.items()
            if name not in ("cut_for", *_NEVER_SEARCHED) and value != defaults.get(name)
            if value not in named and f"{name}={value}" not in named
        ]
        return " ".join([self.name, *extras])


class Leaderboard:
    leader: Trial
    """The best trial so far."""

    def __init__(self, goal: Goal) -> None:
        self.goal, self.objective = goal, goal.objective
        self.trials: list[Trial] = []

    def add(self, trial: Trial) -> None:
        if not self.trials or self._standing(trial) > self._standing(self.leader):
            self.leader = trial
        self.trials.append(trial)

    def gain(self, trial: Trial) -> float:
        return self.goal.gain(trial.scores.mean)

    def ranked(self) -> list[Trial]:
        """Sort the trials best first, and full trials before screening ones.

        The earlier wins a tie.
        """
        return sorted(self.trials, key=self._standing, reverse=True)

    def has_winner(self) -> bool:
        return bool(self.trials) and not (self.leader.error or self.leader.sample)

    def winner(self) -> Trial:
        if not self.has_winner():
            raise InputError(f"No trial has a score. The last failed with: {self.trials[-1].error}")
        if self.gain(self.leader) == -math.inf:
            raise InputError(
                f"{self.objective} is undefined in every fold of these rows. "
                "Choose another objective."
            )
        if self.goal.shortfall(self.leader.scores.mean) > 0:
            raise self.goal.unreachable()
        return self.leader

    def _standing(self, trial: Trial) -> tuple[bool, bool, float]:
        return not trial.error, not trial.sample, self.gain(trial)
