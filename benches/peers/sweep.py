"""Times whole calls on one thread, over seeded random shapes, beside the peer that does the same job.

It prints a line for each call and then a summary. A cliff is a neighbouring shape that costs several
times more than its work explains. Use a new `--seed` after tuning, so that the shapes are new too.
"""

from __future__ import annotations

import argparse
import math
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import scipy.io
import scipy.sparse
from threadpoolctl import threadpool_limits

from calls import CALLS, FIXED, RESAMPLES, Call, Work
from shapes import Shape, Table, simulate

# A call is repeated for about this many seconds, and its quickest run counts.
BUDGET = 0.4

# A neighbour is a cliff if its time grows this many times more than its work.
CLIFF = 3.0


def seconds(work: Work) -> float:
    """The quickest of as many runs as fit in the budget."""
    times: list[float] = []
    while sum(times) < BUDGET and len(times) < 200:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


@dataclass
class Timing:
    """The least seconds so far of one call at one shape, for us and for the peer if there is one."""

    call: Call
    shape: Shape
    ours: float = math.inf
    theirs: float = math.inf

    def measure(self, table: Table) -> None:
        """Times both sides on `table`, one straight after the other."""
        self.ours = min(self.ours, seconds(self.call.ours(table, self.shape)))
        try:
            peer = self.call.peer(table, self.shape)
            if peer is not None:
                self.theirs = min(self.theirs, seconds(peer))
        except (ImportError, ValueError, np.linalg.LinAlgError) as failure:
            print(f"{self.call.method.peer} failed on {self.shape}: {failure}", file=sys.stderr)


@dataclass(frozen=True)
class OtherInterfaces:
    """The command, and the benchmark that times a call of the Rust library."""

    command: Path | None
    rust: Path | None

    def times(self, call: Call, table: Table, shape: Shape) -> list[str]:
        """The call's seconds through each interface that was given and that has the operation."""
        if call.operation not in ("fit", "transform", "rank", "bootstrap"):
            return []
        if self.command is None and self.rust is None:
            return []
        found = []
        with tempfile.TemporaryDirectory() as folder:
            data = _save(table.values, Path(folder) / "values")
            targets = None if table.targets is None else _save(table.targets, Path(folder) / "y")
            if self.command is not None:
                found.append(f"command {self._of_command(call, data, targets, shape):.3g} s")
            if self.rust is not None and data.suffix == ".npy":
                found.append(f"Rust {self._of_rust(call, data, targets, shape):.3g} s")
        return found

    def _of_command(self, call: Call, data: Path, targets: Path | None, shape: Shape) -> float:
        """The seconds of the whole process, with the reading of the data and all output files."""
        method = call.method
        common: list[object] = [method.name, data, "--threads", 1]
        for name, value in method.settings.items():
            common += ["--set", f"{name}={value}"]
        fit = ["fit", *common, "--rank", shape.rank, *(["--targets", targets] if targets else [])]
        model = data.with_name("model")
        if call.operation == "transform":
            _run([self.command, *fit, "--out", model])
            return seconds(lambda: _run([self.command, "transform", model, data, "--threads", 1]))
        words = ["rank", *common] if call.operation == "rank" else fit
        if call.operation == "bootstrap":
            words += ["--bootstrap", RESAMPLES]
        return seconds(
            lambda: _run([self.command, *words, "--out", tempfile.mkdtemp(dir=data.parent)])
        )

    def _of_rust(self, call: Call, data: Path, targets: Path | None, shape: Shape) -> float:
        settings = [f"{name}={value}" for name, value in call.method.settings.items()]
        words = [call.operation, call.method.name, shape.rank, data, targets or "-", *settings]
        return float(_run([self.rust, *words]))


def _save(values: object, stem: Path) -> Path:
    if scipy.sparse.issparse(values):
        scipy.io.mmwrite(stem.with_suffix(".mtx"), values)
        return stem.with_suffix(".mtx")
    np.save(stem, np.asarray(values))
    return stem.with_suffix(".npy")


def _run(words: list[object]) -> str:
    return subprocess.run(list(map(str, words)), capture_output=True, text=True, check=True).stdout


def cliffs(call: Call, shape: Shape, own_seconds: float, factor: int, seed: int) -> list[str]:
    """The neighbours of `shape` whose time grows much more than their work."""
    found = []
    for other in shape.neighbours(factor):
        growth = seconds(call.ours(simulate(call.method.kind, other, seed), other)) / own_seconds
        explained = call.method.work(other) / call.method.work(shape)
        if growth > CLIFF * explained:
            found.append(f"CLIFF: {other} takes {growth:.1f}× for {explained:.1f}× the work")
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="time the calls whose name has one of these")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--shapes", type=int, default=3, help="the shapes drawn for each call")
    parser.add_argument("--fixed", action="store_true", help="time the manual's shapes instead")
    parser.add_argument(
        "--passes", type=int, default=1, help="repeat the whole sweep, to outlast a busy machine"
    )
    parser.add_argument(
        "--neighbours", type=int, metavar="F", help="look for cliffs at F times the rows or columns"
    )
    parser.add_argument("--command", type=Path, help="also time this latentkit program")
    parser.add_argument("--rust", type=Path, help="also time this build of benches/whole_call.rs")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    threadpool_limits(1)

    rng = np.random.default_rng(arguments.seed)
    drawn = [(c, c.method.shapes.draw(rng)) for c in CALLS for _ in range(arguments.shapes)]
    interfaces = OtherInterfaces(arguments.command, arguments.rust)
    ratios = []
    print(
        "| call | shape | seconds | peer | its seconds | ratio | notes |\n|---|---|--:|---|--:|--:|---|"
    )
    chosen = [
        Timing(call, shape)
        for call, shape in (FIXED if arguments.fixed else drawn)
        if not arguments.only or any(word in str(call) for word in arguments.only)
    ]
    for timing in chosen * (arguments.passes - 1):
        timing.measure(simulate(timing.call.method.kind, timing.shape, arguments.seed))
    for timing in chosen:
        call, shape = timing.call, timing.shape
        table = simulate(call.method.kind, shape, arguments.seed)
        timing.measure(table)
        cells = [str(call), str(shape), f"{timing.ours:.3g}", "", "", ""]
        if math.isfinite(timing.theirs):
            ratios.append(timing.theirs / timing.ours)
            cells[3:] = [str(call.method.peer), f"{timing.theirs:.3g}", f"{ratios[-1]:.2f}"]
        notes = interfaces.times(call, table, shape)
        if arguments.neighbours:
            notes += cliffs(call, shape, timing.ours, arguments.neighbours, arguments.seed)
        print("|", " | ".join([*cells, "; ".join(notes)]), "|", flush=True)
    if ratios:
        slower = sum(ratio < 1 for ratio in ratios)
        print(
            f"\nOver {len(ratios)} calls with a peer, the ratio is {min(ratios):.2f} at least and "
            f"{statistics.median(ratios):.1f} in the median. It is below 1 in {slower}."
        )


if __name__ == "__main__":
    main()
