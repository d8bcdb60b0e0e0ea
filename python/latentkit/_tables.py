"""Arrays, data frames and sparse matrices, as the library reads them.

Throughout, `label` is the name of the argument in error messages, such as "X".
"""

import sys
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray
from sklearn.utils import check_array

from . import _sparse
from ._labels import Coding, Names, column_names, encode_categories, is_polars

Array = NDArray[np.float64]

_MAX_FEW_CELLS = 2**17
_MAX_SPARSE_INDEX = 2**32 - 1
# A smaller table of f32 is converted to f64, which costs little and keeps every digit.
_MIN_SINGLE_PRECISION_CELLS = 2**16


@dataclass(slots=True)
class Table:
    """A table for the library. It views the user's memory if that has contiguous rows or columns."""

    label: str
    shape: tuple[int, int]
    names: Names | None
    values: NDArray[np.floating[Any]]
    """The memory from the first cell to the last, or the stored cells of a sparse matrix."""
    strides: tuple[int, int] = (0, 0)
    """The steps between rows and between columns, in cells. One of the two is 1."""
    sparsity: tuple[NDArray[np.uint32], NDArray[np.uint32]] | None = None
    """A sparse matrix's row starts and column indices."""
    absent_is_missing: bool = False
    codings: list[Coding] = field(default_factory=list)


@dataclass(slots=True)
class Rows:
    """The observations, and the tables that go with them row for row."""

    values: Table
    weights: Table | None = None
    targets: Table | None = None
    as_is: bool = False

    def are_few(self) -> bool:
        """Whether they are so few that a pass over them is not worth a thread of its own."""
        n, d = self.values.shape
        return n * d <= _MAX_FEW_CELLS


def _not_numbers(label: str, column: Any, cause: Any) -> ValueError:
    """The error for a `column` that holds `cause` in place of numbers."""
    return ValueError(f"{label}, column {column!r}: expected numbers, but found {cause}")


def _from_pandas(frame: pd.DataFrame, label: str) -> Array:
    """Converts `frame` to an array of f64, and refuses dates and words."""
    non_numeric = [j for j, dtype in enumerate(frame.dtypes) if dtype.kind not in "biuf"]
    frame = frame.copy(deep=False) if non_numeric else frame
    for j in non_numeric:
        column = frame.iloc[:, j]
        if column.dtype.kind in "mMc":
            raise _not_numbers(label, column.name, column.dtype)
        numbers, words = _numbers_and_words(column)
        if len(words):
            advice = (
                "; if these are ordered categories, give their order as `levels`"
                if label == "X"
                else ""
            )
            raise _not_numbers(label, column.name, f"{words.iloc[0]!r}{advice}")
        frame.isetitem(j, numbers)
    # Giving `na_value` costs a pass over the cells, and often a copy.
    has_numpy_types = all(isinstance(dtype, np.dtype) for dtype in frame.dtypes)
    return np.asarray(
        frame.to_numpy(np.float64, **({} if has_numpy_types else {"na_value": np.nan}))
    )


def _numbers_and_words(column: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Returns `column` parsed as numbers, and its entries that do not parse."""
    numbers = pd.to_numeric(column.astype(object), errors="coerce")
    return numbers, column[numbers.isna() & column.notna()]


def _from_polars(frame: Any, label: str) -> Array | pd.DataFrame:
    """A frame of numbers as an array, and one with categories as a pandas frame."""
    polars = sys.modules["polars"]

    def is_number(dtype: Any) -> bool:
        return bool(dtype.is_numeric() or dtype in (polars.Boolean, polars.Null))

    def converted(column: Any) -> Any:
        if is_number(column.dtype):
            return column.cast(polars.Float64).to_numpy()
        if column.dtype == polars.Enum:
            return pd.Categorical(column.to_list(), list(column.dtype.categories), ordered=True)
        if column.dtype in (polars.String, polars.Categorical):
            return np.array(column.to_list(), dtype=object)
        raise _not_numbers(label, column.name, column.dtype)

    if all(map(is_number, frame.dtypes)):
        return np.asarray(frame.cast(polars.Float64).to_numpy())
    return pd.DataFrame({column.name: converted(column) for column in frame})


def _encode_columns(frame: pd.DataFrame, has_levels: bool) -> tuple[pd.DataFrame, list[Coding]]:
    """Replaces ordered categories by codes from 1, and returns the frame and the codings.

    With `has_levels` the estimator has ordinal scales, and columns of words are coded too.
    """
    codings: list[Coding] = []
    for j in (j for j, dtype in enumerate(frame.dtypes) if dtype.kind in "OU"):
        column = frame.iloc[:, j]
        is_ordered = getattr(column.dtype, "ordered", False)
        if is_ordered or (has_levels and len(_numbers_and_words(column)[1])):
            frame = frame if codings else frame.copy(deep=False)
            coding, cells = encode_categories(column, j)
            frame.isetitem(j, cells)
            codings.append(coding)
    return frame, codings


def _is_ready(data: Any, least_rows: int, dtype: type = np.float64) -> bool:
    """Whether `data` is a plain array that needs no conversion and that scikit-learn would accept."""
    return (
        type(data) is np.ndarray
        and data.dtype == dtype
        and data.ndim == 2
        and data.shape[0] >= least_rows
        and data.shape[1] > 0
    )


def _is_large_and_single(data: Any, least_rows: int) -> bool:
    return _is_ready(data, least_rows, np.float32) and data.size >= _MIN_SINGLE_PRECISION_CELLS


def observations(data: Any, label: str, least_rows: int, absent: str, has_levels: bool) -> Table:
    """Converts an estimator's `data`, with the labels of its columns and of its categories.

    It must have at least `least_rows` rows. `absent` says whether the unstored cells of a sparse
    matrix are "zero" or "missing". With `has_levels`, columns of words are accepted as ordinal
    answers.
    """
    if _is_ready(data, least_rows) or _is_large_and_single(data, least_rows):
        return make_table(data, label, None)
    names = column_names(data, label)
    codings: list[Coding] = []
    if is_polars(data):
        data = _from_polars(data, label)
    elif has_levels and names is None and not scipy.sparse.issparse(data):
        data = _as_frame_if_words(data)
    if isinstance(data, pd.DataFrame):
        data, codings = _encode_columns(data, has_levels)
        data, absent = _sparse.from_frame(data, absent)
    if scipy.sparse.issparse(data) and absent == "missing":
        data = _sparse.observed_cells(data, label)
    return make_table(as_numbers(data, label, least_rows), label, names, absent, codings)


def _as_frame_if_words(data: Any) -> Any:
    """Converts a 2-D array or list that may hold words to a frame, and leaves any other."""
    values = np.asanyarray(data, dtype=object if isinstance(data, list | tuple) else None)
    if values.ndim != 2 or values.dtype.kind not in "OU":
        return data
    return pd.DataFrame(np.where(np.ma.getmaskarray(values), np.nan, values.astype(object)))


def as_numbers(data: Any, label: str, least_rows: int = 1) -> Any:
    """Converts `data` to a 2-D array or a CSR matrix of f64, with NaN for a missing cell."""
    if is_polars(data):
        data = _from_polars(data, label)
    if isinstance(data, pd.DataFrame):
        data = _from_pandas(data, label)
    elif isinstance(data, np.ma.MaskedArray) and data.dtype.kind != "c":
        data = np.ma.filled(data.astype(np.float64), np.nan)
    elif isinstance(data, np.ndarray) and data.dtype.kind in "mM":
        raise ValueError(f"{label}: expected numbers, but found {data.dtype}")
    if _is_ready(data, least_rows):
        return data
    return check_array(
        np.asarray(data) if isinstance(data, np.matrix) else data,
        accept_sparse="csr",
        dtype=np.float64,
        ensure_all_finite=False,
        ensure_min_samples=least_rows,
        input_name=label,
    )


def dimensions(data: Any) -> int:
    """The number of dimensions of anything like an array."""
    return len(data.shape if hasattr(data, "shape") else np.asarray(data).shape)


def as_matrix(data: Any, label: str) -> Array:
    """Converts `data` to a dense matrix. A vector becomes its one column."""
    if _is_ready(data, 1) and data.flags.aligned:
        return data  # type: ignore[no-any-return]
    if not scipy.sparse.issparse(data) and dimensions(data) == 1:
        data = np.asanyarray(data).reshape(-1, 1)
    values = as_numbers(data, label)
    dense: Array = values.toarray() if scipy.sparse.issparse(values) else values
    return np.require(dense, None, "A")


def make_table(
    values: Any,
    label: str,
    names: Names | None,
    absent: str = "zero",
    codings: list[Coding] | None = None,
) -> Table:
    """Wraps the `values` that `as_numbers` gave, and copies them only if their layout requires it.

    `absent` says whether the unstored cells of a sparse matrix are "zero" or "missing". `codings`
    has the labels of the columns that hold category codes.
    """
    if not isinstance(values, np.ndarray):
        return _sparse_table(values, label, names, absent)
    n, d = values.shape
    if values.flags.c_contiguous and values.flags.aligned:
        return Table(label, (n, d), names, values.ravel(), (d, 1), codings=codings or [])
    size = values.itemsize
    row_stride, column_stride = (stride // size for stride in values.strides)
    is_aligned = values.flags.aligned and not any(stride % size for stride in values.strides)
    has_contiguous_rows = column_stride == 1 and row_stride >= d
    has_contiguous_columns = row_stride == 1 and column_stride >= max(n, 2)
    if not (is_aligned and (has_contiguous_rows or has_contiguous_columns)):
        return make_table(np.require(values, None, ["C", "A"]), label, names, absent, codings)
    length = (n - 1) * row_stride + (d - 1) * column_stride + 1
    span = as_strided(values, (length,), (size,), writeable=False)
    return Table(label, (n, d), names, span, (row_stride, column_stride), codings=codings or [])


def _sparse_table(values: Any, label: str, names: Names | None, absent: str) -> Table:
    """Wraps a CSR matrix in canonical form, with 32-bit indices."""
    if max(values.nnz, *values.shape) > _MAX_SPARSE_INDEX:
        raise ValueError(
            f"{label} is too large: it has over {_MAX_SPARSE_INDEX} rows, columns or stored cells"
        )
    # SciPy's checks may change the object that they are called on, so this is not the user's.
    values = scipy.sparse.csr_array((values.data, values.indices, values.indptr), values.shape)
    values.check_format(full_check=True)
    if not values.has_canonical_format:
        values = values.copy()
        values.sum_duplicates()
    starts, columns = (
        np.require(part.view(np.uint32) if part.dtype == np.int32 else part, np.uint32, ["C", "A"])
        for part in (values.indptr, values.indices)
    )
    cells = np.require(values.data, None, ["C", "A"])
    return Table(label, values.shape, names, cells, (0, 0), (starts, columns), absent == "missing")
