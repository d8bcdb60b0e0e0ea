"""The folders and CSV files that the library writes."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

# These hold the user's names, which stay text though they look like numbers.
_TEXT_COLUMNS = {
    "study",
    "scenario",
    "estimator",
    "metric",
    "baseline",
    "estimand",
    "family",
    "detail",
    "reason",
    "expected",
    "caveat",
}


@contextmanager
def folder_or_scratch(out: str | os.PathLike[str] | None) -> Iterator[Path]:
    """Yields the folder `out`, or a temporary one that is removed afterwards."""
    if out is not None:
        yield Path(out)
        return
    with TemporaryDirectory(prefix="latentkit-", ignore_cleanup_errors=True) as scratch:
        yield Path(scratch)


def _with_inferred_type(column: pd.Series) -> pd.Series:
    """Converts a column of text to integers or else to floats, unless it holds names."""
    for kind in () if column.name in _TEXT_COLUMNS else (int, float):
        with suppress(ValueError, TypeError, OverflowError):
            return column.astype(kind)
    return column


def read_table(contents: bytes) -> pd.DataFrame:
    """Reads the contents of one of the CSV files of a study. A blank field is NaN."""
    # Read as text first, since pandas' own parser can lose a number's last digit.
    table = pd.read_csv(io.BytesIO(contents), dtype=str, keep_default_na=False, na_values=[""])
    return pd.DataFrame({name: _with_inferred_type(column) for name, column in table.items()})
