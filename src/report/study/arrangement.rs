//! A study's summaries, arranged in the panels of its figure.

use std::collections::HashMap;

use latentkit_studies::design::{Cell, Design};
use latentkit_studies::metrics::Metric;
use latentkit_studies::{Key, Results, Summary, Verdict};

use crate::text::grouped_digits;

/// Everything that a study's rows become: CSV summaries, a figure, and tables as text, LaTeX and HTML.
pub struct StudyReport<'a> {
    pub(super) results: &'a Results,
    pub(super) design: &'a Design,
    pub(super) summary: Vec<Summary<'a>>,
    pub(super) verdicts: Vec<Verdict<'a>>,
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
            axis,
            groups: groups(design, axis),
            positions,
        }
    }

    pub(super) fn summary_at(
        &self,
        spot: &Spot<'a>,
        estimator: &'a str,
        metric: Metric,
    ) -> Option<&Summary<'a>> {
        let address = (
            spot.cell.scenario.as_str(),
            spot.cell.swept.as_slice(),
            spot.n,
            estimator,
            metric.name(),
        );
        self.positions
            .get(&address)
            .map(|&index| &self.summary[index])
            .filter(|line| line.ok + line.unconverged + line.failed > 0)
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
        estimator: &str,
        metric: Metric,
    ) -> Option<&Verdict<'a>> {
        let wanted = (cell.scenario.as_str(), cell.swept.as_slice(), estimator, metric.name());
        self.verdicts.iter().find(|Verdict { key, .. }| {
            (key.scenario, key.swept, key.estimator, key.metric) == wanted
        })
    }

    /// The estimators with any fit in `group` that `metric` applies to.
    pub(super) fn estimators_in(
        &self,
        group: &Group<'a>,
        metric: Metric,
    ) -> impl Iterator<Item = &'a str> {
        let ids = self.design.estimators.iter().map(String::as_str);
        ids.filter(move |id| {
            group.places.iter().any(|spot| self.summary_at(spot, id, metric).is_some())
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
        let at = match (axis, design.swept.iter().position(|name| name == axis)) {
            (_, Some(index)) => cell.swept[index].clone(),
            ("n", _) => n.to_string(),
            _ => cell.scenario.clone(),
        };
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
        let (title, spot) = (parts.join(", "), Spot { at, cell, n });
        match groups.iter_mut().rev().find(|group| group.title == title) {
            Some(group) => group.places.push(spot),
            None => groups.push(Group { title, places: vec![spot] }),
        }
    }
    groups
}
