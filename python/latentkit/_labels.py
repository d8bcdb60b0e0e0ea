"""Labels of any type as the library's text and back, and tables matched by the library's rule."""

import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from . import _native
from ._calls import python_errors

# pandas' names for what labels are, and the library's.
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


def is_polars(data: Any, kind: str = "DataFrame") -> bool:
    return isinstance(data, getattr(sys.modules.get("polars"), kind, ()))


def as_text(labels: Iterable[Any]) -> list[str]:
    # NumPy's scalars inside a tuple would be written with their types.
    return [
        str(tuple(as_text(label))) if isinstance(label, tuple) else str(label) for label in labels
    ]


def type_of(labels: Iterable[Any]) -> str:
    return _TYPES.get(pd.api.types.infer_dtype(list(labels), skipna=False), "text")


def restored(texts: Sequence[str], label_type: str) -> list[Any]:
    """The labels that were written as these `texts`."""
    if label_type == "boolean":
        return [text == "True" for text in texts]
    convert: Any = {"integer": int, "real": float}.get(label_type, str)
    return [convert(text) for text in texts]


def column_labels(data: Any) -> list[Any] | None:
    return list(data.columns) if isinstance(data, pd.DataFrame) or is_polars(data) else None


def names_of(data: Any, label: str) -> Names | None:
    """The labels of the columns of `data`, if it is a frame. Messages call it `label`."""
    columns = column_labels(data)
    if not columns:
        return None
    texts = as_text(columns)
    name, times = Counter(texts).most_common(1)[0]
    if times > 1:
        raise ValueError(f"{label} has {times} columns called {name!r}")
    return Names(texts, type_of(columns))


def index_of(data: Any) -> pd.Index | None:
    return data.index if isinstance(data, pd.DataFrame | pd.Series) else None


def rows_like(leader: pd.Index | None, leader_label: str, data: Any, label: str) -> Any:
    """`data` with its rows in the order of the index `leader`, if both have labels."""
    own = index_of(data)
    if leader is None or own is None or own.equals(leader):
        return data
    with python_errors():
        order = _native.align_rows((leader_label, as_text(leader)), (label, as_text(own)))
    return data if order is None else data.iloc[order]


def columns_like(wanted: Sequence[str] | None, data: Any, label: str) -> Any:
    """The `wanted` columns of `data`, if both have labels."""
    names = names_of(data, label)
    if wanted is None or names is None:
        return data
    with python_errors():
        order = _native.align_columns(list(wanted), (label, names.labels))
    if order is None:
        return data
    return data[:, order] if is_polars(data) else data.iloc[:, order]


def coded(column: pd.Series, position: int) -> tuple[Coding, Any]:
    """The coding of a column of categories, and its cells."""
    categorical = column.array if column.dtype == "category" else None
    if categorical is not None and categorical.ordered:
        codes, labels, is_ordered = categorical.codes, categorical.categories, True
    else:
        (codes, labels), is_ordered = pd.factorize(column), False
    cells = np.where(codes < 0, np.nan, codes + 1.0)
    return Coding(position, as_text(labels), is_ordered, type_of(labels)), cells
