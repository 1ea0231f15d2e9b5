"""The learned post-processor: one small network that weighs the evidence for every label."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from mlknn_mlflow.metrics import Scores
from mlknn_mlflow.schema.rows import Matrix
from mlknn_mlflow.scorers.base import Scorer, State, Training
from mlknn_mlflow.scorers.learned.second_votes import SecondVotes
from mlknn_mlflow.scorers.learned.shortlist import (
    DEPTHS,
    NAME,
    NEAREST,
    USES,
    VOTES,
    Evidence,
    Shortlist,
    SimilarRows,
)
from mlknn_mlflow.scorers.learned.svms import LabelSvms
from mlknn_mlflow.scorers.search_space import DataProfile

_UNITS = 32
_BATCH = 512
_ROUNDS = 20
_FEWEST_STEPS, _MOST_STEPS = 15, 200  # These limit the number of steps in one round of training.
_FEWEST_TEXTS, _FEWEST_SPARSE_ROWS = 500, 3_000
_OVERSAMPLING = 4  # True pairs of a row and a label are rare, so each is used this many times.
_RATE = 0.01
_BLOCK_ROWS = 1_024


@dataclass(frozen=True)
class Learned(Scorer[Scores]):
    """Score shortlisted labels with the network, which uses votes at several values of k."""

    search: str
    partner: Scorer[Scores] | None = None
    """A second scorer, whose score for each label is further evidence."""

    role = "postprocessor"
    is_cached = True
    needs_all_labels = False

    @property
    def inputs(self) -> tuple[Scorer, ...]:
        neighbors = SimilarRows("cosine", self.search, DEPTHS[-1])
        shortlist = Shortlist(neighbors)
        svms = LabelSvms(shortlist)
        return (
            shortlist,
            svms,
            SecondVotes(neighbors, shortlist, svms),
            *filter(None, [self.partner]),
        )

    def fit(self, training: Training, *inputs: Any) -> State:
        # This import is late because a served model does not need it.
        from sklearn.neural_network import MLPClassifier

        evidence, margins, second = _evidence(*inputs)
        features, random = _features(evidence.signs, margins, second), np.random.default_rng(0)
        is_true = evidence.candidates(training.n_labels).among(training.labels)
        some = features[random.integers(len(features), size=10_000)]
        centre, spread = some.mean(axis=0), some.std(axis=0) + np.float32(0.01)
        network = MLPClassifier(
            [_UNITS], batch_size=_BATCH, learning_rate_init=_RATE, random_state=0, shuffle=False
        )
        snapshots, steps = [], np.clip(len(features) // 5_000, _FEWEST_STEPS, _MOST_STEPS)
        urn = np.repeat(np.arange(len(features)), np.where(is_true, _OVERSAMPLING, 1))
        for _ in range(_ROUNDS):
            drawn = urn[random.integers(len(urn), size=steps * _BATCH)]
            network.partial_fit(
                (features[drawn] - centre) / spread, is_true[drawn], classes=[False, True]
            )
            snapshots.append(
                [part.astype(float) for part in (*network.coefs_, *network.intercepts_)]
            )
        # Averaging the later weights removes most of the noise of gradient descent.
        later = zip(*snapshots[_ROUNDS // 2 :], strict=True)
        hidden, output, offsets, offset = (np.mean(parts, axis=0) for parts in later)
        offset -= np.log(_OVERSAMPLING)
        hidden /= spread[:, None]
        learned = {"hidden": hidden, "offsets": offsets - centre @ hidden}
        return self.restore(learned | {"output": output[:, 0], "offset": offset}, training)

    def restore(self, stored: State, training: Training) -> State:
        return stored | {"_n_labels": training.n_labels}

    def score(self, state: State, rows: Matrix, *inputs: Any) -> Scores:
        evidence, margins, second = _evidence(*inputs)
        logits = np.empty(margins.shape)
        for start in range(0, len(margins), _BLOCK_ROWS):
            block = slice(start, start + _BLOCK_ROWS)
            features = _features(evidence.signs[block], margins[block], second[block])
            logits[block] = _logits(state, features).reshape(-1, margins.shape[1])
        return Scores(evidence.candidates(state["_n_labels"]), expit(logits.ravel()))

    def shares(self, state: State, outputs: Mapping[str, Any], place: int) -> dict[str, float]:
        """Split a score by how far it falls when each kind of evidence is removed."""
        evidence, margins, second = _evidence(*(outputs[each.role] for each in self.inputs))
        row, rank = divmod(place, margins.shape[1])
        signs, margins, second = (each[[row] * 5] for each in (evidence.signs, margins, second))
        signs[1, rank, :NAME] = second[1, rank, :2] = 0
        margins[2, rank] = min(margins[2, rank], -1)
        signs[3, rank, NAME] = second[4, rank, 2:3] = 0
        logits = _logits(state, _features(signs, margins, second)).reshape(5, -1)[:, rank]
        falls = (logits[0] - logits[1:]).clip(0) + np.array([1e-9, 0, 0, 0])
        names = ["votes", "svm", "name", *([self.partner.role] if self.partner else [])]
        return dict(zip(names, (falls / falls.sum()).tolist(), strict=False))

    @classmethod
    def why_unsupported(cls, profile: DataProfile) -> str | None:
        fewest = _FEWEST_TEXTS if profile.has_text else _FEWEST_SPARSE_ROWS
        if profile.is_wide and profile.has_words and profile.n_rows >= fewest:
            return None
        return "The wide space has it, for many rows of text or other sparse features."


def _evidence(
    shortlist: Evidence,
    margins: np.ndarray,
    second_votes: np.ndarray,
    partner: Scores | None = None,
) -> tuple[Evidence, np.ndarray, np.ndarray]:
    further = [np.sqrt(second_votes)]
    if partner is not None:
        partner_scores = np.take_along_axis(partner.matrix, shortlist.labels, axis=1).astype(
            np.float32
        )
        further += [
            partner_scores,
            np.broadcast_to(partner_scores.max(axis=1, keepdims=True), partner_scores.shape),
        ]
    return shortlist, margins, np.dstack(further)


def _logits(state: State, features: np.ndarray) -> np.ndarray:
    units = np.maximum(features @ state["hidden"] + state["offsets"], 0)
    return units @ state["output"] + state["offset"]


def _features(signs: np.ndarray, margins: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Build the network's input: each label's evidence, beside the best evidence of its row."""
    votes, nearest, name = np.sqrt(signs[..., VOTES]), signs[..., NEAREST], signs[..., NAME]
    evidence = [margins, nearest, name, votes[..., -1]]
    best = [np.broadcast_to(each.max(axis=1, keepdims=True), margins.shape) for each in evidence]
    features = np.dstack([votes[..., :-1], *evidence, *best, np.log1p(signs[..., USES]), second])
    return features.reshape(-1, features.shape[-1])
