"""Ranking metrics: how each row ranks its labels, and how each label ranks the rows.

Tied scores count against the model. Labels that are not candidates are tied in last place.
"""

import numpy as np

from mlknn_mlflow.compiling import kernel, step
from mlknn_mlflow.metrics.predictions import Candidates

DEPTHS = (1, 3, 5)
WHOLE_RANKING = ("one_error", "coverage", "ranking_loss", "average_precision")
TOP_RANKS = tuple(f"{name}_at_{n}" for n in DEPTHS for name in ("precision", "recall", "ndcg"))


def row_rankings(
    candidates: Candidates, scores: np.ndarray, is_true: np.ndarray, relevant: np.ndarray
) -> dict[str, float]:
    """Average the ranking metrics over the rows that have a label.

    The metrics of the whole ranking also leave out rows that have every label.
    """
    n_labels, deepest = candidates.n_labels, max(DEPTHS)
    sums, hits = np.zeros(len(WHOLE_RANKING)), np.zeros((candidates.n_rows, deepest))
    scratch = np.empty(int(relevant.max(initial=0)))
    _rank_rows(candidates.starts, scores, is_true, relevant, n_labels, scratch, sums, hits)
    is_labelled = relevant > 0
    found = (sums / (np.count_nonzero(is_labelled & (relevant < n_labels)) or np.nan)).tolist()
    discounts, counts = 1 / np.log2(np.arange(deepest) + 2), np.maximum(relevant, 1)
    for depth in DEPTHS:
        shown = min(depth, n_labels)
        top, ideal = hits[:, :shown], discounts.cumsum()[np.minimum(counts, shown) - 1]
        totals = (
            top.sum() / shown,
            (top.T @ (1 / counts)).sum(),
            top @ discounts[:shown] @ (1 / ideal),
        )
        found += [float(total) / (np.count_nonzero(is_labelled) or np.nan) for total in totals]
    return dict(zip((*WHOLE_RANKING, *TOP_RANKS), found, strict=True))


@kernel
def _rank_rows(
    starts: np.ndarray,
    scores: np.ndarray,
    is_true: np.ndarray,
    relevant: np.ndarray,
    n_labels: int,
    scratch: np.ndarray,
    sums: np.ndarray,
    hits: np.ndarray,
) -> None:
    """Sum the metrics in `WHOLE_RANKING`, and mark in `hits` the top ranks with a true label."""
    for row in range(len(relevant)):
        row_scores, n_relevant = scores[starts[row] : starts[row + 1]], relevant[row]
        n_listed, top = 0, -np.inf
        for place in range(len(row_scores)):
            top = max(top, row_scores[place])
            if is_true[starts[row] + place]:
                scratch[n_listed] = row_scores[place]
                n_listed += 1
        listed = scratch[:n_listed]
        depth, misordered, precision = 0, 0, 0.0
        for which in range(n_relevant):
            rank, among_relevant, tied_later = n_labels, n_relevant, n_relevant - which - 1
            if which < n_listed:
                rank = _count_at_least(row_scores, listed[which])
                among_relevant = _count_at_least(listed, listed[which])
                tied_later = _count_equal(listed[which + 1 :], listed[which])
            if 0 < rank - tied_later <= hits.shape[1]:
                hits[row, rank - tied_later - 1] = 1
            depth = max(depth, rank)
            misordered += rank - among_relevant
            precision += among_relevant / rank
        if 0 < n_relevant < n_labels:
            right = n_relevant / n_labels
            if len(row_scores):
                right = _count_at_least(listed, top) / _count_at_least(row_scores, top)
            sums[0] += 1 - right
            sums[1] += depth - 1
            sums[2] += misordered / (n_relevant * (n_labels - n_relevant))
            sums[3] += precision / n_relevant


@step
def _count_at_least(values: np.ndarray, floor: float) -> int:
    count = 0
    for position in range(len(values)):
        count += values[position] >= floor
    return count


@step
def _count_equal(values: np.ndarray, value: float) -> int:
    count = 0
    for position in range(len(values)):
        count += values[position] == value
    return count


def label_aucs(
    candidates: Candidates, scores: np.ndarray, is_true: np.ndarray, relevant: np.ndarray
) -> np.ndarray:
    """Return the area under each label's ROC curve, or NaN if no row or every row has the label."""
    if candidates.is_full:
        ascending = candidates.as_matrix(scores).T.copy()
        ascending.sort()
        listed = np.full(candidates.n_labels, candidates.n_rows)
    else:
        ascending = scores[np.lexsort((scores, candidates.labels))]
        listed = np.bincount(candidates.labels, minlength=candidates.n_labels)
    labels = candidates.labels[is_true]
    return _aucs(ascending.ravel(), listed, labels, scores[is_true], relevant, candidates.n_rows)


def pooled_auc(
    candidates: Candidates, scores: np.ndarray, is_true: np.ndarray, relevant: np.ndarray
) -> float:
    positives, size = scores[is_true], candidates.n_rows * candidates.n_labels
    lines, counts = np.zeros(len(positives), np.int32), relevant.sum(keepdims=True)
    return float(_aucs(np.sort(scores), np.array([len(scores)]), lines, positives, counts, size)[0])


def _aucs(
    ascending: np.ndarray,
    listed: np.ndarray,
    lines: np.ndarray,
    positives: np.ndarray,
    relevant: np.ndarray,
    length: int,
) -> np.ndarray:
    """Compute the Mann-Whitney statistic for lines of equal length, stored in one array."""
    ranks = np.zeros(len(listed))
    _add_ranks(ascending, np.append(0, listed.cumsum()), lines, positives, ranks)
    unlisted, found = length - listed, np.bincount(lines, minlength=len(listed))
    ranks += found * unlisted + (relevant - found) * (unlisted + 1) / 2
    pairs = relevant.astype(float) * (length - relevant)
    return (ranks - relevant * (relevant + 1.0) / 2) / np.where(pairs > 0, pairs, np.nan)


@kernel
def _add_ranks(
    ascending: np.ndarray,
    starts: np.ndarray,
    lines: np.ndarray,
    positives: np.ndarray,
    ranks: np.ndarray,
) -> None:
    for place, line in enumerate(lines):
        ranks[line] += _mean_rank(ascending[starts[line] : starts[line + 1]], positives[place])


@step
def _mean_rank(ascending: np.ndarray, value: float) -> float:
    # The two binary searches have no branches, because the processor could not predict them.
    first, last, span = 0, 0, len(ascending)
    while span > 1:
        half = span // 2
        first += half * (ascending[first + half - 1] < value)
        last += half * (ascending[last + half] <= value)
        span -= half
    return (first + last) / 2 + 1
