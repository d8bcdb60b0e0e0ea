"""The results of a study."""

import os
from collections.abc import Iterable
from inspect import get_annotations
from pathlib import Path
from typing import Any

import pandas as pd

from . import _checks, _native
from ._calls import call
from ._folders import folder_or_scratch, read_table
from ._warnings import warn
from .figure import Figure, options_as_json

__all__ = ["Results", "merge", "read_results"]


class Results:
    """A study's tables, as in the CSV files of the same names. A table that it lacks is empty.

    A shard has only `replicates`, `estimates`, `warnings`, `failures` and `timings`.
    """

    summary: pd.DataFrame
    """Each metric's mean, its Monte Carlo error and quantiles, by scenario, size and estimator."""
    replicates: pd.DataFrame
    """The value of each metric for each fit."""
    verdicts: pd.DataFrame
    """Whether each error converges, with the slope of its logarithm against that of n."""
    theory: pd.DataFrame
    """Each estimator's limit, variance, efficiency and rows needed, as from `plan_study`."""
    differences: pd.DataFrame
    """The paired differences between estimators on the same data sets."""
    performance: pd.DataFrame
    """The bias, coverage and other performance measures of each estimand."""
    families: pd.DataFrame
    """Those measures over each family of estimands, such as all the loadings."""
    estimates: pd.DataFrame
    warnings: pd.DataFrame
    failures: pd.DataFrame
    """The failed and skipped fits. The `reason` has the traceback of an exception."""
    timings: pd.DataFrame
    figures: dict[str, Figure]
    """The `figure` of the results, and where they apply `zipper`, `time` and `agreement`."""
    rows_agree: bool | None
    """For a repeat of a stored run, whether the rows are the stored ones, at least to rounding."""

    def __init__(self, *folders: Path, report: _native.Report) -> None:
        """Reads each table from the first of the `folders` that has it."""
        for name, kind in get_annotations(Results).items():
            if kind is pd.DataFrame:
                paths = [path for folder in folders if (path := folder / f"{name}.csv").exists()]
                setattr(self, name, read_table(paths[0]) if paths else pd.DataFrame())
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
        """A panel for each scenario and metric, with a curve for each estimator."""
        return self.draw()

    def draw(self, kind: str = "figure", **options: Any) -> Figure:
        """One of the `figures`, with any keys of a study file's `[figure]` in place of the study's.

        For example, `draw(metrics=["coverage"], width="3.3in", title=False)`.
        """
        figures = self._figures(options) if options else self.figures
        if not figures:
            raise ValueError("a shard has no figure; `merge` joins the shards")
        if kind not in figures:
            raise ValueError(f"kind must be one of {', '.join(figures)} here, and is {kind!r}")
        return figures[kind]

    def plot(self, kind: str = "figure", *, ax: Any = None, **options: Any) -> Any:
        """Draws the figure that `draw` gives with Matplotlib, as `Figure.plot` does."""
        return self.draw(kind, **options).plot(ax)

    def _figures(self, options: dict[str, Any]) -> dict[str, Figure]:
        if self._report is None:
            raise ValueError("pickled results cannot be drawn again; use `read_results`")
        figures = self._report.figures(options_as_json(options))
        return {name: Figure(figure) for name, figure in figures}

    def __getstate__(self) -> dict[str, Any]:
        """Pickles the tables and the figures, without the library's own copy of the rows."""
        return vars(self) | {"_report": None}

    def __repr__(self) -> str:
        return self._text


def read_results(folder: str | os.PathLike[str]) -> Results:
    """The results of a finished run in `folder`, which is left as it is."""
    os.stat(folder)
    with folder_or_scratch(None) as scratch:
        report = call(lambda _: _native.read_results(folder, scratch), "reading", 0)
        return Results(scratch, Path(folder), report=report)


def merge(
    shards: Iterable[str | os.PathLike[str]],
    out: str | os.PathLike[str] | None = None,
    *,
    assume_unchanged: bool = False,
) -> Results:
    """Joins the folders of all the `shards` of a run, and writes the whole to `out`.

    Shards are refused unless they are known to come from the same code and values.
    `assume_unchanged=True` accepts what cannot be verified.
    """
    if isinstance(shards, str | os.PathLike):
        raise TypeError(f"shards must be a list of folders, and is {shards!r}")
    paths = [Path(shard) for shard in shards]
    assumed = _checks.flag("assume_unchanged", assume_unchanged)
    with folder_or_scratch(out) as folder:
        report = call(lambda _: _native.merge(paths, folder, assumed), "merging", 0)
        return Results(folder, report=report)
