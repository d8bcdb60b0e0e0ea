//! The scores and the fitted values of any rows, under an approximate fit's own normal posteriors.

use faer::Mat;

use super::approximate::Objective;
use super::columns::Column;
use super::fit::MarginalFit;
use super::gaussian_posterior::PosteriorMoments;
use super::patterns::Patterns;
use super::{scoring, sparse};
use crate::core::{AxisRotation, Context, Data, Offset, Result, memory};
use crate::likelihood::MarginalFamily;

/// The fitted values are held this many times over while they are assembled.
const FITTED_COPIES: f64 = 3.0;

/// The posterior means and standard deviations of the rows' latents, after the `rotation` if there is one.
pub(super) fn posterior_moments(
    fit: &MarginalFit,
    rows: &Data<'_>,
    rotation: Option<&dyn AxisRotation>,
    context: &Context,
) -> Result<PosteriorMoments> {
    let k = fit.slopes.ncols();
    let map = rotation.map_or_else(|| Mat::identity(k, k), AxisRotation::on_scores);
    let columns = fit.columns();
    let patterns = patterns(fit, rows, context)?;
    let found = Objective::new(fit.approximation, &columns, &patterns, fit.layout(), context)
        .posterior_moments(&fit.point(), map.as_ref())?;
    Ok(PosteriorMoments {
        means: patterns.expand_to_rows(k, |p, a| found[(p, a)]),
        deviations: patterns.expand_to_rows(k, |p, a| found[(p, k + a)]),
    })
}

/// The posterior mean of each cell's expected value.
pub(super) fn fitted_values(
    fit: &MarginalFit,
    rows: &Data<'_>,
    context: &Context,
) -> Result<Mat<f64>> {
    let d = fit.intercepts.len();
    let bytes = FITTED_COPIES * size_of::<f64>() as f64 * rows.rows() as f64 * d as f64;
    memory::require(bytes, || format!("the fitted values of {} × {d} cells", rows.rows()))?;
    let columns = fit.columns();
    let patterns = patterns(fit, rows, context)?;
    let means = Objective::new(fit.approximation, &columns, &patterns, fit.layout(), context)
        .expected_cells(&fit.point())?;
    Ok(patterns.expand_to_rows(d, |p, j| means[(p, j)]))
}

/// The patterns of `rows`, which stay sparse where they can.
fn patterns(fit: &MarginalFit, rows: &Data<'_>, context: &Context) -> Result<Patterns> {
    context.checkpoint(0, 0)?;
    let columns = fit.columns();
    let families: Vec<MarginalFamily> = columns.iter().map(|column| column.family).collect();
    // Offsets that the fit did not have are refused on the dense path.
    let stays_sparse = sparse::is_suitable(rows, &families)
        && !columns.iter().any(Column::is_recoded)
        && (fit.offset != Offset::None || rows.offsets().is_none());
    if !stays_sparse {
        return scoring::patterns(fit, rows, context);
    }
    MarginalFamily::ByColumn.accepts().with_sparse().check_new_rows(rows, fit.slopes().nrows())?;
    let kept: Vec<usize> = (0..columns.len()).map(|j| fit.index_in_table(j)).collect();
    let table =
        sparse::checked_table(rows, &kept, families[0]).map_err(|error| match fit.varying() {
            Some(varying) => varying.expand_error(error),
            None => error,
        })?;
    Ok(sparse::patterns(table, fit.offset.resolve(rows)?.as_deref()))
}
