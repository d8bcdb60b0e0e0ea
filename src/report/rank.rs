//! A choice of rank, as a summary, tables, a report and a figure.

use std::path::Path;

use latentkit_estimators::faer::Mat;
use latentkit_estimators::words::significant;
use latentkit_estimators::{Candidate, Estimator, ParallelAnalysis, Result, Selection};
use serde_json::json;

use crate::figure::{Axis, Figure, Mark, Panel, Series};
use crate::model::{Prepared, RankChoice};
use crate::output::OutputFolder;
use crate::text;

/// The tables, figure and words of a [`RankChoice`].
pub struct RankReport<'a> {
    estimator: &'a dyn Estimator,
    data: &'a Prepared<'a>,
    choice: &'a RankChoice,
}

/// The ridge where ridges are compared, and otherwise the rank.
fn position(candidate: &Candidate) -> f64 {
    candidate.ridge.unwrap_or(candidate.rank as f64)
}

/// The eigenvalue that `rank` would add, and its threshold.
fn eigenvalue(parallel: &ParallelAnalysis, rank: usize) -> [f64; 2] {
    let of = |values: &[f64]| rank.checked_sub(1).and_then(|a| values.get(a)).copied();
    [parallel.eigenvalues(), parallel.thresholds()].map(|values| of(values).unwrap_or(f64::NAN))
}

impl<'a> RankReport<'a> {
    /// The report on the `choice` for `estimator` on `data`.
    pub fn new(
        choice: &'a RankChoice,
        estimator: &'a dyn Estimator,
        data: &'a Prepared<'a>,
    ) -> Self {
        Self { estimator, data, choice }
    }

    /// Each comparison: what it varies, its candidates, and parallel analysis beside the ranks.
    fn searches(
        &self,
    ) -> impl Iterator<Item = (&'static str, &Selection, Option<&ParallelAnalysis>)> {
        let ranks =
            self.choice.ranks.iter().map(|(ranks, parallel)| ("rank", ranks, Some(parallel)));
        ranks.chain(self.choice.ridges.iter().map(|ridges| ("ridge", ridges, None)))
    }

    /// What to know before trusting the choice.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings: Vec<String> =
            self.choice.warnings.iter().map(|warning| warning.describe(self.data)).collect();
        for (what, selection, _) in self.searches() {
            let candidates = selection.candidates();
            let at = |is_so: fn(&Candidate) -> bool| {
                let so: Vec<String> = candidates
                    .iter()
                    .filter(|c| is_so(c))
                    .map(|c| position(c).to_string())
                    .collect();
                (!so.is_empty()).then(|| format!("at {what} {}", so.join(", ")))
            };
            let first_failure = candidates.iter().find_map(|candidate| candidate.failures.first());
            warnings.extend(
                at(|c| c.unconverged > 0).map(|at| format!("{at} some folds did not converge")),
            );
            warnings.extend(
                at(|c| !c.loss.is_finite())
                    .map(|at| format!("{at} some cell has an infinite loss")),
            );
            warnings
                .extend(at(|c| !c.failures.is_empty()).zip(first_failure).map(|(at, error)| {
                let cause = error.describe(self.data);
                format!(
                    "{at} some folds could not be fitted, and count as having no factor ({cause})"
                )
            }));
            let chosen = selection.recommended();
            if chosen.ridge.is_some() && candidates.first() == Some(chosen) && candidates.len() > 1
            {
                warnings.push(
                    "the recommended ridge is the first one tried, so a lower one may be better"
                        .to_owned(),
                );
            }
            if candidates.last() == Some(chosen) && candidates.len() > 1 {
                warnings.push(format!(
                    "the recommended {what} is the last one tried, so a higher one may be better"
                ));
            }
        }
        warnings
    }

    /// The candidates and the advice, for a terminal.
    pub fn text(&self) -> String {
        let shown = |value: f64, digits| {
            if value.is_nan() { String::new() } else { significant(value, digits) }
        };
        let mut parts: Vec<String> = self
            .choice
            .guesses
            .iter()
            .map(|guess| format!("{}: {guess}\n", guess.setting))
            .collect();
        for (what, selection, parallel) in self.searches() {
            let chosen = selection.recommended();
            let beside = parallel.iter().flat_map(|_| ["share of gain", "eigenvalue", "by chance"]);
            let header = [what, "held-out loss", "above least", "paired standard error"]
                .into_iter()
                .chain(beside);
            let mut rows = vec![header.map(str::to_owned).collect::<Vec<String>>()];
            let least = selection.candidates().iter().map(|c| c.loss).fold(f64::INFINITY, f64::min);
            for (candidate, share) in selection.candidates().iter().zip(selection.gain_shares()) {
                let mut row = vec![
                    position(candidate).to_string(),
                    shown(candidate.loss, 5),
                    shown(candidate.loss - least, 2),
                    shown(candidate.excess_standard_error, 2),
                ];
                row.extend(parallel.map(|_| {
                    if share.is_nan() || share < -1.0 {
                        String::new()
                    } else {
                        format!("{:.1}%", 100.0 * share)
                    }
                }));
                row.extend(
                    parallel
                        .iter()
                        .flat_map(|p| eigenvalue(p, candidate.rank))
                        .map(|value| shown(value, 3)),
                );
                row.extend((candidate == chosen).then(|| "<".to_owned()));
                rows.push(row);
            }
            let advice = match parallel {
                Some(parallel) => self.advice_on_rank(selection, parallel),
                None => {
                    format!("Recommended at rank {}: --set ridge={}", chosen.rank, position(chosen))
                }
            };
            parts.push(format!("{}\n{advice}\n", text::columns(&rows, 0)));
        }
        parts.join("\n")
    }

    fn advice_on_rank(&self, ranks: &Selection, parallel: &ParallelAnalysis) -> String {
        let (rank, suggested) = (ranks.recommended().rank, parallel.rank());
        let why = match rank {
            0 => "no factor predicts held-out cells clearly better than the column means do",
            _ => "the lowest within one paired standard error of the least held-out loss",
        };
        let beside = match suggested.cmp(&rank) {
            _ if suggested == parallel.eigenvalues().len() && suggested > rank => {
                format!("suggests at least {suggested}, which is all that it looks at.")
            }
            std::cmp::Ordering::Equal => "agrees.".to_owned(),
            std::cmp::Ordering::Less => format!("suggests {suggested}."),
            std::cmp::Ordering::Greater => format!(
                "suggests {suggested}: a factor can be real and still too weak, or on too few columns, to predict a cell."
            ),
        };
        let end = ranks
            .refusal()
            .map(|error| format!("\nThe search ended where {}.", error.describe(self.data)));
        let parsimonious = match ranks.parsimonious().rank {
            same if same == rank => format!("{same} too"),
            lower => format!("{lower} (each rank beyond it gains little, however surely)"),
        };
        format!(
            "Recommended rank: {rank} ({why}).\nParsimonious rank: {parsimonious}.\nParallel analysis {beside}{}",
            end.unwrap_or_default()
        )
    }

    /// Writes the tables, the figure and `report.json` to the new or empty `folder`.
    pub fn write(&self, folder: impl AsRef<Path>) -> Result<()> {
        let folder = OutputFolder::claim(folder.as_ref())?;
        for (what, selection, parallel) in self.searches() {
            let mut header = vec![what, "loss", "standard_error", "excess_standard_error"];
            header.extend(["unconverged", "failed"]);
            header.extend(parallel.iter().flat_map(|_| ["eigenvalue", "threshold", "gain_share"]));
            let shares = selection.gain_shares();
            let values = Mat::from_fn(selection.candidates().len(), header.len(), |i, j| {
                let c = &selection.candidates()[i];
                let losses = [position(c), c.loss, c.standard_error, c.excess_standard_error];
                let counts = [c.unconverged as f64, c.failures.len() as f64];
                [
                    &losses[..],
                    &counts,
                    &parallel.map_or([f64::NAN; 2], |p| eigenvalue(p, c.rank)),
                    &shares[i..=i],
                ]
                .concat()[j]
            });
            folder.write_csv(what, &header, |_| Vec::new(), values.as_ref())?;
        }
        folder.write("report.json", self.report())?;
        folder.write_figure("figure", &self.figure())
    }

    fn report(&self) -> String {
        let cautions = self.data.warnings().cloned();
        let report = json!({
            "estimator": self.estimator.name(),
            "rows": self.data.values.sheet.rows,
            "columns": self.data.values.sheet.columns(),
            "recommended_rank": self.choice.ranks.as_ref().map(|(ranks, _)| ranks.recommended().rank),
            "parsimonious_rank": self.choice.ranks.as_ref().map(|(ranks, _)| ranks.parsimonious().rank),
            "parallel_analysis_rank": self.choice.ranks.as_ref().map(|(_, parallel)| parallel.rank()),
            "recommended_ridge": self.choice.ridges.as_ref().and_then(|ridges| ridges.recommended().ridge),
            "warnings": cautions.chain(self.warnings()).collect::<Vec<String>>(),
            "guesses": self.choice.guesses,
            "settings": self.estimator.settings(),
            "read": self.data.frames().map(|file| &file.summary).collect::<Vec<_>>(),
            "program_version": env!("CARGO_PKG_VERSION"),
        });
        format!("{report:#}\n")
    }

    /// The losses, and parallel analysis.
    pub fn figure(&self) -> Figure {
        let (mut panels, mut is_cut) = (Vec::new(), false);
        for (what, selection, parallel) in self.searches() {
            let candidates = selection.candidates();
            // A rank far too high can lose so much that the minimum would not show.
            let ceiling = candidates[0].loss + 2.0 * candidates[0].loss.abs();
            let shown = || candidates.iter().filter(|c| c.loss.is_finite() && c.loss <= ceiling);
            is_cut |= shown().count() < candidates.len();
            let band = |c: &Candidate| {
                (position(c), c.loss - c.excess_standard_error, c.loss + c.excess_standard_error)
            };
            let loss = Series {
                label: "held-out loss".to_owned(),
                points: shown().map(|c| (position(c), c.loss)).collect(),
                band: shown().map(band).collect(),
                ..Series::default()
            };
            let ranks =
                Axis::categories("rank", candidates.iter().map(|c| c.rank.to_string()).collect());
            let is_positive = candidates.iter().all(|candidate| candidate.loss > 0.0);
            let spread = shown().map(|c| c.loss / selection.recommended().loss).fold(0.0, f64::max);
            let y = if is_positive && spread > 10.0 {
                Axis::log("loss per cell")
            } else {
                Axis::linear("loss per cell")
            };
            panels.push(Panel {
                title: format!("Held-out cells by {what}"),
                x: if parallel.is_some() { ranks.clone() } else { Axis::log("ridge") },
                y,
                series: vec![loss, chosen(position(selection.recommended()))],
                ..Panel::default()
            });
            panels
                .extend(parallel.map(|parallel| parallel_panel(parallel, candidates.len(), ranks)));
        }
        Figure {
            title: format!("Choosing for {}", self.estimator.name()),
            note: format!(
                "The band is one standard error of the excess over the least loss, paired by row.{}",
                if is_cut { " Losses above three times the first are not drawn." } else { "" }
            ),
            columns: panels.len(),
            panels,
            ..Figure::default()
        }
    }
}

fn chosen(at: f64) -> Series {
    Series {
        label: "chosen".to_owned(),
        style: 3,
        mark: Mark::Vertical,
        points: vec![(at, 0.0)],
        ..Series::default()
    }
}

fn parallel_panel(parallel: &ParallelAnalysis, ranks: usize, x: Axis) -> Panel {
    let curve = |style: usize, label: &str| Series {
        label: label.to_owned(),
        style,
        points: (1..ranks)
            .map(|rank| (rank as f64, eigenvalue(parallel, rank)[style - 1]))
            .collect(),
        ..Series::default()
    };
    Panel {
        title: "Parallel analysis".to_owned(),
        x,
        y: Axis::linear("eigenvalue of the correlations").covering(0.0, 0.0),
        series: vec![
            curve(1, "observed"),
            curve(2, "shuffled, 95th percentile"),
            chosen(parallel.rank() as f64),
        ],
        ..Panel::default()
    }
}
