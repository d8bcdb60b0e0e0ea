//! The influence of the rows on FastICA's mixing matrix.
//!
//! The sources are s = W(y − μ), and ψ_a is the derivative of the contrast, or the estimated score function
//! of source a. With M_ab = E ψ_a(s_a) s_b and C = E ssᵀ, every fit has C_aa = 1, and for each pair
//!
//! - under the adaptive contrast, M_ab = M_ba = 0;
//! - under a fixed contrast and the symmetric algorithm, C_ab = 0 and σ_a M_ab = σ_b M_ba, where σ_a is the
//!   sign of E s_a ψ_a − E ψ_a′;
//! - under deflation, C_ab = 0 and M_ab = 0 for the source a that was found first.
//!
//! These k² equations give the change dW = EW within the principal subspace that whitening kept. Estimating
//! ψ has no effect to first order, since the sources are independent.

use faer::{Mat, MatRef};

use super::adaptive::ScoreFunction;
use super::contrast::{IcaContrast, Nonlinearity};
use super::unmixing::IcaAlgorithm;
use crate::core::{Context, Data, Error, Influence, Perturbations, Remedy, Result};
use crate::influence::operations::{
    add_rescaling, change_at, change_at_mut, reciprocals, right_multiply, scale_rows,
    with_scaled_rows,
};
use crate::influence::{require_affordable, singular_information};
use crate::numerics::centred::project;
use crate::numerics::linalg;
use crate::second_moment::principal_subspace_changes;

/// The k² equations are solved as a dense system, which takes seconds at this rank.
const MAX_RANK: usize = 40;

/// The step of the central differences of a score function, in standard deviations of its source.
const STEP: f64 = 1e-6;

/// The settings that decide a fit's estimating equations.
#[derive(Clone, Copy, Debug)]
pub(super) struct Equations {
    pub contrast: IcaContrast,
    pub algorithm: IcaAlgorithm,
    pub correlation: bool,
}

/// A solution of the equations.
pub(super) struct Separated<'a> {
    /// The d × k matrix A.
    pub mixing: MatRef<'a, f64>,
    /// The k × d matrix W.
    pub unmixing: MatRef<'a, f64>,
    pub means: &'a [f64],
}

/// One of the moments that an equation is made of.
#[derive(Clone, Copy)]
enum Moment {
    /// M_ab.
    Score(usize, usize),
    /// C_ab.
    Covariance(usize, usize),
}

/// The n × k sources, and the values of ψ and of ψ′ at them.
struct Sources {
    values: Mat<f64>,
    scores: Mat<f64>,
    slopes: Mat<f64>,
}

impl Sources {
    fn new(values: Mat<f64>, contrast: IcaContrast) -> Self {
        let k = values.ncols();
        let mut scores = values.clone();
        let mut slopes = values.clone();
        for a in 0..k {
            let source = values.col_as_slice(a);
            if let Some(fixed) = contrast.nonlinearity() {
                for (i, &s) in source.iter().enumerate() {
                    [scores[(i, a)], slopes[(i, a)]] = derivatives(fixed, s);
                }
                continue;
            }
            let function = ScoreFunction::estimate(source, k);
            let shifted = |step: f64| {
                let mut moved: Vec<f64> = source.iter().map(|s| s + step).collect();
                function.apply(&mut moved);
                moved
            };
            for (i, (above, below)) in shifted(STEP).into_iter().zip(shifted(-STEP)).enumerate() {
                scores[(i, a)] = above.midpoint(below);
                slopes[(i, a)] = (above - below) / (2.0 * STEP);
            }
        }
        // The sources are centred, so a constant in ψ changes no equation.
        for mut score in scores.col_iter_mut() {
            let mean = score.sum() / score.nrows() as f64;
            faer::zip!(&mut score).for_each(|faer::unzip!(value)| *value -= mean);
        }
        Self { values, scores, slopes }
    }
}

/// The first two derivatives of a fixed `contrast` at `s`.
fn derivatives(contrast: Nonlinearity, s: f64) -> [f64; 2] {
    match contrast {
        Nonlinearity::Logcosh => {
            let tanh = s.tanh();
            [tanh, 1.0 - tanh * tanh]
        }
        Nonlinearity::Exp => {
            let bell = (-0.5 * s * s).exp();
            [s * bell, (1.0 - s * s) * bell]
        }
        Nonlinearity::Cube => [s * s * s, 3.0 * s * s],
    }
}

/// The mean over the rows of the outer product of a row of `left` and a row of `right`.
fn mean_product(left: MatRef<'_, f64>, right: MatRef<'_, f64>) -> Mat<f64> {
    linalg::product(left.transpose(), right) / left.nrows() as f64
}

impl Equations {
    /// The k² equations, each as a linear combination of moments, given M and the `sources`.
    fn list(self, score_moments: &Mat<f64>, sources: &Sources) -> Vec<Vec<(f64, Moment)>> {
        let (n, k) = sources.values.shape();
        let signs: Vec<f64> = (0..k)
            .map(|a| (score_moments[(a, a)] - sources.slopes.col(a).sum() / n as f64).signum())
            .collect();
        let equation = |a: usize, b: usize| match (self.contrast, self.algorithm) {
            (IcaContrast::Adaptive, _) if a != b => vec![(1.0, Moment::Score(a, b))],
            _ if a <= b => vec![(1.0, Moment::Covariance(a, b))],
            (_, IcaAlgorithm::Symmetric) => {
                vec![(signs[a], Moment::Score(a, b)), (-signs[b], Moment::Score(b, a))]
            }
            // The fit has reordered the sources, but the equation that holds shows which came first.
            _ if score_moments[(a, b)].abs() < score_moments[(b, a)].abs() => {
                vec![(1.0, Moment::Score(a, b))]
            }
            _ => vec![(1.0, Moment::Score(b, a))],
        };
        (0..k * k).map(|index| equation(index / k, index % k)).collect()
    }

    /// The changes in the mixing matrix A of the `fit` of `data`.
    pub(super) fn influence(
        self,
        fit: &Separated<'_>,
        data: &Data<'_>,
        perturbations: &Perturbations,
        context: &Context,
    ) -> Result<Influence> {
        let (n, d) = data.shape();
        let mixing = fit.mixing;
        let unmixing = fit.unmixing;
        let k = mixing.ncols();
        if k > MAX_RANK {
            let error = Error::unsupported(format!("there are over {MAX_RANK} sources"));
            return Err(error.with_remedy(Remedy::option("bootstrap")));
        }
        require_affordable(
            (2 * n * k * k * d) as f64,
            8.0 * (n * (d + 5 * k) + 4 * k * k * k * d) as f64,
        )?;
        let sources =
            Sources::new(project(data.values(), fit.means, unmixing.transpose()), self.contrast);
        let score_moments = mean_product(sources.scores.as_ref(), sources.values.as_ref());
        let equations = self.list(&score_moments, &sources);
        let mut residuals = row_terms(&equations, &sources, perturbations, context);
        let values = data.values();
        let centred = Mat::from_fn(n, d, |i, j| values[(i, j)] - fit.means[j]);
        let by_unmixing = jacobian(&equations, &sources, centred.as_ref());

        let mut changes = Mat::zeros(d * k, perturbations.count());
        if k < d {
            let of_unmixing;
            (changes, of_unmixing) = self.subspace_changes(fit, data, perturbations, context)?;
            linalg::multiply_add(
                residuals.as_mut(),
                1.0,
                by_unmixing.as_ref(),
                of_unmixing.as_ref(),
            );
            // WA stays the identity, so A also changes by −A(W dA + dW A).
            for s in 0..perturbations.count() {
                let mut excess = linalg::product(unmixing, change_at(&changes, s, d));
                linalg::multiply_add(
                    excess.as_mut(),
                    1.0,
                    change_at(&of_unmixing, s, d).transpose(),
                    mixing,
                );
                linalg::multiply_add(
                    change_at_mut(&mut changes, s, d),
                    -1.0,
                    mixing,
                    excess.as_ref(),
                );
            }
        }

        // The unknowns are the rows of E, one after another.
        let mut by_gains = Mat::zeros(k * k, k * k);
        for a in 0..k {
            linalg::multiply(
                by_gains.subcols_mut(a * k, k),
                by_unmixing.subcols(a * d, d),
                unmixing.transpose(),
            );
        }
        let inverse = linalg::inverse(by_gains.as_ref()).map_err(|_| singular_information())?;
        let negative_gains = linalg::product(inverse.as_ref(), residuals.as_ref());
        for s in 0..perturbations.count() {
            let negative_gain = change_at(&negative_gains, s, k).transpose();
            linalg::multiply_add(change_at_mut(&mut changes, s, d), 1.0, mixing, negative_gain);
        }
        if let Some(log_scales) = perturbations.scale_changes() {
            add_rescaling(&mut changes, -1.0, log_scales, mixing);
        }
        Ok(Influence { is_spectral: k < d, ..Influence::new(changes).allowing_for_standardizing() })
    }

    /// Changes dA in the mixing matrix and dWᵀ in the unmixing matrix that follow the principal subspace.
    ///
    /// With N the diagonal of the reciprocal variances, or the identity if the covariance was whitened,
    /// Wᵀ spans NA. So its change is d(NA)(AᵀNA)⁻¹, up to a part within the subspace.
    fn subspace_changes(
        self,
        fit: &Separated<'_>,
        data: &Data<'_>,
        perturbations: &Perturbations,
        context: &Context,
    ) -> Result<(Mat<f64>, Mat<f64>)> {
        let mixing = fit.mixing;
        let d = mixing.nrows();
        // Standardising the data first is the same as whitening its correlations.
        let correlation = self.correlation || perturbations.scale_changes().is_some();
        let unscaled = Perturbations { scale_changes: None, ..perturbations.clone() };
        let changes = principal_subspace_changes(mixing, correlation, data, &unscaled, context)?;

        let mut weighted = changes.loadings.clone();
        let mut weights = vec![1.0; d];
        if let Some(log_deviations) = &changes.log_deviations {
            add_rescaling(&mut weighted, -2.0, log_deviations.as_ref(), mixing);
            let values = data.values();
            let squares = |j: usize| values.col(j).iter().map(|y| (y - fit.means[j]).powi(2)).sum();
            weights = reciprocals(&(0..d).map(squares).collect::<Vec<f64>>());
        }
        scale_rows(&mut weighted, &weights);
        let gram = linalg::product(mixing.transpose(), with_scaled_rows(mixing, &weights).as_ref());
        let inverse = linalg::inverse(gram.as_ref())?;
        Ok((changes.loadings, right_multiply(&weighted, inverse.as_ref())))
    }
}

/// The k² × m changes in the `equations` at a fixed unmixing matrix. They include those that come from the means.
fn row_terms(
    equations: &[Vec<(f64, Moment)>],
    sources: &Sources,
    perturbations: &Perturbations,
    context: &Context,
) -> Mat<f64> {
    let Sources { values, scores, slopes } = sources;
    let n = values.nrows() as f64;
    let slope_moments = mean_product(slopes.as_ref(), values.as_ref());
    perturbations.sum(equations.len(), context, |i, terms| {
        // Each equation holds in the sample, so the means of its moments cancel, except that C_aa is 1.
        let influence = |moment: Moment| match moment {
            Moment::Score(a, b) => {
                scores[(i, a)] * values[(i, b)] - values[(i, a)] * slope_moments[(a, b)]
            }
            Moment::Covariance(a, b) => values[(i, a)] * values[(i, b)] - f64::from(a == b),
        };
        for (term, equation) in terms.iter_mut().zip(equations) {
            *term =
                equation.iter().map(|&(factor, moment)| factor * influence(moment)).sum::<f64>()
                    / n;
        }
    })
}

/// The k² × kd derivatives of the `equations` in the rows of W, one after another, given the `centred` data.
fn jacobian(
    equations: &[Vec<(f64, Moment)>],
    sources: &Sources,
    centred: MatRef<'_, f64>,
) -> Mat<f64> {
    let Sources { values, scores, slopes } = sources;
    let d = centred.ncols();
    let k = values.ncols();
    let with_sources = mean_product(values.as_ref(), centred);
    let with_scores = mean_product(scores.as_ref(), centred);
    // Entry (b, j) of matrix a is E ψ_a′ s_b y_j.
    let with_slopes: Vec<Mat<f64>> = (0..k)
        .map(|a| {
            mean_product(
                with_scaled_rows(values.as_ref(), slopes.col_as_slice(a)).as_ref(),
                centred,
            )
        })
        .collect();
    let mut jacobian = Mat::zeros(k * k, k * d);
    for (r, equation) in equations.iter().enumerate() {
        for &(factor, moment) in equation {
            let derivatives = match moment {
                Moment::Score(a, b) => [(a, with_slopes[a].row(b)), (b, with_scores.row(a))],
                Moment::Covariance(a, b) => [(a, with_sources.row(b)), (b, with_sources.row(a))],
            };
            for (source, derivative) in derivatives {
                let mut block = jacobian.row_mut(r).subcols_mut(source * d, d);
                block += derivative * factor;
            }
        }
    }
    jacobian
}
