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
    """The result of `choose_rank`. Print it for a summary.

    Attributes
    ----------
    recommended : int
        The recommended rank. It counts the major factors, and leaves out small ones even if they
        are significant. It is 0 if the columns show no common factor.
    held_out : int
        The lowest rank whose cross-validated loss is within one standard error of the smallest
        loss. The standard error is that of the paired difference. Use this rank if you only want to
        predict cells.
    parsimonious : int
        The rank beyond which each further component reduces the cross-validated loss only a little,
        even if the reduction is statistically significant.
    parallel_analysis : int
        The number of leading eigenvalues that exceed those of data with shuffled columns.
    ridge : float or None
        The recommended ridge penalty, if you passed `choose_ridge`.
    table : DataFrame
        The cross-validated loss, its standard errors and the eigenvalue for each rank.
    ridge_table : DataFrame or None
        The loss and its standard errors for each ridge penalty, if you passed `choose_ridge`.
    figure : Figure
        The eigenvalues and the cross-validated loss against the rank.
    text : str
        The summary that the command `latentkit rank` prints.
    """

    recommended: int
    held_out: int
    parsimonious: int
    parallel_analysis: int
    ridge: float | None
    table: pd.DataFrame
    ridge_table: pd.DataFrame | None
    figure: Figure
    text: str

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
    """Recommend a rank, using eigenvalue tests, parallel analysis and cross-validation.

    Parameters
    ----------
    estimator : Estimator
        One of latentkit's estimators, with the settings that you intend to use. It is not changed.
    X : array-like, data frame or sparse matrix of shape (n, d)
        The observations.
    max_rank : int, optional
        The highest rank to try. By default the search stops when two further ranks bring no
        improvement.
    folds : int, optional
        The number of cross-validation folds. The default is 5.
    choose_ridge : bool or iterable of float, default=False
        Whether to choose the ridge penalty too. True compares a default grid, and a list compares
        the values in it.
    weights : array-like of shape (n, d), optional
        A weight for each cell of `X`.
    out : str or path-like, optional
        A folder in which to write the tables and the figure.

    Returns
    -------
    RankChoice
        The recommended rank, and the result of each criterion.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(300, 2)).repeat(4, axis=1) + rng.normal(size=(300, 8))
    >>> lk.choose_rank(lk.PCA(), X).recommended
    2
    """
    if not isinstance(estimator, Estimator):
        raise TypeError(
            f"estimator must be a latentkit estimator, such as PCA(), but it is {estimator!r}"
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
