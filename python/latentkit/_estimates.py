"""Turns named numbers and arrays into the single estimates and true values that a study stores."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import numpy as np

from ._tables import Array


@dataclass(eq=False)
class Estimate:
    """An estimate with its standard error or confidence interval.

    An estimator in a `Study` returns a dict of these. The study compares each one with the entry of
    the same name in the sample's `parameters`, and reports the bias, the coverage and other
    performance measures.

    Parameters
    ----------
    value : float or array-like
        The point estimate: a number, a vector or a matrix.
    standard_error : float or array-like, optional
        The standard error, in the same shape as `value`.
    interval : tuple of (low, high), optional
        The limits of a 95% confidence interval, each in the same shape as `value`. By default the
        interval is `value` ± 1.96 standard errors.

    Examples
    --------
    >>> def sample_means(values):
    ...     errors = values.std(axis=0, ddof=1) / len(values) ** 0.5
    ...     return {"means": lk.Estimate(values.mean(axis=0), standard_error=errors)}
    """

    value: Any
    _: KW_ONLY
    standard_error: Any = None
    interval: tuple[Any, Any] | None = None


class Entry(NamedTuple):
    """One number with its indices in its name, such as `loadings[3,1]`. What is unknown is NaN."""

    name: str
    value: float
    standard_error: float
    low: float
    high: float


def entries(named: Any, what: str) -> list[Entry]:
    """The entries of the mapping `named`, which messages call `what`. Matrices go by columns."""
    if not (isinstance(named, Mapping) and all(isinstance(name, str) for name in named)):
        raise TypeError(f"{what} must be a dict with string keys, but it is {named!r}")
    found = [entry for name, given in named.items() for entry in _entries_of(name, given)]
    if len({entry.name for entry in found}) < len(found):
        raise ValueError(f"{what} must not give the same value both alone and as part of an array")
    return found


def _entries_of(name: str, given: Any) -> list[Entry]:
    if not name.strip() or not name.isprintable():
        raise ValueError(f"{name!r} is blank or has a control character, so it cannot be a name")
    estimate = given if isinstance(given, Estimate) else Estimate(given)
    value = _numbers(estimate.value, repr(name), None)
    if value.ndim > 2:
        raise ValueError(f"{name!r} must be a number, a vector or a matrix")
    ends = (None, None) if estimate.interval is None else tuple(estimate.interval)
    if len(ends) != 2:
        raise ValueError(f"the interval of {name!r} must be a pair (low, high)")
    error = _numbers(estimate.standard_error, f"the standard error of {name!r}", value.shape)
    low, high = (_numbers(end, f"an end of the interval of {name!r}", value.shape) for end in ends)
    if (error < 0).any() or (low > high).any():
        raise ValueError(f"{name!r} has a negative standard error, or an interval with low > high")
    found = []
    for reversed_index in np.ndindex(value.shape[::-1]):
        at = reversed_index[::-1]
        full_name = f"{name}[{','.join(str(index + 1) for index in at)}]" if at else name
        found.append(Entry(full_name, *(float(part[at]) for part in (value, error, low, high))))
    return found


def _numbers(given: Any, what: str, shape: tuple[int, ...] | None) -> Array:
    """Converts `given` to an array of this `shape`, if one is required. None gives NaN."""
    if given is None:
        return np.full(shape or (), np.nan)
    try:
        numbers = np.asarray(given, dtype=float)
    except (TypeError, ValueError):
        raise TypeError(
            f"{what} must be a number or an array of numbers, but it is {given!r}"
        ) from None
    if shape not in (None, numbers.shape):
        raise ValueError(f"{what} has shape {numbers.shape}, but the estimate has shape {shape}")
    return numbers
