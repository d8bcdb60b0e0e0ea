"""Figures that show in a notebook."""

import os
from collections.abc import Callable
from pathlib import Path

__all__ = ["Figure"]

FORMATS = ("svg", "pdf", "png")
_DRAWN = ("figure", "time", "agreement")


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

    def _repr_svg_(self) -> str:
        return self.svg

    def _repr_png_(self) -> bytes:
        return self._render("png")


def stored_figures(folder: Path) -> dict[str, Figure]:
    """The figures in `folder` by name. They outlive it."""

    def read(path: Path) -> Figure:
        files = {ending: path.with_suffix(f".{ending}").read_bytes() for ending in FORMATS}
        return Figure(files.__getitem__)

    drawn = (path for path in sorted(folder.glob("*.svg")) if path.stem in _DRAWN)
    return {path.stem: read(path) for path in drawn}
