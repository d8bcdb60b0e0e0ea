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
    """List the named studies, which are the studies that come with latentkit.

    Returns
    -------
    list of str
        The names, which `run_study`, `plan_study` and `study_text` accept.
    """
    return _native.study_names()


def study_text(name: str) -> str:
    """Return the study file of a named study, so that you can edit it and run your own version.

    Parameters
    ----------
    name : str
        One of the names from `study_names`.

    Returns
    -------
    str
        The text of the file, in TOML.
    """
    return _native.study_text(name)


def run_study(
    study: str | os.PathLike[str],
    *,
    out: str | os.PathLike[str] | None = None,
    **options: Unpack[Options],
) -> Results:
    """Run a named study or a study file, as the command `latentkit study run` does.

    Parameters
    ----------
    study : str or path-like
        One of the names from `study_names`, the path of a study file, or the output folder of an
        earlier run. A folder is run again with the settings that it recorded, and
        `Results.rows_agree` says whether the results are the same.
    out : str or path-like, optional
        The folder in which to write the results. If it contains an interrupted run of the same
        study, the run resumes. By default no files are kept.
    quick : bool, default=False
        Whether to run the small version of the study, which its file defines.
    sizes : iterable of int, optional
        The sample sizes to use instead of the study's own.
    replicates : int, optional
        The number of replicates to use instead of the study's own.
    seed : int, optional
        The random seed to use instead of the study's own.
    only : dict, optional
        Restricts the run to a part of the study. Each key is a column of the results, and each
        value is the value or list of values to keep, as in `{"estimator": ["pca", "wlra"]}`.
    keep_estimates : bool, default=False
        Whether to store the loadings, the basis and the other estimates of every fit.
    allow_commands : bool, default=False
        Whether to start the external programs that the study file names. Allow this only for a file
        that you trust.
    assume_unchanged : bool, default=False
        By default, the results in `out` are reused only if latentkit can verify that your code is
        unchanged since they were computed. Pass True if you know that the code is unchanged.
    shard : tuple of (index, count), optional
        Splits the study into `count` parts and runs only the part `index`, counted from 0. It
        requires `out`. Combine the parts with `merge`.
    n_jobs : int, optional
        The number of replicates to run in parallel. The default is `OMP_NUM_THREADS` if that is
        set, and otherwise the number of cores. It does not affect the results.

    Returns
    -------
    Results
        The tables and figures.

    Examples
    --------
    >>> results = lk.run_study("unequal-noise", quick=True)
    >>> means = results.summary[["scenario", "n", "estimator", "mean"]]
    """
    return run(_source(study), Parts(), out, options)


def plan_study(
    study: str | os.PathLike[str],
    *,
    error: float | None = None,
    out: str | os.PathLike[str] | None = None,
    **options: Unpack[Options],
) -> pd.DataFrame:
    """Compute the asymptotic theory of a study's estimators, without running any replicates.

    This does the same as the command `latentkit study plan`.

    Parameters
    ----------
    study : str or path-like
        One of the names from `study_names`, or the path of a study file.
    error : float, optional
        The mean error for which to compute the required sample size. The default is 0.05.
    out : str or path-like, optional
        A folder in which to write the table as `theory.csv`.
    **options
        The options of `run_study`, except `shard`.

    Returns
    -------
    DataFrame
        One row for each scenario and estimator. `limit` is the error as n tends to infinity, and
        `variance` is the asymptotic variance. `bound` is the Cramér–Rao bound, and `efficiency` is
        `bound` divided by `variance`. `rows_needed` is the sample size at which the mean error is
        `error`, or NaN if no sample size is large enough. The text in the frame's `attrs["report"]`
        explains any other NaN.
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
    """A simulation study that can use your own Python functions and estimators.

    For each scenario and sample size, the study simulates `replicates` data sets. It fits every
    estimator to each data set, and evaluates every metric on each fit. Call `run` to start it.

    Parameters
    ----------
    name : str
        The name of the study, which appears in its results.
    sizes : iterable of int
        The sample sizes n.
    replicates : int
        The number of data sets for each scenario and sample size.
    scenarios : dict
        The data-generating models by name. Each value has one of these forms:

        - A function `draw(n, rng)` that returns a `Sample` of n rows. It must draw its random
          numbers from `rng`, a NumPy `Generator`. It may also have the parameter `truth_rng`. That
          generator differs between replicates but is the same for every n, so use it to draw true
          parameters that should stay fixed as n grows.
        - A dict with the keys of a `[[scenario]]` table in a study file.
        - Such a dict whose `model` is your function. The function's other parameters can then be
          fixed, varied by `sweep`, or tied to n by `per_n`. For example,
          `{"model": draw, "dim": 8, "sweep": {"rho": [0, 0.5]}}` calls `draw` with `dim=8` and each
          value of `rho`. A swept parameter becomes a column of the results.
    estimators : dict
        The estimators by name. Each value has one of these forms:

        - One of latentkit's estimators, such as `PCA()`. Its rank defaults to the scenario's.
          It cannot use `rotate`, `refits` or preprocessing options such as `standardize`.
        - The command-line name of an estimator, or a dict with the keys of an `[[estimator]]` table
          in a study file.
        - A scikit-learn transformer or pipeline. It is cloned for each fit, and is given the
          sample's targets as `y` if there are any. A `random_state` of None is replaced by a seed
          for the replicate. The subspace is read from `loadings_`, `mixing_` or `components_`, and
          the scores come from `transform`. A pipeline has scores but no subspace.
        - A function of the n × d array of observations. It may also have the parameters `rank`,
          `rng`, `y` and `weights`. It returns a d × k basis, a fitted transformer, or a dict of
          estimates.

        A dict of estimates maps names to numbers, arrays or `Estimate` objects. A fitted object can
        provide such a dict as its attribute `estimates_`. Each estimate is compared with the entry
        of the same name in the sample's `parameters`. An estimate named `loadings` is compared with
        the sample's loadings. The entry `loadings` or `basis` defines the estimated subspace.
    metrics : dict or list, optional
        What to measure on each fit. The default is `subspace_error`.

        - A dict that maps names to functions `score(fit, sample)` or to `Metric` objects. The study
          also measures `subspace_error` if the samples have a true basis.
        - A list of names of built-in metrics, functions or `Metric` objects. The study
          measures only what is in the list.
    **keys
        Any other top-level keys of a study file, such as `seed`, `title`, `align` and `figure`.

    Examples
    --------
    >>> def draw(n, rng):
    ...     loadings = np.ones((5, 1))
    ...     values = rng.normal(size=(n, 1)) @ loadings.T + rng.normal(size=(n, 5))
    ...     return lk.Sample(values, loadings=loadings)
    >>> study = lk.Study(
    ...     "one-factor",
    ...     sizes=[100, 400, 1600],
    ...     replicates=10,
    ...     scenarios={"equal-noise": draw},
    ...     estimators={"pca": lk.PCA()},
    ... )
    >>> study.run().summary["n"].tolist()
    [100, 400, 1600]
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
                raise TypeError(f"{what} must be a dict with string keys, but it is {parts!r}")
        self.name = name
        self.sizes = parse_sizes(sizes)
        self.replicates = _checks.count("replicates", replicates)
        self.scenarios = dict(scenarios)
        self.estimators = dict(estimators)
        is_list = metrics is not None and not isinstance(metrics, Mapping | str)
        self.metrics: Any = list(metrics or ()) if is_list else metrics
        self.keys = keys

    def run(self, out: str | os.PathLike[str] | None = None, **options: Unpack[Options]) -> Results:
        """Run the study.

        Parameters
        ----------
        out : str or path-like, optional
            The folder in which to write the results. If it contains an interrupted run of the same
            study, the run resumes. By default no files are kept.
        **options
            The options of `run_study`, such as `replicates`, `shard` and `n_jobs`.

        Returns
        -------
        Results
            The tables and figures.

        Notes
        -----
        If one of your functions raises an exception, that fit is recorded as failed and the study
        continues. The traceback is in `Results.failures`. If your estimator issues scikit-learn's
        `ConvergenceWarning`, the fit gets the status `iteration-limit`. The recorded time of a fit
        covers only the call of your estimator. BLAS runs on one thread, so that the results do not
        depend on the number of cores.

        A run that lasts longer than a second moves to `n_jobs` worker processes, which give the
        same results. No worker processes are used in the following cases. Your functions then run
        one call at a time, on the thread that called `run`.

        - You pass `n_jobs=1`.
        - The functions cannot be pickled.
        - The functions modify a value that they read, for example by appending to a global list.
        - A worker process does not reproduce the first replicate.

        The folder `out` keeps a copy of your script, and its report shows your functions and the
        package versions. A later run reuses the stored results only if it can verify that your
        functions are unchanged. It checks their code, and the values and package versions that they
        use. Changes that a run itself makes, such as filling a cache, are ignored. A value that
        cannot be pickled, such as a lock or an open file, cannot be verified. Pass
        `assume_unchanged=True` if you know that the value has not changed.
        """
        return self._run(None, out, options)

    def plan(
        self,
        out: str | os.PathLike[str] | None = None,
        *,
        error: float | None = None,
        **options: Unpack[Options],
    ) -> pd.DataFrame:
        """Compute the asymptotic theory of the estimators, without running any replicates.

        Your functions are called on a few large samples.

        Parameters
        ----------
        out : str or path-like, optional
            A folder in which to write the table as `theory.csv`.
        error : float, optional
            The mean error for which to compute the required sample size. The default is 0.05.
        **options
            The options of `run_study`, except `shard`.

        Returns
        -------
        DataFrame
            The table that `plan_study` describes.
        """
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
        """Run a stored study again, to check that its results can be reproduced.

        The settings come from the stored run, and the Python functions come from this study.

        Parameters
        ----------
        folder : str or path-like
            The output folder of the earlier run.
        out : str or path-like, optional
            The folder in which to write the new results. By default no files are kept.
        **options
            The options of `run_study`.

        Returns
        -------
        Results
            The new results. Their `rows_agree` says whether they equal the stored ones.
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
            raise TypeError(f"scenario {key!r} must be a function or a dict, but it is {given!r}")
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
                raise TypeError(
                    f"metric {key!r} must be a function or a Metric, but it is {metric!r}"
                )
            if key in _native.metric_names():
                raise ValueError(f"metric {key!r} has the name of a built-in metric; rename it")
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
        raise TypeError(
            f"estimator {key!r} is a class; give an instance, such as {given.__name__}()"
        )
    if isinstance(given, Estimator) and type(given).__module__ == "latentkit":
        return _built_in_entry(key, given)
    if not (callable(given) or hasattr(given, "fit")):
        raise TypeError(
            f"estimator {key!r} must be a transformer or a function, but it is {given!r}"
        )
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
                f"estimator {key!r}: {setting.name} cannot be used in a study, which compares each "
                "fit with the truth in the scenario's own units and axes; remove it"
            )
    return {
        "name": described.name,
        "id": key,
        "rank": _checks.optional_integer("n_components", given["n_components"]),
        "bootstrap": given.get("bootstrap"),
        "settings": changed_settings(described, given),
    }
