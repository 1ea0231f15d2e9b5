"""Metrics of scores: how each row ranks its labels, and how each label ranks the rows."""

from typing import NamedTuple

import numpy as np

from mlknn_mlflow.compiling import kernel, step


class Ranking(NamedTuple):
    one_error: float
    coverage: float
    ranking_loss: float
    average_precision: float


def rank_labels(truth: np.ndarray, scores: np.ndarray) -> Ranking:
    """Average over the rows that have both a relevant and an irrelevant label."""
    sums = np.zeros(len(Ranking._fields))
    rows = _sum_row_rankings(truth, scores, np.empty(truth.shape[1]), sums)
    return Ranking(*(sums / rows if rows else sums * np.nan))


def mean_auc(truth: np.ndarray, scores: np.ndarray) -> float:
    """Average the area under the ROC curve over the lines that hold both outcomes."""
    scores = np.ascontiguousarray(scores)
    return _mean_auc(np.ascontiguousarray(truth), scores, np.sort(scores, axis=1))


@kernel
def _sum_row_rankings(
    truth: np.ndarray, scores: np.ndarray, relevant_scores: np.ndarray, sums: np.ndarray
) -> int:
    n_labels = truth.shape[1]
    rows = 0
    for row in range(len(truth)):
        n_relevant, top = 0, -np.inf
        for label in range(n_labels):
            top = max(top, scores[row, label])
            relevant_scores[n_relevant] = scores[row, label]
            n_relevant += truth[row, label]
        if n_relevant == 0 or n_relevant == n_labels:
            continue
        relevant = relevant_scores[:n_relevant]
        depth, misordered, precision = 0, 0, 0.0
        for score in relevant:
            rank = _count_at_least(scores[row], score)
            rank_among_relevant = _count_at_least(relevant, score)
            depth = max(depth, rank)
            misordered += rank - rank_among_relevant
            precision += rank_among_relevant / rank
        sums[0] += 1 - _count_at_least(relevant, top) / _count_at_least(scores[row], top)
        sums[1] += depth - 1
        sums[2] += misordered / (n_relevant * (n_labels - n_relevant))
        sums[3] += precision / n_relevant
        rows += 1
    return rows


@step
def _count_at_least(values: np.ndarray, floor: float) -> int:
    count = 0
    for position in range(len(values)):
        count += values[position] >= floor
    return count


@kernel
def _mean_auc(truth: np.ndarray, scores: np.ndarray, ascending: np.ndarray) -> float:
    """Mann and Whitney's rank sum, tied scores sharing their mean rank."""
    length = truth.shape[1]
    total, lines = 0.0, 0
    for line in range(len(truth)):
        positives, rank_sum = 0, 0.0
        for position in range(length):
            if truth[line, position]:
                positives += 1
                rank_sum += _mean_rank(ascending[line], scores[line, position])
        if 0 < positives < length:
            total += (rank_sum - positives * (positives + 1) / 2) / positives / (length - positives)
            lines += 1
    return total / lines if lines else np.nan


@step
def _mean_rank(ascending: np.ndarray, value: float) -> float:
    # Two bisections without branches, which a processor could only mispredict.
    first, last, span = 0, 0, len(ascending)
    while span > 1:
        half = span // 2
        first += half * (ascending[first + half - 1] < value)
        last += half * (ascending[last + half] <= value)
        span -= half
    return (first + last) / 2 + 1
