"""The values that a parameter may take, which serve to check a model and to parse an option."""

import math
from collections.abc import Collection
from dataclasses import field, fields
from numbers import Integral, Real
from typing import Any, NamedTuple

from mlknn_mlflow.errors import InputError, check_choice


class Choice(NamedTuple):
    names: Collection[str]
    or_instance_of: tuple[type, ...] = ()

    def check(self, name: str, value: Any) -> None:
        if not isinstance(value, self.or_instance_of):
            check_choice(name, value, self.names)

    def parse(self, text: str) -> Any:
        return text


class Count:
    def check(self, name: str, value: Any) -> None:
        if not isinstance(value, Integral) or value < 1:
            raise InputError(f"{name} must be a whole number of at least 1, not {value!r}.")

    def parse(self, text: str) -> Any:
        return int(text) if text.isdecimal() else text


class Number(NamedTuple):
    is_share: bool = False

    def check(self, name: str, value: Any) -> None:
        number = float(value) if isinstance(value, Real) else math.nan
        if not (0 <= number <= 1 if self.is_share else number > 0):
            wanted = "from 0 to 1" if self.is_share else "above 0"
            raise InputError(f"{name} must be a number {wanted}, not {value!r}.")

    def parse(self, text: str) -> Any:
        try:
            return float(text)
        except ValueError:
            return text


Domain = Choice | Count | Number


def parameter(default: Any, domain: Domain) -> Any:
    """Declare a dataclass field that users can set and search."""
    return field(default=default, metadata={"domain": domain})


def domains(owner: Any) -> dict[str, Domain]:
    return {each.name: each.metadata["domain"] for each in fields(owner) if each.metadata}


def check_parameters(owner: Any) -> None:
    for name, domain in domains(owner).items():
        # A default is not checked, because it may be None.
        if getattr(owner, name) is not getattr(type(owner), name):
            domain.check(name, getattr(owner, name))
