//! The column summaries of a tall table and its Gram matrix, in one pass over memory.

use faer::{Mat, MatRef};

use crate::core::{
    CachedSummary, ColumnSummary, Context, Data, DenseRef, Result, SinglePrecision, Work, blocks,
    summarise,
};
use crate::numerics::centred::Centred;
use crate::numerics::gram::{BLOCK_ROWS, Centre, GramSum};

/// A smaller table is still in the cache when it is read again.
const MIN_CELLS: usize = 1 << 21;

/// With more columns, a pass costs little beside the Gram matrix, which may not even be needed.
const MAX_COLUMNS: usize = 192;

/// The means of this many rows are near enough to the true ones that moving the centre afterwards
/// loses no digit.
const SAMPLED_ROWS: usize = 1024;

impl<'a> Data<'a> {
    /// Like [`Data::new`], but a large, complete table also gets its scatter matrix in the same
    /// pass. That suits an estimator that begins by forming the covariance.
    #[doc(hidden)]
    pub fn for_covariance(values: MatRef<'a, f64>, context: &Context) -> Result<Self> {
        match summary_with_scatter(values.into(), context) {
            Some(summary) => Self::with_cached_summary(values, summary),
            None => Self::new(values),
        }
    }

    /// Like [`Data::for_covariance`], for a `table` in single precision.
    #[doc(hidden)]
    pub fn for_covariance_of_single_precision(
        table: &'a SinglePrecision<'a>,
        context: &Context,
    ) -> Result<Self> {
        match summary_with_scatter(DenseRef::Single(table.values()), context) {
            Some(summary) => Self::from_single_precision_with(table, summary),
            None => Self::from_single_precision(table),
        }
    }
}

/// The column summaries and the scatter matrix of `values`, from one pass about the means of a
/// sample of rows. It is `None` if the table is small or wide, if the sample has a missing cell, or
/// if its means prove to be far off.
fn summary_with_scatter(values: DenseRef<'_>, context: &Context) -> Option<CachedSummary> {
    let (n, d) = values.shape();
    if n * d < MIN_CELLS || d > MAX_COLUMNS {
        return None;
    }
    let sample = Mat::from_fn(d, SAMPLED_ROWS, |j, i| values.cell(i * n / SAMPLED_ROWS, j));
    let sample_summaries = summarise(sample.transpose());
    if sample_summaries.iter().any(|column| column.observed < SAMPLED_ROWS) {
        return None;
    }
    // The centre is subtracted in the table's own precision, so it must be exact there.
    let representable = |mean: f64| if values.is_single() { f64::from(mean as f32) } else { mean };
    let centre: Vec<f64> =
        sample_summaries.iter().map(|column| representable(column.mean)).collect();
    let parts = context.map(Centred::new(values, &centre).partition_rows(d * d), |rows| {
        let mut sum = GramSum::new(d);
        let mut summaries = vec![ColumnSummary::EMPTY; d];
        for rows in blocks(rows, 2 * BLOCK_ROWS) {
            sum.add(values.rows(rows.clone()), Centre::OfColumns(&centre));
            let mut part = summarise(values.rows(rows));
            // Means are merged as shifts from the centre, which keeps their digits.
            part.iter_mut().zip(&centre).for_each(|(part, centre)| part.mean -= centre);
            merge(&mut summaries, &part);
        }
        (sum, summaries)
    });
    context.count(Work::flops(d * d), n);
    let mut total = GramSum::new(d);
    let mut summaries = vec![ColumnSummary::EMPTY; d];
    for (sum, part) in parts {
        total = total.merge(sum);
        merge(&mut summaries, &part);
    }
    let gram = total.finish();
    let shift = |j: usize| summaries[j].mean;
    // An outlier in the sample can put the centre so far off that correcting for it would lose digits.
    if (0..d).any(|j| n as f64 * shift(j).powi(2) > 0.5 * gram[(j, j)]) {
        return None;
    }
    let scatter = Mat::from_fn(d, d, |i, j| gram[(i, j)] - n as f64 * (shift(i) * shift(j)));
    summaries.iter_mut().zip(&centre).for_each(|(summary, centre)| summary.mean += centre);
    Some(CachedSummary::with_scatter(summaries, scatter))
}

/// Merges each column's summary with its summary over other rows.
fn merge(summaries: &mut [ColumnSummary], others: &[ColumnSummary]) {
    summaries.iter_mut().zip(others).for_each(|(summary, other)| summary.merge(other));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::numerics::linalg;

    fn table() -> Mat<f64> {
        let draws = linalg::random_normal(MIN_CELLS / 4 + 37, 4, &mut Context::default().rng(0));
        let cell = |i: usize, j: usize| {
            [1e6 + draws[(i, j)], 0.1, i as f64 * draws[(i, j)], draws[(i, j)].exp()][j]
        };
        Mat::from_fn(draws.nrows(), 4, cell)
    }

    #[test]
    fn one_pass_gives_what_two_do() {
        let values = table();
        let context = Context::default();
        let fused = Data::for_covariance(values.as_ref(), &context).unwrap();
        let plain = Data::new(values.as_ref()).unwrap();
        assert_eq!(fused.ranges(), plain.ranges());
        assert_eq!(fused.summaries()[1].mean, 0.1);
        for intercept in [true, false] {
            let expected = Centred::new(values.as_ref(), &plain.centre(intercept)).gram(&context);
            let found = fused.known_gram(&fused.centre(intercept)).unwrap();
            for (i, j) in (0..4).flat_map(|i| (0..4).map(move |j| (i, j))) {
                let scale = (expected[(i, i)] * expected[(j, j)]).sqrt();
                assert!((found[(i, j)] - expected[(i, j)]).abs() <= 1e-12 * scale, "{i}, {j}");
            }
        }
    }

    #[test]
    fn a_missing_cell_or_an_infinity_outside_the_sample_is_still_found() {
        let mut values = table();
        let context = Context::default();
        values[(7, 2)] = f64::NAN;
        let data = Data::for_covariance(values.as_ref(), &context).unwrap();
        assert_eq!((data.missing_cells(), data.known_gram(&[0.0; 4])), (1, None));
        values[(9, 3)] = f64::INFINITY;
        let refusal = Data::for_covariance(values.as_ref(), &context).unwrap_err().to_string();
        assert_eq!(refusal, Data::new(values.as_ref()).unwrap_err().to_string());
    }
}
