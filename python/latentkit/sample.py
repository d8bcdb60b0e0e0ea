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
        raise ValueError(f"{name} is {rows} × {columns}, and {height} × {width or 'k'} is needed")
    if not np.isfinite(matrix).all():
        raise ValueError(f"{name} has a value that is not finite")
    return matrix


@dataclass(eq=False)
class Sample:
    """One data set and its truth. Estimators are given the values, weights and targets only."""

    values: Any
    """The n × d observations. NaN is a missing cell."""
    _: KW_ONLY
    basis: Any = None
    """d × k, spanning the true subspace, for `subspace_error`."""
    loadings: Any = None
    """d × k, of latents of variance 1. They serve as the basis too."""
    latents: Any = None
    """The n × k true latents."""
    weights: Any = None
    """The n × d weights of the cells."""
    targets: Any = None
    """The n × tasks labels, for the supervised estimators."""
    held_out: "Sample | None" = None
    """Fresh rows with their latents and targets, for `mcc`, `latent_r2`, `r2` and `accuracy`."""
    independent: "Sample | None" = None
    """Fresh rows whose latents are independent, for `mcc_independent`."""
    rank: int | None = None
    """The rank to ask of the estimators, if no matrix here shows it."""
    parameters: Mapping[str, Any] | None = None
    """True numbers or arrays by name, to compare with the estimates of the same names."""
    truth: Any = None
    """Anything else that your metrics need."""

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
                raise ValueError(f"{name} must be a Sample with the same {d} columns")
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
    """A function `score(fit, sample)`, with the value that it should tend to and its axis label."""

    score: Callable[[Any, Sample], float | None]
    _: KW_ONLY
    goal: Literal["zero", "one"] | None = None
    """The value that it should tend to. A metric that has one gets verdicts."""
    label: str | None = None
    """Its name on an axis."""
