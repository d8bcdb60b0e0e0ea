"""Converts labels of any type to the Rust library's text and back, and aligns tables by label."""

import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from . import _native

# pandas' names for the types of labels, and the library's.
_TYPES = {"integer": "integer", "floating": "real", "boolean": "boolean"}


@dataclass
class Coding:
    """The labels of a column whose cells hold 1 for the first, 2 for the second, and so on."""

    column: int
    labels: list[str]
    is_ordered: bool
    label_type: str


@dataclass
class Names:
    """The labels of a frame's columns."""

    labels: list[str]
    label_type: str


@dataclass
class Axis:
    """The labels of a table's rows or columns, with what messages call that table."""

    table: str
    labels: list[str]


def component_names(rank: int) -> list[str]:
    return [f"c{a + 1}" for a in range(rank)]


def is_polars(data: Any, kind: str = "DataFrame") -> bool:
    """Whether `data` is a Polars object of this `kind`. It never imports Polars."""
    return isinstance(data, getattr(sys.modules.get("polars"), kind, ()))


def as_text(labels: Iterable[Any]) -> list[str]:
    """Converts labels of any type to the text that the library matches them by."""
    # NumPy's scalars inside a tuple would be written with their types.
    return [
        str(tuple(as_text(label))) if isinstance(label, tuple) else str(label) for label in labels
    ]


def label_type_name(labels: Iterable[Any]) -> str:
    """The library's name for the common type of `labels`."""
    return _TYPES.get(pd.api.types.infer_dtype(list(labels), skipna=False), "text")


def parse_labels(texts: Sequence[str], label_type: str) -> list[Any]:
    """Converts `texts` back to labels of the type that they had."""
    if label_type == "boolean":
        return [text == "True" for text in texts]
    convert: Any = {"integer": int, "real": float}.get(label_type, str)
    return [convert(text) for text in texts]


def column_labels(data: Any) -> list[Any] | None:
    """The labels of the columns of `data`, if it is a frame."""
    return list(data.columns) if isinstance(data, pd.DataFrame) or is_polars(data) else None


def column_names(data: Any, label: str) -> Names | None:
    """The column labels of `data` as text, or None if it has none.

    A repeated label raises a ValueError, which calls the frame `label`.
    """
    columns = column_labels(data)
    if not columns:
        return None
    texts = as_text(columns)
    name, times = Counter(texts).most_common(1)[0]
    if times > 1:
        raise ValueError(f"{label} has {times} columns called {name!r}; give each a different name")
    return Names(texts, label_type_name(columns))


def row_index(data: Any) -> pd.Index | None:
    """The index of `data`, if it is a pandas frame or series."""
    return data.index if isinstance(data, pd.DataFrame | pd.Series) else None


def align_rows(reference: pd.Index | None, reference_label: str, data: Any, label: str) -> Any:
    """`data` with its rows in the order of the index `reference`, if both have labels.

    Otherwise `data` is returned as it is. Errors call the two tables `reference_label` and `label`.
    """
    own = row_index(data)
    if reference is None or own is None or own.equals(reference):
        return data
    order = _native.align_rows(Axis(reference_label, as_text(reference)), Axis(label, as_text(own)))
    return data if order is None else data.iloc[order]


def align_columns(wanted: Sequence[str] | None, data: Any, label: str) -> Any:
    """Selects the `wanted` columns of `data`, in that order. Errors call the table `label`.

    If `wanted` is None or `data` has no column labels, `data` is returned as it is.
    """
    names = column_names(data, label)
    if wanted is None or names is None:
        return data
    order = _native.align_columns(list(wanted), Axis(label, names.labels))
    if order is None:
        return data
    return data[:, order] if is_polars(data) else data.iloc[:, order]


def encode_categories(column: pd.Series, position: int) -> tuple[Coding, Any]:
    """The coding of the `column` of categories at `position`, and its codes from 1.

    A missing value has the code NaN. An ordered Categorical keeps its order, and other labels are
    numbered by first appearance.
    """
    categorical = column.array if column.dtype == "category" else None
    if categorical is not None and categorical.ordered:
        is_ordered = True
        codes = categorical.codes
        labels = categorical.categories
    else:
        is_ordered = False
        codes, labels = pd.factorize(column)
    cells = np.where(codes < 0, np.nan, codes + 1.0)
    return Coding(position, as_text(labels), is_ordered, label_type_name(labels)), cells
