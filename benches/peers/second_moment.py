"""pca against scikit-learn and irlba, and variance-ignoring against statsmodels."""

from __future__ import annotations

from functools import partial
from importlib.metadata import version

import numpy as np

from harness import Bench, Comparison, Matrix, Result, quickest


def factor_data(n: int, d: int, rank: int, unequal: bool = False) -> Matrix:
    """Normal factors with standard normal loadings, column means, and noise of about unit size."""
    rng = np.random.default_rng(1)
    noise = rng.standard_normal((n, d)) * (np.linspace(0.5, 1.5, d) if unequal else 1.0)
    signal = rng.standard_normal((n, rank)) @ rng.standard_normal((rank, d))
    return np.asarray(signal + noise + rng.standard_normal(d), dtype=np.float64)


def falling_data(n: int, d: int, power: float) -> Matrix:
    """Normal rows whose j-th variance, in a random basis, is j to the minus `power`."""
    rng, size = np.random.default_rng(1), min(n, d)
    basis = np.linalg.qr(rng.standard_normal((d, size)))[0]
    scores = rng.standard_normal((n, size)) * np.arange(1, size + 1) ** (-power / 2)
    return np.asarray(scores @ basis.T + rng.standard_normal(d), dtype=np.float64)


def residual(y: Matrix, basis: Matrix) -> float:
    centred = y - y.mean(axis=0)
    return float(np.sum((centred - centred @ basis @ basis.T) ** 2))


def pca(bench: Bench, shape: tuple[int, int, int], solver: str) -> Result:
    from sklearn.decomposition import PCA

    n, d, rank = shape
    y = falling_data(n, d, 0.5) if shape == SLOW else factor_data(n, d, rank)
    ours = bench.fit("pca", y, rank)
    if solver == "irlba":
        path = bench.new_path("values.bin")
        y.T.tofile(path)
        said = bench.script("irlba.R", path, n, d, rank)
        seconds, value, its_version = float(said["seconds"]), float(said["value"]), said["version"]
    else:
        model = PCA(rank, svd_solver=solver, random_state=0)
        seconds, peer = quickest(lambda: model.fit(y), repeats=3 if shape == SLOW else 5)
        value, its_version = residual(y, peer.components_.T), version("scikit-learn")
    return Result(
        ours.seconds,
        seconds,
        "residual sum of squares",
        residual(y, ours.matrix("basis.csv")),
        value,
        its_version,
        work=ours.work,
    )


def variance_ignoring(bench: Bench) -> Result:
    from statsmodels.multivariate.factor import Factor

    n, d, rank = 5000, 500, 5
    y = factor_data(n, d, rank, unequal=True)
    # statsmodels can only fit the correlations.
    ours = bench.fit("variance-ignoring", y, rank, {"correlation": "true", "bounded": "false"})
    seconds, peer = quickest(lambda: Factor(y, rank).fit())
    correlation = np.corrcoef(y, rowvar=False)

    def off_diagonal(loadings: Matrix) -> float:
        residuals = correlation - loadings @ loadings.T
        np.fill_diagonal(residuals, 0.0)
        return float(np.sum(residuals**2))

    our_loadings = ours.matrix("loadings.csv") / y.std(axis=0, ddof=1)[:, None]
    return Result(
        ours.seconds,
        seconds,
        "off-diagonal sum of squares",
        off_diagonal(our_loadings),
        off_diagonal(np.real(peer.loadings)),
        version("statsmodels"),
        work=ours.work,
    )


TALL, WIDE, SLOW = (200_000, 100, 10), (2000, 5000, 10), (5000, 2000, 50)
PEERS = {
    "auto": "scikit-learn",
    "arpack": "scikit-learn, ARPACK",
    "covariance_eigh": "scikit-learn, eigh",
    "irlba": "irlba",
}
# On the slow spectrum scikit-learn's own choice, the randomised solver, falls short of the optimum.
ROWS: list[tuple[str, tuple[int, int, int], dict[str, float]]] = [
    ("pca, 200,000 × 100, rank 10", TALL, {"auto": 1.3, "irlba": 1}),
    ("pca, 2,000 × 5,000, rank 10", WIDE, {"auto": 2, "arpack": 1, "irlba": 1}),
    (
        "pca, 5,000 × 2,000, rank 50, slowly falling spectrum",
        SLOW,
        {"arpack": 1.5, "covariance_eigh": 1, "irlba": 1},
    ),
]
COMPARISONS = [
    *(
        Comparison(fit, PEERS[solver], target, partial(pca, shape=shape, solver=solver))
        for fit, shape, targets in ROWS
        for solver, target in targets.items()
    ),
    Comparison("variance-ignoring, 5,000 × 500, rank 5", "statsmodels", 4, variance_ignoring),
]
