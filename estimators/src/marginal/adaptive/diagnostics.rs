//! Diagnostics of a fit under a normal latent: the variances of the slopes, and score tests of the latent's
//! normality and of overdispersion.
//!
//! A row's *score* is the gradient of its log-likelihood, here computed on a few randomised Sobol nodes.
//! The *empirical information* is the sum of the scores' outer products.

use faer::Mat;

use super::integrand::Integrand;
use super::integrator::Integrator;
use super::posterior::{Estimate, RowPosterior};
use super::preconditioner::COARSE_SOBOL_LEVEL;
use crate::core::Result;
use crate::marginal::latent::MAX_GRID_RANK;
use crate::marginal::problem::Problem;
use crate::marginal::rotations::add_rotation_curvature;
use crate::marginal::rule::Rule;
use crate::numerics::linalg::Cholesky;
use crate::numerics::vector::dot;

/// A pass takes about this many Sobol nodes in all, with `MIN_ROW_NODES` to `MAX_ROW_NODES` for a typical
/// row.
const TOTAL_NODES: f64 = 5e4;
const MIN_ROW_NODES: f64 = 32.0;
const MAX_ROW_NODES: f64 = 256.0;

/// The empirical information is formed as one matrix for up to this many parameters. Otherwise it has a
/// block for each column.
const MAX_JOINT_PARAMETERS: usize = 500;
/// Forming it as one matrix also needs this many rows for each parameter.
const MIN_ROWS_PER_PARAMETER: usize = 4;

/// With few rows the empirical information overstates the variances. The observed information is used
/// instead, while the patterns times the square of the parameters stay below this.
const MAX_OBSERVED_WORK: usize = 5_000_000;

/// This is added to the information on each parameter, so that one with none has a standard error of 10.
const RIDGE: f64 = 0.01;

/// The test of normality uses Hermite polynomials of the degrees below this.
const DEGREES: usize = 5;

pub(crate) struct Diagnostics {
    /// The d × k sampling variances of the slopes, or under a prior their posterior variances given its mean.
    pub slope_variances: Mat<f64>,
    /// The score statistic against a latent with third and fourth cumulants, or 0 at ranks where no latent can be learned.
    pub non_normality: f64,
}

impl Diagnostics {
    /// Computes the slopes' variances and a score statistic of the latent's normality at `point`,
    /// which is near an optimum.
    ///
    /// Both use the empirical information of the parameters and the Hermite terms of degrees 3 and
    /// 4, with the prior's precisions and [`RIDGE`] added to its diagonal. With at most
    /// [`MAX_JOINT_PARAMETERS`] parameters, and at least [`MIN_ROWS_PER_PARAMETER`] rows for each,
    /// the whole matrix is used and the statistic is Neyman's C(α). Otherwise there is one block
    /// for each column and one for the Hermite terms, and the statistic is not adjusted for the
    /// estimated parameters. A block whose Cholesky factorisation fails gives infinite variances,
    /// and adds 0 to the statistic.
    ///
    /// The variances come instead from the observed information, with the same diagonal added, if
    /// it costs at most [`MAX_OBSERVED_WORK`] and is positive definite.
    pub(crate) fn at(problem: &Problem<'_>, point: &[f64]) -> Result<Self> {
        let Problem { columns, patterns, layout, context, .. } = *problem;
        let integrand = Integrand::at(problem, point)?;
        let integrator = coarse_sobol_integrator(problem, &integrand)?;
        // The scores of the parameters are followed by those of the Hermite terms.
        let terms = hermite_terms(layout.rank);
        let count = point.len();
        let length = count + terms.len();
        let is_joint =
            count <= MAX_JOINT_PARAMETERS && patterns.rows >= MIN_ROWS_PER_PARAMETER * count;
        let groups: Vec<Vec<usize>> = if is_joint {
            vec![(0..length).collect()]
        } else {
            let by_column =
                columns.iter().enumerate().map(|(j, column)| layout.column_indices(j, column));
            by_column.chain([(count..length).collect()]).collect()
        };
        let moments = integrator.score_moments(&integrand, length, &groups, |row, p| {
            integrator.integrate(row, &integrand, p);
            let mut score = row.gradient(&integrand, Estimate::Jackknifed);
            score.extend(hermite_means(row, &terms));
            score
        });
        context.checkpoint(0, 0)?;

        let n = problem.rows();
        let precisions = problem.prior_precisions();
        let mut variances = vec![f64::INFINITY; count];
        let mut non_normality = 0.0;
        for (group, product) in groups.iter().zip(moments.products) {
            let mut information = product * n;
            for (position, &r) in group.iter().enumerate() {
                information[(position, position)] += RIDGE + precisions.get(r).unwrap_or(&0.0);
            }
            if is_joint {
                suppress_rotations(&mut information, &integrand);
            }
            let Some(factor) = Cholesky::new(information) else { continue };
            // The terms come last, so the factor's leading block is that of the parameters alone.
            let parameters = group.partition_point(|&r| r < count);
            for (&r, variance) in group.iter().zip(leading_variances(&factor, parameters)) {
                variances[r] = variance;
            }
            // This is Neyman's C(α) statistic, which allows for a point that is off the optimum.
            let mut totals =
                Mat::from_fn(group.len(), 1, |position, _| n * moments.means[group[position]]);
            factor.forward(totals.as_mut());
            non_normality += totals.get(parameters.., ..).squared_norm_l2();
        }

        if patterns.len() * count * count <= MAX_OBSERVED_WORK {
            let mut information =
                integrator.observed_information(&integrand, 1, COARSE_SOBOL_LEVEL) * n;
            context.checkpoint(0, 0)?;
            for r in 0..count {
                information[(r, r)] += RIDGE + precisions.get(r).unwrap_or(&0.0);
            }
            suppress_rotations(&mut information, &integrand);
            if let Some(factor) = Cholesky::new(information) {
                variances = leading_variances(&factor, count);
            }
        }
        Ok(Self { slope_variances: layout.slopes(&variances).to_owned(), non_normality })
    }
}

/// An integrator on randomised Sobol nodes, whatever the problem's own rule is, with about [`TOTAL_NODES`]
/// over all distinct rows. Under heavy-tailed noise the nodes are first adapted to each posterior.
fn coarse_sobol_integrator<'a>(
    problem: &Problem<'a>,
    integrand: &Integrand<'_>,
) -> Result<Integrator<'a>> {
    let Problem { patterns, criteria, context, .. } = *problem;
    let mut integrator =
        Integrator::new(integrand, Rule::Sobol, criteria.max_nodes, context.seed(), context);
    if problem.columns.has_robust_family() {
        integrator.adapt(integrand)?;
    }
    integrator.allocate(
        patterns,
        (TOTAL_NODES / patterns.len() as f64).clamp(MIN_ROW_NODES, MAX_ROW_NODES),
    );
    Ok(integrator)
}

/// Adds a curvature equal to the largest entry of `information` along each rotation of the slopes. The
/// likelihood is invariant to those, and they then add almost nothing to the variances.
fn suppress_rotations(information: &mut Mat<f64>, integrand: &Integrand<'_>) {
    let curvature = information.norm_max();
    add_rotation_curvature(information, integrand.layout, integrand.point, curvature);
}

/// The diagonal of the inverse of the leading `count` × `count` block of the matrix that has this Cholesky `factor`.
fn leading_variances(factor: &Cholesky, count: usize) -> Vec<f64> {
    let mut inverse = Mat::<f64>::identity(factor.size(), factor.size());
    factor.forward(inverse.as_mut());
    inverse.get(..count, ..count).col_iter().map(|column| column.squared_norm_l2()).collect()
}

/// The multivariate Hermite polynomials of total degree 3 and 4, each given by its degree on every
/// axis. The list is empty above [`MAX_GRID_RANK`]: the test decides whether to estimate the
/// latent's distribution, which is not supported at those ranks.
fn hermite_terms(rank: usize) -> Vec<Vec<usize>> {
    if rank > MAX_GRID_RANK {
        return Vec::new();
    }
    let degrees =
        |index: usize| (0..rank as u32).map(|a| index / DEGREES.pow(a) % DEGREES).collect();
    let all = (0..DEGREES.pow(rank as u32)).map(degrees);
    all.filter(|term: &Vec<usize>| (3..DEGREES).contains(&term.iter().sum::<usize>())).collect()
}

/// The posterior means of the Hermite `terms`, which are the scores of a Gram-Charlier expansion of the latent's density.
fn hermite_means(row: &RowPosterior, terms: &[Vec<usize>]) -> Vec<f64> {
    if terms.is_empty() {
        return Vec::new();
    }
    let nodes = row.nodes();
    let (size, rank) = nodes.shape();
    let mut polynomials = Mat::<f64>::ones(size, DEGREES * rank);
    for a in 0..rank {
        for (q, &u) in nodes.col(a).iter().enumerate() {
            let square = u * u;
            polynomials[(q, DEGREES * a + 1)] = u;
            polynomials[(q, DEGREES * a + 2)] = square - 1.0;
            polynomials[(q, DEGREES * a + 3)] = u * (square - 3.0);
            polynomials[(q, DEGREES * a + 4)] = square * (square - 6.0) + 3.0;
        }
    }
    let mut products = row.weights.clone();
    let mean = |term: &Vec<usize>| {
        products.copy_from_slice(&row.weights);
        for a in (1..rank).filter(|&a| term[a] > 0) {
            let factors = polynomials.col_as_slice(DEGREES * a + term[a]);
            products.iter_mut().zip(factors).for_each(|(product, factor)| *product *= factor);
        }
        dot(&products, polynomials.col_as_slice(term[0]))
    };
    terms.iter().map(mean).collect()
}

/// The one-sided score statistic against a dispersion in each column of counts, at the Poisson fit `point` of `problem`.
///
/// It is n Σⱼ max(sⱼ, 0)² / vⱼ for n rows. Here sⱼ is the mean over the rows of the posterior mean of (y −
/// μ)² − y, for column j's count y and Poisson mean μ. vⱼ is the smaller of that term's mean square and its
/// Poisson variance, the mean of 2μ².
pub(crate) fn overdispersion_statistic(problem: &Problem<'_>, point: &[f64]) -> Result<f64> {
    let integrand = Integrand::at(problem, point)?;
    let integrator = coarse_sobol_integrator(problem, &integrand)?;
    // Each column has three means: of its score, of the squared score, and of the score's variance under the Poisson model.
    let means = integrator.mean(problem.patterns, 3 * problem.columns.len(), |row, p, output| {
        integrator.integrate(row, &integrand, p);
        output.fill(0.0);
        for cell in integrand.cells(p).filter(|cell| problem.columns[cell.column].takes_offsets()) {
            // The score of a dispersion at 0 is half of (y − μ)² − y, and the loss has the derivative μ − y.
            let mut score = -cell.value;
            let mut variance = 0.0;
            for (residual, weight) in
                row.predictor_derivatives().col(cell.column).iter().zip(&row.weights)
            {
                score += weight * residual * residual;
                variance += weight * 2.0 * (cell.value + residual).powi(2);
            }
            output[3 * cell.column..][..3].copy_from_slice(&[score, score * score, variance]);
        }
    });
    problem.context.checkpoint(0, 0)?;
    let mut sum = 0.0;
    for &[score, empirical_variance, model_variance] in means.as_chunks::<3>().0 {
        if score > 0.0 {
            // A few huge counts would hide behind their own squares, so the smaller variance is taken.
            sum += score.powi(2) / empirical_variance.min(model_variance);
        }
    }
    Ok(problem.rows() * sum)
}
