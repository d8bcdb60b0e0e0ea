//! The correlations of a table, with what is needed to know their sampling error.

use faer::Mat;

use super::association::Association;
use crate::core::{ColumnKind, Context, Data, Result, TableKind};
use crate::numerics::linalg;
use crate::numerics::order::quantile;
use crate::second_moment::polychoric::{self, Item};

/// The median absolute deviation of a standard normal variable.
const NORMAL_MAD: f64 = 0.6745;

/// A cell this many robust standard deviations from its median is an outlier. One normal cell in
/// 15,000 is that far out.
const OUTLIER_DISTANCE: f64 = 4.0;

/// A row is ordinary if half its cells are within this many robust standard deviations.
const ORDINARY_DISTANCE: f64 = 2.0;

/// The correlations of the columns that vary.
pub(super) struct Correlations {
    pub association: Association,
    /// A pair that is never observed together is NaN.
    pub matrix: Mat<f64>,
    /// The columns at mean 0 and length 1, with NaN in missing cells.
    pub unit_columns: Mat<f64>,
    /// The fraction of each column's information that is kept by its categories. It is 1 if the column is continuous.
    pub information: Vec<f64>,
}

impl Correlations {
    /// Computes Pearson correlations, after winsorising isolated outliers.
    pub fn pearson(data: &Data<'_>) -> Self {
        let mut values = varying_columns(data);
        winsorise_isolated_outliers(&mut values);
        Self::from_values(values)
    }

    /// Computes polychoric correlations, taking every column as ordinal.
    pub fn polychoric(data: &Data<'_>, context: &Context) -> Result<Self> {
        let items: Vec<Item> =
            varying_indices(data).iter().map(|&j| Item::from_column(data, j)).collect();
        let categories = Mat::from_fn(data.rows(), items.len(), |i, j| items[j].category(i));
        Ok(Self {
            association: Association::Polychoric,
            matrix: polychoric::correlations_of_items(&items, context)?,
            unit_columns: normalise_columns(categories),
            information: items.iter().map(Item::information).collect(),
        })
    }

    /// Computes Pearson correlations after replacing counts by their Pearson residuals, under a
    /// mean that is proportional to the exposure exp(offset) of the row. In a mixed table only the
    /// count columns are replaced, and in any other table all are.
    pub fn given_offsets(data: &Data<'_>, offsets: &[f64]) -> Self {
        let classification = data.classification();
        let is_mixed = classification.kind() == TableKind::Mixed;
        let exposures: Vec<f64> = offsets.iter().map(|offset| offset.exp()).collect();
        let mut values = varying_columns(data);
        for (position, j) in varying_indices(data).into_iter().enumerate() {
            if classification.columns()[j] == ColumnKind::Counts || !is_mixed {
                to_pearson_residuals(values.col_as_slice_mut(position), &exposures);
            }
        }
        Self::from_values(values)
    }

    /// Computes the Pearson correlations of the columns of `values`, each pair from the rows that
    /// have both, as [`pearson`] does.
    fn from_values(values: Mat<f64>) -> Self {
        let unit_columns = normalise_columns(values);
        Self {
            association: Association::Pearson,
            matrix: pearson(&unit_columns, &pair_counts(&unit_columns)),
            information: vec![1.0; unit_columns.ncols()],
            unit_columns,
        }
    }

    /// The variance that categorisation and missing cells in effect add to each standardised
    /// column: n / (observed cells × `information`) − 1.
    ///
    /// A correlation has about the sampling error that complete, continuous columns would give if
    /// each had this much more independent noise.
    pub fn added_noise(&self) -> Vec<f64> {
        let rows = self.unit_columns.nrows() as f64;
        let added = |(column, information): (faer::ColRef<'_, f64>, &f64)| {
            let observed = column.iter().filter(|value| !value.is_nan()).count() as f64;
            rows / (observed * information) - 1.0
        };
        self.unit_columns.col_iter().zip(&self.information).map(added).collect()
    }
}

/// The indices of the columns that are not constant.
fn varying_indices(data: &Data<'_>) -> Vec<usize> {
    (0..data.columns()).filter(|&j| data.summaries()[j].min < data.summaries()[j].max).collect()
}

/// A dense copy of the columns that are not constant.
fn varying_columns(data: &Data<'_>) -> Mat<f64> {
    let columns = varying_indices(data);
    Mat::from_fn(data.rows(), columns.len(), |i, j| data.cell(i, columns[j]))
}

/// Replaces `counts` by their residuals from one rate per unit of exposure, over their negative
/// binomial standard deviations. The dispersion is estimated by moments.
fn to_pearson_residuals(counts: &mut [f64], exposures: &[f64]) {
    let observed = || counts.iter().zip(exposures).filter(|(count, _)| !count.is_nan());
    let rate = observed().map(|(count, _)| count).sum::<f64>()
        / observed().map(|(_, exposure)| exposure).sum::<f64>();
    let excess: f64 = observed().map(|(y, exposure)| (y - rate * exposure).powi(2) - y).sum();
    let squares: f64 = observed().map(|(_, exposure)| (rate * exposure).powi(2)).sum();
    let dispersion = (excess / squares).max(0.0);
    for (count, exposure) in counts.iter_mut().zip(exposures) {
        let mean = rate * exposure;
        *count = (*count - mean) / (mean + dispersion * mean * mean).sqrt();
    }
}

/// Clips cells to [`OUTLIER_DISTANCE`] robust standard deviations (scaled MADs) from their column's
/// median, but only in rows whose median distance is below [`ORDINARY_DISTANCE`]. This is the
/// project's own heuristic.
///
/// A few such cells can swamp a column's correlations. A row that is extreme in most columns comes
/// from a heavy-tailed factor, and is not changed.
fn winsorise_isolated_outliers(values: &mut Mat<f64>) {
    let median = |cells: &mut dyn Iterator<Item = f64>| {
        quantile(&mut cells.filter(|value| !value.is_nan()).collect::<Vec<f64>>(), 0.5)
    };
    let centres: Vec<f64> = values.col_iter().map(|c| median(&mut c.iter().copied())).collect();
    let scales: Vec<f64> = (values.col_iter().zip(&centres))
        .map(|(c, centre)| median(&mut c.iter().map(|value| (value - centre).abs())) / NORMAL_MAD)
        .collect();
    let scalable: Vec<usize> = (0..scales.len()).filter(|&j| scales[j] > 0.0).collect();
    for mut row in values.row_iter_mut() {
        let distance = |j: usize| (row[j] - centres[j]).abs() / scales[j];
        let outliers: Vec<usize> =
            scalable.iter().copied().filter(|&j| distance(j) > OUTLIER_DISTANCE).collect();
        if !outliers.is_empty()
            && median(&mut scalable.iter().map(|&j| distance(j))) < ORDINARY_DISTANCE
        {
            for j in outliers {
                row[j] = centres[j] + (OUTLIER_DISTANCE * scales[j]).copysign(row[j] - centres[j]);
            }
        }
    }
}

/// Gives each column mean 0 and length 1 over its observed cells.
fn normalise_columns(mut values: Mat<f64>) -> Mat<f64> {
    for j in 0..values.ncols() {
        let column = values.col_as_slice_mut(j);
        let observed = || column.iter().filter(|value| !value.is_nan());
        let mean = observed().sum::<f64>() / observed().count() as f64;
        let length = observed().map(|value| (value - mean).powi(2)).sum::<f64>().sqrt();
        // Counts that are exactly proportional to their exposures leave no residual.
        let length = length.max(f64::MIN_POSITIVE);
        column.iter_mut().for_each(|value| *value = (*value - mean) / length);
    }
    values
}

/// Counts, for each pair of columns, the rows in which both are observed.
pub(super) fn pair_counts(columns: &Mat<f64>) -> Mat<f64> {
    let (n, d) = columns.shape();
    if columns.is_all_finite() {
        return Mat::full(d, d, n as f64);
    }
    linalg::gram(Mat::from_fn(n, d, |i, j| f64::from(!columns[(i, j)].is_nan())).as_ref())
}

/// The correlations of `unit_columns`, which have mean 0 and length 1 over their observed cells,
/// given their [`pair_counts`] nᵢⱼ.
///
/// Each is the sum of products over the rows that have both columns, times √(nᵢᵢnⱼⱼ)/nᵢⱼ, clipped
/// to ±1. The means and variances are thus those of the whole columns. A pair with fewer than two
/// such rows is NaN.
pub(super) fn pearson(unit_columns: &Mat<f64>, counts: &Mat<f64>) -> Mat<f64> {
    let (n, d) = unit_columns.shape();
    let or_zero = |value: f64| if value.is_nan() { 0.0 } else { value };
    let sums = linalg::gram(Mat::from_fn(n, d, |i, j| or_zero(unit_columns[(i, j)])).as_ref());
    Mat::from_fn(d, d, |i, j| {
        let scale = (counts[(i, i)] * counts[(j, j)]).sqrt() / counts[(i, j)];
        if counts[(i, j)] < 2.0 { f64::NAN } else { (sums[(i, j)] * scale).clamp(-1.0, 1.0) }
    })
}
