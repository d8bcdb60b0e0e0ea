//! What a fit says of its own latents: whether they are independent, not Gaussian, and more than noise.

use faer::{Mat, MatRef};

use super::model::InvertibleEncoder;
use super::reduction::Reduction;
use super::search::quick_ica;
use crate::core::{Context, Fit, Place, Report, Result, WarningKind};
use crate::numerics::linalg;
use crate::supervised::affine::Scaling;
use crate::supervised::head::mean;

/// A pair of latents is called dependent above this plus [`CHANCE`] over the number of validation rows.
const DEPENDENT: f64 = 0.01;
const CHANCE: f64 = 25.0;

/// A direction among the latents is not held by the data if noise makes more than this share of its variance.
const NOISY: f64 = 0.25;

/// Records the dependence that is left on `rows` validation rows, and warns if a pair has much.
pub(super) fn of_dependence(report: &mut Report, dependence: &Mat<f64>, rows: usize) {
    let pairs: Vec<(usize, usize)> =
        (0..dependence.nrows()).flat_map(|b| (0..b).map(move |a| (a, b))).collect();
    let Some(&(a, b)) = pairs.iter().max_by(|&&a, &&b| dependence[a].total_cmp(&dependence[b]))
    else {
        return;
    };
    report.record(
        "dependence",
        mean(&pairs.iter().map(|&pair| dependence[pair]).collect::<Vec<f64>>()),
    );
    report.record("largest_dependence", dependence[(a, b)]);
    if dependence[(a, b)] > DEPENDENT + CHANCE / rows as f64 {
        let detail = format!(
            "latents {} and {} are still dependent on the validation rows ({:.3}), so the mixing is not \
             undone; more `starts` or `epochs` may help, or the true latents may be dependent",
            a + 1,
            b + 1,
            dependence[(a, b)]
        );
        report.warn(WarningKind::NotIdentified, Place::Whole, detail);
    }
}

/// Warns if the `latents` look Gaussian.
pub(super) fn of_shapes(
    report: &mut Report,
    latents: MatRef<'_, f64>,
    context: &Context,
) -> Result<()> {
    let linear = quick_ica(latents, context)?;
    if linear.report().warnings.iter().any(|warning| warning.kind() == WarningKind::GaussianSources)
    {
        let detail = "two or more latents look Gaussian, so their rotation may be arbitrary";
        report.warn(WarningKind::GaussianSources, Place::Whole, detail);
    }
    Ok(())
}

/// Records how much of the standardised validation `rows` the code keeps, and how far their latents
/// move under more noise of the size that they have. A latent too many is made of noise, and moves most.
pub(super) fn of_reduction(
    report: &mut Report,
    (reduction, encoder): (&Reduction, &InvertibleEncoder),
    rows: MatRef<'_, f64>,
    context: &Context,
) -> Result<()> {
    report.record("directions_kept", reduction.directions() as f64);
    report.record("validation_explained", reduction.explained(rows));
    let codes = [reduction.encode(rows), reduction.encode_with_more_noise(rows, context)];
    let [latents, noisier] = codes.map(|code| encoder.encode(code.as_ref()));
    let scaling = Scaling::standardising(latents.as_ref(), 1.0)?;
    let moves = scaling.apply(noisier.as_ref()) - scaling.apply(latents.as_ref());
    let lengths = linalg::singular_values(moves.as_ref())?;
    let shares: Vec<f64> =
        lengths.iter().map(|length| length * length / rows.nrows() as f64).collect();
    report.record("largest_noise_share", shares[0]);
    let (rank, noisy) = (reduction.rank(), shares.iter().filter(|&&share| share > NOISY).count());
    if noisy > 0 {
        // Ledermann's bound: below it the columns' noise is not identified.
        let doubt = match (rows.ncols() - rank).pow(2) < rows.ncols() + rank {
            true => ". But so few spare columns cannot tell noise from a curved mixing",
            false => "",
        };
        let detail = format!(
            "noise makes over {:.0}% of {noisy} of the {rank} latents, so the data may hold only {}; try a lower rank{doubt}",
            100.0 * NOISY,
            rank - noisy
        );
        report.warn(WarningKind::NotIdentified, Place::Whole, detail);
    }
    Ok(())
}
