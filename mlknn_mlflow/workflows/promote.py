"""`promote`, and the rule by which a new version becomes the champion automatically."""

import shlex
from typing import Any, Literal, NamedTuple

from mlflow import MlflowClient

from mlknn_mlflow.data import Dataset
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.metrics.intervals import Comparison
from mlknn_mlflow.model import MultiLabelClassifier
from mlknn_mlflow.model.classifier import objective_of
from mlknn_mlflow.tracking import registry
from mlknn_mlflow.tracking.registry import CHALLENGER, CHAMPION, PREVIOUS, Registration
from mlknn_mlflow.tracking.store import connect, one_at_a_time, without_passwords
from mlknn_mlflow.workflows.compare import compare_models
from mlknn_mlflow.workflows.known_rows import TableRows
from mlknn_mlflow.workflows.recipes import is_ours, load_any
from mlknn_mlflow.workflows.table_checks import TableChecks

Rule = Literal["if better", "unless worse", "never", "always"]


def promote(model_uri: str) -> Registration:
    """Make a registered version the champion. The one that it displaces becomes `@previous`.

    Parameters
    ----------
    model_uri : str
        Such as `models:/mlknn-photos/3`, or `models:/mlknn-photos@previous` to roll back.

    Returns
    -------
    Registration
        The model's name and version, its alias, and what became of the old champion.

    Raises
    ------
    InputError
        If the version does not load. No alias is then moved.
    """
    client = connect()
    name, version = registry.version_at(client, model_uri)
    try:
        _load_version(name, version)
    except InputError as error:
        champion = registry.version_with(client, name, CHAMPION)
        stays = f"Version {champion} stays @champion." if champion else "No alias was moved."
        raise InputError(f"{error}\nSo it was not promoted. {stays}") from None
    with one_at_a_time():
        displaced = registry.set_champion(client, name, version)
    reason = _way_back(name, displaced) if displaced else "It displaced no other."
    return Registration(name, version, CHAMPION, reason)


class Challenge(NamedTuple):
    champion: str | None
    """The version number of the champion."""
    comparison: Comparison
    problems: list[str]
    """Why the model should not replace the champion by itself, whatever the comparison says."""

    @property
    def finding(self) -> str:
        if self.champion is None:
            return "There was no champion yet."
        compared = f"{self.comparison.finding} the champion, version {self.champion}"
        compared += f": {self.comparison.reason.rstrip('.')}."
        if not self.problems:
            return f"It {compared}"
        return " ".join(
            [
                *self.problems,
                f"The comparison may therefore mislead. It says that the new model {compared}",
            ]
        )

    def is_won(self, rule: Rule) -> bool:
        if rule in ("never", "always"):
            return rule == "always"
        is_enough = (
            self.comparison.outcome != "worse"
            if rule == "unless worse"
            else self.comparison.outcome == "better"
        )
        return self.champion is None or (is_enough and not self.problems)


def challenge(
    client: MlflowClient, name: str, model: MultiLabelClassifier, data: Dataset, objective: str
) -> Challenge:
    version = registry.version_with(client, name, CHAMPION)
    if version is None:
        return Challenge(None, Comparison("none", objective, reason="there is no champion"), [])
    try:
        champion = _load_version(name, version)
    except InputError as error:
        problem = f"The table cannot be checked against the champion. {error}"
        if previous := registry.version_with(client, name, PREVIOUS):
            problem += f" If that lasts, go back with: {_command(name, previous)}"
        return Challenge(
            version, Comparison("none", objective, reason="it does not load"), [problem]
        )
    table = TableRows.of(data)
    comparison = compare_models(model, champion, table, objective_of(champion, objective))
    return Challenge(version, comparison, _problems(champion, model, data, table))


def assign_alias(
    client: MlflowClient,
    name: str,
    version: str,
    model: MultiLabelClassifier,
    data: Dataset,
    objective: str,
    rule: Rule,
) -> tuple[Registration, Challenge]:
    with one_at_a_time():
        if registry.version_with(client, name, CHAMPION) == version:  # a resumed, finished search
            same = Challenge(
                version, Comparison("none", objective, reason="it is the champion"), []
            )
            return Registration(name, version, CHAMPION, "It was so already."), same
        result = challenge(client, name, model, data, objective)
        # Another machine may have moved the alias in the meantime.
        while registry.version_with(client, name, CHAMPION) != result.champion:
            result = challenge(client, name, model, data, objective)
        if wins := result.is_won(rule):
            registry.set_champion(client, name, version)
        else:
            client.set_registered_model_alias(name, CHALLENGER, version)
    reason = result.finding
    if rule in ("never", "always"):
        reason += f" Promotion was set to {rule}."
    elif wins and result.champion and result.comparison.outcome != "better":
        reason += " A retrained model is promoted unless it is worse."
    if result.champion and wins:
        reason += f" {_way_back(name, result.champion)}"
    elif result.problems:
        reason += f" Version {result.champion} stays @champion."
    return Registration(name, version, CHAMPION if wins else CHALLENGER, reason), result


def _load_version(name: str, version: str) -> Any:
    try:
        return load_any(f"models:/{name}/{version}")
    except Exception as error:  # An artifact store, or another flavor's code, can fail in any way.
        cause = without_passwords(str(error) or type(error).__name__).rstrip(".")
        raise InputError(f"Version {version} of {name} does not load: {cause}.") from error


def _problems(
    champion: Any, model: MultiLabelClassifier, data: Dataset, table: TableRows
) -> list[str]:
    if not is_ours(champion):
        return ["The table cannot be checked against the champion, which is of another flavor."]
    try:
        problems = TableChecks(champion, model, data, table).problems()
    except InputError as error:
        problems = [f"The table cannot be checked against the champion. {error.for_logs}"]
    # Such a champion is judged by its recall, which any model with a lower threshold would beat.
    kept, target = (
        getattr(each, "params_", {}).get("min_precision") or 0 for each in (champion, model)
    )
    if target < kept:
        problems.append(f"It does not keep to the champion's precision of {kept:g}.")
    return problems


def _way_back(name: str, version: str) -> str:
    return f"Version {version} is now @previous. To go back: {_command(name, version)}"


def _command(name: str, version: str) -> str:
    return shlex.join(["mlknn", "promote", f"models:/{name}/{version}"])
