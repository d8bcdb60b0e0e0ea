//! Low-rank approximation in the L1 norm: joint maximum likelihood under Laplace noise.
//!
//! Objective: Σ Wᵢⱼ |Yᵢⱼ − Xᵢⱼ|. It resists outlying cells, but it is not consistent even when the
//! noise is Laplace: the L1 distance to a subspace depends on how the subspace lies to the axes.
//!
//! Alternating L1 regressions stall at corners that are not minima. So |r| is smoothed to
//! √(r² + ε²) − ε, the profile over U is descended, and ε is cut until the subspace stops responding.

use super::absolute_loss::SmoothedAbsolute;
use super::dense::{
    Curvature, Effort, Optimum, Problem, SCREENING, SolverUnits, SquaredError, StartSearch, State,
    Tiling, descend, solver_memory, spectral_starts, tiles_to_fit,
};
use super::fit::{CellLaw, LowRankFit};
use super::posterior::posterior_memory;
use super::regularisation::{LossKind, Request};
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
        /// Fit an intercept for each column.
        intercept as Intercept: bool = true,
        /// Adds (ridge/2)(‖U‖² + ‖V‖²) to the objective: a number, `fading` (by the size of the noise if cells are missing, and otherwise 0), `auto` (grows as √n) or `held-out` (chosen on held-out cells).
        ridge as Ridge: Ridge [f64] = Ridge::Fading => 0.0..,
        /// Give posterior means as the fitted values, and shrink the scores likewise. `auto` does so where `ridge=fading` meets missing cells.
        posterior: Auto<bool> [bool] = Auto(None),
        /// Starting points: the first from a singular value decomposition of the clipped data, the rest random. `auto` is 4, cut short where they agree.
        starts: Auto<usize> [usize] = Auto(None) => COUNT,
        /// Converged when a sharper loss lets the columns gain less than this share of the objective.
        tolerance: f64 = 1e-7 => POSITIVE,
        /// The most iterations of each start, over all degrees of smoothing.
        max_iterations as IterationLimit: usize = 2000 => 1..,
    }
}

typed_fit!(Laplace => LowRankFit);

const STARTS: usize = 4;

/// The objective has many shallow corners, so starts this close, relatively, are in the same valley.
const SAME_VALLEY: f64 = 1e-4;

impl Estimator for Laplace {
    declared_settings!();

    fn name(&self) -> &str {
        "laplace"
    }

    fn summary(&self) -> &str {
        "least absolute error, which resists outlying cells"
    }

    fn assumes(&self) -> &str {
        "Additive Laplace noise. Not consistent even then: with few columns or a weak signal the subspace leans towards the coordinate axes."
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
            + solver_memory(size, self.starts.0.unwrap_or(STARTS))
            + posterior_memory(size)
    }

    fn estimate(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<Box<dyn Fit>> {
        Ok(Box::new(self.run(data, rank, context)?))
    }

    fn load(&self, saved: &str) -> Result<Box<dyn Fit>> {
        LowRankFit::load(saved)
    }
}

impl Laplace {
    /// Fits input that has already been checked.
    fn run(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<LowRankFit> {
        let Self { intercept, tolerance, .. } = *self;
        let request = Request::new(LossKind::Absolute, intercept, self.ridge, self.posterior);
        let regularisation = request.resolve(data, rank, context)?;
        let chosen = regularisation.choose_ridge(data, rank, context, |training, ridge| {
            self.clone().ridge(ridge).starts(1).run(training, rank, context)
        })?;
        let ridge = chosen.ridge;
        let mut tiles = tiles_to_fit(data, Tiling::new(rank, ridge), intercept, context)?;
        let (units, spreads) = SolverUnits::by_quantiles(&mut tiles, intercept, 1, context);
        let problem = units.problem(&tiles, (rank, intercept), ridge, context);

        let starts = spectral_starts(&problem, false, |tile, j| spreads.clip(tile.values[j], j))?;
        let stopping = StoppingRule { tolerance, max_iterations: self.max_iterations };
        let sharpest = &SmoothedAbsolute::SHARPEST;
        let plan = regularisation.extending(StartPlan::new(self.starts, STARTS));
        let run = |problem: &Problem<'_>, columns: ColumnParameters| {
            let mut state = problem.state(columns);
            let mut termination = sharpen(problem, &mut state, stopping)?;
            if plan.count > 1 {
                // Starts stop at different degrees of smoothing, and must be compared at none.
                let scored = problem.score(sharpest, &state.columns);
                termination.objective = problem.objective_of(&scored, &state.columns).0;
            }
            Ok(Run::new(state.columns, termination))
        };
        let best = StartSearch {
            start: &|_, index| Ok(starts.get(index, context)),
            run: &run,
            screen: &|sample, columns, first| {
                find_valley(sample, columns, typical(first.termination.objective / tiles.weight))
            },
            margin: &|objective| SAME_VALLEY * (objective + tolerance * tiles.weight),
            is_smooth: false,
        }
        .best(&problem, plan)?;

        let solution = Optimum { problem, best: &best, units: &units, ridge, tolerance };
        let (mut model, scored, error) = solution.finish(sharpest)?;
        solution.check_unobserved(&scored, &spreads, &mut model.report);
        regularisation.apply(&mut model, data)?;
        chosen.warn_of_unconverged(&mut model.report);
        spreads.warn_of_gross_cells(data, &units, &mut model.report);
        model.report.record("mean_absolute_error", error / (tiles.weight * tiles.weight_unit));
        Ok(LowRankFit::new(CellLaw::Laplace, model).with_ridge_path(chosen.path))
    }
}

/// Each stage cuts the smoothing by this factor.
const SHARPENING: f64 = 0.1;

/// Smoothing wider than this share of the mean residual still biases the subspace.
const FINE: f64 = 0.02;

/// Outliers can make the residuals far larger than the data's robust scale, which is 1.
fn typical(residual: f64) -> f64 {
    residual.clamp(SmoothedAbsolute::SHARPEST.width, 1.0)
}

/// Descends to a loss that is still smooth at the size of a typical `residual`, the same for every start.
fn find_valley(sample: &Problem<'_>, columns: ColumnParameters, residual: f64) -> Result<Run> {
    let mut state = sample.state(columns);
    sample.pass(&SquaredError, &mut state, Effort::OneStep, Curvature::None);
    let mut stage = |residual: f64, stopping: StoppingRule| {
        let loss = SmoothedAbsolute { width: SHARPENING * residual, residual };
        descend(sample, &loss, Effort::Within(1e-2 * stopping.tolerance), &mut state, stopping)
    };
    let wider = std::iter::successors(Some(1.0), |wider| Some(SHARPENING * wider));
    for wider in wider.take_while(|&wider| SHARPENING * wider > residual) {
        stage(wider, StoppingRule { tolerance: 1e-4, ..SCREENING })?;
    }
    let termination = stage(residual, SCREENING)?;
    Ok(Run::new(state.columns, termination))
}

/// Descends on ever sharper losses, until one leaves the columns nothing to gain.
fn sharpen(
    problem: &Problem<'_>,
    state: &mut State,
    stopping: StoppingRule,
) -> Result<Termination> {
    let tiles = problem.tiles;
    let squares = problem.pass(&SquaredError, state, Effort::OneStep, Curvature::None).objective;
    let mut residual = typical((squares / tiles.weight).sqrt());
    let (mut width, mut iterations) = (residual, 0);
    loop {
        width *= SHARPENING;
        let loss = SmoothedAbsolute { width, residual };
        let is_fine = width <= FINE * residual;
        // There is no use in solving a smoothed problem far more closely than it resembles the real one.
        let tolerance = stopping.tolerance.max(1e-4 * (width / residual).powi(2));
        let effort = Effort::Within(1e-2 * tolerance * width / residual);

        let stage =
            StoppingRule { tolerance, max_iterations: stopping.max_iterations - iterations };
        let termination = descend(problem, &loss, effort, state, stage)?;
        iterations += termination.iterations;
        let change = termination.gain / problem.magnitude(&loss, termination.objective);
        let is_settled =
            (is_fine && change <= stopping.tolerance) || width <= SmoothedAbsolute::SHARPEST.width;
        if is_settled || termination.stop == Stop::IterationLimit {
            let change = change.max(termination.change);
            return Ok(Termination { iterations, change, ..termination });
        }
        residual = typical(termination.objective / tiles.weight).max(width);
    }
}
