"""Oversized work under a limit on address space ends in a result or a refusal, and never in a crash.

    python benches/memory_sweep.py target/release/latentkit            the command, under 1 and 4 GB
    python benches/memory_sweep.py --python                            the installed package
    python benches/memory_sweep.py target/release/latentkit --edge --limits 0.5 --only pca

Each case has a size, at first far beyond the limit. With `--edge` the size is lowered until the
memory check lets the work start, which is where an estimate that is too low shows. Work that is
still going after `--seconds` of CPU time is stopped, and counted apart. It needs Linux.
"""

import argparse
import gzip
import math
import os
import resource
import signal
import sys
import tempfile
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

UNSUPERVISED = {
    "pca": "PCA",
    "variance-ignoring": "VarianceIgnoring",
    "hetero-pca": "HeteroPCA",
    "wlra": "WLRA",
    "mixture": "Mixture",
    "laplace": "Laplace",
    "logistic": "Logistic",
    "poisson": "Poisson",
    "marginal": "Marginal",
    "fastica": "FastICA",
}
SUPERVISED = {
    "erm": "ERM",
    "erm-pca": "ERMPCA",
    "erm-ica": "ERMICA",
    "erm-sparse": "ERMSparse",
    "erm-support": "ERMSupport",
    "ic-erm": "ICERM",
}

# The exit status of a refusal, on the command line and in the Python cases here.
REFUSED = 2

# A step of `--edge` lowers the size by this factor, down to the least size.
STEP = 1.5
LEAST_SIZE = 10_000

# A case has hung once it has taken this many times its CPU time on the clock.
HANG = 30

# The entries of a sparse table, whatever shape it declares.
ENTRIES = 2000


@dataclass(frozen=True)
class Shape:
    """The rows, columns and rank of a table of a given size, which is about its number of cells."""

    name: str
    rows: Callable[[int], int]
    columns: Callable[[int], int]
    rank: Callable[[int], int] = lambda size: 2


SHAPES = [
    Shape("tall", lambda size: size // 10, lambda size: 10),
    Shape("narrow", lambda size: size // 3, lambda size: 3, lambda size: 1),
    Shape("wide", lambda size: 20, lambda size: size // 20),
    Shape("square", math.isqrt, math.isqrt),
    Shape("high-rank", math.isqrt, math.isqrt, lambda size: math.isqrt(size) // 3),
]


@dataclass(frozen=True)
class Case:
    """`prepare` takes a size, writes any inputs, and gives what is to be run under the limit."""

    name: str
    prepare: Callable[[int], Callable[[], object]]


def binary_values(rows: int, columns: int) -> NDArray[np.int8]:
    """Zeros and ones, which every estimator takes. They repeat with a long period, to be quick."""
    period = np.random.default_rng(0).integers(0, 2, 1_000_003, dtype=np.int8)
    return np.resize(period, (rows, columns))


def sparse_entries(rows: int, columns: int) -> NDArray[np.int64]:
    places = np.random.default_rng(0).integers(0, [min(rows, 50), min(columns, 50)], (ENTRIES, 2))
    return np.unique(places, axis=0)


@cache
def dense_file(rows: int, columns: int) -> str:
    name = f"{rows}x{columns}.npy"
    np.save(name, binary_values(rows, columns))
    return name


@cache
def sparse_file(rows: int, columns: int) -> str:
    name = f"{rows}x{columns}.mtx"
    entries = sparse_entries(rows, columns)
    header = f"%%MatrixMarket matrix coordinate pattern general\n{rows} {columns} {len(entries)}"
    np.savetxt(name, entries + 1, fmt="%d", header=header, comments="")
    return name


@cache
def repeated_lines(line: str, count: int) -> str:
    name = f"lines-{line.encode().hex()}-{count}.csv.gz"
    block = gzip.compress(f"{line}\n".encode() * LEAST_SIZE)
    Path(name).write_bytes(gzip.compress(b"a,b,c,d\n1,2,3,5\n") + block * (count // LEAST_SIZE))
    return name


def study_file(scenario: str, size: int, estimator: str = "pca", top: str = "") -> str:
    Path("study.toml").write_text(
        f"version = 1\nname = 's'\nsizes = [{max(size, 50)}]\nreplicates = 2\n{top}\n"
        f"estimator = [{{ name = '{estimator}' }}]\nscenario = [{{ name = 's', {scenario} }}]"
    )
    return "study.toml"


def command_lines() -> Iterator[tuple[str, Callable[[int], str]]]:
    """Each case's name, and its arguments at a given size."""

    def on_table(words: str, shape: Shape, file: Callable[[int, int], str], size: int) -> str:
        rows = shape.rows(size)
        targets = dense_file(rows, 2) if "{targets}" in words else ""
        data = file(rows, shape.columns(size))
        return words.format(data=data, targets=targets, rank=shape.rank(size))

    fit = "{data} --rank {rank} --out out"
    tasks = {f"fit {name}": f"fit {name} {fit}" for name in UNSUPERVISED}
    tasks |= {f"fit {name}": f"fit {name} {fit} --targets {{targets}}" for name in SUPERVISED}
    for flag in ("--standardize", "--fitted", "--bootstrap 19", "--refits 2", "--rotate oblimin"):
        tasks[f"fit pca {flag}"] = f"fit pca {fit} {flag}"
    tasks["fit marginal, variational"] = f"fit marginal {fit} --set approximation=variational"
    for name in ("pca", "variance-ignoring", "wlra"):
        tasks[f"rank {name}"] = f"rank {name} {{data}} --max-rank 2"
    for measure in ("subspace", "mcc"):
        tasks[f"compare {measure}"] = f"compare {measure} {{data}} {{data}}"
    for shape in SHAPES:
        for form, file in (("dense", dense_file), ("sparse", sparse_file)):
            for name, words in tasks.items():
                yield f"{name}, {form} {shape.name}", partial(on_table, words, shape, file)
    for form, file in (("dense", dense_file), ("sparse", sparse_file)):
        for flag in ("", " --fitted"):
            words = f"transform model {{data}}{flag}"
            yield f"transform{flag}, {form}", partial(on_table, words, SHAPES[0], file)

    def on_lines(line: str, size: int) -> str:
        return f"fit wlra {repeated_lines(line, size // 4)} --rank 1"

    for line in (",,,", "1,0,2,1", "1,,,"):
        yield f"fit wlra, lines of {line}", partial(on_lines, line)

    def network(name: str, widths: str, size: int) -> str:
        rows = max(size // 4096, 100)
        data = f"{dense_file(rows, 10)} --targets {dense_file(rows, 2)} --rank 2"
        return f"fit {name} {data} --set {widths} --set batch_size={rows} --set epochs=1 --out out"

    yield "fit erm, a wide layer", partial(network, "erm", "widths=8192")
    yield "fit erm, wide layers", partial(network, "erm", "widths=8192,8192")
    yield "fit ic-erm, wide layers", partial(network, "ic-erm", "autoencoder_widths=2048,2048")

    def resampled(size: int) -> str:
        data = dense_file(30, max(size // 20_000, 3))
        return f"fit pca {data} --rank 2 --bootstrap 10000"

    yield "fit pca, many resamples", resampled

    scenarios: dict[str, Callable[[int], tuple[str, int]]] = {
        "tall": lambda size: ("dim = 10", size // 10),
        "weighted": lambda size: ("dim = 10, rank = 9, weight_spread = 2", size // 10),
        "wide": lambda size: (f"dim = {min(size // 5000, 100_000) + 5}", 50),
        "sources": lambda size: ("model = 'sources'", size // 5),
        "supervised": lambda size: ("model = 'supervised'", size // 16),
        "sprites": lambda size: ("model = 'sprites'", size // 256),
    }

    def on_study(words: str, scenario: Callable[[int], tuple[str, int]], size: int) -> str:
        keys, rows = scenario(size)
        file = study_file(keys, rows, top="metrics = ['subspace_error', 'mcc']")
        return words.format(file=file, rows=max(rows, 50))

    for name, scenario in scenarios.items():
        yield f"study run, {name}", partial(on_study, "study run {file} --out out", scenario)
        words = "simulate {file} --n {rows} --out out"
        yield f"simulate, {name}", partial(on_study, words, scenario)

    def replicates(flags: str, size: int) -> str:
        return f"study run {study_file('dim = 100', 50)} --out out {flags} {size // 100}"

    yield "study run, many replicates", partial(replicates, "--replicates")
    yield "study run, many estimates", partial(replicates, "--keep-estimates --replicates")
    yield "psi, many draws", lambda size: f"psi laplace --signal 1,2,3 --draws {size}"
    yield "psi, many steps", lambda size: f"psi gaussian --steps {size}"


def command_cases(program: str) -> Iterator[Case]:
    def prepare(line: Callable[[int], str], size: int) -> Callable[[], object]:
        return partial(os.execv, program, [program, *line(size).split()])

    fit = prepare(lambda _: f"fit pca {dense_file(100, 10)} --rank 2 --out model --no-figures", 0)
    if outcome_of(fit, 2**40, 60)[0] != "result":
        raise SystemExit(f"{program} does not fit a small table")
    for name, line in command_lines():
        yield Case(name, partial(prepare, line))


def python_cases() -> Iterator[Case]:
    import scipy.sparse

    import latentkit as lk

    # The package imports its modules at first use, which every child would otherwise repeat.
    dir(lk)

    def sparse_values(rows: int, columns: int) -> Any:  # noqa: ANN401
        entries = sparse_entries(rows, columns)
        return scipy.sparse.coo_array((np.ones(len(entries)), entries.T), shape=(rows, columns))

    def fit(name: str, values: Any, rank: int) -> object:  # noqa: ANN401
        targets = binary_values(values.shape[0], 2) if name in SUPERVISED.values() else None
        return getattr(lk, name)(rank).fit_transform(values, targets)

    def model_for(values: Any) -> Any:  # noqa: ANN401
        return lk.PCA(2, standardize=True).fit(np.eye(20, values.shape[1]) + np.arange(20)[:, None])

    tasks: dict[str, Callable[[Any, int], object]] = {
        name: partial(fit, name) for name in (UNSUPERVISED | SUPERVISED).values()
    }
    tasks["choose_rank"] = lambda values, _: lk.choose_rank(lk.PCA(), values, max_rank=2)
    tasks["transform"] = lambda values, _: model_for(values).transform(values)
    tasks["reconstruct"] = lambda values, _: model_for(values).reconstruct(values)
    tasks["mcc"] = lambda values, _: lk.mcc(values, values)
    tasks["subspace_error"] = lambda values, _: lk.subspace_error(values, values)

    def on_table(task: Any, shape: Shape, make: Any, size: int) -> object:  # noqa: ANN401
        return task(make(shape.rows(size), shape.columns(size)), shape.rank(size))

    def study(size: int) -> object:
        def draw(n: int, rng: np.random.Generator) -> lk.Sample:
            return lk.Sample(rng.random((n, 10)), basis=np.eye(10, 2))

        parts: Any = {"scenarios": {"s": draw}, "estimators": {"first": lambda x: x[:2].T}}
        return lk.Study("s", sizes=[50, size // 10], replicates=1, **parts).run()

    def network(size: int) -> object:
        rows = max(size // 4096, 100)
        estimator = lk.ERM(2, widths=[8192], batch_size=rows, epochs=1)
        return estimator.fit(binary_values(rows, 10), binary_values(rows, 2))

    works: dict[str, Callable[[int], object]] = {"Study": study, "ERM, a wide layer": network}
    for shape in SHAPES:
        for form, make in (("dense", binary_values), ("sparse", sparse_values)):
            for name, task in tasks.items():
                works[f"{name}, {form} {shape.name}"] = partial(on_table, task, shape, make)
    for name, work in works.items():
        yield Case(name, partial(partial, work))


def outcome_of(work: Callable[[], object], limit: int, seconds: int) -> tuple[str, str]:
    """Runs `work` in a child under the limits, and gives how it ended and its last words."""
    child = os.fork()
    if child == 0:
        status = 1
        try:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            os.dup2(os.open("errors", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
            warnings.simplefilter("ignore")
            # Work that hangs takes no CPU time, and dies of this.
            signal.alarm(HANG * seconds)
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds + 1))
            resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
            work()
            status = 0
        except BaseException as error:
            print(f"{type(error).__name__}: {error}", file=sys.stderr, flush=True)
            status = REFUSED if isinstance(error, MemoryError | ValueError) else 1
        finally:
            os._exit(status)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    errors = Path("errors").read_text(errors="replace").strip().splitlines()
    lines = [line for line in errors if not line.startswith(("warning", "note"))]
    words = lines[-1] if lines else ""
    # An allocation that failed and was caught is a refusal, but it comes late.
    if "more memory than is available" in words:
        return "late refusal", words
    outcomes = {0: "result", REFUSED: "refusal", -signal.SIGXCPU: "still running"}
    if status == 1 and "out of memory (" in words:
        return "refusal", words
    return outcomes.get(status, "CRASH"), words


def sweep(cases: Iterator[Case], arguments: argparse.Namespace) -> Counter[str]:
    counts: Counter[str] = Counter()
    for case in cases:
        if arguments.only and not any(words in case.name for words in arguments.only):
            continue
        for gigabytes in arguments.limits:
            limit = int(gigabytes * 2**30)
            # Doubles of this many cells take twice the limit, and sparse rows take less.
            size = limit * (4 if "sparse" in case.name else 1) // 4
            while True:
                with tempfile.TemporaryDirectory(dir=".") as out:
                    Path("out").unlink(missing_ok=True)
                    Path("out").symlink_to(out)
                    outcome, words = outcome_of(case.prepare(size), limit, arguments.seconds)
                if not arguments.edge or outcome != "refusal" or size < LEAST_SIZE:
                    break
                size = int(size / STEP)
            counts[outcome] += 1
            shown = "" if outcome in ("result", "still running") else words[:130]
            print(f"{gigabytes} GB  {case.name}, size {size}: {outcome}  {shown}", flush=True)
    return counts


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    front = parser.add_mutually_exclusive_group(required=True)
    front.add_argument("program", nargs="?", type=os.path.abspath, help="the latentkit command")
    front.add_argument("--python", action="store_true", help="sweep the installed package")
    parser.add_argument("--limits", type=float, nargs="+", default=[1, 4], metavar="GB")
    parser.add_argument("--edge", action="store_true", help="run the largest size that is let in")
    parser.add_argument("--seconds", type=int, default=10, help="the CPU time of one case")
    parser.add_argument("--only", nargs="+", metavar="WORDS", help="the cases with such a name")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        cases = python_cases() if arguments.python else command_cases(arguments.program)
        counts = sweep(cases, arguments)
    print(", ".join(f"{outcome}: {count}" for outcome, count in sorted(counts.items())))
    return int(counts["CRASH"] > 0)


if __name__ == "__main__":
    sys.exit(main())
