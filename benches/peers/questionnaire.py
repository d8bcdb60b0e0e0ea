"""marginal on six-point items at rank 5, against the Metropolis-Hastings Robbins-Monro of both mirts."""

from __future__ import annotations

import itertools
import sys
from functools import partial
from importlib.metadata import version

import numpy as np

from harness import Bench, Comparison, Matrix, Result, quickest
from marginal import in_r

RANK = 5


def ratings() -> Matrix:
    """2,800 × 25 levels from 0 to 5, with five items to a factor and 1% of the cells missing."""
    rng, n, d = np.random.default_rng(1), 2800, 25
    slopes = 0.3 * rng.standard_normal((d, RANK))
    slopes[np.arange(d), np.arange(d) // 5] += rng.uniform(1, 2.2, d) * rng.choice([-1, 1], d)
    responses = rng.standard_normal((n, RANK)) @ slopes.T + rng.normal(0, 0.8, d)
    responses += rng.logistic(size=(n, d))
    y = (responses[:, :, None] > np.array([-3, -1.6, -0.6, 0.6, 2.4])).sum(axis=2)
    return np.where(rng.random((n, d)) < 0.01, np.nan, y)


def minus_log_likelihood(y: Matrix, slopes: Matrix, thresholds: Matrix) -> float:
    """By a Gauss-Hermite rule of 7⁵ nodes about each row's mode, which neither side uses."""
    from scipy.special import expit, logsumexp

    side, side_weights = np.polynomial.hermite_e.hermegauss(7)
    digits = np.array(list(itertools.product(range(7), repeat=RANK)))
    nodes = side[digits]
    log_weights = (np.log(side_weights / side_weights.sum())[digits] + nodes**2 / 2).sum(axis=1)
    cuts = np.pad(thresholds, ((0, 0), (1, 1)), constant_values=(np.inf, -np.inf))
    total = 0.0
    for row in y:
        seen = np.flatnonzero(~np.isnan(row))
        v, levels, mode = slopes[seen], row[seen].astype(int), np.zeros(RANK)
        upper, lower = cuts[seen, levels], cuts[seen, levels + 1]
        for step in [0.3] * 10 + [1.0] * 5:
            above, beyond = expit(v @ mode + upper), expit(v @ mode + lower)
            curvatures = above * (1 - above) + beyond * (1 - beyond)
            hessian = np.eye(RANK) + (v.T * curvatures) @ v
            mode += step * np.linalg.solve(hessian, v.T @ (1 - above - beyond) - mode)
        spread = np.linalg.cholesky(np.linalg.inv(hessian))
        u = mode + nodes @ spread.T
        chances = (expit(u @ v.T + upper) - expit(u @ v.T + lower)).prod(axis=1)
        logs = log_weights - (u**2).sum(axis=1) / 2
        total += logsumexp(logs, b=chances) + np.log(np.diag(spread)).sum()
    return -float(total)


def in_python(y: Matrix) -> tuple[float, Matrix, str]:
    from mirt import fit_mirt

    # Its default, EM, would take 21⁵ nodes.
    work = partial(fit_mirt, y, "GRM", RANK, estimation="MHRM", compute_standard_errors=False)
    seconds, fit = quickest(work, repeats=1)
    slopes, places = (fit.model.parameters[name] for name in ("discrimination", "thresholds"))
    thresholds = -slopes.sum(axis=1, keepdims=True) * places
    return seconds, np.column_stack([slopes, thresholds]), version("mirt")


def questionnaire(bench: Bench, language: str) -> Result:
    y = ratings()
    ours = bench.fit("marginal", y, RANK, {"family": "ordinal"}, repeats=3)
    seconds, found, its_version = (
        in_r(bench, y, RANK, "graded", "MHRM") if language == "R" else in_python(y)
    )
    value = minus_log_likelihood(y, ours.matrix("loadings.csv"), ours.matrix("thresholds.csv"))
    print(f"reported {ours.report['objective']:.2f}, integrated {value:.2f}", file=sys.stderr)
    return Result(
        ours.seconds,
        seconds,
        "minus the log-likelihood",
        value,
        minus_log_likelihood(y, found[:, :RANK], found[:, RANK:]),
        its_version,
        tolerance=0,
        work=ours.work,
    )


FIT = "marginal, 2,800 × 25 six-point items, rank 5"
COMPARISONS = [
    Comparison(FIT, f"mirt in {language}", target, partial(questionnaire, language=language))
    for language, target in (("Python", 1), ("R", 20))
]
