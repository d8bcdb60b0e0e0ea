"""The library's own description of its estimators."""

import json
import keyword
from dataclasses import dataclass
from typing import Any

from ._native import describe

_CAPITALS = {"fastica": "FastICA", **{w: w.upper() for w in ("erm", "ic", "ica", "pca", "wlra")}}


@dataclass(frozen=True)
class Setting:
    name: str
    annotation: str
    default: Any
    help: str
    range: str | None = None

    @property
    def parameter(self) -> str:
        return f"{self.name}_" if keyword.iskeyword(self.name) else self.name


@dataclass(frozen=True)
class Description:
    name: str
    summary: str
    assumes: str
    citation: str
    domain: str
    takes_missing: bool
    takes_weights: bool
    takes_covariance: bool
    is_supervised: bool
    decodes: bool
    has_likelihood: bool
    settings: tuple[Setting, ...]

    @property
    def class_name(self) -> str:
        return "".join(_CAPITALS.get(word, word.capitalize()) for word in self.name.split("-"))


def frozen(value: Any) -> Any:
    """A setting's value with tuples for lists, as scikit-learn wants of a default."""
    return tuple(map(frozen, value)) if isinstance(value, list) else value


def _description(fields: dict[str, Any]) -> Description:
    settings = (Setting(**one | {"default": frozen(one["default"])}) for one in fields["settings"])
    described: dict[str, Any] = fields | {"settings": tuple(settings)}
    return Description(**described)


DESCRIPTIONS = {fields["name"]: _description(fields) for fields in json.loads(describe())}
