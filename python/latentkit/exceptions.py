"""The classes of latentkit's warnings. Its errors are Python's own."""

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
    """Any warning of latentkit's."""


class ConvergenceWarning(LatentkitWarning, sklearn.exceptions.ConvergenceWarning):  # type: ignore[misc]
    """The fit may not be the optimum, or an integral is not accurate enough."""


class IdentificationWarning(LatentkitWarning):
    """Other solutions fit as well, or the theory does not cover this one."""


class BoundaryWarning(LatentkitWarning):
    """An estimate is on the boundary of its range, or diverges."""


class DataWarning(LatentkitWarning):
    """Something in the data is suspect, or was adjusted."""


class GuessWarning(LatentkitWarning):
    """`n_components` was left unset, and has been guessed."""


class StudyWarning(LatentkitWarning):
    """Some fits of a study failed or warned, or a parameter has no effect."""
