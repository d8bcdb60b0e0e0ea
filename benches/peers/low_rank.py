"""The dense low-rank fits against statsmodels, glmpca, glmpca-fast and, where no tool has them, NumPy."""

from __future__ import annotations

from functools import partial
from importlib.metadata import version

import numpy as np

import low_rank_numpy
from harness import Bench, Comparison, Matrix, Result, quickest


def signal(rng: np.random.Generator, n: int, d: int, rank: int) -> Matrix:
    """Normal factors with standard normal loadings, and column means."""
    factors = rng.standard_normal((n, rank)) @ rng.standard_normal((rank, d))
    return np.asarray(factors + 0.5 * rng.standard_normal(d), dtype=np.float64)


def wlra(bench: Bench) -> Result:
    from statsmodels.multivariate.pca import PCA

    n, d, rank = 20_000, 100, 5
    rng = np.random.default_rng(1)
    y = signal(rng, n, d, rank) + rng.standard_normal((n, d))
    y[rng.random((n, d)) < 0.3] = np.nan
    ours = bench.fit("wlra", y, rank, {"ridge": 0})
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
        work=ours.work,
    )


def logistic(bench: Bench) -> Result:
    n, d, rank, ridge = 5000, 100, 5, 1
    rng = np.random.default_rng(1)
    y = (rng.logistic(size=(n, d)) < 0.7 * signal(rng, n, d, rank)).astype(np.float64)
    path = bench.new_path("values.csv")
    np.savetxt(path, y, fmt="%d", delimiter=",")
    peer = bench.script("glmpca.R", path, rank, ridge)
    ours = bench.fit("logistic", y, rank, {"ridge": ridge})
    return Result(
        ours.seconds,
        float(peer["seconds"]),
        "penalised half deviance",
        ours.report["objective"],
        float(peer["objective"]),
        peer["version"],
        work=ours.work,
    )


def poisson(bench: Bench) -> Result:
    from glmpca_fast import fit_poisson
    from scipy.special import kl_div

    n, d, rank, ridge = 5000, 200, 5, 1
    rng = np.random.default_rng(1)
    y = rng.poisson(np.exp(1 + 0.25 * signal(rng, n, d, rank))).astype(np.float64)
    ours = bench.fit("poisson", y, rank, {"ridge": ridge, "offset": "none"})
    seconds, fit = quickest(lambda: fit_poisson(y, rank, penalty=ridge), repeats=2)
    u, v = (fit[part].astype(np.float64) for part in ("factors", "loadings"))
    half_deviance = np.sum(kl_div(y, np.exp(fit["intercept"] + u @ v.T)))
    return Result(
        ours.seconds,
        seconds,
        "penalised half deviance",
        ours.report["objective"],
        float(half_deviance + ridge * (np.sum(u**2) + np.sum(v**2)) / 2),
        version("glmpca-fast"),
        work=ours.work,
    )


def robust(bench: Bench, name: str) -> Result:
    n, d, rank = 10_000, 50, 3
    rng = np.random.default_rng(1)
    y = signal(rng, n, d, rank)
    if name == "mixture":
        y += rng.standard_normal((n, d)) * np.where(rng.random((n, d)) < 0.9, 0.3, 3.0)
    else:
        y += rng.laplace(size=(n, d))
    settings = {"ridge": 0, "floor": 0.1} if name == "mixture" else {"ridge": 0}
    ours = bench.fit(name, y, rank, settings)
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
        work=ours.work,
    )


COMPARISONS = [
    Comparison("wlra, 20,000 × 100, rank 5, 30% missing", "statsmodels, fill-em", 6, wlra),
    Comparison("logistic, 5,000 × 100, rank 5, ridge 1", "glmpca", 1, logistic),
    Comparison("poisson, 5,000 × 200, rank 5, ridge 1", "glmpca-fast", 1, poisson),
    *(
        Comparison(f"{name}, 10,000 × 50, rank 3", "NumPy", 1, partial(robust, name=name))
        for name in ("mixture", "laplace")
    ),
]
