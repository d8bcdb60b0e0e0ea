"""Checks of the arguments that Python converts for the library."""

import os
from numbers import Integral, Real
from typing import Any

import joblib
import numpy as np
from sklearn.utils import check_random_state

LARGEST = 2**63 - 1


def whole(name: str, value: Any, least: int = 1, most: int = LARGEST) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be a whole number, and is {value!r}")
    if not least <= int(value) <= most:
        bounds = f"at least {least}" if int(value) < least else f"at most {most}"
        raise ValueError(f"{name} must be {bounds}, and is {value}")
    return int(value)


def optional_whole(name: str, value: Any, least: int = 1, most: int = LARGEST) -> int | None:
    return None if value is None else whole(name, value, least, most)


def count(name: str, value: Any) -> int:
    """A whole number, which may be written as 1e6."""
    return whole(name, int(value) if isinstance(value, float) and value.is_integer() else value)


def number(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, and is {value!r}")
    return float(value)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, and is {value!r}")
    return bool(value)


def choice(name: str, value: Any, *choices: str | None) -> Any:
    if not isinstance(value, str | None) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, and is {value!r}")
    return value


def seed(random_state: Any) -> int:
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**32))
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int(check_random_state(random_state).randint(2**31))
    return whole("random_state", random_state, 0, 2**64 - 1)


def threads(n_jobs: Any) -> int:
    """The number of threads, where 0 is all cores."""
    if n_jobs is None:
        # joblib sets it in its workers, so that they do not each take every core.
        limit = os.environ.get("OMP_NUM_THREADS", "")
        return min(int(limit), 1024) if limit.isdecimal() else 0
    jobs = whole("n_jobs", n_jobs, -1024, 1024)
    if jobs == 0:
        raise ValueError("n_jobs must not be 0; None or -1 is all cores")
    return jobs if jobs > 0 else max(1, int(joblib.cpu_count()) + 1 + jobs)


def plain(name: str, value: Any) -> Any:
    """`value` as JSON can hold it."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): plain(f"{name}[{key!r}]", one) for key, one in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(name, one) for one in value]
    if isinstance(value, float) and not np.isfinite(value):
        raise ValueError(f"{name} must be finite, and is {value}")
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if not isinstance(value, str | int | float | None):
        raise TypeError(f"{name} cannot be {value!r}")
    return value
