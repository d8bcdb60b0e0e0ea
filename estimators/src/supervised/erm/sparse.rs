//! ERM, then the basis in which the head is sparsest (after Lachapelle et al., 2023).
//!
//! Model: as in ERM, with latents of any joint law and tasks that each use only some of them. With Θ
//! the head on the white representation h, each task at unit length, it minimises over B
//!
//! ```text
//! Σᵢ mean over tasks t of log √((ΘB)²ₜᵢ + ε² rᵢ²) − log |det B|
//! ```
//!
//! where rᵢ is the root mean square of column i of ΘB, and ε falls. The latents are B⁻¹h.

use faer::Mat;

use super::axes;
use super::fit::ErmFit;
use super::settings::ErmSparse;
use super::training::STREAM;
use super::white::White;
use crate::core::{
    Accepts, Context, Data, Error, Estimator, Fit, Guess, Input, Place, Report, Result, Size,
    Stored, WarningKind, declared_settings, typed_fit,
};
use crate::numerics::linalg;
use crate::papers;
use crate::supervised::examples::{Examples, directions};
use crate::supervised::head::Head;

typed_fit!(ErmSparse => ErmFit);

/// The values of ε. A smooth beginning finds its way among many latents, but leads every start to
/// the same minimum, which need not be the best; so the starts take turns.
const SCHEDULES: [&[f64]; 3] = [&[0.5, 0.15, 0.05, 0.015], &[0.15, 0.05, 0.015], &[0.1, 0.015]];

/// A weight below this share of its latent's root mean square counts as zero.
const ZERO: f64 = 0.05;

/// Fewer tasks than this for each latent seldom have supports that are varied enough.
const TASKS_A_LATENT: usize = 3;

/// A task whose weights are within this many standard errors of 0 has no direction to speak of.
const DISCERNIBLE: f64 = 5.0;

impl Estimator for ErmSparse {
    declared_settings!();

    fn name(&self) -> &str {
        "erm-sparse"
    }

    fn summary(&self) -> &str {
        "erm, then the basis in which each task uses the fewest latents"
    }

    fn assumes(&self) -> &str {
        "As erm, with several times more tasks than latents, each of which uses only some of them. The latents may be correlated or Gaussian. It recovers them up to order and scale."
    }

    fn citation(&self) -> &str {
        papers::SPARSE_TASKS
    }

    fn shared_stream(&self) -> Option<&str> {
        STREAM
    }

    fn accepts(&self) -> Accepts {
        Accepts::default().with_targets()
    }

    fn memory(&self, size: Size) -> f64 {
        size.baseline_memory(self.accepts()) + self.network().training_memory(size)
    }

    fn guesses(&self, data: &Data<'_>) -> Vec<Guess> {
        self.task.guessed(data)
    }

    fn estimate(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<Box<dyn Fit>> {
        let trained = self.network().trained(data, rank, context)?;
        let (examples, mut report) = (&trained.examples, trained.report.clone());
        let distinct = directions(examples.targets.as_ref(), rank.min(examples.tasks()), context)?;
        if distinct < rank {
            return Err(Error::data(format!(
                "{distinct} linearly independent task(s) cannot fix {rank} latents: this method needs \
                 several times more tasks than latents; lower the rank, or try `ic-erm`"
            )));
        }
        let white = White::of(&trained)?;
        let tasks = unit_tasks(&white.values(), examples, &mut report, context)?;
        let axes = axes::least(tasks.as_ref(), (log_size, &SCHEDULES), self.starts, context)?;
        report.add_step("the search for the sparsest head", axes.stop);
        (report.starts, report.starts_agreeing) = (self.starts, axes.agreeing);
        diagnose(&linalg::product(tasks.as_ref(), axes.directions.as_ref()), &mut report);
        let unmixing = linalg::inverse(axes.directions.as_ref())?;
        Ok(Box::new(ErmFit::oblique(&trained, white, unmixing.as_ref(), report, context)?))
    }

    fn load(&self, saved: &str) -> Result<Box<dyn Fit>> {
        ErmFit::load(saved)
    }
}

/// The head's weights on `white`, a row of unit length for each task that the rows predict at all.
fn unit_tasks(
    white: &Mat<f64>,
    examples: &Examples,
    report: &mut Report,
    context: &Context,
) -> Result<Mat<f64>> {
    let weights = Head::fit_with(white, examples, Vec::new(), context)?.0.map.weights;
    let (rank, spreads) = (white.ncols(), examples.target_scaling(1.0)?.units);
    let chance = (DISCERNIBLE * DISCERNIBLE + rank as f64) / examples.training as f64;
    let (used, idle): (Vec<usize>, Vec<usize>) = (0..weights.nrows())
        .partition(|&task| (weights.row(task).norm_l2() / spreads[task]).powi(2) > chance);
    if used.len() < rank {
        return Err(Error::data(format!(
            "only {} task(s) can be predicted from the data, which cannot fix {rank} latents",
            used.len()
        )));
    }
    if !idle.is_empty() {
        let detail = "no latent predicts these, so they have no say in the basis";
        report.warn(WarningKind::Input, Place::Columns(Input::Targets, idle), detail);
    }
    let unit = |t: usize, a: usize| weights[(used[t], a)] / weights.row(used[t]).norm_l2();
    Ok(Mat::from_fn(used.len(), rank, unit))
}

/// The mean of log √(w² + ε² r²) over one latent's `weights`, whose root mean square is r.
pub(super) fn log_size(weights: &mut [f64], epsilon: f64) -> f64 {
    let count = weights.len() as f64;
    let share = epsilon * epsilon / count;
    let floor = share * weights.iter().map(|w| w * w).sum::<f64>();
    let squares = || weights.iter().map(|w| w * w + floor);
    let through_floor = share * squares().map(f64::recip).sum::<f64>();
    let total: f64 = squares().map(f64::ln).sum();
    weights.iter_mut().for_each(|w| *w *= ((*w * *w + floor).recip() + through_floor) / count);
    0.5 * total / count
}

/// Records how sparse the tasks × latents `head` is, and warns if any head could be made as sparse.
fn diagnose(head: &Mat<f64>, report: &mut Report) {
    let (tasks, rank) = head.shape();
    let zeros = head.col_iter().map(|weights| {
        let small = ZERO * weights.norm_l2() / (tasks as f64).sqrt();
        weights.iter().filter(|weight| weight.abs() < small).count()
    });
    let zeros: Vec<usize> = zeros.collect();
    report.record("head_sparsity", zeros.iter().sum::<usize>() as f64 / (tasks * rank) as f64);
    if rank == 1 {
        return;
    }
    let dense =
        zeros.iter().filter(|&&zeros| (zeros as f64) < zeros_by_chance(tasks, rank)).count();
    if tasks < TASKS_A_LATENT * rank {
        let detail = format!(
            "{tasks} tasks for {rank} latents: the sparsest head is seldom the true one with fewer than {}",
            TASKS_A_LATENT * rank
        );
        report.warn(WarningKind::OutsideTheory, Place::Whole, detail);
    } else if dense > 0 {
        let detail = format!(
            "{dense} of the {rank} latents have no more zeros in the head than a dense head can be given, \
             so sparsity does not fix them; the tasks may use all latents, or be too noisy to show which"
        );
        report.warn(WarningKind::NotIdentified, Place::Whole, detail);
    }
}

/// A count of zeros that a latent seldom reaches in a dense head. A change of basis can cancel any
/// `rank` − 1 weights, and the search picks those that leave many of the rest small too.
fn zeros_by_chance(tasks: usize, rank: usize) -> f64 {
    let expected = 0.8 * ZERO * tasks as f64;
    (rank - 1) as f64 + expected + (2.0 + (rank as f64).sqrt()) * expected.sqrt()
}
