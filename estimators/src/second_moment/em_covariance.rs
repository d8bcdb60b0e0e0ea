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

/// Cycles of extrapolation, of three EM steps each.
const MAX_CYCLES: usize = 500;

/// The likelihood is unbounded unless there are more complete rows than columns. With this many for
/// each column its maximum is well determined.
const AMPLE_COMPLETE_ROWS: usize = 2;

/// With fewer, a ridge prior is added, worth this many uncorrelated rows for each column. It does not
/// grow with the data, so it fades.
const PRIOR_ROWS_PER_COLUMN: f64 = 0.125;

/// Otherwise the prior is worth this share of the rows, which only keeps collinear columns invertible.
const LEAST_PRIOR_SHARE: f64 = 1e-7;

/// The operations of an EM step that are affordable in all, about a tenth of a second.
const AFFORDABLE_STEP: f64 = 5e9;

/// The operations that are affordable for each row however many there are, so that more rows do not
/// cost a table its consistent estimate.
const AFFORDABLE_ROW: f64 = 2e5;

/// Patterns whose rows are multiplied together, while they are in the cache.
const BLOCK_PATTERNS: usize = 128;

/// The estimate, in the data's units.
pub(super) struct EmCovariance {
    pub means: Vec<f64>,
    pub covariance: Mat<f64>,
    pub stop: Stop,
}

/// Whether the EM steps on `data` are cheap enough, by a count of their operations.
pub(super) fn is_affordable(data: &Data<'_>) -> bool {
    let d = data.columns() as f64;
    let incomplete_rows = data.rows().min(data.missing_cells()).max(1) as f64;
    let missing_per_row = data.missing_cells() as f64 / incomplete_rows;
    // Inverting small matrices runs at about an eighth of the rate of a matrix product.
    let row = 3.0 * d * d + 8.0 * missing_per_row.powi(3);
    row <= AFFORDABLE_ROW || incomplete_rows * row + 4.0 * d.powi(3) <= AFFORDABLE_STEP
}

/// The means and covariance of `data`, whose columns have about these standard `deviations`.
///
/// Without an `intercept` they are zeros and the second moments about zero.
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

/// The rows that lack the same cells.
struct Pattern {
    missing: Vec<usize>,
    count: f64,
    /// The standardised rows one after another, with 0 in the missing cells. Many rows are replaced
    /// by a few that have the same sums of products.
    rows: Vec<f64>,
}

impl Pattern {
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

struct Problem {
    patterns: Vec<Pattern>,
    /// The number of columns, with the constant.
    width: usize,
    /// The number of rows that have a cell.
    rows: f64,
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
    /// Of zzᵀ with the conditional means filled in. Only the lower triangle is kept.
    filled: Mat<f64>,
    /// Of the conditional covariances.
    uncertainty: Mat<f64>,
    /// Of log det Kₘₘ.
    log_determinants: f64,
}

impl Problem {
    fn new(values: MatRef<'_, f64>, centre: &[f64], deviations: &[f64], intercept: bool) -> Self {
        let d = values.ncols();
        let width = d + usize::from(intercept);
        let mut groups: BTreeMap<Vec<usize>, Vec<f64>> = BTreeMap::new();
        for row in values.row_iter() {
            let missing: Vec<usize> = (0..d).filter(|&j| row[j].is_nan()).collect();
            if missing.len() == d {
                continue;
            }
            let standardised = (0..d).map(|j| match row[j].is_nan() || deviations[j] == 0.0 {
                true => 0.0,
                false => (row[j] - centre[j]) / deviations[j],
            });
            groups.entry(missing).or_default().extend(standardised.chain(intercept.then_some(1.0)));
        }
        let complete = groups.get(&Vec::new()).map_or(0, |rows| rows.len() / width);
        let patterns: Vec<Pattern> =
            groups.into_iter().map(|(missing, rows)| Pattern::new(missing, rows, width)).collect();
        let rows: f64 = patterns.iter().map(|pattern| pattern.count).sum();
        let prior_rows = match complete >= AMPLE_COMPLETE_ROWS * width {
            true => LEAST_PRIOR_SHARE * rows,
            false => (PRIOR_ROWS_PER_COLUMN * d as f64).max(1.0),
        };
        Self { patterns, width, rows, prior_rows }
    }

    /// The E-step at the mode of the posterior.
    fn maximise(&self, context: &Context) -> Result<(Expectation, Stop)> {
        let singular = || Error::numerical("the EM covariance became singular");
        let mut moments = Mat::identity(self.width, self.width);
        let mut longest_step = 4.0;
        let mut cycles = 0;
        loop {
            context.checkpoint(cycles, MAX_CYCLES)?;
            let first = self.expect(&moments, context).ok_or_else(singular)?;
            let once = self.update(&first);
            let change = &once - &moments;
            if change.norm_max() <= TOLERANCE {
                return Ok((first, Stop::Converged));
            } else if cycles == MAX_CYCLES {
                return Ok((first, Stop::IterationLimit));
            }
            cycles += 1;
            let second = self.expect(&once, context).ok_or_else(singular)?;
            let twice = self.update(&second);

            let curvature = &twice - &once - &change;
            let step = (change.norm_l2() / curvature.norm_l2()).clamp(1.0, longest_step);
            let extrapolated = &moments + 2.0 * step * &change + step * step * &curvature;
            match self.expect(&extrapolated, context) {
                Some(third) if third.deviance <= second.deviance => {
                    moments = self.update(&third);
                    longest_step = f64::max(longest_step, 4.0 * step);
                }
                _ => {
                    moments = twice;
                    longest_step = f64::max(step / 4.0, 2.0);
                }
            }
        }
    }

    /// The M-step.
    fn update(&self, expectation: &Expectation) -> Mat<f64> {
        Mat::from_fn(self.width, self.width, |i, j| {
            (expectation.scatter[(i, j)] + self.prior_rows * f64::from(i == j))
                / (self.rows + self.prior_rows)
        })
    }

    /// The E-step, or `None` if `moments` is not positive definite.
    fn expect(&self, moments: &Mat<f64>, context: &Context) -> Option<Expectation> {
        let width = self.width;
        let factor = Cholesky::new(moments.clone())?;
        let mut precision = Mat::identity(width, width);
        factor.solve(precision.as_mut());
        linalg::mirror_lower(&mut precision);

        context.count(Work::flops(3 * width * width), self.patterns.len());
        let parts = split(self.patterns.len(), 3 * width * width, 8);
        let parts = context.map(parts, |part| self.sum(&self.patterns[part], &precision));
        let mut sums = parts.into_iter().reduce(|total, part| Sums {
            filled: total.filled + part.filled,
            uncertainty: total.uncertainty + part.uncertainty,
            log_determinants: total.log_determinants + part.log_determinants,
        })?;
        linalg::mirror_lower(&mut sums.filled);
        linalg::mirror_lower(&mut sums.uncertainty);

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
        let scatter = sums.filled + sums.uncertainty;
        deviance.is_finite().then_some(Expectation { scatter, deviance })
    }

    fn sum(&self, patterns: &[Pattern], precision: &Mat<f64>) -> Sums {
        let width = self.width;
        let zeros = Mat::zeros(width, width);
        let mut sums = Sums { filled: zeros.clone(), uncertainty: zeros, log_determinants: 0.0 };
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
            for Pattern { missing, count, rows: own } in block {
                let size = missing.len();
                conditional.clear();
                for &j in missing {
                    conditional.extend(missing.iter().map(|&i| precision[(i, j)]));
                }
                sums.log_determinants += count * invert(&mut conditional, size);
                let columns = || missing.iter().zip(conditional.chunks(size.max(1)));
                for (&j, column) in columns() {
                    for (&i, covariance) in missing.iter().zip(column) {
                        sums.uncertainty[(i, j)] += count * covariance;
                    }
                }
                for (row, weighted) in rows.by_ref().take(own.len() / width) {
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
fn invert(matrix: &mut [f64], size: usize) -> f64 {
    let mut log_determinant = 0.0;
    for at in 0..size {
        let (before, rest) = matrix.split_at_mut(at * size);
        let (pivot_row, after) = rest.split_at_mut(size);
        let pivot = std::mem::replace(&mut pivot_row[at], 1.0);
        log_determinant += pivot.ln();
        pivot_row.iter_mut().for_each(|entry| *entry /= pivot);
        for row in before.chunks_mut(size).chain(after.chunks_mut(size)) {
            let factor = std::mem::take(&mut row[at]);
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
        let seen: Vec<usize> = (0..n).filter(|&i| x[i] > 3.0).collect();
        let all: Vec<usize> = (0..n).collect();
        let mean =
            |rows: &[usize], a: &[f64]| rows.iter().map(|&i| a[i]).sum::<f64>() / rows.len() as f64;
        let covariance = |rows: &[usize], a: &[f64], b: &[f64]| {
            let products: Vec<f64> = a.iter().zip(b).map(|(a, b)| a * b).collect();
            mean(rows, &products) - mean(rows, a) * mean(rows, b)
        };
        let slope = covariance(&seen, &x, &y) / covariance(&seen, &x, &x);
        let residual = covariance(&seen, &y, &y) - slope * covariance(&seen, &x, &y);
        let variance = covariance(&all, &x, &x);

        let table = Mat::from_fn(n, 2, |i, j| [x[i], if x[i] > 3.0 { y[i] } else { f64::NAN }][j]);
        let data = Data::new(table.as_ref()).unwrap();
        let found = estimate(&data, true, &[2.0, 70.0], &context).unwrap();
        let unbiased = n as f64 / (n - 1) as f64;
        for (found, wanted) in [
            (found.means[1], mean(&seen, &y) + slope * (mean(&all, &x) - mean(&seen, &x))),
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
        let mut cells: Vec<f64> = (0..25).map(|at| matrix[(at / 5, at % 5)]).collect();
        let found = invert(&mut cells, 5);
        assert!((found - linalg::log_absolute_determinant(matrix.clone())).abs() < 1e-12);
        let product = MatRef::from_row_major_slice(&cells, 5, 5) * &matrix;
        assert!((product - Mat::<f64>::identity(5, 5)).norm_max() < 1e-12);
    }
}
