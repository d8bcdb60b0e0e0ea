"""Runs latentkit and its peers on one data set."""

from __future__ import annotations

import json
import subprocess
import tempfile
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA, FastICA
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, SimpleImputer

from designs import Design
from measures import Answer
from tables import Matrix, Sample

HERE = Path(__file__).resolve().parent


class Refused(Exception):
    """The program gave no answer."""


@dataclass(frozen=True)
class Programs:
    """Where latentkit and R are."""

    latentkit: Path
    rscript: Path

    def fit(self, design: Design, sample: Sample, settings: str = "") -> Answer:
        """latentkit's answer under `settings`."""
        flags = [word for setting in settings.split() for word in ("--set", setting)]
        flags += ["--rank", str(design.rank), "--no-figures"]
        flags += ["--fitted"] if "fills" in design.measures else []
        with tempfile.TemporaryDirectory() as scratch:
            self._run("fit", design, sample, Path(scratch), flags)
            folder = Path(scratch) / "out"
            loadings = _read(folder / "loadings.csv")
            if design.table.kind != "counts" and loadings is not None:
                standardised = _read(folder / "standardized_loadings.csv")
                if standardised is not None:
                    loadings = standardised[:, : design.rank]
                elif design.table.mixed_units or design.table.kind != "continuous":
                    loadings = loadings / _deviations(sample)
            return Answer(_read(folder / "scores.csv"), loadings, _read(folder / "fitted.csv"))

    def rank(self, design: Design, sample: Sample) -> dict[str, Any]:
        """The report of `latentkit rank`."""
        with tempfile.TemporaryDirectory() as scratch:
            return self._run("rank", design, sample, Path(scratch), [])

    def _run(
        self, command: str, design: Design, sample: Sample, scratch: Path, flags: list[str]
    ) -> dict[str, Any]:
        words = [self.latentkit, command, design.estimator, _write(sample, scratch), *flags]
        _output([*words, "--threads", "1", "--out", scratch / "out"])
        return dict(json.loads((scratch / "out" / "report.json").read_text()))

    def peer(self, design: Design, sample: Sample) -> Answer:
        """The default answer of `peer_name(design)`."""
        name = peer_name(design)
        if name == "scikit-learn":
            return _scikit_learn(design, sample)
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            _output([self.rscript, HERE / "peers.R", name, _write(sample, folder), design.rank])
            return Answer(_read(folder / "scores.csv"), _read(folder / "loadings.csv"))

    def peer_ranks(self, sample: Sample) -> dict[str, int]:
        """The numbers of factors and of components that psych's `fa.parallel` suggests."""
        with tempfile.TemporaryDirectory() as scratch:
            data = _write(sample, Path(scratch))
            printed = _output([self.rscript, HERE / "peers.R", "fa.parallel", data])
        factors, components = map(int, printed.splitlines()[-1].split())
        return {"factors": factors, "components": components}


def peer_name(design: Design) -> str:
    """The tool that a user would otherwise take for this table."""
    if design.estimator == "marginal" and design.table.kind in ("binary", "ordinal"):
        return "mirt"
    if design.estimator in ("marginal", "variance-ignoring") and design.table.kind != "counts":
        return "psych"
    return "scikit-learn"


def _scikit_learn(design: Design, sample: Sample) -> Answer:
    """FastICA for sources, and otherwise PCA after imputation, of logarithms if the table has counts."""
    with warnings.catch_warnings(action="ignore"):
        if design.table.kind == "sources":
            return Answer(FastICA(design.rank, random_state=0).fit_transform(sample.values))
        # The iterative imputer fits one regression for each column in each round.
        imputer = IterativeImputer if design.table.columns <= 40 else SimpleImputer
        filled = imputer(keep_empty_features=True).fit_transform(sample.values)
    values = np.log1p(np.maximum(filled, 0)) if design.table.kind == "counts" else filled
    pca = PCA(design.rank, random_state=0).fit(values)
    return Answer(pca.transform(values), pca.components_.T, filled)


def _deviations(sample: Sample) -> Matrix:
    deviations = np.nanstd(sample.values, axis=0)[:, None]
    return np.where(deviations > 0, deviations, 1)


def _write(sample: Sample, folder: Path) -> Path:
    names = [f"x{j + 1}" for j in range(sample.values.shape[1])]
    table = pd.DataFrame(sample.values, columns=names)
    table.to_csv(folder / "data.csv", index_label="id", float_format="%.10g")
    return folder / "data.csv"


def _read(path: Path) -> Matrix | None:
    return np.asarray(pd.read_csv(path, index_col=0), dtype=float) if path.exists() else None


def _output(command: list[Any]) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise Refused(done.stderr.strip().splitlines()[-1])
    return done.stdout
