"""Simulated tables with a known latent structure and the flaws of real data."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Matrix = NDArray[np.float64]
Kind = Literal["continuous", "binary", "ordinal", "counts", "mixed", "sources"]

# A logistic variable over this is close to a standard normal one.
LOGISTIC_SCALE = 1.702


@dataclass(frozen=True)
class Sample:
    """One data set, and the truth that a fit is scored against."""

    values: Matrix
    # The same cells before any were removed.
    complete: Matrix
    latents: Matrix
    # Standardised for items and measurements, and on the log scale for counts.
    loadings: Matrix


@dataclass(frozen=True)
class Table:
    """How a table is simulated."""

    kind: Kind
    rows: int
    columns: int
    factors: int
    # Each column loads mainly on one factor if True, and on all of them otherwise.
    clusters: bool = True
    factor_correlation: float = 0.0
    # The distribution of every factor or source: a key of `LATENTS`.
    latent: str = "normal"
    # The standard deviation of the loadings on each of eight minor factors.
    minor: float = 0.0
    equal_noise: bool = False
    mixed_units: bool = False
    missing: float = 0.0
    # Whether cells go missing according to the first column, and not by chance alone.
    missing_by_first: bool = False
    # The share of the columns whose events are rare.
    rare: float = 0.0
    outliers: float = 0.0
    # Counts have the variance mean + dispersion × mean².
    dispersion: float = 0.0
    # The standard deviation of the rows' log depths.
    depth: float = 0.0
    mean_count: float = 3.0

    def describe(self) -> str:
        flaws = {
            f"factors correlated at {self.factor_correlation}": self.factor_correlation,
            self.latent: self.latent != "normal",
            "minor factors": self.minor,
            "mixed units": self.mixed_units,
            f"{self.missing:.0%} missing": self.missing,
            "missing by an observed column": self.missing_by_first,
            "rare columns": self.rare,
            "outliers": self.outliers,
            "overdispersed": self.dispersion,
            "unequal depth": self.depth,
        }
        shape = f"{self.kind} {self.rows:,} × {self.columns}, rank {self.factors}"
        return ", ".join([shape, *(flaw for flaw, has_it in flaws.items() if has_it)])

    def draw(self, rng: Generator) -> Sample:
        latents = _latents(self.latent, self.rows, self.factors, rng)
        if self.kind == "sources":
            loadings = rng.standard_normal((self.columns, self.factors))
            values = latents @ loadings.T
            if self.columns > self.factors:
                values += 0.05 * rng.standard_normal(values.shape)
        else:
            loadings = self._loadings(rng)
            minor = self.minor * rng.standard_normal((self.columns, 8))
            common = latents @ loadings.T + rng.standard_normal((self.rows, 8)) @ minor.T
            explained = (loadings**2).sum(axis=1) + (minor**2).sum(axis=1)
            noise = np.sqrt(np.maximum(1 - explained, 0.05))
            values = self._observe(common, np.mean(noise) if self.equal_noise else noise, rng)
        if self.mixed_units:
            values = values * 10 ** rng.uniform(-2, 2, self.columns)
        return Sample(self._spoil(values, rng), values, latents, loadings)

    def _loadings(self, rng: Generator) -> Matrix:
        d, k = self.columns, self.factors
        if self.clusters:
            pattern = 0.05 * rng.standard_normal((d, k))
            pattern[np.arange(d), np.arange(d) % k] = rng.uniform(0.45, 0.85, d)
            correlations = self.factor_correlation + (1 - self.factor_correlation) * np.eye(k)
            return np.asarray(pattern @ np.linalg.cholesky(correlations))
        directions = rng.standard_normal((d, k)) * 0.85 ** np.arange(k)
        lengths = rng.uniform(0.5, 0.9, (d, 1))
        return np.asarray(lengths * directions / np.linalg.norm(directions, axis=1, keepdims=True))

    def _observe(self, common: Matrix, noise: Matrix | np.float64, rng: Generator) -> Matrix:
        is_rare = np.arange(self.columns) >= (1 - self.rare) * self.columns
        if self.kind == "counts":
            log_means = np.log(self.mean_count) + rng.normal(0, 0.7, self.columns) - 3.5 * is_rare
            means = np.exp(log_means + common + self.depth * rng.standard_normal((self.rows, 1)))
            if self.dispersion:
                means *= rng.gamma(1 / self.dispersion, self.dispersion, means.shape)
            return np.asarray(rng.poisson(means), dtype=float)

        measurements = common + noise * rng.standard_normal(common.shape)
        responses = common + noise * rng.logistic(size=common.shape) / LOGISTIC_SCALE
        difficulties = rng.uniform(-1, 1, self.columns)
        binary = (responses > np.where(is_rare, 2.0, difficulties)).astype(float)
        shifts = np.where(is_rare, 2.2, 0.6 * difficulties)
        thresholds = shifts[:, None] + np.array([-1.4, -0.5, 0.4, 1.3])
        ratings = 1.0 + (responses[:, :, None] > thresholds).sum(axis=2)
        if self.kind == "mixed":
            form = np.arange(self.columns) // self.factors % 3
            return np.asarray(np.choose(form, [50 + 10 * measurements, ratings, binary]))
        forms = {"continuous": measurements, "binary": binary, "ordinal": ratings}
        return np.asarray(forms[self.kind])

    def _spoil(self, values: Matrix, rng: Generator) -> Matrix:
        spoiled = values.copy()
        is_outlier = rng.random(values.shape) < self.outliers
        spoiled += is_outlier * 8 * values.std(axis=0) * rng.standard_normal(values.shape)
        chance = np.full(values.shape, self.missing)
        if self.missing_by_first:
            chance *= 2 * (values[:, :1] > np.median(values[:, 0]))
            chance[:, : self.columns // 2] = 0
        return np.where(rng.random(values.shape) < chance, np.nan, spoiled)


LATENTS = ("normal", "skewed", "two groups", "Laplace", "uniform", "Student's t", "assorted")


def _latents(name: str, rows: int, factors: int, rng: Generator) -> Matrix:
    """Independent latents of mean 0 and variance 1."""
    shape = (rows, factors)
    if name == "assorted":
        names = [LATENTS[1 + factor % 5] for factor in range(factors)]
        return np.hstack([_latents(each, rows, 1, rng) for each in names])
    if name == "skewed":
        return np.asarray((rng.gamma(3, size=shape) - 3) / np.sqrt(3))
    if name == "two groups":
        return np.asarray(0.9 * rng.choice([-1, 1], shape) + rng.normal(0, np.sqrt(0.19), shape))
    if name == "Laplace":
        return rng.laplace(0, np.sqrt(0.5), shape)
    if name == "uniform":
        return rng.uniform(-np.sqrt(3), np.sqrt(3), shape)
    if name == "Student's t":
        return np.asarray(rng.standard_t(5, shape) * np.sqrt(0.6))
    return rng.standard_normal(shape)
