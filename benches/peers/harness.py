"""What every comparison uses: running latentkit and the peers, and timing the fit alone."""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float64]
T = TypeVar("T")

HERE = Path(__file__).resolve().parent


class Skipped(Exception):
    """The peer is not installed."""


@dataclass(frozen=True)
class Result:
    """Both sides' seconds, and their values of a measure for which lower is better."""

    our_seconds: float
    peer_seconds: float
    measure: str
    our_value: float
    peer_value: float
    peer_version: str
    # Ours may be above the peer's by this share and still count as equal.
    tolerance: float = 1e-6
    # What our fit has to do, by the names in limits.py.
    work: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Comparison:
    """One row of the table."""

    fit: str
    peer: str
    target: float
    run: Callable[[Bench], Result]


@dataclass(frozen=True)
class Fitted:
    """A run of `latentkit fit`."""

    seconds: float
    command_seconds: float
    report: dict[str, Any]
    folder: Path

    @property
    def work(self) -> dict[str, float]:
        """What the fit counted, by the names in limits.py."""
        counts = self.report.get("work", {}).items()
        return {"product-f64" if name == "flops" else name: count for name, count in counts}

    def matrix(self, name: str) -> Matrix:
        """The numbers of one of the fit's CSV files, without its label column."""
        values = np.genfromtxt(self.folder / name, delimiter=",", skip_header=1, ndmin=2)
        return np.asarray(values[:, 1:], dtype=np.float64)


@dataclass(frozen=True)
class Bench:
    """Where things are, and how many threads each side gets."""

    latentkit: Path
    conda: Path
    scratch: Path
    threads: int
    preload: Path | None = None

    def new_path(self, name: str) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch)) / name

    def save(self, values: Matrix) -> Path:
        path = self.new_path("values.npy")
        np.save(path, values)
        return path

    def command(self, *arguments: object) -> str:
        """Runs latentkit and returns its standard output."""
        preload = ["env", f"LD_PRELOAD={self.preload}"] if self.preload else []
        return _output([*preload, self.latentkit, *arguments])

    def fit(
        self,
        estimator: str,
        data: Matrix | Path,
        rank: int,
        settings: Mapping[str, object] | None = None,
        targets: Matrix | None = None,
        repeats: int = 5,
        flags: Sequence[object] = (),
    ) -> Fitted:
        """The quickest of `repeats` fits, each in a new process and timed by its own report."""
        path = data if isinstance(data, Path) else self.save(data)
        arguments: list[object] = ["fit", estimator, path, "--rank", rank, *flags]
        arguments += ["--threads", self.threads, "--no-figures"]
        for name, value in (settings or {}).items():
            arguments += ["--set", f"{name}={value}"]
        if targets is not None:
            arguments += ["--targets", self.save(targets)]

        def once() -> Fitted:
            folder = self.new_path("fit")
            whole, _ = quickest(lambda: self.command(*arguments, "--out", folder), repeats=1)
            report = json.loads((folder / "report.json").read_text())
            return Fitted(report["seconds"], whole, report, folder)

        return min((once() for _ in range(repeats)), key=lambda fitted: fitted.seconds)

    def script(self, name: str, *arguments: object, environment: str = "main") -> dict[str, str]:
        """Runs an R or PyTorch script of this folder, which prints lines of `key value`."""
        program = (
            self.conda / environment / "bin" / ("Rscript" if name.endswith(".R") else "python")
        )
        if not os.access(program, os.X_OK):
            raise Skipped(f"{program.name} is not installed")
        lines = _output([program, HERE / name, *arguments]).splitlines()
        return {key: value.strip() for key, _, value in (line.partition(" ") for line in lines)}


def _output(command: Sequence[object]) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    if done.returncode == 0:
        return done.stdout
    if "there is no package called" in done.stderr or "ModuleNotFoundError" in done.stderr:
        raise Skipped(done.stderr.strip().splitlines()[-1])
    raise RuntimeError(f"{' '.join(words)} failed:\n{done.stderr}")


def quickest(work: Callable[[], T], repeats: int = 5) -> tuple[float, T]:
    """The seconds and the result of the quickest of `repeats` calls."""

    def timed() -> tuple[float, T]:
        start = time.perf_counter()
        result = work()
        return time.perf_counter() - start, result

    return min((timed() for _ in range(repeats)), key=lambda pair: pair[0])
