"""Joins the output of `sweep.py` for each instruction set, whose folder names it, into one table."""

from __future__ import annotations

import sys
from pathlib import Path


def read_rows(path: Path) -> list[list[str]]:
    """The cells of each call: its name, shape, seconds, peer, the peer's seconds, ratio and notes."""
    lines = [
        line for line in path.read_text(encoding="utf-8").splitlines() if line.startswith("| ")
    ]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines[1:]]


def duration(seconds: str) -> str:
    value = float(seconds)
    return f"{1000 * value:.3g} ms" if value < 1 else f"{value:.3g} s"


def timing(row: list[str]) -> str:
    _, _, ours, _, theirs, ratio, _ = row
    if not ratio:
        return duration(ours)
    return f"{duration(theirs)} / {duration(ours)} = **{float(ratio):.1f}**"


def main() -> None:
    paths = [Path(argument) for argument in sys.argv[1:]]
    print("| call | shape | peer |", " | ".join(path.parent.name for path in paths), "|")
    print("|---|---|---|" + "--:|" * len(paths))
    for rows in zip(*map(read_rows, paths), strict=True):
        call, shape, _, peer = rows[0][:4]
        print("|", " | ".join([call, shape, peer, *map(timing, rows)]), "|")


if __name__ == "__main__":
    main()
