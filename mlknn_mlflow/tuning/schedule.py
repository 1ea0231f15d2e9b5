"""Which trial comes next. On large data most only screen a point; the last ones test the best."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from mlknn_mlflow.tuning.sampler import Sampler
from mlknn_mlflow.tuning.trials import Leaderboard, Proposal, Trial

FINALISTS = 2


@dataclass(frozen=True)
class Schedule:
    budget: int
    samplers: Mapping[str, Sampler]
    board: Leaderboard
    screening_rows: int | None

    def next(self, running: Sequence[Proposal], is_late: bool) -> Proposal | None:
        """None if no trial can start before a running one has ended, or at all."""
        left = self.budget - len(self.board.trials) - len(running)
        awaits_winner = any(not each.sample for each in running)
        if left <= 0 or (is_late and (self.board.has_winner() or awaits_winner)):
            return None
        is_screening = any(each.sample for each in running)
        is_ending = left <= FINALISTS or is_late
        if not (is_ending and (is_screening or self._finalist(running))):
            # The learner with the fewest trials goes next, so that all get the same share.
            for learner, sampler in sorted(self.samplers.items(), key=lambda pair: len(pair[1])):
                if point := sampler.ask():
                    return Proposal(learner, point, self.screening_rows if left > 1 else None)
        return None if is_screening else self._finalist(running)

    def _finalist(self, running: Sequence[Proposal]) -> Proposal | None:
        if not self.screening_rows:
            return None
        so_far: list[Trial | Proposal] = [*self.board.trials, *running]
        done = [Proposal(each.learner, each.params) for each in so_far if not each.sample]
        screened = [trial for trial in self.board.ranked() if trial.sample and not trial.error]
        best = (Proposal(trial.learner, trial.params) for trial in screened[:FINALISTS])
        return next((proposal for proposal in best if proposal not in done), None)
