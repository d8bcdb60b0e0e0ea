"""The estimators, as scikit-learn transformers. `estimators.pyi` lists them."""

import os

from . import _native
from ._base import Estimator
from ._calls import python_errors
from ._classes import CLASSES, estimator_of

globals().update({cls.__name__: cls for cls in CLASSES.values()})

__all__ = ["Estimator", "load", *(cls.__name__ for cls in CLASSES.values())]


def load(path: str | os.PathLike[str]) -> Estimator:
    """The fitted estimator that `save` wrote, or that is in a folder of `latentkit fit`."""
    os.stat(path)
    with python_errors():
        return estimator_of(_native.Model.load(path))
