//! The representation made as nearly linear in the latents as the network allows, and white.
//!
//! SGD leaves the last layer short of its optimum, and its ReLU bends the result. Correlated latents
//! have directions of little variance, which such errors swamp. So in regression that layer is
//! replaced by the reduced-rank regression of the labels on the layer before it.

use faer::{Mat, MatRef};

use super::encoder::Encoder;
use super::training::Trained;
use crate::core::{Error, Result};
use crate::numerics::linalg;
use crate::supervised::affine::{Affine, Scaling};
use crate::supervised::examples::{Examples, LEAST_VARIANCE};

/// Penalties on standardised hidden units, against their mean squares.
const RIDGES: [f64; 6] = [1.0, 1e-1, 1e-2, 1e-3, 1e-4, 1e-5];

/// The largest ridge is taken whose validation error is within this factor of the least, since it
/// extrapolates better.
const NEARLY_BEST: f64 = 1.02;

/// A wider hidden layer is not refitted: its Gram matrix would take longer than the training.
const MOST_UNITS: usize = 1024;

/// An encoder and a map of its output to uncorrelated values of variance 1.
pub(super) struct White {
    pub encoder: Encoder,
    /// The encoder's output for every example.
    pub encoded: Mat<f64>,
    pub map: Affine,
}

impl White {
    pub(super) fn of(trained: &Trained) -> Result<Self> {
        let Trained { examples, encoder, representation, .. } = trained;
        let rank = representation.ncols();
        let mut shorter = encoder.clone();
        let units = shorter.layers.pop().map_or(0, |last| last.inputs());
        let can_refit = !examples.classifies && examples.tasks() >= rank;
        if can_refit && !shorter.layers.is_empty() && (rank + 1..=MOST_UNITS).contains(&units) {
            let encoded = shorter.encode(examples.inputs.as_ref());
            if let Some(map) = reduced_rank_regression(&encoded, examples, rank)? {
                return Ok(Self { encoder: shorter, encoded, map });
            }
        }
        let map = leading_white(examples.for_training(representation), rank)?.ok_or_else(|| {
            Error::rank(
                "the trained representation has collapsed; lower the rank or the weight decay",
            )
        })?;
        Ok(Self { encoder: encoder.clone(), encoded: representation.clone(), map })
    }

    /// The white values of every example.
    pub(super) fn values(&self) -> Mat<f64> {
        self.map.apply(self.encoded.as_ref())
    }
}

/// The map of `units` to the `rank` white directions that best predict the labels, each of which
/// counts by its precision. `None` if the predictions have fewer directions.
fn reduced_rank_regression(
    units: &Mat<f64>,
    examples: &Examples,
    rank: usize,
) -> Result<Option<Affine>> {
    let scaling = Scaling::standardising(examples.for_training(units), 1.0)?;
    let design = scaling.apply(units.as_ref());
    let labels = examples.target_scaling(1.0)?.apply(examples.targets.as_ref());
    let (rows, n) = (examples.for_training(&design), examples.training as f64);
    let linalg::Eigen { values, vectors } =
        linalg::symmetric_eigen(linalg::product(rows.transpose(), rows).as_ref())?;
    let moments = linalg::product(rows.transpose(), examples.for_training(&labels));
    let moments = linalg::product(vectors.transpose(), moments.as_ref());

    let fits = RIDGES.map(|ridge| {
        let shrinkage: Vec<f64> = values.iter().map(|value| (value + n * ridge).recip()).collect();
        let shrunk = linalg::scale_columns(vectors.as_ref(), &shrinkage);
        let coefficients = linalg::product(shrunk.as_ref(), moments.as_ref());
        let residuals = linalg::product(examples.for_validation(&design), coefficients.as_ref())
            - examples.for_validation(&labels);
        let errors = residuals.col_iter().map(|task| task.norm_l2().max(f64::EPSILON));
        (coefficients, errors.collect::<Vec<f64>>())
    });
    let level = |errors: &[f64]| {
        (2.0 * errors.iter().map(|error| error.ln()).sum::<f64>() / errors.len() as f64).exp()
    };
    let least = fits.iter().map(|(_, errors)| level(errors)).fold(f64::INFINITY, f64::min);
    let Some((coefficients, errors)) = fits.iter().find(|fit| level(&fit.1) <= NEARLY_BEST * least)
    else {
        return Ok(None);
    };
    let weighted = Affine::from_fn(errors.len(), units.ncols(), |task, unit| {
        if unit < units.ncols() { coefficients[(unit, task)] / errors[task] } else { 0.0 }
    });
    let whitening = leading_white(weighted.apply(rows).as_ref(), rank)?;
    Ok(whitening.map(|whitening| scaling.as_map().then(&weighted).then(&whitening)))
}

/// The map to the `rank` leading principal components, at variance 1, if there are so many.
fn leading_white(rows: MatRef<'_, f64>, rank: usize) -> Result<Option<Affine>> {
    let (n, centres) = (rows.nrows(), Scaling::standardising(rows, 1.0)?.centres);
    let centred = Mat::from_fn(n, rows.ncols(), |i, j| rows[(i, j)] - centres[j]);
    let linalg::Eigen { values, vectors } =
        linalg::symmetric_eigen(linalg::product(centred.transpose(), centred.as_ref()).as_ref())?;
    let axes =
        Mat::from_fn(rank, rows.ncols(), |a, j| vectors[(j, a)] * (n as f64 / values[a]).sqrt());
    Ok((values[rank - 1] > LEAST_VARIANCE * values[0])
        .then(|| Affine::about(axes.as_ref(), &centres)))
}
