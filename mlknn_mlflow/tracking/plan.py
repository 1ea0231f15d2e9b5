"""The plan of a search, which is stored with its run so that the search can be resumed."""

import json
import shlex
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from mlknn_mlflow.data import Dataset
from mlknn_mlflow.errors import InputError, check_choice
from mlknn_mlflow.readers.options import user_path
from mlknn_mlflow.tracking.datasets import data_identity
from mlknn_mlflow.tuning.settings import Settings

PLAN_TAG = "mlknn.search"
EXTENDS_TAG = "mlknn.extends"
_PLAN_FORMAT = 2
_LONGEST_TAG = 5_000  # MLflow truncates a longer tag value.
IN_MEMORY = ("DataFrame", "array")
"""These sources cannot be read again when a search is resumed."""
PROMOTIONS = ("auto", "never", "always")


class Plan(NamedTuple):
    settings: dict[str, Any]
    model_name: str
    data: dict[str, str]
    """The digests of the parts of the data."""
    loading: Mapping[str, Any]
    """The options with which the data was read."""
    allow_explain: bool = False
    promote: Any = "auto"
    register: bool = True
    format: int = _PLAN_FORMAT
    column_signature: bool = False

    @classmethod
    def new(
        cls,
        settings: Settings,
        data: Dataset,
        model_name: str,
        allow_explain: bool,
        promote: str,
        register: bool,
    ) -> Plan:
        check_choice("value for --promote", promote, PROMOTIONS)
        digests = data_identity(data)
        return cls(
            settings.flat(), model_name, digests, data.options, allow_explain, promote, register
        )

    def as_tags(self) -> dict[str, str]:
        text = json.dumps(self._asdict(), default=str)
        starts = range(0, len(text), _LONGEST_TAG)
        return {_key(part): text[at : at + _LONGEST_TAG] for part, at in enumerate(starts)}

    @classmethod
    def of(cls, client: MlflowClient, run_id: str) -> Plan:
        tags = client.get_run(run_id).data.tags
        if PLAN_TAG not in tags:
            raise InputError(f"Run {run_id} is not the parent run of a search.")
        text = "".join(tags.get(_key(part), "") for part in range(len(tags)))
        try:
            # Parts of an earlier and longer plan may follow the JSON.
            fields, _ = json.JSONDecoder().raw_decode(text)
        except ValueError:
            raise InputError(
                f"The settings of run {run_id} were not stored whole. Start a new search."
            ) from None
        if fields["format"] > _PLAN_FORMAT:
            raise InputError(f"A newer release started run {run_id}. Upgrade mlknn-mlflow.")
        if fields["format"] == 1:
            fields["settings"]["dates"] = "all"
        # A setting that did not exist when the search was stored gets its default.
        return cls(**fields | {"settings": Settings.from_flat(fields["settings"]).flat()})

    def recipe(self) -> dict[str, Any]:
        """Return what is needed to retrain a model, besides its parameters."""
        reading = dict(self.loading)
        test = reading.pop("test", None)
        if isinstance(test, str):  # A nightly job may well start in another folder.
            reading["test"] = str(user_path(test).absolute())
        return {name: self.settings[name] for name in ("objective", "folds", "seed")} | {
            "model_name": self.model_name,
            "allow_explain": self.allow_explain,
            "column_signature": self.column_signature,
            "reading": {"seed": self.settings["seed"], **reading},
        }

    @classmethod
    def recipe_in(cls, run_id: str) -> dict[str, Any] | None:
        with suppress(MlflowException, ValueError):
            return cls.of(MlflowClient(), run_id).recipe()
        return None

    def require_same(self, other: Plan, sources: tuple[str | None, str]) -> None:
        """Refuse to resume if anything has changed that affects a trial's score."""
        before, now = self.settings, other.settings
        changes = [
            f"{name} was {before.get(name, 'not narrowed')}, not {now[name]}"
            for name in now
            if name != "trials" and now[name] != before.get(name)
        ]
        if parts := [part for part in self.data if self.data[part] != other.data[part]]:
            if sources[0] not in (None, sources[1]):
                changes.append("the data was {}, not {}".format(*sources))
            changes = changes or [f"the {part} differ" for part in parts]
        if changes:
            raise InputError(
                f"This search cannot be resumed: {'; '.join(changes)}. "
                "Give it what it started with, or start a new search."
            )


def search_of(client: MlflowClient, run_id: str) -> str:
    """Return the parent run of a search, given its id or the id of a later winner's run."""
    return client.get_run(run_id).data.tags.get(EXTENDS_TAG, run_id)


def source_of(client: MlflowClient, run_id: str) -> str | None:
    """Give the file or the named set that a search read, or else `DataFrame` or `array`.

    The run's dataset input cannot tell. MLflow reuses the dataset of an earlier run that had the
    same content, together with that run's path.
    """
    run = client.get_run(run_id).data
    source = run.params.get("data")
    if source and run.tags.get("mlflow.source.type") == "PROJECT":
        return shlex.split(source)[0]  # `mlflow run` has logged it with a shell's quotes.
    return source


def _key(part: int) -> str:
    return f"{PLAN_TAG}.{part}" if part else PLAN_TAG
