"""Prints `estimators.pyi`, so that type checkers know the classes that are made at import."""

import json

from ._catalogue import DESCRIPTIONS, Description, Setting
from ._classes import bases_of
from ._parameters import RANK, keyword_parameters

_HEAD = """\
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


def _class(described: Description) -> str:
    def line(setting: Setting) -> str:
        return f"{setting.parameter}: {setting.annotation} = {setting.default!r}"

    lines = ["self", line(RANK), "*", *map(line, keyword_parameters(described))]
    bases = ", ".join(base.__name__ for base in bases_of(described))
    parameters = "".join(f"        {line},\n" for line in lines)
    head = f'class {described.class_name}({bases}):\n    """{described.summary}"""\n'
    return f"\n{head}    def __init__(\n{parameters}    ) -> None: ...\n"


def stubs() -> str:
    names = ["Estimator", "load", *(described.class_name for described in DESCRIPTIONS.values())]
    return _HEAD.format(names=json.dumps(names)) + "".join(map(_class, DESCRIPTIONS.values()))


if __name__ == "__main__":
    print(stubs(), end="")
