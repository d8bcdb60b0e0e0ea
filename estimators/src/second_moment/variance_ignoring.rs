//! The variance-ignoring estimator, which is also MINRES factor analysis.
//!
//! Model: the columns are independent given a low-rank signal x, and E[yⱼ | x] = xⱼ. The noise then
//! changes only the diagonal of the covariance S. Objective: Σ over i ≠ j of (S − LLᵀ)²ᵢⱼ. It is
//! consistent wherever the off-diagonal identifies L, for which (d − k)² ≥ d + k is necessary.
//!
//! By default S is the correlation matrix, so that the columns' units do not matter, and no column's
//! communality may exceed its variance. Neither changes the limit where the model holds.

use faer::{Mat, MatRef};

use super::bounded::{self, Bounded};
use super::covariance::{Gaps, MomentOptions, Moments};
use super::identification::{
    require_connected, require_identifiable, smallest_variance, warn_of_identification,
    warn_of_scales,
};
use super::influence::{Diagonal, MatrixKind};
use super::off_diagonal::{OffDiagonal, Solution};
use super::ordinal::OrdinalScale;
use super::polychoric::Item;
use super::starting_points::StartingPoints;
use super::variance_ignoring_fit::{FactorScores, Factors, FitSettings, VarianceIgnoringFit};
use super::wide::{self, WideTable};
use crate::core::{
    Accepts, Auto, COUNT, Context, Data, Error, Estimator, Fit, Guess, Offers, POSITIVE, Place,
    Report, Result, Settings, Size, Stored, WarningKind, declared_settings, memory, settings,
    typed_fit,
};
use crate::numerics::multistart::{BestRun, LowestObjective, Multistart, TieBreak};
use crate::papers;
use crate::words::counted;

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
        /// Whether to centre the columns. If false, second moments about zero are used, with the
        /// number of rows as their divisor.
        intercept as Intercept: bool = true,
        /// Whether to fit the correlation matrix, and then scale the loadings back to the columns'
        /// units. If false, the covariance matrix is fitted, and the result depends on those units.
        correlation as Correlation: bool = true,
        /// Whether to constrain the noise variances (the uniquenesses) to be at least 0.
        bounded: bool = true,
        /// How the scores are computed. `regression` gives less weight to noisier columns, and
        /// shrinks the scores towards zero. `least-squares` regresses each row on the loadings by
        /// ordinary least squares.
        scores: FactorScores = FactorScores::Regression,
        /// How the covariance is estimated when cells are missing. `em` uses Gaussian maximum
        /// likelihood by the EM algorithm, but changes to `pairwise` if that would be too slow.
        /// `pairwise` uses, for each pair of columns, the rows in which both are observed.
        /// `em-always` uses the EM algorithm however long it takes.
        gaps: Gaps = Gaps::Em,
        /// Whether to fit the polychoric correlations, which suit ordinal or binary items. The
        /// loadings then refer to the standard normal responses that underlie the items.
        polychoric: bool = false,
        /// The number of starting points, of which the best fit is kept. The first comes from the
        /// leading eigenvectors, and the others are random. `auto` is 5, or fewer if there are so
        /// many columns that local minima are rare.
        starts: Auto<usize> = Auto(None) => COUNT,
        /// The fit has converged when no loading would change by more than this fraction of its
        /// column's standard deviation.
        tolerance: f64 = 1e-7 => POSITIVE,
        /// The maximum number of iterations from each starting point.
        max_iterations as IterationLimit: usize = 1000 => 1..,
    }
}

typed_fit!(VarianceIgnoring => VarianceIgnoringFit);

/// The number of starts under `starts=auto`.
const STARTS: usize = 5;

/// Up to this many columns a start is so quick that threads cost more than they save.
const MAX_SEQUENTIAL_COLUMNS: usize = 64;

/// Beyond this many columns a start is costly and local minima are rare, so [`AGREEING_STARTS`]
/// starts that agree are enough.
const MANY_COLUMNS: usize = 100;
const AGREEING_STARTS: usize = 3;

/// Objectives this close, relatively, are equally good.
const SAME_OBJECTIVE: f64 = 1e-7;

/// Standard deviations this many times apart make the problem ill-conditioned.
const UNEQUAL_SCALES: f64 = 30.0;

/// A bounded fit first seeks a minimum without the bounds, which is quicker, for at most this many
/// iterations.
const UNBOUNDED_ITERATIONS: usize = 160;

impl Estimator for VarianceIgnoring {
    declared_settings!();

    fn name(&self) -> &str {
        "variance-ignoring"
    }

    fn summary(&self) -> &str {
        "least-squares factor analysis of the correlations or covariances (MINRES)"
    }

    fn assumes(&self) -> &str {
        "It assumes that, given the signal, the noise has mean zero and is independent between \
            columns. The noise variances may differ. The estimator is then consistent if the \
            off-diagonal covariances identify the loadings."
    }

    fn citation(&self) -> &str {
        papers::DEPENDENT_REDUCTION
    }

    /// The settings that older saved models lack, with the values that reproduce their behaviour.
    fn added_settings(&self) -> Settings {
        Settings::default()
            .with("bounded", "false")
            .with("scores", "least-squares")
            .with("gaps", "pairwise")
            .with("polychoric", "false")
    }

    fn accepts(&self) -> Accepts {
        let accepts =
            Accepts::default().with_missing().with_any_units(self.correlation || self.polychoric);
        if self.polychoric { accepts } else { accepts.with_covariance() }
    }

    fn offers(&self) -> Offers {
        Offers::DECODE_AND_LIKELIHOOD
    }

    fn guesses(&self, data: &Data<'_>) -> Vec<Guess> {
        if self.polychoric { Vec::new() } else { self.gaps.guesses(data) }
    }

    fn memory(&self, size: Size) -> f64 {
        let extra = if self.uses_wide_solver(size) {
            // It holds two copies of the table, and twelve d × k blocks for its search space.
            8.0 * size.columns as f64 * (2 * size.rows + 12 * size.rank) as f64
        } else {
            Moments::memory(size)
        };
        size.baseline_memory(self.accepts()) + extra
    }

    fn estimate(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<Box<dyn Fit>> {
        let constant = zero_variance_columns(data, self.intercept || self.polychoric);
        require_identifiable(data.columns() - constant.len(), rank)?;

        let items: Vec<Item> = if self.polychoric {
            (0..data.columns()).map(|j| Item::from_column(data, j)).collect()
        } else {
            Vec::new()
        };
        let (factors, mut report) = match self.fit_wide_table(data, rank, context)? {
            Some(found) => found,
            None => self.fit_matrix(self.moments(data, &items, context)?, rank, context)?,
        };
        report.guesses = self.guesses(data);
        warn_of_constants(&mut report, constant);
        let scales = items.iter().enumerate().map(|(j, item)| OrdinalScale::new(item, data, j));
        let settings = FitSettings {
            is_standardized: self.correlation || self.polychoric,
            bounded: self.bounded,
            scores: self.scores,
            tolerance: self.tolerance,
            matrix: self.matrix_kind(),
            diagonal: Some(Diagonal::Ignored),
        };
        Ok(Box::new(VarianceIgnoringFit::new(&settings, factors, scales.collect(), report, data)?))
    }

    fn load(&self, saved: &str) -> Result<Box<dyn Fit>> {
        VarianceIgnoringFit::load(saved)
    }
}

impl VarianceIgnoring {
    /// The matrix that is fitted. Under `polychoric`, the `items` are the columns of `data` as categories.
    fn moments(&self, data: &Data<'_>, items: &[Item], context: &Context) -> Result<Moments> {
        match self.matrix_kind() {
            MatrixKind::Polychoric => Moments::polychoric(items, context),
            MatrixKind::Moments(options) => Moments::new(data, options, context),
        }
    }

    fn matrix_kind(&self) -> MatrixKind {
        let Self { intercept, correlation, gaps, .. } = *self;
        if self.polychoric {
            MatrixKind::Polychoric
        } else {
            MatrixKind::Moments(MomentOptions { intercept, correlation, gaps })
        }
    }

    /// Fits a table with far more columns than rows without forming its covariance.
    ///
    /// Returns `None` if the covariance must be formed after all: that solver does not apply, it
    /// gave up, or its solution has a negative noise variance although the fit is `bounded`. In the
    /// last two cases it fails if the covariance would not fit in memory.
    fn fit_wide_table(
        &self,
        data: &Data<'_>,
        rank: usize,
        context: &Context,
    ) -> Result<Option<(Factors, Report)>> {
        let size = Size::new(data, rank, context.threads());
        if !self.uses_wide_solver(size) {
            return Ok(None);
        }
        let table = WideTable::new(data, self.intercept, self.correlation);
        let is_allowed = |solution: &Solution| {
            !self.bounded
                || bounded::is_feasible(solution.loadings.as_ref(), &table.radii, self.tolerance)
        };
        let solution = table.solve(rank, self.tolerance, self.max_iterations, context)?;
        let Some(solution) = solution.filter(is_allowed) else {
            let what = || format!("the covariance of {} columns", size.columns);
            return memory::require(Moments::memory(size), what).map(|()| None);
        };
        let report = Report::new(solution.objective, solution.stop, solution.iterations)
            .with_last_change(solution.change, self.tolerance);
        let factors = Factors {
            loadings: solution.loadings,
            on_bound: solution.on_bound,
            means: data.centre(self.intercept),
            deviations: table.deviations,
        };
        Ok(Some((factors, report)))
    }

    /// Whether the solver that never forms the covariance is tried. It needs a complete table with
    /// far more columns than rows, no `polychoric`, and `starts` either automatic or 1.
    fn uses_wide_solver(&self, size: Size) -> bool {
        wide::is_suitable(size) && !self.polychoric && self.starts.0.unwrap_or(1) == 1
    }

    /// Fits the off-diagonal of the matrix in `moments`, after scaling its largest covariance to 1.
    fn fit_matrix(
        &self,
        mut moments: Moments,
        rank: usize,
        context: &Context,
    ) -> Result<(Factors, Report)> {
        let Moments { matrix, undefined_pairs, .. } = &mut moments;
        require_connected(matrix.nrows(), undefined_pairs, rank)?;
        let unit = scale_off_diagonal(matrix)?;
        let points = StartingPoints::new(matrix, rank, context)?;
        let covariance = moments.matrix.as_ref();
        let undefined_pairs = &moments.undefined_pairs;

        let search = self.run_starts(covariance, undefined_pairs, &points, rank, context)?;
        let best = &search.run;

        let mut report = Report::new(best.objective * unit * unit, best.stop, best.iterations)
            .with_last_change(best.change, self.tolerance);
        search.record_starts(&mut report);
        warn_of_identification(&mut report, covariance, best, &search.other_agreeing_runs)?;
        warn_of_scales(&mut report, covariance);
        warn_of_moments(&mut report, &moments);
        let factors = Factors {
            loadings: &best.loadings * unit.sqrt(),
            on_bound: best.on_bound.clone(),
            means: moments.means,
            deviations: moments.deviations,
        };
        Ok((factors, report))
    }

    /// Solves from each start, and keeps the earliest converged solution among those that tie for
    /// the lowest objective.
    ///
    /// Unless `starts` is set there are [`STARTS`] starts, or only [`AGREEING_STARTS`] if those
    /// agree on a converged minimum and there are over [`MANY_COLUMNS`] columns.
    /// [`Self::solve_from_correlation_fit`] may add one more.
    fn run_starts(
        &self,
        covariance: MatRef<'_, f64>,
        undefined_pairs: &[(usize, usize)],
        points: &StartingPoints,
        rank: usize,
        context: &Context,
    ) -> Result<BestRun<Solution>> {
        let d = covariance.nrows();
        // Where the model fits exactly, the tolerance leaves an objective of about this size.
        let exact_fit = (self.tolerance * smallest_variance(covariance) * d as f64).powi(2);
        let mut search = Multistart::new(LowestObjective {
            margin: |lowest: &Solution| SAME_OBJECTIVE * lowest.objective + exact_fit,
            tie_break: TieBreak::EarliestConverged { margin_fraction: 1.0 },
        });
        let solve_from = |starts: std::ops::Range<usize>| {
            context.map_if(d > MAX_SEQUENTIAL_COLUMNS, starts, |start| {
                self.solve(covariance, undefined_pairs, points.get(start, context), context)
            })
        };
        if self.starts.0.is_some() || d <= MANY_COLUMNS {
            search.extend(solve_from(0..self.starts.0.unwrap_or(STARTS)))?;
        } else {
            search.extend(solve_from(0..AGREEING_STARTS))?;
            let has_converged = search.best().is_some_and(|best| best.stop.is_ok());
            if !has_converged || search.starts_agreeing() < AGREEING_STARTS {
                search.extend(solve_from(AGREEING_STARTS..STARTS))?;
            }
        }
        search.extend(
            self.solve_from_correlation_fit(covariance, undefined_pairs, rank, context).transpose(),
        )?;
        search.finish()
    }

    /// Minimises from the loadings `start`: first without the bounds, and then within them if the
    /// fit is `bounded`.
    fn solve(
        &self,
        matrix: MatRef<'_, f64>,
        undefined_pairs: &[(usize, usize)],
        start: Mat<f64>,
        context: &Context,
    ) -> Result<Solution> {
        // Gauss-Newton treats an excluded pair as fitted exactly, so its steps understate the distance to the minimum.
        let tolerance = self.tolerance * if undefined_pairs.is_empty() { 1.0 } else { 0.1 };
        let problem = OffDiagonal::new(matrix, undefined_pairs);
        if !self.bounded {
            return problem.solve(start, tolerance, self.max_iterations, context);
        }
        let iterations = self.max_iterations.min(UNBOUNDED_ITERATIONS);
        let unbounded = problem.solve(start, tolerance, iterations, context)?;
        Bounded::new(&problem).solve(unbounded, tolerance, self.max_iterations, context)
    }

    /// Fits the correlations, rescales those loadings by the standard deviations, and solves for
    /// the `covariance` from that start. The largest column would dominate every ordinary start.
    ///
    /// Returns `None` unless the positive standard deviations differ by a factor of at least
    /// [`UNEQUAL_SCALES`].
    fn solve_from_correlation_fit(
        &self,
        covariance: MatRef<'_, f64>,
        undefined_pairs: &[(usize, usize)],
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
        let solve =
            |matrix: MatRef<'_, f64>, start| self.solve(matrix, undefined_pairs, start, context);
        let mut correlation = Mat::from_fn(d, d, |i, j| {
            covariance[(i, j)] / (deviations[i] * deviations[j]).max(f64::MIN_POSITIVE)
        });
        let start = StartingPoints::new(&mut correlation, rank, context)?.get(0, context);
        let scale_free = solve(correlation.as_ref(), start)?;
        solve(covariance, Mat::from_fn(d, rank, |j, a| scale_free.loadings[(j, a)] * deviations[j]))
            .map(Some)
    }
}

/// The columns whose entry on the diagonal of the fitted matrix is 0.
pub(super) fn zero_variance_columns(data: &Data<'_>, is_centred: bool) -> Vec<usize> {
    let has_zero_variance = |&j: &usize| match (data.is_covariance(), is_centred) {
        (true, _) => data.values()[(j, j)] == 0.0,
        (false, true) => data.summaries()[j].is_constant(),
        (false, false) => data.summaries()[j].magnitude() == 0.0,
    };
    (0..data.columns()).filter(has_zero_variance).collect()
}

/// Warns of the `constant` columns, if there are any.
pub(super) fn warn_of_constants(report: &mut Report, constant: Vec<usize>) {
    if !constant.is_empty() {
        report.warn(
            WarningKind::ConstantColumns,
            Place::columns(constant),
            "the values never vary",
        );
    }
}

/// Warns if the EM algorithm behind the `moments` did not converge, and of pairs that have no covariance.
pub(super) fn warn_of_moments(report: &mut Report, moments: &Moments) {
    moments.record_convergence(report);
    if !moments.undefined_pairs.is_empty() {
        let pairs = counted(moments.undefined_pairs.len(), "pair");
        let detail = format!(
            "{pairs} of these share too few rows to give a covariance, so the fit is to the other pairs"
        );
        report.warn(WarningKind::Input, moments.place_of_undefined_pairs(), detail);
    }
}

/// Divides `matrix` by its largest entry off the diagonal, and returns that. Refuses a diagonal matrix.
pub(super) fn scale_off_diagonal(matrix: &mut Mat<f64>) -> Result<f64> {
    let unit = largest_off_diagonal(Mat::as_ref(matrix));
    if unit == 0.0 {
        return Err(Error::rank("no two columns covary, so there is no factor to find"));
    }
    *matrix /= unit;
    Ok(unit)
}

/// The largest absolute entry off the diagonal of a symmetric `matrix`.
fn largest_off_diagonal(matrix: MatRef<'_, f64>) -> f64 {
    let d = matrix.nrows();
    (1..d).map(|j| matrix.col(j).subrows(0, j).norm_max()).fold(0.0, f64::max)
}
