//! A study with every default and sweep written out. It is what a manifest stores.

use std::collections::BTreeMap;

use latentkit_estimators::Settings;
use serde::{Deserialize, Serialize};

use crate::conclusion::Conclusion;
use crate::figure_options::{FigureOptions, TableOptions, on_one_line};
use crate::hash::StableHash;
use crate::metrics::MetricInfo;

/// Everything that decides a study's rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Design {
    /// The study's name.
    pub name: String,
    /// Its title.
    pub title: String,
    /// What it tests.
    pub claim: String,
    /// The seed that all others derive from.
    pub seed: u64,
    /// What is measured of each fit.
    pub metrics: Vec<MetricInfo>,
    /// The names of the swept parameters, and then of the swept settings.
    pub swept: Vec<String>,
    /// The estimators' ids, in the study's order.
    pub estimators: Vec<String>,
    /// How to draw it.
    pub figure: FigureOptions,
    /// How its tables are set.
    #[serde(default)]
    pub table: TableOptions,
    /// The estimator whose objective counts as the best known.
    pub reference: Option<Arm>,
    /// Each scenario at each point of its sweep.
    pub cells: Vec<Cell>,
    /// The estimands that were asked for, by name or by the name without indices.
    #[serde(default)]
    pub estimands: Option<Vec<String>>,
    /// Whether estimates without a true value are stored too.
    #[serde(default)]
    pub keeps_estimates: bool,
    /// How loadings are compared with the true ones.
    #[serde(default = "Alignment::of_earlier_releases")]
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
    /// What a manifest without `align` was run with.
    pub(crate) fn of_earlier_releases() -> Self {
        Self::Permutation
    }
}

/// One scenario at one point of its sweep.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cell {
    /// The scenario's name.
    pub scenario: String,
    /// Its value for each of the study's swept parameters; blank where it has none.
    pub swept: Vec<String>,
    /// The (parameter, value) pairs that this scenario itself sweeps, by name. They enter the seeds.
    pub point: Vec<(String, String)>,
    /// The data model's name.
    pub model: String,
    /// All its parameters.
    pub parameters: Settings,
    /// A hash of its code, if that is not latentkit's own.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub fingerprint: String,
    /// The columns of its largest data set; 0 until an outside data model has shown them.
    pub columns: usize,
    /// The rank asked of the estimators.
    pub rank: usize,
    /// The sample sizes, ascending.
    pub sizes: Vec<usize>,
    /// The replicates' numbers, as ascending ranges (first, one past the last).
    pub replicates: Vec<(usize, usize)>,
    /// The estimators fitted here.
    pub estimators: Vec<Arm>,
    /// The program and arguments of an outside data model.
    #[serde(default)]
    pub command: Vec<String>,
    /// The parameters that are these multiples of n.
    #[serde(default)]
    pub per_n: BTreeMap<String, f64>,
    /// The parameters that have no effect here.
    #[serde(default, rename = "unused")]
    pub inactive_parameters: Vec<String>,
    /// Those of them that the study sets or sweeps all the same.
    #[serde(default, rename = "idle")]
    pub ignored_parameters: Vec<String>,
}

/// One estimator in one cell.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Arm {
    /// Its name in the results.
    pub id: String,
    /// Its name in the catalogue.
    pub name: String,
    /// All its settings.
    pub settings: Settings,
    /// The program and arguments of an outside estimator.
    pub command: Vec<String>,
    /// A hash of its code, if that is not latentkit's own.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub fingerprint: String,
    /// Larger samples are skipped.
    pub max_n: Option<usize>,
    /// What theory says.
    pub expected: Option<Conclusion>,
    /// The subspace error at n = ∞.
    pub limit: Option<f64>,
    /// The (setting, value) pairs that it sweeps.
    #[serde(default)]
    pub point: Vec<(String, String)>,
    /// Its value in each of the study's swept columns. Folders of the first release have those of the cell alone.
    #[serde(default)]
    pub swept: Vec<String>,
    /// What is done around the fit.
    #[serde(default)]
    pub steps: Steps,
}

/// What is done before and after an estimator's fit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Steps {
    /// The rank that it is asked for, whatever the scenario's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rank: Option<usize>,
    /// How the rank is chosen first.
    pub select_rank: Option<RankRule>,
    /// The resamples behind its intervals.
    pub bootstrap: Option<usize>,
}

/// A way to choose a rank, as `latentkit rank` has them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RankRule {
    /// The rank that the command recommends.
    Recommended,
    /// The lowest rank within a standard error of the least held-out loss.
    HeldOut,
    /// The parsimonious one.
    Parsimonious,
    /// Parallel analysis.
    Parallel,
}

/// One data set and all its fits: the unit of scheduling, sharding and resuming.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Unit {
    pub cell: usize,
    pub n: usize,
    pub replicate: usize,
}

/// How the fingerprint of another crate's code begins.
pub(crate) const LINKED: &str = "linked:";

/// More rows than this would not fit in memory, nor finish.
pub(crate) const MOST_ROWS: f64 = 1e8;

/// What a fit costs before its first row, in rows.
const FIXED_COST: u64 = 500;

/// `name`, followed by the values of a sweep's `point`.
pub fn sweep_label<'a>(
    name: &str,
    point: impl IntoIterator<Item = &'a (String, String)>,
) -> String {
    point
        .into_iter()
        .fold(name.to_owned(), |label, (name, value)| format!("{label}, {name} = {value}"))
}

impl Cell {
    /// The number of replicates at each size.
    pub fn replicate_count(&self) -> usize {
        self.replicates
            .iter()
            .map(|(first, end)| end.saturating_sub(*first))
            .fold(0, usize::saturating_add)
    }

    pub(crate) fn has(&self, n: usize, replicate: usize) -> bool {
        self.sizes.contains(&n)
            && self.replicates.iter().any(|&(first, end)| (first..end).contains(&replicate))
    }

    /// Its name in messages, such as `cosine, dim = 16`.
    pub fn label(&self) -> String {
        sweep_label(&self.scenario, &self.point)
    }

    /// The values of the study's swept columns in the rows of `arm`.
    pub fn swept_values<'a>(&'a self, arm: &'a Arm) -> &'a [String] {
        if arm.swept.is_empty() { &self.swept } else { &arm.swept }
    }

    /// Whether its data model is not latentkit's own.
    fn has_foreign_model(&self) -> bool {
        !self.command.is_empty() || self.fingerprint.starts_with(LINKED)
    }

    pub(crate) fn hash(&self, seed: u64) -> StableHash {
        let scenario = StableHash::new().number(seed).text(&self.scenario);
        self.point.iter().fold(scenario, |hash, (name, value)| hash.text(name).text(value))
    }
}

impl Arm {
    /// Its name in messages, such as `wlra, ridge = 0.1`.
    pub fn label(&self) -> String {
        sweep_label(&self.id, &self.point)
    }

    /// Whether its estimator is not latentkit's own.
    pub(crate) fn is_foreign(&self) -> bool {
        !self.command.is_empty() || self.fingerprint.starts_with(LINKED)
    }

    /// Whether `other` gives the same rows. What only annotates them may differ.
    pub(crate) fn fits_like(&self, other: &Self) -> bool {
        let bare =
            |arm: &Self| Self { expected: None, limit: None, swept: Vec::new(), ..arm.clone() };
        bare(self) == bare(other)
    }
}

impl Design {
    /// Every unit, in the order of the results.
    pub(crate) fn units(&self) -> impl Iterator<Item = Unit> {
        self.cells.iter().enumerate().flat_map(|(index, cell)| {
            let replicates = || cell.replicates.iter().flat_map(|&(first, end)| first..end);
            cell.sizes.iter().flat_map(move |&n| {
                replicates().map(move |replicate| Unit { cell: index, n, replicate })
            })
        })
    }

    /// Whether any estimator, data model or metric is another crate's.
    pub(crate) fn links_other_code(&self) -> bool {
        let of_cells = self.cells.iter().flat_map(|cell| {
            cell.estimators.iter().map(|arm| &*arm.fingerprint).chain([&*cell.fingerprint])
        });
        of_cells
            .chain(self.metrics.iter().map(|metric| &*metric.fingerprint))
            .any(|fingerprint| fingerprint.starts_with(LINKED))
    }

    /// Whether code that is not latentkit's own has a part in the rows of `arm` in `cell`.
    ///
    /// Such code may read files or modules that no hash covers, so its rows are checked by running it.
    pub(crate) fn depends_on_foreign_code(&self, cell: &Cell, arm: &Arm) -> bool {
        arm.is_foreign()
            || cell.has_foreign_model()
            || self.reference.as_ref().is_some_and(Arm::is_foreign)
            || self.metrics.iter().any(|metric| !metric.fingerprint.is_empty())
    }

    /// Puts each label on one line, which is all that a legend or the cell of a table has.
    pub(crate) fn flatten_labels(&mut self) {
        let FigureOptions { legend, curve, x_label, y_label, .. } = &mut self.figure;
        let curves = curve.iter_mut().map(|curve| &mut curve.label);
        let others = [x_label.as_mut(), y_label.as_mut(), Some(&mut self.title)];
        for label in legend.values_mut().chain(curves).chain(others.into_iter().flatten()) {
            *label = on_one_line(label);
        }
    }

    /// The number of fits.
    pub fn fit_count(&self) -> f64 {
        self.cells
            .iter()
            .map(|cell| {
                cell.sizes.len() as f64
                    * cell.replicate_count() as f64
                    * cell.estimators.len() as f64
            })
            .sum()
    }

    /// A rough measure of a unit's work, for balancing shards and for the progress bar.
    pub(crate) fn cost(&self, unit: Unit) -> u64 {
        let cell = &self.cells[unit.cell];
        let fits = cell
            .estimators
            .iter()
            .filter(|arm| arm.max_n.is_none_or(|most| unit.n <= most))
            .count();
        (unit.n as u64)
            .saturating_add(FIXED_COST)
            .saturating_mul((cell.columns as u64).saturating_mul(fits as u64 + 1))
    }
}

/// Ascending numbers as ranges (first, one past the last).
pub(crate) fn as_ranges(ascending: impl Iterator<Item = usize>) -> Vec<(usize, usize)> {
    let mut ranges: Vec<(usize, usize)> = Vec::new();
    for number in ascending {
        match ranges.last_mut() {
            Some((_, end)) if *end == number => *end += 1,
            _ => ranges.push((number, number + 1)),
        }
    }
    ranges
}
