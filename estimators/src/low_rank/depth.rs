//! Whether the row totals of a table of counts are sequencing depth, or part of the signal.
//!
//! Depth multiplies every mean of a row alike, so on the log scale it is a component whose loadings are all equal.
//! A latent variable that raises all counts raises some more than others. So a small Poisson model is fitted
//! without offsets, and the totals are depth if the constant vector lies in the span of its real components.

use faer::Mat;

use super::exponential::{self, JointSettings};
use super::fit::LowRankFit;
use super::shared::{StartPlan, StoppingRule};
use crate::core::{Context, Data, Error, ErrorKind, Fit, Guess, Offset, Result, Ridge};
use crate::likelihood::Family;
use crate::numerics::linalg;
use crate::numerics::order::quantile;
use crate::words::counted;

/// The model is fitted to at most so many rows, spread over the totals, and to the columns with the most counts.
const MOST_ROWS: usize = 1000;
const MOST_COLUMNS: usize = 200;

/// It has a few components more than the fit, up to a limit.
const SPARE_COMPONENTS: usize = 3;
const MOST_COMPONENTS: usize = 8;

/// It has so many rows and columns for each component, since a span that fills the space holds any vector.
const CELLS_A_COMPONENT: usize = 3;

const GOAL: StoppingRule = StoppingRule { tolerance: 1e-6, max_iterations: 200 };

/// The loadings are equal if the squared sine between the constant vector and the span is at most so many times
/// what noise would make it, plus an allowance for the model's own error.
const NOISE_MULTIPLE: f64 = 2.0;

/// Where the data has more components than the fit, the totals cannot be needed to make up the rank, and the allowance
/// is wide. Blood cells have 0.01 to 0.02, and loadings from 0.4 to 0.7 have 0.025.
const WIDE_ALLOWANCE: f64 = 0.02;
const NARROW_ALLOWANCE: f64 = 0.004;

/// Beyond these squared sines, noise hides whether the loadings are equal.
const WIDE_LIMIT: f64 = 0.06;
const NARROW_LIMIT: f64 = 0.03;

/// A refusal needs them to be equal to this precision, which is a tenth of their size.
const REFUSAL_SQUARED_SINE: f64 = 0.01;

/// In fewer columns than this, equal loadings are as likely those of a short test as depth.
const MANY_COLUMNS: usize = 20;

/// Depth stands out: the leading component holds this share of the constant vector.
const DOMINANT: f64 = 0.9;

/// The offset for a fit of `data` at `rank`, or at any rank if that is not known yet.
///
/// Refuses where the totals look like depth and are also needed to make up the rank.
pub(super) fn choose_offset(
    data: &Data<'_>,
    rank: Option<usize>,
    context: &Context,
) -> Result<Guess> {
    let none = |reason: &str| Ok(Guess::new("offset", Offset::None, reason));
    let counts = excerpt(data);
    let (n, d) = counts.shape();
    let wanted = rank.map_or(MOST_COMPONENTS, |rank| MOST_COMPONENTS.min(rank + SPARE_COMPONENTS));
    let components = wanted.min(n.min(d) / CELLS_A_COMPONENT);
    if components < 2 {
        return none("the table is too small to tell depth from signal");
    }
    let span = match Span::new(&Data::new(counts.as_ref())?, components, context) {
        Err(error) if error.kind() != ErrorKind::Cancelled => {
            return none("the counts are too few to tell depth from signal");
        }
        span => span?,
    };
    let is_full = rank.is_some_and(|rank| span.real > rank) || span.real == MOST_COMPONENTS;
    let allowance = if is_full { WIDE_ALLOWANCE } else { NARROW_ALLOWANCE };
    let limit = if is_full { WIDE_LIMIT } else { NARROW_LIMIT };
    if span.squared_sine > (allowance + NOISE_MULTIPLE * span.noise).min(limit) {
        return none("the rows' totals do not scale all columns alike");
    }
    let makes_up_rank = !is_full && rank == Some(span.real);
    let stands_out = span.leading_share >= DOMINANT && span.squared_sine <= REFUSAL_SQUARED_SINE;
    if (!is_full && d < MANY_COLUMNS) || (makes_up_rank && !stands_out) {
        return none("the rank leaves room for the rows' totals as a component");
    }
    if makes_up_rank {
        let detail = format!(
            "the rows' totals scale all columns alike, as sequencing depth does, but the data holds {} only if they \
             count as one; `--set offset=row-totals` takes them as depth, and `--set offset=none` as a component",
            counted(span.real, "component")
        );
        return Err(Error::setting("offset", detail));
    }
    let reason = "the rows' totals scale all columns alike, as sequencing depth does";
    Ok(Guess::new("offset", Offset::RowTotals, reason))
}

/// The part of `data` that is fitted. Cells of weight 0 are missing in it.
fn excerpt(data: &Data<'_>) -> Mat<f64> {
    let shares = Offset::column_shares(data);
    let mut columns: Vec<usize> = (0..data.columns()).filter(|&j| shares[j] > 0.0).collect();
    columns.sort_by(|&a, &b| shares[b].total_cmp(&shares[a]));
    columns.truncate(MOST_COLUMNS);

    let totals = Offset::log_totals(data, &shares);
    let mut rows: Vec<usize> = (0..data.rows()).collect();
    rows.sort_by(|&a, &b| totals[a].total_cmp(&totals[b]));
    let rows: Vec<usize> = rows.into_iter().step_by(data.rows().div_ceil(MOST_ROWS)).collect();
    Mat::from_fn(rows.len(), columns.len(), |i, j| {
        let has_weight = data.weights().is_none_or(|weights| weights[(rows[i], columns[j])] > 0.0);
        if has_weight { data.cell(rows[i], columns[j]) } else { f64::NAN }
    })
}

/// How the constant vector lies to the components of a fit without offsets.
struct Span {
    /// The number of components that are larger than noise could make them.
    real: usize,
    /// Of the angle between the constant vector and the span of those.
    squared_sine: f64,
    /// What noise alone would make of that, if the vector lay in the true span.
    noise: f64,
    /// The squared cosine between the vector and the leading component.
    leading_share: f64,
}

impl Span {
    fn new(counts: &Data<'_>, components: usize, context: &Context) -> Result<Self> {
        let settings = JointSettings {
            intercept: true,
            ridge: Ridge::Auto,
            starts: StartPlan::SINGLE,
            stopping: GOAL,
            offset: &Offset::None,
        };
        let context = &context.clone().with_seed(0);
        let fit = exponential::fit(Family::Poisson, settings, counts, components, context)?;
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
        let real = axes.values.iter().filter(|&&value| value > noise_edge).count();
        let length = weights.columns.iter().sum::<f64>().sqrt();
        let squared_cosine = |a: usize| {
            let terms = (0..d).map(|j| axes.left[(j, a)] * weights.columns[j].sqrt());
            (terms.sum::<f64>() / length).powi(2)
        };
        let error = |a: usize| (d - real) as f64 * squared_cosine(a) / axes.values[a].powi(2);
        Ok(Self {
            real,
            squared_sine: 1.0 - (0..real).map(squared_cosine).sum::<f64>(),
            noise: (0..real).map(error).sum(),
            leading_share: squared_cosine(0),
        })
    }
}

/// A cell's information about its log mean, as the product of a row's factor and a column's.
struct Information {
    /// They average 1.
    rows: Vec<f64>,
    /// Each is the column's mean count over its dispersion.
    columns: Vec<f64>,
}

impl Information {
    fn new(fit: &LowRankFit, counts: &Data<'_>, context: &Context) -> Result<Self> {
        let (n, d) = counts.shape();
        let means = fit.reconstruct(counts, context)?.into_matrix();
        let mut totals = vec![0.0; d];
        let mut squares = vec![0.0; d];
        counts.for_each_cell(&vec![true; d], |i, j, y, _| {
            totals[j] += means[(i, j)];
            squares[j] += (y - means[(i, j)]).powi(2);
        });
        // A column that a component has fitted closely seems less dispersed than it is, so none counts as below the median.
        let dispersions: Vec<f64> =
            squares.iter().zip(&totals).map(|(s, total)| s / total).collect();
        let usual = quantile(&mut dispersions.clone(), 0.5).max(1.0);
        let dispersion = |j: usize| dispersions[j].max(usual);
        let mut rows = vec![0.0; n];
        counts.for_each_cell(&vec![true; d], |i, j, _, _| rows[i] += means[(i, j)] / dispersion(j));
        let mean = rows.iter().sum::<f64>() / n as f64;
        Ok(Self {
            rows: rows.iter().map(|row| row / mean).collect(),
            columns: (0..d).map(|j| totals[j] / (n as f64 * dispersion(j))).collect(),
        })
    }
}
