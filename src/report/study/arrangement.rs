//! Arranges a study's summaries for its figure and tables.
//!
//! One variable runs along the horizontal axis: the sample size, a swept parameter, or the scenario.
//! Conditions that differ only in that variable form a facet, in which each estimator has a curve.
//!
//! A study sweeps a parameter by running each of several values of it. A cell is one scenario at
//! fixed values of its swept parameters, and an arm is one estimator with fixed settings in a cell.
//! A summary describes a metric over the replicates, and a verdict says whether its error converges
//! as the sample size n grows.

use std::collections::{HashMap, HashSet};

use latentkit_estimators::{Result, Settings};
use latentkit_studies::design::{Arm, Cell, Design, sweep_label};
use latentkit_studies::figure_options::{Colour, Colours, FigureOptions};
use latentkit_studies::{
    FamilyPerformance, Key, MetricInfo, Performance, Results, Summary, Verdict,
};

use crate::figure::{distinct_colours, estimator_colour};
use crate::text::grouped_digits;

/// The report of a study: CSV summaries, figures, and tables in text, LaTeX and HTML.
pub struct StudyReport<'a> {
    pub(super) results: &'a Results,
    pub(super) design: &'a Design,
    /// The options of the figures: the design's, with any changes.
    pub(super) options: FigureOptions,
    pub(super) summary: Vec<Summary<'a>>,
    pub(super) verdicts: Vec<Verdict<'a>>,
    pub(super) performance: Vec<Performance<'a>>,
    pub(super) families: Vec<FamilyPerformance<'a>>,
    /// The variable on the horizontal axis: `n`, `scenario` or the name of a swept parameter.
    pub(super) x_variable: &'a str,
    pub(super) facets: Vec<Facet<'a>>,
    pub(super) curves: Vec<Curve<'a>>,
    /// The position in `summary` of each scenario, swept values, estimator, metric and sample size.
    summary_index: HashMap<(KeyParts<'a>, usize), usize>,
}

/// The scenario, swept values, estimator and metric of a [`Key`].
pub(super) type KeyParts<'a> = (&'a str, &'a [String], &'a str, &'a str);

pub(super) fn key_parts(key: Key<'_>) -> KeyParts<'_> {
    (key.scenario, key.swept, key.estimator, key.metric)
}

/// Returns the key under which the results of `arm` in `cell` are stored, for a metric or a measure of this `name`.
pub(super) fn arm_key<'k>(cell: &'k Cell, arm: &'k Arm, name: &'k str) -> KeyParts<'k> {
    (&cell.scenario, cell.swept_values(arm), &arm.id, name)
}

/// Returns whether the metric of `summary` applied to any fit, even to one that failed.
pub(super) fn has_fits(summary: &Summary<'_>) -> bool {
    summary.ok + summary.unconverged + summary.failed > 0
}

/// One cell of the design at one sample size and one value of the horizontal variable.
pub(super) struct Condition<'a> {
    pub x_value: String,
    pub cell: &'a Cell,
    pub n: usize,
}

/// The conditions that differ only in the horizontal variable. They share a panel of the figure.
pub(super) struct Facet<'a> {
    pub title: String,
    pub conditions: Vec<Condition<'a>>,
}

/// An estimator with fixed values of all its swept settings, except one that is the horizontal variable.
pub(super) struct Curve<'a> {
    pub id: &'a str,
    /// The names and values of those settings.
    settings: Vec<&'a (String, String)>,
    /// The id with the settings, as `wide.csv` has it.
    pub name: String,
    /// The name in figures and tables, which the study file may choose.
    pub label: String,
    pub colour: Colour,
}

/// The labels of a [`Key`]'s scenario and estimator, each with its swept values.
#[derive(Default)]
pub(super) struct KeyLabels {
    pub scenario: String,
    pub estimator: String,
}

impl<'a> StudyReport<'a> {
    /// Summarises the `results` of a whole study.
    pub fn new(results: &'a Results) -> Self {
        Self::with_options(results, results.design().figure.clone())
    }

    /// Summarises the `results`, with `changes` to the keys of the study's `[figure]`. A change that
    /// cannot be drawn is refused.
    pub fn with_figure(results: &'a Results, changes: &Settings) -> Result<Self> {
        let report = Self::with_options(results, results.figure_options(changes)?);
        if changes.names().any(|name| ["metrics", "estimands"].contains(&name)) {
            report.require_drawn_measures()?;
        }
        Ok(report)
    }

    /// The horizontal variable is the one that the `options` choose, or else n if any cell has
    /// several sizes, or else the last swept parameter, or else the scenario.
    fn with_options(results: &'a Results, options: FigureOptions) -> Self {
        let design = results.design();
        let summary = results.summary();
        let summary_index =
            summary.iter().map(|summary| (key_parts(summary.key), summary.n)).zip(0..).collect();
        let x_variable = match options.x.as_str() {
            "" if design.cells.iter().any(|cell| cell.sizes.len() > 1) => "n",
            "" => design.swept.last().map_or("scenario", String::as_str),
            "scenario" => "scenario",
            chosen => design.swept.iter().find(|name| *name == chosen).map_or("n", String::as_str),
        };
        Self {
            results,
            design,
            summary,
            verdicts: results.verdicts(),
            performance: results.performance(),
            families: results.family_performance(),
            x_variable,
            facets: facets(design, x_variable),
            curves: curves(design, &options, x_variable),
            options,
            summary_index,
        }
    }

    pub(super) fn x_is_sample_size(&self) -> bool {
        self.x_variable == "n"
    }

    /// Returns the distinct values of the horizontal variable: ascending if they are numbers, or
    /// else in the study's order.
    pub(super) fn x_values(&self) -> Vec<&str> {
        let conditions = self.facets.iter().flat_map(|facet| &facet.conditions);
        let mut values: Vec<&str> =
            conditions.map(|condition| condition.x_value.as_str()).collect();
        let mut seen = HashSet::new();
        values.retain(|value| !value.is_empty() && seen.insert(*value));
        let number = |value: &str| value.parse::<f64>().unwrap_or(f64::NAN);
        if values.iter().all(|value| number(value).is_finite()) {
            values.sort_by(|a, b| number(a).total_cmp(&number(b)));
        }
        values
    }

    /// Finds the arm that `curve` stands for under `condition`.
    ///
    /// An estimator that does not sweep the horizontal variable has the same arm at each of its values.
    pub(super) fn arm_at(&self, condition: &Condition<'a>, curve: &Curve<'a>) -> Option<&'a Arm> {
        let matches = |setting: &(String, String)| {
            let (name, value) = setting;
            if name == self.x_variable {
                *value == condition.x_value
            } else {
                curve.settings.contains(&setting)
            }
        };
        condition.cell.estimators.iter().find(|arm| {
            arm.id == curve.id
                && arm.point.iter().all(matches)
                && curve.settings.iter().all(|setting| arm.point.contains(setting))
        })
    }

    /// Returns the summary of `metric` for `curve` under `condition`, if the metric applied to any fit there.
    pub(super) fn summary_at(
        &self,
        condition: &Condition<'a>,
        curve: &Curve<'a>,
        metric: &MetricInfo,
    ) -> Option<&Summary<'a>> {
        let key = arm_key(condition.cell, self.arm_at(condition, curve)?, &metric.name);
        let summary = &self.summary[*self.summary_index.get(&(key, condition.n))?];
        has_fits(summary).then_some(summary)
    }

    /// Returns the verdict on `metric` for `curve`, in the cell of `condition`.
    pub(super) fn verdict_at(
        &self,
        condition: &Condition<'a>,
        curve: &Curve<'a>,
        metric: &MetricInfo,
    ) -> Option<&Verdict<'a>> {
        self.verdict(condition.cell, self.arm_at(condition, curve)?, metric)
    }

    /// Returns the verdict on `metric` for `arm` in `cell`, if there is one.
    pub(super) fn verdict(
        &self,
        cell: &Cell,
        arm: &Arm,
        metric: &MetricInfo,
    ) -> Option<&Verdict<'a>> {
        let key = arm_key(cell, arm, &metric.name);
        self.verdicts.iter().find(|verdict| key_parts(verdict.key) == key)
    }

    /// Returns the display labels of the scenario and the estimator of `key`. They are empty if the
    /// design has no such arm.
    pub(super) fn labels(&self, key: Key<'_>) -> KeyLabels {
        for cell in self.design.cells.iter().filter(|cell| cell.scenario == key.scenario) {
            for arm in &cell.estimators {
                if arm.id == key.estimator && cell.swept_values(arm) == key.swept {
                    let estimator = legend_label(&self.options, &arm.id, arm.point.iter());
                    return KeyLabels { scenario: cell.label(), estimator };
                }
            }
        }
        KeyLabels::default()
    }

    /// Returns the curves that have a summary of `metric` anywhere in `facet`.
    pub(super) fn curves_in(&self, facet: &Facet<'a>, metric: &MetricInfo) -> Vec<&Curve<'a>> {
        let has_summary = |curve: &&Curve<'a>| {
            facet
                .conditions
                .iter()
                .any(|condition| self.summary_at(condition, curve, metric).is_some())
        };
        self.curves.iter().filter(has_summary).collect()
    }
}

/// Names an estimator with its swept `settings`. The study's legend may rename the combination, or the id alone.
pub(super) fn legend_label<'a>(
    options: &FigureOptions,
    id: &str,
    settings: impl Iterator<Item = &'a (String, String)> + Clone,
) -> String {
    let legend = &options.legend;
    match legend.get(&sweep_label(id, settings.clone())) {
        Some(label) => label.clone(),
        None => sweep_label(legend.get(id).map_or(id, String::as_str), settings),
    }
}

/// Lists the distinct curves, in the order of the study's estimators.
fn curves<'a>(design: &'a Design, options: &FigureOptions, x_variable: &str) -> Vec<Curve<'a>> {
    let mut curves: Vec<Curve<'a>> = Vec::new();
    for id in &design.estimators {
        let arms = design.cells.iter().flat_map(|cell| &cell.estimators);
        for arm in arms.filter(|arm| arm.id == *id) {
            let settings: Vec<_> =
                arm.point.iter().filter(|(name, _)| name != x_variable).collect();
            if !curves.iter().any(|curve| curve.id == id && curve.settings == settings) {
                let name = sweep_label(id, settings.iter().copied());
                let label = legend_label(options, id, settings.iter().copied());
                curves.push(Curve { id, settings, name, label, colour: Colour([0; 3]) });
            }
        }
    }
    assign_colours(&mut curves, options.colours.as_ref());
    curves
}

/// Gives the `curves` the colours that the user has `chosen`, and the rest colours that differ from
/// all others. A built-in estimator keeps its usual colour if it can, unless it sweeps a setting.
fn assign_colours(curves: &mut [Curve<'_>], chosen: Option<&Colours>) {
    let choice = |(index, curve): (usize, &Curve<'_>)| match chosen? {
        Colours::InOrder(list) => list.get(index).copied(),
        Colours::ByName(table) => table.get(&curve.name).or(table.get(curve.id)).copied(),
    };
    let chosen: Vec<_> = curves.iter().enumerate().map(choice).collect();
    let usual: Vec<_> = curves.iter().map(|curve| estimator_colour(&curve.name)).collect();
    for (curve, colour) in curves.iter_mut().zip(distinct_colours(&chosen, &usual)) {
        curve.colour = colour;
    }
}

/// Groups the conditions into facets. A facet's title names whatever varies between facets.
fn facets<'a>(design: &'a Design, x_variable: &str) -> Vec<Facet<'a>> {
    let first = &design.cells[0];
    let has_many_scenarios = design.cells.iter().any(|cell| cell.scenario != first.scenario);
    let has_many_sizes = design.cells.iter().any(|cell| cell.sizes != first.sizes[..1]);
    let mut facets: Vec<Facet<'a>> = Vec::new();
    for cell in &design.cells {
        for &n in &cell.sizes {
            let swept = cell.point.iter().filter(|(name, _)| name != x_variable);
            let mut title_parts: Vec<String> =
                swept.map(|(name, value)| format!("{name} = {value}")).collect();
            if x_variable != "n" && has_many_sizes {
                title_parts.push(format!("n = {}", grouped_digits(n)));
            }
            if x_variable != "scenario" && (has_many_scenarios || title_parts.is_empty()) {
                title_parts.insert(0, cell.scenario.clone());
            }
            let title = title_parts.join(", ");
            let x_values = x_values_in_cell(design, cell, n, x_variable);
            let conditions = x_values.into_iter().map(|x_value| Condition { x_value, cell, n });
            match facets.iter_mut().rev().find(|facet| facet.title == title) {
                Some(facet) => facet.conditions.extend(conditions),
                None => facets.push(Facet { title, conditions: conditions.collect() }),
            }
        }
    }
    facets
}

/// Returns the values that the horizontal variable takes in `cell` at the sample size `n`.
///
/// There are several if it is a setting of the estimators, and one empty value if nothing in the cell sweeps it.
fn x_values_in_cell(design: &Design, cell: &Cell, n: usize, x_variable: &str) -> Vec<String> {
    let Some(index) = design.swept.iter().position(|name| name == x_variable) else {
        return vec![if x_variable == "n" { n.to_string() } else { cell.scenario.clone() }];
    };
    let mut values: Vec<String> =
        cell.estimators.iter().map(|arm| cell.swept_values(arm)[index].clone()).collect();
    if values.iter().any(|value| !value.is_empty()) {
        values.retain(|value| !value.is_empty());
    }
    let mut seen = HashSet::new();
    values.retain(|value| seen.insert(value.clone()));
    values
}
