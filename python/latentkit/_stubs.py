"""Prints `estimators.pyi`, so that type checkers know the classes that are made at import."""

import json

from ._catalogue import DESCRIPTIONS, Description, Setting
from ._classes import base_classes
from ._parameters import RANK, keyword_parameters

_HEADER = """\
# Written by `python -m latentkit._stubs`.
# fmt: off
import os
from collections.abc import Sequence
from typing import Literal

from numpy.random import Generator, RandomState

from ._abilities import Decodes, FitsCovariance, HasLikelihood, Reconstructs
from ._base import Estimator
from ._supervised import Supervised

__all__ = {names}

def load(path: str | os.PathLike[str]) -> Estimator: ...
"""


def _class_stub(described: Description) -> str:
    def line(setting: Setting) -> str:
        return f"{setting.parameter}: {setting.annotation} = {setting.default!r}"

    lines = ["self", line(RANK), "*", *map(line, keyword_parameters(described))]
    bases = ", ".join(base.__name__ for base in base_classes(described))
    parameters = "".join(f"        {line},\n" for line in lines)
    head = f'class {described.class_name}({bases}):\n    """{described.summary}"""\n'
    return f"\n{head}    def __init__(\n{parameters}    ) -> None: ...\n"


def stubs() -> str:
    """The text of `estimators.pyi`."""
    names = ["Estimator", "load", *(described.class_name for described in DESCRIPTIONS.values())]
    return _HEADER.format(names=json.dumps(names)) + "".join(
        map(_class_stub, DESCRIPTIONS.values())
    )


if __name__ == "__main__":
    print(stubs(), end="")
