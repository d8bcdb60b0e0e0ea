//! Draws a latent traversal: how an image changes as one latent varies and the others stay fixed.

use latentkit_estimators::faer::{Mat, MatRef};
use latentkit_estimators::{Error, ErrorKind, Result};

use crate::figure::{Figure, ImageGrid};
use crate::model_file::Model;
use crate::pipeline::Prepared;

const MAX_LATENTS: usize = 12;

/// Each latent is shown at these quantiles of its scores. The middle one is the median.
const QUANTILES: [f64; STEPS] = [0.02, 0.18, 0.34, 0.5, 0.66, 0.82, 0.98];
const STEPS: usize = 7;

/// Fails unless the rows of `data` can be images that are `width` pixels wide.
pub(crate) fn require_images(data: &Prepared<'_>, width: usize) -> Result<()> {
    let pixels = data.variables().len();
    let detail = if width == 0 || !pixels.is_multiple_of(width) {
        format!("the {pixels} columns are not a whole number of lines of {width} pixels")
    } else if data.preparation.covariance || data.data()?.sparse().is_some() {
        "images can be drawn only from a dense table of observations".to_owned()
    } else {
        return Ok(());
    };
    Err(Error::new(ErrorKind::Data, detail))
}

/// Draws a row of images for each latent, which goes through its quantiles while the others stay at their medians.
///
/// A model that cannot decode scores shows the observations whose scores are nearest.
pub(super) fn figure(
    model: &Model,
    data: &Prepared<'_>,
    scores: MatRef<'_, f64>,
    image_width: usize,
) -> Result<Figure> {
    require_images(data, image_width)?;
    let observations = data.values.matrix();
    let rank = scores.ncols();
    let shown_latents = rank.min(MAX_LATENTS);
    let row_scores = |i: usize| scores.row(data.values.file_row(i));
    let scored_rows: Vec<usize> =
        (0..observations.nrows()).filter(|&i| row_scores(i).is_all_finite()).collect();
    let latent_quantiles = |a: usize| {
        let mut sorted: Vec<f64> = scored_rows.iter().map(|&i| row_scores(i)[a]).collect();
        sorted.sort_by(f64::total_cmp);
        QUANTILES
            .map(|level| sorted.get((level * sorted.len() as f64) as usize).copied().unwrap_or(0.0))
    };
    let quantiles: Vec<[f64; STEPS]> = (0..rank).map(latent_quantiles).collect();
    // Each latent has STEPS consecutive rows here.
    let points = Mat::from_fn(shown_latents * STEPS, rank, |point, a| {
        quantiles[a][if a == point / STEPS { point % STEPS } else { STEPS / 2 }]
    });

    let nearest_row = |point: usize| {
        let scaled_difference = |i: usize, a: usize| {
            (row_scores(i)[a] - points[(point, a)]) / (quantiles[a][STEPS - 1] - quantiles[a][0])
        };
        let distance = |i: usize| {
            (0..rank)
                .map(|a| scaled_difference(i, a).powi(2))
                .filter(|term| term.is_finite())
                .sum::<f64>()
        };
        scored_rows
            .iter()
            .copied()
            .min_by(|&i, &j| distance(i).total_cmp(&distance(j)))
            .unwrap_or(0)
    };
    let decoded = model.decode(points.as_ref()).ok();
    let image = |point: usize| -> Vec<f64> {
        if let Some(decoded) = &decoded {
            return decoded.row(point).iter().copied().collect();
        }
        let pixels = observations.row(nearest_row(point)).iter().enumerate();
        pixels.map(|(j, &value)| data.preparation.restore(j, value)).collect()
    };
    let rows = (0..shown_latents)
        .map(|a| (format!("c{}", a + 1), (a * STEPS..(a + 1) * STEPS).map(image).collect()))
        .collect();

    let source = if decoded.is_some() {
        "decoded by the model"
    } else {
        "the observation whose scores are nearest"
    };
    Ok(Figure {
        images: Some(ImageGrid { image_width, rows }),
        ..Figure::new("Latent traversals", Vec::new())
    }
    .note(
        "Each latent variable is varied from its 2nd to its 98th percentile, with the others fixed at their medians.",
    )
    .note(format!("Each image is {source}."))
    .note_limit(MAX_LATENTS, rank, "latents"))
}
