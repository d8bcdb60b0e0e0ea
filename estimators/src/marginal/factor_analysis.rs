//! Maximum-likelihood factor analysis of a correlation matrix R, by a search over the uniquenesses Ψ.
//!
//! Let θ and W be the k leading eigenvalues and eigenvectors of Ψ^(−½) R Ψ^(−½). Given Ψ, the best
//! loadings are Ψ^½ W (θ − 1)^½ (Lawley and Maxwell), and what is left to minimise is
//!
//! F(Ψ) = ln|Σ| + tr Σ⁻¹R = Σⱼ (ln ψⱼ + 1/ψⱼ) + Σₐ (ln θₐ − θₐ + 1).
//!
//! This is the whole fit of complete Gaussian columns. For other families it finds the local optima
//! that are worth starting from.

use faer::{Mat, MatRef};
use rand::RngExt;

use super::columns::VARIANCE_FLOOR;
use super::correlations::Correlations;
use super::solution::{Criteria, MAX_CONVERGED_DISTANCE};
use crate::core::{Context, Result, Stop, blocks};
use crate::numerics::linalg::{self, Eigen};
use crate::numerics::minimise::{Limits, minimise};
use crate::numerics::multistart::{LocalMinimum, LowestObjective, Multistart, TieBreak};

/// A uniqueness is `VARIANCE_FLOOR` + c sinh²x, with c this fraction of its starting value. That is logarithmic
/// in the interior, where the curvature is then near 1, and makes the floor an ordinary minimum.
const RELATIVE_SCALE: f64 = 0.05;

const RESIDUAL_BLOCK_COLUMNS: usize = 32;

/// No start is nearer to the floor than this, since the gradient vanishes there.
const MIN_START: f64 = 1e-4;

/// A random start has uniquenesses between this and 1, evenly on the log scale.
const MIN_RANDOM_START: f64 = 0.02;

/// A factor with no variance keeps this much, so that the loadings span k directions.
const MIN_FACTOR_VARIANCE: f64 = 1e-12;

/// Up to this many columns a full eigendecomposition costs no more than iterating.
const MAX_DECOMPOSED_COLUMNS: usize = 16;

/// The most steps of one subspace iteration.
const SUBSPACE_STEPS: usize = 16;
/// Subspace iteration has converged when each residual's norm is at most this fraction of its eigenvalue.
const SUBSPACE_TOLERANCE: f64 = 1e-9;

/// Optima whose log-likelihoods are this close are the same.
const SAME_OPTIMUM: f64 = 0.05;

/// The search ends once this many starts have all reached one optimum.
const UNANIMOUS_STARTS: usize = 8;

/// A residual correlation above this may be a pair of near-duplicates, which makes an optimum of its own.
const LARGE_RESIDUAL: f64 = 0.7;

/// The residual chi-square is not significant within this many standard deviations above its mean.
const RESIDUAL_DEVIATIONS: f64 = 4.0;

/// A factor is clear if its eigenvalue is this many times the largest that noise gives, by the Marchenko-Pastur law.
const CLEAR_EIGENVALUE_RATIO: f64 = 2.0;

/// The default number of starts is this over the number of columns, clamped to `MIN_STARTS..=MAX_STARTS`. A
/// start costs the square of the columns or more, while local optima grow rarer with them.
const START_BUDGET: usize = 1000;
const MIN_STARTS: usize = 3;
const MAX_STARTS: usize = 24;

pub(super) struct FactorAnalysis<'a> {
    pub correlations: &'a Correlations,
    pub rows: usize,
    pub rank: usize,
    pub criteria: Criteria,
    pub context: &'a Context,
}

/// The local optima that a search has found.
type Optima = Multistart<Factors, LowestObjective<fn(&Factors) -> f64>>;

/// A local optimum.
pub(super) struct Factors {
    /// The d × k loadings.
    pub loadings: Mat<f64>,
    pub uniquenesses: Vec<f64>,
    /// The log-likelihood of the standardised columns.
    pub log_likelihood: f64,
    pub iterations: usize,
    pub stop: Stop,
    /// The estimated distance to the optimum, in standard errors.
    pub distance: f64,
    /// The k leading eigenvalues θ.
    eigenvalues: Vec<f64>,
}

impl LocalMinimum for Factors {
    fn objective(&self) -> f64 {
        -self.log_likelihood
    }

    fn has_converged(&self) -> bool {
        self.stop.is_ok()
    }
}

impl FactorAnalysis<'_> {
    /// The local optima from several starts, of which the first is `uniquenesses`.
    ///
    /// `starts` is their number. If it is `None`, one start is enough when its optimum [is clearly
    /// global](Self::is_clearly_global). Otherwise there are [`START_BUDGET`]/d for d columns, within
    /// bounds, and the search ends early if the first [`UNANIMOUS_STARTS`] agree.
    pub(super) fn search(&self, uniquenesses: &[f64], starts: Option<usize>) -> Result<Optima> {
        let mut optima = Optima::new(LowestObjective {
            margin: |_| SAME_OPTIMUM,
            tie_break: TieBreak::LowestConverged,
        });
        optima.extend([self.local_optimum(uniquenesses)])?;
        let max_starts = match starts {
            Some(count) => count,
            None if self.is_clearly_global(&optima.runs()[0]) => 1,
            None => (START_BUDGET / self.correlations.columns()).clamp(MIN_STARTS, MAX_STARTS),
        };
        let is_unanimous = |optima: &Optima| {
            let runs = optima.runs();
            let agrees =
                |run: &Factors| (run.log_likelihood - runs[0].log_likelihood).abs() < SAME_OPTIMUM;
            starts.is_none() && runs.len() == UNANIMOUS_STARTS && runs.iter().all(agrees)
        };
        optima.run_until(
            1..max_starts,
            |index, _| self.local_optimum(&self.start(index)),
            is_unanimous,
        )?;
        Ok(optima)
    }

    /// Whether `factors` can be taken for the global optimum without further starts, by the project's own
    /// heuristic.
    ///
    /// With n rows and d columns, θₖ must be at least twice the Marchenko-Pastur edge (1 + √(d/n))². If R
    /// is formed, the residual correlations must also each be below [`LARGE_RESIDUAL`], and their
    /// chi-square within [`RESIDUAL_DEVIATIONS`] standard deviations above the number of pairs.
    fn is_clearly_global(&self, factors: &Factors) -> bool {
        let d = self.correlations.columns() as f64;
        let n = self.rows as f64;
        let noise_edge = (1.0 + (d / n).sqrt()).powi(2);
        if factors.eigenvalues[self.rank - 1] < CLEAR_EIGENVALUE_RATIO * noise_edge {
            return false;
        }
        // With far more columns than rows, no few of them can outweigh such factors.
        let Correlations::Matrix(matrix) = self.correlations else { return true };
        let loadings = factors.loadings.as_ref();
        let precisions: Vec<f64> =
            factors.uniquenesses.iter().map(|unique| unique.recip()).collect();
        let mut sum = 0.0;
        let mut largest = 0.0_f64;
        // The residuals above the diagonal are formed a few columns at a time, which stay in the cache.
        for block in blocks(0..precisions.len(), RESIDUAL_BLOCK_COLUMNS) {
            let mut residuals = matrix.get(..block.end, block.clone()).to_owned();
            let in_block = loadings.get(block.clone(), ..);
            linalg::multiply_add(
                residuals.as_mut(),
                -1.0,
                loadings.get(..block.end, ..),
                in_block.transpose(),
            );
            for (at, j) in block.enumerate() {
                for (residual, other) in residuals.col_as_slice(at)[..j].iter().zip(&precisions) {
                    let square = residual * residual * other * precisions[j];
                    sum += square;
                    largest = if square > largest { square } else { largest };
                }
            }
        }
        // Under the model, n times the sum is chi-square with fewer degrees of freedom than pairs.
        let pairs = 0.5 * d * (d - 1.0);
        n * sum < pairs + RESIDUAL_DEVIATIONS * (2.0 * pairs).sqrt()
            && largest.sqrt() < LARGE_RESIDUAL
    }

    /// The uniquenesses of start number `index`. Start 1 is Jöreskog's, from the squared multiple
    /// correlations, which finds columns that the others nearly repeat. The rest are random.
    fn start(&self, index: usize) -> Vec<f64> {
        let d = self.correlations.columns();
        if index == 1
            && let Some(unexplained) = self.correlations.unexplained_variances(VARIANCE_FLOOR)
        {
            let factor = 1.0 - 0.5 * self.rank as f64 / d as f64;
            return unexplained.iter().map(|variance| factor * variance).collect();
        }
        let mut rng = self.context.rng(index as u64);
        (0..d).map(|_| MIN_RANDOM_START.powf(rng.random())).collect()
    }

    /// Minimises the discrepancy F by L-BFGS from the uniquenesses `start`, and returns the factors
    /// at that minimum.
    ///
    /// Each uniqueness is written as [`VARIANCE_FLOOR`] + c sinh²x, where c scales with its start,
    /// so that x is unconstrained. A stalled search counts as converged if √n times its gradient is
    /// at most [`MAX_CONVERGED_DISTANCE`].
    fn local_optimum(&self, start: &[f64]) -> Result<Factors> {
        let scales: Vec<f64> =
            start.iter().map(|unique| RELATIVE_SCALE * unique.max(MIN_START)).collect();
        let uniquenesses = |point: &[f64]| -> Vec<f64> {
            point
                .iter()
                .zip(&scales)
                .map(|(x, scale)| VARIANCE_FLOOR + scale * x.sinh().powi(2))
                .collect()
        };
        let mut tracker = EigenTracker { analysis: self, last: None, uses_iteration: true };
        let root_n = (self.rows as f64).sqrt();
        let limits = Limits {
            gradient: self.criteria.tolerance / root_n,
            iterations: self.criteria.max_iterations,
        };
        let origin = vec![RELATIVE_SCALE.recip().sqrt().asinh(); start.len()];
        // The objective is F/4, whose curvature in x is near 1.
        let found = minimise(origin, limits, self.context, &mut |point, gradient| {
            let unique = uniquenesses(point);
            let Ok(eigen) = tracker.eigenpairs(&unique) else { return f64::NAN };
            for (j, derivative) in gradient.iter_mut().enumerate() {
                let common: f64 = (0..self.rank)
                    .map(|a| (eigen.values[a] - 1.0).max(0.0) * eigen.vectors[(j, a)].powi(2))
                    .sum();
                let by_logarithm = common + 1.0 - unique[j].recip();
                *derivative = 0.25 * by_logarithm * scales[j] * (2.0 * point[j]).sinh() / unique[j];
            }
            0.25 * discrepancy(&unique, &eigen.values)
        });
        // A cancelled eigendecomposition looks like an objective that is not finite.
        self.context.checkpoint(0, 0)?;
        let found = found?;

        let uniquenesses = uniquenesses(&found.point);
        let Eigen { values, vectors } = tracker.eigenpairs(&uniquenesses)?;
        let loadings = Mat::from_fn(start.len(), self.rank, |j, a| {
            let variance = (values[a] - 1.0).max(MIN_FACTOR_VARIANCE);
            vectors[(j, a)] * (uniquenesses[j] * variance).sqrt()
        });
        let constant = start.len() as f64 * std::f64::consts::TAU.ln();
        let deviance = constant + discrepancy(&uniquenesses, &values);
        let distance = found.gradient * root_n;
        // Near the floor, 1/ψ and θ cancel, and rounding hides the last gains.
        let is_near_enough = found.stop == Stop::Stalled && distance <= MAX_CONVERGED_DISTANCE;
        Ok(Factors {
            loadings,
            uniquenesses,
            log_likelihood: -0.5 * self.rows as f64 * deviance,
            iterations: found.iterations,
            stop: if is_near_enough { Stop::Converged } else { found.stop },
            distance,
            eigenvalues: values,
        })
    }
}

/// The discrepancy function F, given the k leading `eigenvalues`.
fn discrepancy(uniquenesses: &[f64], eigenvalues: &[f64]) -> f64 {
    let from_noise: f64 = uniquenesses.iter().map(|unique| unique.ln() + unique.recip()).sum();
    let factors = eigenvalues.iter().filter(|&&value| value > 1.0);
    from_noise + factors.map(|value| value.ln() - value + 1.0).sum::<f64>()
}

/// Computes the k leading eigenpairs of Ψ^(−½) R Ψ^(−½) for a sequence of Ψ, with the previous eigenvectors
/// as a warm start.
struct EigenTracker<'a> {
    analysis: &'a FactorAnalysis<'a>,
    /// The eigenvectors of the previous call.
    last: Option<Mat<f64>>,
    /// Subspace iteration is given up once it fails, which shows that there is no gap after θₖ.
    uses_iteration: bool,
}

impl EigenTracker<'_> {
    /// The k leading eigenpairs at these `uniquenesses`, by subspace iteration from the last eigenvectors
    /// where that converges, and otherwise from scratch. Keeps the eigenvectors for the next call.
    fn eigenpairs(&mut self, uniquenesses: &[f64]) -> Result<Eigen> {
        let FactorAnalysis { correlations, rank, context, .. } = *self.analysis;
        let scales: Vec<f64> = uniquenesses.iter().map(|unique| unique.sqrt().recip()).collect();
        let mut found = None;
        if let Some(last) = &self.last
            && self.uses_iteration
            && scales.len() > MAX_DECOMPOSED_COLUMNS
        {
            found = self.subspace_iteration(&scales, last.as_ref())?;
            self.uses_iteration = found.is_some();
        }
        let mut eigen = match found {
            Some(eigen) => eigen,
            None => correlations.scaled(&scales).leading_eigenpairs(rank, context)?,
        };
        eigen.values.truncate(rank);
        self.last = Some(eigen.vectors.subcols(0, rank).to_owned());
        Ok(eigen)
    }

    /// The leading eigenpairs of DRD, with D = diag(`scales`), by subspace iteration with Rayleigh-Ritz
    /// steps from the basis `start`. `None` if it does not converge within [`SUBSPACE_STEPS`].
    fn subspace_iteration(&self, scales: &[f64], start: MatRef<'_, f64>) -> Result<Option<Eigen>> {
        let scaled = |block: MatRef<'_, f64>| {
            linalg::scale_columns(block.transpose(), scales).transpose().to_owned()
        };
        let mut basis = start.to_owned();
        for _ in 0..SUBSPACE_STEPS {
            let image = self.analysis.correlations.times(scaled(basis.as_ref()).as_ref());
            let image = scaled(image.as_ref());
            let projected = linalg::product(basis.transpose(), image.as_ref());
            let Eigen { values, vectors: rotation } = linalg::symmetric_eigen(projected.as_ref())?;
            let vectors = linalg::product(basis.as_ref(), rotation.as_ref());
            let image = linalg::product(image.as_ref(), rotation.as_ref());
            let residuals = &image - linalg::scale_columns(vectors.as_ref(), &values);
            let has_converged =
                |a: usize| residuals.col(a).norm_l2() <= SUBSPACE_TOLERANCE * values[a];
            if (0..values.len()).all(has_converged) {
                return Ok(Some(Eigen { values, vectors }));
            }
            // The unwanted eigenvalues lie about 1, so this shift damps them most.
            basis = linalg::orthonormalise((image - vectors).as_ref());
        }
        Ok(None)
    }
}
