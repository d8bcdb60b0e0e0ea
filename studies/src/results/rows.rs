//! The results of a run, as rows and as a series for each estimator and metric.
//!
//! A *cell* is one scenario at one point of its parameter sweep, an *arm* is one estimator with its
//! settings, and a *unit* is one simulated data set. A *shard* is the part of a run that one
//! process made.

use latentkit_estimators::Settings;

use crate::design::{Arm, Cell, Design, Unit};
use crate::figure_options::{FigureOptions, StudyNames};
use crate::manifest::Manifest;
use crate::metrics::MetricInfo;
use crate::plan::Plan;
use crate::records::{FitRecord, Records, Score, Status};
use crate::shard::Shard;
use crate::source_files::Provenance;
use crate::theory_record::{CellTheory, MetricTheory, Prediction};

/// What a row, a summary or a verdict is about.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Key<'a> {
    /// The scenario's name.
    pub scenario: &'a str,
    /// The values of the parameters in [`Results::swept`].
    pub swept: &'a [String],
    /// The estimator's id.
    pub estimator: &'a str,
    /// The metric's name.
    pub metric: &'a str,
}

/// One line of `replicates.csv`.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Row<'a> {
    /// What was measured.
    pub key: Key<'a>,
    /// The sample size.
    pub n: usize,
    /// The replicate's number, from 0.
    pub replicate: usize,
    /// The metric's value, unless the fit failed or was skipped.
    pub value: Option<f64>,
    /// How the fit ended.
    pub status: Status,
}

/// One metric's scores of one arm in one cell, over all sample sizes and replicates.
#[derive(Clone, Copy)]
pub(super) struct Series<'a> {
    results: &'a Results,
    cell_index: usize,
    pub arm_index: usize,
    pub metric_index: usize,
}

impl<'a> Series<'a> {
    pub(super) fn design(self) -> &'a Design {
        self.results.design()
    }

    pub(super) fn cell(self) -> &'a Cell {
        &self.results.design().cells[self.cell_index]
    }

    pub(super) fn arm(self) -> &'a Arm {
        &self.cell().estimators[self.arm_index]
    }

    pub(super) fn metric(self) -> &'a MetricInfo {
        &self.results.design().metrics[self.metric_index]
    }

    pub(super) fn key(self) -> Key<'a> {
        Key {
            scenario: &self.cell().scenario,
            swept: self.cell().swept_values(self.arm()),
            estimator: &self.arm().id,
            metric: &self.metric().name,
        }
    }

    pub(super) fn theory(self) -> Option<&'a MetricTheory> {
        self.results
            .theory
            .get(self.cell_index)?
            .arms
            .get(self.arm_index)?
            .metrics
            .get(self.metric_index)
    }

    /// What theory predicts at size `n`.
    pub(super) fn prediction(self, n: usize) -> Option<Prediction> {
        *self.theory()?.predictions.get(self.cell().sizes.binary_search(&n).ok()?)?
    }

    /// The mean that theory predicts for an efficient estimator at size `n`.
    pub(super) fn efficient_mean(self, n: usize) -> Option<f64> {
        let means =
            self.results.theory.get(self.cell_index)?.efficient_means.get(self.metric_index)?;
        means.get(self.cell().sizes.binary_search(&n).ok()?).copied()
    }

    /// The series of the same cell and metric for another arm.
    pub(super) fn for_arm(self, arm_index: usize) -> Self {
        Self { arm_index, ..self }
    }

    /// Each replicate's fit at size `n`.
    pub(super) fn fits(self, n: usize) -> impl Iterator<Item = &'a FitRecord> {
        let unit = |replicate| Unit { cell: self.cell_index, n, replicate };
        let units = self.results.records.range(unit(0)..=unit(usize::MAX));
        units.map(move |(_, fits)| &fits[self.arm_index])
    }

    /// Each replicate's score at size `n`.
    pub(super) fn scores(self, n: usize) -> impl Iterator<Item = Score> {
        self.fits(n).map(move |fit| fit.scores[self.metric_index])
    }

    /// The values at size `n`, without those of failed and skipped fits.
    pub(super) fn values(self, n: usize) -> Vec<f64> {
        self.scores(n).map(|score| score.value).filter(|value| value.is_finite()).collect()
    }

    pub(super) fn failure_count(self, n: usize) -> usize {
        self.scores(n).filter(|score| score.status == Status::Failed).count()
    }
}

/// The rows of a finished study or shard.
pub struct Results {
    manifest: Manifest,
    records: Records,
    /// The number of units that were found on disk, and not run again.
    resumed: usize,
    /// The number of stored units that gained metrics or estimands.
    pub(crate) revised: usize,
    /// The theory of each cell, or of none.
    pub(crate) theory: Vec<CellTheory>,
}

impl Results {
    pub(crate) fn new(manifest: Manifest, records: Records, resumed: usize) -> Self {
        Self { manifest, records, resumed, revised: 0, theory: Vec::new() }
    }

    /// The names of the swept parameters.
    pub fn swept(&self) -> &[String] {
        &self.design().swept
    }

    /// The limits, variances and efficiencies that the run worked out, unless its study turns theory off.
    pub fn plan(&self) -> Option<Plan> {
        (!self.theory.is_empty()).then(|| Plan::new(self.design().clone(), self.theory.clone()))
    }

    /// The shard that these rows are, if they are not the whole study.
    pub fn shard(&self) -> Option<Shard> {
        self.manifest.shard
    }

    /// Every row, in the order of `replicates.csv`.
    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        self.records.iter().flat_map(move |(&Unit { cell, n, replicate }, fits)| {
            self.series_in(cell).map(move |series| {
                let Score { value, status } = fits[series.arm_index].scores[series.metric_index];
                Row {
                    key: series.key(),
                    n,
                    replicate,
                    value: value.is_finite().then_some(value),
                    status,
                }
            })
        })
    }

    /// The series of one cell, by arm and then by metric.
    pub(super) fn series_in(&self, cell_index: usize) -> impl Iterator<Item = Series<'_>> {
        let arms = 0..self.design().cells[cell_index].estimators.len();
        arms.flat_map(move |arm_index| {
            let metrics = 0..self.design().metrics.len();
            metrics.map(move |metric_index| Series {
                results: self,
                cell_index,
                arm_index,
                metric_index,
            })
        })
    }

    /// Each series with each of its sample sizes, ordered by cell, size, arm and metric.
    pub(super) fn series_by_size(&self) -> Vec<(Series<'_>, usize)> {
        let mut all = Vec::new();
        for (index, cell) in self.design().cells.iter().enumerate() {
            for &n in &cell.sizes {
                all.extend(self.series_in(index).map(|series| (series, n)));
            }
        }
        all
    }

    pub(crate) fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    pub(crate) fn records(&self) -> &Records {
        &self.records
    }

    pub(crate) fn into_records(self) -> Records {
        self.records
    }
}

/// These methods serve the reports of the `latentkit` crate.
#[doc(hidden)]
impl Results {
    pub fn design(&self) -> &Design {
        &self.manifest.design
    }

    /// The study's options for its figure, with `changes`. A change that cannot be drawn is refused.
    pub fn figure_options(
        &self,
        changes: &Settings,
    ) -> latentkit_estimators::Result<FigureOptions> {
        let design = self.design();
        let options = design.figure.updated(changes)?;
        // A filter may have removed the rows that the stored options name, so only changes are checked.
        let changed = FigureOptions::default().updated(changes)?;
        changed.check(&StudyNames {
            metrics: design.metrics.iter().map(|metric| &*metric.name).collect(),
            estimators: design.estimators.iter().map(String::as_str).collect(),
            scenarios: design.cells.iter().map(|cell| &*cell.scenario).collect(),
            swept: &design.swept,
            estimands: design.estimands.as_deref(),
        })?;
        options.check_style()?;
        Ok(options)
    }

    /// The version of the program that ran the study.
    pub fn program_version(&self) -> &str {
        &self.manifest.program_version
    }

    /// The command-line arguments that repeat the run, if there are any.
    pub fn command(&self) -> &[String] {
        &self.manifest.command
    }

    /// The text of the study file.
    pub fn study_file(&self) -> &str {
        &self.manifest.source
    }

    /// The study's Python code and the versions of its packages, if it has any.
    pub fn provenance(&self) -> Option<&Provenance> {
        self.manifest.provenance.as_ref()
    }

    /// The files that the folder has copies of, beside the study file.
    pub fn source_files(&self) -> &[String] {
        &self.manifest.files
    }

    /// Whether the run is from a release before 0.3. Those added the time of work that several
    /// estimators share to the first of them alone.
    pub fn charges_shared_work_once(&self) -> bool {
        ["0.1.", "0.2."].iter().any(|release| self.manifest.program_version.starts_with(release))
    }

    /// The number of replicates, over all cells and sizes.
    pub fn replicate_count(&self) -> usize {
        self.records.len()
    }

    /// The number of replicates that were found on disk, and gained metrics or estimands.
    pub fn revised_count(&self) -> usize {
        self.revised
    }

    /// The number of replicates that were found on disk, and not run again.
    pub fn resumed_count(&self) -> usize {
        self.resumed
    }
}
