//! What the listed cells leave undetermined.

use faer::Mat;

use super::problem::{Problem, Side};
use crate::core::{Absent, Report};
use crate::low_rank::design_checks::{warn_of_columns_apart, warn_of_short_columns};
use crate::low_rank::factorisation::{FAR_SPREADS, warn_of_far_cells};
use crate::numerics::linalg;

/// Far cells are looked for in so many of the longest rows, and of the longest columns.
const LONGEST: usize = 100;

/// Under a ridge, a stray column or two is ordinary. This share of them is not.
const MANY_APART: f64 = 0.01;

pub(super) fn warn_of_free_columns(problem: &Problem<'_>, report: &mut Report) {
    let (table, (n, d)) = (problem.table, problem.table.shape());
    if table.absent() == Absent::Zero {
        return;
    }
    let (needed, is_penalised) = (problem.free(Side::Columns).len(), problem.form.ridge > 0.0);
    let short = (0..d).filter(|&j| !is_penalised && table.summaries()[j].observed < needed);
    warn_of_short_columns(short.collect(), needed, report);

    let mut parents: Vec<usize> = (0..d).collect();
    let root = |parents: &mut [usize], mut j: usize| {
        while parents[j] != j {
            (parents[j], j) = (parents[parents[j]], parents[j]);
        }
        j
    };
    for (first, others) in (0..n).filter_map(|i| table.row(i).0.split_first()) {
        let first = root(&mut parents, *first as usize);
        for &j in others {
            let other = root(&mut parents, j as usize);
            parents[other] = first;
        }
    }
    let groups: Vec<usize> = (0..d).map(|j| root(&mut parents, j)).collect();
    warn_of_columns_apart(&groups, if is_penalised { MANY_APART } else { 0.0 }, report);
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
                    if distance > FAR_SPREADS * spread
                        && distance > FAR_SPREADS * reach(j)
                        && table.cell(i, j).is_nan()
                    {
                        far.push(((rows[i], j), distance / reach(j)));
                    }
                }
            }
        }
    }
    warn_of_far_cells(far, problem.form.ridge, report);
}
