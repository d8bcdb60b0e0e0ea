"""pca, poisson and wlra on sparse tables, each at its default settings.

The blood cells are `pbmc_facs` of the R package fastglmpca (Zheng et al., 2017), saved with a cell
in each row as pbmc.mtx.gz in the folder that $DATA names. The ratings are simulated.
"""

from __future__ import annotations

import os
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from harness import Bench, Comparison, Matrix, Result, Skipped, quickest

if TYPE_CHECKING:
    from scipy.sparse import spmatrix

RANK = 10
# The peers iterate until their test error is within this share of ours.
SAME_ERROR = 1e-3


def blood_cells() -> spmatrix:
    from scipy.io import mmread

    path = Path(os.environ.get("DATA", ""), "pbmc.mtx.gz")
    if not path.is_file():
        raise Skipped("$DATA has no pbmc.mtx.gz")
    return mmread(path).tocsr().astype(np.float64)


def commonest_genes() -> spmatrix:
    """The counts of the 3,000 genes that are seen in the most cells."""
    counts = blood_cells()
    return counts[:, np.sort(np.argsort(-counts.getnnz(axis=0), kind="stable")[:3000])]


def saved(bench: Bench, table: spmatrix) -> Path:
    from scipy.io import mmwrite

    path = bench.new_path("table.mtx")
    mmwrite(path, table)
    return path


def in_r(bench: Bench, *arguments: object) -> tuple[float, float, str]:
    """An R peer's seconds, its value of the measure, and its version."""
    environment = "recosystem" if "recosystem" in arguments else "main"
    said = bench.script("sparse.R", *arguments, environment=environment)
    return float(said["seconds"]), float(said["value"]), said["version"]


def pca(bench: Bench, peer: str) -> Result:
    from sklearn.decomposition import PCA

    counts, rank = blood_cells(), 30
    path = saved(bench, counts)
    ours = bench.fit("pca", path, rank, flags=["--log1p"])
    if peer == "irlba":
        seconds, value, its_version = in_r(bench, peer, path, rank, bench.threads)
    else:
        logs = counts.log1p()
        seconds, fit = quickest(lambda: PCA(rank, svd_solver="arpack", random_state=0).fit(logs))
        kept = float(np.sum(fit.singular_values_**2))
        value = kept / float(np.sum(fit.explained_variance_ratio_)) - kept
        its_version = version("scikit-learn")
    measure = "residual sum of squares"
    return Result(ours.seconds, seconds, measure, ours.report["objective"], value, its_version)


def poisson(bench: Bench) -> Result:
    from glmpca_fast import fit_poisson
    from scipy.special import kl_div

    counts = commonest_genes()
    y = counts.toarray()
    seconds, fit = quickest(lambda: fit_poisson(y, RANK, penalty=1.0), repeats=2)
    u, v = (fit[part].astype(np.float64) for part in ("factors", "loadings"))
    half_deviance = np.sum(kl_div(y, np.exp(fit["intercept"] + u @ v.T)))
    value = float(half_deviance + (np.sum(u**2) + np.sum(v**2)) / 2)
    its_version = version("glmpca-fast")
    settings = {"ridge": 1, "offset": "none"}
    ours = bench.fit("poisson", saved(bench, counts), RANK, settings, repeats=3)
    measure = "penalised half deviance"
    return Result(ours.seconds, seconds, measure, ours.report["objective"], value, its_version)


@cache
def simulated_ratings() -> tuple[spmatrix, spmatrix]:
    """10 million ratings to train on and 500,000 to test, by 70,000 people of 10,000 films.

    Activity and popularity are log-normal. The ten factors fall off, and the noise has deviation 0.8.
    """
    from scipy.sparse import coo_matrix

    rng, shape, sizes = np.random.default_rng(1), (70_000, 10_000), [10_000_000, 500_000]
    shares = [
        rng.lognormal(sigma=sigma, size=n) for n, sigma in zip(shape, (0.8, 1.2), strict=True)
    ]
    rows, columns = (rng.choice(len(p), 14_000_000, p=p / p.sum()) for p in shares)
    places = rng.permutation(np.unique(rows * shape[1] + columns))[: sum(sizes)]
    rows, columns = np.divmod(places, shape[1])
    deviations = 0.6 * 0.93 ** np.arange(RANK)
    u, v = (deviations * rng.standard_normal((n, RANK)) for n in shape)
    values = 3.5 + 0.8 * rng.standard_normal(len(rows))
    for a in range(RANK):
        values += u[rows, a] * v[columns, a]
    training, test = (
        coo_matrix((values[part].round(3), (rows[part], columns[part])), shape=shape)
        for part in (slice(sizes[0]), slice(sizes[0], None))
    )
    return training, test


def ratings(bench: Bench, peer: str) -> Result:
    training, test = simulated_ratings()
    # Twice the noise's variance over the factors' mean variance, as the model implies.
    path, ridge = saved(bench, training), 6.0
    cells = bench.new_path("cells.csv")
    np.savetxt(cells, np.column_stack([test.row, test.col]) + 1, fmt="%d", delimiter=",")
    flags = ["--absent", "missing", "--cells", cells]
    ours = bench.fit("wlra", path, RANK, {"ridge": ridge}, repeats=2, flags=flags)

    def error(fitted: Matrix) -> float:
        return float(np.sqrt(np.mean((test.data - fitted) ** 2)))

    our_error = error(ours.matrix("cells.csv")[:, 1])
    wanted = our_error * (1 + SAME_ERROR)
    if peer == "cmfrec":
        from cmfrec import CMF

        for iterations in (2, 3, 4, 5, 6, 8, 10, 15, 20, 30):
            model = CMF(
                RANK,
                lambda_=ridge / 2,
                user_bias=False,
                niter=iterations,
                nthreads=bench.threads,
                precompute_for_predictions=False,
            )
            seconds, _ = quickest(partial(model.fit, training), repeats=1)
            if (value := error(model.predict(test.row, test.col))) <= wanted:
                break
        its_version = version(peer)
    else:
        tried = "100" if peer == "softImpute" else "5,10,15,20,30,50,100"
        arguments = [path, RANK, bench.threads, saved(bench, test), ridge, wanted, tried]
        seconds, value, its_version = in_r(bench, peer, *arguments)
    measure = "test RMSE"
    return Result(ours.seconds, seconds, measure, our_error, value, its_version, SAME_ERROR)


CELLS = "sparse pca, 3,774 × 16,791 blood cells, rank 30"
GENES = "sparse poisson, 3,774 × 3,000 blood cells, rank 10"
RATINGS = "sparse wlra, 10 million ratings, rank 10"
COMPARISONS = [
    Comparison(CELLS, "scikit-learn, ARPACK", 2, partial(pca, peer="scikit-learn")),
    Comparison(CELLS, "irlba", 1, partial(pca, peer="irlba")),
    Comparison(GENES, "glmpca-fast", 6, poisson),
    Comparison(RATINGS, "softImpute", 1, partial(ratings, peer="softImpute")),
    Comparison(RATINGS, "cmfrec", 1, partial(ratings, peer="cmfrec")),
    Comparison(RATINGS, "LIBMF, in recosystem", 1, partial(ratings, peer="recosystem")),
]
