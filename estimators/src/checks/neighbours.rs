//! Dependence between neighbouring rows, which every error bar here presumes away.

use std::collections::HashSet;

use faer::{Col, ColRef, Mat, MatRef};

use super::sample;
use crate::core::{Data, Place, Warning, WarningKind};
use crate::numerics::linalg;

/// The columns looked at, beside the fit's own directions.
const MOST_COLUMNS: usize = 16;

/// A correlation of neighbours below this widens no interval by more than a fifth.
const NOTABLE: f64 = 0.2;

/// Without error bars, dependence matters if the rows are worth fewer independent ones than this.
const FEW_ROWS: f64 = 100.0;

pub(super) fn dependence(
    basis: Option<MatRef<'_, f64>>,
    data: &Data<'_>,
    has_error_bars: bool,
) -> Option<Warning> {
    let (n, d, values) = (data.rows(), data.columns(), data.values());
    (n >= 30 && !data.is_covariance()).then_some(())?;
    let firsts = sample::spread(
        n - 1,
        if has_error_bars { 1024 } else { sample::rows(data).len().min(256) },
    );
    let centred = |next: usize| {
        Mat::from_fn(firsts.len(), d, |i, j| {
            Some(values[(firsts[i] + next, j)] - data.summaries()[j].mean)
                .filter(|y| !y.is_nan())
                .unwrap_or(0.0)
        })
    };
    let (these, next) = (centred(0), centred(1));
    let correlation = |a: ColRef<'_, f64>, b: ColRef<'_, f64>| {
        2.0 * linalg::column_dot(a, b) / (a.squared_norm_l2() + b.squared_norm_l2())
    };
    let mut series: Vec<[Col<f64>; 2]> = sample::spread(d, MOST_COLUMNS)
        .iter()
        .map(|&j| [&these, &next].map(|rows| rows.col(j).to_owned()))
        .collect();
    if let Some(basis) = basis {
        let along = [&these, &next]
            .map(|rows| linalg::product(rows.as_ref(), basis.subcols(0, basis.ncols().min(4))));
        series.extend(
            (0..along[0].ncols()).map(|a| along.each_ref().map(|rows| rows.col(a).to_owned())),
        );
    }
    // A sparse column may be constant in the sample, and not at its mean.
    for pair in &mut series {
        let mean = (pair[0].sum() + pair[1].sum()) / (2 * firsts.len()) as f64;
        let is_constant = pair.iter().all(|rows| rows.iter().all(|&y| y == pair[0][0]));
        pair.iter_mut()
            .flat_map(Col::iter_mut)
            .for_each(|y| *y = if is_constant { 0.0 } else { *y - mean });
    }
    // The sum of the products over the root of their squares is near normal, even for a rare event.
    let is_clear = |[a, b]: &&[Col<f64>; 2]| {
        let products = Col::from_fn(a.nrows(), |i| a[i] * b[i]);
        products.sum() > 3.8 * products.norm_l2()
    };
    let strongest = series
        .iter()
        .filter(is_clear)
        .map(|[a, b]| correlation(a.as_ref(), b.as_ref()))
        .fold(0.0, f64::max);
    let worth = n as f64 * (1.0 - strongest) / (1.0 + strongest);
    let matters = strongest > NOTABLE && (has_error_bars || worth < FEW_ROWS.min(0.1 * n as f64));
    (matters && !are_sorted_patterns(values)).then_some(())?;
    let consequence = match has_error_bars {
        true => {
            "the bootstrap, standard errors and held-out losses take rows to be independent, and are too sure"
        }
        false => "another stretch of the same series may give other components",
    };
    let detail = format!(
        "neighbouring rows are dependent (correlation {strongest:.2}): unless they were merely sorted, the {n} rows are worth as few as {:.0}, and \
         {consequence}. For a drifting series, fit its differences",
        worth.max(1.0)
    );
    Some(Warning::new(WarningKind::DependentRows, Place::Whole, detail))
}

/// Whether equal rows stand together, as in a table of patterns written out, whose order says nothing.
fn are_sorted_patterns(values: MatRef<'_, f64>) -> bool {
    let rows: Vec<Vec<u64>> =
        values.row_iter().take(4096).map(|row| row.iter().map(|y| y.to_bits()).collect()).collect();
    let runs = rows.chunk_by(|a, b| a == b).count();
    2 * runs < rows.len() && runs == rows.iter().collect::<HashSet<_>>().len()
}
