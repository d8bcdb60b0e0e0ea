//! A study with every default and sweep written out. It is what a manifest stores.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use latentkit_estimators::Settings;
use serde::{Deserialize, Serialize};

use crate::conclusion::Conclusion;
use crate::metrics::Metric;
use crate::seeds::StableHash;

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
    pub metrics: Vec<Metric>,
    /// The names of the swept parameters.
    pub swept: Vec<String>,
    /// The estimators' ids, in the study's order.
    pub estimators: Vec<String>,
    /// How to draw it.
    pub figure: FigureOptions,
    /// The estimator whose objective counts as the best known.
    pub reference: Option<Arm>,
    /// Each scenario at each point of its sweep.
    pub cells: Vec<Cell>,
}

/// How a study is drawn and tabulated.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FigureOptions {
    /// What runs along the horizontal axis: `n`, `scenario` or a swept parameter. Empty chooses.
    pub x: String,
    /// The metrics to draw. Empty means all.
    pub metrics: Vec<Metric>,
    /// Panels in a row; 0 chooses.
    pub columns: usize,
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
    /// The columns of a data set.
    pub columns: usize,
    /// The rank asked of the estimators.
    pub rank: usize,
    /// The sample sizes, ascending.
    pub sizes: Vec<usize>,
    /// The replicates' numbers, as ascending ranges (first, one past the last).
    pub replicates: Vec<(usize, usize)>,
    /// The estimators fitted here.
    pub estimators: Vec<Arm>,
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
}

/// One data set and all its fits: the unit of scheduling, sharding and resuming.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Unit {
    pub cell: usize,
    pub n: usize,
    pub replicate: usize,
}

/// More rows than this would not fit in memory, nor finish.
pub(crate) const MOST_ROWS: f64 = 1e8;

/// What a fit costs before its first row, in rows.
const FIXED_COST: u64 = 500;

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
        self.point.iter().fold(self.scenario.clone(), |label, (name, value)| {
            format!("{label}, {name} = {value}")
        })
    }

    pub(crate) fn hash(&self, seed: u64) -> StableHash {
        let scenario = StableHash::new().number(seed).text(&self.scenario);
        self.point.iter().fold(scenario, |hash, (name, value)| hash.text(name).text(value))
    }

    /// How this cell's rows would differ from `other`'s at the same size and replicate.
    fn difference(&self, other: &Self) -> Option<String> {
        let model = |cell: &Self| (cell.model.clone(), cell.parameters.clone(), cell.rank);
        let fits = |cell: &Self| cell.estimators.iter().map(Arm::as_fitted).collect::<Vec<_>>();
        let mut arms = self.estimators.iter().zip(&other.estimators);
        if let Some((arm, _)) = arms.find(|(a, b)| {
            (&a.id, &a.command) == (&b.id, &b.command) && a.fingerprint != b.fingerprint
        }) {
            return Some(format!("the program behind `{}` has changed", arm.id));
        }
        if model(self) != model(other) || self.fingerprint != other.fingerprint {
            return Some(format!("the data model of `{}` differs", self.label()));
        }
        (fits(self) != fits(other))
            .then(|| format!("the estimators of `{}` or their settings differ", self.label()))
    }
}

impl Arm {
    /// Without what only annotates the results.
    fn as_fitted(&self) -> Self {
        Self { expected: None, limit: None, ..self.clone() }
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

    /// The number of fits.
    pub fn fits(&self) -> f64 {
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

    /// The design cut down to the cells, sizes and replicates among `units`, and each kept cell's former index.
    pub(crate) fn restricted_to(&self, units: impl Iterator<Item = Unit>) -> (Self, Vec<usize>) {
        let mut used: BTreeMap<usize, (BTreeSet<usize>, BTreeSet<usize>)> = BTreeMap::new();
        for unit in units {
            let (sizes, replicates) = used.entry(unit.cell).or_default();
            sizes.insert(unit.n);
            replicates.insert(unit.replicate);
        }
        let kept = |(index, (sizes, replicates)): (usize, (BTreeSet<usize>, BTreeSet<usize>))| {
            (
                Cell {
                    sizes: sizes.into_iter().collect(),
                    replicates: as_ranges(replicates.into_iter()),
                    ..self.cells[index].clone()
                },
                index,
            )
        };
        let (cells, indices) = used.into_iter().map(kept).unzip();
        (Self { cells, ..self.clone() }, indices)
    }

    /// For each cell of `earlier`, its index here; or why `earlier`'s rows are not all rows of this design.
    pub(crate) fn covers(&self, earlier: &Self) -> Result<Vec<usize>, String> {
        let whole = [
            (self.name == earlier.name, format!("it is of the study `{}`", earlier.name)),
            (self.seed == earlier.seed, format!("its seed is {}", earlier.seed)),
            (self.metrics == earlier.metrics, "its metrics differ".to_owned()),
            (self.swept == earlier.swept, "it sweeps other parameters".to_owned()),
            (self.reference == earlier.reference, "its reference estimator differs".to_owned()),
        ];
        if let Some((_, difference)) = whole.into_iter().find(|(same, _)| !same) {
            return Err(difference);
        }
        let index: HashMap<_, _> = self
            .cells
            .iter()
            .enumerate()
            .map(|(index, cell)| ((&cell.scenario, &cell.point), index))
            .collect();
        let place = |old: &Cell| {
            let &at = index
                .get(&(&old.scenario, &old.point))
                .ok_or_else(|| format!("it also has `{}`", old.label()))?;
            let new = &self.cells[at];
            if let Some(difference) = new.difference(old) {
                return Err(difference);
            }
            if let Some(n) = old.sizes.iter().find(|n| !new.sizes.contains(n)) {
                return Err(format!("it also has n = {n}"));
            }
            let within = |old: &(usize, usize)| {
                new.replicates.iter().any(|new| new.0 <= old.0 && old.1 <= new.1)
            };
            if old.replicates.iter().all(within) {
                Ok(at)
            } else {
                Err(format!("it has more or other replicates, {} in all", old.replicate_count()))
            }
        };
        earlier.cells.iter().map(place).collect()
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
