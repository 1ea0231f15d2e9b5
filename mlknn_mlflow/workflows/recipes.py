"""Loading a model by its URI, with the recipe by which it can be made again from another table."""

import logging
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import mlflow

from mlknn_mlflow.data import Dataset
from mlknn_mlflow.data.loading import given, read_dataset
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.flavor import FLAVOR_NAME
from mlknn_mlflow.flavor.model_folder import load_model
from mlknn_mlflow.model import MultiLabelClassifier
from mlknn_mlflow.model.classifier import objective_of
from mlknn_mlflow.tracking.plan import Plan
from mlknn_mlflow.tuning.settings import Settings

_logger = logging.getLogger(__name__)


def load_any(uri: str | os.PathLike[str]) -> Any:
    """Load a model of this flavor with its recipe, or a model of another flavor as a pyfunc."""
    info = mlflow.models.get_model_info(str(uri))
    if FLAVOR_NAME not in info.flavors:
        return mlflow.pyfunc.load_model(str(uri), suppress_warnings=True)
    model = load_model(uri)
    # Formats 1 and 2 stored the recipe only in the run.
    if getattr(model, "recipe_", {}) is None and info.run_id:
        model.recipe_ = Plan.recipe_in(info.run_id)
    return model


def is_ours(model: Any) -> bool:
    return not isinstance(model, mlflow.pyfunc.PyFuncModel)


class Recipe(NamedTuple):
    model: MultiLabelClassifier
    stored: Mapping[str, Any]
    """The stored recipe. It is empty for a model that `tune` did not make."""

    @classmethod
    def of(cls, model_uri: str | os.PathLike[str]) -> Self:
        model = load_any(model_uri)
        if not isinstance(model, MultiLabelClassifier):
            raise InputError(
                f"{model_uri} is a pipeline or of another flavor, so it has no recipe."
            )
        return cls(model, model.recipe_ or {})

    def read(self, data: Any, options: Mapping[str, Any]) -> Dataset:
        """Read a table like the model's training table, except where `options` say otherwise.

        `ignore` and `kinds` are not applied again, because the schema holds their result. The
        encoding is detected again, because it may differ between exports.
        """
        like, options = self.model.schema_, given(options)
        passed_over = {"encoding", *(("ignore", "kinds") if like.named else ())}
        reading = self.stored.get("reading", {})
        earlier = {name: value for name, value in reading.items() if name not in passed_over}
        test = earlier.pop("test", None)
        if test and not options.keys() & {"test", "test_size"}:
            if Path(test).exists():
                earlier["test"] = test
            else:
                _logger.warning("The model's test file %s is gone, so rows are held out.", test)
        if "labels" in options:
            like = replace(like, tag_columns=(), label_names=())
        return read_dataset(data, earlier | options, like)

    def settings(self) -> Settings:
        point = self.stored.get("params") or self._parameters()
        folds = self.stored.get("folds")
        return Settings(
            trials=1,
            objective=objective_of(self.model, "micro_f1"),
            learners=self.model.learner,
            point=point,
            dates=point.get("dates", "all"),
            min_precision=point.get("min_precision"),
            # A stored model holds only the name of a splitter, so the default folds replace it.
            folds=folds if isinstance(folds, int) else Settings.folds,
            seed=self.stored.get("seed", Settings.seed),
        )

    def _parameters(self) -> dict[str, Any]:
        params = self.model.get_params(deep=False)
        if not all(isinstance(value, str | int | float | None) for value in params.values()):
            raise InputError(
                "This model has an estimator of your own in it, and `tune` did not make it."
            )
        return params
