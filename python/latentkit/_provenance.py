"""Collects what a study's Python parts consist of, for its folder and its report."""

import inspect
import platform
import sys
from contextlib import suppress
from pathlib import Path
from textwrap import dedent
from typing import Any

from ._fingerprint import definitions_and_modules, installed_version


class Provenance:
    """The user's code that `parts` reach, and the packages that it uses.

    `python/src/parts/mod.rs` reads the attributes by name.
    """

    def __init__(self, parts: list[Any]) -> None:
        definitions, modules = definitions_and_modules(parts)
        self.code = _listings(definitions)
        self.packages = {"Python": platform.python_version()}
        # NumPy draws the random numbers, whether or not the code names it.
        for package in {"numpy", *(module.partition(".")[0] for module in modules)}:
            version = getattr(sys.modules.get(package), "__version__", None)
            if version is not None and installed_version(package):
                self.packages[package] = str(version)
        self.scripts = _scripts(["__main__", *modules] if definitions else [])


def _listings(definitions: list[Any]) -> list[str]:
    """The source of each function or class, without those that lie within another."""
    texts = []
    for definition in definitions:
        try:
            texts.append(inspect.getsource(definition))
        except (OSError, TypeError, SyntaxError):
            texts.append(f"# Python has not kept the source of {definition.__qualname__}.\n")
    distinct = list(dict.fromkeys(texts))
    outermost = [text for text in distinct if sum(text in other for other in distinct) == 1]
    return [dedent(text) for text in outermost]


def _scripts(modules: list[str]) -> list[tuple[str, str]]:
    """The file of each of the user's own `modules`, after the path that imports it."""
    scripts = {}
    for name in modules:
        with suppress(AttributeError, KeyError, TypeError, ValueError):
            module = sys.modules[name]
            file = Path(module.__file__).resolve()  # type: ignore[arg-type]
            # The main module may be a launcher, such as that of a notebook's kernel.
            is_own = installed_version(getattr(module.__spec__, "name", name)) is None
            if is_own and file.suffix == ".py" and file.is_file():
                depth = name.count(".") + 1 + (file.name == "__init__.py")
                scripts["/".join(file.parts[-depth:])] = str(file)
    return list(scripts.items())
