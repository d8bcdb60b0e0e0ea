"""The folders that the library writes, read back."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

# These hold the user's names, which stay text though they look like numbers.
_TEXT = {
    "study",
    "scenario",
    "estimator",
    "metric",
    "baseline",
    "estimand",
    "detail",
    "reason",
    "expected",
    "caveat",
}


@contextmanager
def folder_or_scratch(out: str | os.PathLike[str] | None) -> Iterator[Path]:
    if out is not None:
        yield Path(out)
        return
    with TemporaryDirectory(prefix="latentkit-", ignore_cleanup_errors=True) as scratch:
        yield Path(scratch)


def _typed(column: pd.Series) -> pd.Series:
    for kind in () if column.name in _TEXT else (int, float):
        with suppress(ValueError, TypeError, OverflowError):
            return column.astype(kind)
    return column


def read_table(path: Path) -> pd.DataFrame:
    # Read as text first, since pandas' own parser can lose a number's last digit.
    table = pd.read_csv(path, dtype=str, keep_default_na=False, na_values=[""])
    return pd.DataFrame({name: _typed(column) for name, column in table.items()})
