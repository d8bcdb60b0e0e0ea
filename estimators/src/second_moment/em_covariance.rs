//! The maximum-likelihood covariance of Gaussian rows with missing cells, by the EM algorithm.
//!
//! It is consistent where cells are missing at random, even if the chance of that depends on the
//! observed cells. Pairwise covariances are biased there.
//!
//! A constant 1 is appended to each standardised row z, so that one matrix of second moments Σ holds
//! the means too. With K = Σ⁻¹, the missing cells m of a row have the conditional covariance
//! (Kₘₘ)⁻¹ and the conditional mean −(Kₘₘ)⁻¹ (Kz)ₘ, where z is taken as 0 in those cells.
//! The iteration is accelerated by squared extrapolation (SQUAREM).

use std::collections::BTreeMap;

use faer::{Mat, MatRef};

use crate::core::{Context, Data, Error, Result, Stop, Work, split};
use crate::numerics::linalg::{self, Cholesky};

/// Converged when an EM step moves no second moment of the standardised columns by more.
const TOLERANCE: f64 = 1e-7;

/// The most cycles of extrapolation, of three EM steps each.
const MAX_CYCLES: usize = 500;

/// SQUAREM's bound on the length of an extrapolation starts at this value, and grows or shrinks by this factor.
const STEP_FACTOR: f64 = 4.0;

/// The likelihood is unbounded unless there are more complete rows than columns. With this many for
/// each column its maximum is well determined.
const AMPLE_COMPLETE_ROWS: usize = 2;

/// With fewer, a ridge prior is added, worth this many uncorrelated rows for each column. It does not
/// grow with the data, so it fades.
const PRIOR_ROWS_PER_COLUMN: f64 = 0.125;

/// With ample complete rows the prior is worth this fraction of the rows, which only keeps
/// collinear columns invertible.
const MIN_PRIOR_FRACTION: f64 = 1e-7;

/// An EM step is affordable if it takes at most this many operations, about a tenth of a second.
const AFFORDABLE_STEP: f64 = 5e9;

/// It is also affordable at this many operations for each row, so that adding rows never costs a
/// table its consistent estimate.
const AFFORDABLE_ROW: f64 = 2e5;

/// The number of patterns whose rows are multiplied together, while they are in the cache.
const BLOCK_PATTERNS: usize = 128;

/// The estimate, in the data's units.
pub(super) struct EmCovariance {
    pub means: Vec<f64>,
    pub covariance: Mat<f64>,
    pub stop: Stop,
}

/// Whether EM is cheap enough on `data`. By this project's rule, it is if a step takes at most
/// [`AFFORDABLE_ROW`] operations for each incomplete row, or at most [`AFFORDABLE_STEP`] in all. A
/// row with m of its d cells missing is taken to cost 3d² + 8m³.
pub(super) fn is_affordable(data: &Data<'_>) -> bool {
    let d = data.columns() as f64;
    let incomplete_rows = data.rows().min(data.missing_cells()).max(1) as f64;
    let missing_per_row = data.missing_cells() as f64 / incomplete_rows;
    // Inverting small matrices runs at about an eighth of the rate of a matrix product.
    let row = 3.0 * d * d + 8.0 * missing_per_row.powi(3);
    row <= AFFORDABLE_ROW || incomplete_rows * row + 4.0 * d.powi(3) <= AFFORDABLE_STEP
}

/// Estimates the means and covariance of `data`, whose columns have about these standard
/// `deviations`.
///
/// Without an `intercept` the means are zeros, and the second moments are about zero.
pub(super) fn estimate(
    data: &Data<'_>,
    intercept: bool,
    deviations: &[f64],
    context: &Context,
) -> Result<EmCovariance> {
    let d = data.columns();
    let centre = data.centre(intercept);
    let problem = Problem::new(data.values(), &centre, deviations, intercept);
    let (step, stop) = problem.maximise(context)?;

    let moments = step.scatter / problem.rows;
    let shift = |j: usize| if intercept { moments[(j, d)] } else { 0.0 };
    // The divisor is that of complete data, so that one missing cell changes little.
    let correction = problem.rows / (problem.rows - f64::from(intercept));
    let covariance = Mat::from_fn(d, d, |i, j| {
        (moments[(i, j)] - shift(i) * shift(j)) * correction * (deviations[i] * deviations[j])
    });
    let means = (0..d).map(|j| centre[j] + shift(j) * deviations[j]).collect();
    Ok(EmCovariance { means, covariance, stop })
}

/// The rows that share one pattern of missing cells.
struct Pattern {
    /// The columns that are missing.
    missing: Vec<usize>,
    /// The number of rows of the data with this pattern.
    count: f64,
    /// The standardised rows one after another, with 0 in the missing cells. Many rows are replaced
    /// by a few that have the same sums of products.
    rows: Vec<f64>,
}

impl Pattern {
    /// Collects the `rows`, each of `width` cells, whose columns `missing` are unobserved. If there
    /// are more than 2 × `width`, they are replaced by the triangular factor of their QR
    /// factorisation, which has the same cross-products.
    fn new(missing: Vec<usize>, rows: Vec<f64>, width: usize) -> Self {
        let count = rows.len() / width;
        if count <= 2 * width {
            return Self { missing, count: count as f64, rows };
        }
        let observed: Vec<usize> = (0..width).filter(|j| !missing.contains(j)).collect();
        let cells = Mat::from_fn(count, observed.len(), |i, a| rows[i * width + observed[a]]);
        let triangle = linalg::qr_triangle(cells);
        let mut rows = vec![0.0; observed.len() * width];
        for (row, source) in rows.chunks_mut(width).zip(triangle.row_iter()) {
            for (&j, &value) in observed.iter().zip(source.iter()) {
                row[j] = value;
            }
        }
        Self { missing, count: count as f64, rows }
    }
}

/// The standardised data, grouped by pattern, with the weight of the prior.
struct Problem {
    patterns: Vec<Pattern>,
    /// The number of columns, with the constant.
    width: usize,
    /// The number of rows that have a cell.
    rows: f64,
    /// The number of uncorrelated rows that the ridge prior is worth.
    prior_rows: f64,
}

/// An E-step at some Σ.
struct Expectation {
    /// The expected sum of zzᵀ over the rows.
    scatter: Mat<f64>,
    /// Minus twice the log posterior of that Σ, up to a constant.
    deviance: f64,
}

/// The sums of an E-step over some of the patterns.
struct Sums {
    /// The lower triangle of Σ zzᵀ, with conditional means in the missing cells.
    filled: Mat<f64>,
    /// The sum of the missing cells' conditional covariances.
    conditional_covariance: Mat<f64>,
    /// The sum of log det Kₘₘ.
    log_determinants: f64,
}

impl Problem {
    /// Standardises the rows by `centre` and `deviations`, appends the constant 1 if there is an
    /// `intercept`, and groups them by their pattern of missing cells. Rows with no observed cell
    /// are dropped.
    ///
    /// The ridge prior is negligible if there are [`AMPLE_COMPLETE_ROWS`] complete rows for each
    /// column. Otherwise it is worth [`PRIOR_ROWS_PER_COLUMN`] rows for each column, and at least
    /// one.
    fn new(values: MatRef<'_, f64>, centre: &[f64], deviations: &[f64], intercept: bool) -> Self {
        let d = values.ncols();
        let width = d + usize::from(intercept);
        let mut groups: BTreeMap<Vec<usize>, Vec<f64>> = BTreeMap::new();
        for row in values.row_iter() {
            let missing: Vec<usize> = (0..d).filter(|&j| row[j].is_nan()).collect();
            if missing.len() == d {
                continue;
            }
            let standardised = (0..d).map(|j| {
                if row[j].is_nan() || deviations[j] == 0.0 {
                    0.0
                } else {
                    (row[j] - centre[j]) / deviations[j]
                }
            });
            groups.entry(missing).or_default().extend(standardised.chain(intercept.then_some(1.0)));
        }
        let complete = groups.get(&Vec::new()).map_or(0, |rows| rows.len() / width);
        let patterns: Vec<Pattern> =
            groups.into_iter().map(|(missing, rows)| Pattern::new(missing, rows, width)).collect();
        let rows: f64 = patterns.iter().map(|pattern| pattern.count).sum();
        let prior_rows = if complete >= AMPLE_COMPLETE_ROWS * width {
            MIN_PRIOR_FRACTION * rows
        } else {
            (PRIOR_ROWS_PER_COLUMN * d as f64).max(1.0)
        };
        Self { patterns, width, rows, prior_rows }
    }

    /// Finds the posterior mode by SQUAREM, and returns the E-step there. A cycle takes two EM
    /// steps and extrapolates along them. It keeps the extrapolation only if the deviance does not
    /// rise.
    fn maximise(&self, context: &Context) -> Result<(Expectation, Stop)> {
        let singular = || Error::numerical("the EM covariance became singular");
        let mut moments = Mat::identity(self.width, self.width);
        let mut max_step = STEP_FACTOR;
        let mut cycles = 0;
        loop {
            context.checkpoint(cycles, MAX_CYCLES)?;
            let first = self.e_step(&moments, context).ok_or_else(singular)?;
            let once = self.m_step(&first);
            let change = &once - &moments;
            if change.norm_max() <= TOLERANCE {
                return Ok((first, Stop::Converged));
            } else if cycles == MAX_CYCLES {
                return Ok((first, Stop::IterationLimit));
            }
            cycles += 1;
            let second = self.e_step(&once, context).ok_or_else(singular)?;
            let twice = self.m_step(&second);

            let curvature = &twice - &once - &change;
            let step = (change.norm_l2() / curvature.norm_l2()).clamp(1.0, max_step);
            let extrapolated = &moments + 2.0 * step * &change + step * step * &curvature;
            match self.e_step(&extrapolated, context) {
                Some(third) if third.deviance <= second.deviance => {
                    moments = self.m_step(&third);
                    max_step = f64::max(max_step, STEP_FACTOR * step);
                }
                _ => {
                    moments = twice;
                    max_step = f64::max(step / STEP_FACTOR, 2.0);
                }
            }
        }
    }

    /// The second moments that maximise the expected log posterior: (scatter + νI) / (n + ν), for n
    /// rows and a prior that is worth ν rows.
    fn m_step(&self, expectation: &Expectation) -> Mat<f64> {
        Mat::from_fn(self.width, self.width, |i, j| {
            (expectation.scatter[(i, j)] + self.prior_rows * f64::from(i == j))
                / (self.rows + self.prior_rows)
        })
    }

    /// The expected sufficient statistics under the second `moments`, or `None` if those are not
    /// positive definite.
    fn e_step(&self, moments: &Mat<f64>, context: &Context) -> Option<Expectation> {
        let width = self.width;
        let factor = Cholesky::new(moments.clone())?;
        let mut precision = Mat::identity(width, width);
        factor.solve(precision.as_mut());
        linalg::mirror_lower(&mut precision);

        context.count(Work::flops(3 * width * width), self.patterns.len());
        let parts = split(self.patterns.len(), 3 * width * width, 8);
        let parts =
            context.map(parts, |part| self.sum_over_patterns(&self.patterns[part], &precision));
        let mut sums = parts.into_iter().reduce(|total, part| Sums {
            filled: total.filled + part.filled,
            conditional_covariance: total.conditional_covariance + part.conditional_covariance,
            log_determinants: total.log_determinants + part.log_determinants,
        })?;
        linalg::mirror_lower(&mut sums.filled);
        linalg::mirror_lower(&mut sums.conditional_covariance);

        // A row's observed cells have log det Σₒₒ = log det Σ + log det Kₘₘ, and the quadratic form
        // of the filled row.
        let log_determinant: f64 = factor.pivots().map(f64::ln).sum();
        let quadratic = |j: usize| {
            linalg::column_dot(precision.col(j), sums.filled.col(j))
                + self.prior_rows * precision[(j, j)]
        };
        let deviance = (self.rows + self.prior_rows) * log_determinant
            + sums.log_determinants
            + (0..width).map(quadratic).sum::<f64>();
        let scatter = sums.filled + sums.conditional_covariance;
        deviance.is_finite().then_some(Expectation { scatter, deviance })
    }

    /// The E-step's sums over the rows of these `patterns`, with each missing cell replaced by its
    /// conditional mean under the `precision` matrix K.
    fn sum_over_patterns(&self, patterns: &[Pattern], precision: &Mat<f64>) -> Sums {
        let width = self.width;
        let zeros = Mat::zeros(width, width);
        let mut sums =
            Sums { filled: zeros.clone(), conditional_covariance: zeros, log_determinants: 0.0 };
        let mut conditional = Vec::new();
        for block in patterns.chunks(BLOCK_PATTERNS) {
            let mut cells = Vec::new();
            block.iter().for_each(|pattern| cells.extend_from_slice(&pattern.rows));
            let count = cells.len() / width;
            let weighted = linalg::product(
                precision.as_ref(),
                MatRef::from_column_major_slice(&cells, width, count),
            );
            let mut rows = cells.chunks_mut(width).zip(weighted.col_iter());
            for Pattern { missing, count, rows: pattern_rows } in block {
                let size = missing.len();
                conditional.clear();
                for &j in missing {
                    conditional.extend(missing.iter().map(|&i| precision[(i, j)]));
                }
                sums.log_determinants += count * invert_in_place(&mut conditional, size);
                let columns = || missing.iter().zip(conditional.chunks(size.max(1)));
                for (&j, column) in columns() {
                    for (&i, covariance) in missing.iter().zip(column) {
                        sums.conditional_covariance[(i, j)] += count * covariance;
                    }
                }
                for (row, weighted) in rows.by_ref().take(pattern_rows.len() / width) {
                    for (&j, column) in columns() {
                        let terms = missing.iter().zip(column).map(|(&i, c)| c * weighted[i]);
                        row[j] = -terms.sum::<f64>();
                    }
                }
            }
            let filled = MatRef::from_row_major_slice(&cells, count, width);
            linalg::add_lower_gram(sums.filled.as_mut(), filled);
        }
        sums
    }
}

/// Inverts a small positive definite `matrix` in place by Gauss-Jordan elimination, and returns its
/// log determinant. A factorisation through faer costs more in allocations than in arithmetic here.
fn invert_in_place(matrix: &mut [f64], size: usize) -> f64 {
    let mut log_determinant = 0.0;
    for index in 0..size {
        let (before, rest) = matrix.split_at_mut(index * size);
        let (pivot_row, after) = rest.split_at_mut(size);
        let pivot = std::mem::replace(&mut pivot_row[index], 1.0);
        log_determinant += pivot.ln();
        pivot_row.iter_mut().for_each(|entry| *entry /= pivot);
        for row in before.chunks_mut(size).chain(after.chunks_mut(size)) {
            let factor = std::mem::take(&mut row[index]);
            row.iter_mut().zip(&*pivot_row).for_each(|(entry, other)| *entry -= factor * other);
        }
    }
    log_determinant
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Where only the last column has missing cells, the likelihood factors into that of the first
    /// column and a regression on the complete rows.
    #[test]
    fn a_monotone_pattern_has_the_closed_form_of_the_factored_likelihood() {
        let n = 400;
        let context = Context::default();
        let draws = linalg::random_normal(n, 2, &mut context.rng(0));
        let x: Vec<f64> = (0..n).map(|i| 3.0 + 2.0 * draws[(i, 0)]).collect();
        let y: Vec<f64> = (0..n).map(|i| 50.0 * x[i] + 40.0 * draws[(i, 1)]).collect();
        let observed: Vec<usize> = (0..n).filter(|&i| x[i] > 3.0).collect();
        let all: Vec<usize> = (0..n).collect();
        let mean =
            |rows: &[usize], a: &[f64]| rows.iter().map(|&i| a[i]).sum::<f64>() / rows.len() as f64;
        let covariance = |rows: &[usize], a: &[f64], b: &[f64]| {
            let products: Vec<f64> = a.iter().zip(b).map(|(a, b)| a * b).collect();
            mean(rows, &products) - mean(rows, a) * mean(rows, b)
        };
        let slope = covariance(&observed, &x, &y) / covariance(&observed, &x, &x);
        let residual = covariance(&observed, &y, &y) - slope * covariance(&observed, &x, &y);
        let variance = covariance(&all, &x, &x);

        let table = Mat::from_fn(n, 2, |i, j| [x[i], if x[i] > 3.0 { y[i] } else { f64::NAN }][j]);
        let data = Data::new(table.as_ref()).unwrap();
        let found = estimate(&data, true, &[2.0, 70.0], &context).unwrap();
        let unbiased = n as f64 / (n - 1) as f64;
        for (found, wanted) in [
            (found.means[1], mean(&observed, &y) + slope * (mean(&all, &x) - mean(&observed, &x))),
            (found.covariance[(0, 1)], unbiased * slope * variance),
            (found.covariance[(1, 1)], unbiased * (residual + slope * slope * variance)),
        ] {
            assert!((found / wanted - 1.0).abs() < 1e-5, "{found}, {wanted}");
        }
    }

    #[test]
    fn the_inverse_and_determinant_match_a_factorisation() {
        let root = linalg::random_normal(9, 5, &mut Context::default().rng(0));
        let matrix = root.transpose() * &root;
        let mut cells: Vec<f64> = (0..25).map(|index| matrix[(index / 5, index % 5)]).collect();
        let found = invert_in_place(&mut cells, 5);
        assert!((found - linalg::log_absolute_determinant(matrix.clone())).abs() < 1e-12);
        let product = MatRef::from_row_major_slice(&cells, 5, 5) * &matrix;
        assert!((product - Mat::<f64>::identity(5, 5)).norm_max() < 1e-12);
    }
}
