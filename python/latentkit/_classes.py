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


def bases_of(described: Description) -> tuple[type[Estimator], ...]:
    abilities = {
        Supervised: described.is_supervised,
        Reconstructs: not described.is_supervised,
        Decodes: described.decodes,
        HasLikelihood: described.has_likelihood,
        FitsCovariance: described.takes_covariance,
    }
    return tuple(base for base, has_it in abilities.items() if has_it)


def _docstring(described: Description) -> str:
    def entry(setting: Setting) -> str:
        text = setting.help + (f" It is {setting.range}." if setting.range else "")
        lines = textwrap.indent(textwrap.fill(text, 84), "    ")
        return f"{setting.parameter} : {setting.annotation}, default={setting.default!r}\n{lines}"

    entries = "\n".join(map(entry, [RANK, *keyword_parameters(described)]))
    attributes = inspect.cleandoc(Estimator.__doc__ or "").partition("\n\n")[2]
    parts = [described.summary, textwrap.fill(described.assumes, 88)]
    paper = f"References\n----------\n{textwrap.fill(described.citation, 88)}"
    return "\n\n".join([*parts, f"Parameters\n----------\n{entries}", attributes, paper])


def _class_of(described: Description) -> type[Estimator]:
    def parameter(setting: Setting, kind: Any) -> inspect.Parameter:
        return inspect.Parameter(
            setting.parameter, kind, default=setting.default, annotation=setting.annotation
        )

    positional, keyword = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY
    keywords = [parameter(setting, keyword) for setting in keyword_parameters(described)]
    signature = inspect.Signature(
        [inspect.Parameter("self", positional), parameter(RANK, positional), *keywords]
    )

    def __init__(self: Estimator, *positional: Any, **named: Any) -> None:
        try:
            given = signature.bind(self, *positional, **named)
        except TypeError as error:
            raise TypeError(f"{described.class_name}() {error}") from None
        given.apply_defaults()
        self.__dict__.update(list(given.arguments.items())[1:])

    vars(__init__)["__signature__"] = signature
    members = {"__init__": __init__, "__doc__": _docstring(described), "_described": described}
    return type(described.class_name, bases_of(described), members | {"__module__": "latentkit"})


CLASSES = {name: _class_of(described) for name, described in DESCRIPTIONS.items()}


def estimator_of(model: _native.Model) -> Estimator:
    return CLASSES[model.estimator()]._of_model(model)
