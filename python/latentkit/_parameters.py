"""An estimator's parameters: which it has, and what the library is told of them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from . import _checks, _native
from ._catalogue import Description, Setting, frozen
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
_OF_COUNTS = (
    Setting("scale_totals", "float | None", None, "Scale each row of counts to this total first."),
    Setting("log1p", "bool", False, "Take log(1 + x), after any scaling."),
)
_OF_TABLES = (
    Setting("most_variable", "int | None", None, "Keep so many columns, the most variable."),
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
        "Take the values as they stand, though they look like a code for missing cells, a covariance "
        "matrix or another mistake.",
    ),
    Setting(
        "absent",
        'Literal["zero", "missing"]',
        "zero",
        "What a cell is that a sparse matrix does not store.",
    ),
)
_OF_LOADINGS = (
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
        "Refit so many resamples of the rows, for 95% bounds on the subspace and the loadings.",
    ),
)
_CLASSES = Setting(
    "classes",
    "bool",
    False,
    "The numbers in y are classes, and to scikit-learn this is a classifier even before it is fitted. "
    "Words, and 0 and 1, are always classes.",
)
_OF_RUNS = (
    Setting(
        "refits",
        "int | None",
        None,
        "Fit so many times more under other seeds, and report how well the latents agree.",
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
    """What the command line has as flags of `fit`, where this estimator takes it."""
    own = {setting.parameter for setting in described.settings}
    may_be_real = described.domain == "real" or "family" in own
    of_values = (_STANDARDIZE, *_OF_COUNTS) if may_be_real else ()
    of_family = (_CLASSES,) if described.is_supervised else _OF_LOADINGS
    return [one for one in (*of_values, *_OF_TABLES, *of_family, *_OF_RUNS) if one.name not in own]


def keyword_parameters(described: Description) -> list[Setting]:
    return [*described.settings, *shared_parameters(described)]


def changed_settings(described: Description, given: dict[str, Any]) -> dict[str, Any]:
    """The settings that are not at their defaults. Standardising and rotating may imply others."""
    changed = {}
    for setting in described.settings:
        value = _checks.plain(setting.parameter, given[setting.parameter])
        if isinstance(value, dict):
            value = [f"{column}:{word}" for column, word in value.items()]
        if type(frozen(value)) is not type(setting.default) or frozen(value) != setting.default:
            changed[setting.name] = value
    return changed


@dataclass
class Recipe:
    """All that the library needs to know of a fit, beside the data."""

    estimator: str
    settings: str
    rank: int | None
    seed: int
    standardize: bool
    scale_totals: float | None
    log1p: bool
    most_variable: int | None
    levels: list[list[str]]
    as_is: bool
    rotate: str | None
    bootstrap: int | None
    refits: int | None
    covariance: bool = False


def _scales(levels: Any) -> list[list[str]]:
    """One scale or several, as a list of scales."""

    def is_list(value: Any) -> bool:
        return isinstance(value, Sequence | np.ndarray | pd.Index) and not isinstance(value, str)

    if levels is None:
        return []
    if not is_list(levels):
        raise TypeError(f"levels must be a list of answers, and is {levels!r}")
    return [as_text(scale) for scale in (levels if all(map(is_list, levels)) else [levels])]


def recipe_of(described: Description, given: dict[str, Any]) -> Recipe:
    settings = changed_settings(described, given)
    given = {one.name: given[one.name] for one in (RANK, *shared_parameters(described))}
    total = given.get("scale_totals")
    recipe = Recipe(
        estimator=described.name,
        settings=json.dumps(settings),
        rank=_checks.optional_whole("n_components", given["n_components"]),
        seed=_checks.seed(given["random_state"]),
        standardize=_checks.flag("standardize", given.get("standardize", False)),
        scale_totals=None if total is None else _checks.number("scale_totals", total),
        log1p=_checks.flag("log1p", given.get("log1p", False)),
        most_variable=_checks.optional_whole("most_variable", given["most_variable"]),
        levels=_scales(given["levels"]),
        as_is=_checks.flag("as_is", given["as_is"]),
        rotate=_checks.choice("rotate", given.get("rotate"), None, "varimax", "oblimin"),
        bootstrap=_checks.optional_whole("bootstrap", given.get("bootstrap"), *_native.RESAMPLES),
        refits=_checks.optional_whole("refits", given["refits"], *_native.REFITS),
    )
    if recipe.refits and recipe.rotate:
        raise ValueError("refits compares unrotated latents, so it does not go with rotate")
    return recipe
