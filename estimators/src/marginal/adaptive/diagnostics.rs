//! What the rows' scores show of a fit under a normal latent, in one pass on rough nodes: how well
//! the slopes are determined, and score tests against the models that might replace it.

use faer::{Mat, MatRef};

use super::integral::Integral;
use super::placement::Integrand;
use super::problem::Problem;
use super::row::{Row, inner};
use crate::core::Result;
use crate::marginal::coefficients::pair_moves;
use crate::marginal::latent::HIGHEST_GRID_RANK;
use crate::marginal::rule::Rule;
use crate::numerics::linalg::{self, Cholesky};

/// The pass takes about this many Sobol nodes in all, and between these numbers for a row.
const ALL_NODES: f64 = 5e4;
const LEAST_ROW_NODES: f64 = 32.0;
const MOST_ROW_NODES: f64 = 256.0;

/// The scores' products are formed for all pairs of up to this many parameters, given this many
/// rows for each. Otherwise they are formed within each column.
const MOST_JOINT_PARAMETERS: usize = 500;
const ROWS_EACH: usize = 4;

/// With few rows the scores' products overstate the variances. The observed information is used
/// instead, while the patterns times the square of the parameters stay below this.
const MOST_OBSERVED_WORK: usize = 5_000_000;

/// Added to the information on each parameter, so that one with none has a standard error of 10.
const LEAST_INFORMATION: f64 = 0.01;

/// The scores of this many rows go into one product.
const BATCH: usize = 128;

pub(crate) struct Diagnostics {
    /// d × k: the slopes' sampling variances, or under a prior their posterior ones given its mean.
    pub slope_variances: Mat<f64>,
    /// The score statistic against a latent with third and fourth cumulants, or 0 above the ranks
    /// that a latent can be learned at.
    pub non_normality: f64,
}

/// Over the rows, the means of their scores, and of the scores' products within each group.
struct ScoreMoments {
    means: Vec<f64>,
    products: Vec<Mat<f64>>,
    /// The rows that are not yet in the products.
    batch: Vec<f64>,
}

impl ScoreMoments {
    fn flush(&mut self, groups: &[Vec<usize>]) {
        let length = self.means.len();
        let batch = MatRef::from_row_major_slice(&self.batch, self.batch.len() / length, length);
        for (product, group) in self.products.iter_mut().zip(groups) {
            let scores = Mat::from_fn(batch.nrows(), group.len(), |i, r| batch[(i, group[r])]);
            linalg::add_lower_gram(product.as_mut(), scores.as_ref());
        }
        self.batch.clear();
    }
}

impl Problem<'_> {
    fn on_rough_nodes(&self, model: &Integrand<'_>) -> Result<Integral<'_>> {
        let limits = (self.aims.max_nodes, self.context.seed());
        let mut integral = Integral::new(model, Rule::Sobol, limits, self.context);
        if self.columns.iter().any(|column| column.is_robust()) {
            integral.adapt(model)?;
        }
        let nodes = ALL_NODES / self.patterns.len() as f64;
        integral.allot(self.patterns, nodes.clamp(LEAST_ROW_NODES, MOST_ROW_NODES));
        Ok(integral)
    }

    /// The diagnostics at `point`, which is near an optimum.
    pub(crate) fn diagnostics(&self, point: &[f64]) -> Result<Diagnostics> {
        let model = self.model(point)?;
        let terms = hermite_terms(self.rank);
        let count = point.len();
        let width = self.rank + 1;
        let is_joint = count <= MOST_JOINT_PARAMETERS && self.patterns.rows >= ROWS_EACH * count;
        let groups: Vec<Vec<usize>> = if is_joint {
            vec![(0..count + terms.len()).collect()]
        } else {
            let of_column = |j: usize| {
                let size = width + self.columns[j].auxiliary.len();
                (0..size).map(|place| model.parameter(j, place)).collect()
            };
            let of_terms = (count..count + terms.len()).collect();
            (0..self.columns.len()).map(of_column).chain([of_terms]).collect()
        };
        let moments = self.score_moments(&model, &terms, &groups)?;

        let n = self.patterns.rows as f64;
        let precisions = self.penalty.map_or(Vec::new(), |penalty| penalty.precisions(self.rank));
        let mut variances = vec![f64::INFINITY; count];
        let mut non_normality = 0.0;
        for (group, product) in groups.iter().zip(moments.products) {
            let mut information = product * n;
            for (at, &r) in group.iter().enumerate() {
                information[(at, at)] += LEAST_INFORMATION + precisions.get(r).unwrap_or(&0.0);
            }
            if is_joint {
                fix_rotations(&mut information, model.coefficients, width);
            }
            let Some(factor) = Cholesky::new(information) else { continue };
            // The terms come last, so the factor's leading block is that of the parameters alone.
            let parameters = group.partition_point(|&r| r < count);
            let mut inverse_root = Mat::identity(group.len(), group.len());
            factor.forward(inverse_root.as_mut());
            for (at, &r) in group[..parameters].iter().enumerate() {
                variances[r] = inverse_root.col(at).subrows(0, parameters).squared_norm_l2();
            }
            // This is Neyman's C(α) statistic, which allows for a point that is off the optimum.
            let mut totals = Mat::from_fn(group.len(), 1, |at, _| n * moments.means[group[at]]);
            factor.forward(totals.as_mut());
            non_normality += totals.get(parameters.., ..).squared_norm_l2();
        }
        if self.patterns.len() * count * count <= MOST_OBSERVED_WORK {
            variances = self.observed_variances(&model)?.unwrap_or(variances);
        }
        let slope_variances =
            Mat::from_fn(self.columns.len(), self.rank, |j, a| variances[j * width + 1 + a]);
        Ok(Diagnostics { slope_variances, non_normality })
    }

    /// Each parameter's variance by the observed information, unless that shows no maximum.
    fn observed_variances(&self, model: &Integrand<'_>) -> Result<Option<Vec<f64>>> {
        // Level 1 has 64 nodes.
        let mean = self.on_rough_nodes(model)?.observed(model, 1, 1);
        self.context.checkpoint(0, 0)?;
        let mut inverse_root = Mat::<f64>::identity(model.count(), model.count());
        let mut information = mean * self.patterns.rows as f64 + &inverse_root * LEAST_INFORMATION;
        for (r, precision) in self.prior_precisions().into_iter().enumerate() {
            information[(r, r)] += precision * self.patterns.rows as f64;
        }
        fix_rotations(&mut information, model.coefficients, model.width());
        let Some(factor) = Cholesky::new(information) else { return Ok(None) };
        factor.forward(inverse_root.as_mut());
        Ok(Some(inverse_root.col_iter().map(|column| column.squared_norm_l2()).collect()))
    }

    /// The moments of the scores in the parameters, followed by those in the density's Hermite `terms`.
    fn score_moments(
        &self,
        model: &Integrand<'_>,
        terms: &[Vec<usize>],
        groups: &[Vec<usize>],
    ) -> Result<ScoreMoments> {
        let integral = self.on_rough_nodes(model)?;
        // `Row::score` writes the posterior's moments first.
        let first = model.width().pow(2);
        let length = model.count() + terms.len();
        let empty = || ScoreMoments {
            means: vec![0.0; length],
            products: groups.iter().map(|group| Mat::zeros(group.len(), group.len())).collect(),
            batch: Vec::new(),
        };
        let add = |moments: &mut ScoreMoments, row: &mut Row, p: usize| {
            integral.fill(row, model, p, usize::MAX);
            let mut score = vec![0.0; first + model.count()];
            row.score(model, (1.0, row.gap.tanh()), &mut score);
            score.extend(hermite_means(row, self.rank, terms));
            let share = self.patterns.shares[p];
            let root = share.sqrt();
            for (mean, entry) in moments.means.iter_mut().zip(&score[first..]) {
                *mean += share * entry;
            }
            moments.batch.extend(score[first..].iter().map(|entry| root * entry));
            if moments.batch.len() == BATCH * length {
                moments.flush(groups);
            }
        };
        let mut total = empty();
        for mut part in integral.fold(&integral.all(), 8, empty, add) {
            part.flush(groups);
            total.means.iter_mut().zip(part.means).for_each(|(sum, mean)| *sum += mean);
            total.products.iter_mut().zip(part.products).for_each(|(sum, more)| *sum += more);
        }
        self.context.checkpoint(0, 0)?;
        Ok(total)
    }

    /// The one-sided score statistic against a dispersion in each column of counts, at a Poisson fit `point`.
    pub(crate) fn overdispersion(&self, point: &[f64]) -> Result<f64> {
        let model = self.model(point)?;
        let integral = self.on_rough_nodes(&model)?;
        // For each column: the score, its square, and its variance under the Poisson law.
        let moments = integral.mean(&model, 3 * self.columns.len(), |row, p, moments| {
            integral.fill(row, &model, p, usize::MAX);
            moments.fill(0.0);
            for (j, y, _) in model.cells(p).filter(|cell| self.columns[cell.0].takes_offsets()) {
                // A dispersion's score at 0 is half of (y − μ)² − y, and the loss has the slope μ − y.
                let mut score = -y;
                let mut variance = 0.0;
                let residuals = row.columns(model.width() + j, 1).col(0);
                for (residual, weight) in residuals.iter().zip(&row.weights) {
                    score += weight * residual * residual;
                    variance += weight * 2.0 * (y + residual).powi(2);
                }
                moments[3 * j..][..3].copy_from_slice(&[score, score * score, variance]);
            }
        });
        self.context.checkpoint(0, 0)?;
        // A few huge counts would hide behind their own squares, so the lesser variance is taken.
        let positive = moments.chunks(3).filter(|column| column[0] > 0.0);
        let sum: f64 = positive.map(|column| column[0].powi(2) / column[1].min(column[2])).sum();
        Ok(self.patterns.rows as f64 * sum)
    }
}

/// Rotations leave the likelihood alone. A large curvature along them takes them out of the variances.
fn fix_rotations(information: &mut Mat<f64>, coefficients: &[f64], width: usize) {
    let curvature = information.norm_max();
    for turn in pair_moves(coefficients, width, -1.0) {
        let column = MatRef::from_column_major_slice(&turn, turn.len(), 1);
        let factor = curvature / column.squared_norm_l2().max(f64::EPSILON);
        let block = information.submatrix_mut(0, 0, turn.len(), turn.len());
        linalg::multiply_add(block, factor, column, column.transpose());
    }
}

/// The Hermite polynomials of total degree 3 and 4 in `rank` variables, each as its degree in every one.
fn hermite_terms(rank: usize) -> Vec<Vec<usize>> {
    if rank > HIGHEST_GRID_RANK {
        return Vec::new();
    }
    let degrees = |index: usize| (0..rank as u32).map(|a| index / 5_usize.pow(a) % 5).collect();
    let all = (0..5_usize.pow(rank as u32)).map(degrees);
    all.filter(|term: &Vec<usize>| (3..=4).contains(&term.iter().sum::<usize>())).collect()
}

/// The posterior means of the `terms`, which are the scores of a Gram-Charlier expansion of the density.
fn hermite_means(row: &Row, rank: usize, terms: &[Vec<usize>]) -> Vec<f64> {
    if terms.is_empty() {
        return Vec::new();
    }
    let nodes = row.columns(1, rank);
    let mut polynomials = Mat::<f64>::ones(nodes.nrows(), 5 * rank);
    for a in 0..rank {
        for (q, &u) in nodes.col(a).iter().enumerate() {
            let square = u * u;
            polynomials[(q, 5 * a + 1)] = u;
            polynomials[(q, 5 * a + 2)] = square - 1.0;
            polynomials[(q, 5 * a + 3)] = u * (square - 3.0);
            polynomials[(q, 5 * a + 4)] = square * (square - 6.0) + 3.0;
        }
    }
    let mut weighted = row.weights.clone();
    let mean = |term: &Vec<usize>| {
        weighted.copy_from_slice(&row.weights);
        for a in (1..rank).filter(|&a| term[a] > 0) {
            let factors = polynomials.col_as_slice(5 * a + term[a]);
            weighted.iter_mut().zip(factors).for_each(|(product, factor)| *product *= factor);
        }
        inner(&weighted, polynomials.col_as_slice(term[0]))
    };
    terms.iter().map(mean).collect()
}
