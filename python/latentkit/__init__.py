"""Estimators of latent structure, and simulation studies of whether they recover it.

The estimators, such as `PCA`, `Marginal` and `ICERM`, are scikit-learn transformers. `choose_rank`
recommends a number of components. `run_study` runs a simulation study that comes with latentkit or
is defined in a file, and `Study` defines one with your own Python functions.

The package calls the same library as the `latentkit` command. The two give identical results for a
C-ordered float64 array, and otherwise agree up to rounding error.

Notes
-----
Throughout, n is the number of rows (observations), d is the number of columns (variables), and k is
the rank (the number of components or latent variables).

Errors are raised as `ValueError`, `TypeError`, `OSError` or `MemoryError`. Warnings are subclasses
of `LatentkitWarning`. In messages, rows and unnamed columns are numbered from 0.

When latentkit chooses a setting from the data, it records the choice in the estimator's
`report_["guesses"]`. It also logs one line to the logger `latentkit`, at the level `INFO`.

You can interrupt a long computation with Ctrl-C, and other Python threads can run during it. A
progress bar appears in a terminal or a notebook. Set the environment variable `LATENTKIT_PROGRESS`
to 0 to hide the bar, or to 1 to show it everywhere.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._native import VERSION

__version__ = VERSION

if TYPE_CHECKING:
    from .estimators import *  # noqa: F403
    from .exceptions import *  # noqa: F403
    from .figure import *  # noqa: F403
    from .metrics import *  # noqa: F403
    from .rank import *  # noqa: F403
    from .results import *  # noqa: F403
    from .sample import *  # noqa: F403
    from .study import *  # noqa: F403
else:
    _MODULES = "estimators exceptions figure metrics rank results sample study".split()

    def __getattr__(name: str) -> Any:
        """Imports the public modules when one of their names is first used."""
        # scikit-learn and pandas take over a second to import, and the command needs neither.
        if name in _MODULES:
            return import_module(f".{name}", __name__)
        if "__all__" not in globals() and (name == "__all__" or not name.startswith("_")):
            modules = [import_module(f".{module}", __name__) for module in _MODULES]
            public = {key: getattr(module, key) for module in modules for key in module.__all__}
            globals().update(public, __all__=sorted(public))
        if name not in globals():
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        return __getattr__("__all__")
