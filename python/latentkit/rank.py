"""Choosing a rank."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from . import _checks, _native
from ._base import Estimator
from ._warnings import warn
from .figure import Figure

__all__ = ["RankChoice", "choose_rank"]


@dataclass(frozen=True, repr=False)
class RankChoice:
    """What `choose_rank` found."""

    recommended: int
    """The rank to use. It is 0 if the columns show no common factor."""
    held_out: int
    """The lowest rank within one paired standard error of the least held-out loss."""
    parsimonious: int
    """The rank beyond which each further one gains little, even if significantly."""
    parallel_analysis: int
    """The number of eigenvalues above those of shuffled columns."""
    ridge: float | None
    """The recommended ridge, if one was to be chosen."""
    table: pd.DataFrame
    """Each rank's loss, standard errors and eigenvalue."""
    ridge_table: pd.DataFrame | None
    """Each ridge's loss and standard errors, if one was to be chosen."""
    figure: Figure
    text: str
    """The summary that `latentkit rank` prints."""

    def __repr__(self) -> str:
        return self.text


@dataclass
class _Search:
    """The candidates to compare, and the folder for the files, as the library takes them."""

    max_rank: int | None
    folds: int | None
    ridges: list[float] | None
    out: str | None


def choose_rank(
    estimator: Estimator,
    X: Any,
    *,
    max_rank: int | None = None,
    folds: int | None = None,
    choose_ridge: bool | Iterable[float] = False,
    weights: Any = None,
    out: str | os.PathLike[str] | None = None,
) -> RankChoice:
    """Recommends a rank for `estimator` on `X`, and shows the evidence of each criterion.

    Without `max_rank`, the search ends once two more ranks bring no gain. There are 5 `folds`
    unless a number is given. `choose_ridge` also chooses the ridge, from a grid or from the values
    given. `out` is a folder for the files.
    """
    if not isinstance(estimator, Estimator):
        raise TypeError(
            f"estimator must be one of latentkit's, such as PCA(), and is {estimator!r}"
        )
    if isinstance(choose_ridge, Iterable):
        ridges: list[float] | None = [_checks.number("choose_ridge", r) for r in choose_ridge]
    else:
        ridges = [] if _checks.flag("choose_ridge", choose_ridge) else None
    search = _Search(
        max_rank=_checks.optional_integer("max_rank", max_rank, least=0),
        folds=_checks.optional_integer("folds", folds, least=0),
        ridges=ridges,
        out=None if out is None else os.fspath(out),
    )
    request, rows = estimator._request(X, weights)
    choice, tables = estimator._call(
        lambda job: _native.choose_rank(job, request, rows, search), "choosing"
    )
    warn("input", choice["warnings"])
    frames = {t["name"]: pd.DataFrame(t["values"], columns=t["columns"]) for t in tables}
    return RankChoice(
        recommended=choice["recommended"],
        held_out=choice["held_out"],
        parsimonious=choice["parsimonious"],
        parallel_analysis=choice["parallel_analysis"],
        ridge=choice["ridge"],
        table=frames["rank"].astype({"rank": int}).set_index("rank"),
        ridge_table=frames["ridge"].set_index("ridge") if "ridge" in frames else None,
        figure=Figure(choice["figure"]),
        text=choice["text"],
    )
