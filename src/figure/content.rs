//! Describes what a figure shows, independently of its size and file format.

use latentkit_estimators::words::unknown_name;
use latentkit_estimators::{Error, Result, Settings};
use latentkit_studies::figure_options::{Colour, Colours, FigureOptions, Wording};
use serde::Serialize;

use super::axis::{Axis, Point};
use super::palette::COLOURS;

/// The options that apply to any figure, and not only to a study's.
const STYLE_OPTIONS: [&str; 11] = [
    "width",
    "aspect",
    "font_size",
    "columns",
    "title",
    "caption",
    "colours",
    "colors",
    "grayscale",
    "greyscale",
    "latex",
];

/// A grid of panels, with a title above it and a shared legend below.
#[derive(Clone, Default)]
pub struct Figure {
    pub(crate) title: String,
    /// Sentences under the legend, such as what the bands mean.
    pub(crate) notes: Vec<String>,
    /// The number of panels in a row that suits them, or 0 if any does. A narrow page gets fewer.
    pub(crate) columns: usize,
    /// Whether the panels are wide, low and stacked in one column, as suits time series.
    pub(crate) is_stacked: bool,
    /// The ratio of height to width that suits the panels, if one does.
    pub(crate) aspect: Option<f64>,
    pub(crate) panels: Vec<Panel>,
    /// Images to show in place of panels.
    pub(crate) images: Option<ImageGrid>,
    /// The user's choice of size, texts and colours. It overrides the fields above.
    pub(crate) options: FigureOptions,
}

impl Figure {
    pub(crate) fn new(title: impl Into<String>, panels: Vec<Panel>) -> Self {
        Self { title: title.into(), panels, ..Self::default() }
    }

    /// A copy of the figure with another `width`, `aspect`, `font_size`, `columns`, `title`,
    /// `caption`, `colours`, `grayscale` or `latex`, each as in a study file's `[figure]`.
    ///
    /// The `colours` are a list. A size or a colour that cannot be drawn is refused.
    pub fn with_style(&self, style: &Settings) -> Result<Self> {
        if let Some(name) = style.names().find(|name| !STYLE_OPTIONS.contains(name)) {
            return Err(Error::setting(name, unknown_name("option", name, &STYLE_OPTIONS)));
        }
        let options = self.options.updated(style)?;
        options.check_style()?;
        if let Some(Colours::ByName(_)) = options.colours {
            return Err(Error::setting("colours", "give a list, in the order of the legend"));
        }
        Ok(Self { options, ..self.clone() })
    }

    /// The text above the panels, which may be empty.
    pub(super) fn shown_title(&self) -> String {
        worded(self.options.title.as_ref(), self.title.clone())
    }

    /// The text under the legend, which may be empty. By default it is the notes, and then `addition`.
    pub(super) fn shown_caption(&self, addition: &str) -> String {
        worded(self.options.caption.as_ref(), format!("{} {addition}", self.notes.join(" ")))
    }

    /// Appends the sentence `note` if `applies` is true.
    pub(crate) fn note_if(mut self, applies: bool, note: impl Into<String>) -> Self {
        if applies {
            self.notes.push(note.into());
        }
        self
    }

    /// Appends the sentence `note`.
    pub(crate) fn note(self, note: impl Into<String>) -> Self {
        self.note_if(true, note)
    }

    /// Notes that only the first `limit` of `total` things, called `plural`, are shown, if there are more.
    pub(crate) fn note_limit(self, limit: usize, total: usize, plural: &str) -> Self {
        self.note_if(total > limit, format!("The first {limit} of {total} {plural} are shown."))
    }

    /// Notes that only every `stride`th row is drawn, unless all are.
    pub(crate) fn note_thinning(self, stride: usize) -> Self {
        self.note_if(stride > 1, format!("One row in {stride} is drawn."))
    }
}

/// Applies the user's `wording` to the `usual` text, and puts the result on one line.
fn worded(wording: Option<&Wording>, usual: String) -> String {
    let text = match wording {
        Some(Wording::Own(text)) => text,
        Some(Wording::Usual(false)) => "",
        Some(Wording::Usual(true)) | None => &usual,
    };
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Images of one size, which share a scale from black to white.
#[derive(Clone, Serialize)]
pub(crate) struct ImageGrid {
    /// The width of an image, in pixels.
    pub image_width: usize,
    /// Each row's label and images. An image lists its pixels row by row from the top.
    pub rows: Vec<(String, Vec<Vec<f64>>)>,
}

/// One pair of axes with its series.
#[derive(Clone)]
pub(crate) struct Panel {
    pub title: String,
    pub x: Axis,
    pub y: Axis,
    pub series: Vec<Series>,
    pub annotations: Vec<Annotation>,
}

/// A name that is written beside a point.
#[derive(Clone)]
pub(crate) struct Annotation {
    pub text: String,
    pub point: Point,
    /// The style of the series whose colour it has.
    pub style: usize,
}

impl Panel {
    pub(crate) fn new(title: impl Into<String>, x: Axis, y: Axis, series: Vec<Series>) -> Self {
        Self { title: title.into(), x, y, series, annotations: Vec::new() }
    }

    /// Returns the values that the horizontal axis has to cover.
    pub(super) fn x_values(&self) -> impl Iterator<Item = f64> {
        let series = self.series.iter().filter(|series| series.mark != Mark::Horizontal);
        series.flat_map(|series| &series.points).map(|&(x, _)| x)
    }

    /// Returns the values that the vertical axis has to cover: those of the points and the edges of
    /// the bands. On a log axis, a band's lower edge counts as at least a quarter of its upper
    /// edge.
    pub(crate) fn y_values(&self) -> impl Iterator<Item = f64> {
        let series = self.series.iter().filter(|series| series.mark != Mark::Vertical);
        let points = series.flat_map(|series| &series.points).map(|&(_, y)| y);
        let bands =
            self.series.iter().flat_map(|series| &series.band).flat_map(|&(_, low, high)| {
                // A band that approaches 0 would stretch a log axis without limit.
                [high, if self.y.is_log() { low.max(high / 4.0) } else { low }]
            });
        points.chain(bands).filter(|&y| self.y.can_show(y))
    }
}

/// How a series is drawn.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mark {
    /// A line with a marker on each point.
    LineAndMarkers,
    /// A line in the style's dash pattern.
    Line,
    /// A dotted line.
    Dotted,
    /// A thin solid line, for very many points.
    Trace,
    /// Markers without a line. A band is drawn as an error bar on each.
    Markers,
    /// Small translucent dots, for many points.
    Dots,
    /// A thin line between the first two points, another between the next two, and so on.
    Segments,
    /// A translucent polygon with an outline, whose corners are the points.
    Area,
    /// A dotted reference line across the panel, at the first point's y.
    Horizontal,
    /// A dotted reference line up the panel, at the first point's x.
    Vertical,
}

/// Points that are drawn in one way and share a legend entry.
#[derive(Clone)]
pub(crate) struct Series {
    /// The legend entry. A series with an empty label has none.
    pub label: String,
    /// The index of the colour, marker and dash pattern. A quantity should have the same one in every panel.
    pub style: usize,
    /// A colour that overrides the style's.
    pub colour: Option<Colour>,
    pub mark: Mark,
    /// Points that the axes cannot show (NaN, or not positive on a log axis) are left out.
    pub points: Vec<Point>,
    /// A shaded band, as (x, low, high).
    pub band: Vec<(f64, f64, f64)>,
}

impl Series {
    pub(crate) fn new(mark: Mark, style: usize, points: impl IntoIterator<Item = Point>) -> Self {
        let points = points.into_iter().collect();
        Self { label: String::new(), style, colour: None, mark, points, band: Vec::new() }
    }

    pub(crate) fn with_label(self, label: impl Into<String>) -> Self {
        Self { label: label.into(), ..self }
    }

    pub(crate) fn with_band(self, band: impl IntoIterator<Item = (f64, f64, f64)>) -> Self {
        Self { band: band.into_iter().collect(), ..self }
    }

    /// The colour that was set for this series, or else that of its style.
    pub(super) fn colour(&self) -> Colour {
        self.colour.unwrap_or(COLOURS[self.style % COLOURS.len()])
    }
}
