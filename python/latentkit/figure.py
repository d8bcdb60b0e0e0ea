"""Figures that show in a notebook."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

__all__ = ["Figure"]

FORMATS = ("svg", "pdf", "png")
_STUDY_FIGURES = ("figure", "time", "agreement")


class Figure:
    """A figure. A notebook shows it, and `save` writes it."""

    def __init__(self, render: Callable[[str], bytes]) -> None:
        self._render = render

    @property
    def svg(self) -> str:
        """The text of an SVG file."""
        return self._render("svg").decode()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes SVG, PDF or PNG, as the name's ending says."""
        ending = Path(path).suffix.lower().removeprefix(".")
        if ending not in FORMATS:
            raise ValueError(f"path must end in .svg, .pdf or .png, and is {os.fspath(path)!r}")
        Path(path).write_bytes(self._render(ending))

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles the figure as its rendered files."""
        return Figure, ({ending: self._render(ending) for ending in FORMATS}.__getitem__,)

    def _repr_svg_(self) -> str:
        return self.svg

    def _repr_png_(self) -> bytes:
        return self._render("png")


def stored_figures(folder: Path) -> dict[str, Figure]:
    """Reads the figures of a study's `folder` into memory, so that they outlive it."""

    def read(path: Path) -> Figure:
        files = {ending: path.with_suffix(f".{ending}").read_bytes() for ending in FORMATS}
        return Figure(files.__getitem__)

    paths = (path for path in sorted(folder.glob("*.svg")) if path.stem in _STUDY_FIGURES)
    return {path.stem: read(path) for path in paths}
