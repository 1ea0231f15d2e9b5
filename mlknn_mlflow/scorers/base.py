"""The one protocol of all scorers."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from scipy import sparse

from mlknn_mlflow.metrics import Scores
from mlknn_mlflow.neighbors.groups import Groups, parts_of
from mlknn_mlflow.schema.rows import Matrix, take_rows
from mlknn_mlflow.scorers.axes import Axis, Point, Profile, SearchSpace
from mlknn_mlflow.scorers.parameters import check_parameters, domains

State = dict[str, Any]
"""What a scorer has learned. It is stored with the model, but for keys that start with `_`."""
View = Literal["points", "cells", "columns"]
"""Rows as encoded and scaled features; as plain numbers with gaps; or as the table's columns."""


@dataclass(frozen=True, eq=False)
class Training:
    """The training rows, in the form that a scorer `reads`, with their labels."""

    rows: Matrix
    labels: sparse.csr_array
    groups: Groups = None
    sample: np.ndarray | None = None
    """The rows to score out of sample; None for all."""
    names: sparse.csr_matrix | None = None
    """The labels' names, encoded like rows, if there is text and a scorer `reads_text`."""
    n_categories: int = 0
    """How many of the first columns number categories, for a scorer that `reads` cells."""

    @property
    def n_labels(self) -> int:
        return self.labels.shape[1]

    @property
    def Y(self) -> np.ndarray:
        """For scorers that cannot do without a dense matrix."""
        return self.labels.toarray()

    @cached_property
    def sample_labels(self) -> sparse.csr_array:
        return self.sampled(self.labels)

    @cached_property
    def _outside_largest_group(self) -> int:
        largest = 1 if self.groups is None else np.bincount(self.groups).max()
        return int(self.labels.shape[0] - largest)

    def voters(self, k: int) -> int:
        """Give k, or less if some row has fewer rows outside its own group."""
        return min(int(k), self._outside_largest_group)

    def parts(self, n_parts: int) -> np.ndarray:
        """Each row's part. Every part gets whole groups, and rows of each set of labels."""
        order = np.lexsort(self.Y.T)
        groups = None if self.groups is None else self.groups[order]
        part_of = np.empty(len(order), np.intp)
        part_of[order] = parts_of(groups, len(order), n_parts)
        return part_of

    def sampled(self, by_row: Any) -> Any:
        return by_row if self.sample is None else by_row[self.sample]


def require_fitting(is_sound: bool, part: str) -> None:
    """For the checks on a stored model."""
    if not is_sound:
        raise ValueError(f"its {part} and its other parts do not fit each other")


class Cost(NamedTuple):
    """What a scorer takes whose time grows faster than the rows."""

    what: str
    seconds_per_row: float
    """To score one new row, on one thread."""
    own_share: float
    """A training row's out-of-sample score costs this share of that."""
    remedy: str


@dataclass(frozen=True)
class Scorer:
    """Its fields are its parameters; what it learns is handed around as `State`.

    A scorer may build on others, its `inputs`. `fit` and `out_of_sample` then also get their
    out-of-sample scores, and `score` their scores for the new rows. A new scorer needs `fit` and
    `score`, and a line in `registry`.
    """

    role: ClassVar[str] = "learner"
    """The name under which its state is stored; no two scorers of a model have the same."""
    tasks: ClassVar[Collection[str]] = ("multi-label", "multi-class", "binary")
    reads: ClassVar[View] = "points"
    is_costly: ClassVar[bool] = True
    """Whether a search keeps its results for the other trials."""
    keeps_rows: ClassVar[bool] = False
    """Whether a stored model must hold the training rows for it."""
    needs_all_labels: ClassVar[bool] = True
    """Whether it works on dense matrices of rows × labels."""
    reads_text: ClassVar[bool] = False
    """Whether it gets the character n-grams of short texts, and the names of the labels."""
    can_be_chunked: ClassVar[bool] = False
    """Whether a cluster may score chunks of the rows apart. It then needs `join`, and no inputs."""

    def __post_init__(self) -> None:
        check_parameters(self)

    @property
    def inputs(self) -> tuple["Scorer", ...]:
        return ()

    def fit(self, training: Training, *inputs: Any) -> State:
        """Learn from the rows: arrays, JSON values or scikit-learn estimators, by name."""
        return {}

    def score(self, state: State, rows: Matrix, *inputs: Any) -> Any:
        """Give new rows their `Scores`; or, if it is only an input, what its user expects."""
        raise NotImplementedError

    def out_of_sample(self, state: State, training: Training, *inputs: Any) -> Any:
        """Score the training sample like new rows: by default, each half by a fit on the other."""
        if inputs:  # they are out of sample already
            return self.score(state, None, *inputs)
        half, scores = training.parts(2), np.empty(training.labels.shape)
        for own in (0, 1):
            train, held = np.flatnonzero(half != own), np.flatnonzero(half == own)
            other = self.fit(Training(take_rows(training.rows, train), training.labels[train]))
            scores[held] = self.score(other, take_rows(training.rows, held)).matrix
        return Scores.of(training.sampled(scores))

    def restore(self, stored: State, training: Training) -> State:
        """Check what was stored, and add what was not. `training` is None unless rows are kept."""
        return stored

    def requirements(self, state: State) -> list[str]:
        """What must be installed to serve it, beyond what every model needs."""
        return []

    def diagnostics(self, state: State) -> dict[str, float]:
        """Figures to log with the winner."""
        return {}

    def shares(
        self, states: dict[str, State], results: dict[str, Any], place: int
    ) -> dict[str, float]:
        """What made one candidate's score, adding up to 1. Both dicts are by role."""
        if self.inputs and isinstance(results[self.inputs[0].role], Scores):
            return self.inputs[0].shares(states, results, place)
        return {self.role: 1.0}

    def with_inputs(self) -> list["Scorer"]:
        """List all that it builds on, each once and after its own inputs, and then itself."""
        earlier = (each for scorer in self.inputs for each in scorer.with_inputs())
        return [*dict.fromkeys(earlier), self]

    @property
    def largest_sample(self) -> int | None:
        """How many training rows to score out of sample at most."""
        return min(filter(None, (scorer.largest_sample for scorer in self.inputs)), default=None)

    def join(self, parts: Sequence[Any]) -> Any:
        """Put the scores of successive chunks of rows together."""
        raise NotImplementedError

    # What a search asks.

    @classmethod
    def axes(cls, profile: Profile) -> Sequence[Axis]:
        return ()

    @classmethod
    def starts(cls, profile: Profile) -> Sequence[Point]:
        """Good points on those axes, to try first."""
        return ()

    @classmethod
    def space(cls, profile: Profile) -> SearchSpace:
        return SearchSpace([*cls.axes(profile), *profile.feature_axes], cls.starts(profile))

    @classmethod
    def why_unsupported(cls, profile: Profile) -> str | None:
        """Why it cannot cope with this data, if so."""
        if cls.needs_all_labels and not profile.has_few_labels:
            return f"{profile.n_rows:,} rows × {profile.n_labels:,} labels are too many for it."
        return None

    @classmethod
    def title(cls, point: Point) -> str:
        """A few words that tell its trials apart."""
        own = {name: point[name] for name in ("learner", *domains(cls)) if name in point}
        words = [value for value in own.values() if isinstance(value, str)]
        return " ".join(
            words + [f"{name}={value}" for name, value in own.items() if value not in words]
        )

    def shared_within(self, space: SearchSpace) -> Self:
        """The same scorer, set up so that other points of this space can reuse its inputs."""
        return self

    def cost(self, rows: Matrix) -> Cost | None:
        return next(filter(None, (scorer.cost(rows) for scorer in self.inputs)), None)
