//! The fit of intercepts alone, and the starting points around it.

use faer::Mat;

use super::problem::{Form, Law, Problem};
use crate::core::{Absent, Result, Sparse};
use crate::low_rank::exponential::SATURATED;
use crate::low_rank::ridge;
use crate::numerics::indexed::padded;
use crate::numerics::linalg;
use crate::numerics::sparse_operator::SparseMinusLowRank;

/// The columns' intercepts alone.
pub(super) struct Null {
    /// Zeros, if the fit has none.
    pub intercepts: Vec<f64>,
    /// The columns whose intercept is infinite.
    pub unbounded: Vec<usize>,
    /// Each column's weight, in all.
    pub weights: Vec<f64>,
    /// [`Ridge::Auto`](crate::Ridge::Auto)
    pub ridge: f64,
}

/// Each column's sum over its observed cells of `term(row, column, y, weight)`, which at an unlisted zero
/// must be `of_row(row)`.
fn column_sums(
    table: &Sparse<'_>,
    term: impl Fn(usize, usize, f64, f64) -> f64,
    of_row: &dyn Fn(usize) -> f64,
) -> Vec<f64> {
    let ((n, d), has_zeros) = (table.shape(), table.absent() == Absent::Zero);
    let (mut sums, mut covered, mut all, mut hidden) = (vec![0.0; d], vec![0.0; d], 0.0, 0.0);
    for i in 0..n {
        let own = of_row(i);
        (all, hidden) = (all + own, hidden + if table.hidden_in(i).is_some() { own } else { 0.0 });
        for (at, (j, y)) in table.span(i).zip(table.cells_of(i)) {
            sums[j] += if y.is_nan() {
                0.0
            } else {
                term(i, j, y, table.weights().map_or(1.0, |all| all[at]))
            };
            covered[j] += own;
        }
    }
    for j in (0..d).filter(|_| has_zeros) {
        let hidden =
            if table.hidden().is_some_and(|block| block.columns[j]) { hidden } else { 0.0 };
        sums[j] += (all - hidden - covered[j]).max(0.0);
    }
    sums
}

impl Null {
    pub fn of(table: &Sparse<'_>, form: &Form<'_>) -> Self {
        let (n, d) = table.shape();
        let exposures: Vec<f64> =
            (0..n).map(|i| form.offsets.map_or(1.0, |all| all[i].exp())).collect();
        let is_plain = table.weights().is_none() && form.offsets.is_none();
        let (totals, weights): (Vec<f64>, Vec<f64>) = match is_plain {
            true => table
                .summaries()
                .iter()
                .map(|column| (column.mean * column.observed as f64, column.observed as f64))
                .unzip(),
            false => (
                column_sums(table, |_, _, y, w| w * y, &|_| 0.0),
                column_sums(table, |i, _, _, w| w * exposures[i], &|i| exposures[i]),
            ),
        };
        let means: Vec<f64> =
            (0..d).map(|j| totals[j] / weights[j].max(f64::MIN_POSITIVE)).collect();
        let lowest =
            -SATURATED - form.offsets.unwrap_or_default().iter().copied().fold(0.0, f64::max);
        let (intercepts, variance): (Vec<f64>, f64) = match form.law {
            Law::Poisson => (
                means.iter().map(|&mean| if mean > 0.0 { mean.ln() } else { lowest }).collect(),
                totals.iter().sum(),
            ),
            Law::Gaussian => {
                let centre = |j: usize| if form.intercept { means[j] } else { 0.0 };
                let squares = match is_plain {
                    true => table.squares_about(centre),
                    false => {
                        column_sums(table, |_, j, y, w| (w * (y - centre(j))).powi(2), &|_| 0.0)
                    }
                };
                // The slope of the loss is twice the residual.
                (means.clone(), 4.0 * squares.iter().sum::<f64>())
            }
        };
        let is_unbounded =
            |&j: &usize| form.intercept && form.law == Law::Poisson && totals[j] == 0.0;
        let (rows, columns) = (n as f64, d as f64);
        Self {
            intercepts: if form.intercept { intercepts } else { vec![0.0; d] },
            unbounded: (0..d).filter(is_unbounded).collect(),
            weights,
            // Data that never varies still gets a ridge: that of a single event.
            ridge: ridge::automatic(
                rows,
                columns,
                if variance > 0.0 { variance } else { 1.0 } / (rows * columns),
            ),
        }
    }

    /// The point with these intercepts, these d × k `loadings`, and scores of 0.
    pub fn point(&self, problem: &Problem<'_>, loadings: &Mat<f64>) -> Vec<f64> {
        let ((n, d), Form { rank: k, offsets, .. }) = (problem.table.shape(), problem.form);
        padded(n + d, k + 2, |at, place| match (at.checked_sub(n), place.checked_sub(k)) {
            (None, None) => 0.0,
            (None, Some(0)) => offsets.map_or(0.0, |offsets| offsets[at]),
            (None, Some(_)) | (Some(_), Some(0)) => 1.0,
            (Some(j), None) => loadings[(j, place)],
            (Some(j), Some(_)) => self.intercepts[j],
        })
    }
}

/// The leading axes of a rough guess at X. The first start lies on them, and the others have only their lengths.
pub(super) struct Starts {
    axes: Mat<f64>,
    lengths: Vec<f64>,
}

/// The axes are found to this relative residual. The descent does the rest, unless they are the answer itself.
const ROUGH: f64 = 0.1;

/// A symmetric table can put the decomposition exactly on a saddle. This much noise moves it off.
const NUDGE: f64 = 1e-3;

impl Starts {
    pub fn new(problem: &Problem<'_>, null: &Null, tolerance: f64) -> Result<Self> {
        let (&Problem { table, form, context, .. }, (n, d)) = (problem, problem.table.shape());
        if form.rank == 0 {
            return Ok(Self { axes: Mat::zeros(d, 0), lengths: Vec::new() });
        }
        let offset = |i: usize| form.offsets.map_or(0.0, |offsets| offsets[i]);
        let (b, has_zeros) = (&null.intercepts, table.absent() == Absent::Zero);
        let is_complete = has_zeros && table.is_complete();
        let is_answer = is_complete && form.law == Law::Gaussian;

        let mut cells = table.view();
        let guess = match (form.law, has_zeros) {
            (Law::Gaussian, true) => {
                if !is_complete {
                    cells.map_listed(|_, j, y| if y.is_nan() { b[j] } else { y });
                }
                SparseMinusLowRank::centred(cells, b)
            }
            (Law::Poisson, true) => {
                // The logarithms of the counts over their rows' relative exposures, which leaves zeros at 0.
                let usual = (0..n).map(offset).sum::<f64>() / n as f64;
                let factors: Vec<f64> = (0..n).map(|i| 2.0 * (usual - offset(i)).exp()).collect();
                cells.map_listed(|i, _, y| (factors[i] * y.max(0.0)).ln_1p());
                let means: Vec<f64> =
                    cells.column_sums(|_, y| y).iter().map(|sum| sum / n as f64).collect();
                let floor = vec![2.0_f64.ln() + usual; d];
                SparseMinusLowRank::centred(cells, if form.intercept { &means } else { &floor })
            }
            (law, false) => {
                // Rows and columns with many cells would otherwise be the leading axes by that alone.
                let of_columns: Vec<f64> = table
                    .summaries()
                    .iter()
                    .map(|column| (column.observed as f64).sqrt())
                    .collect();
                let unit = (n as f64 * d as f64).sqrt();
                cells.map_listed(|i, j, y| {
                    let x = if law == Law::Gaussian { y } else { (y + 0.5).ln() - offset(i) };
                    unit * (x - b[j]) / (of_columns[j] * (table.span(i).len() as f64).sqrt())
                });
                SparseMinusLowRank::centred(cells, &vec![0.0; d])
            }
        };
        let found = guess
            .leading_eigenpairs(
                form.rank,
                if is_answer { tolerance.sqrt() * 1e-2 } else { ROUGH },
                context,
            )?
            .eigen;
        let mut axes = found.vectors;
        if !is_answer {
            axes += linalg::random_normal(d, form.rank, &mut context.rng(0))
                * (NUDGE / (d as f64).sqrt());
        }
        // Under squares the ridge takes ridge/2 from each singular value. None starts at 0, from where it could not grow.
        let least = 1e-3 * found.values[0].max(f64::MIN_POSITIVE).sqrt();
        let shrinkage = if is_answer { 0.5 * form.ridge } else { 0.0 };
        let lengths = found.values[..form.rank]
            .iter()
            .map(|square| (square.max(0.0).sqrt() - shrinkage).max(least).sqrt());
        Ok(Self { axes, lengths: lengths.collect() })
    }

    /// The loadings of start number `index`.
    pub fn loadings(&self, problem: &Problem<'_>, index: usize) -> Mat<f64> {
        let (d, k) = self.axes.shape();
        let random = (index > 0 && k > 0).then(|| {
            linalg::orthonormalise(
                linalg::random_normal(d, k, &mut problem.context.rng(index as u64)).as_ref(),
            )
        });
        linalg::scale_columns(random.as_ref().unwrap_or(&self.axes).as_ref(), &self.lengths)
    }
}
