//! A study's table, as words that the terminal, LaTeX and HTML each set in their own way.

use std::collections::{BTreeSet, HashSet};

use latentkit_estimators::words::{counted, significant};
use latentkit_studies::design::Cell;
use latentkit_studies::figure_options::TableOptions;
use latentkit_studies::{MetricInfo, Summary, Verdict};

use super::arrangement::{Curve, Group, StudyReport};
use crate::text::{self, grouped_digits};

/// They follow a mean, with the count of the unconverged fits that it takes in and of the failed ones that it lacks.
pub(super) const MARKS: [char; 2] = ['†', '‡'];

/// More estimands than this are left to `performance.csv`.
const MOST_ESTIMANDS: usize = 12;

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
    /// What stands under the table.
    pub notes: Vec<String>,
    pub is_of_estimand: bool,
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

fn entry(line: Option<&Summary<'_>>, options: &TableOptions) -> String {
    match line {
        None => String::new(),
        Some(line) if line.mean.is_nan() => "failed".to_owned(),
        Some(line) => {
            let marks =
                MARKS.iter().zip([line.unconverged, line.failed]).filter(|(_, count)| *count > 0);
            let fixed =
                |decimals: usize| format!("{:.decimals$} ({:.decimals$})", line.mean, line.mcse);
            let mut text = options
                .decimals
                .map_or_else(|| estimate(line.mean, line.mcse), |decimals| fixed(decimals.into()));
            text.truncate(
                text.find(" (")
                    .filter(|_| options.means_only || line.mcse.is_nan())
                    .unwrap_or(text.len()),
            );
            marks.fold(text, |text, (mark, count)| format!("{text}{mark}{count}"))
        }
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
        format!("{}{}", verdict.conclusion, if verdict.caveats.is_empty() { "" } else { "*" }),
        expected.unwrap_or_default(),
    ]
}

impl<'a> StudyReport<'a> {
    /// A section for each metric that has values and for each estimand, showing at most `most_sizes` sample sizes.
    pub(super) fn sections(&self, most_sizes: usize) -> Vec<Section> {
        let counts = || self.design.cells.iter().map(Cell::replicate_count);
        let replicates = match (counts().min().unwrap_or(0), counts().max().unwrap_or(0)) {
            (least, most) if least == most => counted(most, "replicate"),
            (least, most) => format!("{least} to {most} replicates"),
        };
        let sizes: BTreeSet<usize> =
            self.design.cells.iter().flat_map(|cell| cell.sizes.iter().copied()).collect();
        let size = sizes
            .first()
            .filter(|_| sizes.len() == 1 && self.axis != "n")
            .map(|&n| format!(" at n = {}", grouped_digits(n)));
        let means = format!(
            "mean{} of {replicates}{}",
            if self.design.table.means_only { "" } else { " (Monte Carlo standard error)" },
            size.unwrap_or_default()
        );
        let mut sections = Vec::new();
        for metric in &self.design.metrics {
            let (caption, caveats) = (format!("{}: {means}", metric.label), self.caveats(metric));
            if self.axis == "n" && !self.design.table.estimators_across {
                let mut section = Section::new(caption, self.by_size(metric, most_sizes));
                let shown =
                    section.header.iter().filter(|heading| heading.starts_with("n = ")).count();
                section.notes.extend(
                    (shown < sizes.len() && self.design.table.sizes.is_empty()).then(|| {
                        format!(
                            "{shown} of the {} sizes are shown; summary.csv has them all.",
                            sizes.len()
                        )
                    }),
                );
                section.notes.extend(caveats);
                sections.push(section);
            } else {
                sections.push(Section::new(caption, self.by_estimator(metric)));
                sections.push(Section {
                    notes: caveats,
                    ..Section::new(
                        format!("{}: verdicts as n grows", metric.label),
                        self.verdicts_alone(metric),
                    )
                });
            }
        }
        sections.extend(
            self.of_estimands(&replicates)
                .into_iter()
                .map(|section| Section { is_of_estimand: true, ..section }),
        );
        sections.retain(|section| !section.blocks.is_empty());
        sections
    }

    fn caveats(&self, metric: &MetricInfo) -> Vec<String> {
        let caveats = self.verdicts.iter().filter(|verdict| {
            verdict.key.metric == metric.name
                && !verdict.caveats.is_empty()
                && (self.axis == "n" || !verdict.slope.is_nan())
        });
        caveats
            .map(|verdict| (self.names_of(verdict.key), verdict.caveat_text()))
            .map(|((cell, arm), caveat)| format!("* {arm} in {cell}: {caveat}."))
            .collect()
    }

    /// For each of the first estimands, estimators down and measures across.
    fn of_estimands(&self, replicates: &str) -> Vec<Section> {
        let (mut seen, measures) = (
            HashSet::new(),
            ["bias", "empirical_se", "model_se", "mse", "coverage", "interval_length"],
        );
        let estimands: Vec<&str> = self
            .performance
            .iter()
            .map(|line| line.estimand)
            .filter(|name| seen.insert(*name))
            .collect();
        let section = |estimand: &&str| {
            let (lines, mut blocks): (Vec<_>, Vec<RowGroup>) = (
                self.performance.iter().filter(|line| line.estimand == *estimand).collect(),
                Vec::new(),
            );
            for lines in lines.chunk_by(|_, next| next.key.metric != measures[0]) {
                let (cell, arm) = self.names_of(lines[0].key);
                let title = format!("{cell}, n = {}", grouped_digits(lines[0].n));
                let value = |measure| {
                    lines
                        .iter()
                        .find(|line| line.key.metric == measure)
                        .map(|line| estimate(line.value, line.mcse))
                };
                let counts = lines
                    .iter()
                    .map(|line| line.replicates.to_string())
                    .collect::<BTreeSet<_>>()
                    .into_iter()
                    .collect::<Vec<_>>()
                    .join(", ");
                let row = [arm]
                    .into_iter()
                    .chain(measures.map(|measure| value(measure).unwrap_or_default()))
                    .chain([counts])
                    .collect();
                match blocks.last_mut() {
                    Some((last, rows)) if *last == title => rows.push(row),
                    _ => blocks.push((title, vec![row])),
                }
            }
            let header =
                ["", "bias", "empirical SE", "model SE", "MSE", "coverage", "length", "fits"]
                    .map(str::to_owned)
                    .to_vec();
            Section::new(
                format!("{estimand}: performance (Monte Carlo standard error) in {replicates}"),
                (header, blocks),
            )
        };
        let mut sections: Vec<Section> =
            estimands.iter().take(MOST_ESTIMANDS).map(section).collect();
        if let Some(last) = sections.last_mut().filter(|_| estimands.len() > MOST_ESTIMANDS) {
            last.notes.push(format!(
                "{MOST_ESTIMANDS} of the {} estimands are shown; performance.csv has them all.",
                estimands.len()
            ));
        }
        sections
    }

    fn verdicts_alone(&self, metric: &MetricInfo) -> (Vec<String>, Vec<RowGroup>) {
        let block = |cell: &Cell| {
            let verdicts = cell
                .estimators
                .iter()
                .filter_map(|arm| self.verdict_of(cell, arm, metric))
                .filter(|verdict| !verdict.slope.is_nan());
            (
                cell.label(),
                verdicts
                    .map(|verdict| {
                        [vec![self.names_of(verdict.key).1], verdict_entries(Some(verdict))]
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
    fn by_size(&self, metric: &MetricInfo, most_sizes: usize) -> (Vec<String>, Vec<RowGroup>) {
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
            sizes.extend(self.curves_in(group, metric).filter_map(last));
        }
        if !self.design.table.sizes.is_empty() {
            sizes.clone_from(&self.design.table.sizes);
        }
        sizes.sort_unstable();
        sizes.dedup();

        let headings = sizes.iter().map(|&n| format!("n = {}", grouped_digits(n)));
        let verdict_headings = VERDICT_HEADINGS.map(str::to_owned);
        let block = |group: &Group<'a>| {
            let row = |id: &Curve<'a>| {
                let at = |&n: &usize| {
                    entry(
                        group
                            .places
                            .iter()
                            .find(|spot| spot.n == n)
                            .and_then(|spot| self.summary_at(spot, id, metric)),
                        &self.design.table,
                    )
                };
                [
                    vec![id.label.clone()],
                    sizes.iter().map(at).collect(),
                    verdict_entries(
                        self.arm_at(&group.places[0], id)
                            .and_then(|arm| self.verdict_of(group.places[0].cell, arm, metric)),
                    ),
                ]
                .concat()
            };
            (group.title.clone(), self.curves_in(group, metric).map(row).collect())
        };
        (
            [String::new()].into_iter().chain(headings).chain(verdict_headings).collect(),
            self.groups.iter().map(block).collect(),
        )
    }

    /// The axis down, and estimators across.
    fn by_estimator(&self, metric: &MetricInfo) -> (Vec<String>, Vec<RowGroup>) {
        let ids = &self.curves;
        let block = |group: &Group<'a>| {
            let rows = group.places.iter().map(|spot| {
                let label = if self.axis == "scenario" || spot.at.is_empty() {
                    spot.cell.scenario.clone()
                } else {
                    format!("{} = {}", self.axis, spot.at)
                };
                [label]
                    .into_iter()
                    .chain(
                        ids.iter()
                            .map(|id| entry(self.summary_at(spot, id, metric), &self.design.table)),
                    )
                    .collect::<Vec<_>>()
            });
            (
                group.title.clone(),
                rows.filter(|row| row[1..].iter().any(|entry| !entry.is_empty())).collect(),
            )
        };
        (
            [String::new()]
                .into_iter()
                .chain(ids.iter().map(|curve| curve.label.clone()))
                .collect(),
            self.groups.iter().map(block).collect(),
        )
    }
}

impl Section {
    fn new(caption: String, (header, mut blocks): (Vec<String>, Vec<RowGroup>)) -> Self {
        blocks.retain(|(_, rows)| !rows.is_empty());
        let mut section =
            Self { caption, header, blocks, notes: Vec::new(), is_of_estimand: false };
        section.drop_empty_columns();
        let meanings = [
            "The number of fits that did not converge; they are in the mean.",
            "The number of fits that failed; they are not in the mean.",
        ];
        let used = MARKS.iter().zip(meanings).filter(|(mark, _)| {
            section.rows().flat_map(|row| &row[1..]).any(|entry| entry.contains(**mark))
        });
        section.notes = used.map(|(mark, meaning)| format!("{mark} {meaning}")).collect();
        section
    }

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
        text.extend(section.notes.iter().map(|note| text::paragraph(note, "") + "\n"));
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
