//! Rows that decide a fit, and cells that it cannot know.

use faer::MatRef;

use super::sample;
use crate::core::{Data, Fit, Input, Place, Warning, WarningKind};
use crate::numerics::order::quantile;

/// A wild row's square is this many times that of the row at the 90th percentile,
const WILD: f64 = 12.0;

/// and this many times that of every row that is not wild. A heavy tail has no such gap.
const GAP: f64 = 4.0;

/// Wild rows matter if they hold this share of the variance in some direction.
const DECISIVE: f64 = 0.5;

/// The few rows that hold most of the variance of a column, or of a direction in the fit's subspace.
pub(super) fn wild_rows(fit: &dyn Fit, data: &Data<'_>) -> Option<Warning> {
    let (n, values) = (data.rows(), data.values());
    (n >= 30 && !fit.traits().is_robust).then_some(())?;
    let sample = sample::rows(data);
    let centre = |j: usize| {
        quantile(&mut sample::cells(data, sample.iter().copied(), j).collect::<Vec<f64>>(), 0.5)
    };
    let deviation = |i: usize, j: usize, centre: f64| match (values[(i, j)] - centre)
        * data.weights().map_or(1.0, |weights| weights[(i, j)].sqrt())
    {
        deviation if deviation.is_nan() => 0.0,
        deviation => deviation,
    };
    let mut wild = Vec::new();
    for (j, column) in data.summaries().iter().enumerate() {
        // The column's range rules most columns out unread: a decisive cell is beyond √n/4 of the usual distances.
        let usual = sample.iter().map(|&i| deviation(i, j, column.mean).abs()).sum::<f64>()
            / sample.len() as f64;
        if data.weights().is_some()
            || (column.max - column.mean).max(column.mean - column.min)
                > usual * (0.25 * (n as f64).sqrt()).max(5.0)
        {
            let centre = centre(j);
            wild.extend(decisive(
                &(0..n).map(|i| deviation(i, j, centre).powi(2)).collect::<Vec<f64>>(),
                1,
            ));
        }
    }
    // Whitening makes as much of a small direction as of a large one.
    if let Some(scores) = fit.traits().has_sources.then(|| fit.transform(data).ok()).flatten() {
        let mut squares = vec![0.0; n];
        for a in 0..scores.ncols() {
            squares.iter_mut().zip(scores.col_as_slice(a)).for_each(|(sum, u)| *sum += u * u);
        }
        wild.extend(decisive(&squares, scores.ncols()));
    }
    wild.sort_unstable();
    wild.dedup();
    let detail = format!(
        "{} far from the rest{}, and can decide the fit; check them, and fit again without them (`--missing` blanks a code, and `laplace` and `mixture` resist wild cells)",
        if wild.len() == 1 {
            "this row lies".to_owned()
        } else {
            format!("these {} rows lie", wild.len())
        },
        if data.weights().is_some() { ", given the weights" } else { "" }
    );
    (!wild.is_empty() && wild.len() <= n / 20 + 1)
        .then(|| Warning::new(WarningKind::InfluentialRows, Place::rows(wild), detail))
}

/// The wild ones among the rows' `squares`, summed over this many `directions`, if together they are decisive.
fn decisive(squares: &[f64], directions: usize) -> Vec<usize> {
    let mut sample: Vec<f64> =
        sample::spread(squares.len(), 512).iter().map(|&i| squares[i]).collect();
    let (usual, total) =
        (quantile(&mut sample, 0.9), squares.iter().sum::<f64>() / directions as f64);
    // A column that is nearly always the same has no usual size to be far from.
    let is_spread = quantile(&mut sample, 0.6) > 0.0;
    let mut wild: Vec<usize> =
        (0..squares.len()).filter(|&i| squares[i] > WILD / GAP * usual).collect();
    wild.sort_by(|&a, &b| squares[b].total_cmp(&squares[a]));
    let next = |count: usize| wild.get(count).map_or(WILD / GAP * usual, |&i| squares[i]);
    wild.truncate(
        (1..=wild.len()).rfind(|&count| squares[wild[count - 1]] >= GAP * next(count)).unwrap_or(0),
    );
    if is_spread && wild.iter().map(|&i| squares[i]).sum::<f64>() > DECISIVE * total {
        wild
    } else {
        Vec::new()
    }
}

/// The missing cells of `rows` whose `fitted` values lie outside their columns' `ranges` by over half of those.
pub fn far_fills(
    rows: &Data<'_>,
    fitted: MatRef<'_, f64>,
    ranges: &[(f64, f64)],
) -> Option<Warning> {
    let is_far = |&(i, j): &(usize, usize)| {
        let (low, high) = ranges[j];
        rows.values()[(i, j)].is_nan()
            && high > low
            && (fitted[(i, j)] - low.midpoint(high)).abs() > high - low
    };
    let cells: Vec<_> = (0..rows.rows())
        .flat_map(|i| (0..ranges.len()).map(move |j| (i, j)))
        .filter(is_far)
        .collect();
    let detail = "this unobserved cell is fitted far further out than is usual in its column, so the observed cells \
                  hardly determine it, or the row's scores; raise `ridge`, or lower the rank";
    (!cells.is_empty()).then(|| {
        Warning::new(WarningKind::OutlyingCells, Place::Cells(Input::Values, cells), detail)
    })
}
