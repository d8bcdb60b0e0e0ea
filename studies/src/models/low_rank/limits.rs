//! The error that an estimator tends to as n grows, on the low-rank model.

use latentkit_estimators::faer::Mat;
use latentkit_estimators::{
    Context, Data, Estimator, NoiseMixture, Observation, Pca, Psi, Ridge, WarningKind,
    subspace_error,
};

use super::parameters::{LowRank, Response, Subspace};
use crate::models::distributions::{CONTAMINATED, Shape};

/// Nodes of the integral over the latent. Those less likely than `RARE` are left out.
const NODES: usize = 160;
const RARE: f64 = 1e-10;

/// Steps over 180 degrees in the search for the best line, which is then refined.
const STEPS: usize = 60;

/// The rows that stand for a population of binary patterns, and the most columns that they can resolve.
const ROWS: usize = 1 << 18;
const MOST_BINARY_COLUMNS: usize = 12;

/// A limit below this is the solvers' tolerance, and stands for 0.
const NEGLIGIBLE: f64 = 1e-5;

pub(super) fn limit(model: &LowRank, estimator: &dyn Estimator) -> Option<f64> {
    let limit = if estimator.accepts().covariance {
        second_moment(model, estimator)
    } else {
        joint(model, estimator)
    }?;
    Some(if limit < NEGLIGIBLE { 0.0 } else { limit })
}

/// An estimator that needs only the covariance tends to its fit of the population's.
fn second_moment(model: &LowRank, estimator: &dyn Estimator) -> Option<f64> {
    if model.has_missing_cells() && !estimator.accepts().missing {
        return None;
    }
    let centred = estimator.roles().intercept;
    let covariance = model.population_covariance(centred)?;
    let fit = estimator.fit(&Data::from_covariance(covariance.as_ref()).ok()?, model.rank).ok()?;
    let report = fit.report();
    if !report.stop.is_ok()
        || report.warnings.iter().any(|warning| warning.kind() == WarningKind::NotIdentified)
    {
        return None;
    }
    subspace_error(model.fixed_directions()?.as_ref(), fit.basis()?).ok()
}

/// Joint maximum likelihood maximises a mean over rows, so it tends to the subspace that maximises the population's mean.
fn joint(model: &LowRank, estimator: &dyn Estimator) -> Option<f64> {
    let intercept = estimator.roles().intercept;
    match (estimator.joint_likelihood()?, lasting_ridge(estimator)) {
        (Observation::Logistic, Ridge::Auto) => penalised_logistic(model, estimator),
        (_, ridge) if ridge != Ridge::Fixed(0.0) => None,
        (Observation::Gaussian(_), _) => least_squares(model, intercept),
        _ if intercept => None,
        (assumed, _) => in_plane(model, own_law(model, assumed)?),
    }
}

/// The ridge of `estimator`, or 0 if it leaves no trace in the limit. Under additive noise, one that fades does not.
fn lasting_ridge(estimator: &dyn Estimator) -> Ridge {
    let is_additive = matches!(
        estimator.joint_likelihood(),
        Some(Observation::Gaussian(_) | Observation::Laplace(_) | Observation::Mixture(_))
    );
    let ridge = estimator.roles().ridge;
    ridge.filter(|&ridge| !(is_additive && ridge == Ridge::Fading)).unwrap_or(Ridge::Fixed(0.0))
}

/// The limit of Baik, Ben Arous and Péché for least squares as d/n stays at γ, under equal noise with a fourth moment.
///
/// A component whose variance is θ times the noise's is found with the squared cosine (1 − γ/θ²)/(1 + γ/θ), or not at all if θ ≤ √γ.
pub(super) fn spiked(model: &LowRank, estimator: &dyn Estimator, n: usize) -> Option<f64> {
    let is_least_squares = matches!(estimator.joint_likelihood(), Some(Observation::Gaussian(_)))
        && lasting_ridge(estimator) == Ridge::Fixed(0.0);
    let is_centred = estimator.roles().intercept || model.intercepts.iter().all(|&b| b == 0.0);
    let has_unit_axes = matches!(model.subspace, Subspace::Cosine | Subspace::Random);
    (is_least_squares && is_centred && has_unit_axes && is_plain(model)).then_some(())?;
    let weakest = (0..model.rank).map(|a| model.latent_scale(a)).fold(f64::INFINITY, f64::min);
    let strength = (weakest / common_noise(model)?).powi(2) * model.latent.variance()?
        / model.noise.variance()?;
    let ratio = model.dim as f64 / n as f64;
    Some((1.0 - ((1.0 - ratio / strength.powi(2)) / (1.0 + ratio / strength)).max(0.0)).sqrt())
}

fn is_plain(model: &LowRank) -> bool {
    !model.has_missing_cells() && !model.has_weights()
}

/// The scale of the noise, if it is additive and the same in every column.
fn common_noise(model: &LowRank) -> Option<f64> {
    let scale = model.noise_scale(0);
    let is_common = (1..model.dim).all(|j| model.noise_scale(j) == scale);
    (model.observation == Response::Additive && is_common).then_some(scale)
}

/// Under inverse-variance weights the noise adds the same to the mean loss of every subspace.
fn least_squares(model: &LowRank, intercept: bool) -> Option<f64> {
    if is_plain(model) {
        return limit(model, &Pca::default().intercept(intercept));
    }
    common_noise(model).and(model.noise.variance())?;
    (intercept || (0..model.dim).all(|j| model.intercept(j) == 0.0)).then_some(0.0)
}

/// The law of the observations, if it is the `assumed` one.
fn own_law(model: &LowRank, assumed: Observation) -> Option<Observation> {
    match (&assumed, model.observation, model.noise) {
        (Observation::Poisson, Response::PoissonLog, _)
        | (Observation::Logistic, Response::BernoulliLogit, _) => Some(assumed),
        (Observation::Laplace(_), _, Shape::Laplace) => {
            Some(Observation::Laplace(common_noise(model)? / 2.0_f64.sqrt()))
        }
        (Observation::Mixture(known), _, Shape::Contaminated) => {
            is_contaminated(known, common_noise(model)?).then_some(assumed)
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
    let truth = model.fixed_directions().filter(|_| model.rank == 1 && is_plain(model))?;
    let (latents, probabilities): (Vec<f64>, Vec<f64>) =
        model.latent.nodes(NODES).into_iter().filter(|node| node.1 > RARE).unzip();
    let signal =
        |i: usize, j| model.intercept(j) + truth[(j, 0)] * model.latent_scale(0) * latents[i];
    Some((Mat::from_fn(latents.len(), model.dim, signal), probabilities, truth))
}

/// The error of the line that maximises Ψ averaged over the signal, if Ψ is exact and there is one such line.
fn in_plane(model: &LowRank, law: Observation) -> Option<f64> {
    let (signals, probabilities, truth) = signals(model).filter(|_| model.dim == 2)?;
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
    let (d, observation) = (model.dim, model.observation);
    let is_binary = matches!(observation, Response::BernoulliLogit | Response::BernoulliMean);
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
