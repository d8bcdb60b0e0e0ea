"""The `unequal-noise` study against the same study in vectorised NumPy."""

from __future__ import annotations

import csv
import tomllib
from typing import Any

import numpy as np

from harness import Bench, Comparison, Matrix, Result, quickest


def leading(covariances: Matrix, rank: int) -> tuple[Matrix, Matrix]:
    values, vectors = np.linalg.eigh(covariances)
    return values[:, -rank:], vectors[:, :, -rank:]


def variance_ignoring(covariances: Matrix, rank: int) -> Matrix:
    """Principal-axis iteration from one start, on all replicates at once."""
    reduced = covariances.copy()
    diagonal = np.einsum("rjj->rj", reduced)
    for _ in range(1000):
        values, vectors = leading(reduced, rank)
        common = np.einsum("rja,ra->rj", vectors**2, np.maximum(values, 0.0))
        change = np.abs(common - diagonal).max()
        diagonal[...] = common
        if change < 1e-7:
            break
    return vectors


def numpy_study(study: dict[str, Any]) -> list[float]:
    """The error of every variance-ignoring fit; PCA's are computed too, as in the study."""
    rng = np.random.default_rng(study["seed"])
    d, rank = study["common"]["dim"], study["common"]["rank"]
    truth = np.cos(np.pi * np.outer(np.arange(d) + 0.5, np.arange(1, rank + 1)) / d)
    truth /= np.linalg.norm(truth, axis=0)
    loadings = truth * study["common"]["factor_sd"]

    def covariance(n: int, noise_sd: Matrix) -> Matrix:
        y = rng.standard_normal((n, d))
        y *= noise_sd
        y += rng.standard_normal((n, rank)) @ loadings.T
        y -= y.mean(axis=0)
        return np.asarray(y.T @ y / (n - 1), dtype=np.float64)

    def errors(bases: Matrix) -> list[float]:
        outside = bases - truth @ (truth.T @ bases)
        return list(np.linalg.svd(outside, compute_uv=False)[:, 0])

    found = []
    for scenario in study["scenario"]:
        noise_sd = np.linspace(scenario["noise_sd"][0], scenario["noise_sd"][1], d)
        for n in study["sizes"]:
            covariances = np.stack([covariance(n, noise_sd) for _ in range(study["replicates"])])
            errors(leading(covariances, rank)[1])
            found += errors(variance_ignoring(covariances, rank))
    return found


def whole_study(bench: Bench) -> Result:
    study = tomllib.loads(bench.command("study", "show", "unequal-noise"))

    def ours() -> list[float]:
        folder = bench.new_path("study")
        bench.command("study", "run", "unequal-noise", "--threads", bench.threads, "--out", folder)
        with (folder / "replicates.csv").open(encoding="utf-8") as file:
            rows = csv.DictReader(file)
            return [float(row["value"]) for row in rows if row["estimator"] == "variance-ignoring"]

    our_seconds, our_errors = quickest(ours, repeats=2)
    peer_seconds, peer_errors = quickest(lambda: numpy_study(study), repeats=2)
    return Result(
        our_seconds,
        peer_seconds,
        "geometric mean error of variance-ignoring",
        float(np.exp(np.log(our_errors).mean())),
        float(np.exp(np.log(peer_errors).mean())),
        np.__version__,
        # The two sides draw different data: this is three Monte Carlo standard errors of the ratio.
        tolerance=3 * 0.27 * (2 / len(our_errors)) ** 0.5,
    )


COMPARISONS = [Comparison("the `unequal-noise` study, whole", "vectorised NumPy", 3, whole_study)]
