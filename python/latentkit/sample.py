"""One simulated data set, and a metric's description."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from . import _checks
from ._labels import columns_like, index_of, names_of, rows_like
from ._tables import matrix_of

__all__ = ["Metric", "Sample"]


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
    """n × k"""
    weights: Any = None
    """n × d"""
    targets: Any = None
    """n × tasks"""
    held_out: "Sample | None" = None
    """Fresh rows with their latents and targets, for `mcc`, `latent_r2`, `r2` and `accuracy`."""
    independent: "Sample | None" = None
    """Fresh rows whose latents are independent, for `mcc_independent`."""
    rank: int | None = None
    """The rank to ask of the estimators, if no matrix here shows it."""
    truth: Any = None
    """Anything else that your metrics need."""

    def __post_init__(self) -> None:
        self._align()
        self.values = matrix_of(self.values, "values")
        self.rank = _checks.optional_whole("rank", self.rank)
        n, d = self.values.shape
        self.basis = self.loadings if self.basis is None else self.basis
        heights = {"loadings": d, "basis": d, "latents": n, "weights": n, "targets": n}
        for name, height in heights.items():
            if getattr(self, name) is None:
                continue
            matrix = matrix_of(getattr(self, name), name)
            rows, columns = matrix.shape
            if rows != height or (name == "weights" and columns != d):
                needed = f"{height} × {d if name == 'weights' else 'k'}"
                raise ValueError(f"{name} is {rows} × {columns}, and {needed} is needed")
            if not np.isfinite(matrix).all():
                raise ValueError(f"{name} has a value that is not finite")
            setattr(self, name, matrix)
        for name in ("held_out", "independent"):
            other = getattr(self, name)
            if other is not None and not (isinstance(other, Sample) and other.values.shape[1] == d):
                raise ValueError(f"{name} must be a Sample with the same {d} columns")

    def _align(self) -> None:
        """Puts the frames that go with the values in the order of its rows and columns."""
        rows, names = index_of(self.values), names_of(self.values, "values")
        for name in ("latents", "weights", "targets"):
            setattr(self, name, rows_like(rows, "values", getattr(self, name), name))
        if names is None:
            return
        self.weights = columns_like(names.labels, self.weights, "weights")
        for name in ("loadings", "basis"):
            matrix = rows_like(pd.Index(names.labels), "the columns", getattr(self, name), name)
            setattr(self, name, matrix)


@dataclass(frozen=True)
class Metric:
    """A function `score(fit, sample)`, with what a bare function cannot say of itself."""

    score: Callable[[Any, Sample], float | None]
    _: KW_ONLY
    goal: Literal["zero", "one"] | None = None
    """The value that it should tend to. A metric that has one gets verdicts."""
    label: str | None = None
    """Its name on an axis."""
