"""fastica against scikit-learn and Picard."""

from __future__ import annotations

from functools import partial
from importlib.metadata import version

import numpy as np

from harness import Bench, Comparison, Matrix, Result, quickest


def minus_contrast(sources: Matrix) -> float:
    """−Σ |E ln cosh s − E ln cosh ν|, with ν standard normal."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(200)
    gaussian = np.average(np.log(np.cosh(nodes)), weights=weights)
    standardised = (sources - sources.mean(axis=0)) / sources.std(axis=0)
    return -float(np.sum(np.abs(np.log(np.cosh(standardised)).mean(axis=0) - gaussian)))


def fastica(bench: Bench, package: str) -> Result:
    n, d = 100_000, 32
    rng = np.random.default_rng(1)
    y = rng.laplace(size=(n, d)) @ rng.standard_normal((d, d))
    ours = bench.fit("fastica", y, d, {"contrast": "logcosh"})
    if package == "python-picard":
        from picard import picard

        seconds, found = quickest(lambda: picard(y.T, random_state=0), repeats=2)
        sources = found[2].T
    else:
        from sklearn.decomposition import FastICA

        seconds, peer = quickest(lambda: FastICA(d, random_state=0).fit(y))
        sources = peer.transform(y)
    return Result(
        ours.seconds,
        seconds,
        "minus the contrast",
        minus_contrast(y @ ours.matrix("unmixing.csv")),
        minus_contrast(sources),
        version(package),
        work=ours.work,
    )


FIT = "fastica, 100,000 × 32"
COMPARISONS = [
    Comparison(FIT, "scikit-learn", 3, partial(fastica, package="scikit-learn")),
    Comparison(FIT, "Picard", 1, partial(fastica, package="python-picard")),
]
