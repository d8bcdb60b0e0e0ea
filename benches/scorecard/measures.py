"""The errors of an answer. Each is a root mean square, so that ratios of errors are comparable."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import subspace_angles
from scipy.optimize import linear_sum_assignment

from tables import Matrix, Sample


@dataclass(frozen=True)
class Answer:
    """What a fit, a peer or the trivial method gave. What it does not give is None."""

    scores: Matrix | None = None
    loadings: Matrix | None = None
    fitted: Matrix | None = None


def trivial(sample: Sample, measure: str) -> Answer:
    """Column means for missing cells, the sum score for factors, and the columns themselves for sources."""
    means = np.nanmean(sample.values, axis=0)
    deviations = np.nanstd(sample.values, axis=0)
    standardised = np.nan_to_num((sample.values - means) / np.where(deviations > 0, deviations, 1))
    scores = standardised if measure == "sources" else standardised.sum(axis=1, keepdims=True)
    return Answer(scores=scores, fitted=np.broadcast_to(means, sample.values.shape))


def error(measure: str, answer: Answer, sample: Sample) -> float:
    """The error of `answer` by `measure`, or NaN if it gives nothing to measure."""
    if measure == "fills" and answer.fitted is not None:
        return _fill_error(answer.fitted, sample)
    if measure == "loadings" and answer.loadings is not None:
        angles = subspace_angles(np.nan_to_num(answer.loadings), sample.loadings)
        return float(np.sqrt(np.mean(np.sin(angles) ** 2)))
    if measure == "scores" and answer.scores is not None:
        # A row without a score counts as average.
        predictors = np.column_stack([np.ones(len(answer.scores)), np.nan_to_num(answer.scores)])
        residuals = sample.latents - predictors @ np.linalg.lstsq(predictors, sample.latents)[0]
        return float(np.sqrt(np.mean(residuals**2)))
    if measure == "sources" and answer.scores is not None:
        k = sample.latents.shape[1]
        squares = np.corrcoef(sample.latents.T, answer.scores.T)[:k, k:] ** 2
        return float(np.sqrt(1 - squares[linear_sum_assignment(-squares)].mean()))
    return float("nan")


def _fill_error(fitted: Matrix, sample: Sample) -> float:
    """Over the missing cells, in units of their columns' standard deviations."""
    filled = np.where(np.isnan(fitted), np.nanmean(sample.values, axis=0), fitted)
    deviations = sample.complete.std(axis=0)
    # A rare item can be constant in a small sample, and then has no unit of its own.
    deviations[deviations == 0] = 1
    residuals = ((filled - sample.complete) / deviations)[np.isnan(sample.values)]
    return float(np.sqrt(np.mean(residuals**2)))
