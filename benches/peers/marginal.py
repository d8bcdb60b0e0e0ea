"""marginal against mirt."""

from __future__ import annotations

import numpy as np

from harness import Bench, Comparison, Matrix, Result


def minus_log_likelihood(y: Matrix, slopes: Matrix, intercepts: Matrix) -> float:
    """Of a rank-2 model with a normal latent, by a Gauss-Hermite rule that neither side uses."""
    side, side_weights = np.polynomial.hermite_e.hermegauss(81)
    nodes = np.stack(np.meshgrid(side, side), axis=-1).reshape(-1, 2)
    weights = np.outer(side_weights, side_weights).ravel() / side_weights.sum() ** 2
    logits = slopes @ nodes.T + intercepts
    cumulants = np.logaddexp(0.0, logits).sum(axis=0)
    blocks = np.array_split(y, 100)
    return -float(sum(np.log(np.exp(rows @ logits - cumulants) @ weights).sum() for rows in blocks))


def marginal(bench: Bench) -> Result:
    n, d, rank = 20_000, 20, 2
    rng = np.random.default_rng(1)
    logits = rng.standard_normal((n, rank)) @ rng.standard_normal((rank, d)) + np.linspace(-1, 1, d)
    y = (rng.logistic(size=(n, d)) < logits).astype(np.float64)
    ours = bench.fit("marginal", y, rank, {"latent": "normal"}, repeats=3)

    table = bench.new_path("values.csv")
    np.savetxt(table, y, fmt="%d", delimiter=",")
    peer = bench.script("mirt.R", table, rank)
    coefficients = np.array(peer["coefficients"].split(), dtype=np.float64).reshape(rank + 1, d).T
    grid = ours.report["statistics"]
    return Result(
        ours.seconds,
        float(peer["seconds"]),
        "minus the log-likelihood",
        minus_log_likelihood(y, ours.matrix("loadings.csv"), ours.matrix("intercepts.csv")),
        minus_log_likelihood(y, coefficients[:, :rank], coefficients[:, rank:]),
        peer["version"],
        tolerance=1e-9,
        # Each evaluation multiplies the patterns' statistics by the nodes, and their posteriors back.
        flops=4 * (rank + 1) * grid["patterns"] * grid["nodes"] * (ours.report["iterations"] + 1),
    )


COMPARISONS = [Comparison("marginal, normal latent, 20,000 × 20, rank 2", "mirt", 30, marginal)]
