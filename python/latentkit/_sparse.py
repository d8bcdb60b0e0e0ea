"""Prepares sparse frames and matrices, whose unstored cells stand for zeros or missing values."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from ._warnings import warn


def _unstored_cells(dtype: Any) -> str | None:
    """Whether a sparse column's unstored cells are "zero" or "missing". Otherwise None."""
    if not isinstance(dtype, pd.SparseDtype) or dtype.subtype.kind not in "biuf":
        return None
    if pd.isna(dtype.fill_value):
        return "missing"
    return "zero" if dtype.fill_value == 0 else None


def from_frame(frame: pd.DataFrame, absent: str) -> tuple[Any, str]:
    """Converts a frame of sparse columns to a CSC matrix, and says what its unstored cells are.

    They are "missing" if the columns' fill value is NaN or `absent` is "missing", and "zero" for
    the fill value 0 otherwise. A frame with dense columns, or with columns of both kinds, stays
    a frame and comes back with `absent`. If that is "missing", its unstored zeros become NaN.
    """
    fills = [_unstored_cells(dtype) for dtype in frame.dtypes]
    kinds = {"missing" if fill and absent == "missing" else fill for fill in fills}
    if len(kinds) == 1 and None not in kinds:
        columns = [column.array for _, column in frame.items()]
        cells = np.concatenate([column.sp_values for column in columns])
        rows = np.concatenate([column.sp_index.to_int_index().indices for column in columns])
        starts = np.cumsum([0, *(column.npoints for column in columns)])
        return scipy.sparse.csc_array((cells, rows, starts), frame.shape), str(kinds.pop())
    if absent == "missing" and "zero" in fills:
        frame = frame.copy(deep=False)
        for j in (j for j, fill in enumerate(fills) if fill == "zero"):
            column = frame.iloc[:, j].array
            cells = np.full(len(frame), np.nan)
            cells[column.sp_index.to_int_index().indices] = column.sp_values
            frame.isetitem(j, cells)
    return frame, absent


def observed_cells(matrix: Any, label: str) -> Any:
    """Returns `matrix` in a format that stores each observed cell once, and nothing else.

    The DIA and BSR formats pad with zeros, so their zeros are dropped with a warning. A cell that
    is stored twice raises a ValueError. Messages call the matrix `label`.
    """
    is_padded = matrix.format == "dia" or (matrix.format == "bsr" and matrix.blocksize != (1, 1))
    if matrix.ndim != 2 or (not is_padded and getattr(matrix, "has_canonical_format", True)):
        return matrix
    cells = matrix.tocoo(copy=True)
    if is_padded and (matrix.data == 0).any():
        cells.eliminate_zeros()
        cause = f"the {matrix.format.upper()} format pads with zeros, so all zeros count as missing"
        warn("input", [f"{label}: {cause}; use the CSR format to store observed zeros"])
    order = np.lexsort((cells.col, cells.row))
    repeats = (np.diff(cells.row[order]) == 0) & (np.diff(cells.col[order]) == 0)
    if repeats.any():
        at = order[repeats.argmax()]
        place = f"{label}, row {cells.row[at]}, column {cells.col[at]}"
        raise ValueError(f"{place}: the sparse matrix stores this cell twice; remove one entry")
    return cells
