"""The folders that the library writes, read back."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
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


@dataclass(frozen=True)
class Folder:
    """Where the library writes. `Folder` in `python/src/study.rs` reads the fields by name."""

    path: Path
    is_temporary: bool


@contextmanager
def folder_or_scratch(out: str | os.PathLike[str] | None) -> Iterator[Folder]:
    """Yields the folder `out`, or a temporary one that is removed afterwards."""
    if out is not None:
        yield Folder(Path(out), is_temporary=False)
        return
    with TemporaryDirectory(prefix="latentkit-", ignore_cleanup_errors=True) as scratch:
        yield Folder(Path(scratch), is_temporary=True)


def _with_inferred_type(column: pd.Series) -> pd.Series:
    """Converts a column of text to integers or else to floats, unless it holds names."""
    for kind in () if column.name in _TEXT_COLUMNS else (int, float):
        with suppress(ValueError, TypeError, OverflowError):
            return column.astype(kind)
    return column


def read_table(path: Path) -> pd.DataFrame:
    """Reads one of the CSV files of a study. A blank field is NaN."""
    # Read as text first, since pandas' own parser can lose a number's last digit.
    table = pd.read_csv(path, dtype=str, keep_default_na=False, na_values=[""])
    return pd.DataFrame({name: _with_inferred_type(column) for name, column in table.items()})
