//! Draws one panel: its axes, its title and its series.

use kuva::render::render::TextAnchor::{End, Middle};
use kuva::render::render_utils::wrap_text;

use super::axis::{Axis, Point};
use super::canvas::{Canvas, FOREGROUND, LABEL_SIZE, SMALL_SIZE, characters_within, text_width};
use super::content::{Mark, Panel, Series};
use crate::text::truncated;

// The margins around the plotting area, which hold the labels and the title.
pub(super) const LEFT_MARGIN: f64 = 62.0;
pub(super) const RIGHT_MARGIN: f64 = 14.0;
pub(super) const TOP_MARGIN: f64 = 26.0;
pub(super) const BOTTOM_MARGIN: f64 = 46.0;

pub(super) const TITLE_LINE_HEIGHT: f64 = 15.0;

/// An axis with its range, which maps data to positions along it.
struct Scale<'a> {
    axis: &'a Axis,
    low: f64,
    high: f64,
}

impl<'a> Scale<'a> {
    /// Pairs `axis` with the range that it chooses for the data `values`.
    fn new(axis: &'a Axis, values: impl Iterator<Item = f64>) -> Self {
        let (low, high) = axis.range(values);
        Self { axis, low, high }
    }

    /// Returns the position of `value` as a fraction of the axis, clamped to its ends.
    fn fraction(&self, value: f64) -> f64 {
        let Self { axis, low, high } = *self;
        let fraction = if axis.is_log() {
            (value.max(low) / low).ln() / (high / low).ln()
        } else {
            (value - low) / (high - low)
        };
        fraction.clamp(0.0, 1.0)
    }

    /// Returns whether `value` can be drawn on this axis and lies within its range.
    fn contains(&self, value: f64) -> bool {
        self.axis.can_show(value) && (self.low..=self.high).contains(&value)
    }
}

/// A panel, and the rectangle of the page that its data are drawn in.
pub(super) struct Plot<'a> {
    panel: &'a Panel,
    left: f64,
    top: f64,
    width: f64,
    height: f64,
    x: Scale<'a>,
    y: Scale<'a>,
}

/// Wraps the title of a panel whose plotting area has this `width`. The title may overhang it slightly.
pub(super) fn title_lines(panel: &Panel, width: f64) -> Vec<String> {
    wrap_text(&panel.title, characters_within(width + 2.0 * RIGHT_MARGIN, LABEL_SIZE))
}

impl<'a> Plot<'a> {
    /// Places `panel` in the rectangle with this top left corner and size, and fits the ranges of
    /// its axes to its data.
    pub(super) fn new(panel: &'a Panel, (left, top): Point, width: f64, height: f64) -> Self {
        let x = Scale::new(&panel.x, panel.x_values());
        let y = Scale::new(&panel.y, panel.y_values());
        Self { panel, left, top, width, height, x, y }
    }

    /// Converts data coordinates to page coordinates.
    fn to_page(&self, (x, y): Point) -> Point {
        (
            self.left + self.width * self.x.fraction(x),
            self.top + self.height * (1.0 - self.y.fraction(y)),
        )
    }

    /// Draws the grid, the axes with their labels, the title, the bands and then the series.
    pub(super) fn draw(&self, canvas: &mut Canvas) {
        let Self { panel, left, top, width, height, .. } = *self;
        let bottom = top + height;
        let centre = left + width / 2.0;
        let has_wrapped_tick = self.draw_x_ticks(canvas);
        self.draw_y_ticks(canvas);
        canvas.line(&[(left, top), (left, bottom), (left + width, bottom)], FOREGROUND, 0.9, None);
        for (lines_below, line) in title_lines(panel, width).iter().rev().enumerate() {
            let baseline = top - 8.0 - TITLE_LINE_HEIGHT * lines_below as f64;
            canvas.text(line, (centre, baseline), LABEL_SIZE, Middle);
        }
        let label_offset = if has_wrapped_tick { 43.0 } else { 35.0 };
        canvas.text(&panel.x.label, (centre, bottom + label_offset), LABEL_SIZE, Middle);
        let beside_axis = (left - 46.0, top + height / 2.0);
        canvas.rotated_text(&panel.y.label, beside_axis, LABEL_SIZE, Middle, Some(-90.0));

        // All bands are drawn first, so that none covers a line.
        for series in &panel.series {
            self.draw_band(canvas, series);
        }
        for series in &panel.series {
            let points = self.page_points(series);
            canvas.series(series, &points, &points);
        }
    }

    /// Draws the ticks of the horizontal axis, and returns whether any label was wrapped onto a second line.
    fn draw_x_ticks(&self, canvas: &mut Canvas) -> bool {
        let bottom = self.top + self.height;
        let ticks = self.panel.x.ticks(self.x.low, self.x.high);
        let labels = ticks.iter().filter(|(_, label)| !label.is_empty()).count();
        let label_width = (self.width / labels.max(1) as f64).max(40.0) + 4.0;
        let max_length = characters_within(label_width + 4.0, SMALL_SIZE);
        let mut has_wrapped = false;
        for (position, label) in ticks {
            let (x, _) = self.to_page((position, self.y.low));
            draw_tick(canvas, &label, [(x, self.top), (x, bottom)], (0.0, 1.0));
            let (first_line, second_line) = match label.find(['-', ' ']) {
                Some(index) if text_width(&label, SMALL_SIZE) > label_width => {
                    label.split_at(index + 1)
                }
                _ => (label.as_str(), ""),
            };
            for (line, offset) in [(first_line, 17.0), (second_line, 29.0)] {
                canvas.text(&truncated(line, max_length), (x, bottom + offset), SMALL_SIZE, Middle);
            }
            has_wrapped |= !second_line.is_empty();
        }
        has_wrapped
    }

    fn draw_y_ticks(&self, canvas: &mut Canvas) {
        for (position, mut label) in self.panel.y.ticks(self.y.low, self.y.high) {
            let (_, y) = self.to_page((self.x.low, position));
            draw_tick(canvas, &label, [(self.left + self.width, y), (self.left, y)], (-1.0, 0.0));
            // The layout widens the margin for fixed labels, but not for numbers.
            if self.panel.y.fixed_ticks.is_empty() {
                label = truncated(&label, characters_within(LEFT_MARGIN - 8.0, SMALL_SIZE));
            }
            canvas.text(&label, (self.left - 7.0, y + 4.0), SMALL_SIZE, End);
        }
    }

    /// Returns the page coordinates of the visible points of `series`, or of the two ends of a reference line.
    fn page_points(&self, series: &Series) -> Vec<Point> {
        let points = match (series.mark, series.points.first()) {
            (Mark::Horizontal, Some(&(_, y))) if self.panel.y.can_show(y) => {
                vec![(self.x.low, y), (self.x.high, y)]
            }
            (Mark::Vertical, Some(&(x, _))) if self.panel.x.can_show(x) => {
                vec![(x, self.y.low), (x, self.y.high)]
            }
            _ => {
                let is_visible = |&(x, y): &Point| self.x.contains(x) && self.y.contains(y);
                series.points.iter().copied().filter(is_visible).collect()
            }
        };
        points.into_iter().map(|point| self.to_page(point)).collect()
    }

    /// Draws the band of `series` as a shaded area. It becomes error bars if the series has only
    /// markers, or if only one point of the band is visible.
    fn draw_band(&self, canvas: &mut Canvas, series: &Series) {
        let mut bars = Vec::new();
        for &(x, low, high) in &series.band {
            if self.x.contains(x) && self.panel.y.can_show(high) && low.is_finite() {
                bars.push([self.to_page((x, high)), self.to_page((x, low))]);
            }
        }
        if series.mark == Mark::Markers || bars.len() < 2 {
            for bar in &bars {
                canvas.line(bar, series.colour(), 1.0, None);
            }
        } else {
            let upper_edge = bars.iter().map(|&[upper, _]| upper);
            let lower_edge = bars.iter().map(|&[_, lower]| lower);
            let outline: Vec<Point> = upper_edge.chain(lower_edge.rev()).collect();
            canvas.polygon(&outline, series.colour(), None, Some(0.18));
        }
    }
}

/// Draws a tick mark from the end of `grid_line` in the direction (dx, dy), and the grid line too
/// if the tick is labelled.
fn draw_tick(canvas: &mut Canvas, label: &str, grid_line: [Point; 2], (dx, dy): Point) {
    let (x, y) = grid_line[1];
    let length = if label.is_empty() { 2.0 } else { 4.5 };
    if !label.is_empty() {
        canvas.line(&grid_line, "#e6e6e6", 0.7, None);
    }
    canvas.line(&[(x, y), (x + length * dx, y + length * dy)], FOREGROUND, 0.7, None);
}
