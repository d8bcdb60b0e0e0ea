//! The `mixture` estimator: its settings, its starts and its variance floor.

use super::em::{Em, EmResult};
use super::fit::MixtureFit;
use super::loss::MixtureLoss;
use crate::core::{
    Accepts, Auto, COUNT, Context, Data, Error, Estimator, Fit, Guess, Interval,
    MAX_MIXTURE_COMPONENTS, NoiseMixture, Observation, Offers, POSITIVE, Place, Remedy, Report,
    Result, Ridge, Settings, Size, Stop, Stored, WarningKind, declared_settings, settings,
    typed_fit,
};
use crate::low_rank::dense::{
    ColumnSpreads, FinishedFit, Optimum, Problem, RowAccuracy, SolverUnits, SquaredError,
    StartSearch, Tile, TilingOptions, descend, spectral_starts, tiles_to_fit,
};
use crate::low_rank::factorisation::LOG_LIKELIHOOD_DEGREE;
use crate::low_rank::memory::fit_memory;
use crate::low_rank::regularisation::{LossKind, RegularisationSettings};
use crate::low_rank::shared::{BestStart, ColumnParameters, StartPlan, Starts, StoppingRule};
use crate::papers;
use crate::words::significant;

settings! {
    /// A low-rank signal under noise from a mixture of Gaussians, fitted by EM.
    ///
    /// ```
    /// # use latentkit_estimators::{Data, Mixture, faer::Mat};
    /// let noise = |i: usize, j: usize| 0.1 * ((7 * i * i + 13 * i * j + 3 * j) as f64).sin();
    /// let mut y = Mat::from_fn(60, 12, |i, j| (i as f64).cos() * (j + 4) as f64 + noise(i, j));
    /// y[(5, 2)] += 4.0;
    /// let data = Data::new(y.as_ref())?;
    /// let outliers = Mixture::default().fit(&data, 1)?.outlying_cells(&data)?;
    /// assert_eq!((outliers[0].row, outliers[0].column), (5, 2));
    /// # Ok::<(), latentkit_estimators::Error>(())
    /// ```
    pub struct Mixture {
        /// Whether to fit an intercept for each column. If true, a noise distribution that is
        /// estimated is constrained to have mean zero.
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
        /// The number of Gaussian components in the noise distribution, when that distribution is
        /// estimated.
        components: usize = 2 => 1..=MAX_MIXTURE_COMPONENTS as u32,
        /// Whether to estimate the means of the noise components. If false, the means are zero and
        /// the noise is a scale mixture.
        free_means: bool = false,
        /// A lower bound on the estimated standard deviation of each noise component. The bound is
        /// `floor` × s, where s is the standard deviation of the least-squares residuals. `auto`
        /// first tries 0.1. If a component collapses to that bound, the fit is repeated with a
        /// higher one.
        floor: Auto<f64> = Auto(None) => Interval::open(0.0, 1.0),
        /// The standard deviations of the noise components, if the noise distribution is known.
        /// When they are given, the noise distribution is not estimated.
        deviations: Vec<f64> = Vec::new(),
        /// The mixing proportions of a known noise distribution, one for each entry of
        /// `deviations`.
        proportions: Vec<f64> = Vec::new(),
        /// The component means of a known noise distribution, one for each entry of `deviations`.
        /// If none are given, they are zero.
        means: Vec<f64> = Vec::new(),
        /// The number of starting points, of which the best fit is kept. The first is the
        /// least-squares fit, the second comes from a decomposition of the winsorised data, and the
        /// others are random. `auto` normally tries up to 4, and may abandon those that lead to the
        /// same fit as the first. With `ridge=fading`, it tries more if only one reaches the best
        /// fit.
        starts: Auto<usize> = Auto(None) => COUNT,
        /// The fit has converged when an EM step changes the log-likelihood by less than this
        /// amount per cell.
        tolerance: f64 = 1e-8 => POSITIVE,
        /// The maximum number of EM steps from each starting point.
        max_iterations as IterationLimit: usize = 2000 => 1..,
    }
}

typed_fit!(Mixture => MixtureFit);

const DEFAULT_STARTS: usize = 4;

/// The stopping rule of EM on a subsample of the rows.
const SCREENING: StoppingRule = StoppingRule { tolerance: 1e-5, max_iterations: 200 };

/// Rows have local minima of their own, so starts this close in log-likelihood per cell have found the same fit.
const SAME_FIT_PER_CELL: f64 = 1e-2;

/// The floor as a fraction of the least-squares residuals' standard deviation, unless a component collapses on to it.
const DEFAULT_FLOOR: f64 = 0.1;

/// After a collapse the floor is this fraction of the noise's scale under the posterior, which integrates the
/// scores out and so cannot collapse.
const FLOOR_AFTER_COLLAPSE: f64 = 0.8;

/// The floor for data that least squares fits exactly, relative to the data's scale.
const MIN_FLOOR: f64 = 1e-9;

/// The least-squares fit only has to give a start and the size of the residuals.
const LEAST_SQUARES_STOPPING: StoppingRule = StoppingRule { tolerance: 1e-6, max_iterations: 100 };

impl Estimator for Mixture {
    declared_settings!();

    fn name(&self) -> &str {
        "mixture"
    }

    fn summary(&self) -> &str {
        "maximum likelihood under heavy-tailed, Gaussian-mixture noise"
    }

    fn assumes(&self) -> &str {
        "It assumes additive i.i.d. noise from a mixture of Gaussians. It is far more \
            accurate than PCA when some cells are gross errors, but it is not consistent. Its bias is \
            noticeable with few columns or a weak signal."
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
        self.known_noise().ok()?.map(Observation::Mixture)
    }

    fn memory(&self, size: Size) -> f64 {
        size.baseline_memory(self.accepts())
            + fit_memory(size, self.starts.0.unwrap_or(DEFAULT_STARTS))
    }

    fn estimate(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<Box<dyn Fit>> {
        Ok(Box::new(self.run(data, rank, context)?))
    }

    fn load(&self, saved: &str) -> Result<Box<dyn Fit>> {
        MixtureFit::load(saved)
    }
}

impl Mixture {
    /// Fits the model by EM to input that has already been checked.
    ///
    /// It chooses the ridge, standardises the data by quantiles, and keeps the best of the starts.
    /// If a noise component collapses and the user set no `floor` on the components' deviations,
    /// all starts run again with a floor of [`FLOOR_AFTER_COLLAPSE`] times the noise scale. With
    /// the user's floor, a collapse gives a warning. The results are in the data's units.
    fn run(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<MixtureFit> {
        let Self { intercept, tolerance, max_iterations, .. } = *self;
        let settings = RegularisationSettings::new(
            LossKind::LogLikelihood,
            intercept,
            self.ridge,
            self.posterior,
        );
        let regularisation = settings.resolve(data, rank, context)?;
        let chosen = regularisation.choose_ridge(data, rank, context, |training, ridge| {
            self.clone().ridge(ridge).starts(1).run(training, rank, context)
        })?;
        let ridge = chosen.ridge;
        let known = self.known_noise()?;
        let mut tiles = tiles_to_fit(data, TilingOptions::new(rank, ridge), intercept, context)?;
        let (units, spreads) = SolverUnits::standardise_by_quantiles(
            &mut tiles,
            intercept,
            LOG_LIKELIHOOD_DEGREE,
            context,
        );
        let problem = units.problem(&tiles, rank, intercept, ridge, context);

        // Where rows may have few cells, the least squares that give the starts need the ridge as much as EM does.
        let least_squares_ridge = regularisation.posterior.as_ref().map_or(0.0, |posterior| {
            2.0 * (posterior.typical_noise() / units.scale).powi(2) * problem.ridge
        });
        let starts =
            MixtureStarts::new(&Problem { ridge: least_squares_ridge, ..problem }, &spreads)?;
        let standardised_noise =
            known.as_ref().map(|noise| noise.shifted_and_scaled(0.0, units.scale.recip()));
        let mut em = Em {
            problem,
            stopping: StoppingRule { tolerance, max_iterations },
            known: standardised_noise.as_ref(),
            components: self.components,
            free_means: self.free_means,
            floor: (self.floor.0.unwrap_or(DEFAULT_FLOOR) * starts.residual_deviation)
                .max(MIN_FLOOR),
            floor_is_collapse: true,
            least_squares_ridge,
        };
        let plan = regularisation.allow_extension(StartPlan::new(self.starts, DEFAULT_STARTS));
        let mut best = starts.run_all(em, plan)?;
        let replaces_floor = best.run.is_degenerate && self.floor.0.is_none();
        if replaces_floor {
            let noise = regularisation.noise_scale(data, rank, context)?;
            em.floor = (FLOOR_AFTER_COLLAPSE * noise / units.scale).max(MIN_FLOOR);
            em.floor_is_collapse = false;
            best = starts.run_all(em, plan)?;
        }

        let EmResult { noise, history, .. } = &best.run.extra;
        let optimum = Optimum { problem, best: &best, units: &units, ridge, tolerance };
        let FinishedFit { mut model, scored, loss } =
            optimum.finish(&MixtureLoss::for_scoring(noise, tiles.columns, rank))?;
        optimum.check_extrapolation(&scored, &spreads, &mut model.report);
        regularisation.apply(&mut model, data)?;
        let report = &mut model.report;
        chosen.warn_of_unconverged(report);
        spreads.warn_of_gross_outliers(data, &units, report);
        let floor = em.floor * units.scale;
        if replaces_floor {
            let reason = format!(
                "a noise component collapsed, so none may now be narrower than {}",
                significant(floor, 3)
            );
            report.guesses.push(Guess::new("floor", self.floor, reason));
        } else if best.run.is_degenerate {
            warn_of_collapse(floor, report);
        }

        // A density in the data's units is smaller by their scale.
        let log_jacobian = tiles.weight * tiles.weight_unit * units.scale.ln();
        report.objective = report.objective.map(|objective| objective + log_jacobian);
        report.record("log_likelihood", -loss - log_jacobian);
        let history =
            history.iter().map(|value| value * tiles.weight_unit + log_jacobian).collect();
        let noise = known.unwrap_or_else(|| noise.shifted_and_scaled(0.0, units.scale).sorted());
        Ok(MixtureFit::new(model, noise, history))
    }
}

impl Mixture {
    /// Builds the mixture that the settings give, or returns `None` if it is to be learned.
    fn known_noise(&self) -> Result<Option<NoiseMixture>> {
        if self.deviations.is_empty() && self.proportions.is_empty() && self.means.is_empty() {
            return Ok(None);
        }
        if self.free_means {
            return Err(Error::setting(
                "free_means",
                "the means of a known mixture cannot be estimated",
            ));
        }
        NoiseMixture::new(&self.proportions, &self.means, &self.deviations).map(Some)
    }
}

/// Warns that the standard deviation of a noise component has fallen to its lower bound `floor`, and
/// changes a successful stop reason to `Diverging`.
fn warn_of_collapse(floor: f64, report: &mut Report) {
    let detail = format!(
        "a noise component has collapsed on to the variance floor (standard deviation {floor:.3e}), \
         below which the likelihood keeps rising"
    );
    let remedies = [Remedy::decrease("components"), Remedy::decrease("floor")];
    report.warn_with_remedies(WarningKind::VarianceFloor, Place::Whole, detail, remedies);
    if report.stop.is_ok() {
        report.stop = Stop::Diverging;
    }
}

/// The starts of EM: the least-squares fit, then a decomposition of the winsorised data, then random ones.
struct MixtureStarts<'a> {
    least_squares: ColumnParameters,
    /// The root mean square of that fit's residuals.
    residual_deviation: f64,
    spreads: &'a ColumnSpreads,
    random: Starts,
}

impl<'a> MixtureStarts<'a> {
    /// Solves the least-squares `problem` to a loose tolerance, which gives the first start and the size
    /// of the residuals. The columns' robust `spreads` are kept to winsorise the data for the second
    /// start.
    fn new(problem: &Problem<'_>, spreads: &'a ColumnSpreads) -> Result<Self> {
        let random = spectral_starts(problem, problem.intercept, |tile, j| tile.values[j])?;
        let mut factors = problem.with_zero_scores(random.spectral.clone());
        let squares = descend(
            problem,
            &SquaredError,
            RowAccuracy::OneStep,
            &mut factors,
            LEAST_SQUARES_STOPPING,
        )?;
        let residual_deviation = (squares.objective / problem.tiles.weight).sqrt();
        Ok(Self { least_squares: factors.columns, residual_deviation, spreads, random })
    }

    /// Runs `em` from the starts of the `plan`, and returns the best run, after moving any of its rows
    /// out of poor local minima.
    fn run_all(&self, em: Em<'_>, plan: StartPlan) -> Result<BestStart<EmResult>> {
        let start = |problem: &Problem<'_>, index: usize| match index {
            0 => Ok(self.least_squares.clone()),
            1 => {
                let winsorised =
                    |tile: &Tile<'_>, j: usize| self.spreads.winsorise(tile.values[j], j);
                let least_squares = Problem { ridge: em.least_squares_ridge, ..*problem };
                Ok(spectral_starts(&least_squares, false, winsorised)?.spectral)
            }
            _ => Ok(self.random.get(index, problem.context)),
        };
        let search = StartSearch {
            start: &start,
            run: &|_, columns| em.run(columns),
            screen: &|sample, columns, _| {
                Em { problem: *sample, stopping: SCREENING, ..em }.run(columns)
            },
            margin: &|_| SAME_FIT_PER_CELL * em.problem.tiles.weight,
            is_smooth: false,
        };
        let mut best = search.best(&em.problem, plan)?;
        em.escape_row_minima(&mut best.run)?;
        Ok(best)
    }
}
