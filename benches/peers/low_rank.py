"""wlra against statsmodels, logistic against glmpca, and mixture and laplace against NumPy.

Every side has one start.
"""

from __future__ import annotations

from importlib.metadata import version

import numpy as np

import low_rank_numpy
from harness import Bench, Comparison, Fitted, Matrix, Result, quickest


def signal(rng: np.random.Generator, n: int, d: int, rank: int) -> Matrix:
    """Normal factors with standard normal loadings, and column means."""
    factors = rng.standard_normal((n, rank)) @ rng.standard_normal((rank, d))
    return np.asarray(factors + 0.5 * rng.standard_normal(d), dtype=np.float64)


def passes(ours: Fitted) -> int:
    """One for each iteration, and four to start, check and score. A line search can take more."""
    return int(ours.report["iterations"]) + 4


def flops(ours: Fitted, y: Matrix, rank: int) -> float:
    """The start's Gram matrix; then in each pass X twice, the rows' equations and both gradients."""
    n, d = y.shape
    return float(n * d * (d + passes(ours) * (rank * (rank + 1) + 8 * rank)))


def wlra(bench: Bench) -> Result:
    from statsmodels.multivariate.pca import PCA

    n, d, rank = 20_000, 100, 5
    rng = np.random.default_rng(1)
    y = signal(rng, n, d, rank) + rng.standard_normal((n, d))
    y[rng.random((n, d)) < 0.3] = np.nan
    ours = bench.fit("wlra", y, rank, {"starts": 1}, repeats=3)
    seconds, peer = quickest(
        lambda: PCA(y, rank, standardize=False, method="eig", missing="fill-em"), repeats=2
    )
    return Result(
        ours.seconds,
        seconds,
        "residual sum of squares",
        ours.report["objective"],
        float(np.nansum((y - peer.projection) ** 2)),
        version("statsmodels"),
        flops=flops(ours, y, rank),
        # The values and the weights.
        bytes_read=2 * y.nbytes * passes(ours),
    )


def logistic(bench: Bench) -> Result:
    n, d, rank, ridge = 5000, 100, 5, 1
    rng = np.random.default_rng(1)
    y = (rng.logistic(size=(n, d)) < 0.7 * signal(rng, n, d, rank)).astype(np.float64)
    path = bench.new_path("values.csv")
    np.savetxt(path, y, fmt="%d", delimiter=",")
    peer = bench.script("glmpca.R", path, rank, ridge)
    ours = bench.fit("logistic", y, rank, {"starts": 1, "ridge": ridge}, repeats=3)
    return Result(
        ours.seconds,
        float(peer["seconds"]),
        "penalised half deviance",
        ours.report["objective"],
        float(peer["objective"]),
        peer["version"],
        flops=flops(ours, y, rank),
    )


def robust(bench: Bench, name: str) -> Result:
    n, d, rank = 10_000, 50, 3
    rng = np.random.default_rng(1)
    y = signal(rng, n, d, rank)
    if name == "mixture":
        y += rng.standard_normal((n, d)) * np.where(rng.random((n, d)) < 0.9, 0.3, 3.0)
    else:
        y += rng.laplace(size=(n, d))
    ours = bench.fit(name, y, rank, {"starts": 1}, repeats=3)
    fit = low_rank_numpy.mixture if name == "mixture" else low_rank_numpy.laplace
    seconds, objective = quickest(lambda: fit(y, rank), repeats=2)
    measure = "negative log-likelihood" if name == "mixture" else "sum of absolute errors"
    return Result(
        ours.seconds,
        seconds,
        measure,
        ours.report["objective"],
        objective,
        version("numpy"),
        flops=flops(ours, y, rank),
    )


COMPARISONS = [
    Comparison("wlra, 20,000 × 100, rank 5, 30% missing", "statsmodels PCA, fill-em", 8, wlra),
    Comparison("logistic, 5,000 × 100, rank 5, ridge 1", "glmpca, Fisher scoring", 30, logistic),
    Comparison(
        "mixture, 10,000 × 50, rank 3",
        "the same algorithm in NumPy",
        5,
        lambda bench: robust(bench, "mixture"),
    ),
    Comparison(
        "laplace, 10,000 × 50, rank 3",
        "the same algorithm in NumPy",
        5,
        lambda bench: robust(bench, "laplace"),
    ),
]
