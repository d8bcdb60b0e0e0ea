//! What each latent does to an image.

use latentkit_estimators::faer::{Mat, MatRef};
use latentkit_estimators::{Error, ErrorKind, Result};

use crate::figure::{Figure, Pictures};
use crate::model_file::Model;
use crate::pipeline::Prepared;

const MOST_LATENTS: usize = 12;

/// A walk stops at these quantiles of its latent.
const STOPS: [f64; 7] = [0.02, 0.18, 0.34, 0.5, 0.66, 0.82, 0.98];

/// Refuses `data` whose rows cannot be images of this `width`.
pub(crate) fn require_images(data: &Prepared<'_>, width: usize) -> Result<()> {
    let pixels = data.variables().len();
    let cause = if width == 0 || !pixels.is_multiple_of(width) {
        format!("the {pixels} columns are not a whole number of lines of {width} pixels")
    } else if data.preparation.covariance || data.data()?.sparse().is_some() {
        "images are drawn only from a full table of rows".to_owned()
    } else {
        return Ok(());
    };
    Err(Error::new(ErrorKind::Data, cause))
}

/// For each latent, images of this `width` as it rises and the others stay at their medians.
pub(super) fn figure(
    (model, data): (&Model, &Prepared<'_>),
    scores: MatRef<'_, f64>,
    width: usize,
) -> Result<Figure> {
    require_images(data, width)?;
    let (rows, rank) = (data.values.matrix(), scores.ncols());
    let scores_of = |i: usize| scores.row(data.values.origin(i));
    let scored: Vec<usize> = (0..rows.nrows()).filter(|&i| scores_of(i).is_all_finite()).collect();
    let stops_of = |a: usize| {
        let mut values: Vec<f64> = scored.iter().map(|&i| scores_of(i)[a]).collect();
        values.sort_by(f64::total_cmp);
        STOPS
            .map(|share| values.get((share * values.len() as f64) as usize).copied().unwrap_or(0.0))
    };
    let (stops, last) = ((0..rank).map(stops_of).collect::<Vec<_>>(), STOPS.len() - 1);
    let points = Mat::from_fn(rank.min(MOST_LATENTS) * STOPS.len(), rank, |at, a| {
        stops[a][if a == at / STOPS.len() { at % STOPS.len() } else { last / 2 }]
    });

    let decoded = model.decode(points.as_ref()).ok();
    let nearest = |at: usize| {
        let gap = |i: usize, a: usize| {
            (scores_of(i)[a] - points[(at, a)]) / (stops[a][last] - stops[a][0])
        };
        let distance =
            |i: usize| (0..rank).map(|a| gap(i, a).powi(2)).filter(|d| d.is_finite()).sum::<f64>();
        scored.iter().copied().min_by(|&i, &j| distance(i).total_cmp(&distance(j))).unwrap_or(0)
    };
    let image = |at: usize| -> Vec<f64> {
        let Some(decoded) = &decoded else {
            let cells = rows.row(nearest(at)).iter().enumerate();
            return cells.map(|(j, &value)| data.preparation.restore(j, value)).collect();
        };
        decoded.row(at).iter().copied().collect()
    };
    let line = |a: usize| {
        (
            format!("c{}", a + 1),
            (0..STOPS.len()).map(|stop| image(a * STOPS.len() + stop)).collect(),
        )
    };
    let source = if decoded.is_some() {
        "what the model decodes"
    } else {
        "the row of the data whose scores are nearest"
    };
    let which = if rank > MOST_LATENTS { "the first latents" } else { "each latent" };
    Ok(Figure {
        title: format!("A walk along {which}: {}, rank {rank}", model.description.estimator),
        note: format!(
            "Each latent rises from its 2nd to its 98th percentile, with the others at their medians. Each image is {source}."
        ),
        pictures: Some(Pictures { width, rows: (0..rank.min(MOST_LATENTS)).map(line).collect() }),
        ..Figure::default()
    })
}
