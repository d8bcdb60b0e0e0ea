"""Runs latentkit and each peer in turn on the same data, and writes a row for each pair."""

from __future__ import annotations

import argparse
import csv
import importlib
import sys
import tempfile
from pathlib import Path

from harness import Bench, Comparison, Skipped
from limits import Limits

FAMILIES = [
    *["second_moment", "rotation", "low_rank", "sparse", "marginal", "questionnaire", "ica"],
    *["approximations", "supervised", "whole_study"],
]
COLUMNS = [
    *["fit", "peer", "peer_version", "threads", "our_seconds", "peer_seconds", "ratio", "target"],
    *["measure", "our_value", "peer_value", "outcome", "share_of_limit"],
]


def measure(comparison: Comparison, bench: Bench, limits: Limits) -> dict[str, str]:
    row = dict.fromkeys(COLUMNS, "")
    row |= {"fit": comparison.fit, "peer": comparison.peer, "target": f"{comparison.target:g}"}
    row["threads"] = str(bench.threads)
    try:
        result = comparison.run(bench)
    except (Skipped, ImportError) as reason:
        return row | {"outcome": f"skipped: {reason}"}
    ratio = result.peer_seconds / result.our_seconds
    if not result.our_value <= result.peer_value + result.tolerance * abs(result.peer_value):
        outcome = "less accurate"
    else:
        outcome = "met" if ratio >= comparison.target else "missed"
    return row | {
        "peer_version": result.peer_version,
        "our_seconds": f"{result.our_seconds:.3g}",
        "peer_seconds": f"{result.peer_seconds:.3g}",
        "ratio": f"{ratio:.1f}",
        "measure": result.measure,
        "our_value": f"{result.our_value:.8g}",
        "peer_value": f"{result.peer_value:.8g}",
        "outcome": outcome,
        "share_of_limit": limits.share(result.work, result.our_seconds * bench.threads),
    }


def outpaced(path: Path) -> set[tuple[str, str]]:
    """The fits and peers that took over three times the fastest peer's time in these results."""
    with path.open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["ratio"]]
    seconds = {(row["fit"], row["peer"]): float(row["peer_seconds"]) for row in rows}
    return {
        (fit, peer)
        for (fit, peer), own in seconds.items()
        if any(other == fit and own > 3 * time for (other, _), time in seconds.items())
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="run the rows whose fit has one of these words")
    parser.add_argument("--latentkit", type=Path, required=True)
    parser.add_argument(
        "--conda", type=Path, required=True, help="the environments of R and PyTorch"
    )
    parser.add_argument("--preload", type=Path, help="a library to load into latentkit")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--out", type=Path, required=True, help="the folder, with the limits")
    parser.add_argument("--after", type=Path, help="results whose slow peers are left out")
    arguments = parser.parse_args()
    left_out = outpaced(arguments.after) if arguments.after else set()

    rows, limits = [], Limits.read(arguments.out)
    for family in FAMILIES:
        for comparison in importlib.import_module(family).COMPARISONS:
            if arguments.only and not any(word in comparison.fit for word in arguments.only):
                continue
            if (comparison.fit, comparison.peer) in left_out:
                continue
            with tempfile.TemporaryDirectory() as scratch:
                latentkit, conda = arguments.latentkit.resolve(), arguments.conda.resolve()
                bench = Bench(latentkit, conda, Path(scratch), arguments.threads, arguments.preload)
                rows.append(measure(comparison, bench, limits))
            print("{fit}: {ratio} times {peer}, {outcome}".format(**rows[-1]), file=sys.stderr)

    arguments.out.mkdir(parents=True, exist_ok=True)
    with (arguments.out / "peers.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, COLUMNS)
        writer.writeheader()
        writer.writerows(rows)


if __name__ == "__main__":
    main()
