"""The library's own description of its estimators."""

import json
from dataclasses import dataclass
from typing import Any

from ._native import describe


@dataclass(frozen=True)
class Setting:
    """A parameter of an estimator's class."""

    name: str
    """The library's name for it."""
    annotation: str
    default: Any
    help: str
    range: str | None = None
    parameter: str = ""
    """Its name in Python, which differs only where `name` is a keyword."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "parameter", self.parameter or self.name)
        object.__setattr__(self, "default", with_tuples(self.default))


@dataclass(frozen=True)
class Description:
    """What an estimator assumes, takes and offers, from which its class is made."""

    name: str
    class_name: str
    summary: str
    assumes: str
    citation: str
    takes_real_values: bool
    takes_missing: bool
    takes_covariance: bool
    is_supervised: bool
    decodes: bool
    has_likelihood: bool
    settings: tuple[Setting, ...]


def with_tuples(value: Any) -> Any:
    """A setting's value with tuples for lists, since scikit-learn wants defaults to be immutable."""
    return tuple(map(with_tuples, value)) if isinstance(value, list) else value


def _description(settings: list[dict[str, Any]], **fields: Any) -> Description:
    return Description(settings=tuple(Setting(**setting) for setting in settings), **fields)


DESCRIPTIONS = {fields["name"]: _description(**fields) for fields in json.loads(describe())}
