"""Prints each fit against its fastest peer as Markdown, from a folder for each instruction set."""

from __future__ import annotations

import csv
import sys
from pathlib import Path

from limits import Limits

Row = dict[str, str]


def fastest_peers(folder: Path) -> dict[str, Row]:
    with (folder / "peers.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["ratio"]]

    def fastest(fit: str) -> Row:
        rivals = [row for row in rows if row["fit"] == fit]
        return min(rivals, key=lambda row: float(row["peer_seconds"]))

    return {row["fit"]: fastest(row["fit"]) for row in rows}


def timing(row: Row, first: Row) -> str:
    cell = "{peer_seconds} / {our_seconds} = **{ratio}**".format(**row)
    notes = [row["peer"]] if row["peer"] != first["peer"] else []
    notes += [row["outcome"]] if row["outcome"] == "less accurate" else []
    return cell + "".join(f" ({note})" for note in notes)


def main() -> None:
    folders = [Path(argument) for argument in sys.argv[1:]]
    tables = [fastest_peers(folder) for folder in folders]
    sets = " | ".join(folder.name for folder in folders)
    print(f"| fit | fastest peer | {sets} | accuracy: ours, peer | share of limit |")
    print("|---|---|" + "--:|" * len(folders) + "---|--:|")
    for fit, first in tables[0].items():
        cells = [
            fit,
            "{peer} ({peer_version})".format(**first),
            *(timing(table[fit], first) for table in tables),
            "{measure}: {our_value}, {peer_value}".format(**first),
            ", ".join(filter(None, (table[fit]["share_of_limit"] for table in tables))),
        ]
        print(f"| {' | '.join(cells)} |")
    for folder in folders:
        print(f"\nThe limits of one core with {folder.name}: {Limits.read(folder)}.")


if __name__ == "__main__":
    main()
