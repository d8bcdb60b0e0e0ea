//! Checks of the fitted latents: whether they are independent, not Gaussian, and more than noise.

use faer::{Mat, MatRef};

use super::growth::quick_ica;
use super::model::InvertibleEncoder;
use super::reduction::Reduction;
use crate::core::{Context, Fit, Place, Remedy, Report, Result, WarningKind};
use crate::numerics::linalg;
use crate::supervised::head::mean;
use crate::supervised::scaling::Scaling;

/// Two latents count as dependent if their HSIC is above the first of these, plus the second divided by
/// the number of validation rows, which allows for sampling error.
const MAX_DEPENDENCE: f64 = 0.01;
const SAMPLING_ALLOWANCE: f64 = 25.0;

/// The data does not determine a direction among the latents if noise makes up more than this fraction
/// of its variance.
const MAX_NOISE_FRACTION: f64 = 0.25;

/// Whether some pair of latents is dependent, given the matrix of their normalised Hilbert-Schmidt
/// independence criterion (HSIC) on `rows` validation rows. The threshold is the project's own.
pub(super) fn are_dependent(dependence: &Mat<f64>, rows: usize) -> bool {
    let limit = MAX_DEPENDENCE + SAMPLING_ALLOWANCE / rows as f64;
    (0..dependence.nrows()).any(|b| (0..b).any(|a| dependence[(a, b)] > limit))
}

/// Records the mean and the largest of the pairwise `dependence` on `rows` validation rows, and warns
/// if the latents [are dependent](are_dependent).
pub(super) fn check_independence(dependence: &Mat<f64>, rows: usize, report: &mut Report) {
    let pairs: Vec<(usize, usize)> =
        (0..dependence.nrows()).flat_map(|b| (0..b).map(move |a| (a, b))).collect();
    let Some(&(a, b)) = pairs.iter().max_by(|&&x, &&y| dependence[x].total_cmp(&dependence[y]))
    else {
        return;
    };
    let largest = dependence[(a, b)];
    let values: Vec<f64> = pairs.iter().map(|&pair| dependence[pair]).collect();
    report.record("dependence", mean(&values));
    report.record("largest_dependence", largest);
    if are_dependent(dependence, rows) {
        let detail = format!(
            "latents {} and {} are still dependent on the validation rows ({largest:.3}), \
                so either the encoder has not inverted the mixing or the true latents are \
                dependent",
            a + 1,
            b + 1,
        );
        let remedies = [Remedy::increase("starts"), Remedy::increase("epochs")];
        report.warn_with_remedies(WarningKind::NotIdentified, Place::Whole, detail, remedies);
    }
}

/// Warns if two or more of the `latents` look Gaussian to FastICA.
pub(super) fn check_non_gaussianity(
    latents: MatRef<'_, f64>,
    report: &mut Report,
    context: &Context,
) -> Result<()> {
    let ica = quick_ica(latents, context)?;
    if ica.report().warnings.iter().any(|warning| warning.kind() == WarningKind::GaussianSources) {
        let detail = "two or more latents look Gaussian, so their rotation may be arbitrary";
        report.warn(WarningKind::GaussianSources, Place::Whole, detail);
    }
    Ok(())
}

/// Records how many directions the dimension `reduction` keeps and how much of the standardised
/// validation `rows` it reconstructs, and warns of latents that are largely noise.
///
/// It doubles the noise variance of the rows, and measures how far the standardised latents move.
/// Each eigenvalue of the second moment of those displacements is one direction's noise fraction.
/// The largest is recorded, and those above `MAX_NOISE_FRACTION` are counted in the warning.
pub(super) fn check_reduction(
    reduction: &Reduction,
    encoder: &InvertibleEncoder,
    rows: MatRef<'_, f64>,
    report: &mut Report,
    context: &Context,
) -> Result<()> {
    let (n, d) = rows.shape();
    report.record("directions_kept", reduction.directions() as f64);
    report.record("validation_explained", reduction.explained_variance(rows));
    let latents = encoder.encode(reduction.encode(rows).as_ref());
    let perturbed = encoder.encode(reduction.encode_with_added_noise(rows, context).as_ref());
    let scaling = Scaling::fit(latents.as_ref())?;
    let displacements = scaling.apply(perturbed.as_ref()) - scaling.apply(latents.as_ref());
    let singular_values = linalg::singular_values(displacements.as_ref())?;
    let noise_fractions: Vec<f64> = singular_values.iter().map(|s| s * s / n as f64).collect();
    report.record("largest_noise_share", noise_fractions[0]);
    let noisy = noise_fractions.iter().filter(|&&fraction| fraction > MAX_NOISE_FRACTION).count();
    if noisy > 0 {
        let rank = reduction.rank();
        let mut detail = format!(
            "noise accounts for over {:.0}% of {noisy} of the {rank} latents, so the data \
                may contain only {}",
            100.0 * MAX_NOISE_FRACTION,
            rank - noisy
        );
        // Beyond Ledermann's bound the columns' noise variances are not identified.
        if (d - rank).pow(2) < d + rank {
            detail += ", although with so few more columns than latents, noise cannot be \
                distinguished from a nonlinear mixing";
        }
        report.warn_with_remedies(
            WarningKind::NotIdentified,
            Place::Whole,
            detail,
            [Remedy::LowerRank],
        );
    }
    Ok(())
}
