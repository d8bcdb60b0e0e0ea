"""The library's errors and warnings, as Python raises them."""

import inspect
import re
import warnings
from collections.abc import Iterable

from . import exceptions
from ._catalogue import DESCRIPTIONS

_ERRORS: dict[str, type[BaseException]] = {
    "Cancelled": KeyboardInterrupt,
    "Interrupted": KeyboardInterrupt,
    "Memory": MemoryError,
    "Panic": RuntimeError,
    "Path": OSError,
    "System": OSError,
}

_KINDS_OF_CLASS = {
    exceptions.ConvergenceWarning: "NotConverged LocalMinima Quadrature",
    exceptions.IdentificationWarning: "NotIdentified TiedComponents GaussianSources OutsideTheory",
    exceptions.BoundaryWarning: "NoFiniteOptimum NegativeVariance VarianceFloor",
    exceptions.GuessWarning: "Guess",
    exceptions.StudyWarning: "Study",
}
_WARNINGS = {kind: cls for cls, kinds in _KINDS_OF_CLASS.items() for kind in kinds.split()}

# The library's advice names the command line's flags.
_FLAGS = [
    (r"--set (\w+)=([a-z][\w-]*)", r'\1="\2"'),
    (r"--set ", ""),
    (r"--(standardize|log1p|classes|allow-commands|as-is)\b", r"\1=True"),
    (r"--assume-unchanged\b", "assume_unchanged=True"),
    (r"--refits (\d+)", r"refits=\1"),
    (r"`--drop` it", "drop it"),
    (r" or make it the `--id`", ""),
    (r"`--missing` blanks a code", "NaN blanks a code"),
    (r"say so with `--missing=[^`]*`", "replace it by NaN"),
    (r"`--frequencies [^`]*`", "repeating the rows"),
    (r"give `--transpose`", "transpose it"),
    (r"give `--covariance`", "use `fit_covariance`"),
    (r"`--covariance`", "`fit_covariance`"),
    (r"; `fit --cells FILE`.*", ""),
    (r"`--fitted`", "`reconstruct`"),
    (r"--out\b", "`out`"),
    (r"--(scale-totals|most-variable|levels|weights|only|quick|replicates|seed|sizes)\b", r"\1"),
    (r"\b(scale|most|allow|as)-(totals|variable|commands|is)\b", r"\1_\2"),
    (r"`lambda`", "`lambda_`"),
]


def in_python_words(message: str) -> str:
    for flag, parameter in _FLAGS:
        message = re.sub(flag, parameter, message)
    return message


def error_of(kind: str, message: str, rank: str) -> BaseException:
    if kind == "MissingCells":
        able = ", ".join(known.class_name for known in DESCRIPTIONS.values() if known.takes_missing)
        message += f"; NaN is a missing cell, and these take them: {able}"
    elif kind == "Rank":
        message = f"{rank}: {message}"
    elif re.search("is not (a count|0 or 1)", message):
        message += ". Negative values in data are refused, as are fractions"
    elif kind == "System" and message.startswith("out of memory"):
        kind = "Memory"
    return _ERRORS.get(kind, ValueError)(in_python_words(message))


def warn(kind: str, messages: Iterable[str]) -> None:
    """Warns at the first line up the stack that is the user's."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").split(".")[0] in ("latentkit", "sklearn"):
        frame, level = frame.f_back, level + 1
    for message in messages:
        category = _WARNINGS.get(kind, exceptions.DataWarning)
        warnings.warn(in_python_words(message), category, stacklevel=level)
