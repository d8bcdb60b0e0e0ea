"""The mixture and laplace estimators in vectorised NumPy, for complete, unweighted data.

The steps, starts and tolerances are latentkit's. Rows that have converged are dropped from the
arrays, and all the rows' normal equations come from one matrix product.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from harness import Matrix

# From residuals x − y, and the slopes that the last step aimed at: row losses, slopes, curvatures.
Loss = Callable[[Matrix, Matrix | None], tuple[Matrix, Matrix, Matrix]]


def standardise(y: Matrix) -> tuple[Matrix, Matrix, float]:
    """The data about its medians and on unit scale, the columns' spreads there, and the scale."""
    centred = y - np.median(y, axis=0)
    spreads = np.quantile(np.abs(centred), 0.9, axis=0)
    scale = float(spreads.mean())
    return centred / scale, spreads / scale, scale


def leading(y: Matrix, rank: int) -> Matrix:
    return np.asarray(np.linalg.eigh(y.T @ y)[1][:, ::-1][:, :rank])


def with_ones(scores: Matrix) -> Matrix:
    return np.column_stack([scores, np.ones(len(scores))])


def equations(weights: Matrix, design: Matrix) -> Matrix:
    """designᵀ diag(w) design for each row w of `weights`."""
    size = design.shape[1]
    outer = (design[:, :, None] * design[:, None, :]).reshape(-1, size * size)
    return np.asarray((weights @ outer).reshape(-1, size, size))


def newton(slopes: Matrix, curvatures: Matrix, design: Matrix) -> tuple[Matrix, Matrix]:
    """Each row's Newton step, to be subtracted, and its decrement."""
    gradient = slopes @ design
    step = np.linalg.solve(equations(curvatures, design), gradient[:, :, None])[:, :, 0]
    return np.asarray(step, dtype=np.float64), np.einsum("ia,ia->i", step, gradient)


def solve_rows(
    y: Matrix, columns: Matrix, scores: Matrix, loss: Loss, tolerance: float, dual: bool
) -> Matrix:
    """The best scores under `columns`, the loadings and then the intercepts, by Newton's method."""
    v, scores, rows = columns[:, :-1], scores.copy(), np.arange(len(y))
    residuals = with_ones(scores) @ columns.T - y
    losses, slopes, curvatures = loss(residuals, None)
    step, decrement = newton(slopes, curvatures, v)
    length: Matrix = np.ones(len(y))
    for _ in range(200):
        going = (length * decrement > max(tolerance, 1e-14) * np.abs(losses)).nonzero()[0]
        if len(going) == 0:
            break
        if len(going) < len(rows):
            rows, residuals, step = rows[going], residuals[going], step[going]
            losses, decrement, length = losses[going], decrement[going], length[going]
            if dual:
                slopes, curvatures = slopes[going], curvatures[going]
        move = (-length[:, None] * step) @ v.T
        trial = residuals + move
        reached, slopes, curvatures = loss(trial, slopes + curvatures * move if dual else None)
        next_step, next_decrement = newton(slopes, curvatures, v)
        promised = length * decrement
        good = reached <= losses - 1e-4 * promised + 1e-14 * np.abs(losses)
        scores[rows[good]] -= length[good, None] * step[good]
        trial[~good] = residuals[~good]
        share = 0.5 * promised / np.maximum(reached - losses + promised, 1e-300)
        residuals, length = trial, np.where(good, 1.0, length * np.clip(share, 0.1, 0.5))
        losses, decrement = (
            np.where(good, reached, losses),
            np.where(good, next_decrement, decrement),
        )
        step[good] = next_step[good]
    return scores


def least_squares(y: Matrix, columns: Matrix) -> Matrix:
    return np.asarray((y - columns[:, -1]) @ np.linalg.pinv(columns[:, :-1]).T)


def smoothed(width: float) -> Loss:
    def loss(residuals: Matrix, aim: Matrix | None) -> tuple[Matrix, Matrix, Matrix]:
        size = np.sqrt(residuals * residuals + width * width)
        inverse = 1.0 / size
        slopes = residuals * inverse
        if aim is not None:
            inverse *= 1.0 - np.clip(aim, -0.999, 0.999, out=aim) * slopes
        return size.sum(axis=1) - width * size.shape[1], slopes, inverse

    return loss


@dataclass
class Profile:
    """The smoothed L1 loss with the scores profiled out."""

    y: Matrix
    columns: Matrix
    scores: Matrix

    def descend(self, width: float, residual: float, tolerance: float) -> tuple[float, float]:
        """Rounds of L-BFGS in the columns' metric. Returns the objective before and after."""
        loss, effort = smoothed(width), 1e-2 * tolerance * width / residual
        self.scores = solve_rows(self.y, self.columns, self.scores, loss, effort, True)
        objectives: list[float] = []
        for steps in (4, 8, 16, 32, 64, 64, 64):
            v, features = self.columns[:, :-1], with_ones(self.scores)
            losses, slopes, inverse = loss(features @ self.columns.T - self.y, None)
            curvatures = inverse * (1.0 - np.minimum(slopes * slopes, 0.999 * np.abs(slopes)))
            inverses = np.linalg.inv(equations(curvatures, v)).reshape(len(self.y), -1)
            leverage = curvatures * (
                inverses @ (v[:, :, None] * v[:, None, :]).reshape(len(v), -1).T
            )
            felt = curvatures * (1.0 - leverage) + 0.05 / residual
            whiten = np.linalg.inv(np.linalg.cholesky(equations(felt.T, features)))
            gradient = np.einsum("jab,jb->ja", whiten, slopes.T @ features)
            objectives.append(float(losses.sum()))
            if 0.5 * np.sum(gradient**2) <= tolerance * objectives[-1]:
                break
            self.round(loss, effort, whiten, (objectives[-1], gradient), tolerance, steps)
        return objectives[0], objectives[-1]

    def round(
        self,
        loss: Loss,
        effort: float,
        whiten: Matrix,
        start: tuple[float, Matrix],
        tolerance: float,
        steps: int,
    ) -> None:
        from scipy.optimize import minimize

        origin, (best, gradient) = self.columns, start
        # SciPy's first step has unit length, which in these units is the Newton step.
        unit = float(np.linalg.norm(gradient))

        def profile(step: Matrix) -> tuple[float, Matrix]:
            nonlocal best
            if not step.any():
                return 0.0, gradient.ravel() / unit
            columns = origin + unit * np.einsum("jba,jb->ja", whiten, step.reshape(origin.shape))
            scores = solve_rows(self.y, columns, self.scores, loss, effort, True)
            features = with_ones(scores)
            losses, slopes, _ = loss(features @ columns.T - self.y, None)
            if losses.sum() <= best:
                best, self.columns, self.scores = losses.sum(), columns, scores
            slopes = np.einsum("jab,jb->ja", whiten, slopes.T @ features)
            return (losses.sum() - start[0]) / unit**2, slopes.ravel() / unit

        limit = np.sqrt(2 * tolerance * start[0] / origin.size) / unit
        options = {"maxiter": steps, "gtol": limit, "ftol": 0.0, "maxcor": 12}
        minimize(profile, np.zeros(origin.size), jac=True, method="L-BFGS-B", options=options)


def laplace(data: Matrix, rank: int, tolerance: float = 1e-7) -> float:
    """The least sum of absolute errors."""
    y, spreads, scale = standardise(data)
    v = leading(np.clip(y, -2 * spreads, 2 * spreads), rank)
    profile = Profile(y, np.column_stack([v, np.zeros(len(v))]), y @ v)
    width = residual = min(1.0, float(np.sqrt(np.mean((y - profile.scores @ v.T) ** 2))))
    while True:
        width *= 0.1
        stage = max(tolerance, 1e-4 * (width / residual) ** 2)
        before, after = profile.descend(width, residual, stage)
        if width <= 0.02 * residual and before - after <= tolerance * after:
            break
        residual = after / y.size
    scores = least_squares(y, profile.columns)
    for width in (1e-1, 1e-2, 1e-3, 1e-5, 1e-7, 1e-9):
        scores = solve_rows(y, profile.columns, scores, smoothed(width), 1e-3 * width, True)
    return scale * float(np.abs(with_ones(scores) @ profile.columns.T - y).sum())


@dataclass(frozen=True)
class Noise:
    """A scale mixture of Gaussians."""

    proportions: Matrix
    deviations: Matrix

    def expect(self, squares: Matrix) -> tuple[Matrix, Matrix]:
        """The rows' losses, and the components' responsibilities for the cells."""
        levels = np.log(self.proportions / (self.deviations * np.sqrt(2 * np.pi)))
        terms = squares * (-0.5 / self.deviations**2)[:, None, None]
        terms += levels[:, None, None]
        largest = terms.max(axis=0)
        terms -= largest
        densities = np.exp(np.maximum(terms, -200.0, out=terms), out=terms).sum(axis=0)
        terms /= densities
        return -(largest + np.log(densities)).sum(axis=1), terms

    def loss(self, residuals: Matrix, _aim: Matrix | None = None) -> tuple[Matrix, Matrix, Matrix]:
        losses, responsibilities = self.expect(residuals * residuals)
        weights = np.tensordot(self.deviations**-2.0, responsibilities, 1)
        return losses, weights * residuals, weights

    def step_rows(self, y: Matrix, columns: Matrix, scores: Matrix) -> Matrix:
        _, slopes, weights = self.loss(with_ones(scores) @ columns.T - y)
        return scores - newton(slopes, weights, columns[:, :-1])[0]


class Point:
    """A point on EM's path: one step for the scores, then the M steps of everything else."""

    def __init__(self, y: Matrix, columns: Matrix, scores: Matrix, noise: Noise) -> None:
        self.columns, self.noise = columns, noise
        self.scores = noise.step_rows(y, columns, scores)
        features = with_ones(self.scores)
        residuals = features @ columns.T - y
        squares = residuals * residuals
        losses, responsibilities = noise.expect(squares)
        self.objective = float(losses.sum())
        weights = np.tensordot(noise.deviations**-2.0, responsibilities, 1)
        self.step = newton((weights * residuals).T, weights.T, features)[0]
        masses = responsibilities.sum(axis=(1, 2))
        self.target = Noise(
            masses / y.size, np.sqrt(np.tensordot(responsibilities, squares) / masses)
        )

    def moved(self, y: Matrix, stride: float, floor: float) -> Point:
        old, new = self.noise, self.target
        proportions = old.proportions * (new.proportions / old.proportions) ** stride
        deviations = old.deviations * (new.deviations / old.deviations) ** stride
        noise = Noise(proportions / proportions.sum(), np.maximum(deviations, floor))
        return Point(y, self.columns - stride * self.step, self.scores, noise)


def mixture(data: Matrix, rank: int, tolerance: float = 1e-8) -> float:
    """The least negative log-likelihood under a learned scale mixture of two Gaussians."""
    y, _, scale = standardise(data)
    means = y.mean(axis=0)
    columns = np.column_stack([leading(y - means, rank), means])
    scores = least_squares(y, columns)
    residual = float(np.sqrt(np.mean((with_ones(scores) @ columns.T - y) ** 2)))
    point = Point(y, columns, scores, Noise(np.array([2, 1]) / 3, residual * np.array([0.5, 2])))
    stride = 1.0
    while True:
        trial = point.moved(y, stride, 0.1 * residual)
        change = (point.objective - trial.objective) / y.size
        point = trial if change > 0 else point
        if change <= tolerance and stride == 1.0:
            break
        stride = 1.5 * stride if change > tolerance else 1.0

    noise, scores = point.noise, least_squares(y, point.columns)
    blur = 0.5 * noise.deviations.max()
    while blur > 0.5 * noise.deviations.min():
        blurred = Noise(noise.proportions, np.hypot(noise.deviations, blur))
        scores, blur = blurred.step_rows(y, point.columns, scores), 0.5 * blur
    scores = solve_rows(y, point.columns, scores, noise.loss, 1e-10, False)
    losses = noise.loss(with_ones(scores) @ point.columns.T - y)[0]
    return float(losses.sum() + y.size * np.log(scale))
