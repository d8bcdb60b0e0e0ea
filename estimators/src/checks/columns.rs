//! Columns that are not what the model takes them for.

use std::collections::HashSet;

use faer::{Col, Mat};
use statrs::function::factorial::ln_binomial;

use super::sample;
use super::suspicion::Suspicion;
use crate::core::{Data, Fit, Place, Warning, WarningKind};
use crate::numerics::linalg::{self, Eigen, Svd};
use crate::words::significant;

/// A negative eigenvalue of the correlations beyond this is no rounding of a printed table.
const INDEFINITE: f64 = 1e-3;

/// Beyond this many variables the test would cost more than the fit.
const MOST_FACTORED: usize = 1500;

/// A matrix that no data could have as its covariance.
pub(super) fn indefinite(data: &Data<'_>) -> Option<Warning> {
    let (matrix, d) = (data.values(), data.columns());
    let lifted = |i: usize, j: usize| {
        matrix[(i, j)]
            + if i == j { (INDEFINITE * matrix[(j, j)]).max(f64::MIN_POSITIVE) } else { 0.0 }
    };
    (d <= MOST_FACTORED && !linalg::is_positive_definite(Mat::from_fn(d, d, lifted)))
        .then_some(())?;
    let Eigen { values, vectors } = linalg::symmetric_eigen(matrix).ok()?;
    let involved =
        (0..d).filter(|&j| vectors[(j, d - 1)].abs() > 0.5 * vectors.col(d - 1).norm_max());
    let detail = format!(
        "the matrix has the negative eigenvalue {}, which no covariance of complete data has, so shares and loadings \
         can exceed 1; look for a mistyped entry, or for pairs taken over different rows",
        significant(values[d - 1], 3)
    );
    Some(Warning::new(WarningKind::NegativeVariance, Place::columns(involved), detail))
}

/// Offsets whose logarithms explain the rows' totals far better than they do themselves.
pub(super) fn unlogged_offsets(data: &Data<'_>, name: &str) -> Option<Warning> {
    let offsets = data.offsets().filter(|offsets| offsets.iter().all(|&offset| offset > 0.0))?;
    let (rows, means) = (sample::spread(data.rows(), 512), data.centre(true));
    let log_rate = |&i: &usize| {
        let cells = data.values().row(i).iter().zip(&means).filter(|(y, _)| !y.is_nan());
        let (total, usual) =
            cells.fold((0.5, 0.5), |(total, usual), (y, mean)| (total + y, usual + mean));
        (total / usual).ln()
    };
    let rates: Vec<f64> = rows.iter().map(log_rate).collect();
    let [given, logged] = [|offset: f64| offset, f64::ln].map(|form| {
        let residuals = Col::from_fn(rows.len(), |at| rates[at] - form(offsets[rows[at]]));
        let mean = residuals.sum() / rows.len() as f64;
        Col::from_fn(rows.len(), |at| (residuals[at] - mean).powi(2))
    });
    let gains = &given - &logged;
    let detail = format!(
        "the rows' totals follow the logarithm of `{name}` far better than `{name}` itself. An offset is on the \
                  log scale: if this is an exposure, such as days or area, give its logarithm"
    );
    (gains.sum() > (3.0 * gains.norm_l2()).max(0.3 * given.sum()))
        .then(|| Warning::new(WarningKind::Input, Place::Setting("offset".to_owned()), detail))
}

/// Items have at most this many values.
const MOST_LEVELS: f64 = 10.0;

/// A column of counts beside items whose rows are all different, when chance would have repeated some.
pub(super) fn frequencies(data: &Data<'_>, names: &[String]) -> Option<Suspicion> {
    let (n, d, values, width) = (data.rows(), data.columns(), data.values(), |j: usize| {
        data.summaries()[j].max - data.summaries()[j].min
    });
    let is_named = |&j: &usize| {
        ["freq", "frequency", "count", "counts", "n"].contains(&names[j].to_lowercase().as_str())
    };
    let column = (0..d).find(is_named).or((0..d).max_by(|&a, &b| width(a).total_cmp(&width(b))))?;
    let items: Vec<usize> = (0..d).filter(|&j| j != column).collect();
    let are_items = items.iter().all(|&j| width(j) < MOST_LEVELS && width(j) < width(column));
    (d > 2 && are_items && data.summaries()[column].min >= 0.0).then_some(())?;
    let (mut seen, mut is_whole) = (
        HashSet::new(),
        values.row_iter().flat_map(|row| row.iter()).map(|y| y.is_nan() || y.fract() == 0.0),
    );
    (0..n)
        .all(|i| {
            is_whole.by_ref().take(d).all(|is| is)
                && seen
                    .insert(items.iter().map(|&j| values[(i, j)].to_bits()).collect::<Vec<u64>>())
        })
        .then_some(())?;
    let patterns: f64 = items.iter().map(|&j| width(j) + 1.0).product();
    let expected_repeats = (n * n) as f64 / (2.0 * patterns);
    let detail = format!(
        "every row of the other columns is different, so this looks like a count of each pattern and not like a \
         variable; `--frequencies {}` counts each row that many times",
        names[column]
    );
    let warning = Warning::new(WarningKind::Input, Place::columns([column]), detail);
    let lacks_repeats = expected_repeats >= 4.0;
    (is_named(&column) || (lacks_repeats && width(column) >= MOST_LEVELS))
        .then(|| Suspicion::new(warning, is_named(&column) && lacks_repeats))
}

/// The few items that go against all the others.
pub(super) fn reversed_items(fit: &dyn Fit, data: &Data<'_>) -> Option<Warning> {
    let (first, d) = (fit.loadings()?.col(0), data.columns());
    let is_upside_down = 2 * first.iter().filter(|&&loading| loading < 0.0).count() > d;
    let against: Vec<usize> = (0..d).filter(|&j| (first[j] < 0.0) != is_upside_down).collect();
    // Were the signs arbitrary, so small a minority would be rare.
    let chance: f64 = (1..=against.len())
        .map(|count| (ln_binomial(d as u64, count as u64) - d as f64 * 2.0_f64.ln()).exp())
        .sum();
    let is_rare = chance * if is_upside_down { 1.0 } else { 2.0 } < 0.02;
    // One item that turns the scores over is worth a word even on a short test.
    (!against.is_empty() && (is_rare || (is_upside_down && against.len() == 1 && d > 4)))
        .then_some(())?;

    let rows = sample::spread(data.rows(), 1024);
    let centred = |i: usize, j: usize| {
        Some(data.values()[(i, j)] - data.summaries()[j].mean)
            .filter(|y| !y.is_nan())
            .unwrap_or(0.0)
    };
    let others: Vec<usize> = (0..d).filter(|j| against.binary_search(j).is_err()).collect();
    let totals: Vec<f64> =
        rows.iter().map(|&i| others.iter().map(|&j| centred(i, j)).sum()).collect();
    let is_clear = |&j: &usize| {
        let products = Col::from_fn(rows.len(), |at| totals[at] * centred(rows[at], j));
        products.sum() < -3.0 * products.norm_l2()
    };
    let clear: Vec<usize> = against.iter().copied().filter(is_clear).collect();
    let scores = if is_upside_down {
        "; it has set the sign, so the scores fall as the others rise"
    } else {
        ""
    };
    let detail = format!(
        "this goes against nearly all the other columns, as an item with the wrong key does{scores}. Reverse or `--drop` it"
    );
    (!clear.is_empty()).then(|| Warning::new(WarningKind::Input, Place::columns(clear), detail))
}

/// A direction of the loadings that is small, and of the size of the rounding in the printed values.
pub(super) fn rounding(fit: &dyn Fit, data: &Data<'_>, scales: Option<&[f64]>) -> Option<Warning> {
    let is_said =
        fit.report().warnings.iter().any(|warning| warning.kind() == WarningKind::NearlySingular);
    let loadings = fit.loadings().filter(|_| fit.traits().has_sources && !is_said)?;
    let (d, k) = loadings.shape();
    let lengths: Vec<f64> =
        loadings.row_iter().map(|row| row.norm_l2().max(f64::MIN_POSITIVE)).collect();
    let Svd { left, values, .. } =
        linalg::thin_svd(Mat::from_fn(d, k, |j, a| loadings[(j, a)] / lengths[j]).as_ref()).ok()?;
    (values[k - 1] < 0.1 * values[0]).then_some(())?;
    let rows = sample::spread(data.rows(), 32);
    let variance = |j: usize| {
        let scale = scales.map_or(1.0, |scales| scales[j]);
        rounding_variance(sample::cells(data, rows.iter().copied(), j).map(|y| y * scale))
            / (scale * lengths[j]).powi(2)
    };
    let variances: Vec<f64> = (0..d).map(variance).collect();
    let first = (1..k).find(|&a| {
        (0..d).map(|j| left[(j, a)].powi(2) * variances[j]).sum::<f64>() > 0.25 * values[a].powi(2)
    })?;
    let detail = format!(
        "direction {} of the data is no larger than the rounding of its last digit, as after an average reference, and \
         whitening turns that into a component; ask for rank {first}",
        first + 1
    );
    Some(Warning::new(WarningKind::NearlySingular, Place::Whole, detail))
}

/// The mean variance of the rounding in `cells`, printed to some number of decimals or of significant digits.
fn rounding_variance(cells: impl Iterator<Item = f64>) -> f64 {
    let digits = |y: f64| {
        let text = format!("{:.12e}", y.abs());
        let (mantissa, exponent) = text.split_once('e')?;
        Some((mantissa.trim_end_matches('0').len() as i32 - 1, exponent.parse::<i32>().ok()?))
    };
    let cells: Vec<(i32, i32)> = cells.filter(|&y| y != 0.0).filter_map(digits).collect();
    let most = cells.iter().map(|cell| cell.0).max().unwrap_or(0);
    let finest = cells.iter().map(|(digits, exponent)| exponent + 1 - digits).min().unwrap_or(0);
    cells
        .iter()
        .map(|(_, exponent)| 100.0_f64.powi(finest.max(exponent + 1 - most)) / 12.0)
        .sum::<f64>()
        / cells.len().max(1) as f64
}
