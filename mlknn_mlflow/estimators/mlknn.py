"""ML-kNN: multi-label classification by the votes of the nearest training rows."""

from collections.abc import Callable, Hashable
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from mlknn_mlflow.errors import InputError, check_choice
from mlknn_mlflow.estimators.base import LeftOut, MultiLabelClassifier, Verdict
from mlknn_mlflow.estimators.memo import Memo
from mlknn_mlflow.estimators.postprocessors import POSTPROCESSORS, Fitted
from mlknn_mlflow.estimators.ridge import RIDGES
from mlknn_mlflow.estimators.votes import VOTE_WEIGHTS, count_votes
from mlknn_mlflow.neighbors import DISTANCES, SEARCHES, Graph, NeighborIndex
from mlknn_mlflow.neighbors.groups import Groups, group_codes, leave_group_out
from mlknn_mlflow.neighbors.near_copies import DEPTH, count_near_copies
from mlknn_mlflow.schema import Schema
from mlknn_mlflow.schema.rows import Matrix

MOST_TEACHING_ROWS = 100_000


class MLkNNClassifier(MultiLabelClassifier):
    """ML-kNN. The defaults are Zhang and Zhou's (2007) classic method, with exact neighbours.

    Parameters
    ----------
    k : int
        How many neighbours vote. With fewer than k other training rows, all of them do (`k_`).
    distance : "euclidean", "manhattan" or "cosine"
    postprocessor : "half", "bayes", "logistic", "threshold" or "linear"
        How votes become scores; the five of Cheng (2022).
    scaling : "none", "standard", "quantile" or "tfidf"
    feature_weights : "none", "correlation" or "covariance"
        Stretch each feature by how much it tells about the labels.
    vote_weights : "uniform" or "distance"
    blend : float from 0 to 1
        The share of the votes that a ridge regression on the features casts.
    ridge : "kernel" or "linear"
        That regression. The kernel is more accurate, and takes up to 10,000 rows.
    dates : "all", "none", or parts such as "created:weekday,born:trend"
        What to use of the date columns: their `trend`, `hour`, `weekday` and `season`.
    cut_for : a metric's name, optional
        Tune the decision threshold for this metric, and calibrate the probabilities.
    search : "exact" or "approximate"
        For very many dense rows. It needs faiss, finds about 97% of the neighbours
        (`neighbor_recall_`), and fits the post-processor and the cut on 100,000 rows at most.

    Examples
    --------
    >>> X = [[0.0], [0.2], [0.4], [5.0], [5.2], [5.4]]
    >>> Y = [[1, 0], [1, 0], [1, 0], [1, 1], [1, 1], [1, 1]]
    >>> MLkNNClassifier(k=2).fit(X, Y).predict([[0.1], [5.1]]).tolist()
    [[1, 0], [1, 1]]
    """

    def __init__(
        self,
        k: int = 10,
        distance: str = "euclidean",
        postprocessor: str = "bayes",
        *,
        scaling: str = "none",
        feature_weights: str = "none",
        vote_weights: str = "uniform",
        blend: float = 0.0,
        ridge: str = "kernel",
        dates: str = "all",
        cut_for: str | None = None,
        search: str = "exact",
    ) -> None:
        self.k = k
        self.distance = distance
        self.postprocessor = postprocessor
        self.scaling = scaling
        self.feature_weights = feature_weights
        self.vote_weights = vote_weights
        self.blend = blend
        self.ridge = ridge
        self.dates = dates
        self.cut_for = cut_for
        self.search = search

    @property
    def neighbor_recall_(self) -> float:
        """The share of their ten nearest neighbours that a sample of the training rows gets."""
        return self._index.recall

    def kneighbors(self, X: Any = None) -> tuple[np.ndarray, np.ndarray]:
        """Give (distances, indices) of each row's k nearest training rows, nearest first.

        Without X, give those of the training rows themselves, each leaving itself out.
        """
        check_is_fitted(self)
        if X is None:
            return self._index.leave_one_out(self.k_)
        return self._index.query(self._rows(X, Memo()), self.k_)

    def explain(self, X: Any) -> list[list[dict[str, Any]]]:
        """Give the `id`, `distance` and `labels` of each row's k nearest training rows."""
        distances, indices = self.kneighbors(X)
        names, ids = np.array(self.schema_.label_names, dtype=object), self.row_ids_
        starts, labels = self._labels.indptr, self._labels.indices
        return [
            [
                {
                    "id": ids[row] if ids else str(row),
                    "distance": distance,
                    "labels": names[labels[starts[row] : starts[row + 1]]].tolist(),
                }
                for row, distance in zip(rows, lengths, strict=True)
            ]
            for rows, lengths in zip(indices.tolist(), distances.tolist(), strict=True)
        ]

    def judge_left_out(self) -> tuple[Verdict, np.ndarray]:
        """Judge training rows by the other rows' votes; also give their true labels."""
        check_is_fitted(self)
        votes, Y, _ = self._left_out_votes(self._labels.toarray(), Memo())
        scores = POSTPROCESSORS[self.postprocessor].score(self._post_fit, votes, self.k_)
        return self._verdict(scores), Y

    def costly_stages(self) -> list[Hashable]:
        return [self._graph_stage(), *([self._ridge_stage()] if self.blend else [])]

    def find_share(
        self,
        X: Any,
        Y: np.ndarray,
        groups: Any,
        schema: Schema,
        X_new: Any,
        share: int,
        shares: int,
    ) -> tuple[Graph, Graph]:
        """One share of the graphs that a fit on X and a verdict on X_new would compute.

        All shares, end to end, can be handed to those two as `Memo(graph=...)`.
        """
        memo, self.schema_, self._groups = Memo(), schema, group_codes(groups, len(Y))
        self._remember(self._fit_space(X, Y, schema, memo), sparse.csr_matrix(Y), memo)
        own, depth = self._teaching_rows(), self._depth(memo)
        if shares > 1:
            own = np.array_split(np.arange(len(Y)) if own is None else own, shares)[share]
        new = np.array_split(np.arange(X_new.shape[0]), shares)[share]
        queries = self._rows(X_new, memo)[new]
        return self._own_graph(depth, own), self._index.query(queries, depth)

    def _fit_scores(
        self, rows: Matrix, Y: np.ndarray, groups: Groups, memo: Memo
    ) -> LeftOut | None:
        self._groups = groups
        self._remember(rows, memo("labels", lambda: sparse.csr_matrix(Y)), memo)
        votes, Y, self._ridge_fit = self._left_out_votes(Y, memo)
        self._prepare_ridge(memo)
        postprocessor = POSTPROCESSORS[self.postprocessor]
        self._post_fit = postprocessor.fit(votes, Y, self.k_)
        if not self.cut_for:
            return None
        return LeftOut(postprocessor.score(self._post_fit, votes, self.k_), Y)

    def _teaching_rows(self) -> np.ndarray | None:
        """The rows whose own votes teach the post-processor and the cut; None for all."""
        n_rows = self._labels.shape[0]
        if self.search == "exact" or n_rows <= MOST_TEACHING_ROWS:
            return None
        return np.sort(np.random.default_rng(0).permutation(n_rows)[:MOST_TEACHING_ROWS])

    def _left_out_votes(
        self, Y: np.ndarray, memo: Memo
    ) -> tuple[np.ndarray, np.ndarray, Fitted | None]:
        """The teaching rows' own votes and labels, and the ridge that was fitted to get them."""
        own = self._teaching_rows()
        kept = slice(None) if own is None else own
        ridge_fit = ridge_scores = None
        if self.blend:
            ridge_fit, ridge_scores = memo(
                self._ridge_stage(),
                lambda: RIDGES[self.ridge].fit(self._training_rows, Y, self._groups),
            )
            ridge_scores = ridge_scores[kept]
        graph = self._graph(memo, lambda depth: self._own_graph(depth, own))
        return self._votes(graph, ridge_scores), Y[kept], ridge_fit

    def _scores(self, rows: Matrix, memo: Memo) -> np.ndarray:
        graph = self._graph(memo, lambda depth: self._index.query(rows, depth))
        ridge_scores = memo(self._ridge_stage(), lambda: self._ridge(rows)) if self.blend else None
        votes = self._votes(graph, ridge_scores)
        return POSTPROCESSORS[self.postprocessor].score(self._post_fit, votes, self.k_)

    def _own_graph(self, depth: int, own: np.ndarray | None) -> Graph:
        rows, groups = self._training_rows, self._groups
        return leave_group_out(self._index, rows, self.distance, groups, depth, own)

    def _most_neighbors(self) -> int:
        """How many rows lie outside the largest group."""
        largest = 1 if self._groups is None else np.bincount(self._groups).max()
        return int(self._labels.shape[0] - largest)

    def near_training_rows(self, X: Any) -> np.ndarray:
        """Tell for each row whether it is a clear near-copy of a training row."""
        depth = min(DEPTH, self._labels.shape[0])
        distances = self._index.query(self._rows(X, Memo()), depth).distances
        return count_near_copies(np.sqrt(distances) if self.distance == "cosine" else distances) > 0

    def _graph(self, memo: Memo, find: Callable[[int], Graph]) -> Graph:
        return memo.graph or memo(self._graph_stage(), lambda: find(self._depth(memo)))

    def _graph_stage(self) -> Hashable:
        return self._in_space("graph", self.distance, self.search)

    def _ridge_stage(self) -> Hashable:
        return self._in_space("ridge", self.ridge)

    def _votes(self, graph: Graph, ridge_scores: np.ndarray | None) -> np.ndarray:
        votes = count_votes(graph, self._labels, self.k_, self.vote_weights)
        if ridge_scores is not None:
            votes *= 1 - self.blend
            votes += self.blend * self.k_ * ridge_scores
        return votes

    def _depth(self, memo: Memo) -> int:
        needed = self.k_ + (self.vote_weights != "uniform")
        return min(max(needed, memo.depth), self._most_neighbors())

    def _remember(
        self, rows: Matrix, labels: sparse.csr_matrix, memo: Memo, stored: dict | None = None
    ) -> None:
        """A `stored` index is restored as it was, even if it had found exact search better."""
        self._check_parameters()
        self._training_rows, self._labels = rows, labels
        self._index = memo(
            self._in_space("index", self.distance, self.search),
            lambda: NeighborIndex(rows, self.distance, **(stored or {"search": self.search})),
        )
        self.k_ = min(int(self.k), self._most_neighbors())

    def _prepare_ridge(self, memo: Memo) -> None:
        fitted = self._ridge_fit
        if fitted is not None:
            self._ridge = memo(
                self._in_space("ridge scorer", self.ridge),
                lambda: RIDGES[self.ridge].scorer(fitted, self._training_rows),
            )

    def _check_parameters(self) -> None:
        if not isinstance(self.k, Integral) or self.k < 1:
            raise InputError(f"k must be a whole number of at least 1, not {self.k!r}.")
        if not isinstance(self.blend, Real) or not 0 <= self.blend <= 1:
            raise InputError(f"blend must be a number from 0 to 1, not {self.blend!r}.")
        check_choice("distance", self.distance, DISTANCES)
        check_choice("postprocessor", self.postprocessor, POSTPROCESSORS)
        check_choice("vote_weights", self.vote_weights, VOTE_WEIGHTS)
        check_choice("ridge", self.ridge, RIDGES)
        check_choice("search", self.search, SEARCHES)

    def _export_scorer(self) -> dict[str, Any]:
        return {
            "rows": self._training_rows,
            "labels": self._labels,
            "groups": self._groups,
            "postprocessor": self._post_fit,
            "ridge": self._ridge_fit,
            "index": {"approximation": self._index.approximation},
        }

    def _restore_scorer(self, state: dict[str, Any]) -> None:
        if state["rows"].shape[0] != state["labels"].shape[0]:
            raise ValueError("its rows and labels differ in number")
        self._groups = group_codes(state["groups"], state["rows"].shape[0])
        self._remember(state["rows"], state["labels"], Memo(), state["index"])
        self._post_fit, self._ridge_fit = state["postprocessor"], state["ridge"]
        self._prepare_ridge(Memo())
