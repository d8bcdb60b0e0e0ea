//! Whether the row totals of a table of counts are sequencing depth, or part of the signal.
//!
//! Depth multiplies every mean of a row alike, so on the log scale it is a component whose loadings are all
//! equal. A latent variable that raises all counts raises some more than others. So a small Poisson model is
//! fitted without offsets, and the totals are depth if the constant vector lies in the span of the components
//! that stand out from the noise.

use faer::Mat;

use super::exponential_family::{self, FamilySettings};
use super::fit::LowRankFit;
use super::shared::{StartPlan, StoppingRule};
use crate::core::{Context, Data, Error, ErrorKind, Fit, Guess, Offset, Remedy, Result, Ridge};
use crate::likelihood::Family;
use crate::numerics::linalg;
use crate::numerics::order::quantile;
use crate::words::counted;

/// The test model is fitted to at most this many rows, spread over the totals, and to this many of the
/// columns with the most counts.
const MAX_ROWS: usize = 1000;
const MAX_COLUMNS: usize = 200;

/// The test model has this many components more than the fit, up to `MAX_COMPONENTS`.
const SPARE_COMPONENTS: usize = 3;
const MAX_COMPONENTS: usize = 8;

/// It needs this many rows and columns for each component, since a span that fills the space holds any vector.
const SIZE_PER_COMPONENT: usize = 3;

const STOPPING: StoppingRule = StoppingRule { tolerance: 1e-6, max_iterations: 200 };

/// The loadings are equal if the squared sine between the constant vector and the span is at most this many
/// times what noise would make it, plus an allowance for the model's own error.
const NOISE_MULTIPLE: f64 = 2.0;

/// Where the data has more components than the fit, the totals cannot be needed to make up the rank, and the
/// allowance is wide. Blood cells have 0.01 to 0.02, and loadings from 0.4 to 0.7 have 0.025.
const WIDE_ALLOWANCE: f64 = 0.02;
const NARROW_ALLOWANCE: f64 = 0.004;

/// Beyond these squared sines, noise hides whether the loadings are equal.
const WIDE_LIMIT: f64 = 0.06;
const NARROW_LIMIT: f64 = 0.03;

/// A fit is refused only if the squared sine is at most this, so that the loadings are equal to a tenth of their size.
const REFUSAL_SQUARED_SINE: f64 = 0.01;

/// In fewer columns than this, equal loadings are as likely those of a short test as depth.
const MANY_COLUMNS: usize = 20;

/// Depth dominates if the squared cosine between the constant vector and the leading component is at least this.
const DOMINANT_SQUARED_COSINE: f64 = 0.9;

/// Decides whether a fit of `data` takes its row totals as offsets. `rank` is that of the fit, if it is known.
///
/// It refuses where the totals look like depth and are also needed to make up the rank.
///
/// The rule is this project's own heuristic. Let s² be the squared sine between the constant vector and
/// the span of the significant components, and ν its expectation from noise alone. The totals look like
/// depth if s² ≤ min(allowance + [`NOISE_MULTIPLE`] × ν, limit). The allowance and the limit are the
/// wide ones if there are more significant components than `rank`, or [`MAX_COMPONENTS`] of them.
///
/// Otherwise they are the narrow ones, and the table also needs [`MANY_COLUMNS`] columns. If exactly
/// `rank` components are then significant, the totals are never taken as offsets: the result is the
/// error where [`DOMINANT_SQUARED_COSINE`] and [`REFUSAL_SQUARED_SINE`] are both met, and otherwise no
/// offset.
pub(super) fn choose_offset(
    data: &Data<'_>,
    rank: Option<usize>,
    context: &Context,
) -> Result<Guess> {
    let no_offset = |reason: &str| Ok(Guess::new("offset", Offset::None, reason));
    let counts = subsample(data);
    let (n, d) = counts.shape();
    let wanted = rank.map_or(MAX_COMPONENTS, |rank| MAX_COMPONENTS.min(rank + SPARE_COMPONENTS));
    let components = wanted.min(n.min(d) / SIZE_PER_COMPONENT);
    if components < 2 {
        return no_offset("the table is too small to distinguish sequencing depth from signal");
    }
    let alignment = match ConstantAlignment::new(&Data::new(counts.as_ref())?, components, context)
    {
        Err(error) if error.kind() != ErrorKind::Cancelled => {
            return no_offset("the counts are too few to distinguish sequencing depth from signal");
        }
        result => result?,
    };
    let has_spare_components = rank.is_some_and(|rank| alignment.signal_rank > rank)
        || alignment.signal_rank == MAX_COMPONENTS;
    let allowance = if has_spare_components { WIDE_ALLOWANCE } else { NARROW_ALLOWANCE };
    let limit = if has_spare_components { WIDE_LIMIT } else { NARROW_LIMIT };
    if alignment.squared_sine > (allowance + NOISE_MULTIPLE * alignment.noise).min(limit) {
        return no_offset("the rows' totals do not scale all columns alike");
    }
    let makes_up_rank = !has_spare_components && rank == Some(alignment.signal_rank);
    let stands_out = alignment.leading_squared_cosine >= DOMINANT_SQUARED_COSINE
        && alignment.squared_sine <= REFUSAL_SQUARED_SINE;
    if (!has_spare_components && d < MANY_COLUMNS) || (makes_up_rank && !stands_out) {
        return no_offset(
            "the rank is high enough for the rows' totals to be one of the components",
        );
    }
    if makes_up_rank {
        let detail = format!(
            "the rows' totals scale all columns alike, as sequencing depth does, but the \
                data contains {} only if the totals count as one of them, so they could be \
                either depth or a component",
            counted(alignment.signal_rank, "component")
        );
        let remedies = [Remedy::set("offset", "row-totals"), Remedy::set("offset", "none")];
        return Err(Error::setting("offset", detail).with_remedies(remedies));
    }
    let reason = "the rows' totals scale all columns alike, as sequencing depth does";
    Ok(Guess::new("offset", Offset::RowTotals, reason))
}

/// Extracts the [`MAX_COLUMNS`] columns with the most counts, and at most [`MAX_ROWS`] rows that are
/// evenly spaced in the order of their totals. Cells of weight 0 become missing.
fn subsample(data: &Data<'_>) -> Mat<f64> {
    let shares = Offset::column_shares(data);
    let mut columns: Vec<usize> = (0..data.columns()).filter(|&j| shares[j] > 0.0).collect();
    columns.sort_by(|&a, &b| shares[b].total_cmp(&shares[a]));
    columns.truncate(MAX_COLUMNS);

    let totals = Offset::log_totals(data, &shares);
    let mut rows: Vec<usize> = (0..data.rows()).collect();
    rows.sort_by(|&a, &b| totals[a].total_cmp(&totals[b]));
    let rows: Vec<usize> = rows.into_iter().step_by(data.rows().div_ceil(MAX_ROWS)).collect();
    Mat::from_fn(rows.len(), columns.len(), |i, j| {
        let has_weight = data.weights().is_none_or(|weights| weights[(rows[i], columns[j])] > 0.0);
        if has_weight { data.cell(rows[i], columns[j]) } else { f64::NAN }
    })
}

/// How close the constant vector lies to the span of the components of a fit without offsets.
struct ConstantAlignment {
    /// The number of components that are larger than noise could make them.
    signal_rank: usize,
    /// The squared sine of the angle between the constant vector and the span of those components.
    squared_sine: f64,
    /// The expected squared sine from noise alone, if the vector lay in the true span.
    noise: f64,
    /// The squared cosine between the constant vector and the leading component.
    leading_squared_cosine: f64,
}

impl ConstantAlignment {
    /// Fits a Poisson model with this many `components`, and measures the angles with each cell weighted by
    /// its information.
    fn new(counts: &Data<'_>, components: usize, context: &Context) -> Result<Self> {
        let settings = FamilySettings {
            intercept: true,
            ridge: Ridge::Auto,
            starts: StartPlan::SINGLE,
            stopping: STOPPING,
            offset: &Offset::None,
        };
        let context = &context.clone().with_seed(0);
        let fit = exponential_family::fit(Family::Poisson, settings, counts, components, context)?;
        let weights = Information::new(&fit, counts, context)?;

        // In these units the noise in a cell of the log means has variance 1.
        let (n, d) = counts.shape();
        let scores = fit.scores(counts, context)?;
        let loadings = fit.loadings().ok_or_else(|| Error::numerical("the fit has no loadings"))?;
        let score = |i: usize, a: usize| if scores[(i, a)].is_nan() { 0.0 } else { scores[(i, a)] };
        let total: f64 = weights.rows.iter().sum();
        let mean = |a: usize| (0..n).map(|i| weights.rows[i] * score(i, a)).sum::<f64>() / total;
        let means: Vec<f64> = (0..components).map(mean).collect();
        let left =
            Mat::from_fn(n, components, |i, a| weights.rows[i].sqrt() * (score(i, a) - means[a]));
        let right =
            Mat::from_fn(d, components, |j, a| weights.columns[j].sqrt() * loadings[(j, a)]);
        let triangle = linalg::qr_triangle(left);
        let axes =
            linalg::thin_svd(linalg::product(right.as_ref(), triangle.transpose()).as_ref())?;

        let noise_edge = (n as f64).sqrt() + (d as f64).sqrt();
        let signal_rank = axes.values.iter().filter(|&&value| value > noise_edge).count();
        let length = weights.columns.iter().sum::<f64>().sqrt();
        let squared_cosine = |a: usize| {
            let terms = (0..d).map(|j| axes.left[(j, a)] * weights.columns[j].sqrt());
            (terms.sum::<f64>() / length).powi(2)
        };
        let error =
            |a: usize| (d - signal_rank) as f64 * squared_cosine(a) / axes.values[a].powi(2);
        Ok(Self {
            signal_rank,
            squared_sine: 1.0 - (0..signal_rank).map(squared_cosine).sum::<f64>(),
            noise: (0..signal_rank).map(error).sum(),
            leading_squared_cosine: squared_cosine(0),
        })
    }
}

/// A cell's Fisher information about its log mean, approximated as the product of a row's factor and a column's.
struct Information {
    /// The rows' factors, which average 1.
    rows: Vec<f64>,
    /// The columns' factors, each of which is the column's mean count divided by its dispersion.
    columns: Vec<f64>,
}

impl Information {
    /// Estimates the factors from the fitted means and the quasi-Poisson dispersions of `fit`.
    fn new(fit: &LowRankFit, counts: &Data<'_>, context: &Context) -> Result<Self> {
        let (n, d) = counts.shape();
        let means = fit.reconstruct(counts, context)?.into_matrix();
        let mut totals = vec![0.0; d];
        let mut squares = vec![0.0; d];
        counts.for_each_cell(&vec![true; d], |i, j, y, _| {
            totals[j] += means[(i, j)];
            squares[j] += (y - means[(i, j)]).powi(2);
        });
        // A column that a component has fitted closely seems less dispersed than it is, so none counts
        // as below the median.
        let dispersions: Vec<f64> =
            squares.iter().zip(&totals).map(|(s, total)| s / total).collect();
        let median = quantile(&mut dispersions.clone(), 0.5).max(1.0);
        let dispersion = |j: usize| dispersions[j].max(median);
        let mut rows = vec![0.0; n];
        counts.for_each_cell(&vec![true; d], |i, j, _, _| rows[i] += means[(i, j)] / dispersion(j));
        let mean = rows.iter().sum::<f64>() / n as f64;
        Ok(Self {
            rows: rows.iter().map(|row| row / mean).collect(),
            columns: (0..d).map(|j| totals[j] / (n as f64 * dispersion(j))).collect(),
        })
    }
}
