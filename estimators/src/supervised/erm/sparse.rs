//! ERM, then the basis in which the head is sparsest (after Lachapelle et al., 2023).
//!
//! Model: as in ERM, with latents of any joint distribution and tasks that each use only some of them. With Θ
//! the head on the whitened representation h, each task at unit length, it minimises over B
//!
//! ```text
//! Σᵢ mean over tasks t of log √((ΘB)²ₜᵢ + ε² rᵢ²) − log |det B|
//! ```
//!
//! where rᵢ is the root mean square of column i of ΘB, and ε decreases towards 0. The latents are B⁻¹h.

use faer::Mat;

use super::axes::minimise_contrast;
use super::fit::ErmFit;
use super::settings::ErmSparse;
use super::training::Trained;
use super::whitening::Whitening;
use crate::core::{Context, Error, Input, Place, Remedy, Report, Result, WarningKind};
use crate::numerics::linalg;
use crate::supervised::examples::Examples;
use crate::supervised::head::Head;
use crate::supervised::input_checks::numerical_rank;

/// The schedules of ε. Much smoothing at first finds a good basin among many latents, but it leads every
/// start to the same minimum, which need not be the best. So the starts alternate between these.
const SCHEDULES: [&[f64]; 3] = [&[0.5, 0.15, 0.05, 0.015], &[0.15, 0.05, 0.015], &[0.1, 0.015]];

/// A weight below this fraction of its latent's root mean square weight counts as zero.
const ZERO_THRESHOLD: f64 = 0.05;

/// Fewer tasks per latent than this seldom have supports that are varied enough.
const MIN_TASKS_PER_LATENT: usize = 3;

/// A task whose weights are within this many standard errors of 0 has no reliable direction.
const MIN_STANDARD_ERRORS: f64 = 5.0;

impl ErmSparse {
    /// Whitens the representation, and changes to the basis in which the head is sparsest.
    pub(super) fn second_step(&self, trained: &Trained, context: &Context) -> Result<ErmFit> {
        let examples = &trained.examples;
        let rank = trained.rank();
        let tasks = numerical_rank(examples.targets.as_ref(), rank.min(examples.tasks()), context)?;
        if tasks < rank {
            let detail = format!(
                "{tasks} linearly independent task(s) cannot identify {rank} latents: this \
                    method needs several times more tasks than latents"
            );
            let remedies = [Remedy::LowerRank, Remedy::use_estimator(&["ic-erm"])];
            return Err(Error::data(detail).with_remedies(remedies));
        }
        let mut report = trained.report.clone();
        let whitening = Whitening::new(trained)?;
        let head = normalised_head(&whitening.whitened(), examples, &mut report, context)?;
        let axes = minimise_contrast(head.as_ref(), log_penalty, &SCHEDULES, self.starts, context)?;
        report.add_step("the search for the sparsest task coefficients", axes.stop);
        report.starts = self.starts;
        report.starts_agreeing = axes.starts_agreeing;
        check_sparsity(&linalg::product(head.as_ref(), axes.directions.as_ref()), &mut report);
        let unmixing = linalg::inverse(axes.directions.as_ref())?;
        ErmFit::from_whitened(trained, whitening, unmixing.as_ref(), report, context)
    }
}

/// Fits the head to the `whitened` representation, and returns the weights of each task (target
/// column) as a row of unit length.
///
/// A task is left out, with a warning, unless the squared norm of its standardised weights, which
/// in regression is its R², exceeds (`MIN_STANDARD_ERRORS`² + rank) / training rows. It is an error
/// if fewer tasks than latents remain.
fn normalised_head(
    whitened: &Mat<f64>,
    examples: &Examples,
    report: &mut Report,
    context: &Context,
) -> Result<Mat<f64>> {
    let (head, _) = Head::fit_with_softmaxes(whitened, examples, &[], context)?;
    let weights = head.map.weights;
    let rank = whitened.ncols();
    let scales = examples.target_scaling()?.scales;
    // The R² of an unrelated task has a mean of about rank / n.
    let min_r_squared = (MIN_STANDARD_ERRORS.powi(2) + rank as f64) / examples.training_rows as f64;
    let (predicted, unpredicted): (Vec<usize>, Vec<usize>) = (0..weights.nrows())
        .partition(|&task| (weights.row(task).norm_l2() / scales[task]).powi(2) > min_r_squared);
    if predicted.len() < rank {
        return Err(Error::data(format!(
            "only {} task(s) can be predicted from the data, which cannot identify {rank} \
                latents",
            predicted.len()
        )));
    }
    if !unpredicted.is_empty() {
        let detail = "no latent predicts these, so they do not affect the basis";
        report.warn(WarningKind::Input, Place::Columns(Input::Targets, unpredicted), detail);
    }
    Ok(Mat::from_fn(predicted.len(), rank, |t, a| {
        weights[(predicted[t], a)] / weights.row(predicted[t]).norm_l2()
    }))
}

/// Returns the mean of log √(w² + ε² r²) over one latent's `weights`, whose root mean square is r,
/// and overwrites them with its gradient.
pub(super) fn log_penalty(weights: &mut [f64], epsilon: f64) -> f64 {
    let count = weights.len() as f64;
    let factor = epsilon * epsilon / count;
    let floor = factor * weights.iter().map(|w| w * w).sum::<f64>();
    let smoothed_squares = || weights.iter().map(|w| w * w + floor);
    let total: f64 = smoothed_squares().map(f64::ln).sum();
    // Each weight also acts on every term through r.
    let indirect = factor * smoothed_squares().map(f64::recip).sum::<f64>();
    for w in weights {
        *w *= ((*w * *w + floor).recip() + indirect) / count;
    }
    0.5 * total / count
}

/// Records the fraction of zeros in the tasks × latents `head`, as `ZERO_THRESHOLD` defines them.
///
/// With two or more latents, it warns if there are fewer than `MIN_TASKS_PER_LATENT` tasks for
/// each, or else if some latent has fewer zeros than `zeros_by_chance`. This check is the project's
/// own heuristic.
fn check_sparsity(head: &Mat<f64>, report: &mut Report) {
    let (tasks, rank) = head.shape();
    let mut zeros = Vec::new();
    for weights in head.col_iter() {
        let threshold = ZERO_THRESHOLD * weights.norm_l2() / (tasks as f64).sqrt();
        zeros.push(weights.iter().filter(|weight| weight.abs() < threshold).count());
    }
    report.record("head_sparsity", zeros.iter().sum::<usize>() as f64 / (tasks * rank) as f64);
    if rank == 1 {
        return;
    }
    let by_chance = zeros_by_chance(tasks, rank);
    let dense = zeros.iter().filter(|&&count| (count as f64) < by_chance).count();
    let min_tasks = MIN_TASKS_PER_LATENT * rank;
    if tasks < min_tasks {
        let detail = format!(
            "{tasks} tasks for {rank} latents: the sparsest task coefficients are seldom \
                the true ones with fewer than {min_tasks}"
        );
        report.warn(WarningKind::OutsideTheory, Place::Whole, detail);
    } else if dense > 0 {
        let detail = format!(
            "{dense} of the {rank} latents have no more zero task coefficients than a \
                change of basis could produce in dense coefficients, so sparsity does not \
                identify them. The tasks may use all latents, or be too noisy to show which \
                they use"
        );
        report.warn(WarningKind::NotIdentified, Place::Whole, detail);
    }
}

/// An upper bound on the zeros that a latent is likely to have in a dense Gaussian head.
///
/// A change of basis can cancel any `rank` − 1 weights. The count of the other small ones is about
/// Poisson, and the search favours its upper tail, the more so the higher the rank.
///
/// The bound is rank − 1 + μ + (2 + √rank) √μ, where μ is the expected number of Gaussian weights
/// below the threshold for zero.
fn zeros_by_chance(tasks: usize, rank: usize) -> f64 {
    // This is twice the standard normal density at 0.
    const DENSITY_OF_ABSOLUTE_VALUE: f64 = 0.8;
    let expected = DENSITY_OF_ABSOLUTE_VALUE * ZERO_THRESHOLD * tasks as f64;
    let standard_deviations = 2.0 + (rank as f64).sqrt();
    (rank - 1) as f64 + expected + standard_deviations * expected.sqrt()
}
