//! A study's table, as words that the terminal, LaTeX and HTML each set in their own way.

use latentkit_estimators::words::significant;
use latentkit_studies::design::Cell;
use latentkit_studies::metrics::Metric;
use latentkit_studies::{Summary, Verdict};

use super::arrangement::{Group, StudyReport};
use crate::text::{self, grouped_digits};

/// Marks a mean that takes in unconverged fits or leaves out failed ones.
pub(super) const MARK: char = '†';

const VERDICT_HEADINGS: [&str; 4] = ["limit", "slope [95%]", "verdict", "expected"];

/// Rows under a title, which may be empty.
pub(super) type RowGroup = (String, Vec<Vec<String>>);

/// The table of one metric.
pub(super) struct Section {
    pub caption: String,
    /// The first heading is that of the rows' labels.
    pub header: Vec<String>,
    /// Rows, under the title of their scenario.
    pub blocks: Vec<RowGroup>,
}

/// `mean (error)`, with the digits that the standard error leaves meaningful.
pub(super) fn estimate(mean: f64, error: f64) -> String {
    if !(error > 0.0 && error.is_finite()) {
        return significant(mean, 3) + if error == 0.0 { " (0)" } else { "" };
    }
    // One digit of the error, or two if the first would be a 1.
    let last_place = (error / 1.95).log10().floor() as i32;
    if (-7..5).contains(&last_place) {
        let (unit, decimals) = (10.0_f64.powi(last_place), (-last_place).max(0) as usize);
        let [mean, error] = [mean, error].map(|value| (value / unit).round() * unit + 0.0);
        return format!("{mean:.decimals$} ({error:.decimals$})");
    }
    let digits = (mean.abs().max(error).log10().floor() as i32 - last_place).clamp(0, 15) as usize;
    format!("{mean:.digits$e} ({error:.0e})")
}

fn entry(line: Option<&Summary<'_>>) -> String {
    match line {
        None => String::new(),
        Some(line) if line.mean.is_nan() => "failed".to_owned(),
        Some(line) if line.unconverged + line.failed > 0 => {
            format!("{MARK}{}", estimate(line.mean, line.mcse))
        }
        Some(line) => estimate(line.mean, line.mcse),
    }
}

fn verdict_entries(verdict: Option<&Verdict<'_>>) -> Vec<String> {
    let Some(verdict) = verdict else {
        return vec![String::new(); 4];
    };
    let rounded = |slope: f64| format!("{:.2}", (slope * 100.0).round() / 100.0 + 0.0);
    let slope = match (verdict.slope.is_nan(), verdict.slope_low.is_nan()) {
        (true, _) => String::new(),
        (_, true) => rounded(verdict.slope),
        _ => format!(
            "{} [{}, {}]",
            rounded(verdict.slope),
            rounded(verdict.slope_low),
            rounded(verdict.slope_high)
        ),
    };
    let expected = verdict.expected.map(|expected| expected.to_string());
    vec![
        verdict.limit.map(|limit| significant(limit, 4)).unwrap_or_default(),
        slope,
        verdict.conclusion.to_string(),
        expected.unwrap_or_default(),
    ]
}

impl<'a> StudyReport<'a> {
    /// A section for each metric that has values, showing at most `most_sizes` sample sizes.
    pub(super) fn sections(&self, most_sizes: usize) -> Vec<Section> {
        let section = |caption: String, (header, mut blocks): (Vec<String>, Vec<RowGroup>)| {
            blocks.retain(|(_, rows)| !rows.is_empty());
            let mut section = Section { caption, header, blocks };
            section.drop_empty_columns();
            section
        };
        let mut sections = Vec::new();
        for &metric in &self.design.metrics {
            let means = format!("{}: mean (Monte Carlo standard error)", metric.label());
            if self.axis == "n" {
                sections.push(section(means, self.by_size(metric, most_sizes)));
            } else {
                sections.push(section(means, self.by_estimator(metric)));
                sections.push(section(
                    format!("{}: verdicts as n grows", metric.label()),
                    self.verdicts_alone(metric),
                ));
            }
        }
        sections.retain(|section| !section.blocks.is_empty());
        sections
    }

    fn verdicts_alone(&self, metric: Metric) -> (Vec<String>, Vec<RowGroup>) {
        let block = |cell: &Cell| {
            let verdicts = cell
                .estimators
                .iter()
                .filter_map(|arm| self.verdict_of(cell, &arm.id, metric))
                .filter(|verdict| !verdict.slope.is_nan());
            (
                cell.label(),
                verdicts
                    .map(|verdict| {
                        [vec![verdict.key.estimator.to_owned()], verdict_entries(Some(verdict))]
                            .concat()
                    })
                    .collect(),
            )
        };
        (
            [""].into_iter().chain(VERDICT_HEADINGS).map(str::to_owned).collect(),
            self.design.cells.iter().map(block).collect(),
        )
    }

    /// Estimators down, sizes across, and then the verdict.
    fn by_size(&self, metric: Metric, most_sizes: usize) -> (Vec<String>, Vec<RowGroup>) {
        let all: Vec<usize> = self.axis_values().iter().filter_map(|n| n.parse().ok()).collect();
        let count = all.len().min(most_sizes);
        let mut sizes: Vec<usize> =
            (0..count).map(|index| all[index * (all.len() - 1) / (count - 1).max(1)]).collect();
        // The largest size of every curve is shown, since that is where it ends.
        for group in &self.groups {
            let last = |id| {
                group
                    .places
                    .iter()
                    .rev()
                    .find(|spot| self.summary_at(spot, id, metric).is_some())
                    .map(|spot| spot.n)
            };
            sizes.extend(self.estimators_in(group, metric).filter_map(last));
        }
        sizes.sort_unstable();
        sizes.dedup();

        let headings = sizes.iter().map(|&n| format!("n = {}", grouped_digits(n)));
        let verdict_headings = VERDICT_HEADINGS.map(str::to_owned);
        let block = |group: &Group<'a>| {
            let row = |id: &'a str| {
                let at = |&n: &usize| {
                    entry(
                        group
                            .places
                            .iter()
                            .find(|spot| spot.n == n)
                            .and_then(|spot| self.summary_at(spot, id, metric)),
                    )
                };
                [
                    vec![id.to_owned()],
                    sizes.iter().map(at).collect(),
                    verdict_entries(self.verdict_of(group.places[0].cell, id, metric)),
                ]
                .concat()
            };
            (group.title.clone(), self.estimators_in(group, metric).map(row).collect())
        };
        (
            [String::new()].into_iter().chain(headings).chain(verdict_headings).collect(),
            self.groups.iter().map(block).collect(),
        )
    }

    /// The axis down, and estimators across.
    fn by_estimator(&self, metric: Metric) -> (Vec<String>, Vec<RowGroup>) {
        let ids = &self.design.estimators;
        let block = |group: &Group<'a>| {
            let rows = group.places.iter().map(|spot| {
                let label = if self.axis == "scenario" || spot.at.is_empty() {
                    spot.cell.scenario.clone()
                } else {
                    format!("{} = {}", self.axis, spot.at)
                };
                [label]
                    .into_iter()
                    .chain(ids.iter().map(|id| entry(self.summary_at(spot, id, metric))))
                    .collect::<Vec<_>>()
            });
            (
                group.title.clone(),
                rows.filter(|row| row[1..].iter().any(|entry| !entry.is_empty())).collect(),
            )
        };
        ([&[String::new()], ids.as_slice()].concat(), self.groups.iter().map(block).collect())
    }
}

impl Section {
    fn rows(&self) -> impl Iterator<Item = &Vec<String>> {
        self.blocks.iter().flat_map(|(_, rows)| rows)
    }

    fn drop_empty_columns(&mut self) {
        for column in (1..self.header.len()).rev() {
            if self.rows().all(|row| row[column].is_empty()) {
                self.header.remove(column);
                self.blocks
                    .iter_mut()
                    .flat_map(|(_, rows)| rows)
                    .for_each(|row| drop(row.remove(column)));
            }
        }
    }

    /// What the mark means, if it is used.
    pub(super) fn footnote(&self) -> Option<String> {
        let marked = self.rows().flat_map(|row| &row[1..]).any(|entry| entry.starts_with(MARK));
        marked.then(|| {
            format!(
                "{MARK} Some fits did not converge (they are in the mean) or failed (they are not)."
            )
        })
    }
}

pub(super) fn text(report: &StudyReport<'_>) -> String {
    let mut text = format!("{}\n", report.design.title);
    if !report.design.claim.is_empty() {
        text += &format!("{}\n", text::paragraph(&report.design.claim, ""));
    }
    for section in report.sections(2) {
        let mut rows = vec![section.header.clone()];
        for (title, block) in &section.blocks {
            rows.extend((!title.is_empty()).then(|| vec![title.clone()]));
            rows.extend(block.iter().map(|row| [&[format!("  {}", row[0])], &row[1..]].concat()));
        }
        text += &format!("\n{}\n{}", section.caption, text::columns(&rows, 1));
        text.extend(section.footnote().map(|footnote| footnote + "\n"));
    }
    text
}

#[cfg(test)]
mod tests {
    use super::estimate;

    #[test]
    fn the_standard_error_sets_the_digits() {
        assert_eq!(estimate(0.259_694, 0.000_31), "0.2597 (0.0003)");
        assert_eq!(estimate(0.259_694, 0.001_24), "0.2597 (0.0012)");
        assert_eq!(estimate(0.259_694, 0.001_97), "0.260 (0.002)");
        assert_eq!(estimate(12_345.6, 78.0), "12350 (80)");
        assert_eq!(estimate(-0.0001, 0.04), "0.00 (0.04)");
        assert_eq!(estimate(1.234e-11, 3e-13), "1.23e-11 (3e-13)");
        assert_eq!(estimate(0.5, f64::NAN), "0.500");
    }
}
