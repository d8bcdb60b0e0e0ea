//! The design of a study, with every default and sweep written out. It is what a manifest stores.
//!
//! The terms are those of experimental design. A *cell* is one data-generating scenario at one point
//! of its sweep. An *arm* is one estimator with one choice of settings. A *unit* is one simulated
//! data set, to which every arm of its cell is fitted.
//!
//! A *sweep* is a grid of parameter values, and a *point* is one combination of them. A *row* of
//! the results is one metric's value for one fit.

use std::collections::BTreeMap;
use std::path::Path;

use latentkit_estimators::Settings;
use serde::{Deserialize, Serialize};

use crate::conclusion::Conclusion;
use crate::figure_options::{FigureOptions, TableOptions, on_one_line};
use crate::growth::Growth;
use crate::hash::StableHash;
use crate::metrics::MetricInfo;

/// The prefix of the fingerprint of code that another crate added to the registry.
pub(crate) const LINKED_PREFIX: &str = "linked:";

/// More rows than this would not fit in memory, nor finish.
pub(crate) const MAX_ROWS: f64 = 1e8;

/// The fixed cost of a fit, as an equivalent number of data rows.
const FIXED_COST_IN_ROWS: u64 = 500;

/// Everything that decides a study's rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Design {
    /// The study's name.
    pub name: String,
    /// The study's title.
    pub title: String,
    /// The claim that the study tests.
    pub claim: String,
    /// The seed that all others derive from.
    pub seed: u64,
    /// The metrics that score each fit.
    pub metrics: Vec<MetricInfo>,
    /// The names of the swept data-model parameters, and then of the swept estimator settings.
    pub swept: Vec<String>,
    /// The estimators' ids, in the study's order.
    pub estimators: Vec<String>,
    /// The options of the figure.
    pub figure: FigureOptions,
    /// The options of the tables.
    #[serde(default)]
    pub table: TableOptions,
    /// The estimator whose objective counts as the best known.
    pub reference: Option<Arm>,
    /// Each scenario at each point of its sweep.
    pub cells: Vec<Cell>,
    /// The estimands that were asked for, each by its full name or by its name without indices.
    #[serde(default)]
    pub estimands: Option<Vec<String>>,
    /// Whether estimates without a true value are stored too.
    #[serde(default)]
    pub keeps_estimates: bool,
    /// How loadings are compared with the true ones.
    #[serde(default = "Alignment::when_not_stored")]
    pub align: Alignment,
}

/// How estimated and true loadings are put on the same axes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Alignment {
    /// The truth is rotated to the estimator's own axes.
    #[default]
    EstimatorAxes,
    /// The estimate is rotated to the truth.
    Procrustes,
    /// The estimate's components are only given the order and signs of the true ones.
    Permutation,
}

impl Alignment {
    /// The alignment of a run whose manifest has no `align` field.
    pub(crate) fn when_not_stored() -> Self {
        Self::Permutation
    }
}

/// One scenario at one point of its sweep.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cell {
    /// The scenario's name.
    pub scenario: String,
    /// The value in each of the study's swept columns, or a blank where the cell has none.
    pub swept: Vec<String>,
    /// The (parameter, value) pairs that this scenario itself sweeps, sorted by name. They enter the seeds.
    pub point: Vec<(String, String)>,
    /// The data model's name.
    pub model: String,
    /// All the data model's parameters.
    pub parameters: Settings,
    /// A hash of the data model's code. It is empty for a built-in model.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub fingerprint: String,
    /// The columns of the largest data set. It is 0 until an outside data model has been probed.
    pub columns: usize,
    /// The rank asked of the estimators at the largest size.
    pub rank: usize,
    /// The rank that the study sets for every size, in place of the true one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fit_rank: Option<usize>,
    /// The sample sizes, ascending.
    pub sizes: Vec<usize>,
    /// The replicates' numbers, as ascending half-open ranges (start, end).
    pub replicates: Vec<(usize, usize)>,
    /// The estimators fitted here.
    pub estimators: Vec<Arm>,
    /// The program and arguments of an outside data model.
    #[serde(default)]
    pub command: Vec<String>,
    /// The parameters that grow with the sample size, each with its power law.
    #[serde(default)]
    pub per_n: BTreeMap<String, Growth>,
    /// The parameters that have no effect, given the values of the others.
    #[serde(default, rename = "unused")]
    pub inactive_parameters: Vec<String>,
    /// The parameters that the study sets or sweeps although they have no effect. They get a warning.
    #[serde(default, rename = "idle")]
    pub ignored_parameters: Vec<String>,
}

/// One estimator, with one choice of settings, in one cell.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Arm {
    /// The name in the results.
    pub id: String,
    /// The estimator's name in the catalogue.
    pub name: String,
    /// All the estimator's settings.
    pub settings: Settings,
    /// The program and arguments of an outside estimator.
    pub command: Vec<String>,
    /// A hash of the estimator's code. It is empty for a built-in estimator.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub fingerprint: String,
    /// The largest sample that is fitted. Larger ones are skipped.
    pub max_n: Option<usize>,
    /// The conclusion that theory predicts.
    pub expected: Option<Conclusion>,
    /// The limit of the subspace error as n → ∞.
    pub limit: Option<f64>,
    /// The (setting, value) pairs that the estimator sweeps.
    #[serde(default)]
    pub point: Vec<(String, String)>,
    /// The value in each of the study's swept columns. If it is empty, the cell's values apply.
    #[serde(default)]
    pub swept: Vec<String>,
    /// The rank selection before the fit and the bootstrap after it.
    #[serde(default)]
    pub steps: Steps,
}

/// What is done before and after an estimator's fit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Steps {
    /// The rank to fit, in place of the scenario's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rank: Option<usize>,
    /// The rule that selects the rank from the data.
    pub select_rank: Option<RankRule>,
    /// The number of bootstrap resamples behind the intervals.
    pub bootstrap: Option<usize>,
}

/// A rule that selects a rank. They are the rules of `latentkit rank`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RankRule {
    /// The rank that the command recommends.
    Recommended,
    /// The lowest rank within a standard error of the least held-out loss.
    HeldOut,
    /// The rank that cross-validation reports as parsimonious.
    Parsimonious,
    /// Horn's parallel analysis.
    Parallel,
}

/// One data set and all its fits: the unit of scheduling, sharding and resuming.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Unit {
    pub cell: usize,
    pub n: usize,
    pub replicate: usize,
}

/// Joins `name` and the values at a sweep's `point` into a label, such as `cosine, dim = 16`.
pub fn sweep_label<'a>(
    name: &str,
    point: impl IntoIterator<Item = &'a (String, String)>,
) -> String {
    point
        .into_iter()
        .fold(name.to_owned(), |label, (name, value)| format!("{label}, {name} = {value}"))
}

/// The value that a sweep's `point` gives to the parameter or setting `name`, if it sweeps that.
pub(crate) fn value_at<'a>(point: &'a [(String, String)], name: &str) -> Option<&'a String> {
    point.iter().find(|(swept, _)| swept == name).map(|(_, value)| value)
}

impl Cell {
    /// The number of replicates at each size.
    pub fn replicate_count(&self) -> usize {
        let lengths = self.replicates.iter().map(|(start, end)| end.saturating_sub(*start));
        lengths.fold(0, usize::saturating_add)
    }

    /// The rank that is asked at every size, or `None` if it grows with n.
    pub(crate) fn constant_rank(&self) -> Option<usize> {
        let Some(growth) = self.per_n.get("rank") else { return Some(self.rank) };
        // A manifest that has no `fit_rank` shows it by a rank that is not the true one.
        let largest = self.sizes.last().copied().unwrap_or(0);
        let is_true_rank = (growth.at(largest) - self.rank as f64).abs() <= 0.5;
        self.fit_rank.or((!is_true_rank).then_some(self.rank))
    }

    pub(crate) fn has_replicate(&self, replicate: usize) -> bool {
        self.replicates.iter().any(|&(start, end)| (start..end).contains(&replicate))
    }

    /// Whether the sample size and the replicate number of `unit` are among this cell's.
    pub(crate) fn plans(&self, unit: Unit) -> bool {
        self.sizes.contains(&unit.n) && self.has_replicate(unit.replicate)
    }

    /// The name in messages, such as `cosine, dim = 16`.
    pub fn label(&self) -> String {
        sweep_label(&self.scenario, &self.point)
    }

    /// The values of the study's swept columns in the rows of `arm`.
    pub fn swept_values<'a>(&'a self, arm: &'a Arm) -> &'a [String] {
        if arm.swept.is_empty() { &self.swept } else { &arm.swept }
    }

    /// Hashes the study's `seed`, the scenario's name and the sweep point. The seeds of this cell's
    /// replicates derive from the result.
    pub(crate) fn seed_hash(&self, seed: u64) -> StableHash {
        let scenario = StableHash::new().number(seed).text(&self.scenario);
        self.point.iter().fold(scenario, |hash, (name, value)| hash.text(name).text(value))
    }
}

impl Arm {
    /// The name in messages, such as `wlra, ridge = 0.1`.
    pub fn label(&self) -> String {
        sweep_label(&self.id, &self.point)
    }

    /// Whether the estimator is an outside program or comes from another crate.
    pub(crate) fn is_user_code(&self) -> bool {
        !self.command.is_empty() || self.fingerprint.starts_with(LINKED_PREFIX)
    }

    /// Whether `max_n` rules out a sample of `n` rows.
    pub(crate) fn skips_size(&self, n: usize) -> bool {
        self.max_n.is_some_and(|max_n| n > max_n)
    }

    /// Whether `other` equals this arm apart from `expected`, `limit` and `swept`, which affect no
    /// fit.
    pub(crate) fn gives_same_rows_as(&self, other: &Self) -> bool {
        let without_command = |arm: &Self| Self {
            expected: None,
            limit: None,
            swept: Vec::new(),
            command: Vec::new(),
            ..arm.clone()
        };
        // A run that is rebuilt from its folder knows only the last part of an absolute path.
        let is_same_word = |(a, b): (&String, &String)| {
            let [a, b] = [a, b].map(|word| Path::new(word.trim_start_matches("./")));
            a.ends_with(b) || b.ends_with(a)
        };
        without_command(self) == without_command(other)
            && self.command.len() == other.command.len()
            && self.command.iter().zip(&other.command).all(is_same_word)
    }
}

impl Design {
    /// Every unit, in the order of the results.
    pub(crate) fn units(&self) -> Vec<Unit> {
        let mut units = Vec::new();
        for (index, cell) in self.cells.iter().enumerate() {
            for &n in &cell.sizes {
                let replicates = cell.replicates.iter().flat_map(|&(start, end)| start..end);
                units.extend(replicates.map(|replicate| Unit { cell: index, n, replicate }));
            }
        }
        units
    }

    /// Each metric's name and fingerprint, which together identify its code.
    pub(crate) fn metric_versions(&self) -> Vec<(&String, &String)> {
        self.metrics.iter().map(|metric| (&metric.name, &metric.fingerprint)).collect()
    }

    /// Whether `other` has the same metrics in the same order, and stores the same estimates.
    pub(crate) fn measures_the_same_as(&self, other: &Self) -> bool {
        self.metric_versions() == other.metric_versions()
            && self.estimands == other.estimands
            && self.keeps_estimates == other.keeps_estimates
    }

    /// Whether any estimator, data model or metric comes from another crate.
    pub fn links_other_code(&self) -> bool {
        let models = self.cells.iter().map(|cell| &cell.fingerprint);
        let arms = self.cells.iter().flat_map(|cell| &cell.estimators).map(|arm| &arm.fingerprint);
        let metrics = self.metrics.iter().map(|metric| &metric.fingerprint);
        models.chain(arms).chain(metrics).any(|fingerprint| fingerprint.starts_with(LINKED_PREFIX))
    }

    /// Whether any estimator, data model or metric is an outside program.
    pub fn has_commands(&self) -> bool {
        let arms = self.cells.iter().flat_map(|cell| &cell.estimators).chain(&self.reference);
        let mut commands =
            self.cells.iter().map(|cell| &cell.command).chain(arms.map(|arm| &arm.command));
        let is_program = |hash: &String| !hash.is_empty() && !hash.starts_with(LINKED_PREFIX);
        commands.any(|command| !command.is_empty())
            || self.metrics.iter().any(|metric| is_program(&metric.fingerprint))
    }

    /// Whether the rows of `arm` in `cell` depend on any code that is not built in.
    ///
    /// Such code may read files or modules that no hash covers, so its rows are checked by running it.
    pub(crate) fn depends_on_user_code(&self, cell: &Cell, arm: &Arm) -> bool {
        arm.is_user_code()
            || !cell.command.is_empty()
            || cell.fingerprint.starts_with(LINKED_PREFIX)
            || self.reference.as_ref().is_some_and(Arm::is_user_code)
            || self.metrics.iter().any(|metric| !metric.fingerprint.is_empty())
    }

    /// Puts the title and each figure label on one line, which is all that a legend or a table cell has.
    pub(crate) fn flatten_labels(&mut self) {
        let FigureOptions { legend, curve, x_label, y_label, .. } = &mut self.figure;
        let curves = curve.iter_mut().map(|curve| &mut curve.label);
        let others = [x_label.as_mut(), y_label.as_mut(), Some(&mut self.title)];
        for label in legend.values_mut().chain(curves).chain(others.into_iter().flatten()) {
            *label = on_one_line(label);
        }
    }

    /// The number of fits. It is a float because an absurd design would overflow an integer.
    pub fn fit_count(&self) -> f64 {
        let in_cell = |cell: &Cell| {
            cell.sizes.len() as f64 * cell.replicate_count() as f64 * cell.estimators.len() as f64
        };
        self.cells.iter().map(in_cell).sum()
    }

    /// A rough measure of a unit's work, for balancing shards and for the progress bar. It is (n +
    /// `FIXED_COST_IN_ROWS`) × columns × (1 + the number of arms that are fitted at this n).
    pub(crate) fn cost(&self, unit: Unit) -> u64 {
        let cell = &self.cells[unit.cell];
        let passes = 1 + cell.estimators.iter().filter(|arm| !arm.skips_size(unit.n)).count();
        let rows = (unit.n as u64).saturating_add(FIXED_COST_IN_ROWS);
        rows.saturating_mul((cell.columns as u64).saturating_mul(passes as u64))
    }
}
