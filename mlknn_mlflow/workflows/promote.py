"""`promote`, and the rule by which a new version becomes the champion by itself."""

from contextlib import suppress
from typing import Literal, NamedTuple

import numpy as np
from mlflow import MlflowClient

from mlknn_mlflow.data import Dataset
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.metrics.comparison import Contest
from mlknn_mlflow.model import MultiLabelClassifier
from mlknn_mlflow.model.classifier import objective_of
from mlknn_mlflow.schema.matching import name_key
from mlknn_mlflow.tracking import registry
from mlknn_mlflow.tracking.registry import CHALLENGER, CHAMPION, Registration
from mlknn_mlflow.tracking.store import connect, one_at_a_time
from mlknn_mlflow.wording import listed
from mlknn_mlflow.workflows.contest import ContestRows, gone_rows, hold_contest
from mlknn_mlflow.workflows.models import load_any

Rule = Literal["if better", "unless worse", "never", "always"]
_MOST_LOST_LABELS = 0.3  # of their uses in the champion's training rows
_MOST_LOST_ROWS = 0.5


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
    """
    client = connect()
    name, version = registry.version_at(client, model_uri)
    with one_at_a_time():
        displaced = registry.set_champion(client, name, version)
    reason = f"Version {displaced} is now @previous." if displaced else "It displaced no other."
    return Registration(name, version, CHAMPION, reason)


class Challenge(NamedTuple):
    champion: str | None
    """Its version."""
    contest: Contest
    objection: str = ""
    """Why the model should not follow the champion by itself, whatever the contest says."""

    @property
    def finding(self) -> str:
        if self.champion is None:
            return "There was no champion yet."
        finding = f"It {self.contest.finding} the champion, version {self.champion}"
        return f"{finding}: {self.contest.reason.rstrip('.')}. {self.objection}".strip()

    def is_won(self, rule: Rule) -> bool:
        if rule in ("never", "always"):
            return rule == "always"
        is_enough = (
            self.contest.outcome != "worse"
            if rule == "unless worse"
            else self.contest.outcome == "better"
        )
        return self.champion is None or (is_enough and not self.objection)


def challenge(
    client: MlflowClient, name: str, model: MultiLabelClassifier, data: Dataset, objective: str
) -> Challenge:
    version = registry.champion_of(client, name)
    if version is None:
        return Challenge(None, Contest("none", objective, reason="there is no champion"))
    try:
        champion = load_any(f"models:/{name}/{version}")
    except Exception as error:  # another flavor's code can fail in any way
        return Challenge(version, Contest("none", objective, reason=f"it does not load ({error})"))
    table = ContestRows.of(data)
    contest = hold_contest(model, champion, table, objective_of(champion, objective))
    if not isinstance(champion, MultiLabelClassifier):
        return Challenge(version, contest)
    objection = _lost_labels(champion, model) or _lost_precision(champion, model)
    if contest.outcome == "none" and not objection:
        objection = _lost_rows(champion, table)
    return Challenge(version, contest, objection)


def assign_alias(
    client: MlflowClient,
    name: str,
    version: str,
    model: MultiLabelClassifier,
    data: Dataset,
    objective: str,
    rule: Rule,
) -> tuple[Registration, Contest]:
    with one_at_a_time():
        if registry.champion_of(client, name) == version:  # a finished search was resumed
            same = Contest("none", objective, reason="it is the champion")
            return Registration(name, version, CHAMPION, "It was so already."), same
        result = challenge(client, name, model, data, objective)
        while registry.champion_of(client, name) != result.champion:  # another machine was quicker
            result = challenge(client, name, model, data, objective)
        if wins := result.is_won(rule):
            registry.set_champion(client, name, version)
        else:
            client.set_registered_model_alias(name, CHALLENGER, version)
    reason = result.finding
    if rule in ("never", "always"):
        reason += f" Promotion was set to {rule}."
    elif wins and result.champion and result.contest.outcome != "better":
        reason += " A retrained model is promoted unless it is worse."
    reason += f" Version {result.champion} is now @previous." if wins and result.champion else ""
    return Registration(name, version, CHAMPION if wins else CHALLENGER, reason), result.contest


def _lost_labels(champion: MultiLabelClassifier, model: MultiLabelClassifier) -> str:
    """A contest counts only the labels that both know."""
    names, training = np.array(champion.schema_.label_names), champion.fitted_.training
    known = set(map(name_key, model.schema_.label_names))
    is_lost = np.array([name_key(name) not in known for name in names])
    uses = training.labels.sum(axis=0) if training else None
    if np.average(is_lost, weights=uses) <= _MOST_LOST_LABELS:
        return ""
    return f"It lacks many of the champion's labels: {listed(names[is_lost].tolist())}."


def _lost_precision(champion: MultiLabelClassifier, model: MultiLabelClassifier) -> str:
    """Such a champion is judged by its recall, which any lower threshold would beat."""
    kept, own = (each.params_.get("min_precision") or 0 for each in (champion, model))
    return f"It does not keep to the champion's precision of {kept:g}." if own < kept else ""


def _lost_rows(champion: MultiLabelClassifier, table: ContestRows) -> str:
    """Without a contest, the table must at least be the one that the champion was trained on."""
    with suppress(InputError):
        if gone_rows(champion, table).mean() <= _MOST_LOST_ROWS:
            return ""
    return "The table lacks most of the champion's training rows."
