"""pca against scikit-learn's quickest solver of the same accuracy, over shapes, ranks and spectra."""

from __future__ import annotations

import argparse
import csv
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from sklearn.decomposition import PCA

from harness import Bench, Matrix, quickest
from second_moment import factor_data, falling_data, residual

SHAPES = {
    (300, 40): [3, 20],
    (100_000, 20): [5],
    (20_000, 300): [2, 30, 150],
    (10_000, 700): [2, 40],
    (1000, 1000): [5, 100],
    (3000, 3000): [2, 20, 200],
    (500, 10_000): [3, 50],
    (100, 50_000): [10],
}
SPECTRA: dict[str, Callable[[int, int, int], Matrix]] = {
    "gap": factor_data,
    "falling": lambda n, d, _: falling_data(n, d, 1.0),
    "flat": lambda n, d, _: falling_data(n, d, 0.0),
}
# A solver is as accurate as ours if its residual sum of squares is within this share.
SAME = 1e-6


def best_solver(y: Matrix, rank: int, least: float) -> tuple[float, str]:
    n, d = y.shape
    # The two dense solvers are left out where they would take many times the others' time.
    solvers = ["randomized", "arpack"]
    solvers += ["covariance_eigh"] if d <= 3000 else []
    solvers += ["full"] if min(n, d) <= 1000 else []
    timed: list[tuple[float, str]] = []
    for solver in solvers:
        work = partial(PCA(rank, svd_solver=solver, random_state=0).fit, y)
        seconds, fit = quickest(work, repeats=1)
        if residual(y, fit.components_.T) <= least * (1 + SAME):
            is_close = seconds < 2 * min(timed, default=(seconds, ""))[0]
            timed.append((min(seconds, quickest(work, 4)[0]) if is_close else seconds, solver))
    return min(timed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--latentkit", type=Path, required=True)
    parser.add_argument("--preload", type=Path, help="a library to load into latentkit")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()

    arguments.out.mkdir(parents=True, exist_ok=True)
    cells = [(*shape, k, name) for shape, ks in SHAPES.items() for k in ks for name in SPECTRA]
    ratios = []
    with (arguments.out / "pca_grid.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["n", "d", "rank", "spectrum", "ours", "solver", "peer", "ratio"])
        for n, d, rank, spectrum in cells:
            y = SPECTRA[spectrum](n, d, rank)
            with tempfile.TemporaryDirectory() as scratch:
                places = (arguments.latentkit.resolve(), Path(), Path(scratch))
                ours = Bench(*places, arguments.threads, arguments.preload).fit("pca", y, rank)
                seconds, solver = best_solver(y, rank, residual(y, ours.matrix("basis.csv")))
            ratios.append(seconds / ours.seconds)
            row = [n, d, rank, spectrum, f"{ours.seconds:.3g}", solver, f"{seconds:.3g}"]
            writer.writerow([*row, f"{ratios[-1]:.2f}"])
            file.flush()
    least, *_, most = ratios = sorted(ratios)
    median, slower = ratios[len(ratios) // 2], sum(ratio < 1 for ratio in ratios)
    print(
        f"- {arguments.out.name}: over {len(ratios)} cells the ratio is {least:.2f} at least, "
        f"{median:.1f} in the median and {most:.0f} at most. It is below 1 in {slower}."
    )


if __name__ == "__main__":
    main()
