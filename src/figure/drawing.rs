//! The description of a figure that every renderer draws.
//!
//! Its lengths are in units of a twelfth of the font size, and its points in the coordinates of the data.

use serde::Serialize;

use super::annotations::{PlacedName, place};
use super::content::{Figure, ImageGrid, Mark, Series};
use super::layers::{Inks, Layer, ScaledPanel};
use super::layout::{Frame, Grid, arrange, preferred_columns};
use super::style::Pen;
use super::text::{FONT_SIZE, Label, TITLE_SCALE};

/// The default width in points, 6.25 inches, which fits the text of an A4 or a letter page.
const PAGE_WIDTH: f64 = 450.0;

/// The default width in points of a single column of panels.
const SINGLE_WIDTH: f64 = 300.0;

/// The default width in points of a panel with names beside its points.
const ANNOTATED_WIDTH: f64 = 380.0;

/// The width of the piece of line that stands for a curve in the legend, and that of a lone marker.
const LINE_SAMPLE: f64 = 27.0;
const MARKER_SAMPLE: f64 = 9.0;

/// The space between a sample and its label.
pub(super) const SAMPLE_SPACE: f64 = 5.0;

/// The space that text leaves free at each side of the page.
const TEXT_MARGIN: f64 = 4.0;

const COINCIDENCE_NOTE: &str = "Where curves coincide, the one behind is drawn thicker.";

#[derive(Serialize)]
pub(super) struct Drawing<'a> {
    pub width: f64,
    /// The size of a unit on paper, in points of 1/72 inch.
    pub unit: f64,
    pub title: Label,
    pub grid: Grid,
    pub panels: Vec<DrawnPanel>,
    pub images: Option<&'a ImageGrid>,
    pub legend: Vec<LegendEntry>,
    pub caption: Label,
}

#[derive(Serialize)]
pub(super) struct DrawnPanel {
    #[serde(flatten)]
    pub frame: Frame,
    pub layers: Vec<Layer>,
    pub names: Vec<PlacedName>,
}

#[derive(Serialize)]
pub(super) struct LegendEntry {
    pub label: Label,
    pub pen: Pen,
    /// The width of the sample that is drawn with the pen.
    pub sample_width: f64,
}

impl<'a> Drawing<'a> {
    pub(super) fn new(figure: &'a Figure) -> Self {
        let options = &figure.options;
        let mut unit = options.font_points() / FONT_SIZE;
        let usual_width = match &figure.images {
            Some(images) => PAGE_WIDTH.min(unit * images.page_width()),
            None if figure.panels.iter().any(|panel| !panel.annotations.is_empty()) => {
                ANNOTATED_WIDTH
            }
            None if preferred_columns(figure) == 1 && !figure.is_stacked => SINGLE_WIDTH,
            None => PAGE_WIDTH,
        };
        let mut within_count = options.clone();
        within_count.columns = options.columns.min(figure.panels.len());
        let points =
            options.width.map_or(usual_width.max(within_count.min_width()), |width| width.points);
        // Images have a fixed layout, which is scaled to the width.
        if let Some(images) = &figure.images {
            unit = points / images.page_width();
        }

        let scaled: Vec<ScaledPanel<'_>> = figure.panels.iter().map(ScaledPanel::new).collect();
        let (grid, frames) = arrange(figure, &scaled, points / unit);
        // Labels that leave no room for the data make the whole figure smaller, and are not cut off.
        let width = (points / unit).max(grid.margins() + grid.plot_width * grid.columns as f64);
        let inks = Inks::new(figure);
        let draw = |(scaled, frame): (&ScaledPanel<'_>, Frame)| DrawnPanel {
            frame,
            layers: scaled.layers(&inks),
            names: place(*scaled, grid.plot_width, grid.plot_height, &inks),
        };
        let has_coincidence = scaled.iter().flat_map(|panel| panel.depths()).any(|depth| depth > 0);
        let caption = figure.shown_caption(if has_coincidence { COINCIDENCE_NOTE } else { "" });
        let text_width = width - 2.0 * TEXT_MARGIN;
        Self {
            width,
            unit: points / width,
            title: Label::wrapped(&figure.shown_title(), text_width / TITLE_SCALE),
            panels: scaled.iter().zip(frames).map(draw).collect(),
            grid,
            images: figure.images.as_ref(),
            legend: legend(figure, &inks, text_width),
            caption: Label::wrapped(&caption, text_width),
        }
    }

    /// Every text that the figure shows, other than numbers.
    pub(super) fn texts(&self) -> Vec<&str> {
        let mut labels = vec![&self.title, &self.caption];
        labels.extend(self.legend.iter().map(|entry| &entry.label));
        for Frame { title, x, y } in self.panels.iter().map(|panel| &panel.frame) {
            labels.extend([title, &x.label, &y.label]);
            for axis in [x, y].into_iter().filter(|axis| axis.is_categorical) {
                labels.extend(axis.ticks.iter().map(|(_, label)| label));
            }
        }
        let mut texts: Vec<&str> = labels.into_iter().map(|label| label.text.as_str()).collect();
        texts.extend(
            self.panels.iter().flat_map(|panel| &panel.names).map(|name| name.text.as_str()),
        );
        texts
    }
}

/// Lists each distinct label once, wrapped to fit in `width` with its sample. Reference lines come last.
fn legend(figure: &Figure, inks: &Inks, width: f64) -> Vec<LegendEntry> {
    let mut labelled: Vec<&Series> = Vec::new();
    for series in figure.panels.iter().flat_map(|panel| &panel.series) {
        if !series.label.is_empty() && labelled.iter().all(|entry| entry.label != series.label) {
            labelled.push(series);
        }
    }
    labelled.sort_by_key(|series| {
        (matches!(series.mark, Mark::Horizontal | Mark::Vertical), series.style)
    });
    let entry = |series: &Series| {
        let pen = inks.pen(series);
        let sample_width =
            if pen.width > 0.0 && !pen.is_area { LINE_SAMPLE } else { MARKER_SAMPLE };
        let label = Label::wrapped(&series.label, width - sample_width - SAMPLE_SPACE);
        LegendEntry { label, pen, sample_width }
    };
    labelled.into_iter().map(entry).collect()
}
