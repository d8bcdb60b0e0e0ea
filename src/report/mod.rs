//! Everything that a study's rows become: CSV summaries, a figure, and tables for the terminal, LaTeX and HTML.

mod csv_files;
mod figure;
mod html;
mod latex;
mod table;

use std::collections::HashMap;

use latentkit_studies::internal::{Cell, Design, Metric};

use crate::cli::failure::Outcome;
use crate::output::OutputFolder;
use crate::{Key, Results, Summary, Verdict};

/// A study's summaries, arranged along the horizontal axis of its figure.
pub(crate) struct Report<'a> {
    results: &'a Results,
    design: &'a Design,
    summary: Vec<Summary<'a>>,
    verdicts: Vec<Verdict<'a>>,
    /// `n`, `scenario` or a swept parameter.
    axis: &'a str,
    groups: Vec<Group<'a>>,
    positions: HashMap<Address<'a>, usize>,
}

/// Scenario, swept values, n, estimator and metric.
type Address<'a> = (&'a str, &'a [String], usize, &'a str, &'a str);

/// The places that differ only along the axis: one panel of the figure.
struct Group<'a> {
    title: String,
    places: Vec<Spot<'a>>,
}

/// One cell at one size.
struct Spot<'a> {
    /// Its value on the axis.
    at: String,
    cell: &'a Cell,
    n: usize,
}

impl<'a> Report<'a> {
    pub(crate) fn new(results: &'a Results) -> Self {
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

    pub(crate) fn write(&self, folder: &OutputFolder) -> Outcome {
        csv_files::write(self, folder)?;
        let figure = figure::figure(self);
        folder.write_figure("figure", &figure)?;
        folder.write("table.tex", latex::table(self))?;
        folder.write("report.html", html::page(self, &figure.draw().svg()))
    }

    /// The claim and the table, for a terminal.
    pub(crate) fn text(&self) -> String {
        table::text(self)
    }

    fn summary_at(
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

    fn verdict_of(&self, cell: &Cell, estimator: &str, metric: Metric) -> Option<&Verdict<'a>> {
        let wanted = (cell.scenario.as_str(), cell.swept.as_slice(), estimator, metric.name());
        self.verdicts.iter().find(|Verdict { key, .. }| {
            (key.scenario, key.swept, key.estimator, key.metric) == wanted
        })
    }

    /// The estimators with any fit in `group` that `metric` applies to.
    fn estimators_in(&self, group: &Group<'a>, metric: Metric) -> impl Iterator<Item = &'a str> {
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

/// 1000000 as 1,000,000.
fn grouped_digits(number: usize) -> String {
    if number < 1000 {
        number.to_string()
    } else {
        format!("{},{:03}", grouped_digits(number / 1000), number % 1000)
    }
}

/// `words` as a POSIX shell reads them back.
pub(crate) fn shell_words(words: &[String]) -> String {
    let plain = |word: &str| {
        !word.is_empty()
            && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_=/.,:+".contains(c))
    };
    let quoted = |word: &String| {
        if plain(word) { word.clone() } else { format!("'{}'", word.replace('\'', r"'\''")) }
    };
    words.iter().map(quoted).collect::<Vec<_>>().join(" ")
}
