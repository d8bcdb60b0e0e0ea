"""Raises the library's warnings as Python's. The class of each follows from its kind."""

import inspect
import warnings
from collections.abc import Iterable

from . import exceptions

_CATEGORIES: dict[str, type[Warning]] = {
    "not-converged": exceptions.ConvergenceWarning,
    "local-minima": exceptions.ConvergenceWarning,
    "quadrature": exceptions.ConvergenceWarning,
    "not-identified": exceptions.IdentificationWarning,
    "tied-components": exceptions.IdentificationWarning,
    "gaussian-sources": exceptions.IdentificationWarning,
    "outside-theory": exceptions.IdentificationWarning,
    "no-finite-optimum": exceptions.BoundaryWarning,
    "negative-variance": exceptions.BoundaryWarning,
    "variance-floor": exceptions.BoundaryWarning,
    "guess": exceptions.GuessWarning,
    "study": exceptions.StudyWarning,
}


def warn(kind: str, messages: Iterable[str]) -> None:
    """Warns of each message, at the first line up the stack that is the user's.

    A `kind` without a class of its own, such as "input", gives a `DataWarning`.
    """
    frame = inspect.currentframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").split(".")[0] in ("latentkit", "sklearn"):
        frame = frame.f_back
        level += 1
    for message in messages:
        warnings.warn(message, _CATEGORIES.get(kind, exceptions.DataWarning), stacklevel=level)
