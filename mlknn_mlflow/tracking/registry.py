"""A registered model's versions and aliases."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.models.model import ModelInfo

from mlknn_mlflow.errors import InputError

CHAMPION, CHALLENGER, PREVIOUS = "champion", "challenger", "previous"
_URI = re.compile(r"models:/+(?P<name>[^/@]+)(?:/(?P<version>\w+)|@(?P<alias>[\w-]+))/?")


class Registration(NamedTuple):
    name: str
    version: str | None
    """This and `alias` are None for a model that was only logged."""
    alias: str | None
    reason: str


def claim_name(client: MlflowClient, name: str) -> None:
    """Create the registered model if it is new, so that a bad name fails before any work."""
    try:
        client.create_registered_model(name)
    except MlflowException as error:
        if error.error_code == "INVALID_PARAMETER_VALUE":
            raise InputError(f"{error.message} Choose another model name.") from error
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise


def version_of_trial(client: MlflowClient, name: str, run_id: str, trial: int) -> str | None:
    """A search that is resumed must not register the same winner again."""
    for version in client.search_model_versions(f"run_id = '{run_id}'"):
        if version.name == name and version.tags.get("trial") == str(trial):
            return str(version.version)
    return None


def add_version(client: MlflowClient, name: str, logged: ModelInfo, tags: Mapping[str, str]) -> str:
    created = client.create_model_version(
        name, logged.model_uri, logged.run_id, dict(tags), model_id=logged.model_id
    )
    return str(created.version)


def versions_of(client: MlflowClient, name: str) -> list[str]:
    """Oldest first."""
    quoted = f'"{name}"' if "'" in name else f"'{name}'"
    found = client.search_model_versions(f"name = {quoted}")
    return sorted((str(version.version) for version in found), key=int)


def name_in(model_uri: str) -> str | None:
    return match["name"] if (match := _URI.fullmatch(model_uri)) else None


def version_at(client: MlflowClient, model_uri: str) -> tuple[str, str]:
    """The name and number of the version that a URI means."""
    match = _URI.fullmatch(model_uri)
    if match is None:
        raise InputError(
            f"{model_uri} is no registered version. Give models:/NAME/3 or models:/NAME@ALIAS."
        )
    name, version, alias = match.groups()
    if alias:
        return name, str(client.get_model_version_by_alias(name, alias).version)
    if version.lower() == "latest" and (versions := versions_of(client, name)):
        return name, versions[-1]
    return name, str(client.get_model_version(name, version).version)


def champion_of(client: MlflowClient, name: str) -> str | None:
    try:
        version = client.get_registered_model(name).aliases.get(CHAMPION)
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return None
    return None if version is None else str(version)


def set_champion(client: MlflowClient, name: str, version: str) -> str | None:
    """Return the version that was displaced."""
    aliases = {key: str(value) for key, value in client.get_registered_model(name).aliases.items()}
    displaced = aliases.get(CHAMPION) if aliases.get(CHAMPION) != version else None
    if displaced:  # first, so that a failure in between loses no way back
        client.set_registered_model_alias(name, PREVIOUS, displaced)
    client.set_registered_model_alias(name, CHAMPION, version)
    if aliases.get(CHALLENGER) == version:
        client.delete_registered_model_alias(name, CHALLENGER)
    return displaced
