//! Low-rank approximation in the L1 norm: joint maximum likelihood under Laplace noise.
//!
//! Objective: Σ Wᵢⱼ |Yᵢⱼ − Xᵢⱼ|. It resists outlying cells, but it is not consistent even when the
//! noise is Laplace: the L1 distance to a subspace depends on how the subspace lies to the axes.
//!
//! Alternating L1 regressions stall at kinks that are not minima. So |r| is smoothed to √(r² + ε²) − ε, the
//! objective with U profiled out is minimised, and ε is reduced until the subspace stops responding.

use super::absolute_loss::SmoothedAbsolute;
use super::dense::{
    Curvature, Factors, FinishedFit, Optimum, Problem, RowAccuracy, SCREENING, SolverUnits,
    SquaredError, StartSearch, TilingOptions, descend, spectral_starts, tiles_to_fit,
};
use super::factorisation::ABSOLUTE_ERROR_DEGREE;
use super::fit::{LowRankFit, NoiseModel};
use super::memory::fit_memory;
use super::regularisation::{LossKind, RegularisationSettings};
use super::shared::{ColumnParameters, Run, StartPlan, StoppingRule, Termination};
use crate::core::{
    Accepts, Auto, COUNT, Context, Data, Estimator, Fit, Observation, Offers, POSITIVE, Result,
    Ridge, Settings, Size, Stop, Stored, declared_settings, settings, typed_fit,
};
use crate::papers;

settings! {
    /// Low-rank approximation with the least absolute error.
    ///
    /// ```
    /// # use latentkit_estimators::{Context, Data, Fit, Laplace, faer::Mat};
    /// let mut y = Mat::from_fn(12, 6, |i, j| (i + 1) as f64 * (j + 5) as f64);
    /// y[(0, 0)] += 30.0;
    /// let data = Data::new(y.as_ref())?;
    /// let fit = Laplace::default().intercept(false).fit(&data, 1)?;
    /// assert!((fit.reconstruct(&data, &Context::default())?.into_matrix()[(0, 0)] - 5.0).abs() < 1e-4);
    /// # Ok::<(), latentkit_estimators::Error>(())
    /// ```
    pub struct Laplace {
        /// Whether to fit an intercept for each column.
        intercept as Intercept: bool = true,
        /// The weight of the penalty (ridge/2)(‖U‖² + ‖V‖²) on the scores U and the loadings V. A
        /// number is used as it is, and 0 means no penalty. `fading` chooses a weight from the
        /// estimated size of the noise, and its effect vanishes as rows are added. It adds no
        /// penalty if no cell is missing, or if the table is large and consists mostly of zeros.
        /// `auto` chooses a weight that grows as the square root of the number of rows. `held-out`
        /// chooses the weight that best predicts held-out cells.
        ridge as Ridge: Ridge = Ridge::Fading => 0.0..,
        /// Whether the fitted values are posterior means and the scores are shrunk towards 0.
        /// `auto` is true if cells are missing and `ridge=fading`, unless the table is large and
        /// consists mostly of zeros.
        posterior: Auto<bool> = Auto(None),
        /// The number of starting points, of which the best fit is kept. The first comes from a
        /// singular value decomposition of the winsorised data, and the others are random. `auto`
        /// normally tries up to 4, and may abandon those that lead to the same fit as the first.
        /// With `ridge=fading`, it tries more if only one reaches the best fit.
        starts: Auto<usize> = Auto(None) => COUNT,
        /// The absolute error is minimised through a sequence of smooth approximations to it. The
        /// fit has converged when the next approximation improves the objective by less than this
        /// fraction.
        tolerance: f64 = 1e-7 => POSITIVE,
        /// The maximum number of iterations from each starting point, summed over all the smooth
        /// approximations of the absolute error.
        max_iterations as IterationLimit: usize = 2000 => 1..,
    }
}

typed_fit!(Laplace => LowRankFit);

const DEFAULT_STARTS: usize = 4;

/// The objective has many shallow kinks, so starts whose objectives differ by less than this fraction are in
/// the same basin.
const SAME_BASIN: f64 = 1e-4;

impl Estimator for Laplace {
    declared_settings!();

    fn name(&self) -> &str {
        "laplace"
    }

    fn summary(&self) -> &str {
        "least absolute error, which resists outlying cells"
    }

    fn assumes(&self) -> &str {
        "It assumes additive Laplace noise. It is not consistent even under that \
            assumption: with few columns or a weak signal the estimated subspace is biased \
            towards the coordinate axes."
    }

    fn citation(&self) -> &str {
        papers::DEPENDENT_REDUCTION
    }

    fn added_settings(&self) -> Settings {
        Settings::default().with("posterior", "false")
    }

    fn accepts(&self) -> Accepts {
        Accepts::default().with_missing().with_weights()
    }

    fn offers(&self) -> Offers {
        Offers::DECODE
    }

    fn joint_likelihood(&self) -> Option<Observation> {
        Some(Observation::Laplace(1.0))
    }

    fn memory(&self, size: Size) -> f64 {
        size.baseline_memory(self.accepts())
            + fit_memory(size, self.starts.0.unwrap_or(DEFAULT_STARTS))
    }

    fn estimate(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<Box<dyn Fit>> {
        Ok(Box::new(self.run(data, rank, context)?))
    }

    fn load(&self, saved: &str) -> Result<Box<dyn Fit>> {
        LowRankFit::load(saved)
    }
}

impl Laplace {
    /// Fits the model by least absolute deviations to input that has already been checked.
    ///
    /// It chooses the ridge, standardises the data by quantiles, and minimises a smoothed absolute
    /// error from spectral starts on winsorised cells. The start with the lowest objective is kept.
    /// The fit stores the posterior or the shrinkage that the settings call for.
    /// The report warns of extrapolation and gross outliers, and records the mean absolute error.
    fn run(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<LowRankFit> {
        let Self { intercept, tolerance, .. } = *self;
        let settings =
            RegularisationSettings::new(LossKind::Absolute, intercept, self.ridge, self.posterior);
        let regularisation = settings.resolve(data, rank, context)?;
        let chosen = regularisation.choose_ridge(data, rank, context, |training, ridge| {
            self.clone().ridge(ridge).starts(1).run(training, rank, context)
        })?;
        let ridge = chosen.ridge;
        let mut tiles = tiles_to_fit(data, TilingOptions::new(rank, ridge), intercept, context)?;
        let (units, spreads) = SolverUnits::standardise_by_quantiles(
            &mut tiles,
            intercept,
            ABSOLUTE_ERROR_DEGREE,
            context,
        );
        let problem = units.problem(&tiles, rank, intercept, ridge, context);

        let starts =
            spectral_starts(&problem, false, |tile, j| spreads.winsorise(tile.values[j], j))?;
        let stopping = StoppingRule { tolerance, max_iterations: self.max_iterations };
        let absolute_error = &SmoothedAbsolute::NEARLY_EXACT;
        let plan = regularisation.allow_extension(StartPlan::new(self.starts, DEFAULT_STARTS));
        let run = |problem: &Problem<'_>, columns: ColumnParameters| {
            let mut factors = problem.with_zero_scores(columns);
            let mut termination = descend_by_continuation(problem, &mut factors, stopping)?;
            if plan.count > 1 {
                // Starts stop at different degrees of smoothing, and must be compared at none.
                let scored = problem.score(absolute_error, &factors.columns);
                termination.objective = problem.total_objective(&scored, &factors.columns);
            }
            Ok(Run::new(factors.columns, termination))
        };
        let search = StartSearch {
            start: &|_, index| Ok(starts.get(index, context)),
            run: &run,
            screen: &|sample, columns, first| {
                let residual = clamp_residual(first.termination.objective / tiles.weight);
                screen_start(sample, columns, residual)
            },
            margin: &|objective| SAME_BASIN * (objective + tolerance * tiles.weight),
            is_smooth: false,
        };
        let best = search.best(&problem, plan)?;

        let optimum = Optimum { problem, best: &best, units: &units, ridge, tolerance };
        let FinishedFit { mut model, scored, loss } = optimum.finish(absolute_error)?;
        optimum.check_extrapolation(&scored, &spreads, &mut model.report);
        regularisation.apply(&mut model, data)?;
        chosen.warn_of_unconverged(&mut model.report);
        spreads.warn_of_gross_outliers(data, &units, &mut model.report);
        model.report.record("mean_absolute_error", loss / (tiles.weight * tiles.weight_unit));
        Ok(LowRankFit::new(NoiseModel::Laplace, model).with_ridge_path(chosen.path))
    }
}

/// Each stage of the continuation multiplies the smoothing width by this.
const WIDTH_REDUCTION: f64 = 0.1;

/// Smoothing wider than this fraction of the mean residual still biases the subspace.
const FINE_WIDTH: f64 = 0.02;

/// The tolerance of a stage whose smoothing is as wide as the residuals.
const COARSE_TOLERANCE: f64 = 1e-4;

/// The rows are solved to this fraction of the columns' tolerance, so that their error is negligible.
const ROW_TOLERANCE_FRACTION: f64 = 1e-2;

/// Clamps a mean `residual` between the smallest smoothing width and the data's robust scale, which
/// is 1. Outliers can make it far larger.
fn clamp_residual(residual: f64) -> f64 {
    residual.clamp(SmoothedAbsolute::NEARLY_EXACT.width, 1.0)
}

/// Runs one start from `columns` on the subsample of rows `sample`, to test cheaply whether the starts
/// agree.
///
/// The smoothing width ε falls by stages to a tenth of the typical `residual`. That last ε is the same
/// for every start, so that their objectives can be compared.
fn screen_start(sample: &Problem<'_>, columns: ColumnParameters, residual: f64) -> Result<Run> {
    let mut factors = sample.with_zero_scores(columns);
    sample.pass(&SquaredError, &mut factors, RowAccuracy::OneStep, Curvature::None);
    let mut stage = |residual: f64, stopping: StoppingRule| {
        let loss = SmoothedAbsolute { width: WIDTH_REDUCTION * residual, residual };
        let accuracy = RowAccuracy::Tolerance(ROW_TOLERANCE_FRACTION * stopping.tolerance);
        descend(sample, &loss, accuracy, &mut factors, stopping)
    };
    let mut scale = 1.0;
    while WIDTH_REDUCTION * scale > residual {
        stage(scale, StoppingRule { tolerance: COARSE_TOLERANCE, ..SCREENING })?;
        scale *= WIDTH_REDUCTION;
    }
    let termination = stage(residual, SCREENING)?;
    Ok(Run::new(factors.columns, termination))
}

/// Minimises the smoothed loss by continuation: each stage multiplies the width ε by [`WIDTH_REDUCTION`]
/// and starts from the last stage's solution.
///
/// It ends when ε is at most [`FINE_WIDTH`] times the mean residual and a stage's relative decrease is
/// within the tolerance, when ε reaches its minimum, or at the limit on the total number of iterations.
fn descend_by_continuation(
    problem: &Problem<'_>,
    factors: &mut Factors,
    stopping: StoppingRule,
) -> Result<Termination> {
    let tiles = problem.tiles;
    let squares =
        problem.pass(&SquaredError, factors, RowAccuracy::OneStep, Curvature::None).objective;
    let mut residual = clamp_residual((squares / tiles.weight).sqrt());
    let mut width = residual;
    let mut iterations = 0;
    loop {
        width *= WIDTH_REDUCTION;
        let loss = SmoothedAbsolute { width, residual };
        let is_fine = width <= FINE_WIDTH * residual;
        // There is no use in solving a smoothed problem far more closely than it resembles the real one.
        let tolerance = stopping.tolerance.max(COARSE_TOLERANCE * (width / residual).powi(2));
        let accuracy =
            RowAccuracy::Tolerance(ROW_TOLERANCE_FRACTION * tolerance * width / residual);

        let stage =
            StoppingRule { tolerance, max_iterations: stopping.max_iterations - iterations };
        let termination = descend(problem, &loss, accuracy, factors, stage)?;
        iterations += termination.iterations;
        let change = termination.decrease / problem.magnitude(&loss, termination.objective);
        let is_settled = (is_fine && change <= stopping.tolerance)
            || width <= SmoothedAbsolute::NEARLY_EXACT.width;
        if is_settled || termination.stop == Stop::IterationLimit {
            let change = change.max(termination.change);
            return Ok(Termination { iterations, change, ..termination });
        }
        residual = clamp_residual(termination.objective / tiles.weight).max(width);
    }
}
