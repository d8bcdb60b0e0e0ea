"""Runs latentkit and each peer in turn on the same data, and writes the table as CSV and Markdown."""

from __future__ import annotations

import argparse
import csv
import importlib
import json
import sys
import tempfile
from pathlib import Path

from harness import Bench, Comparison, Result, Skipped

FAMILIES = ["second_moment", "low_rank", "sparse", "marginal", "ica", "supervised", "whole_study"]
COLUMNS = [
    *["fit", "peer", "peer_version", "threads", "our_seconds", "peer_seconds", "ratio", "target"],
    *["measure", "our_value", "peer_value", "outcome", "share_of_limit"],
]


def measured_rate(criterion: Path, name: str) -> float | None:
    """Operations or bytes a second, in the quickest sample of `cargo bench -- limits`."""
    folder = criterion / "limits" / name / "new"
    if not folder.exists():
        return None
    [work] = json.loads((folder / "benchmark.json").read_text())["throughput"].values()
    samples = json.loads((folder / "sample.json").read_text())
    nanoseconds = min(
        t / count for t, count in zip(samples["times"], samples["iters"], strict=True)
    )
    return float(work / nanoseconds * 1e9)


def share_of_limit(result: Result, criterion: Path, threads: int) -> str:
    """The fit's share of faer's matrix-product rate or of memory bandwidth, whichever is larger."""
    product = "product-f32" if result.single_precision else "product-f64"
    shares = [
        (work / result.our_seconds / (rate * threads), what)
        for work, name, what in [
            (result.flops, product, "products"),
            (result.bytes_read, "memory-read", "memory"),
        ]
        if work > 0 and (rate := measured_rate(criterion, name))
    ]
    return "{:.0%} of {}".format(*max(shares)) if shares else ""


def limits_line(criterion: Path) -> str:
    limits = [
        ("product-f64", "GFLOP/s in f64"),
        ("product-f32", "GFLOP/s in f32"),
        ("memory-read", "GB/s from memory"),
    ]
    rates = [
        f"{rate / 1e9:.0f} {unit}"
        for name, unit in limits
        if (rate := measured_rate(criterion, name))
    ]
    return f"\nThe limits of one core: {', '.join(rates)}.\n" if rates else ""


def measure(comparison: Comparison, bench: Bench, criterion: Path) -> dict[str, str]:
    row = dict.fromkeys(COLUMNS, "")
    row |= {"fit": comparison.fit, "peer": comparison.peer, "target": f"{comparison.target:g}"}
    row["threads"] = str(bench.threads)
    try:
        result = comparison.run(bench)
    except (Skipped, ImportError) as reason:
        return row | {"outcome": f"skipped: {reason}"}
    ratio = result.peer_seconds / result.our_seconds
    if not result.our_value <= result.peer_value + result.tolerance * abs(result.peer_value):
        outcome = "does not count: less accurate"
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
        "share_of_limit": share_of_limit(result, criterion, bench.threads),
    }


def markdown(rows: list[dict[str, str]]) -> str:
    lines = [
        "| fit | peer | ours, s | peer, s | ratio | target | accuracy: ours, peer | share of limit |",
        "|---|---|--:|--:|--:|---|---|---|",
    ]
    template = (
        "| {fit} | {peer} ({peer_version}) | {our_seconds} | {peer_seconds} | **{ratio}** "
        "| {target}, {outcome} | {measure}: {our_value}, {peer_value} | {share_of_limit} |"
    )
    skipped = "| {fit} | {peer} | | | | {target}, {outcome} | | |"
    lines += [(template if row["ratio"] else skipped).format(**row) for row in rows]
    return "\n".join(lines) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="run the rows whose fit has one of these words")
    parser.add_argument("--latentkit", type=Path, required=True)
    parser.add_argument(
        "--conda", type=Path, required=True, help="the environment of R and PyTorch"
    )
    parser.add_argument("--criterion", type=Path, default=Path("target/criterion"))
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()

    rows = []
    for family in FAMILIES:
        for comparison in importlib.import_module(family).COMPARISONS:
            if arguments.only and not any(word in comparison.fit for word in arguments.only):
                continue
            with tempfile.TemporaryDirectory() as scratch:
                latentkit, conda = arguments.latentkit.resolve(), arguments.conda.resolve()
                bench = Bench(latentkit, conda, Path(scratch), arguments.threads)
                rows.append(measure(comparison, bench, arguments.criterion))
            print("{fit}: {ratio} times {peer}, {outcome}".format(**rows[-1]), file=sys.stderr)

    arguments.out.mkdir(parents=True, exist_ok=True)
    with (arguments.out / "peers.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, COLUMNS)
        writer.writeheader()
        writer.writerows(rows)
    table = markdown(rows) + limits_line(arguments.criterion)
    (arguments.out / "peers.md").write_text(table, encoding="utf-8")
    print(table)


if __name__ == "__main__":
    main()
