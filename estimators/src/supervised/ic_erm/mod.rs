//! Independence-constrained ERM, in one step.
//!
//! Model: x = g(z) with g invertible and z's coordinates independent, and tasks labelled from Γz.
//! Objective, over an invertible encoder Φ, a linear head Θ and a density qᵢ for each latent:
//!
//! ```text
//! task loss(ΘΦ(x), y) + λ [ −Σᵢ log qᵢ(Φᵢ(x)) − log |det ∂Φ/∂x| ]
//! ```
//!
//! At the best qᵢ the bracket's mean is the latents' total correlation plus a constant. With as
//! many tasks as latents, an optimum recovers non-Gaussian latents up to order and scale if the
//! encoder can express g⁻¹. With fewer, recovery also rests on the encoder's form.
//!
//! With more columns than latents, x is first reduced to a code with a value for each latent.
//!
//! The task loss is the summed cross-entropy, or half the sum over the tasks of the log mean
//! squared residual. At λ = 1 the objective is therefore the negative log-likelihood of x and y.
//!
//! A fit has four steps.
//!
//! 1. Some rows are set aside for validation, and FastICA whitens the inputs.
//! 2. A layer is added to the encoder, and Adam trains all parameters for one stage. Before each
//!    stage, FastICA separates latents that training has left mixed.
//! 3. The layer is kept if it lowers the validation objective enough. Step 2 repeats until two
//!    layers in a row fail to do so, or until the depth reaches `max_depth`.
//! 4. A last stage fine-tunes the encoder. The latents are then standardised, and the head and the
//!    densities are fitted again.
//!
//! `growth` implements one such run, and `multistart` chooses among several. Only the linear labels
//! and a shallow encoder keep each latent linear in the true one. A depth that is far too high
//! therefore lowers their correlation.

mod coupling;
mod density;
mod dependence;
mod diagnostics;
mod fit;
mod flow;
mod growth;
mod lack_of_fit;
mod model;
mod multistart;
mod nonlinearity;
mod normal_scores;
mod reduction;
mod settings;
mod smooth_relu;
mod stage;
#[cfg(test)]
mod tests;

pub use fit::IcErmFit;
pub use settings::{EncoderLayer, IcErm};

use super::affine::{Affine, ScaleShift};
use super::examples::Examples;
use super::head::Head;
use super::input_checks::{require_full_rank, warn_of_constant_columns, warn_of_targets};
use super::scaling::Scaling;
use crate::core::{
    Accepts, Context, Data, Error, Estimator, Fit, Guess, Offers, Place, Remedy, Report, Result,
    Size, Stop, Stored, WarningKind, declared_settings, typed_fit,
};
use crate::numerics::multistart::LocalMinimum;
use crate::papers;
use model::InvertibleModel;
use reduction::Reduction;

typed_fit!(IcErm => IcErmFit);

/// Training needs this many rows for each weight of one unit, and validation this many in all.
const MIN_ROWS_PER_WEIGHT: usize = 5;
const MIN_VALIDATION_ROWS: usize = 5;

impl Estimator for IcErm {
    declared_settings!();

    fn name(&self) -> &str {
        "ic-erm"
    }

    fn summary(&self) -> &str {
        "an invertible encoder trained for the labels and for independence at once"
    }

    fn assumes(&self) -> &str {
        "The latents are independent and not Gaussian. The columns are an invertible function of \
        the latents, and the encoder can represent its inverse. If the columns outnumber the \
        latents, the columns may also be noisy. The labels are linear or logistic in the \
        latents. With fewer tasks than latents, recovery also depends on the form of the encoder."
    }

    fn citation(&self) -> &str {
        papers::SUPERVISED_IDENTIFICATION
    }

    fn accepts(&self) -> Accepts {
        Accepts::default().with_targets()
    }

    fn offers(&self) -> Offers {
        Offers::DECODE
    }

    fn memory(&self, size: Size) -> f64 {
        size.baseline_memory(self.accepts()) + self.training_memory(size)
    }

    fn guesses(&self, data: &Data<'_>) -> Vec<Guess> {
        self.task.guesses(data)
    }

    fn estimate(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<Box<dyn Fit>> {
        // Standardise the columns, and reduce them to a code if they outnumber the latents.
        let mut examples = Examples::new(data, self.task, self.validation, context)?;
        self.check_input(&examples, rank)?;
        let scaling = Scaling::fit(examples.training(&examples.inputs))?;
        examples.inputs = scaling.apply(examples.inputs.as_ref());
        let mut reduced = None;
        // The standardisation's term in the log density of the data, which a code does not have.
        let mut log_scales = 0.0;
        if rank < data.columns() {
            let reduction = Reduction::fit(self, &examples, rank, context)?;
            let code = reduction.encode(examples.inputs.as_ref());
            let columns = std::mem::replace(&mut examples.inputs, code);
            reduced = Some((reduction, columns));
        } else {
            require_full_rank(examples.training(&examples.inputs))?;
            log_scales = scaling.scales.iter().map(|scale| scale.ln()).sum();
        }

        let (model, mut report) = self.train(&examples, context)?;
        let Examples { inputs, targets, .. } = &examples;
        let objective = |rows, targets| {
            self.lambda * (model.objective(rows, targets, self.label_weight()) + log_scales)
        };
        report.objective = Some(objective(examples.training(inputs), examples.training(targets)));
        let held_out = objective(examples.validation(inputs), examples.validation(targets));
        report.record("validation_objective", held_out);

        // Check the latents against the model's assumptions.
        let latents = model.encoder.encode(inputs.as_ref());
        model.head.record_validation(&latents, &examples, &mut report)?;
        let dependence = dependence::pairwise_hsic(examples.validation(&latents))?;
        diagnostics::check_independence(
            &dependence,
            examples.validation_range().len(),
            &mut report,
        );
        diagnostics::check_non_gaussianity(examples.training(&latents), &mut report, context)?;
        if let Some((reduction, columns)) = &reduced {
            let rows = examples.validation(columns);
            diagnostics::check_reduction(reduction, &model.encoder, rows, &mut report, context)?;
            warn_of_constant_columns(examples.training(columns), &mut report)?;
        }
        warn_of_targets(data, self.task, &examples, rank, &mut report, context)?;
        let reduction = reduced.map(|(reduction, _)| reduction);
        Ok(Box::new(IcErmFit { report, scaling, reduction, model, dependence }))
    }

    fn load(&self, saved: &str) -> Result<Box<dyn Fit>> {
        IcErmFit::load(saved)
    }
}

impl IcErm {
    /// Refuses settings that do not suit the rank or the targets, and data with too few rows.
    fn check_input(&self, examples: &Examples, rank: usize) -> Result<()> {
        if self.layer == EncoderLayer::Couplings && rank < 2 {
            return Err(Error::setting("layer", "couplings need at least 2 latents"));
        }
        if self.single_task && examples.tasks() != 1 {
            let detail = format!("it takes one target, and there are {}", examples.tasks());
            return Err(Error::setting("single_task", detail));
        }
        if self.single_task && !self.labels {
            let error = Error::setting("single_task", "it is defined by the labels");
            return Err(error.with_remedy(Remedy::set("labels", true)));
        }
        let n = examples.inputs.nrows();
        let training = examples.training_rows;
        let validation = n - training;
        let needed = MIN_ROWS_PER_WEIGHT * (rank + 1);
        if training < needed || validation < MIN_VALIDATION_ROWS {
            return Err(Error::data(format!(
                "{n} rows are too few for {rank} latents: training has {training} and needs {needed}, \
                 and validation has {validation} and needs {MIN_VALIDATION_ROWS}"
            )));
        }
        Ok(())
    }

    /// Trains the model from every start, and returns the best with a report of its convergence,
    /// depth and kind of layer. The head is then refitted and the latents sorted by their weight in
    /// it. Under `single_task` they are instead rescaled so that their sum is the prediction.
    fn train(&self, examples: &Examples, context: &Context) -> Result<(InvertibleModel, Report)> {
        let best = multistart::best_start(self, examples, context)?;
        let stop = if best.run.has_converged() { Stop::Converged } else { Stop::IterationLimit };
        let mut report = Report::new(None, stop, best.run.run.epochs);
        best.record_starts(&mut report);
        let mut run = best.run.run;
        if self.single_task {
            rescale_to_target_units(&mut run.model)?;
        } else {
            let head_stop = refit_head_and_sort_latents(&mut run.model, examples, context)?;
            report.add_step("the label head", head_stop);
        }
        if run.hit_depth_limit {
            let detail = format!(
                "the encoder reached its limit of {} layers while more layers were still improving the objective",
                self.max_depth
            );
            let remedies = [Remedy::increase("max_depth")];
            report.warn_with_remedies(WarningKind::NotConverged, Place::Whole, detail, remedies);
        }
        if self.layer == EncoderLayer::Auto && run.layer != EncoderLayer::Bends {
            let reason = "they fit the validation rows better than smooth leaky ReLUs";
            report.guesses.push(Guess::new("layer", run.layer, reason));
        }
        report.record("depth", run.model.encoder.depth() as f64);
        Ok((run.model, report))
    }
}

/// Fits the head anew, puts the latents in descending order of the norm of their weights in it, and
/// fixes their signs. The densities are permuted to match. Returns why the head's solver stopped.
fn refit_head_and_sort_latents(
    model: &mut InvertibleModel,
    examples: &Examples,
    context: &Context,
) -> Result<Stop> {
    let (head, stop) =
        Head::fit(&model.encoder.encode(examples.inputs.as_ref()), examples, context)?;
    let order = head.canonical_order(examples)?;
    model.head = head;
    model.densities = order
        .iter()
        .map(|latent| model.densities[latent.index].rescale(ScaleShift::from_scale(latent.sign)))
        .collect();
    model.reparameterise(&Affine::signed_permutation(&order))?;
    Ok(stop)
}

/// Moves the common weight and the intercept of a single-task head into the latents, so that their sum
/// is the prediction.
fn rescale_to_target_units(model: &mut InvertibleModel) -> Result<()> {
    let head = &model.head.map;
    let d = head.inputs();
    let map = ScaleShift { scale: head.weights[(0, 0)], shift: head.intercepts[0] / d as f64 };
    if map.scale == 0.0 {
        return Err(Error::data(
            "the target does not depend on the data, so it fixes no scale for the latents",
        ));
    }
    model.encoder.compose(&Affine::identity(d).rescale_outputs(|_| map));
    model.densities = model.densities.iter().map(|density| density.rescale(map)).collect();
    model.head.map = Affine::from_fn(1, d, |_, j| f64::from(j < d));
    Ok(())
}
