"""One run or plan of a study, however it was defined."""

import os
from collections.abc import Iterable, Mapping
from numbers import Real
from pathlib import Path
from typing import Any, TypedDict

import pandas as pd

from . import _checks, _native
from ._calls import call
from ._folders import folder_or_scratch, read_table
from ._parts import Parts
from ._workers import workers_for
from .results import Results


class Options(TypedDict, total=False):
    """The keyword arguments that `run_study` documents."""

    quick: bool
    sizes: Iterable[float] | None
    replicates: int | None
    only: Mapping[str, Any] | None
    seed: int | None
    keep_estimates: bool
    allow_commands: bool
    assume_unchanged: bool
    shard: tuple[int, int] | str | None
    n_jobs: int | None


def parse_sizes(sizes: Any) -> list[int]:
    """Checks a list of sample sizes, which may be written as floats such as 1e6."""
    if isinstance(sizes, str) or not isinstance(sizes, Iterable):
        raise TypeError(f"sizes must be a list of whole numbers, but it is {sizes!r}")
    return [_checks.count("sizes", size) for size in sizes]


def _parse_shard(shard: Any) -> tuple[int, int]:
    """Checks a shard that is given as `(index, count)` or as `"index/count"`."""
    parts = shard.split("/") if isinstance(shard, str) else shard
    try:
        index, count = (int(part) if isinstance(part, str) else part for part in parts)
    except (TypeError, ValueError):
        raise ValueError(f"shard must be a pair (index, count), but it is {shard!r}") from None
    return _checks.integer("shard's index", index, 0), _checks.integer("shard's count", count)


def _parse_filters(only: Any) -> list[tuple[str, str]]:
    """Turns a dict of columns to one or more values into (column, value) pairs of text."""
    if not isinstance(only, Mapping):
        raise TypeError(f"`only` must be a dict from column names to values, but it is {only!r}")
    listed = {
        key: values if isinstance(values, list) else [values]
        for key, values in _checks.json_compatible("only", dict(only)).items()
    }
    return [
        (key, str(value).lower() if isinstance(value, bool) else str(value))
        for key in listed
        for value in listed[key]
    ]


class RunRequest:
    """The checked options. `RunRequest` in `python/src/study.rs` reads them by name."""

    def __init__(self, options: Options) -> None:
        for name in options.keys() - Options.__optional_keys__:
            known = ", ".join(sorted(Options.__optional_keys__))
            raise TypeError(f"unknown option {name!r}; the options are {known}")
        sizes = options.get("sizes")
        shard = options.get("shard")
        self.quick = _checks.flag("quick", options.get("quick", False))
        self.sizes = None if sizes is None else parse_sizes(sizes)
        self.replicates = _checks.optional_integer("replicates", options.get("replicates"))
        self.only = _parse_filters(options.get("only") or {})
        self.seed = _checks.optional_integer("seed", options.get("seed"), 0, 2**64 - 1)
        self.keep_estimates = _checks.flag("keep_estimates", options.get("keep_estimates", False))
        self.allow_commands = _checks.flag("allow_commands", options.get("allow_commands", False))
        assumed = options.get("assume_unchanged", False)
        self.assume_unchanged = _checks.flag("assume_unchanged", assumed)
        self.shard = None if shard is None else _parse_shard(shard)


def run(
    source: tuple[str, str], parts: Parts, out: str | os.PathLike[str] | None, options: Options
) -> Results:
    """Runs a study into the folder `out`, or in memory if that is None.

    `source` is ("name", a built-in study's name), ("file", a path) or ("json", the study's
    text).
    """
    request = RunRequest(options)
    if request.shard and out is None:
        raise ValueError("`shard` requires `out`, the folder that `merge` will read later")
    threads = _checks.threads(options.get("n_jobs"))
    folder = None if out is None else Path(out)
    with workers_for(source, parts, request, threads) as workers:

        def work(job: _native.Job) -> _native.Report:
            return _native.run_study(job, source, parts, request, workers, folder)

        report = call(work, "study", threads, dispatcher=parts.dispatcher)
        return Results(report)


def plan(
    source: tuple[str, str],
    parts: Parts,
    error: float | None,
    out: str | os.PathLike[str] | None,
    options: Options,
) -> pd.DataFrame:
    """Works out the theory of a study, whose `source` is as in `run`."""
    request = RunRequest(options)
    if request.shard:
        raise TypeError("`shard` cannot be used when planning a study")
    if not isinstance(error, Real | None):
        raise TypeError(f"error must be a number, but it is {error!r}")
    threads = _checks.threads(options.get("n_jobs"))
    with folder_or_scratch(out) as folder:

        def work(job: _native.Job) -> str:
            return _native.plan_study(job, source, parts, request, error, folder)

        text = call(work, "planning", threads, dispatcher=parts.dispatcher)
        table = read_table((folder / "theory.csv").read_bytes())
    table.attrs["report"] = text
    return table
