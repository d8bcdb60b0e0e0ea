"""The results of a study."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from . import _checks, _native
from ._calls import call
from ._folders import folder_or_scratch, read_table
from ._warnings import warn
from .figure import Figure, options_as_json

__all__ = ["Results", "merge", "read_results"]


class _Table:
    """A table of `Results`, which is parsed when it is first read."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, results: "Results", owner: type | None = None) -> pd.DataFrame:
        if results is None:
            return self
        contents = results._files.get(f"{self._name}.csv")
        table = pd.DataFrame() if contents is None else read_table(contents)
        setattr(results, self._name, table)
        return table


class Results:
    """The tables and figures of a simulation study. Print it for a summary.

    You get one from `run_study`, `Study.run`, `read_results` or `merge`. Each table has the
    contents of the CSV file of the same name in the study's folder. A table that does not apply to
    the study is empty. The results of a single shard have only `replicates`, `estimates`,
    `warnings`, `failures` and `timings`.

    Attributes
    ----------
    summary : DataFrame
        The mean of each metric, its Monte Carlo standard error (`mcse`) and its quantiles, for each
        scenario, sample size and estimator.
    replicates : DataFrame
        The value of each metric for each fit.
    verdicts : DataFrame
        Whether each error tends to zero as n grows, with the slope of log error against log n.
    theory : DataFrame
        The asymptotic theory of each estimator, as `plan_study` returns it.
    differences : DataFrame
        The paired differences between estimators on the same data sets.
    performance : DataFrame
        The bias, coverage and other performance measures of each estimand.
    families : DataFrame
        The same measures, averaged over each family of estimands, such as all the loadings.
    estimates : DataFrame
        Each fit's estimate of each estimand, with its true value, standard error and interval.
    warnings : DataFrame
        The warnings of each fit.
    failures : DataFrame
        The fits that failed or were skipped. If your code raised an exception, the column `reason`
        contains its traceback.
    timings : DataFrame
        The time of each fit in seconds.
    figures : dict of Figure
        The main figure, under the key `figure`. Where they apply, there are also `zipper` (the
        confidence intervals), `time` (the first metric against the time of a fit) and `agreement`
        (each fit's MCC against its agreement with refits).
    rows_agree : bool or None
        For a repeat of a stored run, whether the new results equal the stored ones up to rounding
        error. For any other run it is None.
    """

    summary = _Table()
    replicates = _Table()
    verdicts = _Table()
    theory = _Table()
    differences = _Table()
    performance = _Table()
    families = _Table()
    estimates = _Table()
    warnings = _Table()
    failures = _Table()
    timings = _Table()
    figures: dict[str, Figure]
    rows_agree: bool | None

    def __init__(self, report: _native.Report) -> None:
        self._files = report.tables
        self._report: _native.Report | None = report
        self._text = report.text
        self.figures = self._figures({})
        self.rows_agree = None
        warn("study", report.warnings)
        if report.repetition:
            self.rows_agree, sentence = report.repetition
            self._text += f"\n{sentence}"
            warn("study", [] if self.rows_agree else [sentence])

    @property
    def figure(self) -> Figure:
        """The main figure, with a panel per scenario and metric and a curve per estimator."""
        return self.draw()

    def draw(self, kind: str = "figure", **options: Any) -> Figure:
        """Return one of the study's figures, optionally with other contents or another style.

        Parameters
        ----------
        kind : {"figure", "zipper", "time", "agreement"}, default="figure"
            Which of the `figures` to return.
        **options
            Any keys of the `[figure]` table of a study file, such as `metrics=["coverage"]`,
            `width="3.3in"` or `title=False`. They override the study's own. Results that were
            pickled do not accept options.

        Returns
        -------
        Figure
            The figure.
        """
        figures = self._figures(options) if options else self.figures
        if not figures:
            raise ValueError("a single shard has no figures; combine the shards with `merge` first")
        if kind not in figures:
            raise ValueError(
                f"there is no figure {kind!r}; kind must be one of {', '.join(figures)}"
            )
        return figures[kind]

    def plot(self, kind: str = "figure", *, ax: Any = None, **options: Any) -> Any:
        """Draw one of the study's figures with Matplotlib.

        Parameters
        ----------
        kind : {"figure", "zipper", "time", "agreement"}, default="figure"
            Which of the `figures` to draw.
        ax : Axes or sequence of Axes, optional
            One Matplotlib `Axes` for each panel. By default a new figure is created.
        **options
            As for `draw`.

        Returns
        -------
        Axes or ndarray of Axes
            The axes that were drawn on.
        """
        return self.draw(kind, **options).plot(ax)

    def _figures(self, options: dict[str, Any]) -> dict[str, Figure]:
        if self._report is None:
            raise ValueError(
                "the figures of pickled results cannot be changed; "
                "open the study's folder with `read_results` instead"
            )
        figures = self._report.figures(options_as_json(options))
        return {name: Figure(figure) for name, figure in figures}

    def __getstate__(self) -> dict[str, Any]:
        """Pickles the tables and the figures, without the library's own copy of the rows."""
        return vars(self) | {"_report": None}

    def __repr__(self) -> str:
        return self._text


def read_results(folder: str | os.PathLike[str]) -> Results:
    """Read the results of a finished study from its folder.

    Parameters
    ----------
    folder : str or path-like
        The output folder of a run, from Python or from the command line. It is not modified.

    Returns
    -------
    Results
        The tables and figures.
    """
    os.stat(folder)
    return Results(call(lambda _: _native.read_results(folder), "reading", 0))


def merge(
    shards: Iterable[str | os.PathLike[str]],
    out: str | os.PathLike[str] | None = None,
    *,
    assume_unchanged: bool = False,
) -> Results:
    """Combine the shards of a study that was run in parts with the option `shard`.

    Parameters
    ----------
    shards : iterable of str or path-like
        The output folders of all the shards.
    out : str or path-like, optional
        The folder in which to write the combined results. By default no files are kept.
    assume_unchanged : bool, default=False
        By default it is an error if latentkit cannot verify that all the shards were run with the
        same code and values. Pass True if you know that they were.

    Returns
    -------
    Results
        The results of the whole study.
    """
    if isinstance(shards, str | os.PathLike):
        raise TypeError(f"shards must be a list of folders, but it is {shards!r}")
    paths = [Path(shard) for shard in shards]
    assumed = _checks.flag("assume_unchanged", assume_unchanged)
    with folder_or_scratch(out) as folder:
        return Results(
            call(lambda _: _native.merge(paths, folder, out is None, assumed), "merging", 0)
        )
