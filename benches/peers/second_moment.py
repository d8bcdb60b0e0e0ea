"""pca against scikit-learn, and variance-ignoring against statsmodels."""

from __future__ import annotations

from importlib.metadata import version

import numpy as np

from harness import Bench, Comparison, Matrix, Result, quickest


def factor_data(n: int, d: int, rank: int, unequal: bool = False) -> Matrix:
    """Normal factors with standard normal loadings, column means, and noise of about unit size."""
    rng = np.random.default_rng(1)
    noise = rng.standard_normal((n, d)) * (np.linspace(0.5, 1.5, d) if unequal else 1.0)
    signal = rng.standard_normal((n, rank)) @ rng.standard_normal((rank, d))
    return np.asarray(signal + noise + rng.standard_normal(d), dtype=np.float64)


def pca(bench: Bench, n: int, d: int, solver: str) -> Result:
    from sklearn.decomposition import PCA

    rank = 10
    y = factor_data(n, d, rank)
    ours = bench.fit("pca", y, rank)
    seconds, peer = quickest(lambda: PCA(rank, svd_solver=solver, random_state=0).fit(y))
    centred = y - y.mean(axis=0)

    def residual(basis: Matrix) -> float:
        return float(np.sum((centred - centred @ basis @ basis.T) ** 2))

    return Result(
        ours.seconds,
        seconds,
        "residual sum of squares",
        residual(ours.matrix("basis.csv")),
        residual(peer.components_.T),
        version("scikit-learn"),
        flops=n * d * d if n > d else 0,
        # The check of the input and the Gram matrix; or the check, the Lanczos passes and the loadings.
        bytes_read=y.nbytes * (2 if n > d else 3),
    )


def variance_ignoring(bench: Bench) -> Result:
    from statsmodels.multivariate.factor import Factor

    n, d, rank = 5000, 500, 5
    y = factor_data(n, d, rank, unequal=True)
    # statsmodels fits the correlations, from one start.
    ours = bench.fit("variance-ignoring", y, rank, {"starts": 1, "correlation": "true"})
    seconds, peer = quickest(lambda: Factor(y, rank, method="pa").fit())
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
        flops=n * d * d,
    )


COMPARISONS = [
    Comparison(
        "pca, 200,000 × 100, rank 10",
        "scikit-learn, default solver",
        1.3,
        lambda bench: pca(bench, 200_000, 100, "auto"),
    ),
    Comparison(
        "pca, 2,000 × 5,000, rank 10",
        "scikit-learn, randomized",
        2,
        lambda bench: pca(bench, 2000, 5000, "randomized"),
    ),
    Comparison(
        "variance-ignoring, 5,000 × 500, rank 5", "statsmodels Factor", 4, variance_ignoring
    ),
]
