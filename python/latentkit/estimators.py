"""The estimators, as scikit-learn transformers. `estimators.pyi` lists them."""

import os

from . import _native
from ._base import Estimator
from ._classes import CLASSES, estimator_from_model

globals().update({cls.__name__: cls for cls in CLASSES.values()})

__all__ = ["Estimator", "load", *(cls.__name__ for cls in CLASSES.values())]


def load(path: str | os.PathLike[str]) -> Estimator:
    """The fitted estimator that `save` wrote, or that is in a folder of `latentkit fit`."""
    # This raises FileNotFoundError, where the library would give a plain OSError.
    os.stat(path)
    return estimator_from_model(_native.Model.load(path))
