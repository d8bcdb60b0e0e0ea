//! Chooses the perturbations of a table's rows.
//!
//! Many rows are compressed by a count sketch: each distinct row is hashed to one perturbation and one sign.
//! A sum of squares over m perturbations is then unbiased for that over the rows, with a relative standard
//! deviation of at most √(2/m). The hash is of a row's values, so the order of the rows does not matter.

use faer::{ColRef, Mat};

use crate::core::{Context, Data, Perturbations, Term};
use crate::numerics::distinct_rows::{DistinctRows, RowGroup, mix};

/// The changes in the loadings take about this many numbers, within the bounds on the perturbations below.
const TARGET_CELLS: usize = 4_000_000;

/// With the fewest perturbations a standard error is within 2% of the exact one, and with the most within 0.5%.
const MIN_PERTURBATIONS: usize = 1000;
const MAX_PERTURBATIONS: usize = 20_000;

impl Perturbations {
    /// The number of perturbations that a table of so many `rows` gets at most, for so many `loadings`.
    pub(super) fn limit(rows: usize, loadings: usize) -> usize {
        (TARGET_CELLS / loadings).clamp(MIN_PERTURBATIONS, MAX_PERTURBATIONS).min(rows)
    }

    /// At most `limit` perturbations of the rows of dense `data`.
    pub(super) fn new(data: &Data<'_>, limit: usize, context: &Context) -> Self {
        let offsets = data.offsets().map(|offsets| ColRef::from_slice(offsets).as_mat());
        let tables = [Some(data.values()), data.weights(), data.targets(), offsets];
        let tables: Vec<_> = tables.into_iter().flatten().collect();
        let groups = DistinctRows::new(&tables, context).groups;

        // A frequent row would dominate any perturbation that it shared. At most half are of such rows.
        let is_exact = groups.len() <= limit;
        let is_alone = |group: &RowGroup| is_exact || group.count * limit >= 2 * data.rows();
        let alone_count = groups.iter().filter(|group| is_alone(group)).count();
        let count = if is_exact { alone_count } else { limit };
        let mut perturbations = Self {
            terms: Vec::with_capacity(groups.len()),
            rows: vec![0.0; count],
            copies: vec![1.0; count],
            scale_changes: None,
        };
        let mut next_alone = 0;
        for group in &groups {
            let copies = group.count as f64;
            let mut term =
                Term { row: group.first_row, perturbation: next_alone, weight: copies.sqrt() };
            if is_alone(group) {
                perturbations.copies[next_alone] = copies;
                next_alone += 1;
            } else {
                let hash = mix(group.hash, 0);
                term.perturbation =
                    alone_count + ((hash >> 1) % (count - alone_count) as u64) as usize;
                term.weight *= if hash & 1 == 0 { 1.0 } else { -1.0 };
            }
            perturbations.rows[term.perturbation] += copies;
            perturbations.terms.push(term);
        }
        perturbations
    }

    /// Adds the changes in the standard deviations of the columns of `data`, each over its observed cells.
    pub(super) fn with_scale_changes(self, data: &Data<'_>, context: &Context) -> Self {
        let values = data.values();
        let summaries = data.summaries();
        let square = |i: usize, j: usize| (values[(i, j)] - summaries[j].mean).powi(2);
        let total = |j: usize| (0..data.rows()).map(|i| square(i, j)).filter(|x| !x.is_nan()).sum();
        let totals: Vec<f64> = (0..data.columns()).map(total).collect();
        let changes: Mat<f64> = self.sum(data.columns(), context, |i, changes| {
            for (j, change) in changes.iter_mut().enumerate() {
                let relative = square(i, j) / totals[j] - 1.0 / summaries[j].observed as f64;
                *change = if relative.is_nan() { 0.0 } else { 0.5 * relative };
            }
        });
        Self { scale_changes: Some(changes), ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::influence::operations::variances;
    use crate::numerics::linalg;

    #[test]
    fn a_sketch_keeps_the_sum_of_squares_whatever_the_order_and_the_threads() {
        let context = Context::default();
        let draws = linalg::random_normal(60_000, 20, &mut context.rng(0));
        // A third of the rows are copies of one.
        let values = Mat::from_fn(60_000, 20, |i, j| if i % 3 == 0 { 0.5 } else { draws[(i, j)] });
        let sketched = |values: faer::MatRef<'_, f64>, threads: usize| {
            let context = context.clone().with_threads(threads);
            let sums = Perturbations::new(&Data::new(values).unwrap(), 5000, &context).sum(
                20,
                &context,
                |i, row| row.iter_mut().zip(values.row(i).iter()).for_each(|(to, y)| *to = *y),
            );
            assert_eq!(sums.ncols(), 5000);
            variances(sums.as_ref())
        };
        let found = sketched(values.as_ref(), 1);
        assert_eq!(found, sketched(values.as_ref(), 3));
        let reversed = sketched(values.reverse_rows(), 1);
        for (j, exact) in variances(values.transpose()).into_iter().enumerate() {
            assert!((found[j] / exact - 1.0).abs() < 0.07);
            assert!((found[j] / reversed[j] - 1.0).abs() < 1e-12);
        }
    }
}
