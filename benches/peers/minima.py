"""How often the default starts miss the best minimum, beside the same number of starts run in full.

Prints a Markdown table. The real tables are read from the folder that $DATA names: HouseVotes84 of the
R package mlbench, mite of vegan, and the foetal ECG of DaISy.
"""

from __future__ import annotations

import argparse
import os
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from harness import Bench, Matrix

SEEDS = range(1, 201)
# Objectives within this share of each other belong to one minimum.
SAME = 1e-6


def dependent_sources(seed: int) -> Matrix:
    """Eight mixed sources that share their scale in pairs, some of them close to Gaussian."""
    rng, n = np.random.default_rng(seed), 20_000
    scales = np.repeat(np.exp(np.linspace(0.05, 0.5, 4) * rng.standard_normal((n, 4))), 2, axis=1)
    sources = scales * rng.standard_normal((n, 8)) + 0.6 * rng.choice([-1.0, 1.0], (n, 8))
    return np.asarray(sources @ rng.standard_normal((8, 8)), dtype=np.float64)


def mostly_missing(seed: int) -> Matrix:
    """A long table of rank 4 with equal factors, fitted at rank 2, so that its minima lie close."""
    rng, n, d = np.random.default_rng(seed), 2400, 16
    loadings = 3 * np.linalg.qr(rng.standard_normal((d, 4)))[0]
    y = rng.standard_normal((n, 4)) @ loadings.T + 0.3 * rng.standard_normal((n, d))
    return np.where(rng.random((n, d)) < 0.4, np.nan, y)


@dataclass(frozen=True)
class Case:
    """A file of $DATA, or a maker of seeded data, and how it is fitted."""

    name: str
    data: str | Callable[[int], Matrix]
    estimator: str
    rank: int
    starts: int
    settings: Mapping[str, object] = field(default_factory=dict)


CASES = [
    Case("votes", "housevotes84.csv", "wlra", 2, 8, {"ridge": 0}),
    Case("votes", "housevotes84.csv", "logistic", 2, 8, {"ridge": 1}),
    Case("mites", "mite.csv", "poisson", 2, 8, {"ridge": 1, "offset": "none"}),
    Case("2,400 × 16 with close minima", mostly_missing, "wlra", 2, 8, {"ridge": 0}),
    Case("ECG", "foetal_ecg.csv", "fastica", 8, 5, {"contrast": "logcosh"}),
    Case(
        "20,000 × 8, dependent sources", dependent_sources, "fastica", 8, 5, {"contrast": "logcosh"}
    ),
]


def objectives(case: Case, latentkit: Path, seed: int) -> list[float]:
    """With one start, the default, its number of starts in full, and three times as many."""
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(latentkit, Path(), Path(scratch), threads=1)
        if isinstance(case.data, str):
            path = Path(os.environ["DATA"], case.data)
        else:
            path = bench.save(case.data(seed))

        def objective(starts: object) -> float:
            settings = {**case.settings, "starts": starts}
            flags = ["--seed", seed]
            fit = bench.fit(case.estimator, path, case.rank, settings, repeats=1, flags=flags)
            return float(fit.report["objective"])

        return [objective(starts) for starts in (1, "auto", case.starts, 3 * case.starts)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("latentkit", type=Path)
    latentkit = parser.parse_args().latentkit.resolve()
    print("| fit | one start | `starts=auto` | all starts in full |\n|---|--:|--:|--:|")
    for case in CASES:
        is_file = isinstance(case.data, str)
        if is_file and not Path(os.environ.get("DATA", ""), str(case.data)).is_file():
            continue
        found = np.array([objectives(case, latentkit, seed) for seed in SEEDS])
        best = found.min() if is_file else found.min(axis=1, keepdims=True)
        misses = (found > best + SAME * np.abs(best)).sum(axis=0)[:3]
        print(f"| {case.estimator}, {case.name} | {' | '.join(map(str, misses))} |", flush=True)


if __name__ == "__main__":
    main()
