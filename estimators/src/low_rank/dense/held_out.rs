//! The choice of the ridge for the dense solver, which holds cells out by giving them weight 0.

use faer::Mat;
use rand::RngExt;

use crate::core::{Context, Data, Fit, Result, Ridge};
use crate::low_rank::shared::ridge::{
    HELD_OUT_FRACTION, HOLD_OUT_STREAM, HeldOutLoss, RidgeChoice,
};

/// Turns the `setting` into a ridge for `data`. `automatic` computes [`Ridge::Auto`]. Under
/// [`Ridge::HeldOut`], `fit` is called to fit the training cells at each candidate ridge.
pub(crate) fn choose_ridge<F: Fit>(
    setting: Ridge,
    data: &Data<'_>,
    automatic: impl Fn() -> Result<f64>,
    context: &Context,
    fit: impl Fn(&Data<'_>, f64) -> Result<F>,
) -> Result<RidgeChoice> {
    RidgeChoice::resolve(setting, &automatic, || search_held_out(data, automatic()?, context, fit))
}

/// Holds out a random tenth of the observed cells, and finds the multiple of the `automatic` ridge that
/// predicts them best.
fn search_held_out<F: Fit>(
    data: &Data<'_>,
    automatic: f64,
    context: &Context,
    fit: impl Fn(&Data<'_>, f64) -> Result<F>,
) -> Result<RidgeChoice> {
    let values = data.values();
    let mut rng = context.rng(HOLD_OUT_STREAM);
    let weight = |i, j| data.weights().map_or(1.0, |weights| weights[(i, j)]);
    let is_observed = |i, j| !f64::is_nan(values[(i, j)]) && weight(i, j) > 0.0;
    let mut training_weights = Mat::from_fn(data.rows(), data.columns(), weight);
    let mut held_out = Vec::new();
    for j in 0..data.columns() {
        // Every column keeps its first cell.
        for i in (0..data.rows()).filter(|&i| is_observed(i, j)).skip(1) {
            if rng.random_bool(HELD_OUT_FRACTION) {
                training_weights[(i, j)] = 0.0;
                held_out.push((i, j));
            }
        }
    }
    let training = data.clone().with_weights(training_weights.as_ref())?;
    RidgeChoice::by_grid_search(automatic, |ridge| {
        let fit = fit(&training, ridge)?;
        let fitted = fit.reconstruct(&training, context)?.into_matrix();
        let mut loss = HeldOutLoss::new(fit.report().stop.is_ok());
        for &(i, j) in held_out.iter().filter(|&&cell| !fitted[cell].is_nan()) {
            loss.add(weight(i, j), fit.cell_loss(j, values[(i, j)], fitted[(i, j)]));
        }
        Ok(loss)
    })
}
