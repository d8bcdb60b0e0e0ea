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
    """The best one-to-one pairing of true with estimated columns."""

    mean: float
    """The mean absolute correlation over the true columns. One without a partner counts 0."""
    pairs: pd.DataFrame
    """`truth` and `estimate`, as positions, and their signed `correlation`."""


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
        (f"estimate, column {j}: it is constant, so it counts 0" for j in found["constant"]),
    )
    return Matching(
        found["mean"], pd.DataFrame(found["pairs"], columns=["truth", "estimate", "correlation"])
    )


def subspace_error(truth: Any, estimate: Any) -> float:
    """The sine of the largest principal angle between the spans of two d × k matrices."""
    return _measure("subspace_error", truth, estimate)


def principal_angles(truth: Any, estimate: Any) -> Array:
    """The principal angles, in radians, between the spans of two matrices of d rows."""
    return np.array(_native.principal_angles(*_matrices(truth, estimate)))


def matching(truth: Any, estimate: Any, *, spearman: bool = False) -> Matching:
    """Pairs the columns of two tables of latents by Pearson's or Spearman's correlation."""
    return _matching("mcc_spearman" if spearman else "mcc", truth, estimate)


def mcc(truth: Any, estimate: Any, *, spearman: bool = False) -> float:
    """The mean absolute correlation of n true and estimated latents, under their `matching`."""
    return matching(truth, estimate, spearman=spearman).mean


def congruence(truth: Any, estimate: Any) -> float:
    """The mean absolute Tucker congruence (cosine) between the columns of two loading matrices.

    Columns are paired one to one so that the mean is largest. The mean is over the columns of
    `truth`, and one that is left unpaired counts 0.
    """
    return _matching("congruence", truth, estimate).mean


def amari_distance(truth: Any, estimate: Any) -> float:
    """The Amari index between two d × k mixing matrices, from 0 to 1.

    It is 0 if their columns differ in order and scale alone.
    """
    return _measure("amari_distance", truth, estimate)


def latent_r2(truth: Any, estimate: Any) -> float:
    """The mean leave-one-out R² of the true latents' linear regressions on the estimated ones."""
    return _measure("latent_r2", truth, estimate)
