//! Labelled rows, shuffled and split into a training set and a validation set.
//!
//! A task is one target column, and a categorical label is a one-hot group of tasks. The enum
//! `Task` says whether all tasks are regressions or classifications.

use std::cmp::Ordering;
use std::ops::Range;

use faer::{Mat, MatRef};
use rand::seq::SliceRandom;

use super::scaling::Scaling;
use crate::compare::label_groups;
use crate::core::{
    Context, Data, Error, Guess, Input, Place, Result, blocks, choices, require_cells,
};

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

fn is_binary(y: f64) -> bool {
    y == 0.0 || y == 1.0
}

impl Task {
    /// For `Auto`, returns the one guess of regression or classification that the targets of `data`
    /// suggest. The result is empty for any other value, or without targets.
    pub(super) fn guesses(self, data: &Data<'_>) -> Vec<Guess> {
        let (Self::Auto, Some(targets)) = (self, data.targets()) else { return Vec::new() };
        if targets.col_iter().all(|task| task.iter().copied().all(is_binary)) {
            vec![Guess::new("task", Self::Classification, "every target is 0 or 1")]
        } else {
            vec![Guess::new("task", Self::Regression, "some targets are not 0 or 1")]
        }
    }
}

/// The random stream that splits the rows. Training uses the streams after it.
pub(super) const SPLIT_STREAM: u64 = 0;

/// The training rows, followed by the validation rows. Their order is random, and does not depend on
/// the order of the input.
pub(super) struct Examples {
    pub inputs: Mat<f64>,
    pub targets: Mat<f64>,
    pub training_rows: usize,
    pub is_classification: bool,
}

impl Examples {
    /// Shuffles the rows of `data`, and sets `validation_fraction` of them aside, at least one
    /// unless the fraction is 0. It resolves `task`, and moves a row of each rare class into
    /// training.
    ///
    /// It refuses fewer than 2 training rows, and targets that are absent, constant, of extreme
    /// magnitude, or not binary in classification.
    pub(super) fn new(
        data: &Data<'_>,
        task: Task,
        validation_fraction: f64,
        context: &Context,
    ) -> Result<Self> {
        let inputs = data.values();
        let targets = data.targets().ok_or_else(|| Error::data("targets are needed"))?;
        let detail = "is not 0 or 1, as classification needs";
        let binary_check = require_cells(Input::Targets, targets, is_binary, detail);
        let is_classification = match task {
            Task::Auto => binary_check.is_ok(),
            Task::Regression => false,
            Task::Classification => binary_check.map(|()| true)?,
        };

        let n = data.rows();
        let at_least = usize::from(validation_fraction > 0.0);
        let held_out = ((n as f64 * validation_fraction).round() as usize).max(at_least);
        if n < held_out + 2 {
            return Err(Error::data(format!(
                "{n} rows are too few: {held_out} go to validation, and training needs at least 2"
            )));
        }
        let training_rows = n - held_out;
        let mut order = lexicographic_order(inputs, targets);
        order.shuffle(&mut context.rng(SPLIT_STREAM));
        if is_classification {
            move_rare_classes_to_training(&mut order, targets, training_rows);
        }
        let examples = Self {
            inputs: gather_rows(inputs, &order),
            targets: gather_rows(targets, &order),
            training_rows,
            is_classification,
        };
        examples.check_targets()?;
        Ok(examples)
    }

    /// Refuses a target column that is constant in the training rows, or whose largest absolute
    /// value is outside 1e-60 to 1e60, where its squares could underflow or overflow.
    fn check_targets(&self) -> Result<()> {
        let refuse_any = |columns: Vec<usize>, detail: &str| {
            if columns.is_empty() {
                return Ok(());
            }
            Err(Error::data(detail).at(Place::Columns(Input::Targets, columns)))
        };
        let targets = Data::new(self.targets.as_ref())?;
        refuse_any(
            targets.constant_columns(),
            "the target never varies, so there is nothing to learn from it",
        )?;
        refuse_any(
            Data::new(self.training(&self.targets))?.constant_columns(),
            "the target varies only in the rows set aside for validation; it needs more rows that differ",
        )?;
        let is_extreme = |&j: &usize| !(1e-60..=1e60).contains(&targets.summaries()[j].magnitude());
        refuse_any(
            (0..targets.columns()).filter(is_extreme).collect(),
            "squared errors of this target may overflow or underflow in double precision; \
                rescale it to lie between 1e-60 and 1e60",
        )
    }

    pub(super) fn tasks(&self) -> usize {
        self.targets.ncols()
    }

    /// The ranges of two or more target columns that are the one-hot encoding of one categorical
    /// label. There are none in regression.
    pub(super) fn one_hot_groups(&self) -> Vec<Range<usize>> {
        if !self.is_classification {
            return Vec::new();
        }
        label_groups(self.targets.as_ref()).into_iter().filter(|group| group.len() > 1).collect()
    }

    /// The training rows of a matrix with a row for each example.
    pub(super) fn training<'a>(&self, matrix: &'a Mat<f64>) -> MatRef<'a, f64> {
        matrix.subrows(0, self.training_rows)
    }

    /// The indices of the validation rows, or of the training rows if none were set aside.
    pub(super) fn validation_range(&self) -> Range<usize> {
        let n = self.inputs.nrows();
        if self.training_rows == n { 0..n } else { self.training_rows..n }
    }

    /// The [validation rows](Self::validation_range) of a matrix with a row for each example.
    pub(super) fn validation<'a>(&self, matrix: &'a Mat<f64>) -> MatRef<'a, f64> {
        let rows = self.validation_range();
        matrix.subrows(rows.start, rows.len())
    }

    /// The scaling that standardises regression targets, or the identity in classification.
    pub(super) fn target_scaling(&self) -> Result<Scaling> {
        if self.is_classification {
            return Ok(Scaling::identity(self.tasks()));
        }
        Scaling::fit(self.training(&self.targets))
    }

    /// The targets of all examples under the [`target_scaling`](Self::target_scaling).
    pub(super) fn standardised_targets(&self) -> Result<Mat<f64>> {
        Ok(self.target_scaling()?.apply(self.targets.as_ref()))
    }
}

/// Gives every class of a label with three or more classes a training row. The training rows are
/// the first `training` entries of `order`. The first row of a class that has none is swapped with
/// the first row of the commonest class.
fn move_rare_classes_to_training(order: &mut [usize], targets: MatRef<'_, f64>, training: usize) {
    let count = |class: &usize| targets.col(*class).sum();
    for classes in label_groups(targets).into_iter().filter(|classes| classes.len() > 2) {
        let commonest = classes.clone().max_by(|a, b| count(a).total_cmp(&count(b))).unwrap_or(0);
        for class in classes {
            let first_row = |class: usize| order.iter().position(|&i| targets[(i, class)] == 1.0);
            if let (Some(rare), Some(common)) = (first_row(class), first_row(commonest))
                && rare >= training
            {
                order.swap(rare, common);
            }
        }
    }
}

/// The row indices, sorted by the rows' inputs and then by their targets.
fn lexicographic_order(inputs: MatRef<'_, f64>, targets: MatRef<'_, f64>) -> Vec<usize> {
    // The first cell decides most comparisons, so it is stored beside the index to avoid cache misses.
    let mut rows: Vec<(f64, usize)> = inputs.col(0).iter().copied().zip(0..).collect();
    rows.sort_unstable_by(|&(x, a), &(y, b)| {
        let first = x.partial_cmp(&y).unwrap_or(Ordering::Equal);
        first.then_with(|| compare_rows(inputs, a, b)).then_with(|| compare_rows(targets, a, b))
    });
    rows.into_iter().map(|(_, row)| row).collect()
}

/// Orders two rows by their first differing cell. No shift or positive scaling changes this order.
fn compare_rows(matrix: MatRef<'_, f64>, a: usize, b: usize) -> Ordering {
    let mut orders = matrix.col_iter().filter_map(|column| column[a].partial_cmp(&column[b]));
    orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
}

/// Copies the rows of `matrix` in this `order`, in blocks that stay in the cache.
fn gather_rows(matrix: MatRef<'_, f64>, order: &[usize]) -> Mat<f64> {
    const BLOCK_ROWS: usize = 256;
    let mut result = Mat::zeros(order.len(), matrix.ncols());
    for block in blocks(0..order.len(), BLOCK_ROWS) {
        for (j, column) in matrix.col_iter().enumerate() {
            let cells = result.col_as_slice_mut(j)[block.clone()].iter_mut();
            cells.zip(&order[block.clone()]).for_each(|(cell, &i)| *cell = column[i]);
        }
    }
    result
}
