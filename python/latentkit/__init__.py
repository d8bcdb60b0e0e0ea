"""Does this estimator recover the latent structure as the data grows?

The estimators, such as `PCA`, `Marginal` and `ICERM`, are scikit-learn transformers.
`choose_rank` compares ranks, and `run_study` and `Study` run simulation studies.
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
