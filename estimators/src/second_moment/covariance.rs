//! The covariance of data with or without missing cells.

use std::collections::BTreeSet;

use faer::Mat;

use super::em_covariance::{self, EmCovariance};
use super::polychoric::{self, Item};
use crate::core::{
    Context, Data, Error, Guess, Place, Remedy, Report, Result, Size, Stop, choices,
};
use crate::numerics::centred::Centred;
use crate::numerics::linalg;

/// The pairwise sums take at least this many rows at a time, which keeps their products efficient.
const MIN_BLOCK_ROWS: usize = 256;

choices! {
    /// How a covariance is estimated where cells are missing.
    pub enum Gaps {
        /// By Gaussian maximum likelihood, or pairwise if the EM algorithm would be too slow.
        Em,
        /// Each pair of columns from its own rows, as in R's `use = "pairwise"`.
        Pairwise,
        /// By Gaussian maximum likelihood, however long that takes.
        EmAlways,
    }
}

impl Gaps {
    /// Whether the covariance of `data` with missing cells is estimated by the EM algorithm.
    pub(super) fn uses_em(self, data: &Data<'_>) -> bool {
        self == Self::EmAlways || (self == Self::Em && em_covariance::is_affordable(data))
    }

    /// The automatic choices to report to the user. There is one if `Em` was asked for but would be
    /// too slow on `data`, so that pairwise covariances are used.
    pub(super) fn guesses(self, data: &Data<'_>) -> Vec<Guess> {
        if self != Self::Em || data.missing_cells() == 0 || self.uses_em(data) {
            return Vec::new();
        }
        let reason = "EM would be slow on so many columns and missing cells (`em-always` runs it)";
        vec![Guess::new("gaps", Self::Pairwise, reason)]
    }
}

/// Which matrix of second moments is wanted.
#[derive(Clone, Copy, Debug)]
pub(crate) struct MomentOptions {
    pub intercept: bool,
    pub correlation: bool,
    pub gaps: Gaps,
}

/// A covariance or correlation matrix, with the columns' means and standard deviations.
pub(super) struct Moments {
    /// The matrix itself. A column that never varies has zeros here, on the diagonal too.
    pub matrix: Mat<f64>,
    /// The column means, or zeros without an intercept.
    pub means: Vec<f64>,
    pub deviations: Vec<f64>,
    /// The pairs (i, j), j < i, that have too few rows in common to define a covariance. The matrix
    /// has 0 there.
    pub undefined_pairs: Vec<(usize, usize)>,
    /// How the EM algorithm ended, if it was used.
    pub stop: Stop,
}

impl Moments {
    /// Estimates the moments of `data`: directly if it is complete, and otherwise by EM or pairwise
    /// deletion.
    pub(super) fn new(data: &Data<'_>, options: MomentOptions, context: &Context) -> Result<Self> {
        let MomentOptions { intercept, correlation, gaps } = options;
        if data.missing_cells() == 0 {
            let covariance = complete_covariance(data, intercept, context)?;
            return Ok(Self::from_covariance(covariance, data.centre(intercept), correlation));
        } else if !gaps.uses_em(data) {
            return pairwise(data, intercept, correlation, context);
        }
        let Self { deviations, undefined_pairs, .. } = pairwise(data, intercept, false, context)?;
        let EmCovariance { means, mut covariance, stop } =
            em_covariance::estimate(data, intercept, &deviations, context)?;
        // The likelihood says nothing of these pairs, so EM's values for them are arbitrary.
        for &(i, j) in &undefined_pairs {
            covariance[(i, j)] = 0.0;
            covariance[(j, i)] = 0.0;
        }
        Ok(Self { undefined_pairs, stop, ..Self::from_covariance(covariance, means, correlation) })
    }

    /// The polychoric correlations of `items`, whose latent normal variables have mean 0 and
    /// variance 1. A constant item's entries are 0. So is an undefined correlation, whose pair is
    /// listed in `undefined_pairs`.
    pub(super) fn polychoric(items: &[Item], context: &Context) -> Result<Self> {
        let mut matrix = polychoric::correlations_of_items(items, context)?;
        let deviations: Vec<f64> =
            items.iter().map(|item| f64::from(item.proportions.len() > 1)).collect();
        let mut undefined_pairs = Vec::new();
        for (i, j) in (0..items.len()).flat_map(|i| (0..=i).map(move |j| (i, j))) {
            let both_vary = deviations[i] * deviations[j] > 0.0;
            if both_vary && matrix[(i, j)].is_nan() {
                undefined_pairs.push((i, j));
            }
            if !both_vary || matrix[(i, j)].is_nan() {
                matrix[(i, j)] = 0.0;
            }
        }
        linalg::mirror_lower(&mut matrix);
        Ok(Self {
            matrix,
            means: vec![0.0; items.len()],
            deviations,
            undefined_pairs,
            stop: Stop::Exact,
        })
    }

    /// Takes the standard deviations from a covariance `matrix`, and scales it to correlations if
    /// `correlation`.
    fn from_covariance(mut matrix: Mat<f64>, means: Vec<f64>, correlation: bool) -> Self {
        let deviations: Vec<f64> = (0..matrix.nrows()).map(|j| matrix[(j, j)].sqrt()).collect();
        if correlation {
            for (j, deviation) in deviations.iter().enumerate() {
                for (cell, other) in matrix.col_as_slice_mut(j).iter_mut().zip(&deviations) {
                    *cell = if other * deviation > 0.0 { *cell / (other * deviation) } else { 0.0 };
                }
            }
        }
        Self { matrix, means, deviations, undefined_pairs: Vec::new(), stop: Stop::Exact }
    }

    /// The bytes that forming and fitting the matrix takes. Missing cells need four sums for each
    /// pair of columns, and a standardised copy of the rows.
    pub(super) fn memory(size: Size) -> f64 {
        let n = size.rows as f64;
        let d = size.columns as f64;
        8.0 * if size.missing { 12.0 * d * d + 2.0 * n * d } else { 3.0 * d * d }
    }

    /// The columns that are in a pair whose covariance is undefined, as the location for a warning
    /// or an error.
    pub(super) fn place_of_undefined_pairs(&self) -> Place {
        Place::columns(
            self.undefined_pairs.iter().flat_map(|&(i, j)| [i, j]).collect::<BTreeSet<usize>>(),
        )
    }

    /// Adds to the `report` that the EM algorithm did not converge, if so.
    pub(super) fn record_convergence(&self, report: &mut Report) {
        report.add_step("the EM estimate of the covariance", self.stop);
    }
}

/// The sample covariance of complete `data`, with divisor n − 1, or the data itself if that is a
/// covariance matrix. Without an `intercept` it is the second moments about zero, with divisor n.
fn complete_covariance(data: &Data<'_>, intercept: bool, context: &Context) -> Result<Mat<f64>> {
    let d = data.columns();
    if data.is_covariance() {
        return Ok(Mat::from_fn(d, d, |i, j| data.values()[(i.max(j), i.min(j))]));
    }
    let centre = data.centre(intercept);
    let mut gram = match data.known_gram(&centre) {
        Some(gram) => gram,
        None => Centred::new(data.values(), &centre).shared_gram(context)?,
    };
    gram /= (data.rows() - usize::from(intercept)) as f64;
    Ok(gram)
}

/// The d × 4d matrix [ZᵀZ, MᵀM, ZᵀM, (Z∘Z)ᵀM], where Z is the data less its `means`, with 0 where a cell is
/// missing, and M marks the observed cells. The first two parts are lower triangles, and the last is formed
/// only for a `correlation`.
pub(super) fn pairwise_sums(
    data: &Data<'_>,
    means: &[f64],
    correlation: bool,
    context: &Context,
) -> Mat<f64> {
    let d = data.columns();
    let centred = Centred::new(data.values(), means);
    centred.sum_blocks(context, d, 4 * d, MIN_BLOCK_ROWS, |sums, block| {
        let masked = |value: fn(f64) -> f64| {
            Mat::from_fn(block.nrows(), d, |i, j| {
                if block[(i, j)].is_nan() { 0.0 } else { value(block[(i, j)]) }
            })
        };
        let filled = masked(|z| z);
        let mask = masked(|_| 1.0);
        linalg::add_lower_gram(sums.subcols_mut(0, d), filled.as_ref());
        linalg::add_lower_gram(sums.subcols_mut(d, d), mask.as_ref());
        linalg::multiply_add(sums.subcols_mut(2 * d, d), 1.0, filled.transpose(), mask.as_ref());
        if correlation {
            let squares = masked(|z| z * z);
            linalg::multiply_add(
                sums.subcols_mut(3 * d, d),
                1.0,
                squares.transpose(),
                mask.as_ref(),
            );
        }
    })
}

/// The covariances, or the correlations if `correlation`, under pairwise deletion. Each pair of
/// columns has its own rows, means and count, and for a correlation its own standard deviations.
/// Without an `intercept` the moments are about zero.
///
/// A pair with fewer than two rows in common, or whose correlation involves a column that is
/// constant on them, gets 0 and is listed as undefined. A column with fewer than two observed cells
/// is an error.
fn pairwise(
    data: &Data<'_>,
    intercept: bool,
    correlation: bool,
    context: &Context,
) -> Result<Moments> {
    let d = data.columns();
    let means = data.centre(intercept);
    let sums = pairwise_sums(data, &means, correlation, context);
    let [products, counts, totals, squares] = [0, 1, 2, 3].map(|part| sums.subcols(part * d, d));

    let mut matrix = Mat::zeros(d, d);
    let mut deviations = vec![0.0; d];
    let mut undefined_pairs = Vec::new();
    for (i, j) in (0..d).flat_map(|i| (0..=i).rev().map(move |j| (i, j))) {
        let count = counts[(i, j)];
        if count < 2.0 && i == j {
            let error = Error::data("fewer than 2 rows are observed, so the variance is undefined");
            return Err(error.at(Place::columns([j])).with_remedy(Remedy::DropColumns));
        } else if count < 2.0 {
            undefined_pairs.push((i, j));
            continue;
        }
        let about_means =
            |sum: f64, a: f64, b: f64| if intercept { sum - a * b / count } else { sum };
        let product = about_means(products[(i, j)], totals[(i, j)], totals[(j, i)]);
        matrix[(i, j)] = product / (count - f64::from(intercept));
        if i == j {
            deviations[j] = matrix[(j, j)].sqrt();
        }
        if correlation {
            // The length of column a over the rows that also have column b, unless it is constant there.
            let length = |a: usize, b: usize| {
                let sum = about_means(squares[(a, b)], totals[(a, b)], totals[(a, b)]);
                (sum > count * f64::EPSILON * squares[(a, b)]).then(|| sum.sqrt())
            };
            let (Some(first), Some(second)) = (length(i, j), length(j, i)) else {
                matrix[(i, j)] = 0.0;
                undefined_pairs.push((i, j));
                continue;
            };
            matrix[(i, j)] = product / (first * second);
        }
    }
    linalg::mirror_lower(&mut matrix);
    if correlation {
        // A column that never varies is known to covary with nothing.
        undefined_pairs.retain(|&(i, j)| i != j && deviations[i] > 0.0 && deviations[j] > 0.0);
    }
    Ok(Moments { matrix, means, deviations, undefined_pairs, stop: Stop::Exact })
}
