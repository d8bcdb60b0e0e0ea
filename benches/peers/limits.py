"""The limits of one core, from `cargo bench -- limits`, and the share of them that a fit reaches."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

UNITS = {
    "product-f64": "GFLOP/s in f64",
    "product-f32": "GFLOP/s in f32",
    "exponentials": "G exponentials/s",
    "logarithms": "G logarithms/s",
    "divisions": "G divisions/s",
    "roots": "G roots/s",
    "memory-read": "GB/s from memory",
}


@dataclass(frozen=True)
class Limits:
    """Operations or bytes a second, by the names in UNITS."""

    rates: Mapping[str, float]

    @staticmethod
    def read(criterion: Path) -> Limits:
        """From the quickest sample of each benchmark that has run."""
        rates = {}
        for name in UNITS:
            if (folder := criterion / "limits" / name / "new").exists():
                [work] = json.loads((folder / "benchmark.json").read_text())["throughput"].values()
                samples = json.loads((folder / "sample.json").read_text())
                pairs = zip(samples["times"], samples["iters"], strict=True)
                rates[name] = work * 1e9 / min(time / count for time, count in pairs)
        return Limits(rates)

    def share(self, work: Mapping[str, float], seconds: float) -> str:
        """The least time that the arithmetic needs, or the reading if that is more, over `seconds`."""
        if not work or any(name not in self.rates for name in work):
            return ""
        times = {name: count / self.rates[name] for name, count in work.items()}
        reading = times.pop("memory-read", 0.0)
        return f"{max(reading, sum(times.values())) / seconds:.0%}"

    def __str__(self) -> str:
        return ", ".join(f"{rate / 1e9:.3g} {UNITS[name]}" for name, rate in self.rates.items())
