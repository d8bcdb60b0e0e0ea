//! The usual preparation of counts: equal totals, logarithms, and the most variable columns.

use latentkit_estimators::words::counted;
use latentkit_estimators::{Context, Notice, Result, variances};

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
    /// Keep so many columns, those of the greatest variance.
    pub most_variable: Option<usize>,
}

impl Counts {
    /// Whether the values themselves change.
    pub(super) fn transforms(&self) -> bool {
        self.total.is_some() || self.log1p
    }

    /// Prepares `values`, and returns what new rows need to be prepared alike, if that is more than picking columns.
    pub(super) fn prepare(
        &self,
        values: &mut Frame<'_>,
        context: &Context,
    ) -> Result<Option<CountSteps>> {
        if self.total.is_some_and(|total| !(total > 0.0 && total.is_finite()))
            || self.most_variable == Some(0)
        {
            return Err(
                values.refusal("`--scale-totals` and `--most-variable` take numbers above 0")
            );
        }
        // Totals need every column, and columns without names are found by their places among all.
        let needs_all =
            self.total.is_some() || (self.most_variable.is_some() && !values.sheet.named);
        let read = if needs_all { values.names().to_vec() } else { Vec::new() };
        let mut steps = CountSteps { total: self.total, log1p: self.log1p, read, kept: Vec::new() };
        transform(&steps, values, context)?;
        let mut kept: Vec<usize> = (0..values.names().len()).collect();
        if let Some(most) = self.most_variable {
            let variances = variances(&values.data()?);
            kept.sort_by(|&a, &b| variances[b].total_cmp(&variances[a]));
            kept.truncate(
                most.min(variances.iter().filter(|&&variance| variance > 0.0).count().max(1)),
            );
            kept.sort_unstable();
            let (count, all) = (kept.len(), variances.len());
            context.notify(Notice::Note(&format!(
                "kept the {count} most variable of {}",
                counted(all, "column")
            )));
            let others =
                values.names().iter().enumerate().filter(|(j, _)| kept.binary_search(j).is_err());
            values.passed_over = others.map(|(_, name)| name.clone()).collect();
            values.keep_columns(&kept);
        }
        steps.kept = if needs_all { kept } else { Vec::new() };
        Ok((self.transforms() || needs_all).then_some(steps))
    }
}

/// Prepares new rows, which have the columns that were `read`, as `steps` records.
pub(super) fn repeat(steps: &CountSteps, values: &mut Frame<'_>, context: &Context) -> Result<()> {
    transform(steps, values, context)?;
    if !steps.read.is_empty() {
        values.keep_columns(&steps.kept);
    }
    Ok(())
}

fn transform(steps: &CountSteps, values: &mut Frame<'_>, context: &Context) -> Result<()> {
    if steps.total.is_none() && !steps.log1p {
        return Ok(());
    }
    values.require_room_to_prepare(true)?;
    values.refuse_any(
        |y| y < 0.0,
        |y| format!("{y} is negative, and `--scale-totals` and `--log1p` are for counts"),
    )?;
    let mut factors = vec![1.0; values.sheet.rows];
    if let Some(total) = steps.total {
        values.refuse_any(f64::is_nan, |_| {
            "the cell is missing, so its row has no total for `--scale-totals`".to_owned()
        })?;
        let totals = values.row_totals();
        let empty: Vec<usize> = (0..totals.len()).filter(|&i| totals[i] == 0.0).collect();
        if let Some(&first) = empty.first() {
            let (count, first) = (counted(empty.len(), "row"), values.place(first));
            values.caution(&format!("{count} without any counts left at 0, from {first}"), context);
        }
        factors = totals.iter().map(|&own| if own > 0.0 { total / own } else { 0.0 }).collect();
    }
    values
        .map_values(|i, _, y| if steps.log1p { (factors[i] * y).ln_1p() } else { factors[i] * y });
    Ok(())
}
