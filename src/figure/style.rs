//! Markers and dash patterns. Styles differ in both, so a figure can be read in greyscale.
//!
//! A *style* is an index that cycles through the colours, the dash patterns and the markers.

use std::f64::consts::{FRAC_PI_2, FRAC_PI_4, TAU};

use latentkit_studies::figure_options::Colour;
use serde::Serialize;

use super::axis::Point;

/// The style with a solid blue line and round markers.
pub(crate) const SOLID: usize = 1;

/// The grey style, for reference lines.
pub(crate) const GREY: usize = 7;

/// The lengths of the dashes and of the spaces between them. A solid line has none.
const DASHES: [&[f64]; 5] = [&[7.0, 3.0], &[], &[7.0, 3.0, 2.0, 3.0], &[3.0, 2.5], &[]];

pub(super) const DOTS: &[f64] = &[1.5, 2.5];

/// How a line, its markers or an area is drawn.
#[derive(Clone, Copy, PartialEq, Serialize)]
pub(super) struct Pen {
    pub colour: Colour,
    /// The opacity of an area or of markers, from 0 to 1.
    pub opacity: f64,
    /// Whether the points are the corners of a filled polygon.
    pub is_area: bool,
    /// The width of the line through the points, or 0 for no line.
    pub width: f64,
    pub dashes: &'static [f64],
    pub marker: Option<Marker>,
}

impl Pen {
    pub(super) fn line(colour: Colour, width: f64, dashes: &'static [f64]) -> Self {
        Self { colour, opacity: 1.0, is_area: false, width, dashes, marker: None }
    }

    pub(super) fn area(colour: Colour, opacity: f64) -> Self {
        Self { opacity, is_area: true, ..Self::line(colour, 0.0, &[]) }
    }
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Shape {
    Circle,
    Square,
    Diamond,
    TriangleUp,
    TriangleDown,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
pub(super) struct Marker {
    pub shape: Shape,
    /// The distance from the centre to a corner.
    pub radius: f64,
    /// Whether it is filled with its colour, and not with white.
    pub is_filled: bool,
}

/// The radii make all shapes look equally large.
const MARKERS: [Marker; 7] = [
    Marker { shape: Shape::Square, radius: 3.4, is_filled: false },
    Marker { shape: Shape::Circle, radius: 2.4, is_filled: true },
    Marker { shape: Shape::TriangleUp, radius: 3.3, is_filled: true },
    Marker { shape: Shape::Diamond, radius: 3.6, is_filled: false },
    Marker { shape: Shape::Square, radius: 2.9, is_filled: true },
    Marker { shape: Shape::TriangleDown, radius: 3.7, is_filled: false },
    Marker { shape: Shape::Circle, radius: 2.8, is_filled: false },
];

/// The width of the line around an opaque marker.
pub(super) const MARKER_BORDER: f64 = 1.0;

impl Marker {
    /// Returns the corners of the marker when it is centred on (x, y), where y grows downwards. A
    /// circle has 20.
    pub(super) fn outline(self, (x, y): Point) -> Vec<Point> {
        let (corners, first_angle): (u8, f64) = match self.shape {
            Shape::Circle => (20, 0.0),
            Shape::Square => (4, FRAC_PI_4),
            Shape::Diamond => (4, 0.0),
            Shape::TriangleUp => (3, -FRAC_PI_2),
            Shape::TriangleDown => (3, FRAC_PI_2),
        };
        let corner = |index: u8| {
            let (sine, cosine) =
                (first_angle + TAU * f64::from(index) / f64::from(corners)).sin_cos();
            (x + self.radius * cosine, y + self.radius * sine)
        };
        (0..corners).map(corner).collect()
    }
}

pub(super) fn dashes_of(style: usize) -> &'static [f64] {
    DASHES[style % DASHES.len()]
}

pub(super) fn marker_of(style: usize) -> Marker {
    MARKERS[style % MARKERS.len()]
}
