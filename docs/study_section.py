"""Prints a finished run's part of studies.md, and copies its figure to the manual."""

import csv
import json
import shutil
import sys
import tomllib
from collections import defaultdict
from pathlib import Path

DOCS = Path(__file__).parent
MARKS = {"converging": "↘", "plateau": "→", "worsening": "↗", "undecided": "?"}
# They score the labels, and are left to the figure.
UNLISTED = ("r2", "accuracy")

Row = dict[str, str]
Tables = dict[str, dict[str, Row]]


def rows_of(file: Path) -> list[Row]:
    with file.open(newline="", encoding="utf-8") as text:
        return list(csv.DictReader(text))


def place_of(row: Row) -> str:
    """The scenario, and its swept values."""
    keys = list(row)[2 : list(row).index("estimator")]
    return " ".join(
        [row["scenario"], *(f"{key}={row[key]}" for key in keys if key != "n" and row[key])]
    )


def digits(mean: float) -> str:
    return f"{mean:.4f}" if 0 < min(mean, abs(1 - mean)) < 0.01 else f"{mean:.3f}"


def tables_of(folder: Path) -> Tables:
    """Metric → place → estimator → entry. Sizes ascend, so the largest is the one that stays."""
    verdicts = {
        (place_of(row), row["estimator"], row["metric"]): MARKS[row["verdict"]]
        for row in rows_of(folder / "verdicts.csv")
        if row["slope"]
    }
    tables: Tables = defaultdict(lambda: defaultdict(dict))
    if (folder / "performance.csv").exists():
        for row in rows_of(folder / "performance.csv"):
            if row["measure"] == "coverage":
                table = tables[f"coverage of {row['estimand']}"]
                table[place_of(row)][row["estimator"]] = digits(float(row["value"]))
        return tables
    for row in rows_of(folder / "summary.csv"):
        place, estimator, metric = place_of(row), row["estimator"], row["metric"]
        if row["mean"] and metric not in UNLISTED:
            trouble = "†" * (int(row["unconverged"]) > 0) + "‡" * (int(row["failed"]) > 0)
            mark = verdicts.get((place, estimator, metric), "")
            tables[metric][place][estimator] = digits(float(row["mean"])) + mark + trouble
    return tables


def aligned(title: str, places: dict[str, Row]) -> str:
    estimators = list(dict.fromkeys(name for entries in places.values() for name in entries))
    lines = [[title, *estimators]]
    lines += [[place, *(row.get(name, "") for name in estimators)] for place, row in places.items()]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(2, round(seconds))} seconds"
    return f"{round(seconds / 60)} minutes"


def main(folder: Path) -> None:
    study = tomllib.loads(json.loads((folder / "manifest.json").read_text("utf-8"))["source"])
    name = study["name"]
    figure = "agreement.svg" if (folder / "agreement.svg").exists() else "figure.svg"
    shutil.copy(folder / figure, DOCS / "figures" / f"{name}.svg")
    seconds = sum(map(float, folder.with_suffix(".seconds").read_text("utf-8").split()))
    tables = "\n\n".join(aligned(*table) for table in tables_of(folder).items())
    paragraphs = [
        f"![{study['title']}](figures/{name}.svg)",
        f"The study takes about {duration(seconds)} on one core.",
        "<details><summary>Details</summary>",
        study["claim"],
        f"```text\n{tables}\n```",
        "</details>\n",
    ]
    print("\n\n".join(paragraphs))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
