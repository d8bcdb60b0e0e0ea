"""One simulated data set, an estimate with its uncertainty, and a metric's description."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from . import _checks, _native
from ._estimates import Estimate, entries
from ._labels import Axis, align_columns, align_rows, column_names, row_index
from ._tables import Array, as_matrix

__all__ = ["Estimate", "Metric", "Sample"]


def _finite_matrix(data: Any, name: str, height: int, width: int | None) -> Array:
    """Converts `data` to a finite matrix of this `height`, and of this `width` if one is given."""
    matrix = as_matrix(data, name)
    rows, columns = matrix.shape
    if rows != height or width not in (None, columns):
        raise ValueError(f"{name} is {rows} × {columns}, but it must be {height} × {width or 'k'}")
    if not np.isfinite(matrix).all():
        raise ValueError(f"{name} contains NaN or an infinite value")
    return matrix


@dataclass(eq=False)
class Sample:
    """One simulated data set, together with the truth that generated it.

    A scenario function of a `Study` returns a `Sample`. Estimators see only `values`, `weights` and
    `targets`. Give whichever parts of the truth your metrics need. Each parameter is also an
    attribute. If `values` is a pandas data frame, other data frames are matched to it by label.

    Parameters
    ----------
    values : array-like of shape (n, d)
        The observations. NaN marks a missing value.
    basis : array-like of shape (d, k), optional
        A matrix whose columns span the true subspace. The metric `subspace_error` needs it.
    loadings : array-like of shape (d, k), optional
        The true loadings, for latent variables of variance 1. They are also the default `basis`.
    latents : array-like of shape (n, k), optional
        The true latent variables.
    weights : array-like of shape (n, d), optional
        A weight for each cell.
    targets : array-like of shape (n, tasks), optional
        The targets, for supervised estimators.
    held_out : Sample, optional
        A test set with its own `latents` and `targets`. The metrics `mcc`, `latent_r2`, `r2` and
        `accuracy` are computed on it.
    independent : Sample, optional
        A test set whose latent variables are independent, for the metric `mcc_independent`.
    rank : int, optional
        The rank that the estimators should fit. It is needed only if you give none of `basis`,
        `loadings` and `latents`.
    parameters : dict, optional
        The true values of parameters by name, each a number or an array. They are compared with the
        estimates of the same names.
    truth : object, optional
        Anything else that your own metrics need.

    Examples
    --------
    >>> def draw(n, rng):
    ...     loadings = np.ones((5, 1))
    ...     values = rng.normal(size=(n, 1)) @ loadings.T + rng.normal(size=(n, 5))
    ...     return lk.Sample(values, loadings=loadings)
    """

    values: Any
    _: KW_ONLY
    basis: Any = None
    loadings: Any = None
    latents: Any = None
    weights: Any = None
    targets: Any = None
    held_out: "Sample | None" = None
    independent: "Sample | None" = None
    rank: int | None = None
    parameters: Mapping[str, Any] | None = None
    truth: Any = None

    def __post_init__(self) -> None:
        self._column_names = column_names(self.values, "values")
        self._align_by_labels()
        self.values = as_matrix(self.values, "values")
        self.rank = _checks.optional_integer("rank", self.rank)
        self._true_values = entries(
            {} if self.parameters is None else self.parameters, "parameters"
        )
        for entry in self._true_values:
            if not np.isfinite(entry.value):
                raise ValueError(f"the parameter {entry.name} is not finite")
        n, d = self.values.shape
        self.basis = self.loadings if self.basis is None else self.basis
        heights = {"loadings": d, "basis": d, "latents": n, "weights": n, "targets": n}
        for name, height in heights.items():
            if getattr(self, name) is not None:
                width = d if name == "weights" else None
                setattr(self, name, _finite_matrix(getattr(self, name), name, height, width))
        for name in ("held_out", "independent"):
            other = getattr(self, name)
            if other is not None and not (isinstance(other, Sample) and other.values.shape[1] == d):
                raise ValueError(f"{name} must be a Sample with the same {d} columns as `values`")
            if other is not None:
                setattr(self, name, other._with_columns_of(self, name))

    def _with_columns_of(self, reference: "Sample", name: str) -> "Sample":
        """This sample, called `name`, with its columns matched by label to those of `reference`."""
        own = self._column_names
        wanted = reference._column_names
        if own is None or wanted is None:
            return self
        order = _native.align_columns(wanted.labels, Axis(name, own.labels))
        if order is None:
            return self
        reordered = copy.copy(self)
        reordered._column_names = wanted
        reordered.values = self.values[:, order]
        reordered.weights = None if self.weights is None else self.weights[:, order]
        reordered.loadings = None if self.loadings is None else self.loadings[order]
        reordered.basis = None if self.basis is None else self.basis[order]
        return reordered

    def _align_by_labels(self) -> None:
        """Reorders the other frames to match the index and the column names of `values`."""
        rows = row_index(self.values)
        names = self._column_names
        for name in ("latents", "weights", "targets"):
            setattr(self, name, align_rows(rows, "values", getattr(self, name), name))
        if names is None:
            return
        self.weights = align_columns(names.labels, self.weights, "weights")
        for name in ("loadings", "basis"):
            matrix = align_rows(pd.Index(names.labels), "the columns", getattr(self, name), name)
            setattr(self, name, matrix)


@dataclass(frozen=True)
class Metric:
    """A metric of your own for a `Study`, with its ideal value and its axis label.

    Parameters
    ----------
    score : callable
        A function `score(fit, sample)` of the fitted estimator and the `Sample`. It returns a
        number, or None if the metric does not apply to this fit.
    goal : {"zero", "one"}, optional
        The value that the metric tends to for a consistent estimator. If you give it, the study
        reports whether the metric converges to that value.
    label : str, optional
        The axis label in figures. The default is the metric's name.
    """

    score: Callable[[Any, Sample], float | None]
    _: KW_ONLY
    goal: Literal["zero", "one"] | None = None
    label: str | None = None
