//! Colours, markers and dashes. Each style differs in all three, so a figure survives greyscale.

use std::f64::consts::{PI, TAU};

/// Okabe and Ito's palette for colour-blind readers, without its yellow, and a grey.
const COLOURS: [&str; 8] =
    ["#d55e00", "#0072b2", "#009e73", "#cc79a7", "#000000", "#e69f00", "#56b4e9", "#777777"];

const DASHES: [Option<&str>; 5] = [Some("7 3"), None, Some("7 3 2 3"), Some("3 2.5"), None];

/// Regular polygons, as (corners, angle of the first, size, filled).
const MARKERS: [(u8, f64, f64, bool); 7] = [
    (4, PI / 4.0, 1.2, false),
    (20, 0.0, 1.0, true),
    (3, -PI / 2.0, 1.35, true),
    (4, 0.0, 1.3, false),
    (4, PI / 4.0, 1.15, true),
    (3, PI / 2.0, 1.35, false),
    (20, 0.0, 1.0, false),
];

const MARKER_RADIUS: f64 = 3.0;

#[derive(Clone, Copy)]
pub(super) struct Style(pub usize);

impl Style {
    pub(super) fn colour(self) -> &'static str {
        COLOURS[self.0 % COLOURS.len()]
    }

    pub(super) fn dashes(self) -> Option<&'static str> {
        DASHES[self.0 % DASHES.len()]
    }

    /// The corners of the marker at (x, y), and its fill.
    pub(super) fn marker(self, (x, y): (f64, f64)) -> (Vec<(f64, f64)>, &'static str) {
        let (corners, first, size, filled) = MARKERS[self.0 % MARKERS.len()];
        let corner = |index: u8| {
            let (sine, cosine) = (first + TAU * f64::from(index) / f64::from(corners)).sin_cos();
            (x + MARKER_RADIUS * size * cosine, y + MARKER_RADIUS * size * sine)
        };
        ((0..corners).map(corner).collect(), if filled { self.colour() } else { "#ffffff" })
    }
}
