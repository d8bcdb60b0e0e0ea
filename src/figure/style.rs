//! Colours, markers and dashes. Each style differs in all three, so a figure survives greyscale.

use std::f64::consts::{PI, TAU};

/// Okabe and Ito's palette for colour-blind readers, without its yellow, a grey, and five more for many groups.
#[rustfmt::skip]
pub(crate) const COLOURS: [&str; 13] = [
    "#d55e00", "#0072b2", "#009e73", "#cc79a7", "#000000", "#e69f00", "#56b4e9", "#777777",
    "#882255", "#aacc22", "#6633ee", "#44ddbb", "#774411",
];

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

    /// The corners of the marker at (x, y), and whether it is filled.
    pub(super) fn marker(self, (x, y): (f64, f64)) -> (Vec<(f64, f64)>, bool) {
        let (corners, first, size, filled) = MARKERS[self.0 % MARKERS.len()];
        let corner = |index: u8| {
            let (sine, cosine) = (first + TAU * f64::from(index) / f64::from(corners)).sin_cos();
            (x + MARKER_RADIUS * size * cosine, y + MARKER_RADIUS * size * sine)
        };
        ((0..corners).map(corner).collect(), filled)
    }
}

/// The colours of our estimators. Those that studies compare with each other are far apart.
#[rustfmt::skip]
const ESTIMATORS: [(&str, &str); 16] = [
    ("pca", "#d55e00"), ("variance-ignoring", "#0072b2"), ("wlra", "#009e73"), ("mixture", "#cc79a7"),
    ("laplace", "#e69f00"), ("logistic", "#882255"), ("poisson", "#999933"), ("marginal", "#332288"),
    ("fastica", "#56b4e9"), ("erm", "#aa4499"), ("erm-pca", "#ddaa33"), ("erm-ica", "#117733"),
    ("ic-erm", "#000000"), ("erm-sparse", "#cc3311"), ("erm-support", "#004488"), ("null-encoder", "#777777"),
];

/// The colour of the estimator `id`, the same in every study. Any id but ours gets a hue by its letters.
pub(crate) fn colour_of(id: &str) -> String {
    let turn = id
        .bytes()
        .fold(0.0, |turn: f64, byte| (turn * 7.0 + f64::from(byte) * 0.618_033_988_75).fract());
    let channel = |third: f64| (115.0 + 95.0 * (TAU * (turn + third / 3.0)).cos()) as u8;
    let own = || format!("#{:02x}{:02x}{:02x}", channel(0.0), channel(1.0), channel(2.0));
    ESTIMATORS.iter().find(|known| known.0 == id).map_or_else(own, |known| known.1.to_owned())
}
