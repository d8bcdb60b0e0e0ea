//! The subspace error that an estimator tends to as n grows, on the low-rank model.
//!
//! The model's *signal* is b + Vu, for intercepts b, a d × k matrix V and latents u. The subspace
//! error is the sine of the largest principal angle between the estimate and the span of V. *Joint*
//! maximum likelihood treats each row's latents as parameters.
//!
//! Each function returns `None` where the limit is not known or cannot be computed.

use latentkit_estimators::faer::Mat;
use latentkit_estimators::{
    Context, Data, Estimator, NoiseMixture, Observation, Pca, Psi, Ridge, WarningKind,
    subspace_error,
};

use super::parameters::{LowRank, Response, Subspace};
use super::population::SignalGrid;
use crate::models::distributions::{BaseDistribution, CONTAMINATED, MixtureComponent};
use crate::models::population::Patterns;

/// The steps over 180 degrees in the search for the best line, which is then refined.
const ANGLE_STEPS: usize = 60;

/// The rows that stand for a population of binary patterns.
const POPULATION_ROWS: usize = 1 << 18;

/// A limit below this is the solvers' tolerance, and stands for 0.
const NEGLIGIBLE_LIMIT: f64 = 1e-5;

/// Two noise mixtures are the same if their parameters agree to this relative tolerance.
const MIXTURE_TOLERANCE: f64 = 1e-9;

/// The limit as n grows with the number of columns fixed.
pub(super) fn population_limit(model: &LowRank, estimator: &dyn Estimator) -> Option<f64> {
    let limit = if estimator.accepts().covariance {
        second_moment_limit(model, estimator)?
    } else {
        joint_likelihood_limit(model, estimator)?
    };
    Some(if limit < NEGLIGIBLE_LIMIT { 0.0 } else { limit })
}

/// The limit for an estimator that needs only second moments: the error of its fit to the
/// population covariance, which is uncentred if it fits no intercept. That fit must converge and be
/// identified.
fn second_moment_limit(model: &LowRank, estimator: &dyn Estimator) -> Option<f64> {
    if model.has_missing_cells() && !estimator.accepts().missing {
        return None;
    }
    let covariance = model.population_covariance(estimator.roles().intercept)?;
    let fit = estimator.fit(&Data::from_covariance(covariance.as_ref()).ok()?, model.rank).ok()?;
    let report = fit.report();
    let is_unidentified =
        report.warnings.iter().any(|warning| warning.kind() == WarningKind::NotIdentified);
    if !report.stop.is_ok() || is_unidentified {
        return None;
    }
    subspace_error(model.fixed_directions()?.as_ref(), fit.basis()?).ok()
}

/// The limit for a joint maximum-likelihood estimator, which tends to the subspace that maximises
/// the expected profile log-likelihood.
///
/// Three cases are computed: logistic loss with the `Auto` ridge, least squares without a ridge,
/// and a correctly specified likelihood in two columns without a ridge or an intercept.
fn joint_likelihood_limit(model: &LowRank, estimator: &dyn Estimator) -> Option<f64> {
    let intercept = estimator.roles().intercept;
    match (estimator.joint_likelihood()?, asymptotic_ridge(estimator)) {
        (Observation::Logistic, Ridge::Auto) => penalised_logistic_limit(model, estimator),
        (_, ridge) if ridge != Ridge::Fixed(0.0) => None,
        (Observation::Gaussian(_), _) => least_squares_limit(model, intercept),
        _ if intercept => None,
        (assumed, _) => planar_limit(model, correctly_specified(model, assumed)?),
    }
}

/// The ridge penalty of `estimator` as n → ∞. It is 0 if the estimator has none, or if it assumes
/// additive noise and has the `Fading` ridge, which does not grow with n. Otherwise it is the
/// estimator's own.
fn asymptotic_ridge(estimator: &dyn Estimator) -> Ridge {
    let is_additive = matches!(
        estimator.joint_likelihood(),
        Some(Observation::Gaussian(_) | Observation::Laplace(_) | Observation::Mixture(_))
    );
    match estimator.roles().ridge {
        Some(Ridge::Fading) if is_additive => Ridge::Fixed(0.0),
        ridge => ridge.unwrap_or(Ridge::Fixed(0.0)),
    }
}

/// The limit of Baik, Ben Arous and Péché for least squares as d/n stays at γ, under equal noise with a
/// fourth moment.
///
/// A component whose variance is θ times the noise's is found with the squared cosine
/// (1 − γ/θ²)/(1 + γ/θ), or not at all if θ ≤ √γ. The weakest component decides the error.
pub(super) fn spiked_model_limit(
    model: &LowRank,
    estimator: &dyn Estimator,
    n: usize,
) -> Option<f64> {
    let is_least_squares = matches!(estimator.joint_likelihood(), Some(Observation::Gaussian(_)))
        && asymptotic_ridge(estimator) == Ridge::Fixed(0.0);
    let is_centred = estimator.roles().intercept || model.intercepts.iter().all(|&b| b == 0.0);
    let has_orthonormal_axes = matches!(model.subspace, Subspace::Cosine | Subspace::Random);
    if !(is_least_squares
        && is_centred
        && has_orthonormal_axes
        && is_complete_and_unweighted(model))
    {
        return None;
    }
    let weakest = (0..model.rank).map(|a| model.latent_scale(a)).fold(f64::INFINITY, f64::min);
    let theta = (weakest / homoscedastic_noise_scale(model)?).powi(2) * model.latent.variance()?
        / model.noise.variance()?;
    let gamma = model.dim as f64 / n as f64;
    let squared_cosine = ((1.0 - gamma / theta.powi(2)) / (1.0 + gamma / theta)).max(0.0);
    Some((1.0 - squared_cosine).sqrt())
}

fn is_complete_and_unweighted(model: &LowRank) -> bool {
    !model.has_missing_cells() && !model.has_weights()
}

/// The scale of the noise, if it is additive and the same in every column.
fn homoscedastic_noise_scale(model: &LowRank) -> Option<f64> {
    let scale = model.noise_scale(0);
    let is_common = (1..model.dim).all(|j| model.noise_scale(j) == scale);
    (model.observation == Response::Additive && is_common).then_some(scale)
}

/// The limit for least squares, which fits intercepts if `intercept` is set.
///
/// On complete, unweighted data it is the limit of PCA. With weights or missing cells it is 0 if
/// all columns have the same finite noise variance and the intercepts are fitted or truly zero.
/// Under inverse-variance weights the noise then adds the same to the mean loss of every subspace.
fn least_squares_limit(model: &LowRank, intercept: bool) -> Option<f64> {
    if is_complete_and_unweighted(model) {
        return population_limit(model, &Pca::default().intercept(intercept));
    }
    let has_equal_variances =
        homoscedastic_noise_scale(model).is_some() && model.noise.variance().is_some();
    let is_centred = intercept || (0..model.dim).all(|j| model.intercept(j) == 0.0);
    (has_equal_variances && is_centred).then_some(0.0)
}

/// The true observation model, if the estimator's `assumed` one is of the same family.
fn correctly_specified(model: &LowRank, assumed: Observation) -> Option<Observation> {
    match (&assumed, model.observation, model.noise) {
        (Observation::Poisson, Response::PoissonLog, _)
        | (Observation::Logistic, Response::BernoulliLogit, _) => Some(assumed),
        (Observation::Laplace(_), _, BaseDistribution::Laplace) => {
            Some(Observation::Laplace(homoscedastic_noise_scale(model)? / 2.0_f64.sqrt()))
        }
        (Observation::Mixture(mixture), _, BaseDistribution::Contaminated) => {
            is_contaminated_normal(mixture, homoscedastic_noise_scale(model)?).then_some(assumed)
        }
        _ => None,
    }
}

/// Whether `mixture` is the `contaminated` distribution times `scale`.
fn is_contaminated_normal(mixture: &NoiseMixture, scale: f64) -> bool {
    let is_close = |a: f64, b: f64| (a - b).abs() <= MIXTURE_TOLERANCE * b.abs();
    mixture.means().len() == CONTAMINATED.len()
        && CONTAMINATED.iter().enumerate().all(|(c, &MixtureComponent { weight, mean, sd })| {
            is_close(mixture.proportions()[c], weight)
                && is_close(mixture.means()[c], scale * mean)
                && is_close(mixture.deviations()[c], scale * sd)
        })
}

/// The limit for rank 1 in two columns: the sine of the angle between the true line and the one
/// that maximises Ψ, the expected log-likelihood of `observation` with each row's latent profiled
/// out. It is `None` if Ψ needs Monte Carlo integration, or has no unique maximum.
fn planar_limit(model: &LowRank, observation: Observation) -> Option<f64> {
    if model.dim != 2 || !is_complete_and_unweighted(model) {
        return None;
    }
    let direction = model.fixed_directions()?;
    let SignalGrid { signals, probabilities, .. } = model.signal_grid(&direction)?;
    let psi = Psi::averaged(observation, signals.as_ref(), &probabilities).ok()?;
    let psi = psi.with_context(Context::default().with_threads(1));
    if psi.at(direction.as_ref()).ok()?.standard_error.is_some() {
        return None;
    }
    let [angle] = psi.curve(&[1.0, 0.0], &[0.0, 1.0], ANGLE_STEPS).ok()?.maxima[..] else {
        return None;
    };
    let true_angle = direction[(1, 0)].atan2(direction[(0, 0)]);
    Some((angle.to_radians() - true_angle).sin().abs())
}

/// The limit for rank-1 logistic loss with a ridge that grows as √n, on a few binary columns.
///
/// Such a ridge keeps its weight against the mean loss. So the limit is the error of the fit to
/// `POPULATION_ROWS` rows that hold each of the 2ᵈ binary patterns in its true proportion. Rounding
/// the counts leaves about three correct digits.
fn penalised_logistic_limit(model: &LowRank, estimator: &dyn Estimator) -> Option<f64> {
    if model.rank != 1 || model.observation == Response::OrdinalLogit {
        return None;
    }
    let Patterns { values, probabilities } = model.population_patterns()?;
    let direction = model.fixed_directions()?;
    let mut patterns = Vec::with_capacity(POPULATION_ROWS);
    let mut cumulative = 0.0;
    for (pattern, probability) in probabilities.iter().enumerate() {
        cumulative += probability;
        patterns.resize((cumulative * POPULATION_ROWS as f64).round() as usize, pattern);
    }
    let table = Mat::from_fn(patterns.len(), model.dim, |i, j| values[(patterns[i], j)]);
    let context = Context::default().with_threads(1);
    let fit = estimator.fit_with(&Data::new(table.as_ref()).ok()?, 1, &context).ok()?;
    if !fit.report().stop.is_ok() || !fit.report().warnings.is_empty() {
        return None;
    }
    subspace_error(direction.as_ref(), fit.basis()?).ok()
}
