"""Which trial comes next: an Optuna study for each learner, and the schedule over all of them."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
from optuna.trial import TrialState

from mlknn_mlflow.metrics import METRICS
from mlknn_mlflow.model.config import default_parameters
from mlknn_mlflow.scorers.search_space import Axis, Params, SearchSpace
from mlknn_mlflow.tuning.trials import Goal, Leaderboard, Proposal, Trial

FINALISTS = 2


class Sampler:
    """Propose configurations.

    Each depends only on the seed and on the earlier proposals and results.
    """

    def __init__(self, learner: str, space: SearchSpace, goal: Goal, seed: int) -> None:
        self._space, self._goal = space, goal
        self._defaults = default_parameters(learner)
        self._asked: dict[frozenset[tuple[str, Any]], optuna.Trial | None] = {}
        """Every configuration proposed so far, with its Optuna trial until the result is known."""
        self._best: tuple[float, Params] = -math.inf, {}
        self._follow_ups = list(space.follow_ups)
        self._settled = None if space.settled else space
        """The space of the later trials, once the earlier trials have decided it."""
        direction: Any = "maximize" if METRICS[goal.objective].higher_is_better else "minimize"
        tpe = optuna.samplers.TPESampler(seed=seed, constant_liar=False)
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)  # Optuna announces every new study.
        try:
            self.study = optuna.create_study(study_name=learner, direction=direction, sampler=tpe)
        finally:
            optuna.logging.set_verbosity(verbosity)

    def __len__(self) -> int:
        return len(self._asked)

    def ask(self) -> Params | None:
        """Return a new configuration, or None if there is none or running trials must end first."""
        if params := self._choose():
            self._open_trial(params)
        return params

    def tell(self, trial: Trial) -> None:
        """Record a result.

        Only a configuration's first score counts, so screening scores stay comparable.
        """
        if self._is_new(trial.params):  # An earlier process proposed this configuration.
            self._choose()  # This repeats the random draws of that process.
            self._open_trial(trial.params)
        key, value = frozenset(trial.params.items()), self._goal.value(trial.scores.mean)
        if (open_trial := self._asked[key]) is None:
            return
        if (gain := self._goal.gain(trial.scores.mean)) > self._best[0]:
            self._best = gain, trial.params
        open_trial.set_user_attr("trial", trial.number)
        if math.isnan(value):  # TPE avoids the region of pruned trials, but it ignores failed ones.
            self.study.tell(open_trial, state=TrialState.PRUNED)
        else:
            self.study.tell(open_trial, value)
        self._asked[key] = None

    def _choose(self) -> Params | None:
        if self._space.baseline and not self._asked:
            return self._space.baseline
        starts = map(self._space.closest, self._space.starts)
        if start := next(filter(self._is_new, starts), None):
            return start
        if self._settled is None:
            if any(self._asked.values()):
                return None
            best = self._defaults | self._space.starts[-1] | self._best[1]
            while self._follow_ups:
                if self._is_new(params := self._space.closest(best | self._follow_ups.pop(0))):
                    return params
            self._settled = self._space.settled_at(best)
        # TPE often repeats itself, and then the nearest untried configuration is used.
        return next(filter(self._is_new, self._settled.around(self._advice())), None)

    def _advice(self) -> Params:
        """Ask TPE for a value on every axis, also on those that have no effect here."""
        tpe, blank = self.study.sampler, optuna.trial.create_trial(state=TrialState.RUNNING)
        together = tpe.infer_relative_search_space(self.study, blank)
        drawn = tpe.sample_relative(self.study, blank, together)

        def value_on(axis: Axis) -> Any:
            if axis.name in drawn or len(axis.values) == 1:
                return drawn.get(axis.name, axis.values[0])
            return tpe.sample_independent(self.study, blank, axis.name, _distribution(axis))

        return {axis.name: value_on(axis) for axis in self._space.axes}

    def _open_trial(self, params: Params) -> None:
        whole = self._space.closest(self._defaults | params)
        axes = [axis for axis in self._space.axes if axis.name in whole]
        self.study.enqueue_trial({axis.name: whole[axis.name] for axis in axes})
        distributions = {axis.name: _distribution(axis) for axis in axes}
        self._asked[frozenset(params.items())] = self.study.ask(distributions)

    def _is_new(self, params: Params) -> bool:
        return frozenset(params.items()) not in self._asked


def importances(study: optuna.Study) -> dict[str, float]:
    """Return the parameter importances by Optuna's default method, largest first. They sum to 1."""
    # Optuna warns about each parameter that some trial lacks, which is normal here.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return optuna.importance.get_param_importances(study)


def _distribution(axis: Axis) -> BaseDistribution:
    if isinstance(axis.values, range):
        return IntDistribution(axis.values[0], axis.values[-1], log=True)
    return CategoricalDistribution(axis.values)


@dataclass(frozen=True)
class Schedule:
    budget: int
    samplers: Mapping[str, Sampler]
    board: Leaderboard
    screening_rows: int | None

    def next(self, running: Sequence[Proposal], is_late: bool) -> Proposal | None:
        """Return the next trial, or None if there is none or a running trial must end first."""
        left = self.budget - len(self.board.trials) - len(running)
        awaits_winner = any(not each.sample for each in running)
        if left <= 0 or (is_late and (self.board.has_winner() or awaits_winner)):
            return None
        is_screening = any(each.sample for each in running)
        is_ending = left <= FINALISTS or is_late
        if not (is_ending and (is_screening or self._finalist(running))):
            # The learner with the fewest trials goes next, so that all get an equal share.
            for learner, sampler in sorted(self.samplers.items(), key=lambda pair: len(pair[1])):
                if params := sampler.ask():
                    return Proposal(learner, params, self.screening_rows if left > 1 else None)
        return None if is_screening else self._finalist(running)

    def _finalist(self, running: Sequence[Proposal]) -> Proposal | None:
        if not self.screening_rows:
            return None
        so_far: list[Trial | Proposal] = [*self.board.trials, *running]
        done = [Proposal(each.learner, each.params) for each in so_far if not each.sample]
        return next((proposal for proposal in self.finalists() if proposal not in done), None)

    def finalists(self) -> list[Proposal]:
        """List the best screened configurations, which are to be cross-validated in full."""
        screened = [trial for trial in self.board.ranked() if trial.sample and not trial.error]
        return [Proposal(trial.learner, trial.params) for trial in screened[:FINALISTS]]
