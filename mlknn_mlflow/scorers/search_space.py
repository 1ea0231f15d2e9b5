"""The configurations that a search may try for one learner, given a profile of the data."""

from bisect import bisect_right
from collections.abc import Callable, Collection, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from mlknn_mlflow.errors import InputError
from mlknn_mlflow.features.space import FEATURE_WEIGHTS

Params = dict[str, Any]
_MOST_DENSE_LABELS = 5_000
_MOST_DENSE_CELLS = 200_000_000


def are_few_labels(n_rows: int, n_labels: int) -> bool:
    """Tell whether dense matrices of rows × labels and of labels × labels are small enough."""
    return n_labels <= _MOST_DENSE_LABELS and (n_rows + n_labels) * n_labels <= _MOST_DENSE_CELLS


class Axis(NamedTuple):
    name: str
    values: Sequence[Any]
    """The values to try. A `range` is searched on a log scale, and anything else as choices."""
    when: Callable[[Params], bool] = lambda params: True
    """A function that tells from the values of all axes whether this axis has any effect."""

    def closest(self, value: Any) -> Any:
        if value in self.values:
            return value
        if isinstance(value, int | float):
            return min(self.values, key=lambda allowed: abs(allowed - value))
        return self.values[0]


class DataProfile(NamedTuple):
    n_rows: int
    n_labels: int
    has_sparse: bool
    scalings: Sequence[str]
    """The scalings to try, without those that would give the same rows as another."""
    is_wide: bool
    """Whether the search goes beyond the parameters of the published method."""
    has_text: bool = False
    has_measures: bool = True
    n_plain_columns: int = 0
    """The number of columns of numbers, booleans, categories and dates."""
    is_mixed: bool = False
    """Whether those columns are of several kinds, or have missing values."""
    narrowed_axes: Collection[str] = ()
    """The axes for which the user has given values."""

    @property
    def has_words(self) -> bool:
        """Tell whether there is text, or only sparse features such as word counts."""
        return self.has_text or (self.has_sparse and not self.has_measures)

    @property
    def has_few_labels(self) -> bool:
        return are_few_labels(self.n_rows, self.n_labels)

    @property
    def why_labels_are_too_many(self) -> str | None:
        """The reason to skip a method that needs a dense matrix of rows × labels, if any."""
        if self.has_few_labels:
            return None
        return f"{self.n_rows:,} rows × {self.n_labels:,} labels are too many for it."

    @property
    def feature_weights(self) -> Sequence[str]:
        return tuple(FEATURE_WEIGHTS) if self.has_few_labels else ("none",)

    @property
    def feature_axes(self) -> list[Axis]:
        axes = [Axis("scaling", self.scalings), Axis("feature_weights", self.feature_weights)]
        return axes if self.is_wide else []


@dataclass(frozen=True)
class SearchSpace:
    axes: Sequence[Axis]
    starts: Sequence[Params] = ()
    """Good configurations to try first."""
    fixed: Params = field(default_factory=dict)
    baseline: Params = field(default_factory=dict)
    """The very first configuration. The learner's defaults apply to the axes that it leaves out."""
    note: str | None = None
    """A sentence on what was left out of the space because of the data's size."""
    follow_ups: Sequence[Params] = ()
    """Costly changes to try after the starts. Each is applied to the best configuration so far."""
    settled: Sequence[str] = ()
    """The axes that afterwards keep their best values, so that the remaining trials are cheap."""

    def closest(self, wanted: Params) -> Params:
        """Take the closest value on each axis, and keep only the axes that have an effect."""
        chosen = {axis.name: axis.closest(wanted.get(axis.name)) for axis in self.axes}
        kept = {axis.name: chosen[axis.name] for axis in self.axes if axis.when(chosen)}
        return kept | self.fixed

    def around(self, centre: Params) -> Iterator[Params]:
        """Yield every configuration, nearest to `centre` first, starting on the first axis."""

        def extend(depth: int) -> Iterator[Params]:
            if depth == len(self.axes):
                yield {}
                return
            axis = self.axes[depth]
            middle = axis.values.index(axis.closest(centre.get(axis.name)))
            places = sorted(range(len(axis.values)), key=lambda place: abs(place - middle))
            for rest in extend(depth + 1):
                for place in places:
                    yield {axis.name: axis.values[place], **rest}

        return map(self.closest, extend(0))

    def largest(self, name: str) -> int:
        """Give the largest value on an ascending axis, or 0 if there is no such axis."""
        return next((axis.values[-1] for axis in self.axes if axis.name == name), 0)

    def settled_at(self, params: Params) -> SearchSpace:
        settled_axes = (axis for axis in self.axes if axis.name in self.settled)
        return self.narrowed(
            {axis.name: [axis.closest(params.get(axis.name))] for axis in settled_axes}
        )

    def with_fixed(self, **values: Any) -> SearchSpace:
        return replace(
            self, fixed=self.fixed | values, baseline=self.baseline and self.baseline | values
        )

    def narrowed(self, choices: Mapping[str, Sequence[Any]]) -> SearchSpace:
        """Keep only the given values on the named axes."""
        axes = [axis._replace(values=choices.get(axis.name, axis.values)) for axis in self.axes]
        space = self._with_axes(axes, changed=choices)
        if all(len(axis.values) == 1 for axis in axes if axis.name in space.closest({})):
            return replace(space, baseline={})  # The user asked for exactly one configuration.
        # A baseline that differs from the published method gets a tuned threshold like any other
        # trial.
        is_moved = space.baseline != self.baseline
        return replace(space, baseline=space.baseline | self.fixed) if is_moved else space

    def capped(self, name: str, most: int) -> SearchSpace:
        """Drop the values of an ascending axis for which there are too few rows."""
        axes = list(self.axes)
        for place, axis in enumerate(axes):
            if axis.name == name:
                if axis.values[0] > most:
                    raise InputError(f"{name} can be at most {most} with this few rows.")
                axes[place] = axis._replace(values=axis.values[: bisect_right(axis.values, most)])
        return self._with_axes(axes, changed=())

    def _with_axes(self, axes: Sequence[Axis], changed: Container[str]) -> SearchSpace:
        """Replace the axes, and change the baseline only as far as the new axes require."""
        space = replace(self, axes=axes)
        closest = space.closest(self.baseline) if self.baseline else {}
        kept = {name: closest[name] for name in closest if name in self.baseline or name in changed}
        return replace(space, baseline=kept)
