//! Weighted low-rank approximation.
//!
//! Model: Y = 1bᵀ + UVᵀ + noise whose variance in each cell is inversely proportional to its weight.
//! Objective: Σ Wᵢⱼ (Yᵢⱼ − Xᵢⱼ)², with weight 0 on a missing cell. With equal weights this is PCA.
//! It is consistent for the span of V when the weights are the inverse variances, up to a factor for
//! each row. Unlike PCA's, its solutions are not nested in the rank, and it has local minima.
//!
//! With row intercepts X = μ + aᵢ + bⱼ + uᵢ·vⱼ, the usual model of ratings.
//!
//! With missing cells the plain minimum often lies far out, so by default it is
//! [regularised](super::regularisation).

use super::dense::{
    FinishedFit, Optimum, Problem, RowAccuracy, SCREENING, SolverUnits, SquaredError, StartSearch,
    TilingOptions, descend, spectral_starts, tiles_to_fit,
};
use super::factorisation::Factorisation;
use super::fit::{LowRankFit, NoiseModel};
use super::memory::fit_memory;
use super::regularisation::{LossKind, Regularisation, RegularisationSettings};
use super::shared::ridge::RidgeChoice;
use super::shared::{
    ColumnParameters, DEFAULT_STARTS, Run, SAME_MINIMUM, SearchPlan, SearchSettings, StartPlan,
    StoppingRule,
};
use super::sparse::{self, SparseLoss, Specification};
use super::wlra_solvers::{EmImputation, alternating_step, iterate_to_convergence};
use crate::core::{
    Accepts, Auto, COUNT, Context, Data, Error, Estimator, Fit, Guess, Observation, Offers,
    POSITIVE, Remedy, Result, Ridge, Settings, Size, Sparse, Stored, choices, declared_settings,
    settings, typed_fit,
};
use crate::papers;

choices! {
    /// How [`Wlra`] looks for the minimum. All three stop by the same criterion.
    pub enum WlraSolver {
        /// L-BFGS on the objective with U profiled out.
        Descent,
        /// Exact weighted least squares for U and for V in turn.
        Alternating,
        /// Impute from the current fit, then take the unweighted approximation. It is very slow when weights are widely spread.
        Em,
    }
}

settings! {
    /// Weighted low-rank approximation: least squares with cell weights and missing cells.
    ///
    /// ```
    /// # use latentkit_estimators::{Context, Data, Fit, Wlra, faer::mat};
    /// let y = mat![[1.0, 2.0], [2.0, 4.0], [3.0, f64::NAN]];
    /// let data = Data::new(y.as_ref())?;
    /// let fit = Wlra::default().intercept(false).ridge(0.0).fit(&data, 1)?;
    /// assert!((fit.reconstruct(&data, &Context::default())?.into_matrix()[(2, 1)] - 6.0).abs() < 1e-6);
    /// # Ok::<(), latentkit_estimators::Error>(())
    /// ```
    pub struct Wlra {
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
        /// Whether to fit an intercept for each row as well. `auto` is true only if `ridge=fading`,
        /// the table has many columns and mostly missing cells (as a table of ratings does), and
        /// the rows clearly differ in their general level.
        row_intercepts: Auto<bool> = Auto(None),
        /// The weight of a ridge penalty that shrinks the row and column intercepts towards a
        /// common value. It applies only to a fit with row intercepts. With `ridge=fading` or
        /// `ridge=held-out`, `auto` chooses it from the data. Otherwise `auto` is 0.
        intercept_ridge: Auto<f64> = Auto(None) => 0.0..,
        /// The optimisation algorithm. `descent` runs L-BFGS on the objective with the scores
        /// profiled out. `alternating` is alternating least squares. `em` alternates imputation
        /// with an unweighted fit, and is very slow when the weights vary widely.
        solver: WlraSolver = WlraSolver::Descent,
        /// The number of starting points, of which the best fit is kept. The first comes from a
        /// singular value decomposition, and the others are random. `auto` normally tries up to 8,
        /// and may abandon those that lead to the same fit as the first. With `ridge=fading`, it
        /// tries more if only one reaches the best fit. On a large sparse table `auto` is 1.
        starts: Auto<usize> = Auto(None) => COUNT,
        /// Whether the first starting point is also random, instead of coming from a singular value
        /// decomposition. This is useful for comparing the solvers.
        random_start: bool = false,
        /// The fit has converged when a Newton step would improve the objective by less than this
        /// fraction of its value. `auto` is 1e-12, or 1e-7 on a large sparse table.
        tolerance: Auto<f64> = Auto(None) => POSITIVE,
        /// The maximum number of iterations from each starting point.
        max_iterations as IterationLimit: usize = 2000 => 1..,
    }
}

typed_fit!(Wlra => LowRankFit);

impl Estimator for Wlra {
    declared_settings!();

    fn name(&self) -> &str {
        "wlra"
    }

    fn summary(&self) -> &str {
        "least squares with cell weights and missing cells"
    }

    fn assumes(&self) -> &str {
        "It assumes additive noise whose variance is inversely proportional to the \
            weights. Whether a cell is missing must not depend on its value. The objective has \
            local minima."
    }

    fn citation(&self) -> &str {
        papers::WEIGHTED_LOW_RANK
    }

    fn added_settings(&self) -> Settings {
        Settings::default().with("posterior", "false")
    }

    fn accepts(&self) -> Accepts {
        Accepts::default().with_missing().with_weights().with_sparse()
    }

    fn offers(&self) -> Offers {
        Offers::DECODE
    }

    fn joint_likelihood(&self) -> Option<Observation> {
        (self.row_intercepts.0 != Some(true)).then_some(Observation::Gaussian(1.0))
    }

    fn guesses(&self, data: &Data<'_>) -> Vec<Guess> {
        [self.search_settings(data).guesses(), self.regularisation_settings().guesses(data)]
            .concat()
    }

    fn memory(&self, size: Size) -> f64 {
        size.baseline_memory(self.accepts())
            + fit_memory(size, self.starts.0.unwrap_or(DEFAULT_STARTS))
    }

    fn estimate(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<Box<dyn Fit>> {
        self.refuse_conflicting_settings()?;
        let mut regularisation = self.regularisation_settings().resolve(data, rank, context)?;
        let mut spec = self.specification(rank, &mut regularisation);
        let mut search = self.search_settings(data).resolve(DEFAULT_TOLERANCE);
        search.starts.first = usize::from(self.random_start);
        // Only the sparse solver fits row intercepts.
        let uses_sparse_solver = regularisation.row_intercepts
            || (self.solver == WlraSolver::Descent && data.sparse_fill().is_some());
        if !uses_sparse_solver || data.weights().is_some() {
            data.require_dense_memory("`wlra` with weights or another solver", 4.0, context)?;
        }

        let chosen = match regularisation.ridge {
            Ridge::Fixed(ridge) => RidgeChoice::fixed(ridge),
            setting => {
                let chooses_both =
                    regularisation.row_intercepts && self.intercept_ridge.0.is_none();
                sparse::choose_ridges(
                    &data.to_sparse(),
                    spec,
                    setting,
                    chooses_both,
                    self.max_iterations,
                    context,
                )?
            }
        };
        spec.ridge = chosen.ridge;
        spec.intercept_ridge = chosen.intercept_ridge.or(spec.intercept_ridge);
        let mut model = if uses_sparse_solver {
            sparse::fit(&data.to_sparse(), spec, search, context)?
        } else {
            self.fit_dense(data, spec, &regularisation, search, context)?
        };
        let report = &mut model.report;
        if let Some(intercept_ridge) = spec.intercept_ridge {
            report.record("intercept_ridge", intercept_ridge);
        }
        report.guesses = self.search_settings(data).guesses();
        chosen.warn_of_unconverged(report);
        regularisation.apply(&mut model, data)?;
        Ok(Box::new(LowRankFit::new(NoiseModel::Gaussian, model).with_ridge_path(chosen.path)))
    }

    fn load(&self, saved: &str) -> Result<Box<dyn Fit>> {
        LowRankFit::load(saved)
    }
}

const DEFAULT_TOLERANCE: f64 = 1e-12;

/// With equal weights every local minimum is global, and further starts only show whether it is unique.
const UNWEIGHTED_STARTS: usize = 3;

impl Wlra {
    /// Gathers the settings of the search for a fit of `data`.
    fn search_settings(&self, data: &Data<'_>) -> SearchSettings {
        let Self { starts, tolerance, max_iterations, .. } = *self;
        let is_large_table = self.solver == WlraSolver::Descent
            && Sparse::is_large(data.shape())
            && data.sparse_fill().is_some();
        SearchSettings { starts, tolerance, max_iterations, is_large_table }
    }

    /// Refuses settings that contradict each other.
    fn refuse_conflicting_settings(&self) -> Result<()> {
        let has_row_intercepts = self.row_intercepts.0 == Some(true);
        if has_row_intercepts && self.solver != WlraSolver::Descent {
            let error = Error::setting("solver", "only `descent` fits row intercepts");
            Err(error.with_remedy(Remedy::set("solver", "descent")))
        } else if !has_row_intercepts && self.intercept_ridge.0.is_some_and(|ridge| ridge > 0.0) {
            let error =
                Error::setting("intercept_ridge", "it applies only to a fit with row intercepts");
            Err(error.with_remedy(Remedy::set("row_intercepts", true)))
        } else {
            Ok(())
        }
    }

    /// Gathers the settings that bear on regularisation. Only `descent` can fit row intercepts.
    fn regularisation_settings(&self) -> RegularisationSettings {
        let request = RegularisationSettings::new(
            LossKind::Squared,
            self.intercept,
            self.ridge,
            self.posterior,
        );
        match self.solver {
            WlraSolver::Descent => {
                RegularisationSettings { row_intercepts: self.row_intercepts, ..request }
            }
            _ => request,
        }
    }

    /// Describes the model at `rank`, with the ridge on the scores and the loadings left at 0 for the
    /// caller to set.
    ///
    /// With row intercepts, the intercepts' ridge is the user's, or else the one that `regularisation`
    /// learned, or else 0. A learned one is also added to `regularisation.guesses`, for the report.
    fn specification(
        &self,
        rank: usize,
        regularisation: &mut Regularisation,
    ) -> Specification<'static> {
        let learned = regularisation.intercept_ridge.filter(|_| self.intercept_ridge.0.is_none());
        if let Some(ridge) = learned {
            let reason = "it was chosen from the estimated variance of the rows' intercepts";
            regularisation.guesses.push(Guess::new("intercept_ridge", ridge, reason));
        }
        let intercept_ridge = self.intercept_ridge.0.or(learned).unwrap_or(0.0);
        Specification {
            loss: SparseLoss::SquaredError,
            rank,
            intercept: self.intercept,
            offsets: None,
            ridge: 0.0,
            intercept_ridge: regularisation.row_intercepts.then_some(intercept_ridge),
        }
    }

    /// Fits the model to `data` with the solver that visits every cell, observed or not.
    fn fit_dense(
        &self,
        data: &Data<'_>,
        Specification { rank, ridge, .. }: Specification<'_>,
        regularisation: &Regularisation,
        search: SearchPlan,
        context: &Context,
    ) -> Result<Factorisation> {
        let intercept = self.intercept;
        let stopping = search.stopping;
        let mut tiles = tiles_to_fit(data, TilingOptions::new(rank, ridge), intercept, context)?;
        let (units, spreads) = SolverUnits::standardise_by_moments(&mut tiles, intercept, context);
        let problem = units.problem(&tiles, rank, intercept, ridge, context);

        let starts = spectral_starts(&problem, false, |tile, j| tile.values[j])?;
        let screens_starts = self.starts.0.is_none() && self.solver == WlraSolver::Descent;
        let count = if screens_starts && tiles.is_uniform {
            UNWEIGHTED_STARTS
        } else {
            search.starts.count
        };
        let plan = StartPlan { count, screens_starts, ..search.starts };
        let start_search = StartSearch {
            start: &|_, index| Ok(starts.get(search.starts.first + index, context)),
            run: &|problem, columns| self.run_from(problem, columns, stopping),
            screen: &|sample, columns, _| self.run_from(sample, columns, SCREENING),
            margin: &|objective| SAME_MINIMUM * problem.magnitude(&SquaredError, objective),
            is_smooth: true,
        };
        let best = start_search.best(&problem, regularisation.allow_extension(plan))?;

        let optimum =
            Optimum { problem, best: &best, units: &units, ridge, tolerance: stopping.tolerance };
        let FinishedFit { mut model, scored, loss } = optimum.finish(&SquaredError)?;
        optimum.check_extrapolation(&scored, &spreads, &mut model.report);
        if spreads.0.iter().any(|&spread| spread > 0.0) {
            let total = tiles.weight * units.objective_unit(&tiles);
            model.report.record("variance_explained", 1.0 - loss / total);
        }
        Ok(model)
    }

    /// Runs the chosen solver from the starting loadings and intercepts in `columns`, until the
    /// `stopping` rule holds.
    fn run_from(
        &self,
        problem: &Problem<'_>,
        columns: ColumnParameters,
        stopping: StoppingRule,
    ) -> Result<Run> {
        let mut factors = problem.with_zero_scores(columns);
        let termination = match self.solver {
            WlraSolver::Descent => {
                descend(problem, &SquaredError, RowAccuracy::OneStep, &mut factors, stopping)?
            }
            WlraSolver::Alternating => {
                iterate_to_convergence(problem, &mut factors, stopping, alternating_step)?
            }
            WlraSolver::Em => {
                let mut em = EmImputation::new(problem, &mut factors);
                iterate_to_convergence(problem, &mut factors, stopping, |problem, factors| {
                    em.step(problem, factors)
                })?
            }
        };
        Ok(Run::new(factors.columns, termination))
    }
}
