//! Works out the theory of each cell: chooses the tables that stand for its population, and fits its estimators to them.
//!
//! A *cell* is one scenario at one point of its parameter sweep, and an *arm* is one estimator with its settings.
//! The tables' sizes follow from the design alone, so the result does not depend on the machine.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::atomic::Ordering;

use latentkit_estimators::{Context, Estimator, Observation, Ridge, memory};

use super::guard::{Attempt, catch_failure};
use super::options::RunOptions;
use super::replicate::{UnitRunner, weighted_data};
use super::requirements::draw_bytes;
use super::trial::{data_for, input_refusal};
use crate::design::{Arm, Cell};
use crate::error::{Result, StudyError};
use crate::metrics::MetricInfo;
use crate::models::{Draw, Population, Sample};
use crate::redaction::without_folders;
use crate::seeds::Seeds;
use crate::spec::{CellParts, DataSource, Part, ResolvedStudy};
use crate::theory::{
    Distribution, Pilot, PilotTable, Request, Truth, describe_arm, efficient_means,
};
use crate::theory_record::{ArmTheory, CellTheory};

/// A random truth is drawn this many times, and each gets two samples, whose difference shows their error.
const TRUTHS: usize = 3;
const SAMPLES: usize = 2 * TRUTHS;

/// The theory of an arm gets one row for this many that the study fits. A row's influence costs several times
/// as much as the row costs an estimator that needs only moments, and so such a one gets fewer.
const STUDY_ROWS_PER_ROW: usize = 24;
const STUDY_ROWS_PER_MOMENT_ROW: usize = 96;

/// A plan has at least this many rows for each arm, and a table with exact moments at least the second number.
const MIN_PLAN_ROWS: usize = 60_000;
const MIN_MOMENT_ROWS: usize = 4000;

/// An arm never has more rows or cells than these. With exact moments, variances are within 1% at the last number.
const MAX_ROWS: usize = 400_000;
const MAX_CELLS: usize = 20_000_000;
const MAX_MOMENT_ROWS: usize = 100_000;

/// A table is of no use with fewer rows than this for each column, or for each pattern.
const MIN_ROWS_PER_COLUMN: usize = 25;
const MIN_ROWS_PER_PATTERN: usize = 4;

/// The fits to the samples would be a large part of a study that has fewer fits of an arm than this.
const MIN_STUDY_FITS: usize = 5 * SAMPLES;

/// With up to this many loadings, a variance from the smallest table takes only milliseconds.
const MAX_FREE_LOADINGS: usize = 100;

/// A run draws this many estimates for each replicate, within these bounds. A plan draws the most.
const DRAWS_PER_REPLICATE: usize = 3;
const MIN_DRAWS: usize = 80;
const MAX_DRAWS: usize = 600;

const TOO_SMALL: &str = "the prediction needs a large simulated sample, which would take too long for so small \
        a study; a plan of the study does compute it";

/// Why theory is wanted, which decides how much it may cost.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// To stand beside the replicates, at a small part of their cost.
    Run,
    Plan,
}

/// How a set of tables stands for the population.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Route {
    Moments,
    Patterns,
    Samples,
}

/// The theory of each cell of a probed `study`. Its only error is a cancellation: any other is the reason for a blank.
pub(super) fn theory(
    study: &ResolvedStudy,
    purpose: Purpose,
    target_error: f64,
    options: &RunOptions,
) -> Result<Vec<CellTheory>> {
    let context = Context::default().with_threads(options.thread_count());
    let cells = context.map(study.design.cells.iter().zip(&study.parts), |(cell, parts)| {
        let request = Request {
            metrics: if purpose == Purpose::Run { &study.design.metrics } else { &[] },
            sizes: &cell.sizes,
            replicates: cell.replicate_count(),
            target_error,
        };
        let mut planner = Planner {
            runner: UnitRunner::new(study, options.cancel.clone()),
            context: Context::default().with_threads(1).with_cancellation(options.cancel.clone()),
            seed: study.design.seed,
            cell,
            parts,
            purpose,
            request,
            tables: BTreeMap::new(),
        };
        planner.cell_theory()
    });
    if options.cancel.load(Ordering::Relaxed) {
        return Err(StudyError::interrupted());
    }
    Ok(cells)
}

/// Runs `work`, and turns any failure into a reason.
fn attempt<T>(work: impl FnOnce() -> latentkit_estimators::Result<T>) -> Attempt<T> {
    catch_failure(work).map_err(|error| error.to_string())?
}

/// The last line of a `reason`, which of a traceback is the exception, without the folders of any path.
fn brief(reason: &str) -> String {
    without_folders(reason.trim_end().lines().last().unwrap_or_default())
}

/// Whether the subspace of `estimator` on complete, unweighted rows depends on their means and covariance alone.
fn needs_only_moments(estimator: &dyn Estimator) -> bool {
    let is_least_squares = matches!(estimator.joint_likelihood(), Some(Observation::Gaussian(_)));
    estimator.accepts().covariance
        || (is_least_squares && estimator.roles().ridge != Some(Ridge::HeldOut))
}

struct Planner<'a> {
    runner: UnitRunner<'a>,
    context: Context,
    seed: u64,
    cell: &'a Cell,
    parts: &'a CellParts,
    purpose: Purpose,
    request: Request<'a>,
    /// The tables that have been made, by their route and their number of rows. The arms share them.
    tables: BTreeMap<(Route, usize), Rc<Vec<PilotTable>>>,
}

impl<'a> Planner<'a> {
    fn cell_theory(&mut self) -> CellTheory {
        let mut theory =
            CellTheory { target_error: self.request.target_error, ..CellTheory::default() };
        let truth = match self.truth() {
            Ok(truth) => truth,
            Err(reason) => {
                theory.arms = self
                    .cell
                    .estimators
                    .iter()
                    .map(|arm| ArmTheory::unknown(arm.limit, &brief(&reason)))
                    .collect();
                return theory;
            }
        };
        theory.metric = truth.target.main_metric().name.to_owned();
        let bound = self.efficient_distribution().and_then(|distribution| {
            Ok((
                distribution.variance(),
                attempt(|| efficient_means(&distribution, &self.request))?,
            ))
        });
        match bound {
            Ok((variance, means)) => (theory.bound, theory.efficient_means) = (variance, means),
            Err(reason) => theory.no_bound = format!("there is no bound: {}", brief(&reason)),
        }
        for (arm, part) in self.cell.estimators.iter().zip(&self.parts.estimators) {
            let described = self.arm_theory(arm, part);
            theory.arms.push(
                described.unwrap_or_else(|reason| ArmTheory::unknown(arm.limit, &brief(&reason))),
            );
        }
        theory
    }

    fn source(&self) -> &'a DataSource {
        self.parts.source(self.cell.sizes[0])
    }

    fn population(&self) -> Option<&'a dyn Population> {
        self.source().model.as_linked()?.population()
    }

    /// The truth of a small data set, or the reason that the cell has no theory.
    fn truth(&mut self) -> Attempt<Truth> {
        let is_predictable = |metric: &MetricInfo| {
            metric.definition().is_some_and(|metric| metric.of_loadings.is_some())
        };
        if !self.cell.per_n.is_empty() {
            return Err("the model changes with n".to_owned());
        } else if self.cell.rank != self.source().true_rank {
            return Err("the rank that is fitted is not the true one".to_owned());
        } else if self.purpose == Purpose::Run && !self.request.metrics.iter().any(is_predictable) {
            return Err("theory predicts none of the study's metrics".to_owned());
        }
        Truth::from_sample(&self.small_sample(0)?)
            .ok_or_else(|| "the data model has no true subspace or mixing".to_owned())
    }

    /// The request for the `index`-th table of `n` rows. Its seeds are none of the study's own.
    fn request_for(&self, n: usize, index: usize) -> Draw {
        let cell = self.cell.seed_hash(self.seed).text("theory");
        let mut draw = Seeds::new(cell, n, index).draw(false);
        draw.truth_seed = Seeds::new(cell, n, index * TRUTHS / SAMPLES).draw(false).truth_seed;
        draw
    }

    fn draw(&mut self, n: usize, index: usize) -> Attempt<Sample> {
        attempt(|| self.context.checkpoint(0, 0))?;
        // All the tables of an arm are held at once.
        let bytes = (SAMPLES - index) as f64 * draw_bytes(self.source(), n, false);
        attempt(|| memory::require(bytes, || "a large sample".to_owned()))?;
        let drawn = self
            .runner
            .draw(self.source(), &self.request_for(n, index))
            .map_err(|error| error.to_string())?;
        Ok(drawn.map_err(|cause| format!("the data model failed: {cause}"))?.sample)
    }

    /// A data set that shows the truth of the `index`-th table. Only a built-in model is asked for a size that the study lacks.
    fn small_sample(&mut self, index: usize) -> Attempt<Sample> {
        self.draw(
            if self.cell.fingerprint.is_empty() || self.population().is_some() {
                2
            } else {
                self.cell.sizes[0]
            },
            index,
        )
    }

    /// The index of one table for each distinct truth.
    fn distinct_truths(&mut self) -> Attempt<Vec<usize>> {
        let is_fixed = Truth::from_sample(&self.small_sample(0)?)
            == Truth::from_sample(&self.small_sample(SAMPLES - 1)?);
        Ok((0..SAMPLES).step_by(if is_fixed { SAMPLES } else { SAMPLES / TRUTHS }).collect())
    }

    /// The rows that an arm's tables may have in all, if they may have one for every `share` of the study's.
    fn budget(&self, share: usize) -> usize {
        let sizes = self.cell.sizes.iter().fold(0, |sum: usize, &n| sum.saturating_add(n));
        let least = if self.purpose == Purpose::Plan { MIN_PLAN_ROWS } else { 0 };
        let rows = (sizes.saturating_mul(self.request.replicates) / share).max(least);
        rows.min(MAX_ROWS).min(MAX_CELLS / self.cell.columns.max(1))
    }

    /// Whether the study is large enough to pay for the variance of an estimator that needs only moments.
    fn affords_variance(&self) -> bool {
        self.cell.columns * self.cell.rank <= MAX_FREE_LOADINGS
            || self.budget(STUDY_ROWS_PER_MOMENT_ROW) >= MIN_MOMENT_ROWS
    }

    fn distribution(&self, pilots: &[Pilot], exact_limit: Option<f64>) -> Attempt<Distribution> {
        let draws = match self.purpose {
            Purpose::Run => DRAWS_PER_REPLICATE
                .saturating_mul(self.request.replicates)
                .clamp(MIN_DRAWS, MAX_DRAWS),
            Purpose::Plan => MAX_DRAWS,
        };
        attempt(|| {
            Distribution::new(pilots, exact_limit, draws, &mut self.request_for(0, 0).rng(0))
        })
    }

    /// The distribution of an estimator that attains the Cramér–Rao bound.
    fn efficient_distribution(&mut self) -> Attempt<Distribution> {
        let population = self.population().ok_or("the data model does not state its likelihood")?;
        let truths = self.distinct_truths()?;
        let are_all_quick = self
            .parts
            .estimators
            .iter()
            .all(|part| part.as_linked().is_some_and(needs_only_moments));
        if are_all_quick && !self.affords_variance() {
            return Err(TOO_SMALL.to_owned());
        }
        let effort = self.budget(if are_all_quick {
            STUDY_ROWS_PER_ROW * STUDY_ROWS_PER_MOMENT_ROW
        } else {
            STUDY_ROWS_PER_MOMENT_ROW
        });
        let mut pilots = Vec::new();
        for &index in &truths {
            let root = attempt(|| {
                population.bound(self.request_for(0, index).truth_seed, effort / truths.len())
            })?;
            pilots.push(
                Pilot::efficient(&self.small_sample(index)?, root)
                    .ok_or("the data model has no loadings")?,
            );
        }
        self.distribution(&pilots, None)
    }

    /// The theory of one arm, by the most exact route that applies to it.
    fn arm_theory(&mut self, arm: &Arm, part: &Part<dyn Estimator>) -> Attempt<ArmTheory> {
        if arm.steps.select_rank.is_some()
            || arm.steps.rank.is_some_and(|rank| rank != self.cell.rank)
        {
            return Err("the fitted rank may differ from the true rank".to_owned());
        } else if self.purpose == Purpose::Run && part.as_command().is_some() {
            return Err(
                "a run calls an outside program only on the study's replicates; a plan of \
                    the study estimates its limit"
                    .to_owned(),
            );
        }
        let estimator = self.runner.estimator(part).map_err(|error| error.to_string())?;
        if estimator.accepts().targets {
            return Err("a supervised network has no asymptotic theory".to_owned());
        }
        // A user's code may not scale, so a run asks no more of it than the study does.
        let largest = self
            .cell
            .sizes
            .last()
            .copied()
            .filter(|_| self.purpose == Purpose::Run && arm.is_user_code());
        let max_rows = [arm.max_n, largest].into_iter().flatten().min().unwrap_or(usize::MAX);
        let is_quick = needs_only_moments(&*estimator);
        let rows =
            self.budget(if is_quick { STUDY_ROWS_PER_MOMENT_ROW } else { STUDY_ROWS_PER_ROW });

        let exact_tables = match is_quick {
            true => self
                .tables(Route::Moments, rows.clamp(MIN_MOMENT_ROWS, MAX_MOMENT_ROWS).min(max_rows)),
            false => self.tables(Route::Patterns, rows.min(max_rows)),
        };
        let pilots = match exact_tables.and_then(|tables| self.pilots(arm, &*estimator, &tables)) {
            Ok(pilots) => pilots,
            Err(_) => {
                let fits = self.request.replicates.saturating_mul(self.cell.sizes.len());
                if self.purpose == Purpose::Run && fits < MIN_STUDY_FITS {
                    return Err(TOO_SMALL.to_owned());
                }
                let tables = self.tables(Route::Samples, (rows / SAMPLES).min(max_rows))?;
                self.pilots(arm, &*estimator, &tables)?
            }
        };
        let distribution = self.distribution(&pilots, arm.limit)?;
        attempt(|| describe_arm(&distribution, &self.request))
    }

    fn pilots(
        &self,
        arm: &Arm,
        estimator: &dyn Estimator,
        tables: &[PilotTable],
    ) -> Attempt<Vec<Pilot>> {
        let no_variance =
            (needs_only_moments(estimator) && !self.affords_variance()).then_some(TOO_SMALL);
        let fit = |(index, table): (usize, &PilotTable)| {
            let data = attempt(|| weighted_data(&table.sample))?;
            if let Some(reason) = input_refusal(estimator, &data) {
                return Err(reason.to_owned());
            }
            let seeds =
                Seeds::new(self.cell.seed_hash(self.seed).text("theory"), data.rows(), index);
            let context = self.context.clone().with_seed(seeds.for_estimator(&arm.id));
            attempt(|| {
                let data = data_for(estimator, &table.sample, data)?;
                Pilot::fit(estimator, table, &data, no_variance, &context)
            })
        };
        tables.iter().enumerate().map(fit).collect()
    }

    /// The tables of a `route`, each of about so many `rows`.
    fn tables(&mut self, route: Route, rows: usize) -> Attempt<Rc<Vec<PilotTable>>> {
        if let Some(tables) = self.tables.get(&(route, rows)) {
            return Ok(tables.clone());
        } else if rows < MIN_ROWS_PER_COLUMN * self.cell.columns {
            let reason = if self.purpose == Purpose::Run {
                TOO_SMALL
            } else {
                "a large sample would have too many cells"
            };
            return Err(reason.to_owned());
        }
        let tables = match route {
            Route::Samples => (0..SAMPLES)
                .map(|index| self.draw(rows, index).map(PilotTable::drawn))
                .collect::<Attempt<_>>()?,
            Route::Moments => self.moment_matched_tables(rows)?,
            Route::Patterns => {
                let patterns = self.population().and_then(Population::patterns);
                let patterns = patterns
                    .filter(|patterns| rows >= MIN_ROWS_PER_PATTERN * patterns.probabilities.len());
                vec![PilotTable::enumerated(
                    self.small_sample(0)?,
                    &patterns.ok_or("there are too many patterns")?,
                    rows,
                )]
            }
        };
        Ok(self.tables.entry((route, rows)).or_insert(Rc::new(tables)).clone())
    }

    fn moment_matched_tables(&mut self, rows: usize) -> Attempt<Vec<PilotTable>> {
        const UNKNOWN: &str = "the moments are not known";
        let population = self.population().ok_or(UNKNOWN)?;
        let mut tables = Vec::new();
        for index in self.distinct_truths()? {
            let moments =
                population.moments(self.request_for(rows, index).truth_seed).ok_or(UNKNOWN)?;
            tables.push(
                PilotTable::moment_matched(self.draw(rows, index)?, &moments).ok_or(UNKNOWN)?,
            );
        }
        Ok(tables)
    }
}
