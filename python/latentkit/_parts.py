"""Adapters through which the library calls a study's Python functions and estimators."""

import inspect
import threading
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.decomposition import FactorAnalysis
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import get_tags
from threadpoolctl import ThreadpoolController

from . import _checks, _native
from ._classes import estimator_of
from ._fingerprint import fingerprint
from ._tables import Array, matrix_of
from .sample import Metric, Sample


@dataclass
class Turns:
    """Runs the user's code one call at a time, since little of it is written for threads."""

    job: _native.Job | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)
    pools: Any = field(default_factory=ThreadpoolController)

    @contextmanager
    def take(self) -> Iterator[list[warnings.WarningMessage]]:
        # BLAS on one thread gives the same rows on any machine's number of cores.
        with self.lock, self.pools.limit(limits=1), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                yield caught
            except MemoryError:
                raise
            except BaseException as error:
                if isinstance(error, KeyboardInterrupt) and self.job is not None:
                    self.job.cancel()
                raise RuntimeError(_with_traceback(error)) from None


def _with_traceback(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    lines = traceback.format_list([frame for frame in frames if frame.filename != __file__])
    head = "".join(traceback.format_exception_only(error)).strip()
    return (
        "".join([f"{head}\nTraceback (most recent call last):\n", *lines]).strip()
        if lines
        else head
    )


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


class Scenario:
    def __init__(self, key: str, function: Callable[..., Sample], turns: Turns, n: int) -> None:
        self.name, self.revision = f"python:{key}", fingerprint(function)
        self._function, self._turns = function, turns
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
        with self._turns.take():
            sample = self._function(n, np.random.default_rng(seed), **named)
            if not isinstance(sample, Sample):
                raise TypeError(f"it must return a Sample, and gave a {type(sample).__name__}")
            if len(sample.values) != n:
                raise ValueError(f"it must return {n} rows, and gave {len(sample.values)}")
        return sample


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
        if not hasattr(fit, "transform") and _axes_of(fit)[0] is None:
            if fit is None:
                raise TypeError(
                    "it must return a d × k basis or a fitted transformer, and gave None"
                )
            basis = matrix_of(fit, "the basis")
            fit = Basis(basis, basis.T)
        axes, self.has_loadings = _axes_of(fit)
        self.basis = None if axes is None else matrix_of(axes, "the basis")
        self.fit, self.encodes, self._turns = fit, hasattr(fit, "transform"), turns
        if self.basis is not None and len(self.basis) != columns:
            if not self.encodes:
                raise ValueError(
                    f"the basis has shape {self.basis.shape}, and needs {columns} rows"
                )
            # Such as a kernel approximation, whose components are not in the data's space.
            self.basis = None
        self.converged, self.warnings = True, list[str]()

    def _apply(self, method: str, values: Array) -> Array:
        if not hasattr(self.fit, method):
            raise NotImplementedError(f"it has no `{method}`")
        with self._turns.take():
            answer = matrix_of(getattr(self.fit, method)(values), f"the result of `{method}`")
            if len(answer) != len(values):
                raise ValueError(f"`{method}` gave {len(answer)} rows for {len(values)}")
        return answer

    def transform(self, values: Array) -> Array:
        return self._apply("transform", values)

    def predict(self, values: Array) -> Array:
        return self._apply("predict", values)


class Fitter:
    _OFFERED = ("rank", "k", "n_components", "rng", "y", "weights")

    def __init__(self, key: str, method: Any, turns: Turns) -> None:
        self._is_function = not hasattr(method, "fit")
        if self._is_function:
            what = (
                f"estimator {key!r} must take the values, and may take {', '.join(self._OFFERED)}"
            )
            self._taken = _names_taken(method, 1, self._OFFERED, what)
            self.takes_missing, self.takes_weights = True, "weights" in self._taken
            self.is_supervised = "y" in self._taken
        else:
            method = clone(method, safe=False)
            tags = get_tags(method) if hasattr(method, "__sklearn_tags__") else None
            # A pipeline's tags do not show that a step fills the gaps.
            self.takes_missing = not tags or tags.input_tags.allow_nan or hasattr(method, "steps")
            self.takes_weights = False
            self.is_supervised = bool(tags and tags.target_tags.required)
        self.name, self.revision = f"python:{key}", fingerprint(method)
        self._method, self._turns = method, turns

    def fit(
        self, values: Array, y: Array | None, weights: Array | None, rank: int, seed: int
    ) -> Fitted:
        with self._turns.take() as caught:
            if self._is_function:
                offered = (rank, rank, rank, np.random.default_rng(seed), y, weights)
                named = dict(zip(self._OFFERED, offered, strict=True))
                fit = self._method(values, **{name: named[name] for name in self._taken})
            else:
                fit = _seeded(clone(self._method, safe=False), seed)
                fit.fit(values) if y is None else fit.fit(values, y[:, 0] if y.shape[1] == 1 else y)
            fitted = Fitted(fit, values.shape[1], self._turns)
        fitted.warnings = list(dict.fromkeys(f"{w.category.__name__}: {w.message}" for w in caught))
        fitted.converged = not any(issubclass(w.category, ConvergenceWarning) for w in caught)
        return fitted


def _seeded(estimator: Any, seed: int) -> Any:
    """Gives the replicate's seed to each `random_state` that is None, inner ones too."""
    parameters = estimator.get_params() if hasattr(estimator, "get_params") else {}
    for name, value in parameters.items():
        if name.rpartition("__")[2] == "random_state" and value is None:
            estimator.set_params(**{name: seed >> 33})
    return estimator


class Scorer:
    def __init__(self, key: str, metric: Metric, turns: Turns) -> None:
        _names_taken(metric.score, 2, (), f"metric {key!r} must take (fit, sample)")
        self.name, self.revision = key, fingerprint(metric.score)
        self.label, self.goal = (
            metric.label or key,
            _checks.choice("goal", metric.goal, None, "zero", "one"),
        )
        self._function, self._turns = metric.score, turns

    def score(self, fit: Fitted | _native.Model, sample: Sample) -> float | None:
        with self._turns.take():
            value = self._function(
                fit.fit if isinstance(fit, Fitted) else estimator_of(fit), sample
            )
            return None if value is None else float(value)
