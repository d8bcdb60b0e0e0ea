//! HeteroPCA, its deflated form, and diagonal deletion.
//!
//! Model: the covariance is S = LLᵀ + Ψ with a diagonal Ψ, so only its diagonal is biased. HeteroPCA
//! (Zhang, Cai and Wu, 2022) starts from G = S with a zero diagonal, and repeatedly replaces that diagonal
//! by the one of the best rank-k approximation of G. With no update it is diagonal deletion (Cai and
//! others, 2021), which is not consistent at fixed d. Deflation (Zhou and Chen, 2025) raises the rank in
//! blocks of bounded condition number, so that the error from a strong component's deleted diagonal is
//! gone before a weak component is sought.
//!
//! The update is the EM algorithm for Σ over i ≠ j of (S − LLᵀ)²ᵢⱼ, so its fixed points are those of the
//! variance-ignoring estimator without bounds, on the covariance.

use faer::{Mat, MatRef};

use super::covariance::{Gaps, MomentOptions, Moments};
use super::identification::{require_connected, require_identifiable, warn_of_identification};
use super::influence::{Diagonal, MatrixKind};
use super::off_diagonal::{OffDiagonal, Solution};
use super::variance_ignoring::{
    scale_off_diagonal, warn_of_constants, warn_of_moments, zero_variance_columns,
};
use super::variance_ignoring_fit::{FactorScores, Factors, FitSettings, VarianceIgnoringFit};
use crate::core::{
    Accepts, Auto, Context, Data, Estimator, Fit, Guess, Offers, POSITIVE, Place, Remedy, Report,
    Result, Size, Stop, Stored, WarningKind, declared_settings, settings, typed_fit,
};
use crate::numerics::eigenpairs;
use crate::numerics::linalg::{self, Eigen};
use crate::papers;

settings! {
    /// HeteroPCA: principal components of a covariance whose diagonal is imputed from the rest.
    ///
    /// ```
    /// # use latentkit_estimators::{Data, Fit, HeteroPca, faer::mat};
    /// // One factor with loadings (3, 2, 1), and a very noisy third column.
    /// let covariance = mat![[10.0, 6.0, 3.0], [6.0, 5.0, 2.0], [3.0, 2.0, 51.0]];
    /// let fit = HeteroPca::default().fit(&Data::from_covariance(covariance.as_ref())?, 1)?;
    /// assert!((fit.noise_variances()[2] - 50.0).abs() < 1e-4);
    /// # Ok::<(), latentkit_estimators::Error>(())
    /// ```
    pub struct HeteroPca {
        /// Whether to add the components in blocks of similar eigenvalues, which is the Deflated
        /// HeteroPCA of Zhou and Chen. If false, all components are estimated at once.
        deflate: bool = true,
        /// The number of times that the diagonal of the covariance is imputed, for each block of
        /// components. 0 gives the diagonal-deletion estimator. `auto` iterates until convergence.
        iterations: Auto<usize> = Auto(None) => ..=1_000_000,
        /// Whether to keep the components with the largest eigenvalues. If false, those with the
        /// largest absolute eigenvalues are kept, as in the algorithm of Zhang, Cai and Wu. That
        /// can mistake a negative eigenvalue for a weak component.
        signed: bool = true,
        /// Whether to centre the columns. If false, second moments about zero are used, with the
        /// number of rows as their divisor.
        intercept as Intercept: bool = true,
        /// How the scores are computed. `regression` gives less weight to noisier columns, and
        /// shrinks the scores towards zero. `least-squares` projects each row onto the subspace.
        scores: FactorScores = FactorScores::Regression,
        /// How the covariance is estimated when cells are missing. `em` uses Gaussian maximum
        /// likelihood by the EM algorithm, but changes to `pairwise` if that would be too slow.
        /// `pairwise` uses, for each pair of columns, the rows in which both are observed.
        /// `em-always` uses the EM algorithm however long it takes.
        gaps: Gaps = Gaps::Em,
        /// The fit has converged when no loading would change by more than this fraction of its
        /// column's standard deviation. It applies with `iterations=auto`.
        tolerance: f64 = 1e-7 => POSITIVE,
        /// The maximum number of iterations with `iterations=auto`.
        max_iterations as IterationLimit: usize = 1000 => 1..,
    }
}

typed_fit!(HeteroPca => VarianceIgnoringFit);

/// The largest ratio of two eigenvalues within one block of the deflation, which is Zhou and Chen's.
const MAX_BLOCK_CONDITION: f64 = 4.0;

/// Under `iterations=auto`, a block has settled when an update changes the diagonal by less than this
/// fraction of the last wanted eigenvalue, or after `MAX_SETTLING_UPDATES`.
const SETTLED_CHANGE: f64 = 0.01;
const MAX_SETTLING_UPDATES: usize = 100;

/// A component whose eigenvalue is not positive has at least this fraction of the largest variance, so
/// that it keeps its direction.
const MIN_RELATIVE_VARIANCE: f64 = 1e-12;

impl Estimator for HeteroPca {
    declared_settings!();

    fn name(&self) -> &str {
        "hetero-pca"
    }

    fn summary(&self) -> &str {
        "PCA with the diagonal of the covariance imputed or deleted (HeteroPCA)"
    }

    fn assumes(&self) -> &str {
        "It assumes that the columns have comparable units. Given the signal, the noise must \
            have mean zero and be independent between columns. The noise variances may differ. \
            The estimator is then consistent if the off-diagonal covariances identify the \
            loadings. With `iterations=0` the number of columns must also grow."
    }

    fn citation(&self) -> &str {
        match self.iterations.0 {
            Some(0) => papers::DIAGONAL_DELETION,
            _ if self.deflate => papers::DEFLATED_HETERO_PCA,
            _ => papers::HETERO_PCA,
        }
    }

    fn accepts(&self) -> Accepts {
        Accepts::default().with_missing().with_covariance()
    }

    fn offers(&self) -> Offers {
        Offers::DECODE_AND_LIKELIHOOD
    }

    fn guesses(&self, data: &Data<'_>) -> Vec<Guess> {
        self.gaps.guesses(data)
    }

    /// The imputed matrix, and the work space of its full decomposition, come on top of the covariance.
    fn memory(&self, size: Size) -> f64 {
        let matrices = 4.0 * size_of::<f64>() as f64 * (size.columns as f64).powi(2);
        size.baseline_memory(self.accepts()) + Moments::memory(size) + matrices
    }

    fn estimate(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<Box<dyn Fit>> {
        let constant = zero_variance_columns(data, self.intercept);
        require_identifiable(data.columns() - constant.len(), rank)?;
        let options =
            MomentOptions { intercept: self.intercept, correlation: false, gaps: self.gaps };
        let mut moments = Moments::new(data, options, context)?;
        require_connected(data.columns(), &moments.undefined_pairs, rank)?;
        let unit = scale_off_diagonal(&mut moments.matrix)?;

        let mut imputation = Imputation::new(&moments, rank, self.signed, context)?;
        self.impute(&mut imputation)?;
        let problem = OffDiagonal::new(moments.matrix.as_ref(), &moments.undefined_pairs);
        let solution = self.finish(&mut imputation, &problem)?;

        let mut report =
            Report::new(solution.objective * unit * unit, solution.stop, solution.iterations)
                .with_last_change(solution.change, self.tolerance);
        self.warn_of_components(&mut report, &imputation, &problem, &solution)?;
        warn_of_moments(&mut report, &moments);
        warn_of_constants(&mut report, constant);
        report.guesses = self.guesses(data);
        let diagonal = self.diagonal(&imputation);
        let factors = Factors {
            loadings: solution.loadings * unit.sqrt(),
            on_bound: Vec::new(),
            means: moments.means,
            deviations: moments.deviations,
        };
        let settings = FitSettings {
            is_standardized: false,
            bounded: false,
            scores: self.scores,
            tolerance: self.tolerance,
            matrix: MatrixKind::Moments(options),
            diagonal,
        };
        Ok(Box::new(VarianceIgnoringFit::new(&settings, factors, Vec::new(), report, data)?))
    }

    fn load(&self, saved: &str) -> Result<Box<dyn Fit>> {
        VarianceIgnoringFit::load(saved)
    }
}

impl HeteroPca {
    /// Updates the diagonal at each rank of the deflation in turn, or at the full rank alone.
    fn impute(&self, imputation: &mut Imputation<'_>) -> Result<()> {
        let rank = imputation.rank;
        let mut block_end = 0;
        while block_end < rank {
            block_end = if self.deflate {
                next_block_end(&imputation.sizes(), block_end, rank)
            } else {
                rank
            };
            for _ in 0..self.iterations.0.unwrap_or(MAX_SETTLING_UPDATES) {
                if self.iterations.0.is_none() && imputation.updates + 1 >= self.max_iterations {
                    break;
                }
                imputation.update(block_end)?;
                if self.iterations.0.is_none() && imputation.has_settled() {
                    break;
                }
            }
        }
        Ok(())
    }

    /// The loadings where the `imputation` stands, or under `iterations=auto` at its fixed point.
    ///
    /// The updates approach that only linearly, so the solver of `problem` takes over. It cannot follow a
    /// negative eigenvalue, so the updates go on for as long as the SVD keeps one.
    fn finish(
        &self,
        imputation: &mut Imputation<'_>,
        problem: &OffDiagonal<'_>,
    ) -> Result<Solution> {
        let stop = loop {
            let remaining = self.max_iterations.saturating_sub(imputation.updates);
            if self.iterations.0.is_some() {
                break Stop::Exact;
            } else if self.signed || imputation.is_definite() {
                let start = imputation.loadings();
                let solution =
                    problem.solve(start, self.tolerance, remaining, imputation.context)?;
                return Ok(Solution {
                    iterations: imputation.updates + solution.iterations,
                    ..solution
                });
            } else if imputation.last_change < self.tolerance {
                break Stop::Converged;
            } else if remaining == 0 {
                break Stop::IterationLimit;
            }
            imputation.update(imputation.rank)?;
        };
        let loadings = imputation.loadings();
        Ok(Solution {
            objective: problem.objective(loadings.as_ref()),
            loadings,
            stop,
            iterations: imputation.updates,
            change: imputation.last_change,
            singular: false,
            on_bound: Vec::new(),
        })
    }

    /// The estimating equation that the fit solves, if it solves one.
    fn diagonal(&self, imputation: &Imputation<'_>) -> Option<Diagonal> {
        match self.iterations.0 {
            _ if !self.signed && !imputation.is_definite() => None,
            None => Some(Diagonal::Ignored),
            Some(0) => Some(Diagonal::Deleted),
            Some(_) => imputation.has_settled().then_some(Diagonal::Ignored),
        }
    }

    /// Warns of a component whose eigenvalue is not positive, and of loadings that diverge or are not
    /// identified.
    fn warn_of_components(
        &self,
        report: &mut Report,
        imputation: &Imputation<'_>,
        problem: &OffDiagonal<'_>,
        solution: &Solution,
    ) -> Result<()> {
        let was_solved = self.signed && self.iterations.0.is_none();
        if !was_solved && !imputation.is_definite() {
            let detail = "a component has an eigenvalue that is not positive, so it comes from the \
                deleted diagonal and not from the signal";
            let remedy = if self.signed { Remedy::LowerRank } else { Remedy::set("signed", true) };
            report.warn_with_remedies(WarningKind::NotIdentified, Place::Whole, detail, [remedy]);
        } else if solution.stop == Stop::Diverging {
            let columns = Place::columns(problem.diverging_columns(solution.loadings.as_ref()));
            let detail = "the imputed diagonal grows without bound (a Heywood case)";
            let remedies = [Remedy::LowerRank, Remedy::use_estimator(&["variance-ignoring"])];
            report.warn_with_remedies(WarningKind::NoFiniteOptimum, columns, detail, remedies);
        } else {
            warn_of_identification(report, problem.covariance, solution, &[])?;
        }
        Ok(())
    }
}

/// Zhou and Chen's rule for the rank that follows `start`, given the descending eigenvalues `sizes`.
///
/// It is the largest r up to `rank` whose block has a condition number of at most 4, and which has a
/// gap σᵣ − σᵣ₊₁ of at least σᵣ/`rank` after it. If there is none, it is `rank`.
fn next_block_end(sizes: &[f64], start: usize, rank: usize) -> usize {
    let ends_block = |&end: &usize| {
        let last = sizes[end - 1];
        sizes[start] <= MAX_BLOCK_CONDITION * last && last - sizes[end] >= last / rank as f64
    };
    (start + 1..=rank).rfind(ends_block).unwrap_or(rank)
}

/// The matrix G, with its leading eigenpairs.
struct Imputation<'a> {
    matrix: Mat<f64>,
    /// The pairs of columns that have no covariance. They are imputed as the diagonal is.
    undefined_pairs: &'a [(usize, usize)],
    rank: usize,
    signed: bool,
    /// The `rank` leading pairs, and one more value.
    eigen: Eigen,
    updates: usize,
    /// The largest change in an entry in the last update.
    last_change: f64,
    context: &'a Context,
}

impl<'a> Imputation<'a> {
    /// Deletes the diagonal of the covariance in `moments`.
    fn new(moments: &'a Moments, rank: usize, signed: bool, context: &'a Context) -> Result<Self> {
        let mut matrix = moments.matrix.clone();
        matrix.diagonal_mut().column_vector_mut().fill(0.0);
        let eigen = leading_eigenpairs(matrix.as_ref(), rank, signed, context)?;
        let undefined_pairs = &moments.undefined_pairs;
        Ok(Self {
            matrix,
            undefined_pairs,
            rank,
            signed,
            eigen,
            updates: 0,
            last_change: f64::INFINITY,
            context,
        })
    }

    /// The leading eigenvalues, or without `signed` their absolute values. They descend.
    fn sizes(&self) -> Vec<f64> {
        self.eigen
            .values
            .iter()
            .map(|&value| if self.signed { value } else { value.abs() })
            .collect()
    }

    /// Whether the last update was small beside the weakest component.
    fn has_settled(&self) -> bool {
        self.last_change < SETTLED_CHANGE * self.eigen.values[self.rank - 1].abs()
    }

    /// Whether all the eigenvalues that are kept are positive.
    fn is_definite(&self) -> bool {
        self.eigen.values[..self.rank].iter().all(|&value| value > 0.0)
    }

    /// Replaces the diagonal by that of the best approximation of this `rank`, which is positive
    /// semidefinite if `signed`.
    fn update(&mut self, rank: usize) -> Result<()> {
        self.context.checkpoint(self.updates, 0)?;
        let Eigen { values, vectors } = &self.eigen;
        let weight = |a: usize| if self.signed { values[a].max(0.0) } else { values[a] };
        let diagonal = (0..self.matrix.nrows()).map(|j| (j, j));
        let mut change = 0.0_f64;
        for (i, j) in diagonal.chain(self.undefined_pairs.iter().copied()) {
            let entry: f64 = (0..rank).map(|a| weight(a) * vectors[(i, a)] * vectors[(j, a)]).sum();
            change = change.max((entry - self.matrix[(i, j)]).abs());
            self.matrix[(i, j)] = entry;
            self.matrix[(j, i)] = entry;
        }
        self.eigen =
            leading_eigenpairs(self.matrix.as_ref(), self.rank, self.signed, self.context)?;
        self.updates += 1;
        self.last_change = change;
        Ok(())
    }

    /// The leading eigenvectors, each times the root of its eigenvalue's absolute value.
    fn loadings(&self) -> Mat<f64> {
        let floor = MIN_RELATIVE_VARIANCE * self.eigen.values[0].abs();
        let length = |value: &f64| value.abs().max(floor).sqrt();
        let lengths: Vec<f64> = self.eigen.values[..self.rank].iter().map(length).collect();
        linalg::scale_columns(self.eigen.vectors.subcols(0, self.rank), &lengths)
    }
}

/// The `rank` leading eigenpairs of `matrix` and one more value, by their values if `signed`, and
/// otherwise by their absolute values.
fn leading_eigenpairs(
    matrix: MatRef<'_, f64>,
    rank: usize,
    signed: bool,
    context: &Context,
) -> Result<Eigen> {
    let highest = eigenpairs::from_matrix(matrix, rank, context)?;
    if signed {
        return Ok(highest);
    }
    let negated = -matrix;
    let lowest = eigenpairs::from_matrix(negated.as_ref(), rank, context)?;
    let mut eigen = Eigen { values: Vec::new(), vectors: Mat::zeros(matrix.nrows(), rank) };
    let mut from_highest = 0;
    for a in 0..=rank {
        let (end, index, sign) = if highest.values[from_highest] >= lowest.values[a - from_highest]
        {
            from_highest += 1;
            (&highest, from_highest - 1, 1.0)
        } else {
            (&lowest, a - from_highest, -1.0)
        };
        eigen.values.push(sign * end.values[index]);
        if a < rank {
            eigen.vectors.col_mut(a).copy_from(end.vectors.col(index));
        }
    }
    Ok(eigen)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_ends_at_the_last_gap_within_a_factor_of_four() {
        let sizes = [100.0, 40.0, 39.0, 5.0, 4.9, 1.0];
        assert_eq!(next_block_end(&sizes, 0, 5), 3);
        assert_eq!(next_block_end(&sizes, 3, 5), 5);
        assert_eq!(next_block_end(&[100.0, 30.0, 24.0, 1.0], 0, 3), 1);
        assert_eq!(next_block_end(&[3.0, 2.9, 2.8], 0, 2), 2);
    }
}
