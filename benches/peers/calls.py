"""The whole calls that the sweep times, each with the peers that do the same job."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from sklearn import decomposition, neural_network

import latentkit as lk
import low_rank_numpy
from shapes import Kind, Range, Shape, Table

Operation = Literal[
    "fit",
    "fit with errors",
    "transform",
    "transform one row",
    "inverse_transform",
    "score",
    "rank",
    "bootstrap",
    "study",
]
Work = Callable[[], object]

RESAMPLES = 40
REPLICATES = 10
EPOCHS = 20


class Function:
    """Gives a peer that is a function of the values and the rank the `fit` method of an estimator."""

    def __init__(self, function: Callable[[Any, int], object], rank: int) -> None:
        self._function = function
        self._rank = rank

    def fit(self, values: Any, targets: Any = None) -> Function:
        self._function(values, self._rank)
        return self


def _fill_em(values: Any, rank: int) -> object:
    from statsmodels.multivariate.pca import PCA

    return PCA(values, rank, standardize=False, method="eig", missing="fill-em")


def _glm_pca(values: Any, rank: int) -> object:
    from glmpca_fast import fit_poisson

    return fit_poisson(values, rank, penalty=1.0)


def _perceptron(rank: int) -> Any:
    return neural_network.MLPRegressor(
        hidden_layer_sizes=(100, rank),
        batch_size=512,
        max_iter=EPOCHS,
        n_iter_no_change=EPOCHS,
        random_state=0,
    )


PEERS: dict[str, Callable[[int], Any]] = {
    "scikit-learn's PCA": lambda rank: decomposition.PCA(rank, random_state=0),
    "FactorAnalysis": lambda rank: decomposition.FactorAnalysis(rank, random_state=0),
    "scikit-learn's FastICA": lambda rank: decomposition.FastICA(rank, random_state=0),
    "statsmodels": lambda rank: Function(_fill_em, rank),
    "glmpca-fast": lambda rank: Function(_glm_pca, rank),
    "NumPy mixture": lambda rank: Function(low_rank_numpy.mixture, rank),
    "NumPy Laplace": lambda rank: Function(low_rank_numpy.laplace, rank),
    "MLPRegressor": _perceptron,
}


@dataclass(frozen=True)
class Method:
    """An estimator with its settings, and the tables that it is timed on."""

    # The estimator's class in Python, and its name on the command line.
    python_name: str
    name: str
    kind: Kind
    shapes: Range
    peer: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    # Whether its work grows with the square of the shorter side, as a Gram matrix's does.
    is_quadratic: bool = False

    def __str__(self) -> str:
        changed = "".join(f", {name}={value}" for name, value in self.settings.items())
        return f"{self.name} ({self.kind}{changed})"

    def estimator(self, rank: int, **more: Any) -> Any:
        return getattr(lk, self.python_name)(rank, n_jobs=1, **self.settings, **more)

    def work(self, shape: Shape) -> float:
        """The operations that the shape calls for, up to a constant."""
        inner = min(shape.rows, shape.columns) if self.is_quadratic else 0
        return float(shape.rows * shape.columns * (inner + (shape.rank + 1) ** 2))


@dataclass(frozen=True)
class Call:
    method: Method
    operation: Operation = "fit"

    def __str__(self) -> str:
        return f"{self.operation} {self.method}"

    def ours(self, table: Table, shape: Shape) -> Work:
        method, d, rank = self.method, shape.columns, shape.rank
        if self.operation == "rank":
            return lambda: lk.choose_rank(method.estimator(rank), table.values)
        if self.operation == "bootstrap":
            return lambda: method.estimator(rank, bootstrap=RESAMPLES).fit(table.values).tables_
        if self.operation == "fit with errors":
            return lambda: method.estimator(rank).fit(table.values).tables_["standard_errors"]
        if self.operation == "study":
            study = lk.Study(
                "sweep",
                # These are the loadings of the peer's data, whose entries have variance 1.
                scenarios={"drawn": {"dim": d, "rank": rank, "factor_sd": d**0.5}},
                estimators={"ours": method.estimator(rank)},
                sizes=[shape.rows],
                replicates=REPLICATES,
            )
            return lambda: study.run(n_jobs=1)
        return self._shared(method.estimator, table, rank)

    def peer(self, table: Table, shape: Shape) -> Work | None:
        """The same job in the method's peer, if it has one that can do it."""
        if self.method.peer is None or self.operation in ("rank", "fit with errors"):
            return None
        build = PEERS[self.method.peer]
        n, d, rank = shape.rows, shape.columns, shape.rank
        rng = np.random.default_rng(0)
        if self.operation == "bootstrap":
            return lambda: [
                build(rank).fit(table.values[rng.integers(n, size=n)]) for _ in range(RESAMPLES + 1)
            ]
        if self.operation == "study":
            loadings = rng.standard_normal((rank, d))

            def replicate() -> object:
                values = rng.standard_normal((n, rank)) @ loadings + rng.standard_normal((n, d))
                return build(rank).fit(values)

            return lambda: [replicate() for _ in range(REPLICATES)]
        return self._shared(build, table, rank)

    def _shared(self, build: Callable[[int], Any], table: Table, rank: int) -> Work:
        """The operations that have the same form for us and for scikit-learn."""
        if self.operation == "fit":
            return lambda: build(rank).fit(table.values, table.targets)
        fitted = build(rank).fit(table.values, table.targets)
        if self.operation == "inverse_transform":
            scores = fitted.transform(table.values)
            return lambda: fitted.inverse_transform(scores)
        if self.operation == "score":
            return lambda: fitted.score(table.values)
        rows = table.values[:1] if self.operation == "transform one row" else table.values
        return lambda: fitted.transform(rows)


_LINEAR = Range(max_rows=300_000, max_columns=3000, max_rank=40, max_cells=8_000_000)
_FACTORS = Range(max_rows=100_000, max_columns=1500, max_rank=12, max_cells=2_000_000)
_ITERATIVE = Range(max_rows=20_000, max_columns=300, max_rank=6, max_cells=300_000)
_ITEMS = Range(max_rows=20_000, max_columns=150, max_rank=5, max_cells=100_000, min_rows=200)
_SOURCES = Range(max_rows=100_000, max_columns=100, max_rank=30, max_cells=2_000_000, min_rows=500)
_NETWORKS = Range(max_rows=20_000, max_columns=60, max_rank=12, max_cells=300_000, min_rows=600)

PCA = Method("PCA", "pca", "equal noise", _LINEAR, "scikit-learn's PCA", is_quadratic=True)
PCA_F32 = Method("PCA", "pca", "single precision", _LINEAR, PCA.peer, is_quadratic=True)
PCA_SPARSE = Method("PCA", "pca", "sparse", _LINEAR, PCA.peer)
MINRES = Method(
    "VarianceIgnoring", "variance-ignoring", "unequal noise", _FACTORS, "FactorAnalysis", {}, True
)
HETERO = Method("HeteroPCA", "hetero-pca", "unequal noise", _FACTORS, "FactorAnalysis", {}, True)
GAUSSIAN = Method("Marginal", "marginal", "unequal noise", _FACTORS, "FactorAnalysis", {}, True)
BINARY = Method("Marginal", "marginal", "binary", _ITEMS)
INDEPENDENT = Method("Marginal", "marginal", "binary", _ITEMS, None, {"latent": "independent"})
ROBUST = Method("Marginal", "marginal", "Laplace noise", _ITEMS, None, {"family": "laplace"})
RATINGS = Method("Marginal", "marginal", "ratings", _ITEMS)
COUNTS = Method("Marginal", "marginal", "counts", _ITEMS)
APPROXIMATIONS = [
    Method("Marginal", "marginal", kind, _ITERATIVE, None, {"approximation": approximation})
    for kind in (BINARY.kind, COUNTS.kind)
    for approximation in ("laplace", "variational")
]
ICA = Method("FastICA", "fastica", "sources", _SOURCES, "scikit-learn's FastICA", {}, True)
LOGCOSH = Method("FastICA", "fastica", "sources", _SOURCES, ICA.peer, {"contrast": "logcosh"}, True)
WLRA = Method("WLRA", "wlra", "missing", _ITERATIVE, "statsmodels")
POISSON = Method("Poisson", "poisson", "counts", _ITERATIVE, "glmpca-fast", {"ridge": 1.0})
LOGISTIC = Method("Logistic", "logistic", "binary", _ITERATIVE)
MIXTURE = Method("Mixture", "mixture", "outliers", _ITERATIVE, "NumPy mixture")
LAPLACE = Method("Laplace", "laplace", "Laplace noise", _ITERATIVE, "NumPy Laplace")
ERM = Method("ERM", "erm", "labelled", _NETWORKS, "MLPRegressor", {"epochs": EPOCHS})
OTHER_NETWORKS = [
    Method(python_name, name, "labelled", _NETWORKS, None, {"epochs": EPOCHS})
    for python_name, name in [
        ("ERMPCA", "erm-pca"),
        ("ERMICA", "erm-ica"),
        ("ERMSupport", "erm-support"),
        ("ERMSparse", "erm-sparse"),
        ("ICERM", "ic-erm"),
    ]
]

_METHODS = [PCA, PCA_F32, PCA_SPARSE, MINRES, GAUSSIAN, BINARY, RATINGS, COUNTS, ICA, LOGCOSH]
_METHODS += [WLRA, POISSON, LOGISTIC, MIXTURE, LAPLACE, ERM, *OTHER_NETWORKS]
_METHODS += [HETERO, *APPROXIMATIONS]

CALLS = [
    *(Call(method) for method in _METHODS),
    *(Call(method, "fit with errors") for method in (BINARY, COUNTS)),
    *(Call(method, "transform") for method in (PCA, MINRES, GAUSSIAN, BINARY, ICA)),
    *(Call(method, "transform one row") for method in (PCA, MINRES, ICA)),
    *(Call(method, "inverse_transform") for method in (PCA, ICA)),
    *(Call(method, "score") for method in (PCA, MINRES, GAUSSIAN)),
    *(Call(method, "rank") for method in (PCA, MINRES, BINARY)),
    *(Call(method, "bootstrap") for method in (PCA, MINRES)),
    *(Call(method, "study") for method in (PCA, MINRES)),
]

# The shapes of the manual's table, which are the same in every run.
FIXED = [
    *((Call(PCA), Shape(*size)) for size in [(150, 4, 2), (1797, 64, 10), (200_000, 100, 10)]),
    *((Call(PCA), Shape(*size)) for size in [(2000, 5000, 10), (20_000, 500, 500)]),
    *((Call(PCA_F32), Shape(*size)) for size in [(200_000, 100, 10), (20_000, 1000, 20)]),
    (Call(PCA, "transform one row"), Shape(1797, 64, 10)),
    *(
        (Call(PCA, operation), Shape(*size))
        for operation in ("transform", "inverse_transform", "score")
        for size in [(1797, 64, 10), (100_000, 100, 10)]
    ),
    *((Call(GAUSSIAN), Shape(*size)) for size in [(1000, 100, 5), (2000, 1000, 10)]),
    (Call(MINRES), Shape(200, 5000, 5)),
    *(
        (Call(method), Shape(*size))
        for method in (LOGCOSH, ICA)
        for size in [(500, 3, 3), (5000, 16, 16), (50_000, 64, 64)]
    ),
    *((Call(BINARY, "fit with errors"), Shape(*size)) for size in [(1000, 60, 3), (5000, 200, 3)]),
    (Call(COUNTS), Shape(1000, 200, 5)),
    *((Call(method), Shape(1000, 20, 6)) for method in (BINARY, INDEPENDENT)),
    (Call(BINARY, "rank"), Shape(1000, 20, 2)),
    *((Call(ROBUST), Shape(30, columns, 2)) for columns in (100, 300)),
    (Call(POISSON), Shape(5000, 200, 5)),
]
