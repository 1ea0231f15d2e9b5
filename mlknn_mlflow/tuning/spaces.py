"""Decide which learners take part in a search, and which configurations each may try."""

from dataclasses import replace

import numpy as np

from mlknn_mlflow.data import Dataset
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.features.encoding import Encoded
from mlknn_mlflow.scorers.base import Learner
from mlknn_mlflow.scorers.parameters import domains
from mlknn_mlflow.scorers.registry import DEFAULT_LEARNER, LEARNERS
from mlknn_mlflow.scorers.search_space import DataProfile, Params, SearchSpace
from mlknn_mlflow.tuning.settings import Settings


def profile_of(data: Dataset, encoded: Encoded, settings: Settings) -> DataProfile:
    counts, scalings = encoded.counts, ["none"]
    if encoded.measures.shape[1]:
        scalings = ["quantile", "standard", "none"]
    elif counts is not None and (counts.data != 1).any():
        scalings = ["standard", "none"]
    if counts is not None:
        scalings.append("tfidf")
    has_sparse = counts is not None or encoded.tokens is not None
    kinds = [column.kind for column in data.schema.features]
    plain = [kind for kind in kinds if kind in ("number", "boolean", "category", "date")]
    return DataProfile(
        data.n_rows,
        data.n_labels,
        has_sparse,
        scalings,
        is_wide=settings.space == "wide",
        has_text="text" in kinds,
        has_measures=encoded.measures.size > 0 or "image" in kinds,
        n_plain_columns=len(plain),
        is_mixed=len(set(plain)) > 1
        or (isinstance(data.X, np.ndarray) and bool(np.isnan(data.X).any())),
        narrowed_axes=tuple(settings.narrowing),
    )


def unsupported_reasons(
    data: Dataset, profile: DataProfile, settings: Settings
) -> dict[str, str | None]:
    """Map each requested learner to the reason why it is skipped, if there is one."""
    task, asked = _task_of(data), settings.learners.ours
    names = [name for name in LEARNERS if name in asked or "all" in asked]
    for name in asked:
        if name != "all" and task not in LEARNERS[name].tasks:
            suited = ", ".join(name for name, each in LEARNERS.items() if task in each.tasks)
            raise InputError(f"{name} does not suit a {task} target. These do: {suited}.")
    found = {
        name: LEARNERS[name].why_unsupported(profile)
        for name in names
        if task in LEARNERS[name].tasks
    }
    settings.learners.require_custom()
    for name in settings.learners.custom:
        found[name] = Learner.why_unsupported(profile)
    if all(found.values()):
        raise InputError("\n".join(f"{name}: {why}" for name, why in found.items()))
    return found


def spaces_of(
    learners: list[str], profile: DataProfile, settings: Settings, dates: str, largest_k: int
) -> dict[str, SearchSpace]:
    spaces = {name: _space(name, profile, settings, dates) for name in learners}
    axes = dict.fromkeys(axis.name for space in spaces.values() for axis in space.axes)
    for name in settings.choices.keys() - axes.keys():
        raise InputError(f"This search has no axis {name!r}. It has: {', '.join(axes)}.")
    return {
        name: space.narrowed(settings.choices).capped("k", largest_k)
        for name, space in spaces.items()
    }


def _space(learner: str, profile: DataProfile, settings: Settings, dates: str) -> SearchSpace:
    named: Params = {} if learner == DEFAULT_LEARNER else {"learner": learner}
    fixed: Params = {} if dates == "all" else {"dates": dates}
    if settings.point:
        return SearchSpace([], fixed={**settings.point, **named, **fixed})
    custom_learner = settings.learners.custom.get(learner)
    if settings.search != "exact" and not custom_learner and "search" in domains(LEARNERS[learner]):
        fixed["search"] = settings.search
    if settings.cut_for:
        fixed["cut_for"] = settings.cut_for
    if settings.min_precision:
        fixed["min_precision"] = settings.min_precision
    # The baseline keeps its published threshold.
    tuned = {"cut_for": settings.objective} if profile.is_wide else {}
    return replace(
        (custom_learner or LEARNERS[learner]).space(profile), fixed=named | tuned
    ).with_fixed(**fixed)


def _task_of(data: Dataset) -> str:
    if not data.schema.multiclass:
        return "multi-label"
    return "binary" if data.n_labels == 2 else "multi-class"
