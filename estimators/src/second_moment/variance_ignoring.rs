//! The variance-ignoring estimator, which is also MINRES factor analysis.
//!
//! Model: the columns are independent given a low-rank signal x, and E[yⱼ | x] = xⱼ. The noise then
//! changes only the diagonal of the covariance S. Objective: Σ over i ≠ j of (S − LLᵀ)²ᵢⱼ. It is
//! consistent wherever the off-diagonal identifies L, for which (d − k)² ≥ d + k is necessary.

use std::collections::BTreeSet;

use faer::{Mat, MatRef};

use super::covariance::{Moments, moments};
use super::identification::{
    least_scale, require_identifiable, require_linked, warn_of_identification, warn_of_scales,
};
use super::off_diagonal::{OffDiagonal, Solution};
use super::starting_points::StartingPoints;
use super::variance_ignoring_fit::VarianceIgnoringFit;
use crate::interface::{
    Accepts, Auto, COUNT, Context, Data, Error, Method, POSITIVE, Place, Report, Result, Size,
    WarningKind, estimator, papers, settings,
};
use crate::numerics::linalg;
use crate::subspace::SubspaceFit;
use crate::words::{counted, significant};

settings! {
    /// The variance-ignoring estimator: a low-rank fit to the off-diagonal of the covariance.
    ///
    /// ```
    /// # use latentkit_estimators::{Data, Fit, VarianceIgnoring, faer::mat};
    /// // One factor with loadings (3, 2, 1), and a very noisy third column.
    /// let covariance = mat![[10.0, 6.0, 3.0], [6.0, 5.0, 2.0], [3.0, 2.0, 51.0]];
    /// let fit = VarianceIgnoring::default().fit(&Data::from_covariance(covariance.as_ref())?, 1)?;
    /// assert!((fit.noise_variances()[2] - 50.0).abs() < 1e-5);
    /// # Ok::<(), latentkit_estimators::Error>(())
    /// ```
    pub struct VarianceIgnoring {
        /// Centre the columns. Without it, second moments about zero are used, with divisor n.
        intercept as Intercept: bool = true,
        /// Fit the correlations, and scale the loadings back to the columns' units.
        correlation as Correlation: bool = false,
        /// Starting points: the first from the eigenvectors, the others random. `auto` is 5, or 3 if those agree on over 100 columns.
        starts: Auto<usize> [usize] = Auto(None) => COUNT,
        /// Converged when no loading would move by more than this share of its column's standard deviation.
        tolerance: f64 = 1e-7 => POSITIVE,
        /// Iterations allowed to each start.
        max_iterations as IterationLimit: usize = 1000 => 1..,
    }
}

estimator!(VarianceIgnoring => VarianceIgnoringFit);

const STARTS: usize = 5;

/// Beyond so many columns a start is dear and local minima are rare, so this many starts that agree are enough.
const MANY_COLUMNS: usize = 100;
const AGREEING_STARTS: usize = 3;

/// Objectives this close, relatively, are equally good.
const SAME_OBJECTIVE: f64 = 1e-7;

/// Standard deviations this many times apart make the problem ill-conditioned.
const UNEQUAL_SCALES: f64 = 30.0;

impl Method for VarianceIgnoring {
    type Fit = VarianceIgnoringFit;

    const NAME: &'static str = "variance-ignoring";
    const SUMMARY: &'static str = "low-rank fit to the off-diagonal of the covariance (MINRES)";
    const ASSUMES: &'static str = "Columns that are independent and unbiased given the signal, with any variances; \
        consistent then, if the off-diagonal identifies the loadings.";
    const CITATION: &'static str = papers::DEPENDENT_REDUCTION;

    fn takes(&self) -> Accepts {
        Accepts::default().with_missing().with_covariance()
    }

    /// It works on every pair of columns, with four sums a pair where cells are missing.
    fn extra_memory(&self, size: Size) -> f64 {
        8.0 * (size.columns as f64).powi(2) * if size.missing { 8.0 } else { 3.0 }
    }

    fn run(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<VarianceIgnoringFit> {
        let constant = self.columns_without_spread(data);
        if self.correlation && !constant.is_empty() {
            return Err(Error::data("the values never vary, so there are no correlations")
                .at(Place::columns(constant)));
        }
        require_identifiable(data.columns() - constant.len(), rank)?;

        let Moments { mut matrix, deviations, unseen } =
            moments(data, self.intercept, self.correlation, context)?;
        require_linked(data.columns(), &unseen, rank)?;
        let unit = largest_off_diagonal(matrix.as_ref());
        if unit == 0.0 {
            return Err(Error::rank("no two columns covary, so there is no factor to find"));
        }
        matrix /= unit;
        let points = StartingPoints::new(&mut matrix, rank, context)?;
        let covariance = matrix.as_ref();

        let mut solutions = self.solve_from_starts(covariance, &unseen, &points, context)?;
        solutions.extend(self.by_way_of_correlations(covariance, &unseen, rank, context)?);
        let (best, agreeing) = best_solutions(&solutions, self.tolerance * least_scale(covariance));

        let mut report = Report::new(best.objective * unit * unit, best.stop, best.iterations)
            .with_last_change(best.change, self.tolerance);
        (report.starts, report.starts_agreeing) = (solutions.len(), agreeing.len());
        warn_of_identification(&mut report, covariance, best, &agreeing)?;
        warn_of_scales(&mut report, covariance);
        if !unseen.is_empty() {
            let (pairs, columns) = (
                counted(unseen.len(), "pair"),
                unseen.iter().flat_map(|&(i, j)| [i, j]).collect::<BTreeSet<usize>>(),
            );
            let detail = format!(
                "{pairs} of these share too few rows to give a covariance, so the fit is to the other pairs"
            );
            report.warn(WarningKind::Input, Place::columns(columns), detail);
        }
        if !constant.is_empty() {
            report.warn(
                WarningKind::ConstantColumns,
                Place::columns(constant),
                "the values never vary",
            );
        }

        let column_unit =
            |j: usize| unit.sqrt() * if self.correlation { deviations[j] } else { 1.0 };
        let loadings =
            Mat::from_fn(data.columns(), rank, |j, a| best.loadings[(j, a)] * column_unit(j));
        let noise_variances =
            noise_variances(loadings.as_ref(), &deviations, self.tolerance, &mut report);
        let axes = linalg::principal_axes(loadings.as_ref())?;
        let subspace =
            SubspaceFit::on_axes(axes.left, &axes.values, data.centre(self.intercept), report);
        let mut fit = VarianceIgnoringFit { subspace, noise_variances };
        fit.warn_of_rows(data)?;
        Ok(fit)
    }
}

impl VarianceIgnoring {
    fn solve_from_starts(
        &self,
        covariance: MatRef<'_, f64>,
        unseen: &[(usize, usize)],
        points: &StartingPoints,
        context: &Context,
    ) -> Result<Vec<Solution>> {
        let from = |starts: std::ops::Range<usize>| -> Result<Vec<Solution>> {
            let solutions = context.map_if(covariance.nrows() > 64, starts, |start| {
                self.solve(covariance, unseen, points.get(start, context), context)
            });
            solutions.into_iter().collect()
        };
        if self.starts.0.is_some() || covariance.nrows() <= MANY_COLUMNS {
            return from(0..self.starts.0.unwrap_or(STARTS));
        }
        let mut solutions = from(0..AGREEING_STARTS)?;
        let (best, agreeing) = best_solutions(&solutions, self.tolerance * least_scale(covariance));
        if !best.stop.is_ok() || agreeing.len() < AGREEING_STARTS {
            solutions.extend(from(AGREEING_STARTS..STARTS)?);
        }
        Ok(solutions)
    }

    fn solve(
        &self,
        matrix: MatRef<'_, f64>,
        unseen: &[(usize, usize)],
        start: Mat<f64>,
        context: &Context,
    ) -> Result<Solution> {
        // The last steps take an unseen pair to stay as it is, and so fall short of the true ones.
        let tolerance = self.tolerance * if unseen.is_empty() { 1.0 } else { 0.1 };
        OffDiagonal::new(matrix, unseen).solve(start, tolerance, self.max_iterations, context)
    }

    /// One more start, from the fit of the correlations, if the columns' scales are far apart.
    /// The largest column then drowns the others in every ordinary start.
    fn by_way_of_correlations(
        &self,
        covariance: MatRef<'_, f64>,
        unseen: &[(usize, usize)],
        rank: usize,
        context: &Context,
    ) -> Result<Option<Solution>> {
        let d = covariance.nrows();
        let deviations: Vec<f64> = (0..d).map(|j| covariance[(j, j)].sqrt()).collect();
        let largest = deviations.iter().copied().fold(0.0, f64::max);
        if deviations
            .iter()
            .all(|&deviation| deviation == 0.0 || deviation * UNEQUAL_SCALES > largest)
        {
            return Ok(None);
        }
        let solve = |matrix: MatRef<'_, f64>, start| self.solve(matrix, unseen, start, context);
        let mut correlation = Mat::from_fn(d, d, |i, j| {
            covariance[(i, j)] / (deviations[i] * deviations[j]).max(f64::MIN_POSITIVE)
        });
        let start = StartingPoints::new(&mut correlation, rank, context)?.get(0, context);
        let scale_free = solve(correlation.as_ref(), start)?;
        solve(covariance, Mat::from_fn(d, rank, |j, a| scale_free.loadings[(j, a)] * deviations[j]))
            .map(Some)
    }

    fn columns_without_spread(&self, data: &Data<'_>) -> Vec<usize> {
        let none = |&j: &usize| match (data.is_covariance(), self.intercept) {
            (true, _) => data.values()[(j, j)] == 0.0,
            (false, true) => data.summaries()[j].is_constant(),
            (false, false) => data.summaries()[j].magnitude() == 0.0,
        };
        (0..data.columns()).filter(none).collect()
    }
}

fn largest_off_diagonal(matrix: MatRef<'_, f64>) -> f64 {
    let d = matrix.nrows();
    (1..d).map(|j| matrix.col(j).subrows(0, j).norm_max()).fold(0.0, f64::max)
}

/// The solution to keep, and all that are as good. Among those, a converged one is preferred.
fn best_solutions(solutions: &[Solution], tolerance: f64) -> (&Solution, Vec<&Solution>) {
    let least = solutions.iter().map(|solution| solution.objective).fold(f64::INFINITY, f64::min);
    let exact = (tolerance * solutions[0].loadings.nrows() as f64).powi(2);
    let agreeing: Vec<&Solution> = solutions
        .iter()
        .filter(|s| s.objective <= least * (1.0 + SAME_OBJECTIVE) + exact)
        .collect();
    let best = agreeing.iter().find(|solution| solution.stop.is_ok()).or(agreeing.first());
    (best.copied().unwrap_or(&solutions[0]), agreeing)
}

/// diag(S − LLᵀ), unconstrained, with a warning for each negative one.
fn noise_variances(
    loadings: MatRef<'_, f64>,
    deviations: &[f64],
    tolerance: f64,
    report: &mut Report,
) -> Vec<f64> {
    let variances: Vec<f64> = deviations.iter().map(|deviation| deviation * deviation).collect();
    let noise: Vec<f64> = loadings
        .row_iter()
        .zip(&variances)
        .map(|(row, variance)| variance - row.squared_norm_l2())
        .collect();
    report.record("variance_explained", loadings.squared_norm_l2() / variances.iter().sum::<f64>());
    for j in (0..noise.len())
        .filter(|&j| variances[j] > 0.0 && noise[j] < -4.0 * tolerance * variances[j])
    {
        let detail = format!(
            "the noise variance is negative, {} (a Heywood case); the rank may be wrong or the rows too few",
            significant(noise[j], 3)
        );
        report.warn(WarningKind::NegativeVariance, Place::columns([j]), detail);
    }
    noise
}
