"""Manage the versions and the aliases of a registered model."""

import json
import logging
import re
from collections.abc import Mapping
from typing import NamedTuple
from uuid import uuid4

import mlflow
from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException
from mlflow.models.model import ModelInfo

from mlknn_mlflow.errors import InputError

CHAMPION, CHALLENGER, PREVIOUS = "champion", "challenger", "previous"
_URI = re.compile(r"models:/+(?P<name>[^/@]+)(?:/(?P<version>\w+)|@(?P<alias>[\w-]+))/?")
_UNFIT_NAME = re.compile(r"""[/:?@#\x00-\x1f]|'.*"|".*'|^[.\s]*$""")
_ABSENT = ("RESOURCE_DOES_NOT_EXIST", "NOT_FOUND")
_TAKEN = ("RESOURCE_ALREADY_EXISTS", "ALREADY_EXISTS")

_logger = logging.getLogger(__name__)


class Registration(NamedTuple):
    name: str
    version: str | None
    """The registered version. It and `alias` are None for a model that was only logged."""
    alias: str | None
    reason: str


def is_unity_catalog() -> bool:
    return mlflow.get_registry_uri().startswith("databricks-uc")


def require_registrable(client: MlflowClient, name: str) -> None:
    """Check before any work that versions can be registered, without leaving a model behind."""
    if _UNFIT_NAME.search(name):
        raise InputError(
            f"The model name {name!r} cannot be part of a model's URI. Choose one without "
            "/ : ? @ # or both kinds of quotation mark."
        )
    if is_unity_catalog() and name.count(".") != 2:
        raise InputError(
            f"In Unity Catalog a model name has three levels, unlike {name!r}. "
            "Give --model-name CATALOG.SCHEMA.NAME."
        )
    try:
        _try_writing(client, name)
    except MlflowException as error:
        if error.error_code not in ("PERMISSION_DENIED", "INVALID_PARAMETER_VALUE", *_ABSENT):
            raise
        raise InputError(
            f"You cannot add versions to the model {name!r} ({error.message}).\n"
            "Choose another model name with --model-name, ask for the permission to edit this "
            "one, or give --no-register."
        ) from error


def _try_writing(client: MlflowClient, name: str) -> None:
    try:
        description = client.get_registered_model(name).description
    except MlflowException as error:
        if error.error_code not in _ABSENT:
            raise
    else:
        client.update_registered_model(name, description or "")
        return
    if not is_unity_catalog() and client.get_prompt(name):
        raise InputError(f"A prompt is called {name!r}. Choose another model name.")
    # The probe uses another name, or it could delete what another search has just registered.
    probe = client.create_registered_model(f"{name}_{uuid4().hex[:8]}")
    try:
        client.delete_registered_model(probe.name)
    except MlflowException:  # A team may forbid all deleting.
        _logger.warning("The empty model %s was only a check, and may be deleted.", probe.name)


def version_of_run(client: MlflowClient, name: str, run_id: str) -> str | None:
    """Find the version that a run registered, so that resuming does not register it again."""
    of_run = [version for version in _versions(client, name) if version.run_id == run_id]
    return str(of_run[-1].version) if of_run else None


def add_version(client: MlflowClient, name: str, logged: ModelInfo, tags: Mapping[str, str]) -> str:
    """Register a version. `mlflow.register_model` would print, and would not link the run."""
    try:
        client.create_registered_model(name)
    except MlflowException as error:
        if error.error_code not in _TAKEN:
            raise
    created = client.create_model_version(
        name, logged.model_uri, logged.run_id, dict(tags), model_id=logged.model_id
    )
    versions = json.dumps([{"name": name, "version": created.version}])
    client.set_logged_model_tags(logged.model_id, {"mlflow.modelVersions": versions})
    return str(created.version)


def versions_of(client: MlflowClient, name: str) -> list[str]:
    """List the versions of a model, the oldest first."""
    return [str(version.version) for version in _versions(client, name)]


def _versions(client: MlflowClient, name: str) -> list[ModelVersion]:
    """Search the versions by name, which is the only filter that Unity Catalog supports."""
    quoted = f'"{name}"' if "'" in name else f"'{name}'"
    try:
        page = client.search_model_versions(f"name = {quoted}")
    except MlflowException as error:
        if error.error_code not in _ABSENT:
            raise
        return []
    found = list(page)
    while page.token:
        page = client.search_model_versions(f"name = {quoted}", page_token=page.token)
        found += page
    return sorted(found, key=lambda version: int(version.version))


def name_in(model_uri: str) -> str | None:
    return match["name"] if (match := _URI.fullmatch(model_uri)) else None


def version_at(client: MlflowClient, model_uri: str) -> tuple[str, str]:
    """Return the name and the number of the version that a URI refers to."""
    match = _URI.fullmatch(model_uri)
    if match is None:
        raise InputError(
            f"{model_uri} is not a registered version. Give models:/NAME/3 or models:/NAME@ALIAS."
        )
    name, version, alias = match.groups()
    if alias:
        return name, str(client.get_model_version_by_alias(name, alias).version)
    if version.lower() == "latest" and (versions := versions_of(client, name)):
        return name, versions[-1]
    return name, str(client.get_model_version(name, version).version)


def version_with(client: MlflowClient, name: str, alias: str) -> str | None:
    try:
        version = client.get_registered_model(name).aliases.get(alias)
    except MlflowException as error:
        if error.error_code not in (*_ABSENT, "INVALID_PARAMETER_VALUE"):
            raise
        return None
    return None if version is None else str(version)


def set_champion(client: MlflowClient, name: str, version: str) -> str | None:
    """Make a version the champion, and return the version that it replaces."""
    aliases = {key: str(value) for key, value in client.get_registered_model(name).aliases.items()}
    displaced = aliases.get(CHAMPION) if aliases.get(CHAMPION) != version else None
    if displaced:  # `@previous` is set first, so that a failure in between still leaves a way back.
        client.set_registered_model_alias(name, PREVIOUS, displaced)
    client.set_registered_model_alias(name, CHAMPION, version)
    if aliases.get(CHALLENGER) == version:
        try:
            client.delete_registered_model_alias(name, CHALLENGER)
        except MlflowException as error:
            if error.error_code != "PERMISSION_DENIED":
                raise
            _logger.warning("It also stays @challenger: only a manager may remove an alias.")
    return displaced
