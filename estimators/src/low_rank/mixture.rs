//! Joint maximum likelihood under Gaussian-mixture noise.
//!
//! Model: Y = 1bᵀ + UVᵀ + noise drawn from Σ p_c N(μ_c, σ_c²), known or learned. Objective: the
//! negative log-likelihood. EM's M step is a weighted low-rank approximation with weights
//! Σ_c r_ijc/σ_c². Under heavy tails this is far more accurate than PCA, yet it is not consistent in
//! general, even with the mixture known.
//!
//! The scores can zero k residuals in every row, so the likelihood is unbounded as a variance shrinks.
//! Learned variances therefore have a floor.

use super::dense::{
    Curvature, Effort, Optimum, Preconditioner, Problem, SolverUnits, SquaredError, StartSearch,
    State, Tile, Tiling, Totals, descend, solver_memory, spectral_starts, tiles_to_fit,
};
use super::mixture_fit::MixtureFit;
use super::mixture_loss::{MixtureLoss, keep_better};
use super::posterior::posterior_memory;
use super::regularisation::{LossKind, Request};
use super::shared::{ColumnParameters, Run, StartPlan, StoppingRule, Termination};
use crate::core::{
    Accepts, Auto, COUNT, Context, Data, Error, Estimator, Fit, Guess, Interval, MOST_COMPONENTS,
    NoiseMixture, Observation, Offers, POSITIVE, Place, Result, Ridge, Settings, Size, Stop,
    Stored, WarningKind, declared_settings, settings, typed_fit,
};
use crate::numerics::lanes::Lanes;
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
        /// Fit an intercept for each column. Learned noise then has mean zero.
        intercept as Intercept: bool = true,
        /// Adds (ridge/2)(‖U‖² + ‖V‖²) to the objective: a number, `fading` (by the size of the noise if cells are missing, and otherwise 0), `auto` (grows as √n) or `held-out` (chosen on held-out cells).
        ridge as Ridge: Ridge [f64] = Ridge::Fading => 0.0..,
        /// Give posterior means as the fitted values, and shrink the scores likewise. `auto` does so where `ridge=fading` meets missing cells.
        posterior: Auto<bool> [bool] = Auto(None),
        /// The number of Gaussians to learn.
        components: usize = 2 => 1..=MOST_COMPONENTS as u32,
        /// Learn the components' means too. Otherwise they are zero: a scale mixture.
        free_means: bool = false,
        /// The least standard deviation that may be learned, as a share of the least-squares residuals'. `auto` is 0.1, or if a component collapses on to that, a level that follows the noise.
        floor: Auto<f64> [f64] = Auto(None) => Interval::open(0.0, 1.0),
        /// The standard deviations of a known mixture. If they are given, the noise is not learned.
        deviations: Vec<f64> = Vec::new(),
        /// The proportions of a known mixture.
        proportions: Vec<f64> = Vec::new(),
        /// The means of a known mixture, if they are not zero.
        means: Vec<f64> = Vec::new(),
        /// Starting points: least squares, then a decomposition of the clipped data, then random ones. `auto` is 4, cut short where they agree.
        starts: Auto<usize> [usize] = Auto(None) => COUNT,
        /// Converged when an EM step changes the log-likelihood by less than this for each cell.
        tolerance: f64 = 1e-8 => POSITIVE,
        /// The most EM steps of each start.
        max_iterations as IterationLimit: usize = 2000 => 1..,
    }
}

typed_fit!(Mixture => MixtureFit);

const STARTS: usize = 4;

/// What EM on a sample of the rows aims at.
const SCREENING: StoppingRule = StoppingRule { tolerance: 1e-5, max_iterations: 200 };

/// Rows have minima of their own, so starts this close in log-likelihood per cell have found the same fit.
const SAME_FIT: f64 = 1e-2;

/// The floor, as a share of the least-squares residuals' deviation, while no component collapses on to it.
const USUAL_FLOOR: f64 = 0.1;

/// After a collapse it is this share of the noise's scale under the posterior, which integrates the scores out and so cannot collapse.
const NOISE_FLOOR: f64 = 0.8;

/// The floor of data that least squares fits exactly, against the data's scale.
const LEAST_FLOOR: f64 = 1e-9;

/// The least-squares fit only has to give a start and the size of the residuals.
const ROUGH: StoppingRule = StoppingRule { tolerance: 1e-6, max_iterations: 100 };

impl Estimator for Mixture {
    declared_settings!();

    fn name(&self) -> &str {
        "mixture"
    }

    fn summary(&self) -> &str {
        "maximum likelihood under heavy-tailed, Gaussian-mixture noise"
    }

    fn assumes(&self) -> &str {
        "Additive i.i.d. noise from a mixture of Gaussians. Far more accurate than PCA under heavy tails, but not consistent with few columns or a weak signal."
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
            + solver_memory(size, self.starts.0.unwrap_or(STARTS))
            + posterior_memory(size)
    }

    fn estimate(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<Box<dyn Fit>> {
        Ok(Box::new(self.run(data, rank, context)?))
    }

    fn load(&self, saved: &str) -> Result<Box<dyn Fit>> {
        MixtureFit::load(saved)
    }
}

impl Mixture {
    /// Fits input that has already been checked.
    fn run(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<MixtureFit> {
        let Self { intercept, tolerance, .. } = *self;
        let request = Request::new(LossKind::LogLikelihood, intercept, self.ridge, self.posterior);
        let regularisation = request.resolve(data, rank, context)?;
        let chosen = regularisation.choose_ridge(data, rank, context, |training, ridge| {
            self.clone().ridge(ridge).starts(1).run(training, rank, context)
        })?;
        let ridge = chosen.ridge;
        let known = self.known_noise()?;
        let mut tiles = tiles_to_fit(data, Tiling::new(rank, ridge), intercept, context)?;
        let (units, spreads) = SolverUnits::by_quantiles(&mut tiles, intercept, 0, context);
        let problem = units.problem(&tiles, (rank, intercept), ridge, context);

        // Where rows may have few cells, the least squares that give the starts need the ridge as much as EM does.
        let least_squares_ridge = regularisation.posterior.as_ref().map_or(0.0, |posterior| {
            2.0 * (posterior.typical_noise() / units.scale).powi(2) * problem.ridge
        });
        let squared = Problem { ridge: least_squares_ridge, ..problem };
        let starts = spectral_starts(&squared, intercept, |tile, j| tile.values[j])?;
        let mut least_squares = problem.state(starts.get(0, context));
        let squares = descend(&squared, &SquaredError, Effort::OneStep, &mut least_squares, ROUGH)?;
        let least_squares = least_squares.columns;
        let scaled = known.as_ref().map(|noise| noise.mapped(0.0, units.scale.recip()));
        let mut em = Em {
            problem,
            settings: self,
            stopping: StoppingRule { tolerance, max_iterations: self.max_iterations },
            known: scaled.as_ref(),
            floor: (self.floor.0.unwrap_or(USUAL_FLOOR)
                * (squares.objective / tiles.weight).sqrt())
            .max(LEAST_FLOOR),
            floor_is_collapse: true,
            least_squares_ridge,
        };
        let start = |problem: &Problem<'_>, index: usize| {
            let clipped = |tile: &Tile<'_>, j: usize| spreads.clip(tile.values[j], j);
            Ok(match index {
                0 => least_squares.clone(),
                1 => {
                    spectral_starts(
                        &Problem { ridge: least_squares_ridge, ..*problem },
                        false,
                        clipped,
                    )?
                    .spectral
                }
                _ => starts.get(index, context),
            })
        };
        let plan = regularisation.extending(StartPlan::new(self.starts, STARTS));
        let search = |em: Em<'_>| -> Result<_> {
            let mut best = StartSearch {
                start: &start,
                run: &|_, columns| em.run(columns),
                screen: &|sample, columns, _| {
                    Em { problem: *sample, stopping: SCREENING, ..em }.run(columns)
                },
                margin: &|_| SAME_FIT * tiles.weight,
                is_smooth: false,
            }
            .best(&problem, plan)?;
            em.reseat_rows(&mut best.run)?;
            Ok(best)
        };
        let mut best = search(em)?;
        let follows_noise = best.run.is_degenerate && self.floor.0.is_none();
        if follows_noise {
            let noise = regularisation.noise_scale(data, rank, context)?;
            em.floor = (NOISE_FLOOR * noise / units.scale).max(LEAST_FLOOR);
            em.floor_is_collapse = false;
            best = search(em)?;
        }

        let Learned { noise, history, .. } = &best.run.extra;
        let solution = Optimum { problem, best: &best, units: &units, ridge, tolerance };
        let (mut model, scored, loss) =
            solution.finish(&MixtureLoss::searching(noise, tiles.columns, rank))?;
        solution.check_unobserved(&scored, &spreads, &mut model.report);
        regularisation.apply(&mut model, data)?;
        let report = &mut model.report;
        chosen.warn_of_unconverged(report);
        spreads.warn_of_gross_cells(data, &units, report);

        // A density in the data's units is smaller by their scale.
        let jacobian = tiles.weight * tiles.weight_unit * units.scale.ln();
        report.objective = report.objective.map(|objective| objective + jacobian);
        report.record("log_likelihood", -loss - jacobian);
        if follows_noise {
            let reason = format!(
                "a noise component collapsed, so none may now be narrower than {}",
                significant(em.floor * units.scale, 3)
            );
            report.guesses.push(Guess::new("floor", self.floor, reason));
        } else if best.run.is_degenerate {
            let detail = format!(
                "a noise component has collapsed on to the variance floor (standard deviation {:.3e}), \
                 below which the likelihood keeps rising; use fewer `components`, or a lower `floor` if the noise is that small",
                em.floor * units.scale
            );
            report.warn(WarningKind::VarianceFloor, Place::Whole, detail);
            if report.stop.is_ok() {
                report.stop = Stop::Diverging;
            }
        }
        let history = history.iter().map(|value| value * tiles.weight_unit + jacobian).collect();
        let noise = known.unwrap_or_else(|| noise.mapped(0.0, units.scale).sorted());
        Ok(MixtureFit::new(model, noise, history))
    }
}

impl Mixture {
    fn known_noise(&self) -> Result<Option<NoiseMixture>> {
        if self.deviations.is_empty() && self.proportions.is_empty() && self.means.is_empty() {
            return Ok(None);
        }
        if self.free_means {
            return Err(Error::setting("free_means", "a known mixture has no means to learn"));
        }
        NoiseMixture::new(&self.proportions, &self.means, &self.deviations).map(Some)
    }
}

/// What a start learns beside the columns.
struct Learned {
    noise: NoiseMixture,
    scores: Vec<Lanes>,
    /// The objective after each step.
    history: Vec<f64>,
}

/// A point on EM's path, with the E step there.
struct EStep {
    state: State,
    noise: NoiseMixture,
    totals: Totals,
}

/// EM in the solver's units.
#[derive(Clone, Copy)]
struct Em<'a> {
    problem: Problem<'a>,
    settings: &'a Mixture,
    stopping: StoppingRule,
    known: Option<&'a NoiseMixture>,
    floor: f64,
    /// Whether a component on the floor is a collapse. It is not where the floor is itself an estimate of the noise.
    floor_is_collapse: bool,
    /// The ridge of the least-squares fit that gives each row its first scores.
    least_squares_ridge: f64,
}

/// Each step that succeeds makes the next this much longer than EM's own.
const LENGTHENING: f64 = 1.5;
const LONGEST_STRIDE: f64 = 100.0;

/// Steps at each halving of the blur that eases a start into a known mixture.
const EASING_STEPS: usize = 3;

impl Em<'_> {
    fn run(&self, columns: ColumnParameters) -> Result<Run<Learned>> {
        let problem = &self.problem;
        let mut state = problem.state(columns);
        let squared = Problem { ridge: self.least_squares_ridge, ..*problem };
        let squares = squared.pass(&SquaredError, &mut state, Effort::OneStep, Curvature::None);
        // Gross outliers inflate those residuals, and under noise so wide a ridge would remove every component.
        let widest = if self.least_squares_ridge > 0.0 { 1.0 } else { f64::INFINITY };
        let residual =
            (squares.objective / problem.tiles.weight).sqrt().min(widest).max(self.floor);
        problem.rebalance(&mut state)?;
        let Some(known) = self.known else {
            return self.converge(self.visit(state, self.first_guess(residual)), Vec::new());
        };
        // A narrow component would pin each row to whichever cells it happens to start near.
        let narrowest = known.narrowest();
        let blurs = std::iter::successors(Some(residual), |blur| Some(0.5 * blur));
        for blur in blurs.take_while(|&blur| blur > 0.5 * narrowest).take(40) {
            let mut point = self.visit(state, known.blurred(blur));
            for _ in 0..EASING_STEPS {
                point = self.step(&point, 1.0, 0.0)?;
            }
            state = point.state;
        }
        self.converge(self.visit(state, known.clone()), Vec::new())
    }

    /// Components from half to twice the `residual` deviation, each half as common as the one before.
    fn first_guess(&self, residual: f64) -> NoiseMixture {
        let last = self.settings.components - 1;
        NoiseMixture::of((0..=last).map(|c| {
            let place = if last == 0 { 0.0 } else { 2.0 * c as f64 / last as f64 - 1.0 };
            (0.5_f64.powi(c as i32), 0.0, (residual * place.exp2()).max(self.floor))
        }))
    }

    /// An EM step for the scores, then the E step for everything else.
    fn visit(&self, mut state: State, noise: NoiseMixture) -> EStep {
        let loss = MixtureLoss::new(&noise);
        let totals = self.problem.pass(&loss, &mut state, Effort::OneStep, Curvature::Conditional);
        EStep { state, noise, totals }
    }

    /// The M steps of the columns and of the noise, each taken its stride times over.
    fn step(&self, from: &EStep, column_stride: f64, noise_stride: f64) -> Result<EStep> {
        let preconditioner = Preconditioner::new(&self.problem, &from.totals);
        let gradient = preconditioner.gradient(&from.state.columns, &from.totals);
        let columns = preconditioner.moved(&from.state.columns, &gradient, -column_stride);
        let mut state = State { columns, scores: from.state.scores.clone() };
        let mut noise = from.noise.clone();
        if self.known.is_none() && noise_stride > 0.0 {
            noise = noise.updated(
                &from.totals.tallies,
                self.settings.free_means,
                self.floor,
                noise_stride,
            );
            if self.problem.intercept {
                let mean = noise.mean();
                noise = noise.mapped(-mean, 1.0);
                state.columns.intercepts.iter_mut().for_each(|intercept| *intercept += mean);
            }
        }
        if self.problem.ridge > 0.0 {
            self.problem.rebalance(&mut state)?;
        }
        Ok(self.visit(state, noise))
    }

    /// Over-relaxed EM. Only steps that lower the objective are kept, and only a plain one can converge.
    fn converge(&self, mut point: EStep, mut history: Vec<f64>) -> Result<Run<Learned>> {
        let StoppingRule { tolerance, max_iterations: limit } = self.stopping;
        let initial = point.totals.objective;
        if !point.totals.objective.is_finite() {
            return Err(Error::numerical(
                "the likelihood overflowed: is the noise on the data's scale?",
            ));
        }
        let (mut stride, mut change, mut stop) = (1.0, f64::INFINITY, Stop::IterationLimit);
        while history.len() < limit && stop != Stop::Converged {
            self.problem.context.checkpoint(history.len(), limit)?;
            // Either M step alone is sure not to raise the objective; the two together almost never do.
            let strides = [(stride, stride), (1.0, 1.0), (1.0, 0.0), (0.0, 1.0)];
            stop = Stop::Converged;
            for &(columns, noise) in &strides[usize::from(stride == 1.0)..] {
                let next = self.step(&point, columns, noise)?;
                change =
                    (point.totals.objective - next.totals.objective) / self.problem.tiles.weight;
                if change > 0.0 {
                    point = next;
                }
                if change > tolerance {
                    (stride, stop) =
                        ((LENGTHENING * columns).clamp(1.0, LONGEST_STRIDE), Stop::IterationLimit);
                    break;
                } else if (columns, noise) == (1.0, 1.0) && change >= -tolerance {
                    break;
                }
            }
            history.push(point.totals.objective);
        }
        let EStep { state: State { columns, scores }, noise, totals } = point;
        let on_floor = |&deviation: &f64| deviation <= self.floor * (1.0 + 1e-6);
        Ok(Run {
            columns,
            termination: Termination {
                objective: totals.objective,
                stop,
                iterations: history.len(),
                change,
                gain: initial - totals.objective,
            },
            is_degenerate: self.floor_is_collapse
                && self.known.is_none()
                && noise.deviations().iter().any(on_floor),
            extra: Learned { noise, scores, history },
        })
    }

    /// EM leaves some rows in poor minima of their own. Moves those that a search improves, and goes on.
    fn reseat_rows(&self, best: &mut Run<Learned>) -> Result<()> {
        if best.termination.stop != Stop::Converged
            || best.termination.iterations >= self.stopping.max_iterations
        {
            return Ok(());
        }
        let (problem, noise) = (&self.problem, best.extra.noise.clone());
        let loss = MixtureLoss::searching(&noise, problem.tiles.columns, problem.rank);
        if !loss.has_rival_minima() {
            return Ok(());
        }
        let found = problem.score(&loss, &best.columns);
        let mut state =
            State { columns: best.columns.clone(), scores: std::mem::take(&mut best.extra.scores) };
        let current = problem.row_objectives(&loss, &state);
        let found = found.objectives.iter().zip(found.scores.chunks(problem.rank));
        for (kept, (&objectives, scores)) in
            current.into_iter().zip(state.scores.chunks_mut(problem.rank)).zip(found)
        {
            keep_better(kept, (objectives, scores));
        }
        *best = self.converge(self.visit(state, noise), std::mem::take(&mut best.extra.history))?;
        Ok(())
    }
}
