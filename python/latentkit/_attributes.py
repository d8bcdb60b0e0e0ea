"""The attributes of a fitted estimator, each of which is computed when it is first read."""

import json
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np
import pandas as pd

from . import _native
from ._calls import call
from ._labels import as_text, component_names, parse_labels
from ._tables import Array

if TYPE_CHECKING:
    from ._native import _ResultTable

T = TypeVar("T")


class Deferred(Generic[T]):
    """An attribute of an estimator, such as `loadings_`, that its `FittedAttributes` compute."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, estimator: Any, owner: type | None = None) -> T:
        if estimator is None:
            return self  # type: ignore[return-value]
        attributes = vars(estimator).get("_attributes")
        value: T | None = attributes and getattr(attributes, self._name.removesuffix("_"))
        if value is None:
            raise AttributeError(f"{type(estimator).__name__!r} has no attribute {self._name!r}")
        return value


class FittedAttributes:
    """The results of `model` as arrays and labelled frames. One that it does not have is None.

    A model that was fitted in this process comes with the labels of its `columns` and its `rows`,
    if the data had any.
    """

    def __init__(
        self,
        model: _native.Model,
        columns: Sequence[Any] | None = None,
        rows: pd.Index | None = None,
        threads: int = 0,
    ) -> None:
        self._model = model
        self._columns = columns
        self._rows = rows
        self._threads = threads
        self._tables_of_rows: set[str] = set()

    def __getstate__(self) -> dict[str, Any]:
        """The state to pickle. It omits the row labels and the tables of single rows or cells.

        Those would reveal the data, and a pickle may be shared.
        """
        # An unpickled model cannot compute what needs the data, so that is computed here.
        tables = {name: t for name, t in self.tables.items() if name not in self._tables_of_rows}
        return vars(self) | {"report": self.report, "tables": tables, "_rows": None}

    @cached_property
    def report(self) -> dict[str, Any]:
        """The contents of `report.json`."""
        return dict(json.loads(call(self._model.report, "assessing", self._threads)))

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Every table of the fit by name."""
        tables = call(self._model.tables, "tabulating", self._threads)
        self._tables_of_rows = {t["name"] for t in tables if t["row_kind"] in ("row", "cell")}
        return self._matrix_frames | {table["name"]: self.frame(table) for table in tables}

    @property
    def loadings(self) -> pd.DataFrame | None:
        return self._matrix_frames.get("loadings")

    @property
    def basis(self) -> pd.DataFrame | None:
        return self._matrix_frames.get("basis")

    @property
    def components(self) -> Array | None:
        """The k × d `components_`, as in scikit-learn.

        They are PCA's orthonormal axes unless its components are correlated by a rotation,
        FastICA's unmixing matrix, and otherwise the transposed loadings.
        """
        if self._model.variances and "factor_correlations" not in self._matrices:
            return self._matrices["basis"].T
        matrix = self._matrices.get("unmixing", self._matrices.get("loadings"))
        return None if matrix is None else matrix.T

    @property
    def mixing(self) -> Array | None:
        """FastICA's mixing matrix."""
        return self._matrices["loadings"] if "unmixing" in self._matrices else None

    @cached_property
    def explained_variance(self) -> Array | None:
        """The variance that each component of PCA explains."""
        if self._model.variances is None:
            return None
        variances, _ = self._model.variances
        correlations = self._matrices.get("factor_correlations")
        if correlations is None:
            return np.array(variances)
        # As in R's psych, correlated components share the variance that they explain together.
        loadings = self._matrices["loadings"]
        shares = np.diag(correlations @ loadings.T @ loadings)
        return np.asarray(sum(variances) * shares / shares.sum())

    @cached_property
    def explained_variance_ratio(self) -> Array | None:
        if self.explained_variance is None or self._model.variances is None:
            return None
        _, total = self._model.variances
        return self.explained_variance / total

    @cached_property
    def mean(self) -> Array | None:
        """The mean that PCA subtracts, in the data's own units."""
        if self._model.variances is None:
            return None
        return np.asarray(self._model.decode(np.zeros((1, self._model.rank)))[0])

    @cached_property
    def _matrices(self) -> dict[str, Array]:
        """The tables that need no data, as arrays that share no memory with the frames."""
        return {table["name"]: table["values"] for table in self._model.matrices()}

    @cached_property
    def _matrix_frames(self) -> dict[str, pd.DataFrame]:
        """The tables that need no data, as frames."""
        return {table["name"]: self.frame(table) for table in self._model.matrices()}

    @cached_property
    def _variables(self) -> pd.Index:
        """The labels of the fitted columns, or their positions if they had none."""
        model = self._model
        if not model.has_names:
            labels = pd.Index(model.columns).get_indexer(model.variables)
        elif self._columns:
            by_text = dict(zip(as_text(self._columns), self._columns, strict=True))
            labels = [by_text[name] for name in model.variables]
        else:
            labels = parse_labels(model.variables, model.name_type)
        return pd.Index(labels, name="variable", tupleize_cols=False)

    def frame(self, table: "_ResultTable") -> pd.DataFrame:
        """`table` with its labels."""
        return pd.DataFrame(table["values"], self._index(table), table["columns"], copy=False)

    def _index(self, table: "_ResultTable") -> pd.Index:
        """The labels of the rows of `table`."""
        kind = table["row_kind"]
        height = len(table["values"])
        if kind in ("cell", "pair"):
            first, second = np.array(table["pairs"], dtype=np.intp).reshape(-1, 2).T
            outer = self._rows if kind == "cell" else self._variables
            first_labels = first if outer is None else outer[first].to_flat_index()
            names = ["row", "variable"] if kind == "cell" else ["variable", "other"]
            return pd.MultiIndex.from_arrays([first_labels, self._variables[second]], names=names)
        if kind == "row":
            return pd.RangeIndex(height) if self._rows is None else self._rows
        if kind == "variable":
            return self._variables
        if kind == "task":
            return pd.Index(self._model.tasks, name=kind)
        if kind == "component":
            return pd.Index(component_names(height), name=kind)
        return pd.RangeIndex(1, height + 1, name=kind)
