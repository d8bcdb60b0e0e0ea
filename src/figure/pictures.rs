//! Small greyscale images, in rows.

use kuva::render::render::Primitive;

/// The side of the square that each image is fitted into, and the gap after it.
const SIDE: f64 = 80.0;
const GAP: f64 = 6.0;

/// Room for a row's label.
const MARGIN: f64 = 40.0;

/// Each pixel reaches this far under the next, so that smoothing leaves no seams.
const OVERLAP: f64 = 0.5;

/// Images of one size, on one scale from black to white.
#[derive(Default)]
pub(crate) struct Pictures {
    /// Pixels across an image.
    pub width: usize,
    /// Each row's label and its images, whose pixels run along their own rows from the top.
    pub rows: Vec<(String, Vec<Vec<f64>>)>,
}

impl Pictures {
    pub(super) fn page_width(&self) -> f64 {
        let most = self.rows.iter().map(|(_, images)| images.len()).max().unwrap_or(0);
        2.0 * MARGIN + most as f64 * (SIDE + GAP)
    }

    /// Where the label of this `row` ends, below `top`.
    pub(super) fn label_at(row: usize, top: f64) -> (f64, f64) {
        (MARGIN - GAP, Self::top_of(row, top) + SIDE / 2.0)
    }

    pub(super) fn top_of(row: usize, top: f64) -> f64 {
        top + GAP + row as f64 * (SIDE + GAP)
    }

    /// A square for each pixel, from `top` down. A missing one is red.
    pub(super) fn pixels(&self, top: f64) -> Vec<Primitive> {
        let all = self.rows.iter().flat_map(|(_, images)| images).flatten();
        let (black, white) =
            all.fold((f64::MAX, f64::MIN), |(low, high), &v| (low.min(v), high.max(v)));
        let shade = |value: f64| match value.is_nan() {
            true => "#cc3311".to_owned(),
            false => {
                format!("#{0:02x}{0:02x}{0:02x}", (255.0 * (value - black) / (white - black)) as u8)
            }
        };
        let mut squares = Vec::new();
        for (row, (_, images)) in self.rows.iter().enumerate() {
            for (place, image) in images.iter().enumerate() {
                let size = SIDE / self.width.max(image.len() / self.width) as f64;
                squares.extend(image.iter().enumerate().map(|(pixel, &value)| Primitive::Rect {
                    x: MARGIN + place as f64 * (SIDE + GAP) + size * (pixel % self.width) as f64,
                    y: Self::top_of(row, top) + size * (pixel / self.width) as f64,
                    width: size + OVERLAP,
                    height: size + OVERLAP,
                    fill: shade(value).as_str().into(),
                    stroke: None,
                    stroke_width: None,
                    opacity: None,
                }));
            }
        }
        squares
    }
}
