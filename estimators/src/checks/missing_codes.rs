//! Detection of values that are codes for a missing cell, such as −99.
//!
//! A code shows in one of three ways: as an extreme that is isolated from the rest of its column, as a
//! point mass among continuous values, or as zeros that do not continue a rating scale.
//!
//! The rules and their thresholds are the project's own heuristics. A conventional code is one that
//! [`is_conventional_code`] accepts.

use super::sample;
use super::suspicion::Suspicion;
use crate::core::{Data, Domain, Place, Remedy, TableKind, Warning, WarningKind};
use crate::numerics::distinct_rows::mix;

/// Fewer rows than this show nothing.
const MIN_ROWS: usize = 10;

/// Point masses are sought in this many columns, and this many distinct extremes are examined.
const MAX_EXAMINED: usize = 32;

/// No more codes than this are reported.
const MAX_REPORTED: usize = 4;

/// A conventional code in a single cell is suspect if its gap is this many times the others' range.
const MIN_SINGLE_CELL_GAP: f64 = 5.0;

/// A conventional code in several cells is suspect at this likelihood ratio.
const CONVENTIONAL_CODE_RATIO: f64 = 300.0;

/// Any other value is suspect at this likelihood ratio times the number of columns.
const OTHER_VALUE_RATIO: f64 = 1e4;

/// An isolated code such as 9 or −1 is certain once this many cells hold it.
const CERTAIN_CELLS: usize = 3;

/// A code of this magnitude or more, such as −99, is certain even in one cell.
const CERTAIN_MAGNITUDE: f64 = 97.0;

/// A column's minimum or maximum that a gap separates from its other values.
struct IsolatedExtreme {
    column: usize,
    value: f64,
    count: usize,
    /// The distance to the nearest other value, divided by the range of the others.
    relative_gap: f64,
    /// That distance, divided by the mean spacing of the other distinct values.
    gap_in_steps: f64,
}

impl IsolatedExtreme {
    /// The approximate log likelihood ratio of a code against a real tail, `count`
    /// × ln(`gap_in_steps`). Under a decreasing tail, each of the cells would have been at least as
    /// likely to land on any step of the gap.
    fn evidence(&self) -> f64 {
        self.count as f64 * self.gap_in_steps.ln()
    }
}

/// A value that may be a code, with the columns that have it.
struct Suspect {
    value: f64,
    columns: Vec<usize>,
    reason: &'static str,
    is_certain: bool,
}

/// Finds at most [`MAX_REPORTED`] values of `data` that may stand for a missing cell. Isolated
/// extremes are always sought. Point masses and anomalous zeros are sought only if the estimator's
/// `domain` is real and the table does not hold counts.
pub(super) fn find_codes(data: &Data<'_>, domain: Domain) -> Vec<Suspicion> {
    if data.rows() < MIN_ROWS {
        return Vec::new();
    }
    // Counts are treated as counts, whichever estimator is about to fit them.
    let holds_counts =
        data.has_integer_ranges() && data.classification().kind() == TableKind::Counts;
    let is_real = domain == Domain::Real && !holds_counts;
    let rows = sample::rows(data);
    let mut found = suspect_extremes(data, &rows, is_real);
    if is_real {
        let mut cells = Vec::with_capacity(rows.len());
        for j in sample::evenly_spaced(data.columns(), MAX_EXAMINED) {
            cells.clear();
            cells.extend(sample::observed(data, rows.iter().copied(), j));
            if let Some(value) = point_mass(&mut cells) {
                let reason = "is far more common than any other value";
                found.push(Suspect { value, columns: vec![j], reason, is_certain: false });
            }
        }
        if has_anomalous_zeros(data, &rows) {
            let columns = (0..data.columns()).filter(|&j| data.summaries()[j].min == 0.0).collect();
            let reason = "does not continue the scale of the other answers";
            found.push(Suspect { value: 0.0, columns, reason, is_certain: false });
        }
    }

    // Each value is reported once, with the first reason that was found and all of its columns.
    let mut merged: Vec<Suspect> = Vec::new();
    for suspect in found.into_iter().filter(|suspect| !suspect.columns.is_empty()) {
        match merged.iter_mut().find(|known| known.value == suspect.value) {
            Some(known) => known.columns.extend(suspect.columns),
            None => merged.push(suspect),
        }
    }
    let report = |Suspect { value, mut columns, reason, is_certain }: Suspect| {
        columns.sort_unstable();
        columns.dedup();
        let detail = format!("{value} {reason}, and may stand for a missing cell");
        let warning = Warning::new(WarningKind::Heap, Place::columns(columns), detail)
            .with_remedy(Remedy::DeclareMissing(Some(value.to_string())));
        Suspicion::new(warning, is_certain)
    };
    merged.into_iter().take(MAX_REPORTED).map(report).collect()
}

/// Returns a suspect for each value that is an isolated minimum or maximum of some column. Its list
/// of columns is empty if the evidence is too weak. `rows` is a subsample for screening. The value
/// 0 is considered only if `is_real`, and where it fills at most half of the column.
///
/// A conventional code that lies strictly inside no column's range is suspect in all its columns if
/// their pooled likelihood ratio exceeds [`CONVENTIONAL_CODE_RATIO`] or, for a single cell, if its
/// relative gap exceeds [`MIN_SINGLE_CELL_GAP`]. Unless it is 0, it is then certain if it fills
/// [`CERTAIN_CELLS`] cells or reaches [`CERTAIN_MAGNITUDE`].
///
/// Any other value is suspect in each column where it fills at least three cells, with a likelihood
/// ratio above [`OTHER_VALUE_RATIO`] times the number of columns.
fn suspect_extremes(data: &Data<'_>, rows: &[usize], is_real: bool) -> Vec<Suspect> {
    let mut extremes = Vec::new();
    for (j, column) in data.summaries().iter().enumerate() {
        extremes.extend(isolated_extreme(data, rows, j, column.min));
        extremes.extend(isolated_extreme(data, rows, j, column.max));
    }
    // Zero is an ordinary count, and the usual value of sparse data.
    extremes
        .retain(|extreme| extreme.value != 0.0 || (is_real && 2 * extreme.count <= data.rows()));
    extremes.sort_by(|a, b| a.value.total_cmp(&b.value));

    let min_own_evidence = (OTHER_VALUE_RATIO * data.columns() as f64).ln();
    let mut suspects = Vec::new();
    for (index, group) in extremes.chunk_by(|a, b| a.value == b.value).enumerate() {
        let value = group[0].value;
        if index >= MAX_EXAMINED && !is_conventional_code(value) {
            continue;
        }
        let is_isolated = match group {
            [IsolatedExtreme { count: 1, relative_gap, .. }] => *relative_gap > MIN_SINGLE_CELL_GAP,
            _ => {
                group.iter().map(IsolatedExtreme::evidence).sum::<f64>()
                    > CONVENTIONAL_CODE_RATIO.ln()
            }
        };
        let is_ordinary_elsewhere =
            data.summaries().iter().any(|column| column.min < value && value < column.max);
        let is_code = is_isolated && is_conventional_code(value) && !is_ordinary_elsewhere;
        let columns = group
            .iter()
            .filter(|extreme| {
                is_code || (extreme.count > 2 && extreme.evidence() > min_own_evidence)
            })
            .map(|extreme| extreme.column)
            .collect();
        let cells: usize = group.iter().map(|extreme| extreme.count).sum();
        // Zero can be a real value far from the rest, as in the income of those who have none.
        let is_certain =
            is_code && value != 0.0 && (cells >= CERTAIN_CELLS || value.abs() >= CERTAIN_MAGNITUDE);
        suspects.push(Suspect {
            value,
            columns,
            reason: "lies far from every other value",
            is_certain,
        });
    }
    suspects
}

/// Whether `value` is 0, −1, or a run of nines that ends in 7, 8 or 9, such as 9, −99.9 and 998.
/// The sign and decimal point of a run are ignored, and a lone 7 or 8 counts too.
fn is_conventional_code(value: f64) -> bool {
    let digits = value.abs().to_string().replace('.', "");
    value == 0.0 || value == -1.0 || ["", "7", "8"].contains(&digits.trim_start_matches('9'))
}

/// Measures the gap between `value`, the minimum or maximum of column `j`, and the column's other
/// values. Returns `None` unless the gap is at least half of their range, and `value` could be a
/// code.
///
/// It could be one if it is an integer that is repeated in the subsample `rows`, or a conventional
/// code that is an integer or beyond ±9. A value that only continues an integer scale by one step
/// is not.
fn isolated_extreme(
    data: &Data<'_>,
    rows: &[usize],
    j: usize,
    value: f64,
) -> Option<IsolatedExtreme> {
    let could_be_code = value.fract() == 0.0 || (value.abs() > 9.0 && is_conventional_code(value));
    if !value.is_finite() || !could_be_code {
        return None;
    }
    // The whole column is read only if the subsample shows a gap that is not one step of a scale.
    let sampled = || sample::observed(data, rows.iter().copied(), j);
    let (sampled_gap, _) = gap_and_range(sampled(), value)?;
    let is_next_integer = sampled_gap <= 1.0 && sampled().all(|y| y.fract() == 0.0);
    let is_repeated = || sampled().filter(|&y| y == value).count() > 1;
    if is_next_integer || !(is_conventional_code(value) || is_repeated()) {
        return None;
    }
    let mut cells: Vec<f64> = sample::observed(data, 0..data.rows(), j).collect();
    let (gap, range) = gap_and_range(cells.iter().copied(), value)?;
    let count = cells.iter().filter(|&&y| y == value).count();
    cells.sort_unstable_by(f64::total_cmp);
    cells.dedup();
    let step = range / (cells.len() - 2) as f64;
    let relative_gap = gap / range;
    (count > 0).then_some(IsolatedExtreme {
        column: j,
        value,
        count,
        relative_gap,
        gap_in_steps: gap / step,
    })
}

/// Returns the distance from `extreme` to the nearest other cell, and the range of the other cells. It
/// returns `None` unless those vary and the gap is at least half of their range.
fn gap_and_range(cells: impl Iterator<Item = f64>, extreme: f64) -> Option<(f64, f64)> {
    let mut nearest = f64::INFINITY;
    let mut furthest: f64 = 0.0;
    for distance in cells.map(|y| (y - extreme).abs()).filter(|&distance| distance > 0.0) {
        nearest = nearest.min(distance);
        furthest = furthest.max(distance);
    }
    let range = furthest - nearest;
    (furthest > nearest && nearest >= 0.5 * range).then_some((nearest, range))
}

/// Returns the mode of `cells` if it is a point mass among continuous values. There must be at
/// least 20 distinct values, and the mode's count must be at least 4 times the runner-up's plus 6,
/// and between a thirtieth and a half of the cells.
fn point_mass(cells: &mut [f64]) -> Option<f64> {
    /// With fewer distinct values the column is discrete, and any of them may be common.
    const MIN_DISTINCT: usize = 20;
    /// The mode must exceed a multiple of the runner-up's count by a margin, which allows for chance ties,
    /// and hold one cell in thirty.
    const MULTIPLE: usize = 4;
    const MARGIN: usize = 6;
    const MAX_CELLS_PER_MODE: usize = 30;

    if most_in_one_bucket(cells) < MULTIPLE + MARGIN {
        return None;
    }
    cells.sort_unstable_by(f64::total_cmp);
    let mut ties: Vec<&[f64]> = cells.chunk_by(|a, b| a == b).collect();
    ties.sort_by_key(|tied| std::cmp::Reverse(tied.len()));
    let [mode, runner_up, ..] = ties[..] else { return None };
    let threshold = (MULTIPLE * runner_up.len() + MARGIN).max(cells.len() / MAX_CELLS_PER_MODE);
    // A value that fills most of the column is the zero of sparse data, and no code.
    let is_minority = 2 * mode.len() <= cells.len();
    // Adding 0 turns −0 into 0.
    (ties.len() >= MIN_DISTINCT && mode.len() >= threshold && is_minority).then_some(mode[0] + 0.0)
}

/// An upper bound on the number of equal `cells`, from hashing them into buckets. It spares continuous
/// data a sort.
fn most_in_one_bucket(cells: &[f64]) -> usize {
    const BUCKETS: usize = 1024;
    let mut counts = [0_u16; BUCKETS];
    let mut most = 0;
    for cell in cells {
        // Adding 0 turns −0 into 0.
        let count = &mut counts[mix(1, (cell + 0.0).to_bits()) as usize % BUCKETS];
        *count = count.saturating_add(1);
        most = most.max(*count);
    }
    most.into()
}

/// Whether the table holds integer ratings from 0 to a top of 4 to 10, and its zeros do not
/// continue the scale from 1 upwards. The counts n₀, n₁ and n₂ of the lowest values are pooled over
/// all columns in these `rows`.
///
/// The zeros are anomalous if both n₀ and n₂ exceed n₁ by three standard errors. They also are if
/// there are at least ten, but fewer than a third of both the extrapolation n₁²/n₂ and the count of
/// the top rating.
fn has_anomalous_zeros(data: &Data<'_>, rows: &[usize]) -> bool {
    /// A rating scale ends at one of these.
    const MIN_TOP: f64 = 4.0;
    const MAX_TOP: f64 = 10.0;
    /// A count is clearly larger than another at this many standard errors, or at this ratio.
    const CLEARLY: f64 = 3.0;
    const MIN_ZEROS: f64 = 10.0;

    let top = data.summaries().iter().map(|column| column.max).fold(0.0, f64::max);
    if !(MIN_TOP..=MAX_TOP).contains(&top) || data.summaries().iter().any(|column| column.min < 0.0)
    {
        return false;
    }
    let mut counts = [0.0_f64; MAX_TOP as usize + 1];
    for y in (0..data.columns()).flat_map(|j| sample::observed(data, rows.iter().copied(), j)) {
        if y.fract() != 0.0 {
            return false;
        }
        counts[y as usize] += 1.0;
    }
    let [zeros, ones, twos, ..] = counts;
    let exceeds = |a: f64, b: f64| a - b > CLEARLY * (a + b).sqrt();
    let is_second_mode = exceeds(zeros, ones) && exceeds(twos, ones);
    // Continuing the ratio of ones to twos would give ones²/twos zeros.
    let is_too_rare =
        ones * ones > CLEARLY * zeros * twos && counts[top as usize] > CLEARLY * zeros;
    is_second_mode || (zeros >= MIN_ZEROS && is_too_rare)
}
