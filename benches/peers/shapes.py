"""Seeded tables of any shape, one kind for each family of estimators."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import scipy.sparse
from numpy.random import Generator

Kind = Literal[
    "equal noise",
    "single precision",
    "unequal noise",
    "missing",
    "outliers",
    "Laplace noise",
    "binary",
    "ratings",
    "counts",
    "sparse",
    "sources",
    "labelled",
]


@dataclass(frozen=True)
class Shape:
    rows: int
    columns: int
    rank: int

    def __str__(self) -> str:
        return f"{self.rows:,} × {self.columns:,}, rank {self.rank}"

    def neighbours(self, factor: int) -> list[Shape]:
        """The shapes with `factor` times the rows, `factor` times the columns, and one more rank."""
        return [
            replace(self, rows=factor * self.rows),
            replace(self, columns=factor * self.columns),
            replace(self, rank=self.rank + 1),
        ]


@dataclass(frozen=True)
class Range:
    """The shapes that a call is timed on."""

    max_rows: int
    max_columns: int
    max_rank: int
    max_cells: int
    min_rows: int = 100

    def draw(self, rng: Generator) -> Shape:
        """A shape that is log-uniform in each direction, with enough rows and columns for its rank."""

        def log_uniform(low: int, high: int) -> int:
            return int(np.exp(rng.uniform(np.log(low), np.log(high + 1))))

        while True:
            rows = log_uniform(self.min_rows, self.max_rows)
            columns = log_uniform(6, self.max_columns)
            rank = log_uniform(1, self.max_rank)
            if rows * columns <= self.max_cells and 3 * (rank + 1) <= min(rows // 5, columns):
                return Shape(rows, columns, rank)


@dataclass(frozen=True)
class Table:
    values: Any
    targets: Any = None


def simulate(kind: Kind, shape: Shape, seed: int) -> Table:
    """A table of this `kind` with a signal of the shape's rank, whose columns have variance near 1."""
    rng = np.random.default_rng(seed)
    n, d, k = shape.rows, shape.columns, shape.rank
    loadings = rng.standard_normal((k, d)) / np.sqrt(k)
    if kind in ("sources", "labelled"):
        latents = rng.laplace(size=(n, k))
        values = latents @ loadings + (0.01 * rng.standard_normal((n, d)) if d > k else 0.0)
        if kind == "sources":
            return Table(values)
        return Table(np.maximum(values, 0.2 * values), latents + 0.1 * rng.standard_normal((n, k)))
    if kind == "sparse":
        rates = rng.gamma(0.5, size=(n, k)) @ rng.gamma(0.5, size=(k, d))
        counts = rng.poisson(0.05 * rates / rates.mean())
        return Table(scipy.sparse.csr_array(np.log1p(counts)))

    signal = rng.standard_normal((n, k)) @ loadings
    intercepts = 0.5 * rng.standard_normal(d)
    if kind == "binary":
        return Table((rng.logistic(size=(n, d)) < 1.5 * signal + intercepts).astype(float))
    if kind == "ratings":
        responses = 1.5 * signal + intercepts + rng.logistic(size=(n, d))
        return Table(1.0 + np.digitize(responses, [-2.5, -0.8, 0.8, 2.5]))
    if kind == "counts":
        return Table(rng.poisson(np.exp(1 + 0.5 * signal + intercepts)).astype(float))

    noise = rng.laplace(size=(n, d)) if kind == "Laplace noise" else rng.standard_normal((n, d))
    if kind == "unequal noise":
        noise *= rng.uniform(0.5, 1.5, d)
    elif kind == "outliers":
        noise *= np.where(rng.random((n, d)) < 0.9, 0.3, 3.0)
    values = signal + intercepts + 0.7 * noise
    if kind == "missing":
        values[rng.random((n, d)) < 0.2] = np.nan
    return Table(values.astype(np.float32) if kind == "single precision" else values)
