"""The designs of the scorecard: a table, the estimator that a user would pick, and the rank asked."""

from __future__ import annotations

from dataclasses import dataclass, replace

from numpy.random import Generator

from tables import LATENTS, Table

# The settings that compete in hindsight, each as the words that would follow `--set`.
RIDGES = ["ridge=0", "ridge=1", "ridge=4", "ridge=16", "ridge=auto", "ridge=held-out"]
SETTINGS = {
    "pca": ["whiten=true"],
    "variance-ignoring": [
        "correlation=false",
        "bounded=false",
        "scores=least-squares",
        "gaps=pairwise",
    ],
    "hetero-pca": ["deflate=false signed=false", "iterations=0", "scores=least-squares"],
    "wlra": [*RIDGES, "row_intercepts=true ridge=held-out"],
    "laplace": ["ridge=0", "ridge=1", "ridge=4"],
    "mixture": ["ridge=0", "ridge=1", "ridge=4"],
    "logistic": RIDGES[1:],
    "poisson": [
        f"{ridge} offset={offset}"
        for ridge in ("ridge=1", "ridge=auto", "ridge=held-out")
        for offset in ("none", "row-totals")
    ],
    "marginal": ["latent=normal prior=none", "latent=normal prior=1", "latent=normal prior=3"],
    "fastica": ["contrast=logcosh", "contrast=exp", "contrast=cube"],
}


@dataclass(frozen=True)
class Design:
    """One row of the scorecard for each of its measures."""

    estimator: str
    table: Table
    # How far the rank that is asked lies above the true one.
    excess_rank: int = 0

    @property
    def rank(self) -> int:
        return self.table.factors + self.excess_rank

    @property
    def replicates(self) -> int:
        return 2 if self.table.rows * self.table.columns > 100_000 else 6

    @property
    def measures(self) -> list[str]:
        if self.table.kind == "sources":
            return ["sources"]
        return ["scores", "loadings", *(["fills"] if self.table.missing else [])]

    @property
    def settings(self) -> list[str]:
        settings = list(SETTINGS[self.estimator])
        if self.estimator == "variance-ignoring" and self.table.kind in ("binary", "ordinal"):
            settings.append("polychoric=true")
        if self.estimator == "marginal":
            if self.rank <= 2:
                settings.append("latent=learned")
            if self.table.kind != "continuous":
                settings += ["approximation=laplace", "approximation=variational"]
            if self.table.kind == "counts":
                settings += ["family=poisson", "family=negative-binomial"]
            if self.table.kind == "ordinal":
                settings.append("family=gaussian latent=normal")
        return settings

    def describe(self) -> str:
        asked = f", fitted at rank {self.rank}" if self.excess_rank else ""
        return self.table.describe() + asked


def _designs(estimator: str, *tables: Table) -> list[Design]:
    return [Design(estimator, table) for table in tables]


DESIGNS = [
    *_designs(
        "pca",
        Table("continuous", 100, 20, 2, clusters=False, equal_noise=True),
        Table("continuous", 2000, 30, 4, clusters=False, equal_noise=True, missing=0.2),
        Table("continuous", 80, 700, 3, clusters=False, equal_noise=True),
    ),
    *_designs(
        "variance-ignoring",
        Table("continuous", 50, 6, 1, mixed_units=True),
        Table("continuous", 150, 12, 3, factor_correlation=0.3, mixed_units=True),
        Table("continuous", 600, 16, 2, missing=0.3, missing_by_first=True),
        Table("continuous", 400, 24, 4, missing=0.25, mixed_units=True),
        Table("continuous", 50_000, 20, 4, minor=0.08, mixed_units=True),
        Table("continuous", 1000, 18, 3, latent="skewed", factor_correlation=0.5),
        Table("ordinal", 3000, 30, 5, factor_correlation=0.3, minor=0.08, missing=0.02),
        Table("ordinal", 250, 10, 2, missing=0.1),
        Table("binary", 1500, 20, 2, rare=0.2),
    ),
    Design("variance-ignoring", Table("continuous", 200, 12, 2, mixed_units=True), excess_rank=2),
    *_designs(
        "wlra",
        Table("continuous", 60, 12, 2, clusters=False, equal_noise=True, missing=0.3),
        Table("continuous", 500, 15, 3, clusters=False, equal_noise=True, missing=0.5),
        Table("continuous", 20_000, 10, 2, clusters=False, equal_noise=True, missing=0.4),
        Table("ordinal", 800, 200, 4, clusters=False, missing=0.85),
    ),
    Design(
        "wlra",
        Table("continuous", 200, 20, 2, clusters=False, equal_noise=True, missing=0.4),
        excess_rank=3,
    ),
    *_designs(
        "laplace",
        Table("continuous", 200, 25, 2, False, equal_noise=True, outliers=0.04, missing=0.3),
    ),
    *_designs(
        "mixture",
        Table("continuous", 300, 30, 3, False, equal_noise=True, outliers=0.05, missing=0.2),
        Table("continuous", 400, 24, 2, clusters=False, equal_noise=True, outliers=0.03),
    ),
    *_designs("logistic", Table("binary", 300, 80, 2, clusters=False, rare=0.1, missing=0.1)),
    *_designs(
        "poisson",
        Table("counts", 150, 40, 2, clusters=False, rare=0.2),
        Table("counts", 400, 250, 4, clusters=False, depth=0.7, mean_count=0.7),
        Table("counts", 300, 30, 2),
        Table("counts", 200, 60, 3, clusters=False, depth=0.5, dispersion=0.3),
    ),
    *_designs(
        "marginal",
        Table("binary", 50, 10, 1),
        Table("binary", 300, 5, 1),
        Table("binary", 200, 20, 1, rare=0.25, missing=0.3),
        Table("binary", 1000, 20, 2, factor_correlation=0.4),
        Table("binary", 50_000, 12, 1),
        Table("binary", 4000, 16, 1, latent="two groups"),
        Table("ordinal", 80, 6, 1),
        Table("ordinal", 500, 12, 2, factor_correlation=0.3, missing=0.1),
        Table("ordinal", 2000, 18, 3, minor=0.08),
        Table("ordinal", 3000, 10, 1, latent="skewed"),
        Table("ordinal", 400, 10, 1, rare=0.5),
        Table("counts", 60, 25, 2, clusters=False, dispersion=0.7, rare=0.3),
        Table("counts", 500, 12, 1),
        Table("counts", 400, 15, 2, clusters=False, dispersion=1.0, missing=0.1),
        Table("continuous", 300, 12, 3, factor_correlation=0.3, mixed_units=True),
        Table("continuous", 5000, 15, 2, missing=0.2, mixed_units=True),
        Table("mixed", 600, 12, 2, missing=0.05),
    ),
    Design("marginal", Table("ordinal", 300, 10, 1), excess_rank=1),
    Design("marginal", Table("binary", 800, 18, 3, factor_correlation=0.3), excess_rank=-1),
    *_designs(
        "fastica",
        Table("sources", 200, 3, 3, latent="Laplace"),
        Table("sources", 2000, 5, 5, latent="skewed"),
        Table("sources", 1000, 8, 4, latent="assorted", mixed_units=True),
        Table("sources", 50_000, 6, 6, latent="Student's t"),
        Table("sources", 500, 4, 4, latent="two groups"),
        Table("sources", 5000, 10, 10, latent="uniform"),
    ),
    *_designs(
        "hetero-pca",
        Table("continuous", 300, 30, 3, clusters=False),
        Table("continuous", 80, 400, 2, clusters=False),
        Table("continuous", 1500, 16, 2, missing=0.2),
    ),
]


def fresh_designs(count: int, rng: Generator) -> list[Design]:
    """Designs that nothing was tuned on: the kinds of table above, with new shapes and flaws."""
    return [_varied(DESIGNS[rng.integers(len(DESIGNS))], rng) for _ in range(count)]


def _varied(design: Design, rng: Generator) -> Design:
    old = design.table
    rows = max(50, min(50_000, round(old.rows * 3 ** rng.uniform(-1, 1))))
    if old.kind == "sources":
        factors = int(rng.integers(2, 9))
        table = replace(
            old,
            rows=rows,
            factors=factors,
            columns=factors + int(rng.choice([0, 0, 3])),
            latent=LATENTS[rng.integers(1, len(LATENTS))],
            mixed_units=bool(rng.integers(2)),
        )
        return Design(design.estimator, table)
    factors = max(1, old.factors + int(rng.integers(-1, 2)))
    table = replace(
        old,
        rows=rows,
        factors=factors,
        columns=max(5 * factors, round(old.columns * 1.6 ** rng.uniform(-1, 1))),
        factor_correlation=float(rng.choice([0, 0.2, 0.4])) if old.clusters and factors > 1 else 0,
        minor=float(rng.choice([0, 0, 0.07])),
        missing=old.missing or float(rng.choice([0, 0, 0.15])),
    )
    return Design(design.estimator, table, excess_rank=int(rng.choice([0, 0, 0, 0, 1])))
