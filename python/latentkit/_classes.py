"""Makes a class of each estimator that the library describes."""

import inspect
import textwrap
from typing import Any

from . import _native
from ._abilities import Decodes, FitsCovariance, HasLikelihood, Reconstructs
from ._base import Estimator
from ._catalogue import DESCRIPTIONS, Description, Setting
from ._parameters import RANK, keyword_parameters
from ._supervised import Supervised


def base_classes(described: Description) -> tuple[type[Estimator], ...]:
    """The base classes that give an estimator the methods that it supports."""
    applies = {
        Supervised: described.is_supervised,
        Reconstructs: not described.is_supervised,
        Decodes: described.decodes,
        HasLikelihood: described.has_likelihood,
        FitsCovariance: described.takes_covariance,
    }
    return tuple(base for base, is_base in applies.items() if is_base)


def _docstring(described: Description) -> str:
    """The docstring of an estimator's class, in NumPy's style."""

    def entry(setting: Setting) -> str:
        text = setting.help + (f" It must be {setting.range}." if setting.range else "")
        lines = textwrap.indent(textwrap.fill(text, 84), "    ")
        return f"{setting.parameter} : {setting.annotation}, default={setting.default!r}\n{lines}"

    entries = "\n".join(map(entry, [RANK, *keyword_parameters(described)]))
    shared = inspect.cleandoc(Estimator.__doc__ or "").partition("\n\n")[2]
    summary = f"{described.summary[:1].upper()}{described.summary[1:].removesuffix('.')}."
    parts = [textwrap.fill(summary, 88), textwrap.fill(described.assumes, 88)]
    references = f"References\n----------\n{textwrap.fill(described.citation, 88)}"
    return "\n\n".join([*parts, f"Parameters\n----------\n{entries}", shared, references])


def _make_class(described: Description) -> type[Estimator]:
    """Makes the class of an estimator, with a parameter for each of its settings."""

    def parameter(setting: Setting, kind: Any) -> inspect.Parameter:
        return inspect.Parameter(
            setting.parameter, kind, default=setting.default, annotation=setting.annotation
        )

    positional = inspect.Parameter.POSITIONAL_OR_KEYWORD
    keyword = inspect.Parameter.KEYWORD_ONLY
    keywords = [parameter(setting, keyword) for setting in keyword_parameters(described)]
    signature = inspect.Signature(
        [inspect.Parameter("self", positional), parameter(RANK, positional), *keywords]
    )

    def __init__(self: Estimator, *args: Any, **kwargs: Any) -> None:
        try:
            given = signature.bind(self, *args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{described.class_name}() {error}") from None
        given.apply_defaults()
        self.__dict__.update(list(given.arguments.items())[1:])

    # scikit-learn finds the parameters by inspecting this signature.
    vars(__init__)["__signature__"] = signature
    members = {"__init__": __init__, "__doc__": _docstring(described), "_described": described}
    return type(
        described.class_name, base_classes(described), members | {"__module__": "latentkit"}
    )


CLASSES = {name: _make_class(described) for name, described in DESCRIPTIONS.items()}


def estimator_from_model(model: _native.Model) -> Estimator:
    """The fitted estimator, of the right class, for a `model` that was not fitted from Python."""
    return CLASSES[model.estimator]._from_model(model)
