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
    """A figure of a fit, a choice of rank or a study.

    You get one from `Estimator.figures`, `RankChoice.figure` or `Results.draw`. A notebook displays
    it directly. Use `save` to write it to a file, or `plot` to draw it with Matplotlib.

    After pickling, a figure can no longer be restyled or saved as a `.tex` file.
    """

    def __init__(self, figure: "_native.Figure | _Rendered") -> None:
        self._figure = figure

    @property
    def svg(self) -> str:
        """The figure as SVG text."""
        return self._figure.render("svg").decode()

    def styled(self, **style: Any) -> "Figure":
        """Return a copy of the figure in another style.

        The keywords have the same meaning as in the `[figure]` table of a study file.

        Parameters
        ----------
        width : str, optional
            The width of the whole figure in `in`, `cm`, `mm` or `pt`, such as "3.3in".
        aspect : float, optional
            The height of a panel divided by its width.
        font_size : float, optional
            The size of the text in points.
        columns : int, optional
            The number of panels in a row.
        title, caption : str or bool, optional
            Your own text, or False to omit it.
        colours : list of str, optional
            CSS colours, such as "navy" or "#0072b2", in the order of the legend.
        grayscale : bool, optional
            Whether to use shades of grey instead of colours.
        latex : dict, optional
            Maps a label, as it is displayed, to the LaTeX that replaces it in a `.tex` file.

        Returns
        -------
        Figure
            The restyled copy.
        """
        return Figure(self._changeable().with_style(options_as_json(style)))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the figure to a file.

        Parameters
        ----------
        path : str or path-like
            The file to write. Its extension sets the format: `.svg`, `.pdf`, `.png` or `.tex`. A
            `.tex` file is pgfplots source, and a CSV file with its points is written beside it.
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
                f"path must end in .svg, .pdf, .png or .tex, but it is {os.fspath(path)!r}"
            )

    def plot(self, ax: Any = None) -> Any:
        """Draw the figure with Matplotlib, which must be installed.

        Parameters
        ----------
        ax : Axes or sequence of Axes, optional
            One Matplotlib `Axes` for each panel. The legend goes on the first. By default a new
            figure is created, with this figure's size, title, legend and caption.

        Returns
        -------
        Axes or ndarray of Axes
            The axes that were drawn on. The result is an array if there are several panels.
        """
        try:
            from ._matplotlib import draw
        except ImportError as error:
            raise ImportError(
                "`plot` needs Matplotlib; install it with `pip install matplotlib`"
            ) from error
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
