//! Labelled rows made ready for training: checked, put in order and split.

use std::cmp::Ordering;
use std::ops::Range;

use faer::{Mat, MatRef};
use rand::seq::SliceRandom;

use super::affine::Scaling;
use crate::compare::label_groups;
use crate::core::require_cells;
use crate::core::{
    Context, Data, Error, Guess, Input, Place, Report, Result, WarningKind, blocks, choices,
};
use crate::second_moment::Spectrum;

choices! {
    /// What kind of labels the targets are.
    #[derive(Default)]
    pub enum Task {
        /// Classification if every target is 0 or 1, and otherwise regression.
        #[default]
        Auto,
        /// Each target is a real number.
        Regression,
        /// Each target is 0 or 1.
        Classification,
    }
}

fn is_label(y: f64) -> bool {
    y == 0.0 || y == 1.0
}

impl Task {
    /// What `Auto` stands for on the targets of `data`.
    pub(super) fn guessed(self, data: &Data<'_>) -> Vec<Guess> {
        let guess = |targets: MatRef<'_, f64>| match targets
            .col_iter()
            .all(|task| task.iter().copied().all(is_label))
        {
            true => Guess::new("task", Self::Classification, "every target is 0 or 1"),
            false => Guess::new("task", Self::Regression, "some targets are not 0 or 1"),
        };
        data.targets().filter(|_| self == Self::Auto).map(guess).into_iter().collect()
    }
}

/// The random stream that splits the rows. Training uses the streams after it.
pub(super) const SPLIT_STREAM: u64 = 0;

/// A direction with less than this share of the largest variance is rounding, at f32's precision.
pub(super) const LEAST_VARIANCE: f64 = 1e-11;

/// A target with no more distinct values than this, all whole, may be a coded class.
const MOST_CLASSES: usize = 30;

const GATHERED_ROWS: usize = 256;

/// The training rows followed by the validation rows, in an order that the input's order cannot change.
pub(super) struct Examples {
    pub inputs: Mat<f64>,
    pub targets: Mat<f64>,
    /// The number of training rows.
    pub training: usize,
    pub classifies: bool,
    /// Targets taken for regression that look like class labels.
    coded: Vec<usize>,
    guesses: Vec<Guess>,
}

impl Examples {
    /// Sets the share `validation` of the rows aside, at random.
    pub(super) fn new(
        data: &Data<'_>,
        task: Task,
        validation: f64,
        context: &Context,
    ) -> Result<Self> {
        let inputs = data.values();
        let targets = data.targets().ok_or_else(|| Error::data("targets are needed"))?;
        let labels = require_cells(
            Input::Targets,
            targets,
            is_label,
            "is not 0 or 1, as classification needs",
        );
        let classifies = match task {
            Task::Auto => labels.is_ok(),
            Task::Regression => false,
            Task::Classification => labels.map(|()| true)?,
        };
        let guessed = task == Task::Auto && !classifies;
        let coded = (0..targets.ncols()).filter(|&j| guessed && looks_coded(targets, j)).collect();

        let n = data.rows();
        let held_out =
            ((n as f64 * validation).round() as usize).max(usize::from(validation > 0.0));
        if n < held_out + 2 {
            return Err(Error::data(format!(
                "{n} rows are too few: {held_out} go to validation, and training needs at least 2"
            )));
        }
        let mut order = sorted_rows(inputs, targets);
        order.shuffle(&mut context.rng(SPLIT_STREAM));
        // A rare class keeps a row in training, in exchange for one of the commonest.
        for run in label_groups(targets).into_iter().filter(|run| classifies && run.len() > 2) {
            let commonest = run
                .clone()
                .max_by(|&a, &b| targets.col(a).sum().total_cmp(&targets.col(b).sum()))
                .unwrap_or(0);
            for class in run {
                let [rare, common] =
                    [class, commonest].map(|j| order.iter().position(|&i| targets[(i, j)] == 1.0));
                rare.filter(|&at| at >= n - held_out)
                    .zip(common)
                    .into_iter()
                    .for_each(|(a, b)| order.swap(a, b));
            }
        }
        let examples = Self {
            inputs: arranged(inputs, &order),
            targets: arranged(targets, &order),
            training: n - held_out,
            classifies,
            coded,
            guesses: task.guessed(data),
        };
        examples.check_targets()?;
        Ok(examples)
    }

    fn check_targets(&self) -> Result<()> {
        let refuse = |columns: Vec<usize>, detail: &str| match columns.is_empty() {
            true => Ok(()),
            false => Err(Error::data(detail).at(Place::Columns(Input::Targets, columns))),
        };
        let (all, training) = (self.targets.as_ref(), self.for_training(&self.targets));
        let all = Data::new(all)?;
        refuse(
            all.constant_columns(),
            "the target never varies, so there is nothing to learn from it",
        )?;
        refuse(
            Data::new(training)?.constant_columns(),
            "the target varies only in the rows set aside for validation; it needs more rows that differ",
        )?;
        let extreme = |j: &usize| !(1e-60..=1e60).contains(&all.summaries()[*j].magnitude());
        refuse(
            (0..all.columns()).filter(extreme).collect(),
            "squared errors of this target may not fit in an f64; rescale it to lie between 1e-60 and 1e60",
        )
    }

    /// The same examples in other coordinates.
    pub(super) fn with(&self, inputs: Mat<f64>, targets: Mat<f64>) -> Self {
        Self { inputs, targets, coded: self.coded.clone(), guesses: self.guesses.clone(), ..*self }
    }

    pub(super) fn tasks(&self) -> usize {
        self.targets.ncols()
    }

    /// The runs of targets that are the classes of one label.
    pub(super) fn softmaxes(&self) -> Vec<Range<usize>> {
        let labels = if self.classifies { label_groups(self.targets.as_ref()) } else { Vec::new() };
        labels.into_iter().filter(|run| run.len() > 1).collect()
    }

    /// The training rows of a matrix with a row for each example.
    pub(super) fn for_training<'a>(&self, matrix: &'a Mat<f64>) -> MatRef<'a, f64> {
        matrix.subrows(0, self.training)
    }

    /// The numbers of the validation rows, or of the training rows if none were set aside.
    pub(super) fn validation_rows(&self) -> std::ops::Range<usize> {
        let n = self.inputs.nrows();
        if self.training == n { 0..n } else { self.training..n }
    }

    /// The [validation rows](Self::validation_rows) of a matrix with a row for each example.
    pub(super) fn for_validation<'a>(&self, matrix: &'a Mat<f64>) -> MatRef<'a, f64> {
        let rows = self.validation_rows();
        matrix.subrows(rows.start, rows.len())
    }

    /// The scaling that gives regression targets the standard deviation `deviation`.
    pub(super) fn target_scaling(&self, deviation: f64) -> Result<Scaling> {
        match self.classifies {
            true => Ok(Scaling::identity(self.tasks())),
            false => Scaling::standardising(self.for_training(&self.targets), deviation),
        }
    }

    /// Warns of targets that may have been misread, or are too few to identify `rank` latents.
    pub(super) fn warn_of_targets(
        &self,
        rank: usize,
        report: &mut Report,
        context: &Context,
    ) -> Result<()> {
        report.guesses.extend_from_slice(&self.guesses);
        if !self.coded.is_empty() {
            report.warn(
                WarningKind::Input,
                Place::Columns(Input::Targets, self.coded.clone()),
                "these look like class labels, and were fitted by regression; `--classes` reads them as classes \
                 (`task=regression` silences this)",
            );
        }
        let tasks = self.tasks();
        let distinct = directions(self.targets.as_ref(), rank.min(tasks), context)?;
        if distinct < rank {
            let independent = if distinct < tasks { " linearly independent" } else { "" };
            let detail = format!(
                "{distinct}{independent} task(s) for {rank} latents: the identification theory needs as \
                 many tasks as latents, so it does not cover this fit"
            );
            report.warn(WarningKind::OutsideTheory, Place::Whole, detail);
        }
        Ok(())
    }
}

/// Refuses a `rank` above the number of directions in which the training `rows` vary.
pub(super) fn require_directions(
    rows: MatRef<'_, f64>,
    rank: usize,
    context: &Context,
) -> Result<()> {
    match directions(rows, rank, context)? {
        found if found < rank => Err(Error::rank(format!(
            "the {} training rows vary in only {found} direction(s), and rank {rank} was asked",
            rows.nrows()
        ))
        .with_numerical_rank(found)),
        _ => Ok(()),
    }
}

pub(super) fn warn_of_constant_columns(
    training: MatRef<'_, f64>,
    report: &mut Report,
) -> Result<()> {
    let constant = Data::new(training)?.constant_columns();
    if !constant.is_empty() {
        let detail = "the training rows never vary here, so nothing is learned from it";
        report.warn(WarningKind::ConstantColumns, Place::columns(constant), detail);
    }
    Ok(())
}

/// The number of directions in which the standardised columns vary, counted up to `most`.
pub(super) fn directions(values: MatRef<'_, f64>, most: usize, context: &Context) -> Result<usize> {
    let most = most.min(values.nrows() - 1);
    let standardised = Scaling::standardising(values, 1.0)?.apply(values);
    if standardised.norm_max() == 0.0 {
        return Ok(0);
    }
    let centre = vec![0.0; values.ncols()];
    let squares = Spectrum::of(standardised.as_ref(), &centre, most, context)?.squares;
    Ok(squares[..most].iter().filter(|&&square| square > LEAST_VARIANCE * squares[0]).count())
}

/// The rows' numbers, in the order of their inputs and then their targets.
fn sorted_rows(inputs: MatRef<'_, f64>, targets: MatRef<'_, f64>) -> Vec<usize> {
    // The first cell settles most comparisons, and beside the number it is at hand.
    let mut rows: Vec<(f64, usize)> = inputs.col(0).iter().copied().zip(0..).collect();
    rows.sort_unstable_by(|&(x, a), &(y, b)| {
        let first = x.partial_cmp(&y).unwrap_or(Ordering::Equal);
        first.then_with(|| compare(inputs, a, b)).then_with(|| compare(targets, a, b))
    });
    rows.into_iter().map(|(_, row)| row).collect()
}

/// The rows of `matrix` in this `order`, gathered in blocks that stay in the cache.
fn arranged(matrix: MatRef<'_, f64>, order: &[usize]) -> Mat<f64> {
    let mut result = Mat::zeros(order.len(), matrix.ncols());
    for block in blocks(0..order.len(), GATHERED_ROWS) {
        for (j, column) in matrix.col_iter().enumerate() {
            let cells = result.col_as_slice_mut(j)[block.clone()].iter_mut();
            cells.zip(&order[block.clone()]).for_each(|(cell, &i)| *cell = column[i]);
        }
    }
    result
}

/// Orders two rows by their first differing cell, which no shift or positive scaling changes.
fn compare(matrix: MatRef<'_, f64>, a: usize, b: usize) -> Ordering {
    let mut orders = matrix.col_iter().filter_map(|column| column[a].partial_cmp(&column[b]));
    orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
}

fn looks_coded(targets: MatRef<'_, f64>, task: usize) -> bool {
    let mut levels = Vec::new();
    targets.col(task).iter().all(|&y| {
        if !levels.contains(&y) {
            levels.push(y);
        }
        y.fract() == 0.0 && levels.len() <= (targets.nrows() / 10).clamp(6, MOST_CLASSES)
    })
}
