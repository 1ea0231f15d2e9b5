"""How good each row's best-ranked labels are."""

import numpy as np

DEPTHS = (1, 3, 5)


def top_metrics(truth: np.ndarray, scores: np.ndarray) -> dict[str, float]:
    """Precision, recall and nDCG at 1, 3 and 5, over the rows that have a label.

    Tied scores count against the model. With fewer labels than the depth, all of them count.
    """
    labelled = truth.any(axis=1)
    if not labelled.any():
        return {}
    truth, scores = truth[labelled], scores[labelled]
    ranks, relevant = _ranks_of_best_relevant(truth, scores), truth.sum(axis=1)
    found = {}
    for depth in DEPTHS:
        shown = min(depth, truth.shape[1])
        hits = ranks <= shown
        ideal = np.cumsum(_discount(np.arange(1, shown + 1)))[np.minimum(relevant, shown) - 1]
        found[f"precision_at_{depth}"] = hits.sum(axis=1) / shown
        found[f"recall_at_{depth}"] = hits.sum(axis=1) / relevant
        found[f"ndcg_at_{depth}"] = (hits * _discount(ranks)).sum(axis=1) / ideal
    return {name: float(values.mean()) for name, values in found.items()}


def _discount(ranks: np.ndarray) -> np.ndarray:
    return 1 / np.log2(ranks + 1)


def _ranks_of_best_relevant(truth: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Exact down to the greatest depth; infinite where a row has no more relevant labels."""
    relevant, irrelevant = (
        -np.sort(np.where(side, -scores, np.nan), axis=1)[:, : max(DEPTHS)]
        for side in (truth, ~truth)
    )
    ahead = (irrelevant[:, None, :] >= relevant[:, :, None]).sum(axis=2)
    return np.where(np.isnan(relevant), np.inf, ahead + np.arange(1, relevant.shape[1] + 1))
