//! The eigenvalues that parallel analysis compares, for a large sparse table.

use rand::rngs::ChaCha8Rng;
use rand::seq::{SliceRandom, index};

use crate::interface::{Absent, Context, Result, Sparse};
use crate::numerics::shifted::Shifted;

/// The eigenvalues of noise lie close together, so their vectors settle slowly. The values are good to its square.
const TOLERANCE: f64 = 1e-2;

/// A table's columns, as rows of length 1 about their means. A gap stands at the mean.
pub(super) struct UnitColumns {
    columns: Sparse<'static>,
    /// What is still to be taken from every cell of each.
    means: Vec<f64>,
}

impl UnitColumns {
    pub fn of(table: &Sparse<'_>) -> Self {
        let mean = |j: usize| table.summaries()[j].mean;
        let squares = table.squares_about(mean);
        let unit = |j: usize, y: f64| if squares[j] > 0.0 { y / squares[j].sqrt() } else { 0.0 };
        let pending = |j: usize| if table.absent() == Absent::Zero { mean(j) } else { 0.0 };
        let mut columns = table.transposed();
        columns.map_listed(|j, _, y| {
            unit(j, if y.is_nan() { mean(j) } else { y } - mean(j) + pending(j))
        });
        Self { columns, means: (0..squares.len()).map(|j| unit(j, pending(j))).collect() }
    }

    /// Each column shuffled on its own, zeros too. Gaps that are not listed stay where they are.
    pub fn shuffled(&self, rng: &mut ChaCha8Rng) -> Self {
        let (table, (d, n)) = (&self.columns, self.columns.shape());
        let columns = Sparse::from_rows((d, n), table.absent(), table.listed().len(), |j, list| {
            let (mut places, mut values): (Vec<usize>, Vec<f64>) = table.cells_of(j).unzip();
            if table.absent() == Absent::Zero {
                places = index::sample(rng, n, places.len()).into_vec();
                places.sort_unstable();
            }
            values.shuffle(rng);
            places.into_iter().zip(values).for_each(|(i, z)| list(i, z));
        });
        Self { columns, means: self.means.clone() }
    }

    /// The `count` leading eigenvalues of the correlations.
    pub fn eigenvalues(&self, count: usize, context: &Context) -> Result<Vec<f64>> {
        let (d, n) = self.columns.shape();
        let (left, right) = (faer::Mat::from_fn(d, 1, |j, _| self.means[j]), faer::Mat::ones(n, 1));
        let centred = Shifted { table: self.columns.view(), left, right };
        Ok(centred.leading(count, TOLERANCE, context)?.eigen.values[..count]
            .iter()
            .map(|value| value.max(0.0))
            .collect())
    }
}
