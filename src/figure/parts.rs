//! What a figure shows.

use super::axis::Axis;
use super::pictures::Pictures;
use super::style::Style;

/// Panels in a grid, under a title and over a legend of the series' labels.
#[derive(Default)]
pub struct Figure {
    pub(crate) title: String,
    /// A line under the legend, such as what the bands mean.
    pub(crate) note: String,
    /// Panels in a row; 0 chooses.
    pub(crate) columns: usize,
    /// Whether the panels are wide and low, one under another.
    pub(crate) is_strips: bool,
    pub(crate) panels: Vec<Panel>,
    /// Images, in place of panels.
    pub(crate) pictures: Option<Pictures>,
}

#[derive(Default)]
pub(crate) struct Panel {
    pub title: String,
    pub x: Axis,
    pub y: Axis,
    pub series: Vec<Series>,
    /// Words placed beside points, as (x, y, text).
    pub labels: Vec<(f64, f64, String)>,
}

impl Panel {
    /// The values that the vertical axis has to cover.
    pub(crate) fn heights(&self) -> impl Iterator<Item = f64> {
        let placed = self.series.iter().filter(|series| series.mark != Mark::Vertical);
        let points = placed.flat_map(|series| &series.points).map(|point| point.1);
        let bands =
            self.series.iter().flat_map(|series| &series.band).flat_map(|&(_, low, high)| {
                // A band that reaches towards 0 would stretch a log axis without end.
                [high, if self.y.is_log() { low.max(high / 4.0) } else { low }]
            });
        points.chain(bands).filter(|&y| self.y.can_show(y))
    }
}

/// How a series is drawn.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Mark {
    /// A line with a marker on each point.
    #[default]
    LineAndMarkers,
    /// A smooth curve.
    Line,
    /// A dotted curve.
    Dotted,
    /// A thin line through very many points.
    Trace,
    /// Markers alone. A band is drawn as an error bar on each.
    Markers,
    /// Small translucent dots, for many points.
    Dots,
    /// A dotted line across the panel at the first point's y.
    Level,
    /// A dotted line up the panel at the first point's x.
    Vertical,
}

#[derive(Default)]
pub(crate) struct Series {
    /// Its entry in the legend; empty for none.
    pub label: String,
    /// Picks the colour, marker and dashes. The same thing should have the same number in every panel.
    pub style: usize,
    /// A colour in place of the style's.
    pub colour: Option<String>,
    pub mark: Mark,
    /// Points that the axes cannot show (NaN, or not positive on a log axis) are left out.
    pub points: Vec<(f64, f64)>,
    /// A shaded band, as (x, low, high).
    pub band: Vec<(f64, f64, f64)>,
}

impl Series {
    pub(super) fn colour(&self) -> &str {
        self.colour.as_deref().unwrap_or(Style(self.style).colour())
    }
}
