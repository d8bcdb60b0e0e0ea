"""Comparisons of an estimate with the truth. Each takes matrices with a column for each latent."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from . import _native
from ._labels import align_rows, row_index
from ._tables import Array, as_matrix
from ._warnings import warn

__all__ = [
    "Matching",
    "amari_distance",
    "congruence",
    "latent_r2",
    "matching",
    "mcc",
    "principal_angles",
    "subspace_error",
]


@dataclass(frozen=True)
class Matching:
    """The best one-to-one pairing of true and estimated latent variables, from `matching`.

    Attributes
    ----------
    mean : float
        The mean absolute correlation over the true columns. An unpaired column counts as 0.
    pairs : DataFrame
        One row for each pair. `truth` and `estimate` are the positions of the two columns, counted
        from 0, and `correlation` is their signed correlation.
    """

    mean: float
    pairs: pd.DataFrame


def _matrices(truth: Any, estimate: Any) -> tuple[Array, Array]:
    """Converts both to matrices, with their rows matched by label if both have labels."""
    estimate = align_rows(row_index(truth), "truth", estimate, "estimate")
    return as_matrix(truth, "truth"), as_matrix(estimate, "estimate")


def _measure(name: str, truth: Any, estimate: Any) -> float:
    """Computes the library's measure `name`."""
    return _native.measure(name, *_matrices(truth, estimate))


def _matching(name: str, truth: Any, estimate: Any) -> Matching:
    """Pairs the columns by the library's measure `name`, and warns of constant ones."""
    found = _native.matching(name, *_matrices(truth, estimate))
    warn(
        "input",
        (
            f"column {j} of estimate is constant, so it counts as 0 in the mean"
            for j in found["constant"]
        ),
    )
    return Matching(
        found["mean"], pd.DataFrame(found["pairs"], columns=["truth", "estimate", "correlation"])
    )


def subspace_error(truth: Any, estimate: Any) -> float:
    """Compute the sine of the largest principal angle between two subspaces.

    Parameters
    ----------
    truth, estimate : array-like of shape (d, k)
        Matrices whose columns span the subspaces, such as loadings. They need not be orthonormal.

    Returns
    -------
    float
        A value from 0 to 1. It is 0 if the subspaces are the same.

    Examples
    --------
    >>> round(lk.subspace_error([[1], [0]], [[1], [1]]), 3)
    0.707
    """
    return _measure("subspace_error", truth, estimate)


def principal_angles(truth: Any, estimate: Any) -> Array:
    """Compute the principal angles between two subspaces.

    Parameters
    ----------
    truth, estimate : array-like with d rows
        Matrices whose columns span the subspaces, such as loadings.

    Returns
    -------
    ndarray
        The angles in radians.
    """
    return np.array(_native.principal_angles(*_matrices(truth, estimate)))


def matching(truth: Any, estimate: Any, *, spearman: bool = False) -> Matching:
    """Pair true and estimated latent variables so that their mean absolute correlation is largest.

    Parameters
    ----------
    truth, estimate : array-like with n rows
        The true latent variables and the estimated scores, with one column for each variable.
    spearman : bool, default=False
        Whether to use Spearman's rank correlation instead of Pearson's correlation.

    Returns
    -------
    Matching
        The pairs and their correlations.
    """
    return _matching("mcc_spearman" if spearman else "mcc", truth, estimate)


def mcc(truth: Any, estimate: Any, *, spearman: bool = False) -> float:
    """Compute the mean correlation coefficient (MCC) of true and estimated latent variables.

    The MCC is the mean absolute correlation of the pairs that `matching` finds.

    Parameters
    ----------
    truth, estimate : array-like with n rows
        The true latent variables and the estimated scores, with one column for each variable.
    spearman : bool, default=False
        Whether to use Spearman's rank correlation instead of Pearson's correlation.

    Returns
    -------
    float
        A value from 0 to 1. It is 1 if the variables are recovered up to order, sign and scale.
    """
    return matching(truth, estimate, spearman=spearman).mean


def congruence(truth: Any, estimate: Any) -> float:
    """Compute the mean absolute Tucker congruence (cosine) between true and estimated loadings.

    The columns are paired one to one so that the mean is largest.

    Parameters
    ----------
    truth, estimate : array-like with d rows
        The two loading matrices.

    Returns
    -------
    float
        The mean over the columns of `truth`, from 0 to 1. An unpaired column counts as 0.
    """
    return _matching("congruence", truth, estimate).mean


def amari_distance(truth: Any, estimate: Any) -> float:
    """Compute the Amari index between two mixing matrices.

    Parameters
    ----------
    truth, estimate : array-like of shape (d, k)
        The two mixing matrices.

    Returns
    -------
    float
        A value from 0 to 1. It is 0 if the columns differ only in order, sign and scale.
    """
    return _measure("amari_distance", truth, estimate)


def latent_r2(truth: Any, estimate: Any) -> float:
    """Measure how well the true latent variables are recovered up to a linear transformation.

    Each true latent variable is regressed linearly on all the estimated ones.

    Parameters
    ----------
    truth, estimate : array-like with n rows
        The true latent variables and the estimated scores, with one column for each variable.

    Returns
    -------
    float
        The mean of the leave-one-out R² of these regressions. The best value is 1.
    """
    return _measure("latent_r2", truth, estimate)
