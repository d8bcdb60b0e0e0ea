"""marginal against the two packages called mirt, of R and of Python."""

from __future__ import annotations

from functools import partial
from importlib.metadata import version

import numpy as np

from harness import Bench, Comparison, Matrix, Result, quickest


def minus_log_likelihood(y: Matrix, slopes: Matrix, intercepts: Matrix) -> float:
    """Of a rank-2 model with a normal latent, by a Gauss-Hermite rule that neither side uses."""
    side, side_weights = np.polynomial.hermite_e.hermegauss(81)
    nodes = np.stack(np.meshgrid(side, side), axis=-1).reshape(-1, 2)
    weights = np.outer(side_weights, side_weights).ravel() / side_weights.sum() ** 2
    logits = slopes @ nodes.T + intercepts
    cumulants = np.logaddexp(0.0, logits).sum(axis=0)
    blocks = np.array_split(y, 100)
    return -float(sum(np.log(np.exp(rows @ logits - cumulants) @ weights).sum() for rows in blocks))


def in_r(bench: Bench, y: Matrix, rank: int, *how: str) -> tuple[float, Matrix, str]:
    """The seconds, the slopes with the intercepts or thresholds after them, and the version."""
    table = bench.new_path("values.csv")
    np.savetxt(table, y, fmt="%.0f", delimiter=",")
    said = bench.script("mirt.R", table, rank, *(how or ("2PL", "EM")))
    coefficients = np.array(said["coefficients"].split(), dtype=np.float64)
    return float(said["seconds"]), coefficients.reshape(-1, y.shape[1]).T, said["version"]


def in_python(y: Matrix, rank: int) -> tuple[float, Matrix, str]:
    from mirt import fit_mirt

    responses = y.astype(np.int64)
    work = partial(fit_mirt, responses, n_factors=rank, compute_standard_errors=False)
    seconds, fit = quickest(work, repeats=2)
    slopes, difficulties = (fit.model.parameters[name] for name in ("discrimination", "difficulty"))
    return seconds, np.column_stack([slopes, -slopes.sum(axis=1) * difficulties]), version("mirt")


def marginal(bench: Bench, language: str) -> Result:
    n, d, rank = 20_000, 20, 2
    rng = np.random.default_rng(1)
    logits = rng.standard_normal((n, rank)) @ rng.standard_normal((rank, d)) + np.linspace(-1, 1, d)
    y = (rng.logistic(size=(n, d)) < logits).astype(np.float64)
    ours = bench.fit("marginal", y, rank, {"latent": "normal"}, repeats=3)
    seconds, coefficients, its_version = (
        in_r(bench, y, rank) if language == "R" else in_python(y, rank)
    )
    return Result(
        ours.seconds,
        seconds,
        "minus the log-likelihood",
        minus_log_likelihood(y, ours.matrix("loadings.csv"), ours.matrix("intercepts.csv")),
        minus_log_likelihood(y, coefficients[:, :rank], coefficients[:, rank:]),
        its_version,
        tolerance=1e-9,
        work=ours.work,
    )


FIT = "marginal, normal latent, 20,000 × 20, rank 2"
COMPARISONS = [
    Comparison(FIT, f"mirt in {language}", 1, partial(marginal, language=language))
    for language in ("Python", "R")
]
