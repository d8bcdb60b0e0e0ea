"""Choosing a rank."""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from . import _checks, _native
from ._base import Estimator
from ._calls import call
from ._folders import folder_or_scratch, read_table
from ._messages import in_python_words, warn
from .figure import Figure, stored_figures

__all__ = ["RankChoice", "choose_rank"]


@dataclass(frozen=True, repr=False)
class RankChoice:
    """What `choose_rank` found."""

    recommended: int
    """The rank to use. It is 0 if the columns show no common factor."""
    held_out: int
    """The lowest rank within one paired standard error of the least held-out loss."""
    parsimonious: int
    """The rank beyond which each gains little, however surely."""
    parallel_analysis: int
    """The number of eigenvalues above those of shuffled columns."""
    ridge: float | None
    """The recommended ridge, if one was to be chosen."""
    table: pd.DataFrame
    """Each rank's loss, standard errors and eigenvalue."""
    ridge_table: pd.DataFrame | None
    figure: Figure
    text: str

    def __repr__(self) -> str:
        return self.text


def choose_rank(
    estimator: Estimator,
    X: Any,
    *,
    max_rank: int | None = None,
    folds: int = 5,
    choose_ridge: bool | Iterable[float] = False,
    weights: Any = None,
    out: str | os.PathLike[str] | None = None,
) -> RankChoice:
    """Recommends a rank for `estimator` on `X`, and shows the evidence of each criterion.

    Without `max_rank`, the search ends once two more ranks bring no gain. `choose_ridge` also
    chooses the ridge, from a grid or from the values given. `out` is a folder for the files.
    """
    if not isinstance(estimator, Estimator):
        raise TypeError(
            f"estimator must be one of latentkit's, such as PCA(), and is {estimator!r}"
        )
    name = type(estimator).__name__
    if estimator._described.is_supervised:
        raise ValueError(f"{name} predicts labels, so held-out cells cannot choose its rank")
    if choose_ridge is not False and "ridge" not in estimator.get_params():
        raise ValueError(f"choose_ridge: {name} has no ridge")
    if isinstance(choose_ridge, Iterable):
        ridges: list[float] | None = [_checks.number("choose_ridge", one) for one in choose_ridge]
    else:
        ridges = [] if _checks.flag("choose_ridge", choose_ridge) else None
    most = _checks.optional_whole("max_rank", max_rank, 1, 2**16 - 1)
    search = (most, _checks.whole("folds", folds, 2, 100), ridges)
    recipe, rows = estimator._request(X, weights)
    recipe.rotate = None
    with folder_or_scratch(out) as folder:
        text, warnings = call(
            lambda job: _native.choose_rank(job, (recipe, rows), search, folder),
            "choosing",
            _checks.threads(estimator.n_jobs),
        )
        report = json.loads((folder / "report.json").read_bytes())
        choice = RankChoice(
            report["recommended_rank"],
            report["held_out_rank"],
            report["parsimonious_rank"],
            report["parallel_analysis_rank"],
            report["recommended_ridge"],
            read_table(folder / "rank.csv").astype({"rank": int}).set_index("rank"),
            None if ridges is None else read_table(folder / "ridge.csv").set_index("ridge"),
            stored_figures(folder)["figure"],
            in_python_words(text),
        )
    warn("Input", warnings)
    return choice
