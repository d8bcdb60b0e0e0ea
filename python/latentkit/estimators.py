"""The estimators, as scikit-learn transformers. `estimators.pyi` lists them."""

import os

from . import _native
from ._base import Estimator
from ._classes import CLASSES, estimator_from_model

globals().update({cls.__name__: cls for cls in CLASSES.values()})

__all__ = ["Estimator", "load", *(cls.__name__ for cls in CLASSES.values())]


def load(path: str | os.PathLike[str]) -> Estimator:
    """Load a fitted model.

    Parameters
    ----------
    path : str or path-like
        A file that an estimator's `save` wrote, or an output folder of `latentkit fit`.

    Returns
    -------
    Estimator
        A fitted estimator of the class that was saved. The file does not contain the data, so the
        tables and statistics that are computed from the data are not available.
    """
    # This raises FileNotFoundError, where the library would give a plain OSError.
    os.stat(path)
    return estimator_from_model(_native.Model.load(path))
