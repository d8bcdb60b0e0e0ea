"""marginal's approximations against glmmTMB and pyPLNmodels, which maximise the same objectives."""

from __future__ import annotations

import numpy as np

from harness import Bench, Comparison, Result
from sparse import RANK, commonest_genes, saved

PLAIN = {"family": "poisson", "prior": "none", "starts": 1}


def laplace(bench: Bench) -> Result:
    n, d, rank = 200, 30, 2
    rng = np.random.default_rng(1)
    signal = rng.standard_normal((n, rank)) @ rng.standard_normal((rank, d)) / 2
    y = rng.poisson(np.exp(signal + np.linspace(-1, 1, d))).astype(np.float64)
    table = bench.new_path("values.csv")
    np.savetxt(table, y, fmt="%.0f", delimiter=",")
    said = bench.script("glmmtmb.R", table, rank, "poisson", environment="glmmtmb")
    ours = bench.fit("marginal", y, rank, PLAIN | {"approximation": "laplace"})
    values = ours.report["objective"], float(said["objective"])
    measure = "minus Laplace's approximation"
    return Result(ours.seconds, float(said["seconds"]), measure, *values, said["version"], 1e-9)


def variational(bench: Bench) -> Result:
    """The peer runs at its defaults, and we run until we pass its bound, which is short of the optimum."""
    counts = commonest_genes()
    said = bench.script("pln_pca.py", bench.save(counts.toarray()), RANK)
    wanted = -float(said["bound"])
    path = saved(bench, counts)
    for iterations in (4, 6, 8, 12, 16, 24, 32, 48, 64):
        settings = PLAIN | {"approximation": "variational", "max_iterations": iterations}
        ours = bench.fit("marginal", path, RANK, settings, repeats=1)
        if (value := ours.report["objective"]) <= wanted:
            break
    measure = "minus the evidence lower bound"
    return Result(ours.seconds, float(said["seconds"]), measure, value, wanted, said["version"], 0)


COUNTS = "marginal, Laplace's approximation, 200 × 30 counts, rank 2"
GENES = "marginal, variational, 3,774 × 3,000 blood cells, rank 10"
COMPARISONS = [
    Comparison(COUNTS, "glmmTMB", 2, laplace),
    Comparison(GENES, "pyPLNmodels", 3, variational),
]
