"""What tells one version of a user's function or estimator from another.

A fingerprint has two hashes. One is of the user's own code. The other is of the state: every value
that this code refers to, and the versions of the packages that it names. An object is taken apart
as pickle would do it, and one that cannot be is reported, since it may have changed.

A *part* is such a function or estimator, as a study uses it.
"""

import copyreg
import dis
import hashlib
import importlib
import inspect
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from types import BuiltinFunctionType, CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import numpy as np
import pandas as pd

_INSTALLATION_FOLDERS = (
    sysconfig.get_path("stdlib"),
    *site.getsitepackages(),
    site.getusersitepackages(),
)

# Their repr is their whole value. That need not hold for a subclass.
_SCALARS = (str, bytes, int, float, complex, bool, type(None), type(Ellipsis))

# The members of a class that the interpreter keeps for itself, or that only tell where it is defined.
_IGNORED_MEMBERS = {
    "__annotate_func__",
    "__annotations__",
    "__annotations_cache__",
    "__dataclass_fields__",
    "__dataclass_params__",
    "__dict__",
    "__doc__",
    "__firstlineno__",
    "__module__",
    "__orig_bases__",
    "__parameters__",
    "__slotnames__",
    "__weakref__",
    "_abc_impl",
}


@dataclass(frozen=True)
class Fingerprint:
    """The hashes of a part's code and of the values that it reads."""

    code: str
    state: str
    unhashable: str | None
    """The first value that `state` does not cover, if there is one."""


# For each state that a run left behind, such as a filled cache, the state that the run began with.
_STATE_BEFORE_RUN: dict[tuple[str, str], str] = {}


def present_fingerprint(part: Any) -> Fingerprint:
    """The hashes of `part` as it is now."""
    return _Hasher(part).fingerprint()


def fingerprint(part: Any) -> Fingerprint:
    """The fingerprint of `part`.

    If its state is one that an earlier run in this process left behind, such as a filled cache, the
    state hash is that from before the run. So a run's own side effects do not count as a change.
    """
    found = present_fingerprint(part)
    return replace(found, state=_STATE_BEFORE_RUN.get((found.code, found.state), found.state))


def note_end_of_run(part: Any, at_start: Fingerprint) -> None:
    """Records that a run took `part` from the state `at_start` to its present one."""
    at_end = present_fingerprint(part)
    _STATE_BEFORE_RUN[at_end.code, at_end.state] = at_start.state


def definitions_and_modules(parts: list[Any]) -> tuple[list[Any], list[str]]:
    """The user's own functions and classes that `parts` reach, and the names of all the modules."""
    definitions = []
    modules = set()
    for value in _Hasher(parts).objects():
        if isinstance(value, ModuleType):
            modules.add(value.__name__)
        elif isinstance(value, FunctionType | type):
            module = getattr(value, "__globals__", {}).get("__name__", value.__module__)
            modules.add(module or "__main__")
            if installed_version(module) is None:
                definitions.append(value)
    return definitions, sorted(modules)


def installed_version(module_name: str | None) -> str | None:
    """The version of an installed module, or None for the user's own.

    It is "" for the standard library, and a hash of the module's file if its package has no
    version.
    """
    package = (module_name or "").partition(".")[0]
    if package == "__main__":
        return None
    if package in sys.stdlib_module_names:
        return ""
    file = getattr(sys.modules.get(module_name or ""), "__file__", None) or ""
    if package != "latentkit" and not file.startswith(_INSTALLATION_FOLDERS):
        return None
    version = getattr(sys.modules.get(package), "__version__", None)
    return hashlib.sha256(Path(file).read_bytes()).hexdigest() if version is None else str(version)


def _code_objects(code: CodeType) -> Iterator[CodeType]:
    """Yields `code` and the code of every function or comprehension nested in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _code_objects(constant)


def _referenced_values(function: FunctionType) -> dict[str, Any]:
    """The globals, the enclosing variables and the imported modules that `function` names."""
    values = {}
    for code in _code_objects(function.__code__):
        for instruction in dis.get_instructions(code):
            name = instruction.argval
            if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME") and name in function.__globals__:
                values[name] = function.__globals__[name]
            elif instruction.opname == "IMPORT_NAME":
                for module in _importable(name, function.__globals__.get("__package__")):
                    values[f"import {module.__name__}"] = module
    return values | _closure_values(function)


def _importable(name: str, package: str | None) -> Iterator[ModuleType]:
    """The modules that an import of `name` may mean, absolute or within `package`."""
    for candidate in (name, f"{package}.{name}".rstrip(".") if package else ""):
        with suppress(ImportError, ValueError):
            yield importlib.import_module(candidate)


def _closure_values(function: FunctionType) -> dict[str, Any]:
    """The values of the enclosing variables that `function` uses."""
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        # A cell is empty until its variable is assigned.
        with suppress(ValueError):
            values[name] = cell.cell_contents
    return values


class _Hasher:
    """Hashes everything that can be reached from a part, in one depth-first walk."""

    def __init__(self, part: Any) -> None:
        self._state = hashlib.sha256()
        self._codes: set[str] = set()
        self._unhashable: str | None = None
        # By id, each object's number. Holding the object keeps its id from being used again.
        self._seen: dict[int, tuple[int, Any]] = {}
        self._variable: str | None = None
        # The names that the code walked so far uses, and the user's modules that they may be in.
        self._attributes: set[str] = set()
        self._modules: dict[str, ModuleType] = {}
        self._add(part)
        self._add_module_attributes()

    def fingerprint(self) -> Fingerprint:
        code = hashlib.sha256(" ".join(sorted(self._codes)).encode())
        return Fingerprint(code.hexdigest()[:16], self._state.hexdigest()[:16], self._unhashable)

    def objects(self) -> list[Any]:
        """Everything with an identity that was reached, in the order of the walk."""
        return [value for _, value in self._seen.values()]

    def _write(self, piece: str | bytes) -> None:
        """Adds `piece` to the state hash, after its length."""
        data = piece.encode(errors="backslashreplace") if isinstance(piece, str) else piece
        self._state.update(len(data).to_bytes(8))
        self._state.update(data)

    def _add_all(self, values: Iterable[Any]) -> None:
        """Adds each of `values`, and then a marker of their end."""
        for value in values:
            self._add(value)
        self._write("end")

    def _add_variables(self, variables: dict[str, Any]) -> None:
        """Adds the values in order of their names, which label any that cannot be hashed."""
        outer = self._variable
        for name in sorted(variables):
            self._variable = name
            self._add(variables[name])
        self._variable = outer

    def _add(self, value: Any) -> None:
        """Adds any value. One that cannot be taken apart is noted as unhashable."""
        kind = type(value)
        self._write(kind.__name__)
        try:
            if kind in _SCALARS:
                self._write(value if kind is bytes else repr(value))
            elif kind is tuple:
                self._add_all(value)
            elif kind is set or kind is frozenset:
                self._add_set(value)
            elif isinstance(value, np.dtype):
                self._write(repr(value))
            elif id(value) in self._seen:
                self._write(f"as {self._seen[id(value)][0]}")
            else:
                self._seen[id(value)] = (len(self._seen), value)
                self._add_object(value)
        except MemoryError:
            raise
        except Exception:
            place = f" in `{self._variable}`" if self._variable else ""
            self._unhashable = self._unhashable or f"a {kind.__module__}.{kind.__name__}{place}"

    def _add_set(self, items: Iterable[Any]) -> None:
        """Adds the sorted hashes of the items, since a set's order differs between processes."""
        hashers = [_Hasher(item) for item in items]
        for hasher in hashers:
            self._codes |= hasher._codes
            self._unhashable = self._unhashable or hasher._unhashable
        self._add_all(sorted(hasher._state.hexdigest() for hasher in hashers))

    def _add_object(self, value: Any) -> None:
        """Adds a value that has an identity and has not been seen yet, according to its type."""
        kind = type(value)
        if kind is list:
            self._add_all(value)
        elif kind is dict or kind is MappingProxyType:
            self._add_all(value.items())
        elif kind is np.ndarray or kind is np.memmap:
            self._write(f"{value.shape} {value.dtype}")
            self._add(value.tolist() if value.dtype.hasobject else value.tobytes())
        elif kind is pd.DataFrame:
            # How pandas groups the columns in memory is no part of the value.
            self._add_all([value.columns, value.index, value.attrs])
            self._add_all(column.array for _, column in value.items())
        elif isinstance(value, ModuleType):
            version = installed_version(value.__name__)
            self._write(f"{value.__name__} {version}")
            if version is None:
                self._modules[value.__name__] = value
        elif isinstance(value, FunctionType):
            self._add_function(value)
        elif isinstance(value, type):
            self._add_class(value)
        elif inspect.isgetsetdescriptor(value):
            self._write(value.__qualname__)
        elif isinstance(value, property):
            self._add_all([value.fget, value.fset])
        elif isinstance(value, staticmethod | classmethod):
            self._add(value.__func__)
        elif isinstance(value, cached_property):
            self._add(value.func)
        elif isinstance(value, BuiltinFunctionType):
            self._add_all([value.__qualname__, value.__self__])
        elif value is np.random.get_state.__self__:  # type: ignore[attr-defined]
            # SciPy's distributions hold NumPy's global generator, which every process seeds anew.
            # Code that draws from it does not repeat its rows, and the replay shows that.
            self._write("global")
        else:
            self._add_reduced(value)

    def _add_function(self, function: FunctionType) -> None:
        """Adds an installed function by its version, and the user's own by its code and values."""
        # A decorator copies `__module__` from the function that it wraps, and not the globals.
        version = installed_version(function.__globals__.get("__name__"))
        if version is not None:
            self._write(f"{function.__module__}.{function.__qualname__} {version}")
            # A package's decorator or factory may hold the user's function or values.
            if (
                installed_version(function.__module__) is None
                or "<locals>" in function.__qualname__
            ):
                self._add(getattr(function, "__wrapped__", None))
                self._add_variables(_closure_values(function))
            return
        for code in _code_objects(function.__code__):
            constants = tuple(value for value in code.co_consts if not isinstance(value, CodeType))
            text = _Hasher((code.co_code, code.co_exceptiontable, code.co_names, constants))
            self._codes.add(text._state.hexdigest())
            self._write(text._state.hexdigest())
            self._attributes.update(code.co_names)
        self._add_all([function.__defaults__, function.__kwdefaults__, vars(function)])
        self._add_variables(_referenced_values(function))

    def _add_class(self, cls: type) -> None:
        """Adds an installed class by its version, and the user's own by its bases and members."""
        version = installed_version(cls.__module__)
        if version is not None:
            self._write(f"{cls.__module__}.{cls.__qualname__} {version}")
            return
        self._add(cls.__bases__)
        members = vars(cls)
        self._add_all((name, members[name]) for name in sorted(members.keys() - _IGNORED_MEMBERS))

    def _add_reduced(self, value: Any) -> None:
        """Adds any other object as the values that pickle would rebuild it from."""
        reducer = copyreg.dispatch_table.get(type(value))
        reduced = reducer(value) if reducer else value.__reduce_ex__(4)
        if isinstance(reduced, str):
            # It is known by a name, as a ufunc or a cached function is.
            version = installed_version(getattr(value, "__module__", None))
            self._add_all([reduced, version, getattr(value, "__wrapped__", None)])
            return
        constructor, arguments, state, items, pairs = (*reduced, None, None, None)[:5]
        self._add_all([type(value), constructor, arguments, state])
        self._add_all(items or ())
        self._add_all(pairs or ())

    def _add_module_attributes(self) -> None:
        """Adds each attribute of the user's own modules whose name the hashed code mentions.

        It repeats until none is new, since an attribute may be a function that mentions more.
        """
        added: set[str] = set()
        while pending := {
            f"{name}.{attribute}": vars(module)[attribute]
            for name, module in self._modules.items()
            for attribute in self._attributes & vars(module).keys()
            if f"{name}.{attribute}" not in added and not attribute.startswith("__")
        }:
            added.update(pending)
            self._add_variables(pending)
