//! Places the names of points where they cover each other and the points least.

use std::f64::consts::FRAC_PI_4;

use latentkit_studies::figure_options::Colour;
use serde::Serialize;

use super::axis::Point;
use super::layers::{Inks, ScaledPanel};
use super::palette::COLOURS;
use super::text::{FONT_SIZE, Label};

/// The distances from a point to its name that are tried. The first clears a marker.
const DISTANCES: [f64; 3] = [4.0, 12.0, 22.0];

/// Half the side of the square that a point takes up.
const POINT_RADIUS: f64 = 3.0;

/// The cost of each unit of distance from the point, in square units of overlap.
const DISTANCE_COST: f64 = 3.0;

/// A name beside a point.
#[derive(Serialize)]
pub(super) struct PlacedName {
    pub text: String,
    pub colour: Colour,
    /// The point, in the coordinates of the data.
    pub point: Point,
    /// The way from the point to the centre of the text, to the right and upwards.
    pub offset: Point,
}

#[derive(Clone, Copy)]
struct Rectangle {
    centre: Point,
    half_width: f64,
    half_height: f64,
}

impl Rectangle {
    /// The area that the rectangles share.
    fn overlap(self, other: Self) -> f64 {
        let shared = |a: f64, half_a: f64, b: f64, half_b: f64| {
            ((a + half_a).min(b + half_b) - (a - half_a).max(b - half_b)).max(0.0)
        };
        shared(self.centre.0, self.half_width, other.centre.0, other.half_width)
            * shared(self.centre.1, self.half_height, other.centre.1, other.half_height)
    }
}

/// Places the annotations of a panel whose plotting area has this `width` and `height`.
///
/// Each in turn takes the cheapest of eight directions at each of [`DISTANCES`], starting with the
/// direction away from the centre. The cost is the area that it shares with earlier names, with
/// named points and with the outside of the panel, plus a little for the distance.
pub(super) fn place(
    scaled: ScaledPanel<'_>,
    width: f64,
    height: f64,
    inks: &Inks,
) -> Vec<PlacedName> {
    let annotations = &scaled.panel.annotations;
    let position = |(x, y): Point| (width * scaled.x.fraction(x), height * scaled.y.fraction(y));
    let frame = Rectangle {
        centre: (width / 2.0, height / 2.0),
        half_width: width / 2.0,
        half_height: height / 2.0,
    };
    let square = |centre| Rectangle { centre, half_width: POINT_RADIUS, half_height: POINT_RADIUS };
    let mut taken: Vec<Rectangle> =
        annotations.iter().map(|one| square(position(one.point))).collect();
    let mut placed = Vec::new();
    for annotation in annotations {
        let label = Label::unbroken(&annotation.text);
        let (x, y) = position(annotation.point);
        let half_width = label.width() / 2.0 + 1.0;
        let half_height = FONT_SIZE / 2.0;
        let outwards = ((y - frame.centre.1).atan2(x - frame.centre.0) / FRAC_PI_4).round();
        let mut candidates = Vec::new();
        for distance in DISTANCES {
            for turn in [0.0, 1.0, -1.0, 2.0, -2.0, 3.0, -3.0, 4.0] {
                let (sine, cosine) = ((outwards + turn) * FRAC_PI_4).sin_cos();
                let centre = (
                    x + cosine * distance + cosine.round() * half_width,
                    y + sine * distance + sine.round() * half_height,
                );
                let text = Rectangle { centre, half_width, half_height };
                let outside = text.overlap(text) - text.overlap(frame);
                let covered: f64 = taken.iter().map(|&other| text.overlap(other)).sum();
                candidates
                    .push(((2.0 * outside + covered + DISTANCE_COST * distance).round(), text));
            }
        }
        let cheapest = candidates.into_iter().min_by(|a, b| a.0.total_cmp(&b.0));
        if let Some((_, text)) = cheapest.filter(|_| x.is_finite() && y.is_finite()) {
            taken.push(text);
            placed.push(PlacedName {
                text: label.text,
                colour: inks.colour(COLOURS[annotation.style % COLOURS.len()]),
                point: annotation.point,
                offset: (text.centre.0 - x, text.centre.1 - y),
            });
        }
    }
    placed
}
