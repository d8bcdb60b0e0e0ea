"""Converts arguments to the types that the library takes. An error calls the argument by `name`."""

import os
from numbers import Integral, Real
from typing import Any

import joblib
import numpy as np
from sklearn.utils import check_random_state

_MAX_INTEGER = 2**63 - 1
_MAX_THREADS = 1024


def integer(name: str, value: Any, least: int = 1, most: int = _MAX_INTEGER) -> int:
    """Returns `value` as an int from `least` to `most`. A bool is not accepted."""
    if type(value) is not int and (isinstance(value, bool) or not isinstance(value, Integral)):
        raise TypeError(f"{name} must be a whole number, but it is {value!r}")
    if not least <= int(value) <= most:
        bounds = f"at least {least}" if int(value) < least else f"at most {most}"
        raise ValueError(f"{name} must be {bounds}, but it is {value}")
    return int(value)


def optional_integer(name: str, value: Any, least: int = 1, most: int = _MAX_INTEGER) -> int | None:
    return None if value is None else integer(name, value, least, most)


def count(name: str, value: Any) -> int:
    """A whole number, which may be written as 1e6."""
    return integer(name, int(value) if isinstance(value, float) and value.is_integer() else value)


def number(name: str, value: Any) -> float:
    """Returns `value` as a float. A bool is not accepted."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, but it is {value!r}")
    return float(value)


def flag(name: str, value: Any) -> bool:
    """Returns `value`, which must be Python's bool or NumPy's, as a bool."""
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, but it is {value!r}")
    return bool(value)


def choice(name: str, value: Any, *choices: str | None) -> Any:
    """Returns `value`, which must be one of the `choices`."""
    if not isinstance(value, str | None) or value not in choices:
        raise ValueError(
            f"{name} must be one of {', '.join(map(repr, choices))}, but it is {value!r}"
        )
    return value


def seed(random_state: Any) -> int:
    """The library's seed for a `random_state`. A generator, or None, supplies a random one."""
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**32))
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int(check_random_state(random_state).randint(2**31))
    return integer("random_state", random_state, 0, 2**64 - 1)


def threads(n_jobs: Any) -> int:
    """Converts scikit-learn's `n_jobs` to a number of threads. A result of 0 means all cores.

    None gives OMP_NUM_THREADS, or else 0. A negative value gives the number of cores + 1 +
    `n_jobs`.
    """
    if n_jobs is None:
        # joblib sets it in its workers, so that they do not each take every core.
        limit = os.environ.get("OMP_NUM_THREADS", "")
        return min(int(limit), _MAX_THREADS) if limit.isdecimal() else 0
    jobs = integer("n_jobs", n_jobs, -_MAX_THREADS, _MAX_THREADS)
    if jobs == 0:
        raise ValueError("n_jobs must not be 0; use -1 for all cores")
    return jobs if jobs > 0 else max(1, int(joblib.cpu_count()) + 1 + jobs)


def json_compatible(name: str, value: Any) -> Any:
    """Converts `value` to the built-in types that JSON can hold."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): json_compatible(f"{name}[{key!r}]", item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [json_compatible(name, item) for item in value]
    if isinstance(value, float) and not np.isfinite(value):
        raise ValueError(f"{name} must be finite, but it is {value}")
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if not isinstance(value, str | int | float | None):
        raise TypeError(f"{name} must be a number, string, bool, list or dict, but it is {value!r}")
    return value
