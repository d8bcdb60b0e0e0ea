"""An estimator's parameters: which it has, and what the library is told of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from . import _checks
from ._catalogue import DESCRIPTIONS, Description, Setting, with_tuples
from ._labels import as_text

RANK = Setting(
    "n_components",
    "int | None",
    None,
    "The rank. Unset, it is the number of directions in which X varies for PCA, FastICA and the "
    "supervised estimators, and otherwise 1, with a warning. In a study it is the scenario's.",
)
_STANDARDIZE = Setting(
    "standardize", "bool", False, "Divide each column by its standard deviation first."
)
_COUNT_PARAMETERS = (
    Setting("scale_totals", "float | None", None, "Scale each row of counts to this total first."),
    Setting("log1p", "bool", False, "Take log(1 + x), after any scaling."),
)
_TABLE_PARAMETERS = (
    Setting("most_variable", "int | None", None, "Keep this many of the most variable columns."),
    Setting(
        "levels",
        "Sequence[object] | None",
        None,
        "Answers in words from lowest to highest, or a list of such scales. An ordered Categorical "
        "and a Polars Enum bring their own.",
    ),
    Setting(
        "as_is",
        "bool",
        False,
        "Accept values that look like a missing-value code, a covariance matrix or another mistake.",
    ),
    Setting(
        "absent",
        'Literal["zero", "missing"]',
        "zero",
        "What a cell is that a sparse matrix does not store.",
    ),
)
_LOADING_PARAMETERS = (
    Setting(
        "rotate",
        'Literal["varimax", "oblimin"] | None',
        None,
        "Rotate the loadings and scores. PCA then whitens, whatever `whiten` is.",
    ),
    Setting(
        "bootstrap",
        "int | None",
        None,
        "Fit this many resamples of the rows, for 95% bounds on the subspace and the loadings.",
    ),
)
_CLASSES = Setting(
    "classes",
    "bool",
    False,
    "The numbers in y are classes, and to scikit-learn this is a classifier even before it is fitted. "
    "Words, and 0 and 1, are always classes.",
)
_RUN_PARAMETERS = (
    Setting(
        "refits",
        "int | None",
        None,
        "Fit this many times more under other seeds, and report how well the latents agree.",
    ),
    Setting(
        "random_state",
        "int | RandomState | Generator | None",
        0,
        "The seed of every random choice. With None it is drawn from NumPy's global generator.",
    ),
    Setting(
        "n_jobs",
        "int | None",
        None,
        "Threads, which change no result. Unset, OMP_NUM_THREADS or else all cores.",
    ),
)


def shared_parameters(described: Description) -> list[Setting]:
    """The parameters that are not an estimator's own settings: the flags of `latentkit fit`."""
    parameters = [
        *((_STANDARDIZE, *_COUNT_PARAMETERS) if described.takes_real_values else ()),
        *_TABLE_PARAMETERS,
        *((_CLASSES,) if described.is_supervised else _LOADING_PARAMETERS),
        *_RUN_PARAMETERS,
    ]
    own = {setting.parameter for setting in described.settings}
    return [parameter for parameter in parameters if parameter.name not in own]


@cache
def _shared_names(estimator: str) -> list[str]:
    return [setting.name for setting in shared_parameters(DESCRIPTIONS[estimator])]


def keyword_parameters(described: Description) -> list[Setting]:
    """Every parameter of an estimator's class but the rank."""
    return [*described.settings, *shared_parameters(described)]


def changed_settings(described: Description, given: Mapping[str, Any]) -> dict[str, Any]:
    """The estimator's own settings in `given` that differ from their defaults, as JSON values.

    The keys are the library's names. A dict becomes a list of "key:value" strings.
    """
    changed = {}
    for setting in described.settings:
        if given[setting.parameter] is setting.default:
            continue
        value = _checks.json_compatible(setting.parameter, given[setting.parameter])
        if isinstance(value, dict):
            value = [f"{column}:{word}" for column, word in value.items()]
        # The types are compared too, since True == 1 == 1.0.
        comparable = with_tuples(value)
        if type(comparable) is not type(setting.default) or comparable != setting.default:
            changed[setting.name] = value
    return changed


@dataclass
class Request:
    """All that the library needs to know of a fit, beside the data."""

    estimator: str
    settings: list[tuple[str, Any]]
    rank: int | None
    seed: int
    standardize: bool
    scale_totals: float | None
    log1p: bool
    most_variable: int | None
    levels: list[list[str]]
    absent_is_missing: bool
    rotate: str | None
    bootstrap: int | None
    refits: int | None
    covariance: bool = False


def _scales(levels: Any) -> list[list[str]]:
    """Converts `levels`, which is one ordinal scale or several, to a list of scales."""

    def is_list(value: Any) -> bool:
        return isinstance(value, Sequence | np.ndarray | pd.Index) and not isinstance(value, str)

    if levels is None:
        return []
    if not is_list(levels):
        raise TypeError(f"levels must be a list of answers, and is {levels!r}")
    return [as_text(scale) for scale in (levels if all(map(is_list, levels)) else [levels])]


def make_request(described: Description, given: Mapping[str, Any]) -> Request:
    """Converts the `given` parameters. The library decides whether they are valid together."""
    settings = changed_settings(described, given)
    shared = {name: given[name] for name in _shared_names(described.name)}
    total = shared.get("scale_totals")

    def optional_count(name: str) -> int | None:
        return _checks.optional_integer(name, shared.get(name), least=0)

    return Request(
        estimator=described.name,
        settings=list(settings.items()),
        rank=_checks.optional_integer("n_components", given["n_components"], least=0),
        seed=_checks.seed(shared["random_state"]),
        standardize=_checks.flag("standardize", shared.get("standardize", False)),
        scale_totals=None if total is None else _checks.number("scale_totals", total),
        log1p=_checks.flag("log1p", shared.get("log1p", False)),
        most_variable=optional_count("most_variable"),
        levels=_scales(shared["levels"]),
        absent_is_missing=str(shared["absent"]) == "missing",
        rotate=_checks.choice("rotate", shared.get("rotate"), None, "varimax", "oblimin"),
        bootstrap=optional_count("bootstrap"),
        refits=optional_count("refits"),
    )
