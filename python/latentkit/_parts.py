"""Adapters through which the library calls a study's Python functions and estimators."""

import inspect
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.decomposition import FactorAnalysis
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import get_tags

from . import _checks, _native
from ._classes import estimator_from_model
from ._fingerprint import fingerprint, note_end_of_run
from ._tables import Array, as_matrix
from ._turns import Caught, Turns
from .sample import Metric, Sample


class Part:
    """The user's `code` under its `name` in the library's registry."""

    def __init__(self, name: str, code: Any, turns: Turns) -> None:
        self.name = name
        self.fingerprint = fingerprint(code)
        self._code = code
        self._turns = turns

    def note_end_of_run(self) -> None:
        note_end_of_run(self._code, self.fingerprint)


def _names_taken(
    function: Callable[..., Any], first: int, offered: tuple[str, ...], what: str
) -> list[str]:
    """Which of the `offered` names `function` takes, after its `first` positional arguments."""
    try:
        signature = inspect.signature(function)
    except ValueError:
        return []
    taken = [name for name in list(signature.parameters)[first:] if name in offered]
    try:
        signature.bind(*range(first), **dict.fromkeys(taken))
    except TypeError as error:
        raise TypeError(f"{what}: {error}") from None
    return taken


class Scenario(Part):
    def __init__(self, key: str, function: Callable[..., Sample], turns: Turns, n: int) -> None:
        super().__init__(f"python:{key}", function, turns)
        what = f"scenario {key!r} must take (n, rng), and may take `truth_rng`"
        self._takes_truth = bool(_names_taken(function, 2, ("truth_rng",), what))
        try:
            example = self.draw(n, 0, 0)
        except RuntimeError:
            # The run keeps the traceback in its rows.
            self.rank, self.has_basis = 0, True
        else:
            self.rank, self.has_basis = example.rank or 0, example.basis is not None

    def draw(self, n: int, seed: int, truth_seed: int) -> Sample:
        named = {"truth_rng": np.random.default_rng(truth_seed)} if self._takes_truth else {}

        def work(_: Caught) -> Sample:
            sample = self._code(n, np.random.default_rng(seed), **named)
            if not isinstance(sample, Sample):
                raise TypeError(f"it must return a Sample, and gave a {type(sample).__name__}")
            if len(sample.values) != n:
                raise ValueError(f"it must return {n} rows, and gave {len(sample.values)}")
            return sample

        return self._turns.take(work)


@dataclass
class Basis:
    """The fit of a function that returned a matrix, as a metric sees it."""

    basis_: Array
    components_: Array


def _axes_of(fit: Any) -> tuple[Any, bool]:
    """The d × k matrix that spans the estimate, and whether its axes and scales count."""
    for name in ("loadings_", "mixing_"):
        if getattr(fit, name, None) is not None:
            return getattr(fit, name), True
    components = getattr(fit, "components_", None)
    return None if components is None else components.T, isinstance(fit, FactorAnalysis)


class Fitted:
    def __init__(self, fit: Any, columns: int, turns: Turns) -> None:
        if not (hasattr(fit, "transform") or hasattr(fit, "predict")) and _axes_of(fit)[0] is None:
            if fit is None:
                raise TypeError(
                    "it must return a d × k basis or a fitted transformer, and gave None"
                )
            basis = as_matrix(fit, "the basis")
            fit = Basis(basis, basis.T)
        axes, self.has_loadings = _axes_of(fit)
        self.basis = None if axes is None else as_matrix(axes, "the basis")
        self.fit, self.encodes, self._turns = fit, hasattr(fit, "transform"), turns
        if self.basis is not None and len(self.basis) != columns:
            if not self.encodes:
                raise ValueError(
                    f"the basis has shape {self.basis.shape}, and needs {columns} rows"
                )
            # Such as a kernel approximation, whose components are not in the data's space.
            self.basis = None
        # scikit-learn's name for the loadings of independent sources.
        self.has_identified_axes = getattr(fit, "mixing_", None) is not None
        self.converged = True
        self.warnings: list[str] = []
        self.seconds = 0.0

    def _apply(self, method: str, values: Array) -> Array:
        if not hasattr(self.fit, method):
            raise NotImplementedError(f"it has no `{method}`")

        def work(_: Caught) -> Array:
            answer = as_matrix(getattr(self.fit, method)(values), f"the result of `{method}`")
            if len(answer) != len(values):
                raise ValueError(f"`{method}` gave {len(answer)} rows for {len(values)}")
            return answer

        return self._turns.take(work)

    def transform(self, values: Array) -> Array:
        return self._apply("transform", values)

    def predict(self, values: Array) -> Array:
        return self._apply("predict", values)


class Fitter(Part):
    _OFFERED = ("rank", "k", "n_components", "rng", "y", "weights")

    def __init__(self, key: str, method: Any, turns: Turns) -> None:
        self._is_function = not hasattr(method, "fit")
        if self._is_function:
            what = (
                f"estimator {key!r} must take the values, and may take {', '.join(self._OFFERED)}"
            )
            self._taken = _names_taken(method, 1, self._OFFERED, what)
            self.takes_missing, self.takes_weights = True, "weights" in self._taken
            self.needs_targets = self.takes_targets = "y" in self._taken
        else:
            method = clone(method, safe=False)
            tags = get_tags(method) if hasattr(method, "__sklearn_tags__") else None
            # A pipeline's tags do not show that a step fills the gaps.
            self.takes_missing = not tags or tags.input_tags.allow_nan or hasattr(method, "steps")
            self.takes_weights = False
            # The tags of `PLSRegression` and of pipelines do not show that they use the targets. By
            # scikit-learn's convention an estimator that has no use for them ignores them.
            self.needs_targets = bool(tags and tags.target_tags.required)
            self.takes_targets = self.needs_targets or _has_target_parameter(method.fit)
        super().__init__(f"python:{key}", method, turns)

    def fit(
        self, values: Array, y: Array | None, weights: Array | None, rank: int, seed: int
    ) -> Fitted:
        def work(caught: Caught) -> Fitted:
            if self._is_function:
                offered = (rank, rank, rank, np.random.default_rng(seed), y, weights)
                named = dict(zip(self._OFFERED, offered, strict=True))
                started = time.perf_counter()
                fit = self._code(values, **{name: named[name] for name in self._taken})
            else:
                fit = _seeded(clone(self._code, safe=False), seed)
                started = time.perf_counter()
                fit.fit(values) if y is None else fit.fit(values, y[:, 0] if y.shape[1] == 1 else y)
            seconds = time.perf_counter() - started
            fitted = Fitted(fit, values.shape[1], self._turns)
            fitted.seconds = seconds
            messages = (f"{w.category.__name__}: {w.message}" for w in caught)
            fitted.warnings = list(dict.fromkeys(messages))
            fitted.converged = not any(issubclass(w.category, ConvergenceWarning) for w in caught)
            return fitted

        return self._turns.take(work)


def _has_target_parameter(fit: Callable[..., Any]) -> bool:
    """Whether the second parameter of `fit` is that of the targets, under scikit-learn's names."""
    try:
        return list(inspect.signature(fit).parameters)[1:2] in (["y"], ["Y"])
    except ValueError:
        return False


def _seeded(estimator: Any, seed: int) -> Any:
    """Gives the replicate's seed to each `random_state` that is None, inner ones too."""
    parameters = estimator.get_params() if hasattr(estimator, "get_params") else {}
    for name, value in parameters.items():
        if name.rpartition("__")[2] == "random_state" and value is None:
            estimator.set_params(**{name: seed >> 33})
    return estimator


class Scorer(Part):
    def __init__(self, key: str, metric: Metric, turns: Turns) -> None:
        _names_taken(metric.score, 2, (), f"metric {key!r} must take (fit, sample)")
        super().__init__(key, metric.score, turns)
        self.label = metric.label or key
        self.goal = _checks.choice("goal", metric.goal, None, "zero", "one")

    def score(self, fit: Fitted | _native.Model, sample: Sample) -> float | None:
        def work(_: Caught) -> float | None:
            value = self._code(
                fit.fit if isinstance(fit, Fitted) else estimator_from_model(fit), sample
            )
            return None if value is None else float(value)

        return self._turns.take(work)
