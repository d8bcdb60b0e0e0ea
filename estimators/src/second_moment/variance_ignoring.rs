//! The variance-ignoring estimator, which is also MINRES factor analysis.
//!
//! Model: the columns are independent given a low-rank signal x, and E[yⱼ | x] = xⱼ. The noise then
//! changes only the diagonal of the covariance S. Objective: Σ over i ≠ j of (S − LLᵀ)²ᵢⱼ. It is
//! consistent wherever the off-diagonal identifies L, for which (d − k)² ≥ d + k is necessary.

use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};

use super::covariance::{Moments, moments};
use super::off_diagonal::{OffDiagonal, Solution};
use crate::compare::subspace_error;
use crate::interface::{
    Accepts, COUNT, Context, Data, Error, Fit, Method, POSITIVE, Place, Report, Result, Size, Stop,
    Stored, Table, TableRows, WarningKind, estimator, settings, stored_parts,
};
use crate::numerics::{krylov, linalg};
use crate::subspace::SubspaceFit;
use crate::words::significant;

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
        /// Starting points: the first from the eigenvectors, the others random.
        starts: usize = 5 => COUNT,
        /// Converged when no loading would move by more than this share of its column's standard deviation.
        tolerance: f64 = 1e-7 => POSITIVE,
        /// Iterations allowed to each start.
        max_iterations as IterationLimit: usize = 1000 => 1..,
    }
}

estimator!(VarianceIgnoring => VarianceIgnoringFit);

/// Objectives this close, relatively, are equally good.
const SAME_OBJECTIVE: f64 = 1e-7;

/// Equally good subspaces further apart than this are different answers.
const SAME_SUBSPACE: f64 = 1e-3;

/// Standard deviations this many times apart make the problem ill-conditioned.
const UNEQUAL_SCALES: f64 = 30.0;

impl Method for VarianceIgnoring {
    type Fit = VarianceIgnoringFit;

    const NAME: &'static str = "variance-ignoring";
    const SUMMARY: &'static str = "low-rank fit to the off-diagonal of the covariance (MINRES)";
    const ASSUMES: &'static str = "Columns that are independent and unbiased given the signal, with any variances; \
        consistent then, if the off-diagonal identifies the loadings.";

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

        let Moments { mut matrix, deviations } =
            moments(data, self.intercept, self.correlation, context)?;
        let unit = largest_off_diagonal(matrix.as_ref());
        if unit == 0.0 {
            return Err(Error::rank("no two columns covary, so there is no factor to find"));
        }
        matrix /= unit;
        let covariance = matrix.as_ref();

        let solutions = context.map_if(data.columns() > 64, 0..self.starts, |start| {
            let first = starting_point(covariance, rank, start, context)?;
            OffDiagonal::new(covariance).solve(first, self.tolerance, self.max_iterations, context)
        });
        let mut solutions = solutions.into_iter().collect::<Result<Vec<Solution>>>()?;
        if !best_solutions(&solutions, self.tolerance).0.stop.is_ok() {
            solutions.extend(self.by_way_of_correlations(covariance, rank, context)?);
        }
        let (best, agreeing) = best_solutions(&solutions, self.tolerance);

        let mut report = Report::new(best.objective * unit * unit, best.stop, best.iterations)
            .with_last_change(best.change, self.tolerance);
        (report.starts, report.starts_agreeing) = (solutions.len(), agreeing.len());
        warn_of_identification(&mut report, covariance, best, &agreeing);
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
        Ok(VarianceIgnoringFit { subspace: subspace.warning_of_unscored(data)?, noise_variances })
    }
}

impl VarianceIgnoring {
    /// One more start, from the fit of the correlations, if the columns' scales are far apart.
    /// The largest column then drowns the others in every ordinary start.
    fn by_way_of_correlations(
        &self,
        covariance: MatRef<'_, f64>,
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
        let solve = |matrix: MatRef<'_, f64>, start| {
            OffDiagonal::new(matrix).solve(start, self.tolerance, self.max_iterations, context)
        };
        let correlation = Mat::from_fn(d, d, |i, j| {
            covariance[(i, j)] / (deviations[i] * deviations[j]).max(f64::MIN_POSITIVE)
        });
        let scale_free =
            solve(correlation.as_ref(), starting_point(correlation.as_ref(), rank, 0, context)?)?;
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

/// Ledermann's bound: no more parameters than covariances.
fn require_identifiable(d: usize, rank: usize) -> Result<()> {
    let identifiable = |k: usize| k < d && (d - k).pow(2) >= d + k;
    if identifiable(rank) {
        return Ok(());
    }
    let largest = match (1..d).rfind(|&k| identifiable(k)) {
        Some(k) => format!("the largest rank is {k}"),
        None => "at least 3 are needed".to_owned(),
    };
    let (parameters, covariances) =
        ((d * rank).saturating_sub(rank * (rank - 1) / 2), d * d.saturating_sub(1) / 2);
    Err(Error::rank(format!(
        "rank {rank} cannot be identified: it has {parameters} parameters for {covariances} covariances; with {d} varying columns {largest}"
    )))
}

fn largest_off_diagonal(matrix: MatRef<'_, f64>) -> f64 {
    let d = matrix.nrows();
    (1..d).map(|j| matrix.col(j).subrows(0, j).norm_max()).fold(0.0, f64::max)
}

/// Start 0 is the eigenvectors of S with guessed common variances on its diagonal; the rest are random.
fn starting_point(
    covariance: MatRef<'_, f64>,
    rank: usize,
    start: usize,
    context: &Context,
) -> Result<Mat<f64>> {
    let d = covariance.nrows();
    let inverse_deviations: Vec<f64> = (0..d)
        .map(|j| covariance[(j, j)])
        .map(|v| if v > 0.0 { 1.0 / v.sqrt() } else { 0.0 })
        .collect();
    // The strongest correlation times the variance, but no more than the largest covariance, which is 1.
    let common_variance = |j: usize| {
        let others =
            covariance.col(j).iter().zip(&inverse_deviations).enumerate().filter(|(i, _)| *i != j);
        let strongest = others.map(|(_, (s, inverse))| s.abs() * inverse).fold(0.0, f64::max);
        (strongest * covariance[(j, j)].sqrt()).min(1.0)
    };
    let common: Vec<f64> = (0..d).map(common_variance).collect();
    if start > 0 {
        let draws = linalg::random_normal(d, rank, &mut context.rng(start as u64));
        return Ok(Mat::from_fn(d, rank, |j, a| draws[(j, a)] * (common[j] / rank as f64).sqrt()));
    }
    let reduced = Mat::from_fn(d, d, |i, j| if i == j { common[j] } else { covariance[(i, j)] });
    let eigen = krylov::leading_of(reduced.as_ref(), rank, context)?;
    // A zero column would stay zero for ever.
    let lengths: Vec<f64> =
        eigen.values[..rank].iter().map(|value| value.max(1e-3 * eigen.values[0]).sqrt()).collect();
    Ok(linalg::scale_columns(eigen.vectors.subcols(0, rank), &lengths))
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

fn warn_of_identification(
    report: &mut Report,
    covariance: MatRef<'_, f64>,
    best: &Solution,
    agreeing: &[&Solution],
) {
    let differs = |other: &&Solution| {
        let error = subspace_error(best.loadings.as_ref(), other.loadings.as_ref());
        other.stop.is_ok() && error.is_ok_and(|error| error > SAME_SUBSPACE)
    };
    if best.stop == Stop::Diverging {
        let columns = OffDiagonal::new(covariance).runaway_columns(best.loadings.as_ref());
        let detail = "the loadings grow without bound, and no start found a minimum; try another rank, standardising, or dropping the column";
        report.warn(WarningKind::NoFiniteOptimum, Place::columns(columns), detail);
    } else if best.singular {
        let detail = "the loadings are not identified: they can move without changing any covariance; try a lower rank";
        report.warn(WarningKind::NotIdentified, Place::Whole, detail);
    } else if agreeing.iter().any(differs) {
        let detail = "the loadings are not identified: starts that fit equally well span different subspaces";
        report.warn(WarningKind::NotIdentified, Place::Whole, detail);
    }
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

/// A fitted [`VarianceIgnoring`]. Scores are least-squares coefficients of a row's observed cells on the loadings.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct VarianceIgnoringFit {
    subspace: SubspaceFit,
    noise_variances: Vec<f64>,
}

impl VarianceIgnoringFit {
    /// The d entries of diag(S − LLᵀ). They are not constrained, and a negative one comes with a warning.
    pub fn noise_variances(&self) -> &[f64] {
        &self.noise_variances
    }

    /// The d column means, or zeros without an intercept.
    pub fn intercepts(&self) -> &[f64] {
        self.subspace.intercepts()
    }
}

impl Fit for VarianceIgnoringFit {
    stored_parts!(subspace; basis, loadings);

    fn transform(&self, rows: &Data<'_>) -> Result<Mat<f64>> {
        self.subspace.transform(rows)
    }

    fn reconstruct(&self, rows: &Data<'_>) -> Result<Mat<f64>> {
        self.subspace.reconstruct(rows)
    }

    fn tables(&self, _data: &Data<'_>) -> Result<Vec<Table>> {
        Ok(vec![
            Table::new(
                "noise_variances",
                TableRows::Variables,
                &[("noise_variance", self.noise_variances())],
            ),
            Table::intercepts(self.intercepts()),
        ])
    }

    fn unique_variances(&self, _data: &Data<'_>) -> Result<Option<Vec<f64>>> {
        Ok(Some(self.noise_variances.clone()))
    }
}

impl Stored for VarianceIgnoringFit {
    fn is_whole(&self) -> bool {
        self.subspace.is_whole() && self.noise_variances.len() == self.intercepts().len()
    }
}
