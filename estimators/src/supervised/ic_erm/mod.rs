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

mod bend;
mod density;
mod dependence;
mod descent;
mod fit;
mod flow;
mod model;
mod search;
mod settings;
#[cfg(test)]
mod tests;

pub use fit::IcErmFit;
pub use settings::IcErm;

use faer::{Mat, MatRef};

use super::affine::{Affine, Scaling};
use super::examples::{Examples, LEAST_VARIANCE};
use super::head::{Head, mean};
use crate::interface::{
    Accepts, Context, Data, Error, Fit, Guess, Method, Place, Report, Result, Stop, WarningKind,
    estimator,
};
use crate::numerics::linalg;
use model::{InvertibleModel, identity};
use search::{DepthSearch, Found, quick_ica};

estimator!(IcErm => IcErmFit);

/// Training needs this many rows for each weight of a unit, and validation this many in all.
const ROWS_A_WEIGHT: usize = 5;
const LEAST_VALIDATION_ROWS: usize = 5;

/// A pair of latents is called dependent above this plus [`CHANCE`] over the number of validation rows.
const DEPENDENT: f64 = 0.01;
const CHANCE: f64 = 25.0;

impl Method for IcErm {
    type Fit = IcErmFit;

    const NAME: &'static str = "ic-erm";
    const SUMMARY: &'static str =
        "an invertible encoder trained for the labels and for independence at once";
    const ASSUMES: &'static str = "Independent, non-Gaussian latents, as many as columns, mixed by an invertible function that the encoder can undo; labels linear or logistic in them. With fewer tasks than latents, recovery rests on the encoder's form too.";

    fn takes(&self) -> Accepts {
        Accepts::default().with_targets()
    }

    fn guessed(&self, data: &Data<'_>) -> Vec<Guess> {
        self.task.guessed(data)
    }

    fn run(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<IcErmFit> {
        let mut examples = Examples::new(data, self.task, self.validation, context)?;
        self.check(&examples, rank)?;
        let scaling = Scaling::standardising(examples.for_training(&examples.inputs), 1.0)?;
        examples.inputs = scaling.apply(examples.inputs.as_ref());
        require_full_rank(examples.for_training(&examples.inputs))?;

        let (found, agreeing) = self.search(&examples, context)?;
        let (model, head_stop) = match self.single_task {
            true => (summed(found.model)?, Stop::Exact),
            false => ordered(found.model, &examples, context)?,
        };

        let stop = if found.cut_short { Stop::IterationLimit } else { Stop::Converged };
        let mut report = Report::new(None, stop, found.epochs);
        report.add_step("the label head", head_stop);
        (report.starts, report.starts_agreeing) = (self.starts, agreeing);
        report.record("depth", model.encoder.depth() as f64);
        let log_units: f64 = scaling.units.iter().map(|unit| unit.ln()).sum();
        let objective = |rows, targets| {
            self.lambda * (model.objective(rows, targets, self.label_weight()) + log_units)
        };
        let (inputs, targets) = (&examples.inputs, &examples.targets);
        report.objective =
            Some(objective(examples.for_training(inputs), examples.for_training(targets)));
        let held_out = objective(examples.for_validation(inputs), examples.for_validation(targets));
        report.record("validation_objective", held_out);

        let latents = model.encoder.encode(inputs.as_ref());
        model.head.record(&latents, &examples, &mut report);
        let dependence = dependence::pairwise(examples.for_validation(&latents))?;
        diagnose(&mut report, &dependence, examples.validation_rows().len());
        let linear = quick_ica(examples.for_training(&latents), context)?;
        if linear
            .report()
            .warnings
            .iter()
            .any(|warning| warning.kind() == WarningKind::GaussianSources)
        {
            let detail = "two or more latents look Gaussian, so their rotation may be arbitrary";
            report.warn(WarningKind::GaussianSources, Place::Whole, detail);
        }
        examples.warn_of_targets(rank, &mut report, context)?;
        Ok(IcErmFit { report, scaling, model, dependence })
    }
}

impl IcErm {
    fn check(&self, examples: &Examples, rank: usize) -> Result<()> {
        let (n, d) = examples.inputs.shape();
        if rank != d {
            return Err(Error::rank(format!(
                "the encoder is invertible, so the rank is the number of columns, {d}; {rank} was asked"
            )));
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
        let (training, needed) = (examples.training, ROWS_A_WEIGHT * (d + 1));
        if training < needed || n - training < LEAST_VALIDATION_ROWS {
            return Err(Error::data(format!(
                "{n} rows are too few for {d} columns: training has {training} and needs {needed}, \
                 and validation has {} and needs {LEAST_VALIDATION_ROWS}",
                n - training
            )));
        }
        Ok(())
    }

    /// The best of the runs, in the units of `examples`, and how many runs did as well.
    fn search(&self, examples: &Examples, context: &Context) -> Result<(Found, usize)> {
        let ica = quick_ica(examples.for_training(&examples.inputs), context)?;
        let whitening = Affine::about(ica.unmixing(), ica.intercepts());
        let target_scaling = examples.target_scaling(1.0)?;
        let white = examples.with(
            whitening.apply(examples.inputs.as_ref()),
            target_scaling.apply(examples.targets.as_ref()),
        );
        let runs = context
            .map(0..self.starts, |start| DepthSearch::new(self, &white, start, context).run());
        let mut runs = runs.into_iter().collect::<Result<Vec<Found>>>()?;

        let (mut chosen, mut agreeing) = (0, 1);
        if self.starts > 1 {
            let mut judge = DepthSearch::new(self, &white, self.starts, context);
            let rows = judge.jittered(&runs[0].model.encoder)?;
            let scores = runs.iter().map(|run| judge.score(&run.model, &rows));
            let scores = scores.collect::<Result<Vec<f64>>>()?;
            chosen = (0..self.starts).min_by(|&a, &b| scores[a].total_cmp(&scores[b])).unwrap_or(0);
            let level = scores[chosen] + self.tolerance * white.inputs.ncols() as f64;
            agreeing = scores.iter().filter(|&&score| score <= level).count();
        }
        let mut found = runs.swap_remove(chosen);
        let InvertibleModel { encoder, head, .. } = &mut found.model;
        encoder.layers[0] = whitening.then(&encoder.layers[0]);
        head.map = head.map.then_each(|task| target_scaling.undoing(task));
        Ok((found, agreeing))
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
    let (units, weights) = (examples.target_scaling(1.0)?.units, &model.head.map.weights);
    let mut weights = Mat::from_fn(units.len(), weights.ncols(), |i, j| weights[(i, j)] / units[i]);
    let (d, signs) = (weights.ncols(), linalg::fix_signs(&mut weights));
    let mut order: Vec<usize> = (0..d).collect();
    order.sort_by(|&a, &b| weights.col(b).norm_l2().total_cmp(&weights.col(a).norm_l2()));
    model.densities = order.iter().map(|&j| model.densities[j].moved((signs[j], 0.0))).collect();
    model.remix(&Affine::from_fn(d, d, |i, j| if order[i] == j { signs[j] } else { 0.0 }))?;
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

/// Records the dependence that is left on `rows` validation rows, and warns if a pair has much.
fn diagnose(report: &mut Report, dependence: &Mat<f64>, rows: usize) {
    let pairs: Vec<(usize, usize)> =
        (0..dependence.nrows()).flat_map(|b| (0..b).map(move |a| (a, b))).collect();
    let Some(&(a, b)) = pairs.iter().max_by(|&&a, &&b| dependence[a].total_cmp(&dependence[b]))
    else {
        return;
    };
    report.record(
        "dependence",
        mean(&pairs.iter().map(|&pair| dependence[pair]).collect::<Vec<f64>>()),
    );
    report.record("largest_dependence", dependence[(a, b)]);
    if dependence[(a, b)] > DEPENDENT + CHANCE / rows as f64 {
        let detail = format!(
            "latents {} and {} are still dependent on the validation rows ({:.3}), so the mixing is not \
             undone; more `starts` or `epochs` may help, or the true latents may be dependent",
            a + 1,
            b + 1,
            dependence[(a, b)]
        );
        report.warn(WarningKind::NotIdentified, Place::Whole, detail);
    }
}
