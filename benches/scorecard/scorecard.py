"""Compares each default with the trivial answer, the best setting in hindsight and a peer's default.

It writes `fits.csv` and `ranks.csv`, and prints their summary. Finished designs are kept in the
output folder, so an interrupted run carries on, and the peers run only once.
"""

from __future__ import annotations

import argparse
import hashlib
import json
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from contenders import Programs, Refused, peer_name
from designs import DESIGNS, Design, fresh_designs
from measures import Answer, error, trivial
from tables import Sample

Row = dict[str, Any]

# The default counts as near the best setting within this ratio of errors.
NEAR = 1.15

# `fa.parallel` takes many minutes on wider tables.
MOST_PSYCH_COLUMNS = 100


@dataclass(frozen=True)
class Scorecard:
    """Scores one design at a time."""

    programs: Programs
    out: Path
    # A hash of the latentkit program, since its kept results hold only for that build.
    build: str

    def fits(self, design: Design) -> list[Row]:
        def of_setting(setting: str) -> Row:
            def fit(sample: Sample) -> Answer:
                return self.programs.fit(design, sample, setting)

            return self._kept([design, setting, self.build], lambda: _errors(design, fit))

        default = of_setting("")
        alternatives = {setting: of_setting(setting) for setting in design.settings}
        peer = self._kept(
            [design, "peer"], lambda: _errors(design, lambda s: self.programs.peer(design, s))
        )
        plain = _errors(design, lambda sample: trivial(sample, design.measures[0]))
        rows = []
        for measure in design.measures:
            errors = pd.Series({name: found[measure] for name, found in alternatives.items()})
            errors["default"] = default[measure]
            best = errors.fillna(np.inf).idxmin()
            rows.append(
                {
                    "estimator": design.estimator,
                    "design": design.describe(),
                    "measure": measure,
                    "default": default[measure],
                    "trivial": plain[measure],
                    "best": errors[best],
                    "best_setting": best,
                    "peer": peer_name(design),
                    "peer_error": peer[measure],
                }
            )
        return rows

    def ranks(self, design: Design) -> list[Row]:
        # Noise-free sources have as many components as columns, so there is no rank to choose.
        if design.table.kind == "sources":
            return []

        def of_sample(replicate: int, sample: Sample) -> Row:
            key = [design, replicate, "ranks"]
            report = self._kept([*key, self.build], lambda: self.programs.rank(design, sample))
            psych: Row = {}
            if design.table.columns <= MOST_PSYCH_COLUMNS:
                psych = self._kept(key, lambda: self.programs.peer_ranks(sample))
            return {
                "estimator": design.estimator,
                "design": design.table.describe(),
                "truth": design.table.factors,
                "recommended": report.get("recommended_rank"),
                "held_out": report.get("held_out_rank"),
                "parallel_analysis": report.get("parallel_analysis_rank"),
                "psych_factors": psych.get("factors"),
                "psych_components": psych.get("components"),
            }

        return [of_sample(replicate, sample) for replicate, sample in enumerate(_samples(design))]

    def _kept(self, key: list[object], compute: Callable[[], Row]) -> Row:
        """The result of `compute`, from an earlier run if there was one. It is empty if refused."""
        path = self.out / "kept" / f"{_hash(repr(key).encode())}.json"
        if not path.exists():
            try:
                path.write_text(json.dumps(compute()))
            except Refused as refusal:
                print(f"refused: {key}: {refusal}", file=sys.stderr)
                return {}
        return dict(json.loads(path.read_text()))


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _samples(design: Design) -> list[Sample]:
    seed = int(_hash(design.describe().encode()), 16)
    streams = np.random.default_rng(seed).spawn(design.replicates)
    return [design.table.draw(stream) for stream in streams]


def _errors(design: Design, answer: Callable[[Sample], Answer]) -> Row:
    """Each measure's mean over the design's data sets. It is NaN if any of them is refused."""
    try:
        answers = [(answer(sample), sample) for sample in _samples(design)]
    except Refused as refusal:
        print(f"refused: {design.estimator}, {design.describe()}: {refusal}", file=sys.stderr)
        return dict.fromkeys(design.measures, float("nan"))
    return {m: float(np.mean([error(m, *pair) for pair in answers])) for m in design.measures}


def summary_of_fits(fits: pd.DataFrame) -> str:
    fits = fits.assign(
        ratio=(fits["default"] / fits["best"]).fillna(np.inf),
        is_worse=fits["default"].fillna(np.inf) > fits["trivial"],
        to_peer=fits["default"] / fits["peer_error"],
    )
    lines = [
        "| estimator | designs | worse than trivial | within 15% of the best | "
        "largest ratio to the best | median ratio to the peer |",
        "|---|---|---|---|---|---|",
    ]
    for name, rows in [*fits.groupby("estimator", sort=False), ("all", fits)]:
        # A design counts by its worst measure.
        worst = rows.groupby(["estimator", "design"])[["ratio", "is_worse"]].max()
        lines.append(
            f"| {name} | {len(worst)} | {worst['is_worse'].sum()} | {(worst['ratio'] <= NEAR).sum()} "
            f"| {worst['ratio'].max():.2f} | {rows['to_peer'].median():.2f} |"
        )
    return "\n".join(lines)


def summary_of_ranks(ranks: pd.DataFrame) -> str:
    rules = {
        "recommended": "the recommended rank",
        "parallel_analysis": "parallel analysis",
        "held_out": "held-out loss",
        "psych_factors": "`fa.parallel`'s factors",
        "psych_components": "`fa.parallel`'s components",
    }
    compared = ranks.dropna(subset="psych_factors")
    lines = [
        f"| rule | right in all {len(ranks)} data sets | in the {len(compared)} that psych ran on |",
        "|---|---|---|",
    ]
    for column, name in rules.items():
        shares = [f"{(rows[column] == rows['truth']).mean():.0%}" for rows in (ranks, compared)]
        lines.append(f"| {name} | {'' if 'psych' in column else shares[0]} | {shares[1]} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--latentkit", type=Path, required=True)
    parser.add_argument("--rscript", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--fresh", type=int, metavar="SEED", help="draw 40 new designs instead")
    parser.add_argument("--part", choices=["fits", "ranks"])
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("estimators", nargs="*", help="only the designs of these")
    arguments = parser.parse_args()

    designs = DESIGNS
    if arguments.fresh is not None:
        designs = fresh_designs(40, np.random.default_rng(arguments.fresh))
    designs = [d for d in designs if d.estimator in (arguments.estimators or [d.estimator])]
    (arguments.out / "kept").mkdir(parents=True, exist_ok=True)
    programs = Programs(arguments.latentkit.resolve(), arguments.rscript)
    card = Scorecard(programs, arguments.out, _hash(programs.latentkit.read_bytes()))
    parts = {"fits": (card.fits, summary_of_fits), "ranks": (card.ranks, summary_of_ranks)}
    with ProcessPoolExecutor(arguments.jobs) as pool:
        for part in [arguments.part] if arguments.part else parts:
            score, summarise = parts[part]
            table = pd.DataFrame([row for rows in pool.map(score, designs) for row in rows])
            table.to_csv(arguments.out / f"{part}.csv", index=False, float_format="%.4g")
            if not table.empty:
                print(summarise(table), end="\n\n")


if __name__ == "__main__":
    main()
