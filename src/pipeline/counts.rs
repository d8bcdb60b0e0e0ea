//! The usual preprocessing of counts: library-size normalisation, log(1 + x), and selection of the most variable columns.

use latentkit_estimators::words::counted;
use latentkit_estimators::{Context, Error, ErrorKind, Notice, Remedy, Result, variances};

use super::frame::Frame;
use crate::model_file::CountSteps;

/// What to do to counts before they are fitted, in this order.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Counts {
    /// Scale each row to this total, over all the columns that are read.
    pub total: Option<f64>,
    /// Take log(1 + x).
    pub log1p: bool,
    /// Keep this many columns, those of the greatest variance.
    pub most_variable: Option<usize>,
}

impl Counts {
    /// Whether the values themselves change, and not only the choice of columns.
    pub(super) fn changes_values(&self) -> bool {
        self.total.is_some() || self.log1p
    }

    /// The names of the options that are given and change the values.
    pub(super) fn transforming_options(&self) -> Vec<&'static str> {
        let options = [self.total.map(|_| "scale_totals"), self.log1p.then_some("log1p")];
        options.into_iter().flatten().collect()
    }

    /// Refuses a total or a number of columns that is not positive.
    pub(super) fn validate(&self) -> Result<()> {
        let refuse = |what: &str, option: &str| {
            let error = Error::new(ErrorKind::Setting, format!("{what} must be a number above 0"));
            Err(error.with_remedy(Remedy::OmitOption(option.to_owned())))
        };
        if self.total.is_some_and(|total| !(total > 0.0 && total.is_finite())) {
            return refuse("the total that rows are scaled to", "scale_totals");
        }
        if self.most_variable == Some(0) {
            return refuse("the count of most variable columns", "most_variable");
        }
        Ok(())
    }

    /// Preprocesses `values` in place, and returns the steps that a model must repeat on new rows.
    ///
    /// It returns `None` if nothing is asked for, or only a selection among named columns, since
    /// new rows are matched by name anyway.
    pub(super) fn apply(
        &self,
        values: &mut Frame<'_>,
        context: &Context,
    ) -> Result<Option<CountSteps>> {
        let mut steps =
            CountSteps { total: self.total, log1p: self.log1p, read: Vec::new(), kept: Vec::new() };
        // Totals need every column, and columns without names are found by their positions among all.
        let needs_all_columns =
            self.total.is_some() || (self.most_variable.is_some() && !values.sheet.named);
        if needs_all_columns {
            steps.read = values.names().to_vec();
            steps.kept = (0..steps.read.len()).collect();
        }
        transform(&steps, values, context)?;
        if let Some(count) = self.most_variable {
            let kept = keep_most_variable(values, count, context)?;
            if needs_all_columns {
                steps.kept = kept;
            }
        }
        Ok((self.changes_values() || needs_all_columns).then_some(steps))
    }
}

/// Repeats the recorded `steps` on new rows, which have the columns that were read at the fit.
pub(super) fn repeat(steps: &CountSteps, values: &mut Frame<'_>, context: &Context) -> Result<()> {
    transform(steps, values, context)?;
    if !steps.read.is_empty() {
        values.sheet.keep_columns(&steps.kept);
    }
    Ok(())
}

/// Keeps up to `count` columns of the greatest variance, leaving out constant ones, and returns their positions.
fn keep_most_variable(
    values: &mut Frame<'_>,
    count: usize,
    context: &Context,
) -> Result<Vec<usize>> {
    let variances = variances(&values.data()?);
    let varying = variances.iter().filter(|&&variance| variance > 0.0).count();
    let mut kept: Vec<usize> = (0..variances.len()).collect();
    kept.sort_by(|&a, &b| variances[b].total_cmp(&variances[a]));
    let unselected = kept.split_off(count.min(varying.max(1)));
    kept.sort_unstable();

    let all = counted(variances.len(), "column");
    context.notify(Notice::Note(&format!("kept the {} most variable of {all}", kept.len())));
    values.unselected_columns = unselected.iter().map(|&j| values.names()[j].clone()).collect();
    values.sheet.keep_columns(&kept);
    Ok(kept)
}

/// Scales each row to sum to `steps.total` if that is set, and then takes log(1 + x) if
/// `steps.log1p`. Either step refuses a negative value.
fn transform(steps: &CountSteps, values: &mut Frame<'_>, context: &Context) -> Result<()> {
    if steps.total.is_none() && !steps.log1p {
        return Ok(());
    }
    values.require_room_to_prepare(true)?;
    values.refuse_any(
        |y| y < 0.0,
        |y| format!("{y} is negative, and scaled totals and logarithms are for counts"),
    )?;
    let size_factors = match steps.total {
        Some(total) => factors_to_total(values, total, context)?,
        None => vec![1.0; values.shape().0],
    };
    values.map_values(|i, _, y| {
        let scaled = size_factors[i] * y;
        if steps.log1p { scaled.ln_1p() } else { scaled }
    });
    Ok(())
}

/// Returns `total` / (the sum of the row) for each row. A row that sums to 0 gets 0, with a
/// warning, and a missing cell is an error.
fn factors_to_total(values: &mut Frame<'_>, total: f64, context: &Context) -> Result<Vec<f64>> {
    values.refuse_any(f64::is_nan, |_| {
        "the cell is missing, so its row has no total to scale by".to_owned()
    })?;
    let totals = values.row_totals();
    if let Some(first) = totals.iter().position(|&own| own == 0.0) {
        let count = counted(totals.iter().filter(|&&own| own == 0.0).count(), "row");
        let first = values.describe_row(first);
        values.warn(&format!("{count} without any counts left at 0, from {first}"), context);
    }
    Ok(totals.iter().map(|&own| if own > 0.0 { total / own } else { 0.0 }).collect())
}
