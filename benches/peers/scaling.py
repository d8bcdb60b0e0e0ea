"""How the time and memory of fits and of reading grow with the rows, and what a second thread gives."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from harness import Matrix

RANK = 2
REPEATS = 3
ONE_START = ["starts=1", "max_iterations=20"]
FEW_EPOCHS = ["epochs=5"]

# Estimator, kind of data, the larger number of rows, columns, settings.
CASES = [
    ("pca", "real", 400_000, 100, []),
    ("variance-ignoring", "real", 400_000, 100, ["starts=1"]),
    ("wlra", "holed", 100_000, 50, ONE_START),
    ("mixture", "real", 100_000, 50, ONE_START),
    ("laplace", "real", 100_000, 50, ONE_START),
    ("logistic", "binary", 100_000, 50, ONE_START),
    ("poisson", "counts", 100_000, 50, ONE_START),
    ("marginal", "binary", 100_000, 30, [*ONE_START, "latent=normal"]),
    ("fastica", "sources", 400_000, 32, ["starts=1"]),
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


def timed_run(command: list[str]) -> tuple[float, float]:
    """The seconds and the peak memory in MB of the whole `command`."""
    start = time.perf_counter()
    megabytes = run(command)
    return time.perf_counter() - start, megabytes


def fit(command: list[str], threads: int) -> Usage:
    def once() -> Usage:
        with tempfile.TemporaryDirectory() as out:
            megabytes = run([*command, "--threads", str(threads), "--no-figures", "--out", out])
            report = json.loads((Path(out) / "report.json").read_text())
        return Usage(report["seconds"], report["iterations"], megabytes)

    return min((once() for _ in range(REPEATS)), key=lambda usage: usage.seconds)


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

        tiny, small, large = (fit(command(rows), 1) for rows in (100, n // 10, n))
        threaded = fit(command(n), 2)
    return (
        f"| {name} | {n:,} × {d} | {large.seconds:.3g} | {large.megabytes:.0f} "
        f"| {large.seconds / small.seconds:.1f} | {small.iterations}, {large.iterations} "
        f"| {large.megabytes / small.megabytes:.1f} "
        f"| {large.seconds / threaded.seconds:.2f} | {1000 * tiny.seconds:.2g} |"
    )


def reading_row(latentkit: str, cells: str, values: Matrix, form: str) -> str:
    """Timed through `fit pca` at rank 1, which adds little to the reading of so few columns."""

    def usage(rows: int) -> tuple[float, float, float]:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "values.csv"
            np.savetxt(path, values[:rows], fmt=form, delimiter=",")
            command = [latentkit, "fit", "pca", str(path), "--rank", "1", "--threads", "1"]
            return *min(timed_run(command) for _ in range(REPEATS)), path.stat().st_size / 1e6

    (few_seconds, _, _), (seconds, megabytes, size) = usage(len(values) // 10), usage(len(values))
    return (
        f"| {cells} | {size:.0f} | {size / seconds:.0f} | {seconds / few_seconds:.1f} "
        f"| {megabytes * 1e6 / values.nbytes:.2f} |"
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
    def usage(threads: int) -> tuple[float, float]:
        with tempfile.TemporaryDirectory() as out:
            command = [latentkit, "study", "run", name, "--threads", str(threads), "--out", out]
            return timed_run(command)

    (one, memory_of_one), (two, memory_of_two) = (
        min(usage(threads) for _ in range(REPEATS)) for threads in (1, 2)
    )
    return (
        f"The whole `{name}` study takes {one:.1f} s and {memory_of_one:.0f} MB on one thread, and "
        f"{two:.1f} s and {memory_of_two:.0f} MB on two: {one / two:.2f} times as fast."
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
