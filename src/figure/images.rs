//! Draws a grid of small greyscale images.

use kuva::render::render::{Primitive, TextAnchor};

use super::axis::min_max;
use super::canvas::Canvas;
use super::content::ImageGrid;

/// The side of the square that each image is fitted into.
const SIDE: f64 = 80.0;

/// The space between images.
const SPACING: f64 = 6.0;

/// The left and right margins. The left one holds the labels of the rows.
const MARGIN: f64 = 40.0;

/// Each pixel extends this far under the next, so that anti-aliasing leaves no seams.
const OVERLAP: f64 = 0.5;

const MISSING_COLOUR: &str = "#cc3311";

impl ImageGrid {
    /// The width of a page that holds the longest row of images and both margins.
    pub(super) fn page_width(&self) -> f64 {
        let columns = self.rows.iter().map(|(_, images)| images.len()).max().unwrap_or(0);
        2.0 * MARGIN + columns as f64 * (SIDE + SPACING)
    }

    /// Draws a square for each pixel, starting at the height `top`, and returns the height at which the grid ends.
    pub(super) fn draw(&self, canvas: &mut Canvas, top: f64) -> f64 {
        let (black, white) =
            min_max(self.rows.iter().flat_map(|(_, images)| images).flatten().copied());
        let colour = |value: f64| {
            let grey = (255.0 * (value - black) / (white - black)) as u8;
            if value.is_nan() {
                MISSING_COLOUR.to_owned()
            } else {
                format!("#{grey:02x}{grey:02x}{grey:02x}")
            }
        };
        let width = self.image_width;
        let mut top = top + SPACING;
        for (label, images) in &self.rows {
            for (column, image) in images.iter().enumerate() {
                let left = MARGIN + column as f64 * (SIDE + SPACING);
                let pixel_size = SIDE / width.max(image.len() / width) as f64;
                for (pixel, &value) in image.iter().enumerate() {
                    canvas.scene.elements.push(Primitive::Rect {
                        x: left + pixel_size * (pixel % width) as f64,
                        y: top + pixel_size * (pixel / width) as f64,
                        width: pixel_size + OVERLAP,
                        height: pixel_size + OVERLAP,
                        fill: colour(value).as_str().into(),
                        stroke: None,
                        stroke_width: None,
                        opacity: None,
                    });
                }
            }
            canvas.text(label, (MARGIN - SPACING, top + SIDE / 2.0), TextAnchor::End);
            top += SIDE + SPACING;
        }
        top
    }
}
