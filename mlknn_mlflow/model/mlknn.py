"""ML-kNN as a scikit-learn classifier, which can also show the neighbours of a row."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from mlknn_mlflow.metrics import Evaluation, Predictions
from mlknn_mlflow.model.classifier import MultiLabelClassifier
from mlknn_mlflow.model.reasons import labels_by_row, reasons_for
from mlknn_mlflow.neighbors import Graph
from mlknn_mlflow.neighbors.groups import leave_group_out
from mlknn_mlflow.neighbors.near_copies import DEPTH, count_near_copies
from mlknn_mlflow.scorers.base import Training


class MLkNNClassifier(MultiLabelClassifier):
    """Multi-label classification by the votes of the nearest training rows.

    The defaults are the classic method, with exact neighbours.

    Parameters
    ----------
    k : int, default 10
        How many neighbours vote. With fewer than k other training rows, all of them do.
    distance : {"euclidean", "manhattan", "cosine"}, default "euclidean"
        The distance between two rows.
    postprocessor : {"half", "bayes", "logistic", "threshold", "linear", "learned"}
        How votes become scores; by default "bayes". "learned" suits text with many labels. It runs
        a separate neighbour search, so k, `distance` and `vote_weights` do not matter to it.
    scaling : {"none", "standard", "quantile", "tfidf"}, default "none"
        How the numeric features are scaled.
    feature_weights : {"none", "correlation", "covariance"}, default "none"
        Multiply each feature by a weight that measures its relation to the labels.
    vote_weights : {"uniform", "distance"}, default "uniform"
        With "distance", nearer neighbours have more weight.
    blend : float from 0 to 1, default 0
        The weight of a second model, beside the votes.
    partner : {"ridge", "trees"}, default "ridge"
        That model: a ridge regression, or boosted trees on the numbers, categories and dates.
    ridge : {"kernel", "linear"}, default "kernel"
        The kind of ridge. The kernel is more accurate, and the linear one quicker.
    dates : str, default "all"
        What to use of the date columns: "all", "none", or a list such as
        "created:weekday,born:trend". The parts are `trend`, `hour`, `weekday` and `season`.
    cut_for : str, optional
        The metric for which the threshold is tuned. The probabilities are then calibrated too.
    min_precision : float strictly between 0 and 1, optional
        Set each label's threshold for the most recall at this precision over all labels, with
        room for sampling error. Where that cannot be reached, no label is applied.
    search : {"exact", "approximate"}, default "exact"
        For very many dense rows, "approximate" finds about 97% of the neighbours. It needs faiss,
        and fits the post-processor and the threshold on 100,000 rows at most.
    smoothing : float above 0, default 1
        The Laplace smoothing of the post-processor "bayes", which Zhang and Zhou call s.

    Attributes
    ----------
    k_ : int
        The number of neighbours that vote, which may be less than k.
    neighbor_recall_ : float
        The recall at 10 of the neighbour search, measured on a sample of the training rows.
    schema_, classes_, n_features_in_, feature_names_in_
        The columns and labels of training.

    References
    ----------
    Zhang and Zhou (2007). ML-KNN: a lazy learning approach to multi-label learning.

    All post-processors except "learned" follow Cheng (2022).

    Examples
    --------
    >>> X = [[0.0], [0.2], [0.4], [5.0], [5.2], [5.4]]
    >>> Y = [[1, 0], [1, 0], [1, 0], [1, 1], [1, 1], [1, 1]]
    >>> MLkNNClassifier(k=2).fit(X, Y).predict([[0.1], [5.1]]).tolist()
    [[1, 0], [1, 1]]
    """

    learner = "mlknn"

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
        partner: str = "ridge",
        ridge: str = "kernel",
        dates: str = "all",
        cut_for: str | None = None,
        min_precision: float | None = None,
        search: str = "exact",
        smoothing: float = 1.0,
    ) -> None:
        self.k = k
        self.distance = distance
        self.postprocessor = postprocessor
        self.scaling = scaling
        self.feature_weights = feature_weights
        self.vote_weights = vote_weights
        self.blend = blend
        self.partner = partner
        self.ridge = ridge
        self.dates = dates
        self.cut_for = cut_for
        self.min_precision = min_precision
        self.search = search
        self.smoothing = smoothing

    @property
    def k_(self) -> int:
        return self._training.voters(self.params_["k"])

    @property
    def neighbor_recall_(self) -> float:
        return self.fitted_.neighbors.recall

    def kneighbors(self, X: Any = None) -> Graph:
        """Find each row's k nearest training rows, nearest first.

        Without X, find those of the training rows themselves, each leaving itself out. A row that
        `sample_weight` has repeated may be a neighbour several times.

        Parameters
        ----------
        X : rows in any form that `fit` takes

        Returns
        -------
        distances, indices : ndarrays of shape (n_rows, k)
        """
        graph, origins = self._graph(X), self.fitted_.origins
        return graph if origins is None else graph._replace(indices=origins[graph.indices])

    def novelty(self, X: Any) -> np.ndarray:
        """Give each row a novelty score from 0 to 1.

        Parameters
        ----------
        X : rows in any form that `fit` takes

        Returns
        -------
        ndarray of shape (n_rows,)
            The share of the training rows that are more familiar. One in twenty ordinary rows
            lies above 0.95.
        """
        rows = self._convert(X)
        return self._novelty.of(rows)

    def reasons(self, X: Any, predictions: Predictions | None = None) -> list[list[dict[str, Any]]]:
        """Explain why each label was predicted.

        Parameters
        ----------
        X : rows in any form that `fit` takes
        predictions : Predictions, optional
            Explain the labels that are chosen there, in place of the model's own.

        Returns
        -------
        list of lists of dicts
            For each row and `label`: the nearest training `rows` that carry it, the scorers'
            `shares`, and the `features` (words or columns) without which its score falls most.
        """
        rows = self._convert(X)
        chosen = labels_by_row(predictions or self.predictions(rows))
        return [
            reasons_for(self.fitted_, self.schema_, rows.take(np.array([row])), labels, self._id_of)
            for row, labels in enumerate(chosen)
        ]

    def explain(self, X: Any) -> list[list[dict[str, Any]]]:
        """Show the training rows behind each row's answer.

        Parameters
        ----------
        X : rows in any form that `fit` takes

        Returns
        -------
        list of lists of dicts
            For each row, the `id`, `distance` and `labels` of its k nearest training rows.
        """
        distances, indices = self._graph(X)
        names = np.array(self.schema_.label_names, dtype=object)
        starts, labels = self._training.labels.indptr, self._training.labels.indices
        return [
            [
                {
                    "id": self._id_of(row),
                    "distance": distance,
                    "labels": names[labels[starts[row] : starts[row + 1]]].tolist(),
                }
                for row, distance in zip(rows, lengths, strict=True)
            ]
            for rows, lengths in zip(indices.tolist(), distances.tolist(), strict=True)
        ]

    def near_training_rows(self, X: Any) -> np.ndarray:
        """Tell for each row whether it is clearly a near-duplicate of a training row."""
        rows = self._convert(X)
        points = self.fitted_.transform(rows)
        distances = self.fitted_.neighbors.query(
            points, min(DEPTH, self._training.rows.shape[0])
        ).distances
        if self.fitted_.distance == "cosine":
            distances = np.sqrt(distances)
        # Texts that consist only of unknown words are all empty, but they are not duplicates.
        is_empty = np.ravel((points != 0).sum(axis=1)) == 0
        return (count_near_copies(distances) > 0) & ~is_empty

    def leave_one_out(self) -> Evaluation:
        """Predict each training row from the votes of the rows outside its group.

        With the approximate search, only a sample of 100,000 rows is predicted. A model with trees
        can do this only before it is stored.
        """
        check_is_fitted(self)
        return self.fitted_.leave_one_out()

    def _graph(self, X: Any) -> Graph:
        check_is_fitted(self)
        fitted, training = self.fitted_, self._training
        if X is None and fitted.origins is not None:
            firsts = np.unique(fitted.origins, return_index=True)[1]
            return leave_group_out(
                fitted.neighbors, training.rows, fitted.distance, training.groups, self.k_, firsts
            )
        if X is None:
            return fitted.neighbors.leave_one_out(self.k_)
        return self.fitted_.neighbors.query(self.fitted_.transform(self._convert(X)), self.k_)

    def _id_of(self, row: int) -> str:
        if self.row_ids_:
            return self.row_ids_[row]
        return str(row if self.fitted_.origins is None else self.fitted_.origins[row])

    @property
    def _training(self) -> Training:
        assert self.fitted_.training is not None
        return self.fitted_.training
