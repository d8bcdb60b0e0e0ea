//! Values that may stand for a missing cell: far from the rest of their column, or heaped within it.

use super::sample;
use crate::interface::{Data, Domain, Place, Warning, WarningKind};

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

/// A warning for each suspect value.
pub(super) fn heaps(data: &Data<'_>, domain: Domain) -> Vec<Warning> {
    let (sample, d) = (sample::rows(data), data.columns());
    let ends = |j: usize| [(j, data.summaries()[j].min), (j, data.summaries()[j].max)];
    let extremes: Vec<Extreme> =
        (0..d).flat_map(ends).filter_map(|(j, value)| isolated(data, &sample, j, value)).collect();

    let mut found: Vec<(f64, Vec<usize>, &str)> = Vec::new();
    let mut add =
        |value: f64, column: usize, why| match found.iter_mut().find(|known| known.0 == value) {
            Some((_, columns, _)) => columns.extend((!columns.contains(&column)).then_some(column)),
            None => found.push((value, vec![column], why)),
        };
    for extreme in &extremes {
        let alike = || extremes.iter().filter(|other| other.value == extreme.value);
        // Under a tail that falls away, each cell could as well have landed on any step of the gap.
        let odds: f64 = alike().map(|other| other.count as f64 * other.steps.ln()).sum();
        let is_repeated = alike().map(|other| other.count).sum::<usize>() > 1;
        let stands_out = data
            .summaries()
            .iter()
            .filter(|column| column.min < extreme.value && extreme.value < column.max)
            .count()
            == 0;
        let is_sure =
            extreme.count > 2 && extreme.count as f64 * extreme.steps.ln() > (1e4 * d as f64).ln();
        if is_sure
            || (stands_out
                && is_code(extreme.value)
                && if is_repeated { odds > 300.0_f64.ln() } else { extreme.gap > 5.0 })
        {
            add(extreme.value, extreme.column, "lies far from every other value");
        }
    }
    for j in sample::spread(d, MOST_SORTED).into_iter().filter(|_| domain == Domain::Real) {
        heaped(sample::cells(data, sample.iter().copied(), j).collect())
            .into_iter()
            .for_each(|value| add(value, j, "is far more common than any other value"));
    }
    let warning = |(value, mut columns, why): (f64, Vec<usize>, &str)| {
        columns.sort_unstable();
        let detail = format!(
            "{value} {why}; if it stands for a missing cell, say so with `--missing={value}`"
        );
        Warning::new(WarningKind::Heap, Place::columns(columns), detail)
    };
    found.into_iter().take(4).map(warning).collect()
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
