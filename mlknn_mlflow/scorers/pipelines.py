"""Find out which step of a user's pipeline receives the rows, and in which form."""

from typing import Any

from sklearn.base import is_classifier
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer
from sklearn.pipeline import Pipeline


def working_steps(pipeline: Pipeline) -> list[Any]:
    return [step for _, step in pipeline.steps if step not in (None, "passthrough")]


def first_step(estimator: Any) -> Any:
    """Return the first step, also inside a wrapper such as OneVsRestClassifier."""
    if isinstance(estimator, Pipeline):
        return first_step(working_steps(estimator)[0])
    inner = getattr(estimator, "estimator", None)
    is_wrapper = isinstance(inner, Pipeline) and is_classifier(estimator)
    return first_step(inner) if is_wrapper else estimator


def reads_texts(estimator: Any) -> bool:
    return isinstance(first_step(estimator), CountVectorizer | HashingVectorizer)
