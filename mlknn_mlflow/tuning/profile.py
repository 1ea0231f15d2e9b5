"""What kinds of features the training rows have, which decides what is worth searching."""

from functools import cached_property

from mlknn_mlflow.data import Dataset
from mlknn_mlflow.features.encoding import Encoded, Encoder
from mlknn_mlflow.schema.rows import convert_rows


class Profile:
    def __init__(self, data: Dataset) -> None:
        self.data = data

    @cached_property
    def encoded(self) -> Encoded:
        schema = self.data.schema
        return Encoder.fit(convert_rows(self.data.X, schema), schema)[1]

    @property
    def has_sparse(self) -> bool:
        return self.encoded.counts is not None or self.encoded.tokens is not None

    @property
    def scalings(self) -> tuple[str, ...]:
        """Without those that would give the same rows as another."""
        counts = self.encoded.counts
        scalings = ["none"]
        if self.encoded.measures.shape[1]:
            scalings = ["quantile", "standard", "none"]
        elif counts is not None and (counts.data != 1).any():
            scalings = ["standard", "none"]
        return tuple(scalings) if counts is None else (*scalings, "tfidf")
