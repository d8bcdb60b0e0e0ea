//! Independence-constrained ERM, in one step.
//!
//! Model: x = g(z) with g invertible and z's coordinates independent, and tasks labelled from Γz.
//! Objective, over an invertible encoder Φ, a linear head Θ and a density qᵢ for each component:
//!
//! ```text
//! task loss(ΘΦ(x), y) + λ [ −Σᵢ log qᵢ(Φᵢ(x)) − log |det ∂Φ/∂x| ]
//! ```
//!
//! At the best qᵢ the bracket's mean is the components' total correlation plus a constant. With as
//! many tasks as latents, an optimum recovers non-Gaussian latents up to order and scale if the
//! encoder can express g⁻¹. With fewer, recovery also rests on the encoder's form.
//!
//! With more columns than latents, x is first reduced to a code with a value for each latent.

mod bend;
mod coupling;
mod density;
mod dependence;
mod descent;
mod diagnosis;
mod fit;
mod flow;
mod model;
mod nonlinearity;
mod reduction;
mod runs;
mod search;
mod settings;
#[cfg(test)]
mod tests;

pub use fit::IcErmFit;
pub use settings::{EncoderLayer, IcErm};

use faer::MatRef;

use super::affine::{Affine, Scaling, ordering};
use super::examples::{Examples, LEAST_VARIANCE, warn_of_constant_columns};
use super::head::Head;
use crate::core::{
    Accepts, Context, Data, Error, Estimator, Fit, Guess, Offers, Place, Report, Result, Size,
    Stop, Stored, WarningKind, declared_settings, typed_fit,
};
use crate::numerics::linalg;
use crate::papers;
use model::{InvertibleModel, identity};
use reduction::Reduction;

typed_fit!(IcErm => IcErmFit);

/// Training needs this many rows for each weight of a unit, and validation this many in all.
const ROWS_A_WEIGHT: usize = 5;
const LEAST_VALIDATION_ROWS: usize = 5;

impl Estimator for IcErm {
    declared_settings!();

    fn name(&self) -> &str {
        "ic-erm"
    }

    fn summary(&self) -> &str {
        "an invertible encoder trained for the labels and for independence at once"
    }

    fn assumes(&self) -> &str {
        "Independent, non-Gaussian latents, mixed by an invertible function that the encoder can undo, into as many columns or into more and noisy ones; labels linear or logistic in them. With fewer tasks than latents, recovery rests on the encoder's form too."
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
        self.task.guessed(data)
    }

    fn estimate(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<Box<dyn Fit>> {
        let mut examples = Examples::new(data, self.task, self.validation, context)?;
        self.check(&examples, rank)?;
        let scaling = Scaling::standardising(examples.for_training(&examples.inputs), 1.0)?;
        examples.inputs = scaling.apply(examples.inputs.as_ref());
        let mut reduced = None;
        if rank < data.columns() {
            let reduction = Reduction::fit(self, &examples, rank, context)?;
            let code = reduction.encode(examples.inputs.as_ref());
            reduced = Some((reduction, std::mem::replace(&mut examples.inputs, code)));
        } else {
            require_full_rank(examples.for_training(&examples.inputs))?;
        }

        let (found, agreeing) = runs::best(self, &examples, context)?;
        let (model, head_stop) = match self.single_task {
            true => (summed(found.model)?, Stop::Exact),
            false => ordered(found.model, &examples, context)?,
        };

        let stop = if found.still_growing || found.too_brief {
            Stop::IterationLimit
        } else {
            Stop::Converged
        };
        let mut report = Report::new(None, stop, found.epochs);
        report.add_step("the label head", head_stop);
        (report.starts, report.starts_agreeing) = (self.starts, agreeing);
        if found.still_growing {
            let detail = format!(
                "the encoder was still gaining from more layers at `max_depth` = {}; raise it",
                self.max_depth
            );
            report.warn(WarningKind::NotConverged, Place::Whole, detail);
        }
        if self.layer == EncoderLayer::Auto && found.layer != EncoderLayer::Bends {
            report.guesses.push(Guess::new(
                "layer",
                found.layer,
                "they fit the validation rows better than bends",
            ));
        }
        report.record("depth", model.encoder.depth() as f64);
        let log_units: f64 =
            scaling.units.iter().filter(|_| reduced.is_none()).map(|unit| unit.ln()).sum();
        let objective = |rows, targets| {
            self.lambda * (model.objective(rows, targets, self.label_weight()) + log_units)
        };
        let (inputs, targets) = (&examples.inputs, &examples.targets);
        report.objective =
            Some(objective(examples.for_training(inputs), examples.for_training(targets)));
        let held_out = objective(examples.for_validation(inputs), examples.for_validation(targets));
        report.record("validation_objective", held_out);

        let latents = model.encoder.encode(inputs.as_ref());
        model.head.record(&latents, &examples, &mut report)?;
        let dependence = dependence::pairwise(examples.for_validation(&latents))?;
        diagnosis::of_dependence(&mut report, &dependence, examples.validation_rows().len());
        diagnosis::of_shapes(&mut report, examples.for_training(&latents), context)?;
        if let Some((reduction, columns)) = &reduced {
            let rows = examples.for_validation(columns);
            diagnosis::of_reduction(&mut report, (reduction, &model.encoder), rows, context)?;
            warn_of_constant_columns(examples.for_training(columns), &mut report)?;
        }
        examples.warn_of_targets(rank, &mut report, context)?;
        let reduction = reduced.map(|(reduction, _)| reduction);
        Ok(Box::new(IcErmFit { report, scaling, reduction, model, dependence }))
    }

    fn load(&self, saved: &str) -> Result<Box<dyn Fit>> {
        IcErmFit::load(saved)
    }
}

impl IcErm {
    fn check(&self, examples: &Examples, rank: usize) -> Result<()> {
        let n = examples.inputs.nrows();
        if self.layer == EncoderLayer::Couplings && rank < 2 {
            return Err(Error::setting("layer", "couplings need at least 2 latents"));
        }
        if self.single_task && examples.tasks() != 1 {
            let detail = format!("it takes one target, and there are {}", examples.tasks());
            return Err(Error::setting("single_task", detail));
        }
        if self.single_task && !self.labels {
            return Err(Error::setting(
                "single_task",
                "it is defined by the labels, so `labels` must be true",
            ));
        }
        let (training, needed) = (examples.training, ROWS_A_WEIGHT * (rank + 1));
        if training < needed || n - training < LEAST_VALIDATION_ROWS {
            return Err(Error::data(format!(
                "{n} rows are too few for {rank} latents: training has {training} and needs {needed}, \
                 and validation has {} and needs {LEAST_VALIDATION_ROWS}",
                n - training
            )));
        }
        Ok(())
    }
}

/// Refuses constant columns and names those of a linear dependence: the encoder could not be inverted.
fn require_full_rank(standardised: MatRef<'_, f64>) -> Result<()> {
    let constant = Data::new(standardised)?.constant_columns();
    if !constant.is_empty() {
        let detail = "the training rows never vary here, and an invertible encoder needs every column to; drop it";
        return Err(Error::data(detail).at(Place::columns(constant)));
    }
    let gram = linalg::product(standardised.transpose(), standardised);
    let linalg::Eigen { values, vectors } = linalg::symmetric_eigen(gram.as_ref())?;
    let rank = values.iter().filter(|&&value| value > LEAST_VARIANCE * values[0]).count();
    let d = values.len();
    if rank < d {
        let involved = (0..d).filter(|&j| vectors.row(j).subcols(rank, d - rank).norm_l2() > 1e-3);
        let detail = format!(
            "these are collinear, so the data varies in only {rank} of {d} directions; drop {} of them",
            d - rank
        );
        return Err(Error::data(detail).at(Place::columns(involved)));
    }
    Ok(())
}

/// The model with its head fitted anew, and its components in descending order of their weight in the labels.
fn ordered(
    mut model: InvertibleModel,
    examples: &Examples,
    context: &Context,
) -> Result<(InvertibleModel, Stop)> {
    let stop;
    (model.head, stop) =
        Head::fit(&model.encoder.encode(examples.inputs.as_ref()), examples, context)?;
    let order = model.head.by_weight(examples)?;
    model.densities =
        order.iter().map(|&(j, sign)| model.densities[j].moved((sign, 0.0))).collect();
    model.remix(&ordering(&order))?;
    Ok((model, stop))
}

/// A model whose head has equal weights, rescaled so that the head is the sum of the components.
fn summed(mut model: InvertibleModel) -> Result<InvertibleModel> {
    let (head, d) = (&model.head.map, model.head.map.inputs());
    let line = (head.weights[(0, 0)], head.intercepts[0] / d as f64);
    if line.0 == 0.0 {
        return Err(Error::data(
            "the target does not depend on the data, so it fixes no scale for the latents",
        ));
    }
    model.encoder.append(&identity(d).then_each(|_| line));
    model.densities = model.densities.iter().map(|density| density.moved(line)).collect();
    model.head.map = Affine::from_fn(1, d, |_, j| f64::from(j < d));
    Ok(model)
}
