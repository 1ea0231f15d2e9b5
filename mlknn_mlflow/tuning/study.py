"""Optuna's TPE as a source of points that have not been tried yet."""

from itertools import chain
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution

from mlknn_mlflow.tuning.space import Axis, Point, SearchSpace

_RANDOM_TRIALS = 10


def _distribution(axis: Axis) -> BaseDistribution:
    if isinstance(axis.values, range):
        return IntDistribution(axis.values[0], axis.values[-1], log=True)
    return CategoricalDistribution(axis.values)


def _suggest(trial: optuna.Trial, axis: Axis) -> Any:
    if isinstance(axis.values, range):
        return trial.suggest_int(axis.name, axis.values[0], axis.values[-1], log=True)
    return trial.suggest_categorical(axis.name, axis.values)


class Study:
    """Each proposal depends only on the seed and on what was proposed and recorded before it."""

    def __init__(self, space: SearchSpace, seed: int) -> None:
        self._space, self._seed = space, seed
        self._tried: set[frozenset[tuple[str, Any]]] = set()
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)  # it announces every new study
        self._study = optuna.create_study(direction="maximize")
        optuna.logging.set_verbosity(verbosity)

    def propose(self) -> Point | None:
        """Give a new point, or None once the whole space has been given out."""
        if point := self._next():
            self._tried.add(frozenset(point.items()))
        return point

    def _next(self) -> Point | None:
        if self._space.baseline and not self._tried:
            return self._space.baseline
        starts = map(self._space.closest, self._space.starts)
        if start := next(filter(self._is_new, starts), None):
            return start
        # TPE often repeats itself; the untried point next door is the best use of that advice.
        advice = self._ask()
        return next(filter(self._is_new, chain([advice], self._space.around(advice))), None)

    def record(self, point: Point, gain: float) -> None:
        """Note a tried point. More gain is better, and −∞ means that it has no score."""
        self._tried.add(frozenset(point.items()))
        if point == self._space.closest(point):
            axes = [axis for axis in self._space.axes if axis.name in point]
            self._study.add_trial(
                optuna.trial.create_trial(
                    params={axis.name: point[axis.name] for axis in axes},
                    distributions={axis.name: _distribution(axis) for axis in axes},
                    value=gain,
                )
            )

    def _is_new(self, point: Point) -> bool:
        return frozenset(point.items()) not in self._tried

    def _ask(self) -> Point:
        seed = int(np.random.SeedSequence([self._seed, len(self._tried)]).generate_state(1)[0])
        self._study.sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=seed)
        trial = self._study.ask()
        point = self._space.point(lambda axis: _suggest(trial, axis))
        self._study.tell(trial, state=optuna.trial.TrialState.FAIL)  # `record` adds what was run
        return point
