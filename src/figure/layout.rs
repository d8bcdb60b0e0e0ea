//! Fits a grid of panels to the width of the page: the number of columns, the margins and the labels.
//!
//! Every panel has the same plotting area. A panel leaves out the labels that its neighbour on the
//! left or below already has, so that narrow figures keep most of their width for the data.

use serde::Serialize;

use super::axis::{Axis, Scale};
use super::content::Figure;
use super::layers::ScaledPanel;
use super::text::{FONT_SIZE, LINE_HEIGHT, Label, longest_word_width};
use super::ticks::Ruler;
use crate::text::truncated;

/// The space from an axis to the labels of its ticks, and from those to the axis's own label.
pub(super) const TICK_SPACE: f64 = 7.0;
pub(super) const LABEL_SPACE: f64 = 4.0;

/// The space between panels, which also holds the overhang of a last tick's label.
const PANEL_SPACE: f64 = 15.0;

/// Columns are dropped, unless the user chose them, until a plotting area is this wide.
const COMFORTABLE_WIDTH: f64 = 100.0;

/// No plotting area is narrower or lower than this.
const MIN_SIDE: f64 = 45.0;

/// The width that each category on a horizontal axis should have.
const CATEGORY_WIDTH: f64 = 24.0;

/// The names of categories are turned by this many degrees if they do not fit side by side.
pub(super) const SLANT: f64 = 45.0;

/// A turned name keeps at most this many characters.
const MAX_SLANTED_CHARACTERS: usize = 40;

/// An axis with its range, and the labels that are shown.
#[derive(Serialize)]
pub(super) struct DrawnAxis {
    pub scale: Scale,
    /// Its lines are empty if a neighbour shows it.
    pub label: Label,
    /// Each tick's value and label. A minor tick has an empty one.
    pub ticks: Vec<(f64, Label)>,
    /// Whether the labels of the ticks are shown, and not left to a neighbour.
    pub shows_ticks: bool,
    /// Whether the ticks are particular values or categories, which another renderer must keep.
    pub has_fixed_ticks: bool,
    pub is_categorical: bool,
    /// Whether the labels of the ticks are turned by [`SLANT`].
    pub is_slanted: bool,
    /// The space that the labels of the ticks take, away from the axis.
    pub tick_depth: f64,
}

impl DrawnAxis {
    fn new(axis: &Axis, ruler: Ruler) -> Self {
        let mut ticks = ruler.ticks(axis);
        let mut is_slanted = false;
        let mut room = f64::INFINITY;
        if axis.is_categorical && !ruler.is_vertical {
            room = ruler.length * (ruler.scale.fraction(1.0) - ruler.scale.fraction(0.0)).min(1.0)
                - 3.0;
            is_slanted = ticks.iter().any(|(_, name)| longest_word_width(name) > room);
        }
        if is_slanted {
            room = f64::INFINITY;
            ticks.iter_mut().for_each(|(_, name)| *name = truncated(name, MAX_SLANTED_CHARACTERS));
        }
        let ticks: Vec<_> =
            ticks.iter().map(|(value, text)| (*value, Label::wrapped(text, room))).collect();
        let depth = |(_, label): &(f64, Label)| match (ruler.is_vertical, is_slanted) {
            (true, _) => label.width(),
            (false, true) => (label.width() + FONT_SIZE) * SLANT.to_radians().sin(),
            (false, false) => label.height() - 3.0,
        };
        Self {
            scale: ruler.scale,
            label: Label::wrapped(&axis.label, ruler.length + 2.0 * PANEL_SPACE),
            tick_depth: ticks.iter().map(depth).fold(0.0, f64::max),
            ticks,
            shows_ticks: true,
            has_fixed_ticks: !axis.fixed_ticks.is_empty(),
            is_categorical: axis.is_categorical,
            is_slanted,
        }
    }

    /// The space that the ticks and all labels take, away from the axis.
    fn depth(&self) -> f64 {
        let label =
            if self.label.lines.is_empty() { 0.0 } else { LABEL_SPACE + self.label.height() };
        TICK_SPACE + self.tick_depth + label
    }

    fn has_ticks_of(&self, other: &Self) -> bool {
        let names = |axis: &Self| {
            axis.ticks.iter().map(|(_, label)| label.text.clone()).collect::<Vec<_>>()
        };
        self.scale == other.scale && names(self) == names(other)
    }

    /// How far the slanted labels of a horizontal axis of this `length` reach to the left of it.
    fn overhang(&self, length: f64) -> f64 {
        let reach = |(value, label): &(f64, Label)| {
            label.width() * SLANT.to_radians().cos() + LABEL_SPACE
                - length * self.scale.fraction(*value)
        };
        self.ticks.iter().filter(|_| self.is_slanted).map(reach).fold(0.0, f64::max)
    }
}

/// The title and the axes of one panel.
#[derive(Serialize)]
pub(super) struct Frame {
    pub title: Label,
    pub x: DrawnAxis,
    pub y: DrawnAxis,
}

/// The size of the plotting areas, and the spaces around them.
#[derive(Serialize)]
pub(super) struct Grid {
    pub columns: usize,
    pub plot_width: f64,
    pub plot_height: f64,
    /// The space to the left of the first column, between columns, and to the right of the last.
    pub left: f64,
    pub between: f64,
    pub right: f64,
    /// For each row, the space above its plotting areas and the space below them.
    pub rows: Vec<(f64, f64)>,
}

impl Grid {
    /// The width that is not plotting area.
    pub(super) fn margins(&self) -> f64 {
        self.left + self.between * (self.columns - 1) as f64 + self.right
    }
}

/// The number of columns that the user chose for `figure`, or else the one that suits it on a wide page.
pub(super) fn preferred_columns(figure: &Figure) -> usize {
    let count = figure.panels.len().max(1);
    match (figure.options.columns, figure.columns) {
        (0, _) if figure.is_stacked => 1,
        (0, 0) if count == 4 => 2,
        (0, 0) => count.min(3),
        (0, columns) | (columns, _) => columns.min(count),
    }
}

/// Arranges the `panels` of `figure` on a page of this `width`, in as many of the preferred columns
/// as leave each panel a comfortable width. A few panels do not leave a hole in their last row.
pub(super) fn arrange(
    figure: &Figure,
    panels: &[ScaledPanel<'_>],
    width: f64,
) -> (Grid, Vec<Frame>) {
    let preferred = preferred_columns(figure);
    let categories = figure.panels.iter().filter(|panel| panel.x.is_categorical);
    let needed = categories
        .map(|panel| CATEGORY_WIDTH * panel.x.fixed_ticks.len() as f64)
        .fold(COMFORTABLE_WIDTH, f64::max);
    let leaves_no_hole =
        |&columns: &usize| panels.len().is_multiple_of(columns) || panels.len() > 4;
    let fewer = (2..preferred).rev().filter(leaves_no_hole);
    let mut candidates = [preferred]
        .into_iter()
        .chain(fewer)
        .map(|columns| in_columns(figure, panels, width, columns));
    candidates
        .find(|(grid, _)| figure.options.columns > 0 || grid.plot_width >= needed)
        .unwrap_or_else(|| in_columns(figure, panels, width, 1))
}

/// Arranges the `panels` in this many `columns`.
///
/// The margins depend on the labels, and the labels on the size that the margins leave. So the
/// margins start from a guess and only grow, and three rounds settle them.
fn in_columns(
    figure: &Figure,
    panels: &[ScaledPanel<'_>],
    width: f64,
    columns: usize,
) -> (Grid, Vec<Frame>) {
    let usual_aspect = match (columns, panels.len()) {
        _ if figure.is_stacked => 0.11,
        (1, 1) => 0.68,
        (1, _) => 0.5,
        (2, _) => 0.72,
        _ => 0.88,
    };
    let aspect = figure.options.aspect.or(figure.aspect).unwrap_or(usual_aspect);
    let categories =
        panels.iter().map(|scaled| scaled.panel.y.fixed_ticks.len()).max().unwrap_or(0);
    let least_height = MIN_SIDE.max(LINE_HEIGHT * categories as f64);
    let mut grid = Grid {
        columns,
        plot_width: 0.0,
        plot_height: 0.0,
        left: PANEL_SPACE,
        between: PANEL_SPACE,
        right: TICK_SPACE,
        rows: Vec::new(),
    };
    let mut frames = Vec::new();
    for is_last_round in [false, false, true] {
        grid.plot_width = ((width - grid.margins()) / columns as f64).max(MIN_SIDE);
        grid.plot_height = (aspect * grid.plot_width).max(least_height);
        frames = frame_panels(panels, &grid);
        if !is_last_round {
            widen_margins(&mut grid, &frames);
        }
    }
    for row in frames.chunks(columns) {
        let above = row.iter().map(|frame| frame.title.height()).fold(0.0, f64::max);
        let below = row.iter().map(|frame| frame.x.depth()).fold(0.0, f64::max);
        grid.rows.push((above + FONT_SIZE / 2.0 + 1.0, below + 2.0));
    }
    (grid, frames)
}

/// Labels each panel for the plotting area of `grid`, leaving out what a neighbour shows.
fn frame_panels(panels: &[ScaledPanel<'_>], grid: &Grid) -> Vec<Frame> {
    let mut frames: Vec<Frame> = Vec::new();
    for (index, &ScaledPanel { panel, x, y }) in panels.iter().enumerate() {
        let mut x = DrawnAxis::new(
            &panel.x,
            Ruler { scale: x, length: grid.plot_width, is_vertical: false },
        );
        let mut y = DrawnAxis::new(
            &panel.y,
            Ruler { scale: y, length: grid.plot_height, is_vertical: true },
        );
        if panels
            .get(index + grid.columns)
            .is_some_and(|below| below.panel.x.label == panel.x.label)
        {
            x.label.lines.clear();
        }
        let left = frames.last().filter(|_| !index.is_multiple_of(grid.columns));
        if let Some(left) = left.filter(|left| left.y.label.text == y.label.text) {
            y.label.lines.clear();
            if y.has_ticks_of(&left.y) {
                y.shows_ticks = false;
                y.tick_depth = 0.0;
            }
        }
        let title = Label::wrapped(&panel.title, grid.plot_width + TICK_SPACE);
        frames.push(Frame { title, x, y });
    }
    frames
}

/// Widens the margins of `grid` until they hold the labels of the `frames`.
fn widen_margins(grid: &mut Grid, frames: &[Frame]) {
    for (index, Frame { x, y, .. }) in frames.iter().enumerate() {
        // How far the label of a tick reaches beyond the left end of the axis, and beyond the right.
        let mut reach = [0.0_f64; 2];
        for (value, label) in x.ticks.iter().filter(|_| !x.is_slanted) {
            let position = grid.plot_width * x.scale.fraction(*value);
            let half = label.width() / 2.0;
            reach[0] = reach[0].max(half - position);
            reach[1] = reach[1].max(half + position - grid.plot_width);
        }
        grid.right = grid.right.max(reach[1] + 1.0);
        if index.is_multiple_of(grid.columns) {
            grid.left = grid.left.max(y.depth() + 1.0).max(x.overhang(grid.plot_width));
        } else {
            let beside_ticks = reach[0] + reach[1] + LABEL_SPACE;
            grid.between = grid.between.max(y.depth() + PANEL_SPACE - TICK_SPACE).max(beside_ticks);
        }
    }
}
