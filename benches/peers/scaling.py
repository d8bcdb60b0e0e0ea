"""How the time and memory of fits and of reading grow with the rows, and what a second thread gives."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from harness import Matrix

RANK = 2
REPEATS = 7
ONE_START = ["starts=1", "max_iterations=20"]
FEW_EPOCHS = ["epochs=5"]

# Estimator, kind of data, the larger number of rows, columns, settings.
CASES = [
    ("pca", "real", 400_000, 100, []),
    ("variance-ignoring", "real", 400_000, 100, ["starts=1", "correlation=false", "bounded=false"]),
    ("wlra", "holed", 100_000, 50, [*ONE_START, "ridge=0"]),
    ("mixture", "real", 100_000, 50, [*ONE_START, "floor=0.1"]),
    ("laplace", "real", 100_000, 50, ONE_START),
    ("logistic", "binary", 100_000, 50, ONE_START),
    ("poisson", "counts", 100_000, 50, [*ONE_START, "offset=none"]),
    ("marginal", "binary", 100_000, 30, [*ONE_START, "latent=normal"]),
    ("fastica", "sources", 400_000, 32, ["starts=1", "contrast=logcosh"]),
    ("erm", "labelled", 200_000, 16, FEW_EPOCHS),
    ("erm-pca", "labelled", 200_000, 16, FEW_EPOCHS),
    ("erm-ica", "labelled", 200_000, 16, FEW_EPOCHS),
    ("ic-erm", "labelled", 200_000, 12, [*FEW_EPOCHS, "depth=1"]),
]


@dataclass(frozen=True)
class Usage:
    seconds: float
    iterations: int
    megabytes: float


def simulate(kind: str, n: int, d: int) -> Matrix:
    rng = np.random.default_rng(1)
    if kind in ("sources", "labelled"):
        mixing = rng.standard_normal((d, d))
        return np.asarray(rng.laplace(size=(n, d)) @ mixing, dtype=np.float64)
    loadings = 0.6 * rng.standard_normal((RANK, d))
    signal = rng.standard_normal((n, RANK)) @ loadings
    if kind == "binary":
        return (rng.logistic(size=(n, d)) < signal).astype(np.float64)
    if kind == "counts":
        return rng.poisson(np.exp(1 + signal / 2)).astype(np.float64)
    values = 3 * signal + rng.laplace(size=(n, d))
    if kind == "holed":
        values[rng.random((n, d)) < 0.3] = np.nan
    return np.asarray(values, dtype=np.float64)


def run(command: list[str]) -> float:
    """Runs `command`, and returns its peak memory in MB."""
    # Through GNU time: a child of this process would count this process's pages as its own.
    timed = ["time", "-f", "%M", *command]
    done = subprocess.run(timed, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise RuntimeError(f"{' '.join(command)} failed:\n{done.stderr}")
    return int(done.stderr.split()[-1]) / 1000


def quickest_in_turn(*jobs: Callable[[], Usage]) -> list[Usage]:
    """Each job's quickest run. They take turns, so that a slow spell of the machine hits them alike."""
    rounds = [[job() for job in jobs] for _ in range(REPEATS)]
    return [min(runs, key=lambda usage: usage.seconds) for runs in zip(*rounds, strict=True)]


def whole(command: list[str]) -> Usage:
    """Times the whole `command`."""
    start = time.perf_counter()
    megabytes = run(command)
    return Usage(time.perf_counter() - start, 0, megabytes)


def fit(command: list[str], threads: int) -> Usage:
    """Times the fit alone."""
    with tempfile.TemporaryDirectory() as out:
        megabytes = run([*command, "--threads", str(threads), "--no-figures", "--out", out])
        report = json.loads((Path(out) / "report.json").read_text())
    return Usage(report["seconds"], report["iterations"], megabytes)


def fit_row(latentkit: str, name: str, kind: str, n: int, d: int, settings: list[str]) -> str:
    values = simulate(kind, n, d)
    with tempfile.TemporaryDirectory() as folder:

        def command(rows: int) -> list[str]:
            data, targets = (os.path.join(folder, f"{stem}{rows}.npy") for stem in "xy")
            np.save(data, values[:rows])
            rank = d if kind in ("sources", "labelled") else RANK
            words = [latentkit, "fit", name, data, "--rank", str(rank)]
            if kind == "labelled":
                np.save(targets, np.tanh(values[:rows] / d))
                words += ["--targets", targets]
            return words + [word for setting in settings for word in ("--set", setting)]

        runs = [(100, 1), (n // 10, 1), (n, 1), (n, 2)]
        tiny, small, large, threaded = quickest_in_turn(
            *(partial(fit, command(rows), threads) for rows, threads in runs)
        )
    return (
        f"| {name} | {n:,} × {d} | {large.seconds:.3g} | {large.megabytes:.0f} "
        f"| {large.seconds / small.seconds:.1f} | {small.iterations}, {large.iterations} "
        f"| {large.megabytes / small.megabytes:.1f} "
        f"| {large.seconds / threaded.seconds:.2f} | {1000 * tiny.seconds:.2g} |"
    )


def reading_row(latentkit: str, cells: str, values: Matrix, form: str) -> str:
    """Timed through `fit pca` at rank 1, which adds little to the reading of so few columns."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder) / name for name in ("few.csv", "all.csv")]
        for path, rows in zip(paths, (values[: len(values) // 10], values), strict=True):
            np.savetxt(path, rows, fmt=form, delimiter=",")
        command = [latentkit, "fit", "pca", "--rank", "1", "--threads", "1"]
        small, large = quickest_in_turn(*(partial(whole, [*command, str(path)]) for path in paths))
        size = paths[1].stat().st_size / 1e6
    return (
        f"| {cells} | {size:.0f} | {size / large.seconds:.0f} "
        f"| {large.seconds / small.seconds:.1f} | {large.megabytes * 1e6 / values.nbytes:.2f} |"
    )


def reading_table(latentkit: str) -> str:
    rng, shape = np.random.default_rng(1), (1_000_000, 20)
    normal, counts = 5 * rng.standard_normal(shape), rng.poisson(7, shape).astype(np.float64)
    kinds = [
        ("17 digits", normal, "%.17g"),
        ("3 decimals", normal, "%.3f"),
        ("counts near 7", counts, "%d"),
    ]
    head = [
        "| CSV of 1,000,000 × 20 | MB | read and fitted by `pca`, MB/s "
        "| time, × a tenth of the rows | peak memory, × the matrix |",
        "|---|--:|--:|--:|--:|",
    ]
    return "\n".join(head + [reading_row(latentkit, *kind) for kind in kinds])


def study_line(latentkit: str, name: str) -> str:
    def usage(threads: int) -> Usage:
        with tempfile.TemporaryDirectory() as out:
            return whole([latentkit, "study", "run", name, "--threads", str(threads), "--out", out])

    one, two = quickest_in_turn(partial(usage, 1), partial(usage, 2))
    return (
        f"The `{name}` study takes {one.megabytes:.0f} MB on one thread. On two it takes "
        f"{two.megabytes:.0f} MB, and is {one.seconds / two.seconds:.2f} times as fast."
    )


def main() -> None:
    latentkit = sys.argv[1]
    print(
        "| estimator | data | seconds | peak MB | time, × a tenth of the rows "
        "| iterations: a tenth, all | memory, × a tenth of the rows "
        "| speed-up on 2 threads | ms at 100 rows |"
    )
    print("|---|---|--:|--:|--:|--:|--:|--:|--:|")
    for case in CASES:
        if len(sys.argv) == 2 or case[0] in sys.argv[2:]:
            print(fit_row(latentkit, *case), flush=True)
    if len(sys.argv) == 2:
        print(f"\n{study_line(latentkit, 'unequal-noise')}\n\n{reading_table(latentkit)}")


if __name__ == "__main__":
    main()
