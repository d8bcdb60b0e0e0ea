//! A choice of rank, as a summary, tables, a report and a figure.

use std::path::Path;

use latentkit_estimators::faer::Mat;
use latentkit_estimators::words::significant;
use latentkit_estimators::{Candidate, Estimator, RankCriterion, Result, Selection};
use serde_json::json;

use crate::figure::{Axis, Figure, Mark, Panel, Series};
use crate::output::OutputFolder;
use crate::pipeline::{Prepared, RankChoice, RankComparison};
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

/// The table of ranks goes on this far beyond the recommended one.
const ROWS_BEYOND: usize = 2;

/// One line of the table of ranks. What was not measured at this rank is NaN.
struct RankRow<'a> {
    rank: usize,
    candidate: Option<&'a Candidate>,
    gain_share: f64,
    /// The eigenvalue that this rank adds.
    eigenvalue: f64,
    threshold: f64,
}

fn rank_rows(ranks: &RankComparison) -> Vec<RankRow<'_>> {
    let parallel = ranks.dimensionality.parallel_analysis();
    let candidates = ranks.held_out.candidates();
    let shares = ranks.held_out.gain_shares();
    let beyond = (ranks.recommendation.rank + ROWS_BEYOND).min(parallel.eigenvalues().len());
    let row = |rank: usize| {
        let added = |values: &[f64]| {
            rank.checked_sub(1).and_then(|a| values.get(a)).copied().unwrap_or(f64::NAN)
        };
        RankRow {
            rank,
            candidate: candidates.get(rank),
            gain_share: shares.get(rank).copied().unwrap_or(f64::NAN),
            eigenvalue: added(parallel.eigenvalues()),
            threshold: added(parallel.thresholds()),
        }
    };
    (0..=beyond.max(candidates.len() - 1)).map(row).collect()
}

/// `value` to this many significant `digits`, or nothing if it is NaN.
fn shown(value: f64, digits: usize) -> String {
    if value.is_nan() { String::new() } else { significant(value, digits) }
}

const LOSS_HEADINGS: [&str; 3] = ["held-out loss", "above least", "paired standard error"];

/// The entries under [`LOSS_HEADINGS`] for one `candidate` of `selection`.
fn loss_cells(candidate: Option<&Candidate>, selection: &Selection) -> [String; 3] {
    let Some(candidate) = candidate else { return Default::default() };
    let least = selection.candidates().iter().map(|c| c.loss).fold(f64::INFINITY, f64::min);
    [
        shown(candidate.loss, 5),
        shown(candidate.loss - least, 2),
        shown(candidate.excess_standard_error, 2),
    ]
}

const LOSS_COLUMNS: [&str; 5] =
    ["loss", "standard_error", "excess_standard_error", "unconverged", "failed"];

/// The entries under [`LOSS_COLUMNS`].
fn loss_values(candidate: Option<&Candidate>) -> [f64; 5] {
    candidate.map_or([f64::NAN; 5], |c| {
        let failed = c.failures.len();
        [c.loss, c.standard_error, c.excess_standard_error, c.unconverged as f64, failed as f64]
    })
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

    /// What to know before trusting the choice.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings: Vec<String> =
            self.choice.warnings.iter().map(|warning| warning.describe(self.data)).collect();
        if let Some(ranks) = &self.choice.ranks {
            let rank = ranks.recommendation.rank;
            let last_tried = ranks.held_out.candidates().len() - 1;
            // Fits above the true rank often fail, which matters only if their loss decides.
            let is_by_loss = ranks.recommendation.criterion == RankCriterion::HeldOut;
            if is_by_loss {
                warnings.extend(self.warnings_of_folds("rank", &ranks.held_out));
            }
            let may_be_higher = is_by_loss || rank < ranks.dimensionality.major_factors();
            if rank == last_tried && may_be_higher && ranks.held_out.refusal().is_none() {
                let warning =
                    "the recommended rank is the last one tried, so a higher one may be better";
                warnings.push(warning.to_owned());
            }
        }
        if let Some(ridges) = &self.choice.ridges {
            warnings.extend(self.warnings_of_folds("ridge", ridges));
            if let [first, .., last] = ridges.candidates() {
                for (end, which, other) in [(first, "first", "lower"), (last, "last", "higher")] {
                    if end == ridges.recommended() {
                        warnings.push(format!(
                            "the recommended ridge is the {which} one tried, so a {other} one may be better"
                        ));
                    }
                }
            }
        }
        warnings
    }

    /// What went wrong in the folds of a `selection` that varied `what`.
    fn warnings_of_folds(&self, what: &str, selection: &Selection) -> Vec<String> {
        let candidates = selection.candidates();
        let places = |applies: fn(&Candidate) -> bool| {
            let positions: Vec<String> =
                candidates.iter().filter(|c| applies(c)).map(|c| position(c).to_string()).collect();
            (!positions.is_empty()).then(|| format!("at {what} {}", positions.join(", ")))
        };
        let mut warnings = Vec::new();
        if let Some(at) = places(|c| c.unconverged > 0) {
            warnings.push(format!("{at} some folds did not converge"));
        }
        if let Some(at) = places(|c| !c.loss.is_finite()) {
            warnings.push(format!("{at} some cell has an infinite loss"));
        }
        let first_failure = candidates.iter().find_map(|candidate| candidate.failures.first());
        if let Some((at, error)) = places(|c| !c.failures.is_empty()).zip(first_failure) {
            let cause = error.describe(self.data);
            warnings.push(format!(
                "{at} some folds could not be fitted, and count as having no factor ({cause})"
            ));
        }
        warnings
    }

    /// The candidates and the advice, for a terminal.
    pub fn text(&self) -> String {
        let guesses = self.choice.guesses.iter();
        let mut parts: Vec<String> =
            guesses.map(|guess| format!("{}: {guess}\n", guess.setting)).collect();
        if let Some(ranks) = &self.choice.ranks {
            parts.push(format!("{}\n{}\n", table_of_ranks(ranks), self.advice_on_rank(ranks)));
        }
        if let Some(ridges) = &self.choice.ridges {
            let chosen = ridges.recommended();
            parts.push(format!(
                "{}\nRecommended at rank {}: --set ridge={}\n",
                table_of_ridges(ridges),
                chosen.rank,
                position(chosen)
            ));
        }
        parts.join("\n")
    }

    fn advice_on_rank(&self, ranks: &RankComparison) -> String {
        let rank = ranks.recommendation.rank;
        let parallel = ranks.dimensionality.parallel_analysis();
        let association = parallel.association();
        let minor =
            ranks.dimensionality.significant_factors() - ranks.dimensionality.major_factors();
        let reason = match (ranks.recommendation.criterion, rank, minor) {
            (RankCriterion::MajorFactors, 0, _) => format!("the {association} are within chance"),
            (RankCriterion::MajorFactors, _, 0) => format!("the factors in the {association}"),
            (RankCriterion::MajorFactors, ..) => {
                format!("the major factors in the {association}, beside {minor} minor")
            }
            (_, 0, _) => {
                "no factor predicts held-out cells better than the column means".to_owned()
            }
            _ => "higher ranks predict held-out cells little or no better".to_owned(),
        };
        let at_least =
            if parallel.rank() == parallel.eigenvalues().len() { "at least " } else { "" };
        let mut advice = format!(
            "Recommended rank: {rank} ({reason}).\n\
             For comparison, parallel analysis gives {at_least}{}. Held-out loss gives {}, or {} without small gains.",
            parallel.rank(),
            ranks.held_out.recommended().rank,
            ranks.held_out.parsimonious().rank,
        );
        if let Some(error) = ranks.held_out.refusal() {
            advice += &format!("\nThe search ended where {}.", error.describe(self.data));
        }
        advice
    }

    /// Writes the tables, the figure and `report.json` to the new or empty `folder`.
    pub fn write(&self, folder: impl AsRef<Path>) -> Result<()> {
        let folder = OutputFolder::claim(folder.as_ref())?;
        let write = |name: &str, extra: &[&str], rows: Vec<Vec<f64>>| {
            let header = [&[name][..], &LOSS_COLUMNS, extra].concat();
            let values = Mat::from_fn(rows.len(), header.len(), |i, j| rows[i][j]);
            folder.write_csv(name, &header, |_| Vec::new(), values.as_ref())
        };
        if let Some(ranks) = &self.choice.ranks {
            let values = |row: &RankRow<'_>| {
                let beside = [row.eigenvalue, row.threshold, row.gain_share];
                [&[row.rank as f64][..], &loss_values(row.candidate), &beside].concat()
            };
            let rows = rank_rows(ranks).iter().map(values).collect();
            write("rank", &["eigenvalue", "threshold", "gain_share"], rows)?;
        }
        if let Some(ridges) = &self.choice.ridges {
            let values = |c: &Candidate| [&[position(c)][..], &loss_values(Some(c))].concat();
            write("ridge", &[], ridges.candidates().iter().map(values).collect())?;
        }
        folder.write("report.json", self.report())?;
        folder.write_figure("figure", &self.figure())
    }

    fn report(&self) -> String {
        let cautions = self.data.warnings().map(|text| self.data.without_folders(text));
        let ranks = self.choice.ranks.as_ref();
        let parallel = ranks.map(|ranks| ranks.dimensionality.parallel_analysis());
        let report = json!({
            "estimator": self.estimator.name(),
            "rows": self.data.values.sheet.rows,
            "columns": self.data.values.sheet.columns(),
            "recommended_rank": ranks.map(|ranks| ranks.recommendation.rank),
            "criterion": ranks.map(|ranks| ranks.recommendation.criterion),
            "association": parallel.map(|parallel| parallel.association()),
            "significant_factors": ranks.map(|ranks| ranks.dimensionality.significant_factors()),
            "held_out_rank": ranks.map(|ranks| ranks.held_out.recommended().rank),
            "parsimonious_rank": ranks.map(|ranks| ranks.held_out.parsimonious().rank),
            "parallel_analysis_rank": parallel.map(|parallel| parallel.rank()),
            "recommended_ridge": self.choice.ridges.as_ref().and_then(|ridges| ridges.recommended().ridge),
            "warnings": cautions.chain(self.warnings()).collect::<Vec<String>>(),
            "guesses": self.choice.guesses,
            "settings": self.estimator.settings(),
            "read": self.data.frames().map(|file| self.data.without_folders(&file.summary)).collect::<Vec<_>>(),
            "program_version": env!("CARGO_PKG_VERSION"),
        });
        format!("{report:#}\n")
    }

    /// The eigenvalues and the held-out losses.
    pub fn figure(&self) -> Figure {
        let mut panels = Vec::new();
        let mut selections = Vec::new();
        if let Some(ranks) = &self.choice.ranks {
            let recommended = ranks.recommendation.rank as f64;
            panels.push(scree_panel(ranks));
            let last = ranks.recommendation.rank.max(ranks.held_out.candidates().len() - 1);
            let axis = Axis::whole_numbers("rank", 0, last);
            panels.push(loss_panel(&ranks.held_out, "rank", axis, recommended));
            selections.push(&ranks.held_out);
        }
        if let Some(ridges) = &self.choice.ridges {
            let recommended = position(ridges.recommended());
            panels.push(loss_panel(ridges, "ridge", Axis::log("ridge"), recommended));
            selections.push(ridges);
        }
        let is_cut = selections.iter().any(|all| drawn(all).len() < all.candidates().len());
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

fn table_of_ranks(ranks: &RankComparison) -> String {
    let headings = [&["rank", "eigenvalue", "by chance"][..], &LOSS_HEADINGS, &["share of gain"]];
    let mut lines: Vec<Vec<String>> = vec![headings.concat().into_iter().map(Into::into).collect()];
    for row in rank_rows(ranks) {
        let mut line =
            vec![row.rank.to_string(), shown(row.eigenvalue, 3), shown(row.threshold, 3)];
        line.extend(loss_cells(row.candidate, &ranks.held_out));
        // A rank far too high can gain or lose many times the whole gain, and that number says nothing.
        line.push(match row.gain_share.abs() <= 1.0 + f64::EPSILON {
            true => format!("{:.1}%", 100.0 * row.gain_share),
            false => String::new(),
        });
        line.extend((row.rank == ranks.recommendation.rank).then(|| "<".to_owned()));
        lines.push(line);
    }
    text::columns(&lines, 0)
}

fn table_of_ridges(ridges: &Selection) -> String {
    let headings = [&["ridge"][..], &LOSS_HEADINGS].concat();
    let mut lines: Vec<Vec<String>> = vec![headings.into_iter().map(Into::into).collect()];
    for candidate in ridges.candidates() {
        let mut line = vec![position(candidate).to_string()];
        line.extend(loss_cells(Some(candidate), ridges));
        line.extend((candidate == ridges.recommended()).then(|| "<".to_owned()));
        lines.push(line);
    }
    text::columns(&lines, 0)
}

/// The candidates that are drawn. A rank far too high can lose so much that the minimum would not show.
fn drawn(selection: &Selection) -> Vec<&Candidate> {
    let first = selection.candidates()[0].loss;
    let ceiling = first + 2.0 * first.abs();
    selection.candidates().iter().filter(|c| c.loss.is_finite() && c.loss <= ceiling).collect()
}

fn loss_panel(selection: &Selection, what: &str, x: Axis, recommended: f64) -> Panel {
    let candidates = drawn(selection);
    let band = |c: &&Candidate| {
        (position(c), c.loss - c.excess_standard_error, c.loss + c.excess_standard_error)
    };
    let loss = Series {
        label: "held-out loss".to_owned(),
        points: candidates.iter().map(|c| (position(c), c.loss)).collect(),
        band: candidates.iter().map(band).collect(),
        ..Series::default()
    };
    let least = selection.recommended().loss;
    let spans_decades =
        candidates.iter().all(|c| c.loss > 0.0) && candidates.iter().any(|c| c.loss > 10.0 * least);
    Panel {
        title: format!("Held-out cells by {what}"),
        x,
        y: if spans_decades { Axis::log("loss per cell") } else { Axis::linear("loss per cell") },
        series: vec![loss, marker(recommended)],
        ..Panel::default()
    }
}

fn marker(at: f64) -> Series {
    Series {
        label: "recommended".to_owned(),
        style: 3,
        mark: Mark::Vertical,
        points: vec![(at, 0.0)],
        ..Series::default()
    }
}

fn scree_panel(ranks: &RankComparison) -> Panel {
    let rows = rank_rows(ranks);
    let curve = |style: usize, label: &str, value: fn(&RankRow<'_>) -> f64| Series {
        label: label.to_owned(),
        style,
        points: rows[1..].iter().map(|row| (row.rank as f64, value(row))).collect(),
        ..Series::default()
    };
    let association = ranks.dimensionality.parallel_analysis().association();
    Panel {
        title: format!("Eigenvalues of the {association}"),
        x: Axis::whole_numbers("rank", 0, rows.len() - 1),
        y: Axis::linear("eigenvalue").covering(0.0, 0.0),
        series: vec![
            curve(1, "observed", |row| row.eigenvalue),
            curve(2, "by chance, 95th percentile", |row| row.threshold),
            marker(ranks.recommendation.rank as f64),
        ],
        ..Panel::default()
    }
}
