//! Tabulates the candidate ranks and ridges, for a terminal and as CSV.

use latentkit_estimators::faer::Mat;
use latentkit_estimators::words::significant;
use latentkit_estimators::{Candidate, Selection, Table, TableRows};

use crate::pipeline::{RankChoice, RankComparison};
use crate::text;

/// The table of ranks continues at least this far beyond the recommended rank.
const EXTRA_RANKS: usize = 2;

const LOSS_HEADINGS: [&str; 3] = ["held-out loss", "above minimum", "paired standard error"];
const LOSS_COLUMNS: [&str; 5] =
    ["loss", "standard_error", "excess_standard_error", "unconverged", "failed"];

/// Returns the value that distinguishes `candidate` from the others: its ridge if ridges are
/// compared, or else its rank.
pub(super) fn tuned_value(candidate: &Candidate) -> f64 {
    candidate.ridge.unwrap_or(candidate.rank as f64)
}

/// One row of the table of ranks. A quantity that was not measured at this rank is NaN.
pub(super) struct RankRow<'a> {
    pub rank: usize,
    candidate: Option<&'a Candidate>,
    /// This rank's share of the total reduction in held-out loss.
    gain_share: f64,
    /// The eigenvalue that this rank adds.
    pub eigenvalue: f64,
    /// The value that parallel analysis compares that eigenvalue with.
    pub threshold: f64,
}

/// Joins the results of parallel analysis and of cross-validation, with a row for each rank from 0.
pub(super) fn rank_rows(ranks: &RankComparison) -> Vec<RankRow<'_>> {
    let parallel = ranks.dimensionality.parallel_analysis();
    let candidates = ranks.held_out.candidates();
    let gain_shares = ranks.held_out.gain_shares();
    let last_rank = (ranks.recommendation.rank + EXTRA_RANKS)
        .min(parallel.eigenvalues().len())
        .max(candidates.len() - 1);
    let row = |rank: usize| {
        let last_component = |values: &[f64]| {
            rank.checked_sub(1).and_then(|a| values.get(a)).copied().unwrap_or(f64::NAN)
        };
        RankRow {
            rank,
            candidate: candidates.get(rank),
            gain_share: gain_shares.get(rank).copied().unwrap_or(f64::NAN),
            eigenvalue: last_component(parallel.eigenvalues()),
            threshold: last_component(parallel.thresholds()),
        }
    };
    (0..=last_rank).map(row).collect()
}

/// Formats the table of ranks for a terminal, with `<` after the recommended one.
pub(super) fn ranks_text(ranks: &RankComparison) -> String {
    let headings =
        [&["rank", "eigenvalue", "by chance"][..], &LOSS_HEADINGS, &["share of gain"]].concat();
    let mut lines: Vec<Vec<String>> = vec![headings.into_iter().map(Into::into).collect()];
    for row in rank_rows(ranks) {
        let mut line = vec![
            row.rank.to_string(),
            format_number(row.eigenvalue, 3),
            format_number(row.threshold, 3),
        ];
        line.extend(
            row.candidate
                .map(|candidate| format_loss(candidate, &ranks.held_out))
                .unwrap_or_default(),
        );
        // A rank that is far too high can gain or lose many times the total gain, and such a share means nothing.
        let is_meaningful = row.gain_share.abs() <= 1.0 + f64::EPSILON;
        line.push(if is_meaningful {
            format!("{:.1}%", 100.0 * row.gain_share)
        } else {
            String::new()
        });
        if row.rank == ranks.recommendation.rank {
            line.push("<".to_owned());
        }
        lines.push(line);
    }
    text::columns(&lines, 0)
}

/// Formats the table of ridges for a terminal, with `<` after the recommended one.
pub(super) fn ridges_text(ridges: &Selection) -> String {
    let headings = [&["ridge"][..], &LOSS_HEADINGS].concat();
    let mut lines: Vec<Vec<String>> = vec![headings.into_iter().map(Into::into).collect()];
    for candidate in ridges.candidates() {
        let mut line = vec![tuned_value(candidate).to_string()];
        line.extend(format_loss(candidate, ridges));
        if candidate == ridges.recommended() {
            line.push("<".to_owned());
        }
        lines.push(line);
    }
    text::columns(&lines, 0)
}

/// Formats the held-out loss of `candidate`, its excess over the least loss in `selection`, and the
/// paired standard error of that excess.
fn format_loss(candidate: &Candidate, selection: &Selection) -> [String; 3] {
    let minimum =
        selection.candidates().iter().map(|other| other.loss).fold(f64::INFINITY, f64::min);
    [
        format_number(candidate.loss, 5),
        format_number(candidate.loss - minimum, 2),
        format_number(candidate.excess_standard_error, 2),
    ]
}

/// Formats `value` to this many significant `digits`, and NaN as nothing.
fn format_number(value: f64, digits: usize) -> String {
    if value.is_nan() { String::new() } else { significant(value, digits) }
}

/// Returns the tables `rank` and `ridge`, each if that parameter was compared.
pub(super) fn numeric_tables(choice: &RankChoice) -> Vec<Table> {
    let mut tables = Vec::new();
    let mut add = |parameter: &str, extra_columns: &[&str], rows: Vec<Vec<f64>>| {
        let header = [&[parameter][..], &LOSS_COLUMNS, extra_columns].concat();
        let values = Mat::from_fn(rows.len(), header.len(), |i, j| rows[i][j]);
        let headings = header.into_iter().map(str::to_owned).collect();
        tables.push(Table::from_matrix(
            parameter,
            TableRows::Numbered("candidate"),
            headings,
            values,
        ));
    };
    if let Some(ranks) = &choice.ranks {
        let record = |row: &RankRow<'_>| {
            let loss = row.candidate.map_or([f64::NAN; 5], loss_values);
            [&[row.rank as f64][..], &loss, &[row.eigenvalue, row.threshold, row.gain_share]]
                .concat()
        };
        add(
            "rank",
            &["eigenvalue", "threshold", "gain_share"],
            rank_rows(ranks).iter().map(record).collect(),
        );
    }
    if let Some(ridges) = &choice.ridges {
        let record = |candidate: &Candidate| {
            [&[tuned_value(candidate)][..], &loss_values(candidate)].concat()
        };
        add("ridge", &[], ridges.candidates().iter().map(record).collect());
    }
    tables
}

/// Returns the values under [`LOSS_COLUMNS`].
fn loss_values(candidate: &Candidate) -> [f64; 5] {
    let Candidate { loss, standard_error, excess_standard_error, unconverged, .. } = *candidate;
    [
        loss,
        standard_error,
        excess_standard_error,
        unconverged as f64,
        candidate.failures.len() as f64,
    ]
}
