"""Oblimin against GPArotation, on the principal components of the blood cells."""

from __future__ import annotations

import numpy as np

from harness import Bench, Comparison, Matrix, Result
from sparse import blood_cells, saved


def quartimin(pattern: Matrix) -> float:
    squares = pattern**2
    return float(np.sum(squares.sum(axis=1) ** 2) - np.sum(squares**2)) / 4


def oblimin(bench: Bench) -> Result:
    path, rank = saved(bench, blood_cells()), 30
    plain = bench.fit("pca", path, rank, repeats=2, flags=["--log1p"])
    ours = bench.fit("pca", path, rank, repeats=2, flags=["--log1p", "--rotate", "oblimin"])
    loadings = bench.new_path("loadings.csv")
    np.savetxt(loadings, plain.matrix("loadings.csv"), delimiter=",")
    peer = bench.script("oblimin.R", loadings)
    return Result(
        # The report times the fit alone, so the rotation is what it adds to the whole command.
        ours.command_seconds - plain.command_seconds,
        float(peer["seconds"]),
        "quartimin criterion",
        quartimin(ours.matrix("loadings.csv")),
        float(peer["value"]),
        peer["version"],
    )


COMPARISONS = [Comparison("oblimin, 16,791 variables, rank 30", "GPArotation", 1, oblimin)]
