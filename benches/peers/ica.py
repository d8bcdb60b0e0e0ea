"""fastica against scikit-learn."""

from __future__ import annotations

from importlib.metadata import version

import numpy as np

from harness import Bench, Comparison, Matrix, Result, quickest


def minus_contrast(sources: Matrix) -> float:
    """−Σ |E ln cosh s − E ln cosh ν|, with ν standard normal."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(200)
    gaussian = np.average(np.log(np.cosh(nodes)), weights=weights)
    standardised = (sources - sources.mean(axis=0)) / sources.std(axis=0)
    return -float(np.sum(np.abs(np.log(np.cosh(standardised)).mean(axis=0) - gaussian)))


def fastica(bench: Bench) -> Result:
    from sklearn.decomposition import FastICA

    n, d, tolerance = 100_000, 32, 1e-6
    rng = np.random.default_rng(1)
    y = rng.laplace(size=(n, d)) @ rng.standard_normal((d, d))
    ours = bench.fit("fastica", y, d, {"starts": 1, "tolerance": tolerance})
    # For tall data `eigh` is the quicker of its two whitening solvers.
    model = FastICA(d, tol=tolerance, whiten_solver="eigh", random_state=0)
    seconds, peer = quickest(lambda: model.fit(y))
    # The Gram matrix and the whitening; then two products a pass, with one pass for the contrast.
    passes = ours.report["iterations"] + 1
    return Result(
        ours.seconds,
        seconds,
        "minus the contrast",
        minus_contrast(y @ ours.matrix("unmixing.csv")),
        minus_contrast(peer.transform(y)),
        version("scikit-learn"),
        flops=(3 + 4 * passes) * n * d * d,
    )


COMPARISONS = [Comparison("fastica, 100,000 × 32, tolerance 1e-6", "scikit-learn", 3, fastica)]
