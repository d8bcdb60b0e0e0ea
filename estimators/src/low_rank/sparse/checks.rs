//! What the listed cells leave undetermined.

use faer::Mat;

use super::problem::{Problem, Side};
use crate::core::{Absent, Report};
use crate::low_rank::shared::checks::{
    EXTRAPOLATION_SPREADS, ExtrapolatedCell, warn_of_disconnected_columns, warn_of_extrapolation,
    warn_of_underdetermined_columns,
};
use crate::numerics::linalg;

/// Far cells are looked for in so many of the longest rows, and of the longest columns.
const LONGEST: usize = 100;

/// Under a ridge, a stray column or two is ordinary. This share of them is not.
const MANY_APART: f64 = 0.01;

pub(super) fn warn_of_unidentified_columns(problem: &Problem<'_>, report: &mut Report) {
    let (table, (n, d)) = (problem.table, problem.table.shape());
    if table.absent() == Absent::Zero {
        return;
    }
    let (needed, is_penalised) = (problem.free(Side::Columns).len(), problem.form.ridge > 0.0);
    let short = (0..d).filter(|&j| !is_penalised && table.summaries()[j].observed < needed);
    warn_of_underdetermined_columns(short.collect(), needed, report);

    let rows = (0..n).map(|i| table.row(i).0.iter().map(|&j| j as usize));
    warn_of_disconnected_columns(d, rows, if is_penalised { MANY_APART } else { 0.0 }, report);
}

/// Warns of unobserved cells fitted far from their columns' `centres`. `rows` gives each row's place in the data.
pub(super) fn check_unobserved(
    problem: &Problem<'_>,
    point: &[f64],
    (centres, spread): (&[f64], f64),
    rows: &[usize],
    report: &mut Report,
) {
    let (table, (row_vectors, column_vectors)) = (problem.table, problem.sides(point));
    if table.absent() == Absent::Zero {
        return;
    }
    let reach = |j: usize| spread.max(0.25 * (table.summaries()[j].max - table.summaries()[j].min));
    let sides = [row_vectors, column_vectors].map(|vectors| problem.matrix(vectors));
    let mut far = Vec::new();
    for side in 0..2 {
        let (own, other) = (sides[side], sides[1 - side]);
        let lengths: Vec<f64> = own
            .subcols(0, problem.form.rank)
            .row_iter()
            .map(|v| v.iter().map(|x| x * x).sum())
            .collect();
        let mut order: Vec<usize> = (0..own.nrows()).collect();
        order.sort_by(|&a, &b| lengths[b].total_cmp(&lengths[a]));
        order.truncate(LONGEST);
        for some in order.chunks(8) {
            let longest = Mat::from_fn(own.ncols(), some.len(), |a, at| own[(some[at], a)]);
            let fitted = linalg::product(other, longest.as_ref());
            for (at, &this) in some.iter().enumerate() {
                for (that, x) in fitted.col_as_slice(at).iter().enumerate() {
                    let (i, j) = if side == 0 { (this, that) } else { (that, this) };
                    let distance = (x - centres[j]).abs();
                    if distance > EXTRAPOLATION_SPREADS * spread
                        && distance > EXTRAPOLATION_SPREADS * reach(j)
                        && table.cell(i, j).is_nan()
                    {
                        far.push(ExtrapolatedCell {
                            row: rows[i],
                            column: j,
                            distance: distance / reach(j),
                        });
                    }
                }
            }
        }
    }
    warn_of_extrapolation(&far, problem.form.ridge, report);
}
