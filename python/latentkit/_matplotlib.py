"""Draws a figure's description with Matplotlib.

The description is the `Drawing` of `src/figure/drawing.rs`, which the SVG and pgfplots renderers
draw too. Its lengths are in units of a twelfth of the font size, and `unit` is that in points.
"""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

Description = dict[str, Any]

_POINTS_PER_INCH = 72

# These are in the description's units.
_FONT_SIZE = 12
_LINE_HEIGHT = 14.5
_LEGEND_ENTRY_WIDTH = 130

# The angle of the names of categories that do not fit side by side, in degrees.
_SLANT = 45

# For each shape, Matplotlib's marker and the ratio of its size to the shape's radius.
_MARKERS = {
    "circle": ("o", 2.0),
    "square": ("s", 1.4),
    "diamond": ("D", 1.4),
    "triangle-up": ("^", 1.6),
    "triangle-down": ("v", 1.6),
}


def draw(drawing: Description, given: Any) -> Any:
    """Draws on the `given` axes or in a new figure, and returns one `Axes` or an array of them."""
    if drawing["images"]:
        raise ValueError("a figure of images cannot be drawn with Matplotlib; use `save` instead")
    if not drawing["panels"]:
        raise ValueError("the figure is empty, because no fit has a value to draw")
    axes = _draw_whole(drawing) if given is None else _draw_onto(drawing, given)
    return axes[0] if len(axes) == 1 else np.array(axes, dtype=object)


def _draw_onto(drawing: Description, given: Any) -> list[Axes]:
    """Draws the panels on the user's axes, whose size, fonts and ticks stay Matplotlib's."""
    axes = list(np.ravel(np.array(given, dtype=object)))
    if not all(isinstance(ax, Axes) for ax in axes):
        raise TypeError(f"ax must be a Matplotlib Axes or a sequence of them, but it is {given!r}")
    count = len(drawing["panels"])
    if len(axes) != count:
        raise ValueError(f"ax must have {count} axes, one for each panel, but it has {len(axes)}")
    for ax, panel in zip(axes, drawing["panels"], strict=True):
        _draw_panel(ax, panel, drawing["unit"])
        ax.set_title(_plain(panel["title"]["text"]))
        ax.set_xlabel(_plain(panel["x"]["label"]["text"]))
        ax.set_ylabel(_plain(panel["y"]["label"]["text"]))
    if drawing["legend"]:
        _add_legend(axes[0], drawing)
    return axes


def _draw_whole(drawing: Description) -> list[Axes]:
    """Draws everything in a new figure, of the description's width, font size and ticks."""
    unit = drawing["unit"]
    grid = drawing["grid"]
    legend = drawing["legend"]
    legend_columns = max(1, int(drawing["width"] // _LEGEND_ENTRY_WIDTH))
    legend_rows = -(-len(legend) // legend_columns)
    caption_height = _LINE_HEIGHT * len(drawing["caption"]["lines"])
    height = sum(above + grid["plot_height"] + below for above, below in grid["rows"])
    height += _LINE_HEIGHT * (len(drawing["title"]["lines"]) + legend_rows + 2) + caption_height
    inches = (drawing["width"] * unit / _POINTS_PER_INCH, height * unit / _POINTS_PER_INCH)

    size = _FONT_SIZE * unit
    figure = plt.figure(figsize=inches, layout="constrained")
    axes = []
    for number, panel in enumerate(drawing["panels"], start=1):
        ax = figure.add_subplot(len(grid["rows"]), grid["columns"], number)
        _draw_panel(ax, panel, unit)
        ax.set_title(_lines(panel["title"]), fontsize=size)
        for axis, described in ((ax.xaxis, panel["x"]), (ax.yaxis, panel["y"])):
            _set_ticks(axis, described)
            axis.set_label_text(_lines(described["label"]), fontsize=size)
        ax.tick_params(labelsize=size, labelleft=panel["y"]["shows_ticks"])
        ax.spines[["top", "right"]].set_visible(False)
        ax.grid(color="0.9", linewidth=0.7 * unit)
        ax.set_axisbelow(True)
        axes.append(ax)

    if drawing["title"]["lines"]:
        figure.suptitle(_lines(drawing["title"]), fontsize=size + 1)
    # The layout leaves the bottom of the page to the legend and the caption.
    bottom = caption_height + _LINE_HEIGHT * (legend_rows + 1) * bool(legend)
    figure.set_layout_engine("constrained", rect=(0, bottom / height, 1, 1 - bottom / height))
    if legend:
        place = {"loc": "lower center", "bbox_to_anchor": (0.5, caption_height / height)}
        _add_legend(figure, drawing, ncols=legend_columns, fontsize=size, frameon=False, **place)
    if caption_height:
        figure.text(0.5, 0.005, _lines(drawing["caption"]), ha="center", va="bottom", size=size)
    return axes


def _draw_panel(ax: Axes, panel: Description, unit: float) -> None:
    """Draws the layers and the names of points, and sets the scales and any fixed ticks."""
    for layer in panel["layers"]:
        # A gap is null, which becomes NaN.
        x, y = np.array(layer["points"], dtype=float).T
        # The underscore keeps a layer out of any legend that the user adds.
        label = f"_{layer['name']}"
        if layer["pen"]["is_area"]:
            ax.fill(x, y, label=label, **_area_style(layer["pen"], unit))
        else:
            ax.plot(x, y, label=label, **_line_style(layer["pen"], unit))
    for name in panel["names"]:
        ax.annotate(
            _plain(name["text"]),
            name["point"],
            xytext=(unit * name["offset"][0], unit * name["offset"][1]),
            textcoords="offset points",
            ha="center",
            va="center",
            color=name["colour"],
            fontsize=_FONT_SIZE * unit,
        )
    for letter, axis in (("x", ax.xaxis), ("y", ax.yaxis)):
        scale = panel[letter]["scale"]
        ax.set(**{f"{letter}scale": "log" if scale["is_log"] else "linear"})
        if panel[letter]["has_fixed_ticks"]:
            _set_ticks(axis, panel[letter])
        ax.set(**{f"{letter}lim": (scale["low"], scale["high"])})


def _set_ticks(axis: Any, described: Description) -> None:
    """Gives `axis` the description's ticks. Those without a label are minor."""
    major = [(value, label) for value, label in described["ticks"] if label["text"]]
    minor = [value for value, label in described["ticks"] if not label["text"]]
    slant = {"rotation": _SLANT, "ha": "right", "rotation_mode": "anchor"}
    labels = [_lines(label) for _, label in major]
    axis.set_ticks(
        [value for value, _ in major], labels, **slant if described["is_slanted"] else {}
    )
    axis.set_ticks(minor, [""] * len(minor), minor=True)


def _add_legend(owner: Any, drawing: Description, **options: Any) -> None:
    """Adds the legend to `owner`, which is an `Axes` or a figure."""
    unit = drawing["unit"]
    handles = [
        Patch(**_area_style(pen, unit))
        if pen["is_area"]
        else Line2D([], [], **_line_style(pen, unit))
        for pen in (entry["pen"] for entry in drawing["legend"])
    ]
    # The labels are set afterwards, since Matplotlib drops one that starts with an underscore.
    legend = owner.legend(handles, ["label"] * len(handles), **options)
    for text, entry in zip(legend.get_texts(), drawing["legend"], strict=True):
        text.set_text(_lines(entry["label"]))


def _line_style(pen: Description, unit: float) -> dict[str, Any]:
    """Matplotlib's properties for the line and the markers of `pen`."""
    width = pen["width"]
    style = {"color": pen["colour"], "alpha": pen["opacity"], "linewidth": width * unit}
    style["linestyle"] = "solid" if width else "none"
    if pen["dashes"]:
        # Matplotlib measures dashes in line widths.
        style["linestyle"] = (0, tuple(length / width for length in pen["dashes"]))
    if marker := pen["marker"]:
        style["marker"], ratio = _MARKERS[marker["shape"]]
        style["markersize"] = ratio * marker["radius"] * unit
        style["markerfacecolor"] = pen["colour"] if marker["is_filled"] else "white"
        style["markeredgewidth"] = unit if pen["opacity"] == 1 else 0
    return style


def _area_style(pen: Description, unit: float) -> dict[str, Any]:
    """Matplotlib's properties for the fill and the outline of `pen`."""
    return {
        "facecolor": to_rgba(pen["colour"], pen["opacity"]),
        "edgecolor": pen["colour"],
        "linewidth": pen["width"] * unit,
    }


def _plain(text: str) -> str:
    """Escapes the dollar signs that Matplotlib would take for mathematics."""
    return text.replace("$", r"\$")


def _lines(label: Description) -> str:
    return _plain("\n".join(label["lines"]))
