//! Draws text, lines and markers in page coordinates, where y grows downwards.

use kuva::render::render::{PathData, Primitive, Scene, TextAnchor};

use super::axis::Point;
use super::content::{Mark, Series};
use super::style::Style;

/// The font size of axis labels, panel titles and the legend.
pub(super) const LABEL_SIZE: u32 = 12;

/// The font size of tick labels and notes.
pub(super) const SMALL_SIZE: u32 = 11;

pub(super) const FOREGROUND: &str = "#222222";
pub(super) const BACKGROUND: &str = "#ffffff";

/// The mean width of a character of DejaVu Sans, per unit of font size, rounded up.
const CHARACTER_WIDTH: f64 = 0.58;

/// Estimates the width of `text` from its number of characters.
pub(super) fn text_width(text: &str, size: u32) -> f64 {
    text.chars().count() as f64 * CHARACTER_WIDTH * f64::from(size)
}

/// Estimates how many characters fit into `width`.
pub(super) fn characters_within(width: f64, size: u32) -> usize {
    (width / text_width("x", size)) as usize
}

pub(super) struct Canvas {
    pub scene: Scene,
}

impl Canvas {
    /// Draws horizontal text with its baseline at `position`. `anchor` says whether it starts, is
    /// centred or ends there.
    pub(super) fn text(&mut self, text: &str, position: Point, size: u32, anchor: TextAnchor) {
        self.rotated_text(text, position, size, anchor, None);
    }

    /// Draws text that is rotated clockwise about its anchor, by `rotate` degrees.
    pub(super) fn rotated_text(
        &mut self,
        text: &str,
        (x, y): Point,
        size: u32,
        anchor: TextAnchor,
        rotate: Option<f64>,
    ) {
        // XML forbids control characters, and kuva reads $…$ as mathematics.
        let is_forbidden = |c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}');
        let content = text.replace(is_forbidden, " ").replace('$', "\\$");
        let color = Some(FOREGROUND.into());
        if !content.is_empty() {
            self.scene.add(Primitive::Text {
                x,
                y,
                content,
                size,
                anchor,
                rotate,
                bold: false,
                color,
            });
        }
    }

    /// Draws a polyline through `points`. It is solid unless `dashes` gives an SVG dash pattern.
    pub(super) fn line(
        &mut self,
        points: &[Point],
        colour: &str,
        width: f64,
        dashes: Option<&str>,
    ) {
        if points.len() > 1 {
            self.scene.add(Primitive::PolyLine {
                points: points.to_vec(),
                stroke: colour.into(),
                stroke_width: width,
                stroke_dasharray: dashes.map(str::to_owned),
            });
        }
    }

    /// Draws a filled polygon, with a border if `border` gives its colour. It is opaque unless
    /// `opacity` is given.
    pub(super) fn polygon(
        &mut self,
        corners: &[Point],
        fill: &str,
        border: Option<&str>,
        opacity: Option<f64>,
    ) {
        let corners: Vec<String> = corners.iter().map(|(x, y)| format!("{x:.2} {y:.2}")).collect();
        self.scene.add(Primitive::Path(Box::new(PathData {
            d: format!("M {} Z", corners.join(" L ")),
            fill: Some(fill.into()),
            stroke: border.unwrap_or("none").into(),
            stroke_width: if border.is_some() { 1.1 } else { 0.0 },
            opacity,
            stroke_dasharray: None,
        })));
    }

    /// Draws a line through `path`, markers or dots on `points`, or both, as the [`Mark`] of
    /// `series` requires. The series gives only the style, and its own points are not used.
    pub(super) fn series(&mut self, series: &Series, path: &[Point], points: &[Point]) {
        let style = Style(series.style);
        let colour = series.colour();
        match series.mark {
            Mark::LineAndMarkers | Mark::Line => self.line(path, colour, 1.5, style.dashes()),
            Mark::Trace => self.line(path, colour, 0.6, None),
            Mark::Horizontal | Mark::Vertical | Mark::Dotted => {
                self.line(path, colour, 1.2, Some("1.5 2.5"))
            }
            Mark::Dots => self.scene.add(Primitive::CircleBatch {
                cx: points.iter().map(|&(x, _)| x).collect(),
                cy: points.iter().map(|&(_, y)| y).collect(),
                r: 1.8,
                fill: colour.into(),
                fill_opacity: Some(0.5),
                stroke: None,
                stroke_width: None,
            }),
            Mark::Markers => {}
        }
        if matches!(series.mark, Mark::LineAndMarkers | Mark::Markers) {
            let marker = style.marker();
            let fill = if marker.is_filled { colour } else { BACKGROUND };
            for &point in points {
                self.polygon(&marker.outline(point), fill, Some(colour), None);
            }
        }
    }
}
