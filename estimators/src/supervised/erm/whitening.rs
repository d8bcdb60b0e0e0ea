//! A whitened representation that is as nearly linear in the latents as the network allows.
//!
//! SGD leaves the last layer short of its optimum, and its ReLU distorts the result. Correlated latents
//! have directions of little variance, which such errors swamp. So in regression that layer is
//! replaced by the reduced-rank regression of the labels on the layer before it.

use faer::{Mat, MatRef};

use super::encoder::Encoder;
use super::training::Trained;
use crate::core::{Error, Remedy, Result};
use crate::numerics::linalg;
use crate::supervised::affine::Affine;
use crate::supervised::examples::Examples;
use crate::supervised::input_checks::count_nonzero;
use crate::supervised::scaling::Scaling;

/// The ridge penalties that are tried, in descending order, per row and on standardised hidden units.
const RIDGES: [f64; 6] = [1.0, 1e-1, 1e-2, 1e-3, 1e-4, 1e-5];

/// The largest ridge is chosen whose validation error is within this factor of the lowest, since a
/// larger ridge extrapolates better.
const ERROR_TOLERANCE: f64 = 1.02;

/// A wider hidden layer is not refitted, because its Gram matrix would take longer than the training.
const MAX_REFITTED_UNITS: usize = 1024;

/// An encoder, and a map from its output to k uncorrelated values of variance 1.
pub(super) struct Whitening {
    pub encoder: Encoder,
    /// The encoder's output for every example.
    pub encoded: Mat<f64>,
    pub map: Affine,
}

impl Whitening {
    /// Whitens the representation of the `trained` network to as many dimensions as its rank.
    ///
    /// In regression with at least as many tasks (target columns) as latents, the last layer is
    /// replaced by a reduced-rank regression, provided that its inputs are hidden units that
    /// outnumber the latents and are at most `MAX_REFITTED_UNITS`. Otherwise, or if that regression
    /// loses rank, the representation is whitened by PCA. It is an error if its rank is too low.
    pub(super) fn new(trained: &Trained) -> Result<Self> {
        let Trained { examples, encoder, representation, .. } = trained;
        let rank = trained.rank();
        let mut truncated = encoder.clone();
        let hidden_units = truncated.layers.pop().map_or(0, |last| last.inputs());
        let can_refit = !examples.is_classification
            && examples.tasks() >= rank
            && !truncated.layers.is_empty()
            && (rank + 1..=MAX_REFITTED_UNITS).contains(&hidden_units);
        if can_refit {
            let encoded = truncated.encode(examples.inputs.as_ref());
            if let Some(map) = reduced_rank_regression(&encoded, examples, rank)? {
                return Ok(Self { encoder: truncated, encoded, map });
            }
        }
        let map = pca_whitening(examples.training(representation), rank)?
            .ok_or_else(|| collapse_error(&format!("it varies in fewer than {rank} directions")))?;
        Ok(Self { encoder: encoder.clone(), encoded: representation.clone(), map })
    }

    /// The whitened representation of every example.
    pub(super) fn whitened(&self) -> Mat<f64> {
        self.map.apply(self.encoded.as_ref())
    }
}

/// The error for a trained representation whose rank is too low, with the `evidence` for that.
pub(super) fn collapse_error(evidence: &str) -> Error {
    Error::rank(format!("the trained representation has collapsed ({evidence})"))
        .with_remedies([Remedy::LowerRank, Remedy::decrease("weight_decay")])
}

/// A ridge regression of the labels on the hidden units.
struct RidgeFit {
    /// It has a row for each unit and a column for each task.
    coefficients: Mat<f64>,
    /// The norm of each task's residuals on the validation rows.
    residual_norms: Vec<f64>,
}

impl RidgeFit {
    /// The geometric mean over the tasks of the squared validation error.
    fn error(&self) -> f64 {
        let log_norms: f64 = self.residual_norms.iter().map(|norm| norm.ln()).sum();
        (2.0 * log_norms / self.residual_norms.len() as f64).exp()
    }
}

/// Returns the map from the `hidden` units to the `rank` whitened directions that best predict the
/// targets, or `None` if the predictions have a lower rank.
///
/// The targets are fitted by ridge regression, with the largest of `RIDGES` whose validation error
/// is within `ERROR_TOLERANCE` of the lowest. Each task's predictions are divided by the norm of
/// its validation residuals, and the directions are their leading principal components.
fn reduced_rank_regression(
    hidden: &Mat<f64>,
    examples: &Examples,
    rank: usize,
) -> Result<Option<Affine>> {
    let scaling = Scaling::fit(examples.training(hidden))?;
    let design = scaling.apply(hidden.as_ref());
    let labels = examples.standardised_targets()?;
    let training = examples.training(&design);
    let n = examples.training_rows as f64;

    // One eigendecomposition of the Gram matrix serves every ridge.
    let gram = linalg::product(training.transpose(), training);
    let linalg::Eigen { values, vectors } = linalg::symmetric_eigen(gram.as_ref())?;
    let cross_products = linalg::product(training.transpose(), examples.training(&labels));
    let cross_products = linalg::product(vectors.transpose(), cross_products.as_ref());
    let fits = RIDGES.map(|ridge| {
        let shrinkage: Vec<f64> = values.iter().map(|value| (value + n * ridge).recip()).collect();
        let shrunk = linalg::scale_columns(vectors.as_ref(), &shrinkage);
        let coefficients = linalg::product(shrunk.as_ref(), cross_products.as_ref());
        let residuals = linalg::product(examples.validation(&design), coefficients.as_ref())
            - examples.validation(&labels);
        let norms = residuals.col_iter().map(|task| task.norm_l2().max(f64::EPSILON));
        RidgeFit { coefficients, residual_norms: norms.collect() }
    });
    let lowest = fits.iter().map(RidgeFit::error).fold(f64::INFINITY, f64::min);
    let Some(fit) = fits.iter().find(|fit| fit.error() <= ERROR_TOLERANCE * lowest) else {
        return Ok(None);
    };

    let units = hidden.ncols();
    let predictor = Affine::from_fn(examples.tasks(), units, |task, unit| {
        if unit < units { fit.coefficients[(unit, task)] / fit.residual_norms[task] } else { 0.0 }
    });
    let whitening = pca_whitening(predictor.apply(training).as_ref(), rank)?;
    Ok(whitening.map(|whitening| scaling.to_affine().then(&predictor).then(&whitening)))
}

/// Returns the map to the `rank` leading principal components of `rows`, each at variance 1. It is
/// `None` if the rows have a lower rank.
fn pca_whitening(rows: MatRef<'_, f64>, rank: usize) -> Result<Option<Affine>> {
    let (n, d) = rows.shape();
    let centres = Scaling::fit(rows)?.centres;
    let centred = Mat::from_fn(n, d, |i, j| rows[(i, j)] - centres[j]);
    let gram = linalg::product(centred.transpose(), centred.as_ref());
    let linalg::Eigen { values, vectors } = linalg::symmetric_eigen(gram.as_ref())?;
    let axes = Mat::from_fn(rank, d, |a, j| vectors[(j, a)] * (n as f64 / values[a]).sqrt());
    Ok((count_nonzero(&values) >= rank).then(|| Affine::from_centre(axes.as_ref(), &centres)))
}
