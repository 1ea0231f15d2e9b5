"""The two spaces in which ML-kNN is searched, and how users narrow them."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mlknn_mlflow.data import Dataset
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.estimators.base import check_choice
from mlknn_mlflow.estimators.encoding import Encoded, Encoder
from mlknn_mlflow.estimators.inputs import as_rows, read_table
from mlknn_mlflow.estimators.postprocessors import POSTPROCESSORS
from mlknn_mlflow.estimators.ridge import RIDGES
from mlknn_mlflow.estimators.space import FEATURE_WEIGHTS, SCALINGS
from mlknn_mlflow.estimators.votes import VOTE_WEIGHTS
from mlknn_mlflow.neighbors import DISTANCES
from mlknn_mlflow.tuning.space import Axis, Point, SearchSpace

CLASSIC: Point = {"k": 10, "distance": "euclidean", "postprocessor": "bayes"}
MAX_K = 100
_KERNEL_ROWS = 6_000  # its fit takes cubic time, and a search makes dozens
_CHOICES: dict[str, Collection[str]] = {
    "distance": DISTANCES,
    "postprocessor": POSTPROCESSORS,
    "scaling": SCALINGS,
    "feature_weights": FEATURE_WEIGHTS,
    "vote_weights": VOTE_WEIGHTS,
    "ridge": RIDGES,
}


def paper_space(data: Dataset, objective: str) -> SearchSpace:
    return SearchSpace(
        [
            Axis("k", range(1, MAX_K + 1)),
            Axis("distance", tuple(DISTANCES)),
            Axis("postprocessor", tuple(POSTPROCESSORS)),
        ]
    )


def wide_space(data: Dataset, objective: str) -> SearchSpace:
    encoded = Encoder.fit(read_table(as_rows(data.X), data.schema, "tune"), data.schema)[1]
    has_sparse = encoded.counts is not None or encoded.tokens is not None
    ridges = ["kernel"] if len(data.Y) <= _KERNEL_ROWS else []
    if has_sparse or not ridges:
        ridges.append("linear")
    axes = [
        *paper_space(data, objective).axes,
        Axis("scaling", useful_scalings(encoded)),
        Axis("feature_weights", tuple(FEATURE_WEIGHTS)),
        Axis("vote_weights", tuple(VOTE_WEIGHTS)),
        Axis("blend", (0.0, 0.25, 0.5, 0.7, 0.8, 0.9)),
        Axis("ridge", ridges, when=lambda point: point["blend"] > 0),
    ]
    good = {
        "k": 15,
        "distance": "cosine" if has_sparse else "manhattan",
        "vote_weights": "distance",
        "blend": 0.8,
    }
    starts = [
        good
        | {"scaling": scaling, "feature_weights": weights, "ridge": ridge, "postprocessor": "half"}
        for scaling in useful_scalings(encoded)
        for weights in ("covariance", "none")
        for ridge in ridges
    ]
    return SearchSpace(axes, starts, fixed={"cut_for": objective})


def useful_scalings(encoded: Encoded) -> tuple[str, ...]:
    """Leave out the scalings that would give the same rows as another."""
    counts = encoded.counts
    scalings = ["none"]
    if encoded.measures.shape[1]:
        scalings = ["quantile", "standard", "none"]
    elif counts is not None and (counts.data != 1).any():
        scalings = ["standard", "none"]
    return tuple(scalings) if counts is None else (*scalings, "tfidf")


SPACES: dict[str, Callable[[Dataset, str], SearchSpace]] = {
    "wide": wide_space,
    "paper": paper_space,
}


def read_choices(narrowing: Mapping[str, Any], largest_k: int) -> dict[str, Sequence[Any]]:
    """Read each axis's values from a value, a list, or text such as `a,b` and `5:20`."""
    choices = {
        name: _read_axis(name, given) for name, given in narrowing.items() if given is not None
    }
    ks = choices.get("k", range(1, MAX_K + 1))
    if ks[0] > largest_k:
        raise InputError(f"k can be at most {largest_k} with this few rows, so not {ks[0]}.")
    if isinstance(ks, range):
        return choices | {"k": range(ks[0], min(ks[-1], largest_k) + 1)}
    return choices | {"k": [k for k in ks if k <= largest_k]}


def _read_axis(name: str, given: Any) -> Sequence[Any]:
    if isinstance(given, str):
        span = re.fullmatch(r"\s*(\d+)\s*(?::|-|\.\.)\s*(\d+)\s*", given)
        given = range(int(span[1]), int(span[2]) + 1) if span else given.split(",")
    if name == "k" and isinstance(given, range) and given.step == 1 and given and given[0] > 0:
        return given
    words = list(dict.fromkeys(str(word).strip().lower() for word in np.atleast_1d(given)))
    if name == "k":
        if not words or not all(word.isdecimal() and int(word) > 0 for word in words):
            raise InputError("k takes whole numbers from 1, such as 10 or 5,10,20 or 5:30.")
        return sorted(set(map(int, words)))
    if name == "blend":
        shares = pd.to_numeric(pd.Series(words), errors="coerce").astype(float)
        if not words or not shares.between(0, 1).all():
            raise InputError("blend takes numbers from 0 to 1, such as 0 or 0.5,0.75.")
        return sorted(set(shares))
    if name in _CHOICES:
        for word in words or [""]:
            check_choice(name, word, _CHOICES[name])
    return words
