//! Figures of simulated data: true against estimated latents, and a sample of images.

use latentkit_estimators::Matching;
use latentkit_estimators::faer::MatRef;

use crate::figure::{Axis, Figure, ImageGrid, Mark, Panel, SOLID, Series};

const MAX_LATENTS: usize = 12;
const MAX_POINTS: usize = 2000;
const MAX_IMAGES: usize = 28;
const IMAGES_PER_ROW: usize = 7;

/// Plots each true latent against the estimated latent that `matching` pairs it with.
pub(crate) fn matched(
    truth: MatRef<'_, f64>,
    true_names: &[String],
    estimate: MatRef<'_, f64>,
    estimate_names: &[String],
    matching: &Matching,
) -> Figure {
    let stride = truth.nrows().div_ceil(MAX_POINTS);
    let mut panels = Vec::new();
    for &(i, j, correlation) in matching.pairs.iter().take(MAX_LATENTS) {
        let points =
            (0..truth.nrows()).step_by(stride).map(|row| (truth[(row, i)], estimate[(row, j)]));
        panels.push(Panel::new(
            format!("correlation {correlation:.3}"),
            Axis::linear(&true_names[i]),
            Axis::linear(&estimate_names[j]),
            vec![Series::new(Mark::Dots, SOLID, points)],
        ));
    }
    Figure::new(format!("True against matched latents: MCC {:.3}", matching.mcc), panels)
        .note_thinning(stride)
        .note_limit(MAX_LATENTS, matching.pairs.len(), "latents")
}

/// Draws the first rows of `data` as images that are `image_width` pixels wide.
pub(crate) fn images(data: MatRef<'_, f64>, image_width: usize) -> Figure {
    let images: Vec<Vec<f64>> =
        data.row_iter().take(MAX_IMAGES).map(|row| row.iter().copied().collect()).collect();
    let rows = images.chunks(IMAGES_PER_ROW).map(|row| (String::new(), row.to_vec())).collect();
    Figure {
        title: format!("The first {} rows", images.len()),
        images: Some(ImageGrid { image_width, rows }),
        ..Figure::default()
    }
}
