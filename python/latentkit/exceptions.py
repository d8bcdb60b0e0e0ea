"""The classes of latentkit's warnings. Errors are raised as Python's built-in exceptions."""

import sklearn.exceptions

__all__ = [
    "BoundaryWarning",
    "ConvergenceWarning",
    "DataWarning",
    "GuessWarning",
    "IdentificationWarning",
    "LatentkitWarning",
    "StudyWarning",
]


class LatentkitWarning(UserWarning):
    """The base class of all of latentkit's warnings."""


class ConvergenceWarning(LatentkitWarning, sklearn.exceptions.ConvergenceWarning):  # type: ignore[misc]
    """The fit may not have reached the optimum, or a numerical integral is not accurate enough.

    It is also a subclass of scikit-learn's `ConvergenceWarning`.
    """


class IdentificationWarning(LatentkitWarning):
    """Other solutions fit equally well, or the estimator's theory does not cover this fit."""


class BoundaryWarning(LatentkitWarning):
    """An estimate is on or beyond the boundary of its valid range, or it diverges."""


class DataWarning(LatentkitWarning):
    """Something in the data looks like a mistake, or latentkit adjusted the data."""


class GuessWarning(LatentkitWarning):
    """`n_components` was not given, so latentkit used a default rank."""


class StudyWarning(LatentkitWarning):
    """A study needs attention: for example, some fits failed, or a parameter has no effect."""
