"""One search, which runs the trials that the schedule proposes and refits the winner."""

import math
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import optuna
from threadpoolctl import threadpool_limits

from mlknn_mlflow.data import Dataset
from mlknn_mlflow.features.encoding import Encoder
from mlknn_mlflow.model import MultiLabelClassifier, classifier_for
from mlknn_mlflow.model.config import ModelConfig
from mlknn_mlflow.neighbors.approximate import import_faiss
from mlknn_mlflow.schema.cells import spell
from mlknn_mlflow.scorers.registry import DEFAULT_LEARNER
from mlknn_mlflow.scorers.search_space import Params
from mlknn_mlflow.tuning.cluster.executor import DaskExecutor
from mlknn_mlflow.tuning.dates import choose_dates
from mlknn_mlflow.tuning.executor import Executor, LocalExecutor, Outcome
from mlknn_mlflow.tuning.resources import forecast, require_room
from mlknn_mlflow.tuning.sampler import FINALISTS, Sampler, Schedule
from mlknn_mlflow.tuning.settings import Settings
from mlknn_mlflow.tuning.spaces import profile_of, spaces_of, unsupported_reasons
from mlknn_mlflow.tuning.trials import CrossValidated, Leaderboard, Proposal, Trial
from mlknn_mlflow.tuning.validation import Splitter, Validation
from mlknn_mlflow.tuning.workspace import Refit, Workspace

# A configuration that does not suit the data fails its trial, but not the search.
_TRIAL_ERRORS = ValueError, ArithmeticError, MemoryError


class Search:
    """Only the thread that calls `run` changes a search. The executor gets unfitted classifiers."""

    def __init__(self, data: Dataset, settings: Settings) -> None:
        self.settings, self.board = settings, Leaderboard(settings.goal)
        if settings.search == "approximate":
            import_faiss()  # A missing library should be reported now, and not at the last trials.
        data = _without_unseen_tags(data)
        self.dates, times, note = choose_dates(data, settings.dates)
        self.data = data = replace(data, times=times, notes=(*data.notes, *filter(None, [note])))
        decides = not settings.point or bool(settings.min_precision)
        self.validation = Validation.of(data, settings.folds, settings.seed, decides)

        encoded = Encoder.fit(self.validation.rows, data.schema)[1]
        profile = profile_of(data, encoded, settings)
        reasons = unsupported_reasons(data, profile, settings)
        self.skipped = {name: why for name, why in reasons.items() if why}
        """For each requested learner that was skipped, the reason."""
        learners = [name for name in reasons if name not in self.skipped]
        self._spaces = spaces_of(
            learners, profile, settings, self.dates, self.validation.fewest_rows - 1
        )
        notes = [each.note for each in self._spaces.values()]
        notes.append(None if settings.point else self.validation.screening_note)
        if isinstance(settings.folds, Splitter):
            notes.append(settings.folds.leak_note(self.validation.folds, data.groups))
        self.data = replace(data, notes=(*data.notes, *filter(None, notes)))
        configs = [
            _config_of(self.classifier(name, space.baseline or space.closest({})))
            for name, space in self._spaces.items()
        ]
        require_room(data, configs, self.validation)
        self._forecast = forecast(self.validation, encoded, configs, settings)

        self._samplers = {
            name: Sampler(name, space, settings.goal, settings.seed)
            for name, space in self._spaces.items()
        }
        self._schedule = Schedule(
            settings.trials, self._samplers, self.board, self.validation.screening_rows
        )
        self._executor: Executor = LocalExecutor(self.validation)

    @property
    def trials(self) -> list[Trial]:
        return self.board.trials

    @property
    def leader(self) -> Trial:
        return self.board.leader

    @property
    def study(self) -> optuna.Study:
        """The Optuna study of the leading learner."""
        return self._samplers[self.leader.learner].study

    def classifier(self, learner: str, params: Params) -> MultiLabelClassifier:
        """Make the unfitted classifier of a trial."""
        if custom_learner := self.settings.learners.custom.get(learner):
            return classifier_for(*custom_learner.at(params))
        return classifier_for(learner, params)

    @contextmanager
    def on_cluster(self, client: Any) -> Iterator[None]:
        """Send the work inside this block to the workers of a Dask client, if there is one."""
        if client is None:
            yield
            return
        modules = ["faiss"] if self.settings.search == "approximate" else []
        with closing(DaskExecutor(client, self.validation, modules)) as self._executor:
            yield

    def warning(self) -> str | None:
        """Return a warning if the search will take very long."""
        return self._forecast.warning(self._executor.threads) if self._forecast else None

    def run(self, deadline: float = math.inf) -> Iterator[Trial]:
        """Run, record and yield the trials.

        After the deadline, in `time.monotonic` seconds, the search ends as soon as it has a winner.
        """
        running: deque[tuple[Proposal, Any]] = deque()
        with threadpool_limits(1, "blas"):  # This package's threads already use all cores.
            self._fill(running, deadline)
            while running and not (time.monotonic() > deadline and self.board.has_winner()):
                if outcome := self._executor.poll(running[0][1]):
                    self.record(self._trial(running.popleft()[0], outcome))
                    self._fill(running, deadline)
                    yield self.trials[-1]
        for _, job in running:
            self._executor.cancel(job)

    def record(self, trial: Trial) -> None:
        """Record a trial, which may be new or may come from an earlier process."""
        self.board.add(trial)
        self._samplers[trial.learner].tell(trial)

    def refit(self, trial: Trial) -> Refit:
        """Fit a trial's classifier on all training rows, and predict the test rows."""
        task = partial(Workspace.refit, model=self.classifier(trial.learner, trial.params))
        workers = self._executor.workers if self.validation.sample else 1
        with threadpool_limits(1, "blas"):  # The results must not depend on the machine's cores.
            job = self._executor.submit([task], is_large=True, workers_per_task=workers)
            while not (outcome := self._executor.poll(job)):
                pass
        if outcome.error:
            raise outcome.error
        refit: Refit = outcome.values[0]
        model, data = refit.model, self.data
        if self.settings.min_precision and not np.any(model.fitted_.threshold.applied):
            raise self.settings.goal.unreachable()
        ids = None if data.ids is None else list(map(spell, data.ids.tolist()))
        model.name_training_rows(ids, data.identity or model.training_rows_)
        return refit

    def only_configuration(self) -> tuple[str, Params]:
        """Give the learner and the parameters of a search that has nothing to choose."""
        ((learner, space),) = self._spaces.items()
        return learner, space.closest({})

    def _fill(self, running: deque[tuple[Proposal, Any]], deadline: float) -> None:
        while len(running) < self._executor.trials_at_once:
            proposal = self._schedule.next(
                [each for each, _ in running], time.monotonic() > deadline
            )
            if proposal is None:
                return
            running.append((proposal, self._start(proposal)))

    def _start(self, proposal: Proposal) -> Any:
        model = self.classifier(proposal.learner, proposal.params)
        folds = [None] if proposal.sample else range(len(self.validation.folds))
        is_finalist = bool(self.validation.sample and not proposal.sample)
        depth = self._neighbor_depth(proposal, is_finalist)
        tasks = [
            partial(Workspace.score_fold, model=model, fold=fold, neighbor_depth=depth)
            for fold in folds
        ]
        return self._executor.submit(
            tasks, is_finalist, self._workers_per_fold() if is_finalist else 1
        )

    def _neighbor_depth(self, proposal: Proposal, is_finalist: bool) -> int:
        """Return how many neighbours to find, so that later trials can use the same graph."""
        if proposal.learner != DEFAULT_LEARNER:
            return 0
        if not is_finalist:
            return self._spaces[proposal.learner].largest("k") + 1
        if self.settings.search == "approximate":  # A deeper search would find other neighbours.
            return 0
        finalists = self._schedule.finalists()
        return 1 + max((each.params.get("k", 0) for each in finalists), default=0)

    def _workers_per_fold(self) -> int:
        """Whole folds come first, since only a whole graph gains from symmetric distances."""
        return max(self._executor.workers // (FINALISTS * len(self.validation.folds)), 1)

    def _trial(self, proposal: Proposal, outcome: Outcome) -> Trial:
        folds, seconds, error = outcome
        if error and not isinstance(error, _TRIAL_ERRORS):
            raise error
        message = f"{type(error).__name__}: {error}" if error else None
        return Trial(len(self.trials), *proposal, CrossValidated.of(folds), seconds, message)


def _config_of(model: MultiLabelClassifier) -> ModelConfig:
    return ModelConfig.of(model.learner, model.get_params(deep=False))


def _without_unseen_tags(data: Dataset) -> Dataset:
    """Drop the labels that only test rows have, so that they cannot influence the search."""
    known = data.labels.sum(axis=0) > 0
    if not data.schema.tag_columns or known.all():
        return data
    schema = replace(data.schema, label_names=tuple(compress(data.label_names, known)))
    labels, test_labels = data.labels[:, known], data.test_labels[:, known]
    return replace(data, labels=labels, test_labels=test_labels, schema=schema)
