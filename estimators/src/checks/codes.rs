//! Values that may stand for a missing cell: far from the rest of their column, or heaped within it.

use super::sample;
use super::suspicion::Suspicion;
use crate::core::{Data, Domain, Place, TableKind, Warning, WarningKind};

/// Heaps within a column are looked for in this many columns.
const MOST_SORTED: usize = 32;

/// A column's extreme `value`, and how it stands to the others.
struct Extreme {
    column: usize,
    value: f64,
    count: usize,
    /// The distance to the nearest other value, over the others' range.
    gap: f64,
    /// That distance in steps between distinct values.
    steps: f64,
}

/// A value that may be a code, with the columns that have it.
struct Suspect {
    value: f64,
    columns: Vec<usize>,
    reason: &'static str,
    is_certain: bool,
}

/// An isolated code such as 9 or −1 is certain once this many cells hold it.
const CERTAIN_CELLS: usize = 3;

/// A code of this size or more, such as −99, is certain even in one cell.
const CERTAIN_SIZE: f64 = 97.0;

/// The values that may stand for a missing cell.
pub(super) fn heaps(data: &Data<'_>, domain: Domain) -> Vec<Suspicion> {
    if data.rows() < 10 {
        return Vec::new();
    }
    // Counts are counts, whichever estimator is about to fit them.
    let is_counts = data.classification().kind() == TableKind::Counts;
    let domain = if is_counts { Domain::Counts } else { domain };
    let sample = sample::rows(data);
    let d = data.columns();
    let ends = |j: usize| [(j, data.summaries()[j].min), (j, data.summaries()[j].max)];
    let mut extremes: Vec<Extreme> =
        (0..d).flat_map(ends).filter_map(|(j, value)| isolated(data, &sample, j, value)).collect();

    // Zero is an ordinary count, and the usual value of sparse data.
    extremes.retain(|extreme| {
        extreme.value != 0.0 || (domain == Domain::Real && 2 * extreme.count <= data.rows())
    });
    extremes.sort_by(|a, b| a.value.total_cmp(&b.value));

    let mut found: Vec<Suspect> = Vec::new();
    let mut add = |value: f64, column: usize, reason, is_certain| match found
        .iter_mut()
        .find(|known| known.value == value)
    {
        Some(known) => known.columns.push(column),
        None => found.push(Suspect { value, columns: vec![column], reason, is_certain }),
    };
    for alike in extremes.chunk_by(|a, b| a.value == b.value).take(MOST_SORTED) {
        // Under a tail that falls away, each cell could as well have landed on any step of the gap.
        let (odds, value) =
            (|extreme: &Extreme| extreme.count as f64 * extreme.steps.ln(), alike[0].value);
        let is_suspect = match alike {
            [Extreme { count: 1, gap, .. }] => *gap > 5.0,
            _ => alike.iter().map(odds).sum::<f64>() > 300.0_f64.ln(),
        };
        let is_a_code = is_suspect
            && is_code(value)
            && !data.summaries().iter().any(|column| column.min < value && value < column.max);
        let is_sure = |extreme: &&Extreme| {
            is_a_code || (extreme.count > 2 && odds(extreme) > (1e4 * d as f64).ln())
        };
        let cells: usize = alike.iter().map(|extreme| extreme.count).sum();
        // Zero can be a real value far from the rest, as in the income of those who have none.
        let is_certain =
            is_a_code && value != 0.0 && (cells >= CERTAIN_CELLS || value.abs() >= CERTAIN_SIZE);
        for extreme in alike.iter().filter(is_sure) {
            add(value, extreme.column, "lies far from every other value", is_certain);
        }
    }
    for j in sample::spread(d, MOST_SORTED).into_iter().filter(|_| domain == Domain::Real) {
        heaped(sample::cells(data, sample.iter().copied(), j).collect())
            .into_iter()
            .for_each(|value| add(value, j, "is far more common than any other value", false));
    }
    if domain == Domain::Real && has_odd_zeros(data, &sample) {
        (0..d)
            .filter(|&j| data.summaries()[j].min == 0.0)
            .for_each(|j| add(0.0, j, "does not continue the scale of the other answers", false));
    }
    let suspicion = |Suspect { value, mut columns, reason, is_certain }: Suspect| {
        columns.sort_unstable();
        columns.dedup();
        let detail = format!(
            "{value} {reason}; if it stands for a missing cell, say so with `--missing={value}`"
        );
        let warning = Warning::new(WarningKind::Heap, Place::columns(columns), detail);
        Suspicion::new(warning, is_certain)
    };
    found.into_iter().take(4).map(suspicion).collect()
}

/// Whether ratings that rise from 1 have more zeros than ones, or stop short with only a few zeros.
fn has_odd_zeros(data: &Data<'_>, sample: &[usize]) -> bool {
    let top = data.summaries().iter().map(|column| column.max).fold(0.0, f64::max);
    if !(4.0..=10.0).contains(&top) || data.summaries().iter().any(|column| column.min < 0.0) {
        return false;
    }
    let mut counts = [0.0_f64; 11];
    for y in (0..data.columns()).flat_map(|j| sample::cells(data, sample.iter().copied(), j)) {
        if y.fract() != 0.0 {
            return false;
        }
        counts[y as usize] += 1.0;
    }
    let ([zeros, ones, twos, ..], exceeds) =
        (counts, |a: f64, b: f64| a - b > 3.0 * (a + b).sqrt());
    let are_heaped = exceeds(zeros, ones) && exceeds(twos, ones);
    are_heaped
        || (zeros >= 10.0 && ones * ones > 3.0 * zeros * twos && counts[top as usize] > 3.0 * zeros)
}

/// 0, −1, and nines that end in 7, 8 or 9, such as 9, −99.9 and 998.
fn is_code(value: f64) -> bool {
    let digits = value.abs().to_string().replace('.', "");
    value == 0.0 || value == -1.0 || ["", "7", "8"].contains(&digits.trim_start_matches('9'))
}

/// How the extreme `value` of column `j` stands apart, if it does.
fn isolated(data: &Data<'_>, sample: &[usize], j: usize, value: f64) -> Option<Extreme> {
    let apart = |cells: &mut dyn Iterator<Item = f64>| {
        let others = cells.map(|y| (y - value).abs()).filter(|&distance| distance > 0.0);
        let (nearest, furthest) = others
            .fold((f64::INFINITY, 0.0), |(low, high): (f64, f64), y| (low.min(y), high.max(y)));
        (furthest > nearest && nearest >= 0.5 * (furthest - nearest))
            .then_some((nearest, furthest - nearest))
    };
    (value.is_finite() && (value.fract() == 0.0 || (value.abs() > 9.0 && is_code(value))))
        .then_some(())?;
    let sampled = || sample::cells(data, sample.iter().copied(), j);
    // The whole column is read only if its sample leaves a gap of more than one step.
    let (nearest, _) = apart(&mut sampled())?;
    (nearest > 1.0 || sampled().any(|y| y.fract() != 0.0)).then_some(())?;
    (is_code(value) || sampled().filter(|&y| y == value).count() > 1).then_some(())?;
    let mut cells: Vec<f64> = sample::cells(data, 0..data.rows(), j).collect();
    let (nearest, range) = apart(&mut cells.iter().copied())?;
    let count = cells.iter().filter(|&&y| y == value).count();
    cells.sort_unstable_by(f64::total_cmp);
    cells.dedup();
    let step = range / (cells.len() - 2) as f64;
    (count > 0).then_some(Extreme {
        column: j,
        value,
        count,
        gap: nearest / range,
        steps: nearest / step,
    })
}

/// The value that is many times as common as any other, among `cells` that are mostly distinct.
fn heaped(mut cells: Vec<f64>) -> Option<f64> {
    cells.sort_unstable_by(f64::total_cmp);
    let mut runs: Vec<(usize, f64)> =
        cells.chunk_by(|a, b| a == b).map(|run| (run.len(), run[0] + 0.0)).collect();
    runs.sort_by_key(|run| std::cmp::Reverse(run.0));
    let [(most, value), (next, _), ..] = runs[..] else { return None };
    // Mostly zeros is sparse data, and no code.
    (runs.len() >= 20 && most >= (4 * next + 6).max(cells.len() / 30) && 2 * most <= cells.len())
        .then_some(value)
}
