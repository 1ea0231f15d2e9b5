"""`promote`, and the rule by which a new version becomes the champion by itself."""

from typing import Literal

from mlflow import MlflowClient

from mlknn_mlflow.data import Dataset
from mlknn_mlflow.metrics.comparison import Contest
from mlknn_mlflow.model import MultiLabelClassifier
from mlknn_mlflow.tracking import registry
from mlknn_mlflow.tracking.registry import CHALLENGER, CHAMPION, Registration
from mlknn_mlflow.tracking.store import connect, one_at_a_time
from mlknn_mlflow.workflows.contest import Arena, hold_contest, objective_of
from mlknn_mlflow.workflows.models import load_any

Rule = Literal["if better", "unless worse", "never", "always"]
_FINDINGS = {
    "better": "It is better than the champion",
    "worse": "It is worse than the champion",
    "tie": "It is not clearly better or worse than the champion",
    "none": "It cannot be compared with the champion",
}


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
        displaced = registry.crown(client, name, version)
    reason = f"Version {displaced} is now @previous." if displaced else "It displaced no other."
    return Registration(name, version, CHAMPION, reason)


def challenge(
    client: MlflowClient, name: str, model: MultiLabelClassifier, data: Dataset, objective: str
) -> tuple[str | None, Contest]:
    """The champion's version, and how the model does against it."""
    champion = registry.champion_of(client, name)
    if champion is None:
        return None, Contest("none", objective, reason="there is no champion")
    try:
        rival = load_any(f"models:/{name}/{champion}")
    except Exception as error:  # another flavor's code can fail in any way
        return champion, Contest("none", objective, reason=f"it does not load ({error})")
    return champion, hold_contest(model, rival, Arena.of(data), objective_of(rival, objective))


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
        champion, contest = challenge(client, name, model, data, objective)
        while registry.champion_of(client, name) != champion:  # another machine was quicker
            champion, contest = challenge(client, name, model, data, objective)
        wins = {
            "if better": contest.outcome == "better" or champion is None,
            "unless worse": contest.outcome != "worse",
        }.get(rule, rule == "always")
        if wins:
            registry.crown(client, name, version)
        else:
            client.set_registered_model_alias(name, CHALLENGER, version)
    reason = finding(contest, champion)
    reason += f" Version {champion} is now @previous." if wins and champion else ""
    reason += f" Promotion was set to {rule}." if rule in ("never", "always") else ""
    return Registration(name, version, CHAMPION if wins else CHALLENGER, reason), contest


def finding(contest: Contest, champion: str | None) -> str:
    if champion is None:
        return "There was no champion yet."
    return f"{_FINDINGS[contest.outcome]}, version {champion}: {contest.reason.rstrip('.')}."
