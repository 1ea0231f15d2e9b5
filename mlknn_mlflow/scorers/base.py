"""The two protocols: a scorer computes something for rows, and a learner chains scorers."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np
from scipy import sparse

from mlknn_mlflow.metrics import Scores
from mlknn_mlflow.neighbors.groups import Groups, parts_of
from mlknn_mlflow.schema.rows import Matrix, take_rows
from mlknn_mlflow.scorers.parameters import check_parameters
from mlknn_mlflow.scorers.search_space import DataProfile, SearchSpace

State = dict[str, Any]
"""What a scorer has learned. It is stored with the model, except for keys that start with `_`."""
View = Literal["features", "cells", "columns"]
"""The form in which a scorer gets the rows.

They are encoded and scaled features, plain numbers with missing values, or the table's columns.
"""


@dataclass(frozen=True, eq=False)
class Training:
    """The training rows in the form that a scorer `reads`, with their labels."""

    rows: Matrix
    labels: sparse.csr_array
    groups: Groups = None
    sample: np.ndarray | None = None
    """The rows to score out of sample, or None for all rows."""
    names: sparse.csr_matrix | None = None
    """The labels' names, encoded like rows. Only `learned` gets them, and only beside text."""
    n_categories: int = 0
    """The number of leading columns that hold category codes, for a scorer that `reads` cells."""

    @property
    def n_labels(self) -> int:
        return self.labels.shape[1]

    @property
    def Y(self) -> np.ndarray:
        """The labels as a dense matrix, for scorers that need one."""
        return self.labels.toarray()

    @cached_property
    def sample_labels(self) -> sparse.csr_array:
        return self.sampled(self.labels)

    @cached_property
    def _outside_largest_group(self) -> int:
        largest = 1 if self.groups is None else np.bincount(self.groups).max()
        return int(self.labels.shape[0] - largest)

    def voters(self, k: int) -> int:
        """Return k, or a smaller number if some row has fewer rows outside its group."""
        return min(int(k), self._outside_largest_group)

    def parts(self, n_parts: int) -> np.ndarray:
        """Assign each row to a part.

        Groups stay whole, and each label set is spread over the parts.
        """
        order = np.lexsort(self.Y.T)
        groups = None if self.groups is None else self.groups[order]
        part_of = np.empty(len(order), np.intp)
        part_of[order] = parts_of(groups, len(order), n_parts)
        return part_of

    def sampled(self, by_row: Any) -> Any:
        return by_row if self.sample is None else by_row[self.sample]


def require_consistent(is_consistent: bool, part: str) -> None:
    """Refuse a stored model in which one part contradicts the others."""
    if not is_consistent:
        raise ValueError(f"its {part} and its other parts do not fit each other")


@dataclass(frozen=True)
class Scorer[Output]:
    """One step of a model, such as the neighbours, their votes, a ridge or a post-processor.

    Its fields are its parameters. It never changes: what it learns is passed around as a `State`.
    A scorer may build on other scorers, its `inputs`. Their outputs are then further arguments:
    `fit` and `out_of_sample` get those for the training rows, and `score` those for the new rows.
    """

    role: ClassVar[str] = "learner"
    """The name under which its state is stored. No two scorers of one model have the same role."""
    reads: ClassVar[View] = "features"
    is_cached: ClassVar[bool] = False
    """Whether its results are expensive, and are the same for many trials of a search."""

    def __post_init__(self) -> None:
        check_parameters(self)

    @property
    def inputs(self) -> tuple[Scorer[object], ...]:
        return ()

    def fit(self, training: Training, /, *inputs: Any, **_: Any) -> State:
        """Learn from the rows. The state may hold arrays, JSON values and estimators."""
        return {}

    def score(self, state: State, rows: Matrix, /, *inputs: Any, **_: Any) -> Output:
        """Compute the output for new rows."""
        raise NotImplementedError

    def out_of_sample(self, state: State, training: Training, /, *inputs: Any, **_: Any) -> Output:
        """Compute the output for the training sample, without using a row's labels or group.

        This default suits a scorer that reads only its inputs, which are out of sample already.
        """
        return self.score(state, training.rows, *inputs)

    def restore(self, stored: State, training: Training) -> State:
        """Check a stored state, and rebuild the parts that were not stored."""
        return stored

    def requirements(self, state: State) -> list[str]:
        """List the packages that serving needs for this scorer, beyond those of every model."""
        return []


def chain_of(last: Scorer[object]) -> list[Scorer[object]]:
    """List a scorer and all that it builds on. Each comes once, and after its inputs."""
    earlier = (scorer for source in last.inputs for scorer in chain_of(source))
    return [*dict.fromkeys(earlier), last]


def run_chain(last: Scorer[object], step: Callable[..., object]) -> dict[str, Any]:
    """Call `step(scorer, *outputs of its inputs)` along a chain. Return the outputs by role."""
    outputs: dict[str, Any] = {}
    for scorer in chain_of(last):
        outputs[scorer.role] = step(scorer, *(outputs[source.role] for source in scorer.inputs))
    return outputs


@dataclass(frozen=True)
class Learner:
    """A method that users choose by name. Its fields are the parameters that a search may vary."""

    tasks: ClassVar[Collection[str]] = ("multi-label", "multi-class", "binary")

    def __post_init__(self) -> None:
        check_parameters(self)

    def scorer(self, neighbor_depth: int = 0) -> Scorer[Scores]:
        """Build the last scorer of the chain, which finds at least `neighbor_depth` neighbours."""
        raise NotImplementedError

    @classmethod
    def space(cls, profile: DataProfile) -> SearchSpace:
        """Declare the configurations that a search tries on such data."""
        return SearchSpace(profile.feature_axes)

    @classmethod
    def why_unsupported(cls, profile: DataProfile) -> str | None:
        """Give the reason why this learner cannot handle such data, or None if it can."""
        return profile.why_labels_are_too_many


class SimpleLearner(Learner, Scorer[Scores]):
    """A learner that is one scorer. A new one needs `fit`, `score` and a name in `registry`."""

    def scorer(self, neighbor_depth: int = 0) -> Scorer[Scores]:
        return self

    def out_of_sample(self, state: State, training: Training) -> Scores:
        """Score each half of the training rows by a fit on the other half."""
        half_of, scores = training.parts(2), np.empty(training.labels.shape)
        for half in (0, 1):
            train, held = np.flatnonzero(half_of != half), np.flatnonzero(half_of == half)
            state = self.fit(Training(take_rows(training.rows, train), training.labels[train]))
            scores[held] = self.score(state, take_rows(training.rows, held)).matrix
        return Scores.of(training.sampled(scores))
