"""Figures that show in a notebook, and draw onto Matplotlib's axes."""

import json
import os
from pathlib import Path
from typing import Any

from . import _checks, _native

__all__ = ["Figure"]

FORMATS = ("svg", "pdf", "png")

# The name under which the library renders what Matplotlib draws.
_DESCRIPTION = "json"


def options_as_json(options: dict[str, Any]) -> str:
    """The keys of a study file's `[figure]`, as the library takes them."""
    return json.dumps({key: _checks.json_compatible(key, value) for key, value in options.items()})


class _Rendered:
    """A figure after pickling, which has its files and can no longer be changed."""

    def __init__(self, figure: "_native.Figure | _Rendered") -> None:
        self._files = {ending: figure.render(ending) for ending in (*FORMATS, _DESCRIPTION)}

    def render(self, format: str) -> bytes:
        return self._files[format]


class Figure:
    """A figure. A notebook shows it, `save` writes it, and `plot` draws it with Matplotlib."""

    def __init__(self, figure: "_native.Figure | _Rendered") -> None:
        self._figure = figure

    @property
    def svg(self) -> str:
        """The text of an SVG file."""
        return self._figure.render("svg").decode()

    def styled(self, **style: Any) -> "Figure":
        """A copy in another style.

        The keywords are `width`, `aspect`, `font_size`, `columns`, `title`, `caption`, `colours`
        (a list), `grayscale` and `latex`, each as in a study file's `[figure]`.
        """
        return Figure(self._changeable().with_style(options_as_json(style)))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes SVG, PDF, PNG or pgfplots source, as the name's ending says.

        A `.tex` file reads its points from a CSV file, which is written beside it.
        """
        file = Path(path)
        ending = file.suffix.lower().removeprefix(".")
        if ending == "tex":
            source, points_name, points = self._changeable().pgfplots(file.stem)
            file.with_name(points_name).write_bytes(points.encode())
            file.write_bytes(source.encode())
        elif ending in FORMATS:
            file.write_bytes(self._figure.render(ending))
        else:
            raise ValueError(
                f"path must end in .svg, .pdf, .png or .tex, and is {os.fspath(path)!r}"
            )

    def plot(self, ax: Any = None) -> Any:
        """Draws the figure with Matplotlib, and returns its `Axes`, or an array of them.

        `ax` is an `Axes` for each panel, and the first gets the legend. Without it, the figure is
        a new one of its own size, with its title, legend and caption.
        """
        try:
            from ._matplotlib import draw
        except ImportError as error:
            raise ImportError("`plot` needs Matplotlib: pip install matplotlib") from error
        return draw(json.loads(self._figure.render(_DESCRIPTION)), ax)

    def _changeable(self) -> _native.Figure:
        if isinstance(self._figure, _Rendered):
            raise ValueError("a figure that was pickled cannot be styled or saved as .tex")
        return self._figure

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles the figure as its rendered files."""
        return Figure, (_Rendered(self._figure),)

    def _repr_svg_(self) -> str:
        return self.svg

    def _repr_png_(self) -> bytes:
        return self._figure.render("png")
