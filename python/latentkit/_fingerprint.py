"""What tells one version of a user's function or estimator from another.

It covers the user's own code, the functions and values that this refers to, and the versions of
the packages that it names. What it misses, the library's refit of a few stored data sets can catch.
"""

import dis
import functools
import hashlib
import inspect
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from enum import Enum
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
_PLAIN = str | bytes | int | float | complex | range | slice | None | np.generic | PurePath | Enum
_CHANGERS = {"add", "append", "clear", "extend", "insert", "pop", "setdefault", "update"}
_OF_CLASSES = (FunctionType, property, staticmethod, classmethod)

# Modules whose objects are only holders of the user's values.
_RECORDS = ("argparse", "types", "latentkit.sample")


def fingerprint(part: Any) -> str:
    digest = hashlib.sha256()
    for piece in _pieces(part, {}):
        digest.update(piece if isinstance(piece, bytes) else piece.encode(errors="replace"))
        digest.update(b"\0")
    return digest.hexdigest()[:16]


def _version(module_name: str | None) -> str | None:
    """The version of an installed module, or None for the user's own."""
    module = sys.modules.get(module_name or "")
    package = (module_name or "").partition(".")[0]
    if package in sys.stdlib_module_names and package != "__main__":
        return ""
    if package == "latentkit" or (getattr(module, "__file__", None) or "").startswith(_INSTALLED):
        return (
            None if package == "__main__" else str(getattr(sys.modules[package], "__version__", ""))
        )
    return None


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _read_names(code: CodeType) -> set[str]:
    """The outer names that `code` reads and does not change. A counter or a cache is no input."""
    read, changed = set(), set()
    for inner in _codes(code):
        steps = list(dis.get_instructions(inner))

        def start(step: dis.Instruction) -> Any:
            return step.positions and (step.positions.lineno, step.positions.col_offset)

        assigned = {start(s) for s in steps if s.opname in ("STORE_SUBSCR", "STORE_ATTR")}
        for step, following in zip(steps, steps[1:], strict=False):
            if step.opname in ("STORE_GLOBAL", "STORE_DEREF"):
                changed.add(step.argval)
            elif step.opname in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF"):
                read.add(step.argval)
                is_method = following.opname in ("LOAD_ATTR", "LOAD_METHOD")
                if start(step) in assigned or (is_method and following.argval in _CHANGERS):
                    changed.add(step.argval)
    return read - changed


def _of_function(function: FunctionType, seen: dict[int, Any]) -> Iterator[str | bytes]:
    codes = list(_codes(function.__code__))
    for code in codes:
        yield code.co_code
        constants = [one for one in code.co_consts if not isinstance(one, CodeType)]
        yield from _pieces([code.co_names, constants], seen)
    yield from _pieces([function.__defaults__, function.__kwdefaults__], seen)
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    attributes = sorted({name for code in codes for name in code.co_names})
    for name in sorted(_read_names(function.__code__)):
        try:
            value = cells[name].cell_contents if name in cells else function.__globals__[name]
        except (KeyError, ValueError):
            continue
        if isinstance(value, ModuleType) and _version(value.__name__) is None:
            value = {key: vars(value)[key] for key in attributes if key in vars(value)}
        yield from _pieces(value, seen)


def _pieces(value: Any, seen: dict[int, Any]) -> Iterator[str | bytes]:
    if isinstance(value, _PLAIN):
        yield repr(value)
        return
    if not isinstance(value, tuple | frozenset):
        if id(value) in seen:
            yield f"as {seen[id(value)][0]}"
            return
        # Holding the value keeps its id from being used again.
        seen[id(value)] = (len(seen), value)
    yield type(value).__name__
    if isinstance(value, ModuleType):
        yield f"{value.__name__} {_version(value.__name__)}"
    elif isinstance(value, FunctionType | type) and _version(value.__module__) is not None:
        yield f"{value.__module__}.{value.__qualname__} {_version(value.__module__)}"
        # A package's decorator may stand in front of the user's function.
        cells = getattr(value, "__closure__", None) if "<locals>" in value.__qualname__ else None
        yield from _pieces(inspect.getclosurevars(value).nonlocals if cells else None, seen)
    elif isinstance(value, FunctionType):
        yield from _of_function(value, seen)
        yield from _pieces(getattr(value, "__wrapped__", None), seen)
    elif isinstance(value, np.ndarray):
        yield f"{value.shape} {value.dtype}"
        yield from _pieces(value.tolist(), seen) if value.dtype.hasobject else [value.tobytes()]
    else:
        for part in _parts(value):
            yield from _pieces(part, seen)


def _parts(value: Any) -> list[Any]:
    """What makes up any other value."""
    if isinstance(value, list | tuple):
        return [len(value), *value]
    if isinstance(value, set | frozenset):
        return sorted(map(fingerprint, value))
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, pd.DataFrame | pd.Series):
        return [np.asarray(value), *map(list, value.axes)]
    if scipy.sparse.issparse(value):
        return [value.shape, *scipy.sparse.find(value)]
    if isinstance(value, type):
        members = vars(value).items()
        own = [m for m in members if isinstance(m[1], _OF_CLASSES) or not m[0].startswith("_")]
        return [value.__bases__, *own]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, property):
        return [value.fget]
    if hasattr(value, "__wrapped__"):
        return [value.__wrapped__]
    if inspect.isbuiltin(value) or isinstance(value, np.ufunc):
        return [value.__name__]
    if hasattr(value, "get_params"):
        fitted = sorted(item for item in vars(value).items() if item[0].endswith("_"))
        return [type(value), value.get_params(deep=False), fitted]
    is_own = _version(type(value).__module__) is None or type(value).__module__ in _RECORDS
    return [type(value), getattr(value, "__dict__", None) if is_own else None]
