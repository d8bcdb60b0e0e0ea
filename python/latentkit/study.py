"""Simulation studies: named, from a file, or made of Python functions and estimators."""

import json
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Unpack

import pandas as pd

from . import _checks, _native
from ._base import Estimator
from ._parameters import changed_settings, shared_parameters
from ._parts import EstimatorAdapter, MetricAdapter, Parts, ScenarioAdapter
from ._runs import Options, parse_sizes, plan, run
from .results import Results
from .sample import Metric, Sample

__all__ = ["Study", "plan_study", "run_study", "study_names", "study_text"]

Score = Callable[[Any, Sample], float | None] | Metric


def study_names() -> list[str]:
    """The names of the studies that come with latentkit."""
    return _native.study_names()


def study_text(name: str) -> str:
    """A named study as TOML, ready to edit and run."""
    return _native.study_text(name)


def run_study(
    study: str | os.PathLike[str],
    *,
    out: str | os.PathLike[str] | None = None,
    **options: Unpack[Options],
) -> Results:
    """Runs a named study or a study file, as `latentkit study run` does.

    Given the folder of a run, it repeats that run with the settings that its manifest resolved,
    and `rows_agree` of the results says whether the rows are the stored ones.

    Parameters
    ----------
    out : path, optional
        The folder for the results. A run that finds its own earlier rows there carries on.
    quick : bool
        Run the study's small version.
    sizes, replicates, seed : optional
        In place of the study's own.
    only : dict, optional
        Keep the rows that have this value, or one of these values, in each column named.
    keep_estimates : bool
        Store each fit's loadings, basis and other estimates.
    allow_commands : bool
        Start the outside programs that the file names. Only for a file that you trust.
    assume_unchanged : bool
        Assume that what made the folder's rows is unchanged, where that cannot be verified.
    shard : (index, count), optional
        Run only this part, counted from 0. `merge` joins the parts.
    n_jobs : int, optional
        Replicates run at once. The rows do not depend on it.
    """
    return run(_source(study), Parts(), out, options)


def plan_study(
    study: str | os.PathLike[str],
    *,
    error: float | None = None,
    out: str | os.PathLike[str] | None = None,
    **options: Unpack[Options],
) -> pd.DataFrame:
    """The theory of a named study or a study file, as `latentkit study plan` gives it.

    The frame is `theory.csv`: each estimator's limit, variance, Cramér–Rao bound and efficiency,
    and the rows that it needs for a mean `error`, which is 0.05 by default. `rows_needed` is NaN if
    no n is enough. `attrs["report"]` says why any other value is NaN. The other options are those
    of `run_study`.
    """
    return plan(_source(study), Parts(), error, out, options)


def _source(study: str | os.PathLike[str]) -> tuple[str, str]:
    """Says whether `study` is a "file" or a "name", beside its text."""
    text = os.fspath(study)
    is_file = _native.is_study_file(text)
    if is_file:
        os.stat(text)
    return "file" if is_file else "name", text


class Study:
    """A study of your own: scenarios × sizes × replicates × estimators.

    Parameters
    ----------
    scenarios : dict
        By name, a function `draw(n, rng)` that returns a `Sample`, or the keys of a study file's
        `[[scenario]]`. A function that takes `truth_rng` gets a generator that changes with the
        replicate and not with n. A function can be the `model` of such keys, and its further
        keywords are then its parameters: `{"model": draw, "sweep": {"rho": [0, 0.5]}, "dim": 8}`.
    estimators : dict
        By name, an estimator of latentkit's; any scikit-learn transformer; a function of the
        values that returns a d × k basis, a dict of estimates or a fitted transformer, and that
        may also take `rank`, `rng`, `y` and `weights`; or the keys of an `[[estimator]]`. The dict,
        or a fit's `estimates_`, has numbers, arrays or `Estimate`s by name, such as `loadings`.
    metrics : dict or list, optional
        A dict has functions `score(fit, sample)` or `Metric`s by name, and `subspace_error` is
        added if the samples have a basis. A list has built-in names and functions, and is all.
    **keys
        Any other top-level keys of a study file, such as `seed`, `title`, `align` and `figure`.
    """

    def __init__(
        self,
        name: str,
        *,
        sizes: Iterable[float],
        replicates: int,
        scenarios: Mapping[str, Callable[..., Sample] | Mapping[str, Any]],
        estimators: Mapping[str, Any],
        metrics: Mapping[str, Score] | Iterable[str | Score] | None = None,
        **keys: Any,
    ) -> None:
        for what, parts in (("scenarios", scenarios), ("estimators", estimators)):
            if not (isinstance(parts, Mapping) and all(isinstance(key, str) for key in parts)):
                raise TypeError(f"{what} must be a dict by name, and is {parts!r}")
        self.name = name
        self.sizes = parse_sizes(sizes)
        self.replicates = _checks.count("replicates", replicates)
        self.scenarios = dict(scenarios)
        self.estimators = dict(estimators)
        is_list = metrics is not None and not isinstance(metrics, Mapping | str)
        self.metrics: Any = list(metrics or ()) if is_list else metrics
        self.keys = keys

    def run(self, out: str | os.PathLike[str] | None = None, **options: Unpack[Options]) -> Results:
        """Runs it, with the options of `run_study`.

        An exception in one of your functions is a failed row, whose traceback is in `failures`.
        A folder's rows are refused unless your functions, and the values that they use, are known
        to be unchanged. A value that cannot be hashed, such as a lock or an open file, counts as
        changed, and `assume_unchanged=True` overrides that.
        """
        return self._run(None, out, options)

    def plan(
        self,
        out: str | os.PathLike[str] | None = None,
        *,
        error: float | None = None,
        **options: Unpack[Options],
    ) -> pd.DataFrame:
        """Its theory, as `plan_study` gives it. Your functions are called on a few large samples."""
        parts = Parts()
        try:
            return plan(("json", self._as_json(parts)), parts, error, out, options)
        finally:
            parts.note_end_of_run()

    def repeat(
        self,
        folder: str | os.PathLike[str],
        out: str | os.PathLike[str] | None = None,
        **options: Unpack[Options],
    ) -> Results:
        """Repeats the run in `folder` with this study's functions, and that run's settings.

        `rows_agree` of the results says whether the rows are the stored ones.
        """
        os.listdir(folder)
        return self._run(os.fspath(folder), out, options)

    def _run(
        self, stored: str | None, out: str | os.PathLike[str] | None, options: Options
    ) -> Results:
        """Runs the study as it is defined here, or else as the `stored` folder has it."""
        parts = Parts()
        try:
            text = self._as_json(parts)
            parts.record_provenance()
            return run(("json", text) if stored is None else ("file", stored), parts, out, options)
        finally:
            parts.note_end_of_run()

    def _as_json(self, parts: Parts) -> str:
        """The study as a file would have it. The Python code that it names is added to `parts`."""
        file = {"version": 1, "name": self.name, "sizes": self.sizes, "replicates": self.replicates}
        file |= self.keys
        file["estimator"] = [_estimator_entry(*item, parts) for item in self.estimators.items()]
        file["scenario"] = [self._scenario_entry(*item, parts) for item in self.scenarios.items()]
        file["metrics"] = self._metrics(parts)
        return json.dumps(_without_none(_checks.json_compatible("the study", file)))

    def _scenario_entry(self, key: str, given: Any, parts: Parts) -> dict[str, Any]:
        """The `[[scenario]]` table for `given`. A function is added to `parts`."""
        if not (isinstance(given, Mapping) or callable(given)):
            raise TypeError(f"scenario {key!r} must be a function or a dict, and is {given!r}")
        entry = (
            {**given, "name": key} if isinstance(given, Mapping) else {"name": key, "model": given}
        )
        if callable(entry.get("model")):
            function = entry.pop("model")
            keys = _checks.json_compatible(
                f"scenario {key!r}", {**self.keys.get("common", {}), **entry}
            )
            n = min(self.sizes, default=2)
            parts.scenarios.append(ScenarioAdapter(key, function, keys, parts.dispatcher, n))
            entry["model"] = parts.scenarios[-1].name
        return entry

    def _metrics(self, parts: Parts) -> list[str]:
        """The names of the study's metrics. Those that are functions are added to `parts`.

        Unless `metrics` is a list or a single name, `subspace_error` comes first. It is left out
        only if other metrics are given and every scenario is a function whose samples have no true
        basis.
        """
        if self.metrics is None or isinstance(self.metrics, Mapping):
            without_basis = sum(not scenario.has_basis for scenario in parts.scenarios)
            named = list((self.metrics or {}).items())
            if without_basis < len(self.scenarios) or not named:
                named.insert(0, ("subspace_error", "subspace_error"))
        else:
            listed = [self.metrics] if isinstance(self.metrics, str) else self.metrics
            named = [(_metric_name(metric), metric) for metric in listed]
        for key, metric in named:
            if isinstance(metric, str) and metric == key:
                continue
            if not (callable(metric) or isinstance(metric, Metric)):
                raise TypeError(f"metric {key!r} must be a function or a Metric, and is {metric!r}")
            if key in _native.metric_names():
                raise ValueError(f"metric {key!r} has the name of a built-in one; give it another")
            described = Metric(metric) if callable(metric) else metric
            parts.metrics.append(MetricAdapter(key, described, parts.dispatcher))
        names = [key for key, _ in named]
        return list(dict.fromkeys(names)) if isinstance(self.metrics, Mapping) else names


def _metric_name(metric: Any) -> str:
    """The name of a metric in a list: its own if it is built in, or else its function's."""
    function = metric.score if isinstance(metric, Metric) else metric
    return (
        metric if isinstance(metric, str) else getattr(function, "__name__", "metric").strip("<>")
    )


def _without_none(value: Any) -> Any:
    """Leaves out every key whose value is None, which TOML cannot express."""
    if isinstance(value, dict):
        return {key: _without_none(item) for key, item in value.items() if item is not None}
    return list(map(_without_none, value)) if isinstance(value, list) else value


def _estimator_entry(key: str, given: Any, parts: Parts) -> dict[str, Any]:
    """The `[[estimator]]` table for `given`. The user's own code is added to `parts`."""
    if isinstance(given, str):
        return {"name": given, "id": key}
    if isinstance(given, Mapping):
        return {"name": key, **given, "id": key}
    if isinstance(given, type):
        raise TypeError(f"estimator {key!r} is a class; give an instance, {given.__name__}()")
    if isinstance(given, Estimator) and type(given).__module__ == "latentkit":
        return _built_in_entry(key, given)
    if not (callable(given) or hasattr(given, "fit")):
        raise TypeError(f"estimator {key!r} must be a transformer or a function, and is {given!r}")
    parts.estimators.append(EstimatorAdapter(key, given, parts.dispatcher))
    return {"name": parts.estimators[-1].name, "id": key}


def _built_in_entry(key: str, estimator: Estimator) -> dict[str, Any]:
    """The `[[estimator]]` table for one of latentkit's estimators, which runs without Python."""
    described = estimator._described
    given = estimator.get_params()
    for setting in shared_parameters(described):
        is_supported = setting.name in ("bootstrap", "random_state", "n_jobs")
        if not is_supported and given[setting.name] != setting.default:
            raise ValueError(
                f"estimator {key!r}: a study scores fits in the scenario's own units and axes, "
                f"so it does not take {setting.name}"
            )
    return {
        "name": described.name,
        "id": key,
        "rank": _checks.optional_integer("n_components", given["n_components"]),
        "bootstrap": given.get("bootstrap"),
        "settings": changed_settings(described, given),
    }
