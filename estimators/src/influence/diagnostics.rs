//! Tests of whether the sandwich variance exists, and of whether it contradicts the model-based one.

use faer::MatRef;

use super::operations::{reciprocals, variances};
use crate::core::{Changes, Perturbations};

/// Fewer of the largest influences than this say nothing about their tail.
const MIN_TAIL_SIZE: usize = 10;

/// The tail is too heavy if Hill's estimate exceeds 1 by this many of its standard errors.
const TAIL_Z: f64 = 3.0;

/// The variances disagree if their mean ratio is beyond this factor and this many standard errors from 1.
const MEAN_RATIO: Threshold = Threshold { factor: 1.1, z: 3.0 };

/// They also disagree if the ratio of a single parameter is. There are many, so this needs more evidence.
const SINGLE_RATIO: Threshold = Threshold { factor: 1.5, z: 4.5 };

/// With p parameters and n rows, the ratio under a true model can differ from 1 by this multiple of p/n, because
/// the rows' influences are taken at estimates that were fitted to them.
const SMALL_SAMPLE_SLACK: f64 = 2.0;

/// A difference between the robust and the model-based variances.
#[derive(Clone, Copy)]
pub(super) struct Disagreement {
    /// The mean ratio of the robust variances to the model-based ones.
    pub ratio: f64,
    /// Whether it is more than the smallness of the sample explains.
    pub shows_poor_fit: bool,
}

/// What one ratio of variances shows, from the weakest finding to the strongest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Evidence {
    None,
    /// The robust variance is larger, but the sample is small enough to explain that.
    Larger,
    PoorFit,
}

/// How far from 1 a ratio of variances must be to matter, and to be more than chance.
struct Threshold {
    factor: f64,
    z: f64,
}

/// For each perturbation, Σᵣ δᵣ² / vᵣ over the rows r of `changes`, given their `variances` v.
fn standardized_squares(changes: MatRef<'_, f64>, variances: &[f64]) -> Vec<f64> {
    let precisions = reciprocals(variances);
    let sum = |column: faer::ColRef<'_, f64>| {
        column.iter().zip(&precisions).map(|(change, precision)| change * change * precision).sum()
    };
    changes.col_iter().map(sum).collect()
}

/// Whether the influences appear to have an infinite variance, as those of a covariance do without fourth moments.
///
/// If their squares have the tail P(q > x) ∝ x^(−1/γ), the variance is finite only for γ < 1. Hill's
/// estimate of γ is the mean logarithm of the K largest over the next, with the standard error γ/√K.
pub(super) fn has_heavy_tails(changes: &Changes, perturbations: &Perturbations) -> bool {
    let loadings = changes.loadings.subcols(0, perturbations.count());
    let squares = standardized_squares(loadings, &variances(loadings));
    let mut sizes: Vec<f64> =
        squares.iter().zip(&perturbations.copies).map(|(q, c)| q / c).collect();
    let tail_size = sizes.len().isqrt();
    if tail_size < MIN_TAIL_SIZE {
        return false;
    }
    let (tail, &mut next, _) = sizes.select_nth_unstable_by(tail_size, |a, b| b.total_cmp(a));
    let index = tail.iter().map(|size| (size / next).ln()).sum::<f64>() / tail_size as f64;
    index > 1.0 + TAIL_Z / (tail_size as f64).sqrt()
}

/// Compares the `robust` variances with the `model_based` ones, by a form of White's information-matrix test.
///
/// Under `only_larger` a smaller robust variance is no disagreement. Nor is it one if the sample's smallness can
/// explain it, whereas a larger one is then still the safer to report.
pub(super) fn variance_disagreement(
    robust: &Changes,
    model_based: &Changes,
    perturbations: &Perturbations,
    only_larger: bool,
) -> Option<Disagreement> {
    let total_rows: f64 = perturbations.rows.iter().sum();
    let is_on_bound = |r: usize| robust.labels.get(r).is_some_and(|label| label.is_on_bound);
    let free: Vec<usize> = (0..robust.labels.len()).filter(|&r| !is_on_bound(r)).collect();
    let slack =
        1.0 + SMALL_SAMPLE_SLACK * (robust.loadings.nrows() + free.len()) as f64 / total_rows;

    // `squares` has each perturbation's part of a ratio. Any further parts are a prior's, and are constant.
    let evidence = |squares: &[f64], threshold: &Threshold| {
        let ratio: f64 = squares.iter().sum();
        let per_row = squares[..perturbations.count()].iter().sum::<f64>() / total_rows;
        let parts = squares.iter().zip(&perturbations.rows).zip(&perturbations.copies);
        let variance: f64 = parts.map(|((q, rows), c)| (q - rows * per_row).powi(2) / c).sum();
        // Under the hypothesis that the ratio is `null`, its standard error is in proportion to that.
        let z = |null: f64| (ratio / null - 1.0) * ratio / variance.sqrt();
        let is_above = |null: f64| ratio > null * threshold.factor && z(null) > threshold.z;
        let is_below = |null: f64| ratio * threshold.factor < null && z(null) < -threshold.z;
        if is_above(slack) || (!only_larger && is_below(slack.recip())) {
            Evidence::PoorFit
        } else if is_above(1.0) {
            Evidence::Larger
        } else {
            Evidence::None
        }
    };

    let mut pooled = vec![0.0; robust.loadings.ncols()];
    let mut parameters = 0.0;
    let mut strongest = Evidence::None;
    let rows = (robust.loadings.row_iter().zip(model_based.loadings.row_iter()))
        .chain(free.iter().map(|&r| (robust.parameters.row(r), model_based.parameters.row(r))));
    for (changes, under_model) in rows {
        let variance = under_model.squared_norm_l2();
        if variance > 0.0 {
            let squares: Vec<f64> =
                changes.iter().map(|change| change * change / variance).collect();
            strongest = strongest.max(evidence(&squares, &SINGLE_RATIO));
            pooled.iter_mut().zip(squares).for_each(|(sum, square)| *sum += square);
            parameters += 1.0;
        }
    }
    pooled.iter_mut().for_each(|sum| *sum /= parameters);
    strongest = strongest.max(evidence(&pooled, &MEAN_RATIO));
    (strongest > Evidence::None).then(|| Disagreement {
        ratio: pooled.iter().sum(),
        shows_poor_fit: strongest == Evidence::PoorFit,
    })
}
