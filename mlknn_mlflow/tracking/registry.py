"""Registering a search's winner, and deciding whether it becomes the champion."""

from typing import NamedTuple

import numpy as np
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from mlknn_mlflow.data import Dataset, take_rows
from mlknn_mlflow.data.dataset import Features
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.estimators import MultiLabelClassifier
from mlknn_mlflow.estimators.base import Verdict
from mlknn_mlflow.estimators.scoring import judge_by_name, score_verdict
from mlknn_mlflow.flavor import load_model, log_model
from mlknn_mlflow.metrics import METRICS
from mlknn_mlflow.tracking.parent import Plan
from mlknn_mlflow.tracking.store import one_at_a_time
from mlknn_mlflow.tuning.search import Trial

CHAMPION, CHALLENGER = "champion", "challenger"
_FEWEST_FAIR_ROWS = 10


class Registration(NamedTuple):
    name: str
    version: str
    alias: str
    reason: str


class Winner(NamedTuple):
    trial: Trial
    model: MultiLabelClassifier
    data: Dataset
    verdict: Verdict
    """On the test rows, with a column for each of the data's labels."""
    objective: str


def claim_name(client: MlflowClient, name: str) -> None:
    """Create the registered model if it is new, so that a bad name fails before any work."""
    try:
        client.create_registered_model(name)
    except MlflowException as error:
        if error.error_code == "INVALID_PARAMETER_VALUE":
            raise InputError(f"{error.message} Choose another model name.") from error
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise


def register(client: MlflowClient, plan: Plan, run_id: str, winner: Winner) -> Registration:
    """Make the winner a version, once however often its search is resumed, and give it an alias."""
    name, number = plan.model_name, str(winner.trial.number)
    earlier = [
        version
        for version in client.search_model_versions(f"run_id = '{run_id}'")
        if version.name == name and version.tags.get("trial") == number
    ]
    allow_explain = plan.allow_explain and winner.trial.learner == "mlknn"
    logged = None if earlier else log_model(winner.model, allow_explain=allow_explain)
    with one_at_a_time():
        if logged:
            tags = {"trial": number}
            earlier = [
                client.create_model_version(
                    name, logged.model_uri, run_id, tags, model_id=logged.model_id
                )
            ]
        return _assign_alias(client, name, str(earlier[0].version), winner)


def _assign_alias(client: MlflowClient, name: str, version: str, winner: Winner) -> Registration:
    def champion() -> str:
        return str(client.get_registered_model(name).aliases.get(CHAMPION, ""))

    while True:
        reigning = champion()
        if reigning in ("", version):
            wins, reason = True, "It was so already." if reigning else "There was no champion yet."
        else:
            wins, reason = _contest(winner, f"models:/{name}/{reigning}")
        if champion() == reigning:  # else a search on another machine has finished meanwhile
            break
    alias = CHAMPION if wins else CHALLENGER
    client.set_registered_model_alias(name, alias, version)
    return Registration(name, version, alias, reason)


def _contest(winner: Winner, champion_uri: str) -> tuple[bool, str]:
    """Whether it beats the champion on test rows that neither was trained on, and why."""
    _, model, data, verdict, objective = winner
    unfair = f"There is no fair comparison with the champion, {champion_uri}:"
    try:
        champion = load_model(champion_uri)
        X_champion = _columns_for(champion, data)
        seen = champion.was_trained_on(X_champion) | model.was_trained_on(data.X_test)
    except (InputError, MlflowException, OSError) as error:
        return False, f"{unfair} it cannot score these rows. {error}"
    if not set(champion.schema_.label_names) <= set(data.label_names):
        return False, f"{unfair} it predicts labels that this data lacks."
    fresh = np.flatnonzero(~seen)
    if len(fresh) < min(_FEWEST_FAIR_ROWS, len(seen)):
        return False, f"{unfair} only {len(fresh)} of {len(seen):,} test rows are new to both."

    verdicts = (
        Verdict(*(part[fresh] for part in verdict)),
        judge_by_name(champion, take_rows(X_champion, fresh), data.label_names),
    )
    ours, theirs = (score_verdict(each, data.Y_test[fresh])[objective] for each in verdicts)
    wins = bool(METRICS[objective].gain(ours) > METRICS[objective].gain(theirs))
    return wins, (
        f"It {'beats' if wins else 'does not beat'} the champion, {champion_uri}, on the "
        f"{len(fresh):,} test rows new to both: {objective} {ours:.4f} against {theirs:.4f}."
    )


def _columns_for(champion: MultiLabelClassifier, data: Dataset) -> Features:
    """The test rows with the champion's columns, which may be fewer or in another order."""
    if not (champion.schema_.named and data.schema.named):
        return data.X_test
    place_of = {name: place for place, name in enumerate(data.feature_names)}
    for name in champion.schema_.feature_names:
        if name not in place_of:
            raise InputError(f"It needs the column {name!r}.")
    places = [place_of[name] for name in champion.schema_.feature_names]
    return getattr(data.X_test, "iloc", data.X_test)[:, places]
