//! The limits of the joint maximum-likelihood estimators.
//!
//! Each maximises a mean over rows, so it tends to the subspace that maximises the population's mean.

use latentkit_estimators::faer::Mat;
use latentkit_estimators::{
    Context, Data, Estimator, NoiseMixture, Observation as Law, Pca, Psi, subspace_error,
};

use crate::DataModel;
use crate::models::distributions::{CONTAMINATED, Shape};
use crate::models::low_rank::{LowRank, Observation};

/// Nodes of the integral over the latent. Those less likely than `RARE` are left out.
const NODES: usize = 160;
const RARE: f64 = 1e-10;

/// Steps over 180 degrees in the search for the best line, which is then refined.
const STEPS: usize = 60;

/// The rows that stand for a population of binary patterns, and the most columns that they can resolve.
const ROWS: usize = 1 << 18;
const MOST_BINARY_COLUMNS: usize = 12;

pub(super) fn limit(model: &LowRank, estimator: &dyn Estimator) -> Option<f64> {
    let settings = estimator.settings();
    let intercept = settings.get("intercept")? == "true";
    let ridge = settings.get("ridge")?;
    match estimator.name() {
        "logistic" if ridge == "auto" => penalised_logistic(model, estimator),
        _ if ridge.parse() != Ok(0.0) => None,
        "wlra" => least_squares(model, intercept),
        _ if intercept => None,
        _ => in_plane(model, own_law(model, estimator)?),
    }
}

fn is_plain(model: &LowRank) -> bool {
    !model.has_missing_cells() && !model.has_weights()
}

/// The scale of the noise, if it is additive and the same in every column.
fn common_noise(model: &LowRank) -> Option<f64> {
    let scale = model.noise_scale(0);
    let is_common = (1..model.columns()).all(|j| model.noise_scale(j) == scale);
    (model.observed_as() == Observation::Additive && is_common).then_some(scale)
}

/// Under inverse-variance weights the noise adds the same to the mean loss of every subspace.
fn least_squares(model: &LowRank, intercept: bool) -> Option<f64> {
    if is_plain(model) {
        return super::limit(model, &Pca::default().intercept(intercept));
    }
    common_noise(model).and(model.noise_shape().variance())?;
    (intercept || (0..model.columns()).all(|j| model.intercept(j) == 0.0)).then_some(0.0)
}

/// The law of the observations, if it is the one that `estimator` assumes.
fn own_law(model: &LowRank, estimator: &dyn Estimator) -> Option<Law> {
    let settings = estimator.settings();
    match (estimator.name(), model.observed_as(), model.noise_shape()) {
        ("poisson", Observation::PoissonLog, _) if settings.get("offset")? == "none" => {
            Some(Law::Poisson)
        }
        ("logistic", Observation::BernoulliLogit, _) => Some(Law::Logistic),
        ("laplace", _, Shape::Laplace) => Some(Law::Laplace(common_noise(model)? / 2.0_f64.sqrt())),
        ("mixture", _, Shape::Contaminated) => {
            let list = |name| serde_json::from_str::<Vec<f64>>(&settings.get(name)?).ok();
            let known =
                NoiseMixture::new(&list("proportions")?, &list("means")?, &list("deviations")?)
                    .ok()?;
            is_contaminated(&known, common_noise(model)?).then_some(Law::Mixture(known))
        }
        _ => None,
    }
}

fn is_contaminated(noise: &NoiseMixture, scale: f64) -> bool {
    let same = |a: f64, b: f64| (a - b).abs() <= 1e-9 * b.abs();
    noise.means().len() == CONTAMINATED.len()
        && CONTAMINATED.iter().enumerate().all(|(c, &(p, mean, deviation))| {
            same(noise.proportions()[c], p)
                && same(noise.means()[c], scale * mean)
                && same(noise.deviations()[c], scale * deviation)
        })
}

/// The signals of a model of rank 1, one a row, with their probabilities and the true direction.
fn signals(model: &LowRank) -> Option<(Mat<f64>, Vec<f64>, Mat<f64>)> {
    let truth = model.fixed_directions().filter(|_| model.rank() == 1 && is_plain(model))?;
    let (latents, probabilities): (Vec<f64>, Vec<f64>) =
        model.latent_shape().nodes(NODES).into_iter().filter(|node| node.1 > RARE).unzip();
    let signal =
        |i: usize, j| model.intercept(j) + truth[(j, 0)] * model.latent_scale(0) * latents[i];
    Some((Mat::from_fn(latents.len(), model.columns(), signal), probabilities, truth))
}

/// The error of the line that maximises Ψ averaged over the signal, if Ψ is exact and there is one such line.
fn in_plane(model: &LowRank, law: Law) -> Option<f64> {
    let (signals, probabilities, truth) = signals(model).filter(|_| model.columns() == 2)?;
    let psi = Psi::averaged(law, signals.as_ref(), &probabilities).ok()?;
    let psi = psi.with_context(Context::default().with_threads(1));
    if psi.at(truth.as_ref()).ok()?.standard_error.is_some() {
        return None;
    }
    let [angle] = psi.curve(&[1.0, 0.0], &[0.0, 1.0], STEPS).ok()?.maxima[..] else { return None };
    Some((angle.to_radians() - truth[(1, 0)].atan2(truth[(0, 0)])).sin().abs())
}

/// A ridge that grows as √n keeps its weight against the mean loss, so the limit is the fit of a
/// large table that holds each pattern in its true proportion. Rounding those leaves about three digits.
fn penalised_logistic(model: &LowRank, estimator: &dyn Estimator) -> Option<f64> {
    let (d, observation) = (model.columns(), model.observed_as());
    let is_binary = matches!(observation, Observation::BernoulliLogit | Observation::BernoulliMean);
    let (signals, probabilities, truth) =
        signals(model).filter(|_| is_binary && d <= MOST_BINARY_COLUMNS)?;
    let (mut patterns, mut cumulative) = (Vec::with_capacity(ROWS), 0.0);
    for pattern in 0..1_usize << d {
        for (signal, probability) in signals.row_iter().zip(&probabilities) {
            let cell =
                |j: usize| (f64::from(pattern >> j & 1 == 0) - observation.mean(signal[j])).abs();
            cumulative += probability * (0..d).map(cell).product::<f64>();
        }
        patterns.resize((cumulative * ROWS as f64).round() as usize, pattern);
    }
    let table = Mat::from_fn(patterns.len(), d, |i, j| (patterns[i] >> j & 1) as f64);
    let context = Context::default().with_threads(1);
    let fit = estimator.fit_with(&Data::new(table.as_ref()).ok()?, 1, &context).ok()?;
    let basis =
        fit.basis().filter(|_| fit.report().stop.is_ok() && fit.report().warnings.is_empty())?;
    subspace_error(truth.as_ref(), basis).ok()
}
