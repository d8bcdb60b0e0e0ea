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
    "The rank k, which is the number of components. If it is None, `PCA`, `FastICA` and the "
    "supervised estimators use the number of linearly independent columns of `X`. The other "
    "estimators use 1 and issue a warning. In a study, None means the rank of the scenario.",
)
_STANDARDIZE = Setting(
    "standardize", "bool", False, "Divide each column by its standard deviation before fitting."
)
_COUNT_PARAMETERS = (
    Setting(
        "scale_totals",
        "float | None",
        None,
        "Scale each row of counts so that it sums to this total before fitting.",
    ),
    Setting(
        "log1p",
        "bool",
        False,
        "Replace each value x by log(1 + x), after `scale_totals` is applied.",
    ),
)
_TABLE_PARAMETERS = (
    Setting(
        "most_variable",
        "int | None",
        None,
        "Fit only this many columns, choosing those with the largest variance.",
    ),
    Setting(
        "levels",
        "Sequence[object] | None",
        None,
        "The categories of ordinal columns that contain text, from lowest to highest, such as "
        '`["never", "sometimes", "often"]`. Give a list of such lists if the columns use different '
        "scales. An ordered pandas Categorical or a Polars Enum does not need this.",
    ),
    Setting(
        "as_is",
        "bool",
        False,
        "Skip the checks for likely mistakes in the data. By default the data is refused if, for "
        "example, a value looks like a missing-value code or the table looks like a covariance "
        "matrix.",
    ),
    Setting(
        "absent",
        'Literal["zero", "missing"]',
        "zero",
        "Whether the cells that a sparse matrix does not store are zeros or missing values. If they "
        "are missing values, it is an error to store the same cell twice.",
    ),
)
_LOADING_PARAMETERS = (
    Setting(
        "rotate",
        'Literal["varimax", "oblimin"] | None',
        None,
        "Rotate the loadings and the scores. Varimax is an orthogonal rotation, and oblimin lets the "
        "components be correlated. A rotated `PCA` always whitens its scores.",
    ),
    Setting(
        "bootstrap",
        "int | None",
        None,
        "The number of bootstrap resamples of the rows. They give 95% confidence intervals for the "
        "loadings, and a 95% bound on the angle of the subspace.",
    ),
)
_CLASSES = Setting(
    "classes",
    "bool",
    False,
    "Treat the numbers in `y` as class labels. Text, and columns of only 0 and 1, are treated as "
    "classes in any case. True also tells scikit-learn that the estimator is a classifier, so "
    "that cross-validation uses stratified folds.",
)
_RUN_PARAMETERS = (
    Setting(
        "refits",
        "int | None",
        None,
        "The number of additional fits with other random seeds. The report then says how well their "
        "latent variables agree with those of the main fit.",
    ),
    Setting(
        "random_state",
        "int | RandomState | Generator | None",
        0,
        "The seed for all random choices in the fit. If it is None, a seed is drawn from NumPy's "
        "global generator.",
    ),
    Setting(
        "n_jobs",
        "int | None",
        None,
        "The number of threads. The default is `OMP_NUM_THREADS` if that is set, and otherwise the "
        "number of cores. It does not affect the results.",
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
        raise TypeError(f"levels must be a list of categories, but it is {levels!r}")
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
