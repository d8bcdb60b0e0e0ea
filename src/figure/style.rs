//! Colours, markers and dash patterns. Styles differ in all three, so a figure can be read in greyscale.

use std::f64::consts::{PI, TAU};

use super::axis::Point;

/// The style with a solid blue line and round markers.
pub(crate) const SOLID: usize = 1;

/// The grey style, for reference lines.
pub(crate) const GREY: usize = 7;

/// Okabe and Ito's palette for colour-blind readers without its yellow, then a grey and five more for many groups.
#[rustfmt::skip]
pub(crate) const COLOURS: [&str; 13] = [
    "#d55e00", "#0072b2", "#009e73", "#cc79a7", "#000000", "#e69f00", "#56b4e9", "#777777",
    "#882255", "#aacc22", "#6633ee", "#44ddbb", "#774411",
];

const DASHES: [Option<&str>; 5] = [Some("7 3"), None, Some("7 3 2 3"), Some("3 2.5"), None];

/// A marker is a regular polygon. One with 20 corners passes for a circle.
#[derive(Clone, Copy)]
pub(super) struct Marker {
    corners: u8,
    /// The angle of the first corner.
    angle: f64,
    /// The radius relative to [`MARKER_RADIUS`], chosen so that all shapes look equally large.
    scale: f64,
    pub is_filled: bool,
}

const MARKERS: [Marker; 7] = [
    Marker { corners: 4, angle: PI / 4.0, scale: 1.2, is_filled: false },
    Marker { corners: 20, angle: 0.0, scale: 1.0, is_filled: true },
    Marker { corners: 3, angle: -PI / 2.0, scale: 1.35, is_filled: true },
    Marker { corners: 4, angle: 0.0, scale: 1.3, is_filled: false },
    Marker { corners: 4, angle: PI / 4.0, scale: 1.15, is_filled: true },
    Marker { corners: 3, angle: PI / 2.0, scale: 1.35, is_filled: false },
    Marker { corners: 20, angle: 0.0, scale: 1.0, is_filled: false },
];

const MARKER_RADIUS: f64 = 3.0;

impl Marker {
    /// Returns the corners of the marker when it is centred on (x, y).
    pub(super) fn outline(self, (x, y): Point) -> Vec<Point> {
        let radius = MARKER_RADIUS * self.scale;
        let corner = |index: u8| {
            let (sine, cosine) =
                (self.angle + TAU * f64::from(index) / f64::from(self.corners)).sin_cos();
            (x + radius * cosine, y + radius * sine)
        };
        (0..self.corners).map(corner).collect()
    }
}

/// An index that cycles through the colours, the dash patterns and the markers.
#[derive(Clone, Copy)]
pub(super) struct Style(pub usize);

impl Style {
    pub(super) fn colour(self) -> &'static str {
        COLOURS[self.0 % COLOURS.len()]
    }

    pub(super) fn dashes(self) -> Option<&'static str> {
        DASHES[self.0 % DASHES.len()]
    }

    pub(super) fn marker(self) -> Marker {
        MARKERS[self.0 % MARKERS.len()]
    }
}

/// The colours of the built-in estimators. Those that studies compare with each other are far apart.
#[rustfmt::skip]
const ESTIMATOR_COLOURS: [(&str, &str); 16] = [
    ("pca", "#d55e00"), ("variance-ignoring", "#0072b2"), ("wlra", "#009e73"), ("mixture", "#cc79a7"),
    ("laplace", "#e69f00"), ("logistic", "#882255"), ("poisson", "#999933"), ("marginal", "#332288"),
    ("fastica", "#56b4e9"), ("erm", "#aa4499"), ("erm-pca", "#ddaa33"), ("erm-ica", "#117733"),
    ("ic-erm", "#000000"), ("erm-sparse", "#cc3311"), ("erm-support", "#004488"), ("null-encoder", "#777777"),
];

/// Returns the colour of the estimator `id`, which is the same in every study.
///
/// An id that is not built in is hashed to a hue, in steps of the golden ratio so that similar ids differ.
pub(crate) fn estimator_colour(id: &str) -> String {
    if let Some((_, colour)) = ESTIMATOR_COLOURS.iter().find(|(name, _)| *name == id) {
        return (*colour).to_owned();
    }
    let hue = id
        .bytes()
        .fold(0.0, |hue: f64, byte| (hue * 7.0 + f64::from(byte) * 0.618_033_988_75).fract());
    let channel = |index: f64| (115.0 + 95.0 * (TAU * (hue + index / 3.0)).cos()) as u8;
    format!("#{:02x}{:02x}{:02x}", channel(0.0), channel(1.0), channel(2.0))
}
