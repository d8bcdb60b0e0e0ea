"""Adapters through which the library calls a study's Python functions and estimators."""

import inspect
import json
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.decomposition import FactorAnalysis
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import get_tags

from . import _checks, _native
from ._classes import estimator_from_model
from ._dispatcher import CaughtWarnings, Dispatcher
from ._estimates import Estimate, entries
from ._fingerprint import Fingerprint, fingerprint, note_end_of_run, present_fingerprint
from ._provenance import Provenance
from ._tables import Array, as_matrix
from .sample import Metric, Sample


class Adapter:
    """The user's `code`, under its `name` in the library's registry.

    The classes in `python/src/parts` read the public attributes of an adapter by name.
    """

    def __init__(self, name: str, code: Any, dispatcher: Dispatcher) -> None:
        self.name = name
        self.fingerprint = fingerprint(code)
        self._code = code
        self._dispatcher = dispatcher

    def present_fingerprint(self) -> Fingerprint:
        """The fingerprint of the code in its present state."""
        return present_fingerprint(self._code)

    def note_end_of_run(self) -> None:
        """Records the code's present state, so that a later run ignores this run's side effects."""
        note_end_of_run(self._code, self.fingerprint)


def _accepted_keywords(
    function: Callable[..., Any], positional: int, offered: tuple[str, ...], requirement: str
) -> list[str]:
    """The `offered` names that `function` takes after its `positional` arguments.

    It raises a TypeError that starts with `requirement` if `function` cannot be called so.
    """
    try:
        signature = inspect.signature(function)
    except ValueError:
        return []
    taken = [name for name in list(signature.parameters)[positional:] if name in offered]
    try:
        signature.bind(*range(positional), **dict.fromkeys(taken))
    except TypeError as error:
        raise TypeError(f"{requirement}: {error}") from None
    return taken


class ScenarioAdapter(Adapter):
    """A function `draw(n, rng, ...)` as a data model, whose parameters are its further keywords.

    `keys` are those of its `[[scenario]]` table. The function is called once on construction, to
    learn whether it gives a true basis.
    """

    def __init__(
        self,
        key: str,
        function: Callable[..., Sample],
        keys: Mapping[str, Any],
        dispatcher: Dispatcher,
        n: int,
    ) -> None:
        super().__init__(f"python:{key}", function, dispatcher)
        requirement = (
            f"scenario {key!r} must take the arguments (n, rng), and any other required argument "
            "must be `truth_rng` or a parameter that the scenario sets"
        )
        points = _first_points(keys)
        for point in points:
            taken = _accepted_keywords(function, 2, ("truth_rng", *point), requirement)
        self._takes_truth_rng = "truth_rng" in taken
        self._own_defaults: dict[str, Any] = {}
        declared: dict[str, Any] = {}
        for parameter in _keyword_parameters(function):
            name = parameter.name
            is_given = any(name in point for point in points)
            if _is_storable(parameter.default):
                declared[name] = self._own_defaults[name] = parameter.default
            elif is_given:
                declared[name] = None
            if name in (keys.get("per_n") or {}):
                # The library rounds a growing parameter if its default is a whole number.
                declared[name] = 0 if _is_count(parameter) else 0.5
        self.defaults = json.dumps(declared)
        first = {name: value for name, value in points[0].items() if name in declared}
        try:
            self.has_basis = self.draw(n, 0, 0, json.dumps(first)).basis is not None
        except RuntimeError:
            # The run keeps the traceback in its rows.
            self.has_basis = True

    def draw(self, n: int, seed: int, truth_seed: int, parameters: str) -> Sample:
        """Calls the function with generators of these seeds, and checks what it returns.

        `parameters` is a JSON object. A default is not passed, so it keeps its own type.
        """
        defaults = self._own_defaults
        named = {
            name: value
            for name, value in json.loads(parameters).items()
            if value is not None and value != defaults.get(name)
        }
        if self._takes_truth_rng:
            named["truth_rng"] = np.random.default_rng(truth_seed)

        def work(_: CaughtWarnings) -> Sample:
            sample = self._code(n, np.random.default_rng(seed), **named)
            if not isinstance(sample, Sample):
                raise TypeError(
                    f"the scenario must return a Sample, but it returned a {type(sample).__name__}"
                )
            if len(sample.values) != n:
                raise ValueError(
                    f"the scenario must return {n} rows, but it returned {len(sample.values)}"
                )
            return sample

        return self._dispatcher.call(work)


def _first_points(keys: Mapping[str, Any]) -> list[dict[str, Any]]:
    """A scenario's `keys` at the first point of each grid of its sweep. One that grows is None.

    The library checks the sweep, so whatever is not a grid is passed over here.
    """
    fixed = {**keys, **dict.fromkeys(keys.get("per_n") or ())}
    sweep = keys.get("sweep")
    points = []
    for grid in sweep if isinstance(sweep, list) and sweep else [sweep]:
        axes = grid.items() if isinstance(grid, Mapping) else ()
        first = {name: axis[0] if isinstance(axis, list) and axis else axis for name, axis in axes}
        points.append(fixed | first)
    return points


def _keyword_parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    """The parameters of a scenario's `function` after n and rng that a study can set."""
    try:
        parameters = list(inspect.signature(function).parameters.values())[2:]
    except ValueError:
        return []
    kinds = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
    return [one for one in parameters if one.kind in kinds and one.name != "truth_rng"]


def _is_storable(default: Any) -> bool:
    """Whether `default` is a plain value, which comes back from a manifest unchanged."""
    if type(default) in (int, float):
        return bool(abs(default) < 2**63 and math.isfinite(default))
    return type(default) in (bool, str)


def _is_count(parameter: inspect.Parameter) -> bool:
    """Whether `parameter` is a whole number, by its annotation, its default or its name."""
    if parameter.annotation in (int, "int", float, "float"):
        return parameter.annotation in (int, "int")
    return type(parameter.default) is int or parameter.name in ("dim", "rank")


@dataclass
class Basis:
    """The fit of a function that returned a matrix, as a metric sees it."""

    basis_: Array
    components_: Array


def _find_axes(fit: Any) -> tuple[Any, bool]:
    """Returns the d × k matrix that spans the estimate, or None, and whether it holds loadings.

    The matrix is `loadings_`, `mixing_` or the transposed `components_`. The first two are
    loadings, as are the components of `FactorAnalysis`: their columns are estimates in
    themselves. Of any other matrix only the span is compared with the truth.
    """
    for name in ("loadings_", "mixing_"):
        if getattr(fit, name, None) is not None:
            return getattr(fit, name), True
    components = getattr(fit, "components_", None)
    return None if components is None else components.T, isinstance(fit, FactorAnalysis)


def _value_of(given: Any) -> Any:
    return given.value if isinstance(given, Estimate) else given


def _loadings_as_matrix(given: Any) -> Estimate:
    """The estimate of loadings, in which a vector has become the one column of a matrix."""

    def column(part: Any) -> Any:
        return np.asarray(part)[:, None] if np.ndim(part) == 1 else part

    estimate = given if isinstance(given, Estimate) else Estimate(given)
    interval = None if estimate.interval is None else tuple(map(column, estimate.interval))
    error = column(estimate.standard_error)
    return Estimate(column(estimate.value), standard_error=error, interval=interval)


class FitAdapter:
    """What a user's estimator returned: a basis matrix, a dict of estimates, or a fitted object."""

    def __init__(self, fit: Any, columns: int, dispatcher: Dispatcher) -> None:
        named = fit if isinstance(fit, Mapping) and _find_axes(fit)[0] is None else None
        named = getattr(fit, "estimates_", named)
        has_methods = hasattr(fit, "transform") or hasattr(fit, "predict")
        if named is None and not has_methods and _find_axes(fit)[0] is None:
            if fit is None or isinstance(fit, Estimate):
                raise TypeError(
                    "the estimator must return a d × k basis, a dict of estimates or a fitted "
                    f"transformer, but it returned {fit!r}"
                )
            basis = as_matrix(fit, "the basis")
            fit = Basis(basis, basis.T)
        axes, self.has_loadings = _find_axes(fit)
        named = dict(named or {})
        given_basis = _value_of(named.pop("basis", None))
        if "loadings" in named:
            named["loadings"] = _loadings_as_matrix(named["loadings"])
            axes = named["loadings"].value
            self.has_loadings = True
        elif axes is None:
            axes = given_basis
        self.basis = None if axes is None else as_matrix(axes, "the basis")
        self.fit = fit
        self.can_transform = hasattr(fit, "transform")
        self._dispatcher = dispatcher
        if self.basis is not None and len(self.basis) != columns:
            if not self.can_transform:
                raise ValueError(
                    f"the basis has shape {self.basis.shape}, but it needs {columns} rows, "
                    "one for each column of the data"
                )
            # Such as a kernel approximation, whose components are not in the data's space.
            self.basis = None
        self.estimates = entries(named, "the estimates")
        # scikit-learn's name for the loadings of independent sources.
        self.has_identified_axes = getattr(fit, "mixing_", None) is not None
        self.converged = True
        self.warnings: list[str] = []
        self.seconds = 0.0

    def _apply(self, method: str, values: Array) -> Array:
        """Calls the fit's `transform` or `predict`, and checks the result's shape."""
        if not hasattr(self.fit, method):
            raise NotImplementedError(f"the fitted estimator has no `{method}` method")

        def work(_: CaughtWarnings) -> Array:
            answer = as_matrix(getattr(self.fit, method)(values), f"the result of `{method}`")
            if len(answer) != len(values):
                raise ValueError(
                    f"`{method}` returned {len(answer)} rows for {len(values)} rows of input"
                )
            return answer

        return self._dispatcher.call(work)

    def transform(self, values: Array) -> Array:
        return self._apply("transform", values)

    def predict(self, values: Array) -> Array:
        return self._apply("predict", values)


class EstimatorAdapter(Adapter):
    """A function of the values, or a scikit-learn estimator, as an estimator of a study."""

    _OFFERED_KEYWORDS = ("rank", "k", "n_components", "rng", "y", "weights")

    def __init__(self, key: str, method: Any, dispatcher: Dispatcher) -> None:
        self._is_function = not hasattr(method, "fit")
        if self._is_function:
            offered = ", ".join(self._OFFERED_KEYWORDS)
            requirement = (
                f"estimator {key!r} must take the data as its first argument, "
                f"and any other required argument must be one of {offered}"
            )
            self._keywords = _accepted_keywords(method, 1, self._OFFERED_KEYWORDS, requirement)
            self.takes_missing = True
            self.takes_weights = "weights" in self._keywords
            self.needs_targets = self.takes_targets = "y" in self._keywords
        else:
            method = clone(method, safe=False)
            tags = get_tags(method) if hasattr(method, "__sklearn_tags__") else None
            # A pipeline's tags do not show that a step imputes missing values.
            self.takes_missing = not tags or tags.input_tags.allow_nan or hasattr(method, "steps")
            self.takes_weights = False
            # The tags of `PLSRegression` and of pipelines do not show that they use the targets. By
            # scikit-learn's convention an estimator that has no use for them ignores them.
            self.needs_targets = bool(tags and tags.target_tags.required)
            self.takes_targets = self.needs_targets or _has_target_parameter(method.fit)
        super().__init__(f"python:{key}", method, dispatcher)

    def fit(
        self, values: Array, y: Array | None, weights: Array | None, rank: int, seed: int
    ) -> FitAdapter:
        """Fits one data set. It records the time of the user's call alone, and its warnings."""

        def work(caught: CaughtWarnings) -> FitAdapter:
            if self._is_function:
                offered = (rank, rank, rank, np.random.default_rng(seed), y, weights)
                named = dict(zip(self._OFFERED_KEYWORDS, offered, strict=True))
                started = time.perf_counter()
                fit = self._code(values, **{name: named[name] for name in self._keywords})
            else:
                fit = _set_random_states(clone(self._code, safe=False), seed)
                started = time.perf_counter()
                if y is None:
                    fit.fit(values)
                else:
                    fit.fit(values, y[:, 0] if y.shape[1] == 1 else y)
            seconds = time.perf_counter() - started
            adapter = FitAdapter(fit, values.shape[1], self._dispatcher)
            adapter.seconds = seconds
            messages = (f"{w.category.__name__}: {w.message}" for w in caught)
            adapter.warnings = list(dict.fromkeys(messages))
            adapter.converged = not any(issubclass(w.category, ConvergenceWarning) for w in caught)
            return adapter

        return self._dispatcher.call(work)


def _has_target_parameter(fit: Callable[..., Any]) -> bool:
    """Whether the second parameter of `fit` is that of the targets, under scikit-learn's names."""
    try:
        return list(inspect.signature(fit).parameters)[1:2] in (["y"], ["Y"])
    except ValueError:
        return False


def _set_random_states(estimator: Any, seed: int) -> Any:
    """Gives the replicate's seed to each `random_state` that is None, inner ones too."""
    parameters = estimator.get_params() if hasattr(estimator, "get_params") else {}
    for name, value in parameters.items():
        if name.rpartition("__")[2] == "random_state" and value is None:
            # scikit-learn takes seeds of at most 32 bits.
            estimator.set_params(**{name: seed >> 33})
    return estimator


class MetricAdapter(Adapter):
    """A function `score(fit, sample)` as a metric."""

    def __init__(self, key: str, metric: Metric, dispatcher: Dispatcher) -> None:
        _accepted_keywords(
            metric.score, 2, (), f"metric {key!r} must take the arguments (fit, sample)"
        )
        super().__init__(key, metric.score, dispatcher)
        self.label = metric.label or key
        self.goal = _checks.choice("goal", metric.goal, None, "zero", "one")

    def score(self, fit: FitAdapter | _native.Model, sample: Sample) -> float | None:
        """Scores a fit of the user's own estimator, or a `Model` of a built-in one."""

        def work(_: CaughtWarnings) -> float | None:
            value = self._code(
                fit.fit if isinstance(fit, FitAdapter) else estimator_from_model(fit), sample
            )
            return None if value is None else float(value)

        return self._dispatcher.call(work)


@dataclass
class Parts:
    """The Python code that a study names."""

    dispatcher: Dispatcher = field(default_factory=Dispatcher)
    estimators: list[EstimatorAdapter] = field(default_factory=list)
    scenarios: list[ScenarioAdapter] = field(default_factory=list)
    metrics: list[MetricAdapter] = field(default_factory=list)
    provenance: Provenance | None = None

    def record_provenance(self) -> None:
        """Collects the code of the parts, if there are any, for the folder and the report."""
        if self.adapters():
            self.provenance = Provenance([adapter._code for adapter in self.adapters()])

    def adapters(self) -> list[Adapter]:
        return [*self.estimators, *self.scenarios, *self.metrics]

    def present_fingerprints(self) -> list[Fingerprint]:
        return [adapter.present_fingerprint() for adapter in self.adapters()]

    def note_end_of_run(self) -> None:
        """Records each adapter's state, so that a later run ignores this run's side effects."""
        for adapter in self.adapters():
            adapter.note_end_of_run()
