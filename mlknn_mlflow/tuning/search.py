"""One search: trials as the schedule proposes them, and the winner's refit."""

import math
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import compress
from typing import Any

import optuna
from threadpoolctl import threadpool_limits

from mlknn_mlflow.data import Dataset
from mlknn_mlflow.features.encoding import Encoder
from mlknn_mlflow.metrics import Evaluation, Predictions
from mlknn_mlflow.model import MultiLabelClassifier, classifier_for
from mlknn_mlflow.model.classifier import config_for, set_fitted
from mlknn_mlflow.neighbors.approximate import import_faiss
from mlknn_mlflow.schema.cells import spell
from mlknn_mlflow.scorers.axes import Point
from mlknn_mlflow.tuning.cluster.executor import DaskExecutor
from mlknn_mlflow.tuning.dates import choose_dates
from mlknn_mlflow.tuning.executor import Computed, Executor, LocalExecutor
from mlknn_mlflow.tuning.needs import forecast, require_room
from mlknn_mlflow.tuning.sampler import Sampler
from mlknn_mlflow.tuning.schedule import FINALISTS, Schedule
from mlknn_mlflow.tuning.settings import Settings
from mlknn_mlflow.tuning.spaces import profile_of, spaces_of, unsupported_reasons
from mlknn_mlflow.tuning.trials import CrossValidated, Leaderboard, Proposal, Trial
from mlknn_mlflow.tuning.validation import Validation

# A point that does not suit the data fails its trial, not the search.
_TRIAL_ERRORS = ValueError, ArithmeticError, MemoryError


class Search:
    """Only the thread that calls `run` changes it; the executor gets nothing but stages."""

    def __init__(self, data: Dataset, settings: Settings) -> None:
        self.settings, self.board = settings, Leaderboard(settings.goal)
        if settings.search == "approximate":
            import_faiss()  # its absence should not show only at the last trials
        data = _without_unseen_tags(data)
        self.dates, times, note = choose_dates(data, settings.dates)
        self.data = data = replace(data, times=times, notes=(*data.notes, *filter(None, [note])))
        decides = not settings.point or bool(settings.min_precision)
        self.validation = Validation.of(data, settings.folds, settings.seed, decides)

        encoded = Encoder.fit(self.validation.rows, data.schema)[1]
        profile = profile_of(data, encoded, settings)
        reasons = unsupported_reasons(data, profile, settings)
        self.skipped = {name: why for name, why in reasons.items() if why}
        """Why each learner that was asked for takes no part."""
        learners = [name for name in reasons if name not in self.skipped]
        self._spaces = spaces_of(
            learners, profile, settings, self.dates, self.validation.fewest_rows - 1
        )
        notes = [each.note for each in self._spaces.values()]
        notes.append(None if settings.point else self.validation.note)
        self.data = replace(data, notes=(*data.notes, *filter(None, notes)))
        scorers = [
            config_for(*self.parameters(name, space.baseline or space.closest({}))).scorer
            for name, space in self._spaces.items()
        ]
        require_room(data, scorers, settings.folds)
        self._forecast = forecast(self.validation, encoded, scorers, settings)

        self._samplers = {
            name: Sampler(name, space, settings.goal, settings.seed)
            for name, space in self._spaces.items()
        }
        self._schedule = Schedule(
            settings.trials, self._samplers, self.board, self.validation.screening_rows
        )
        self._executor: Executor = LocalExecutor()
        self.own_evaluation: Evaluation | None = None
        """Of the winner on its training rows, out of sample, if it has a tuned threshold."""

    @property
    def trials(self) -> list[Trial]:
        return self.board.trials

    @property
    def leader(self) -> Trial:
        return self.board.leader

    @property
    def study(self) -> optuna.Study:
        """That of the leading learner."""
        return self._samplers[self.leader.learner].study

    def parameters(self, learner: str, point: Point) -> tuple[Any, Point]:
        """As the classifiers take them: a user's own estimator stands in for its name."""
        entrant = self.settings.learners.entrants.get(learner)
        return entrant.at(point) if entrant else (learner, point)

    @contextmanager
    def on_cluster(self, client: Any) -> Iterator[None]:
        """Within this, the work goes to the workers of a Dask client, unless that is None."""
        if client is None:
            yield
            return
        modules = ["faiss"] if self.settings.search == "approximate" else []
        with closing(DaskExecutor(client, modules)) as self._executor:
            yield

    def warning(self) -> str | None:
        """What to tell a user whose search will take very long."""
        return self._forecast.warning(self._executor.threads) if self._forecast else None

    def run(self, deadline: float = math.inf) -> Iterator[Trial]:
        """Record and yield trials. Past the deadline (of `time.monotonic`), one winner will do."""
        running: deque[tuple[Proposal, Any]] = deque()
        with threadpool_limits(1, "blas"):  # our own threads fill the cores
            self._fill(running, deadline)
            while running and not (time.monotonic() > deadline and self.board.has_winner()):
                if computed := self._executor.poll(running[0][1]):
                    self.record(self._trial(running.popleft()[0], computed))
                    self._fill(running, deadline)
                    yield self.trials[-1]
        for _, job in running:
            self._executor.cancel(job)

    def record(self, trial: Trial) -> None:
        """Take note of a trial, be it fresh or from an earlier process."""
        self.board.add(trial)
        self._samplers[trial.learner].tell(trial)

    def refit(self, trial: Trial) -> tuple[MultiLabelClassifier, Predictions]:
        """Fit on all training rows, and predict the test rows."""
        model, tested, self.own_evaluation = self._refit(
            self.validation, trial.learner, trial.params
        )
        if (
            self.settings.min_precision
            and self.own_evaluation
            and not self.own_evaluation.predictions.chosen.any()
        ):
            raise self.settings.goal.unreachable()
        return model, tested

    def only_point(self) -> tuple[str, Point]:
        """Of a search that was given its point."""
        ((learner, space),) = self._spaces.items()
        return learner, space.closest({})

    def fit_on_all(
        self, learner: str, point: Point, labels: Any
    ) -> tuple[MultiLabelClassifier, Evaluation]:
        """Also score every training row out of sample, with calibrated probabilities."""
        point = {name: value for name, value in point.items() if name != "search"}
        point |= {"cut_for": "micro_f1", "min_precision": None}
        validation = replace(self.validation, data=replace(self.data, labels=labels))
        model, _, own = self._refit(validation, learner, point)
        assert own is not None
        return model, own

    def _refit(
        self, validation: Validation, learner: str, point: Point
    ) -> tuple[MultiLabelClassifier, Predictions, Evaluation | None]:
        parameters = self.parameters(learner, point)
        n_chunks = self._executor.workers if self.validation.sample else 1
        stage = validation.refit(config_for(*parameters), n_chunks)
        with threadpool_limits(1, "blas"):  # as in the trials, whatever the machine
            job = self._executor.submit([stage], is_large=True)
            while not (computed := self._executor.poll(job)):
                pass
        if computed.error:
            raise computed.error
        ((fitted, tested, own),), data = computed.values, self.data
        model = set_fitted(classifier_for(*parameters), fitted, data.schema)
        if data.ids is not None:
            model.row_ids_ = list(map(spell, data.ids.tolist()))
        return model, tested, own

    def _fill(self, running: deque[tuple[Proposal, Any]], deadline: float) -> None:
        while len(running) < self._executor.trials_at_once:
            proposal = self._schedule.next(
                [each for each, _ in running], time.monotonic() > deadline
            )
            if proposal is None:
                return
            running.append((proposal, self._start(proposal)))

    def _start(self, proposal: Proposal) -> Any:
        config, validation = config_for(*self.parameters(*proposal[:2])), self.validation
        if validation.sample and not proposal.sample:
            stages = validation.metrics(config, n_chunks=self._chunks_of_a_fold())
            return self._executor.submit(stages, is_large=True)
        config = replace(config, scorer=config.scorer.shared_within(self._spaces[proposal.learner]))
        return self._executor.submit(
            validation.metrics(config, bool(proposal.sample)), is_large=False
        )

    def _chunks_of_a_fold(self) -> int:
        """Whole folds come first: a chunk of a graph cannot use that distances are symmetric."""
        return max(self._executor.workers // (FINALISTS * len(self.validation.folds)), 1)

    def _trial(self, proposal: Proposal, computed: Computed) -> Trial:
        folds, seconds, error = computed
        if error and not isinstance(error, _TRIAL_ERRORS):
            raise error
        message = f"{type(error).__name__}: {error}" if error else None
        return Trial(len(self.trials), *proposal, CrossValidated.of(folds), seconds, message)


def _without_unseen_tags(data: Dataset) -> Dataset:
    """A tag that only test rows have must not reach the search, not even as an empty column."""
    known = data.labels.sum(axis=0) > 0
    if not data.schema.tag_columns or known.all():
        return data
    schema = replace(data.schema, label_names=tuple(compress(data.label_names, known)))
    labels, test_labels = data.labels[:, known], data.test_labels[:, known]
    return replace(data, labels=labels, test_labels=test_labels, schema=schema)
