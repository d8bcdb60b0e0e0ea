"""The results of a study."""

import os
from collections.abc import Iterable
from inspect import get_annotations
from pathlib import Path

import pandas as pd

from . import _checks, _native
from ._calls import call
from ._folders import folder_or_scratch, read_table
from ._warnings import warn
from .figure import Figure, stored_figures

__all__ = ["Results", "merge", "read_results"]

# The most warnings that are raised one by one. The tables have them all.
_MAX_WARNINGS = 12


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
    differences: pd.DataFrame
    """The paired differences between estimators on the same data sets."""
    performance: pd.DataFrame
    """The bias, coverage and other performance measures of each estimand."""
    estimates: pd.DataFrame
    warnings: pd.DataFrame
    failures: pd.DataFrame
    """The failed and skipped fits. The `reason` has the traceback of an exception."""
    timings: pd.DataFrame
    figures: dict[str, Figure]
    """The `figure` of the means, and where they apply those of `time` and `agreement`."""

    def __init__(self, *folders: Path, published: tuple[str, list[str]] | None) -> None:
        """Reads each table from the first of the `folders` that has it.

        `published` is the report's text and its warnings, or None for a shard.
        """
        for name, kind in get_annotations(Results).items():
            if kind is pd.DataFrame:
                paths = [path for folder in folders if (path := folder / f"{name}.csv").exists()]
                setattr(self, name, read_table(paths[0]) if paths else pd.DataFrame())
        self.figures = stored_figures(folders[0])
        self._text, messages = published or ("One shard of a study; `merge` joins them.", [])
        warn("study", messages[:_MAX_WARNINGS])
        if len(messages) > _MAX_WARNINGS:
            more = len(messages) - _MAX_WARNINGS
            warn("study", [f"{more} more like these are in `failures` and `warnings`"])

    @property
    def figure(self) -> Figure:
        """A panel for each scenario and metric, with a curve for each estimator."""
        if "figure" not in self.figures:
            raise ValueError("a shard has no figure; `merge` joins the shards")
        return self.figures["figure"]

    def __repr__(self) -> str:
        return self._text


def read_results(folder: str | os.PathLike[str]) -> Results:
    """The results of a finished run in `folder`, which is left as it is."""
    os.stat(folder)
    with folder_or_scratch(None) as scratch:
        published = call(lambda _: _native.read_results(folder, scratch), "reading", 0)
        return Results(scratch, Path(folder), published=published)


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
        published = call(lambda _: _native.merge(paths, folder, assumed), "merging", 0)
        return Results(folder, published=published)
