//! A study's summaries, arranged in the panels of its figure.

use std::collections::{BTreeSet, HashMap, HashSet};

use latentkit_studies::design::{Arm, Cell, Design, sweep_label};
use latentkit_studies::{Key, MetricInfo, Performance, ProblemTally, Results, Summary, Verdict};

use crate::text::grouped_digits;

/// Everything that a study's rows become: CSV summaries, a figure, and tables as text, LaTeX and HTML.
pub struct StudyReport<'a> {
    pub(super) results: &'a Results,
    pub(super) design: &'a Design,
    pub(super) summary: Vec<Summary<'a>>,
    pub(super) verdicts: Vec<Verdict<'a>>,
    pub(super) performance: Vec<Performance<'a>>,
    pub(super) curves: Vec<Curve<'a>>,
    /// `n`, `scenario` or a swept parameter.
    pub(super) axis: &'a str,
    pub(super) groups: Vec<Group<'a>>,
    pub(super) positions: HashMap<Address<'a>, usize>,
}

/// Scenario, swept values, n, estimator and metric.
type Address<'a> = (&'a str, &'a [String], usize, &'a str, &'a str);

/// The places that differ only along the axis: one panel of the figure.
pub(super) struct Group<'a> {
    pub(super) title: String,
    pub(super) places: Vec<Spot<'a>>,
}

/// An estimator at one point of its sweep, apart from any setting that runs along the axis.
pub(super) struct Curve<'a> {
    pub(super) id: &'a str,
    point: Vec<&'a (String, String)>,
    /// With the id, as in `wide.csv`.
    pub(super) name: String,
    /// With the legend's name.
    pub(super) label: String,
}

/// The name in figures and tables of the estimator `id` at this `point` of its sweep.
fn legend<'a>(
    design: &Design,
    id: &str,
    point: impl Iterator<Item = &'a (String, String)> + Clone,
) -> String {
    let names = &design.figure.legend;
    names
        .get(&sweep_label(id, point.clone()))
        .cloned()
        .unwrap_or_else(|| sweep_label(names.get(id).map_or(id, String::as_str), point))
}

fn curves<'a>(design: &'a Design, axis: &str) -> Vec<Curve<'a>> {
    let mut curves: Vec<Curve<'a>> = Vec::new();
    for (id, arm) in design.estimators.iter().flat_map(|id| {
        design
            .cells
            .iter()
            .flat_map(|cell| &cell.estimators)
            .filter(move |arm| arm.id == *id)
            .map(move |arm| (id, arm))
    }) {
        let point: Vec<_> = arm.point.iter().filter(|(name, _)| name != axis).collect();
        if !curves.iter().any(|curve| curve.id == id && curve.point == point) {
            let (name, label) =
                (sweep_label(id, point.iter().copied()), legend(design, id, point.iter().copied()));
            curves.push(Curve { id, point, name, label });
        }
    }
    curves
}

/// One cell at one size.
pub(super) struct Spot<'a> {
    /// Its value on the axis.
    pub(super) at: String,
    pub(super) cell: &'a Cell,
    pub(super) n: usize,
}

impl<'a> StudyReport<'a> {
    /// The report on a whole study's `results`.
    pub fn new(results: &'a Results) -> Self {
        let design = results.design();
        let summary = results.summary();
        let address =
            |key: Key<'a>, n: usize| (key.scenario, key.swept, n, key.estimator, key.metric);
        let positions = summary
            .iter()
            .enumerate()
            .map(|(index, line)| (address(line.key, line.n), index))
            .collect();
        let axis = match design.figure.x.as_str() {
            "" if design.cells.iter().any(|cell| cell.sizes.len() > 1) => "n",
            "" => design.swept.last().map_or("scenario", String::as_str),
            chosen => chosen,
        };
        Self {
            results,
            design,
            summary,
            verdicts: results.verdicts(),
            performance: results.performance(),
            curves: curves(design, axis),
            axis,
            groups: groups(design, axis),
            positions,
        }
    }

    /// The estimator of `curve` at `spot`. One that does not sweep the axis's setting is the same all along it.
    pub(super) fn arm_at(&self, spot: &Spot<'a>, curve: &Curve<'a>) -> Option<&'a Arm> {
        let is_here = |own: &(String, String)| {
            if own.0 == self.axis { own.1 == spot.at } else { curve.point.contains(&own) }
        };
        spot.cell.estimators.iter().find(|arm| {
            arm.id == curve.id
                && arm.point.iter().all(is_here)
                && curve.point.iter().all(|own| arm.point.contains(own))
        })
    }

    pub(super) fn summary_at(
        &self,
        spot: &Spot<'a>,
        curve: &Curve<'a>,
        metric: &MetricInfo,
    ) -> Option<&Summary<'a>> {
        let address = (
            spot.cell.scenario.as_str(),
            spot.cell.swept_values(self.arm_at(spot, curve)?),
            spot.n,
            curve.id,
            metric.name.as_str(),
        );
        self.positions
            .get(&address)
            .map(|&index| &self.summary[index])
            .filter(|line| line.ok + line.unconverged + line.failed > 0)
    }

    /// A line for each parameter that a scenario sets or sweeps to no effect.
    pub(super) fn idle_parameters(&self) -> BTreeSet<String> {
        let line = |cell: &Cell, name: &String| {
            format!(
                "in {}, `{name}` has no effect on the data, given the other parameters; conclude nothing about it",
                cell.scenario
            )
        };
        self.design
            .cells
            .iter()
            .flat_map(|cell| cell.ignored_parameters.iter().map(move |name| line(cell, name)))
            .collect()
    }

    /// The idle parameters and metrics, and the count of each kind of warning that fits gave.
    pub(super) fn of_design_and_fits(&self) -> Vec<String> {
        let line = |trouble: ProblemTally| {
            let extent = trouble.extent();
            let ProblemTally { estimator, cell, count, status, reason, .. } = trouble;
            format!("{estimator} in {cell}: {count} fit(s) warned of {status} ({reason}); {extent}")
        };
        let is_unused = |metric: &&MetricInfo| {
            self.summary.iter().all(|line| {
                line.key.metric != metric.name || line.ok + line.unconverged + line.failed == 0
            })
        };
        let unused = self.design.metrics.iter().filter(is_unused).map(|metric| format!("`{}` applies to no fit: the data model or the estimators do not give what it needs", metric.name));
        self.idle_parameters()
            .into_iter()
            .chain(unused)
            .chain(self.results.warning_tallies().into_iter().map(line))
            .collect()
    }

    /// The distinct values on the axis: ascending if they are numbers, and otherwise in the study's order.
    pub(super) fn axis_values(&self) -> Vec<&str> {
        let mut seen = std::collections::HashSet::new();
        let all = self.groups.iter().flat_map(|group| &group.places).map(|spot| spot.at.as_str());
        let mut values: Vec<&str> = all.filter(|at| !at.is_empty() && seen.insert(*at)).collect();
        let number = |at: &str| at.parse::<f64>().unwrap_or(f64::NAN);
        if values.iter().all(|at| number(at).is_finite()) {
            values.sort_by(|a, b| number(a).total_cmp(&number(b)));
        }
        values
    }

    pub(super) fn verdict_of(
        &self,
        cell: &Cell,
        arm: &Arm,
        metric: &MetricInfo,
    ) -> Option<&Verdict<'a>> {
        let wanted =
            (cell.scenario.as_str(), cell.swept_values(arm), arm.id.as_str(), metric.name.as_str());
        self.verdicts.iter().find(|Verdict { key, .. }| {
            (key.scenario, key.swept, key.estimator, key.metric) == wanted
        })
    }

    /// The scenario and the estimator of `key`, each with its swept values.
    pub(super) fn names_of(&self, key: Key<'_>) -> (String, String) {
        let cells = self.design.cells.iter().filter(|cell| cell.scenario == key.scenario);
        let mut arms = cells.flat_map(|cell| cell.estimators.iter().map(move |arm| (cell, arm)));
        let found =
            arms.find(|(cell, arm)| arm.id == key.estimator && cell.swept_values(arm) == key.swept);
        found
            .map(|(cell, arm)| (cell.label(), legend(self.design, &arm.id, arm.point.iter())))
            .unwrap_or_default()
    }

    /// The curves with any fit in `group` that `metric` applies to.
    pub(super) fn curves_in(
        &self,
        group: &Group<'a>,
        metric: &MetricInfo,
    ) -> impl Iterator<Item = &Curve<'a>> {
        self.curves.iter().filter(move |curve| {
            group.places.iter().any(|spot| self.summary_at(spot, curve, metric).is_some())
        })
    }
}

fn groups<'a>(design: &'a Design, axis: &str) -> Vec<Group<'a>> {
    let first = &design.cells[0];
    let many_scenarios = design.cells.iter().any(|cell| cell.scenario != first.scenario);
    let many_sizes = design.cells.iter().any(|cell| cell.sizes != first.sizes[..1]);
    let mut groups: Vec<Group<'a>> = Vec::new();
    for (cell, n) in design.cells.iter().flat_map(|cell| cell.sizes.iter().map(move |&n| (cell, n)))
    {
        let mut values: Vec<String> =
            match (axis, design.swept.iter().position(|name| name == axis)) {
                (_, Some(index)) => cell
                    .estimators
                    .iter()
                    .map(|arm| cell.swept_values(arm)[index].clone())
                    .collect(),
                ("n", _) => vec![n.to_string()],
                _ => vec![cell.scenario.clone()],
            };
        let (has_any, mut seen) = (values.iter().any(|at| !at.is_empty()), HashSet::new());
        values.retain(|at| at.is_empty() != has_any && seen.insert(at.clone()));
        let swept = cell
            .point
            .iter()
            .filter(|(name, _)| name != axis)
            .map(|(name, value)| format!("{name} = {value}"));
        let mut parts: Vec<String> = swept
            .chain((axis != "n" && many_sizes).then(|| format!("n = {}", grouped_digits(n))))
            .collect();
        if axis != "scenario" && (many_scenarios || parts.is_empty()) {
            parts.insert(0, cell.scenario.clone());
        }
        let (title, spots) = (parts.join(", "), values.into_iter().map(|at| Spot { at, cell, n }));
        match groups.iter_mut().rev().find(|group| group.title == title) {
            Some(group) => group.places.extend(spots),
            None => groups.push(Group { title, places: spots.collect() }),
        }
    }
    groups
}
