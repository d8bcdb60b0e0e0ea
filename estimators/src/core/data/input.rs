//! The input of a fit, checked once.

use std::sync::{Arc, OnceLock};

use faer::{Mat, MatRef};

use super::absent::Absent;
use super::classification::Classification;
use super::dense::{DenseRef, SinglePrecision};
use super::domain::Domain;
use super::marginal_distribution::Margin;
use super::sparse::Sparse;
use super::summaries::{ColumnSummary, summarise};
use crate::core::context::{Context, Notice, memory};
use crate::core::message::{Error, Input, Place, Result};

/// A borrowed n × d matrix whose rows are observations, with optional weights, targets and offsets.
///
/// NaN marks a missing cell. Any memory layout will do, and nothing is copied.
#[derive(Clone, Debug)]
pub struct Data<'a> {
    values: Values<'a>,
    weights: Option<MatRef<'a, f64>>,
    targets: Option<MatRef<'a, f64>>,
    offsets: Option<&'a [f64]>,
    is_covariance: bool,
    cached: CachedSummary,
}

/// What has been computed from the values of a table. Keeping it spares another pass over the same values.
#[doc(hidden)]
#[derive(Clone, Debug)]
pub struct CachedSummary {
    columns: Arc<[ColumnSummary]>,
    /// The Gram matrix about the column means, if it was computed in the same pass.
    scatter: Option<Arc<Mat<f64>>>,
    /// It is computed when first asked for, and shared by all copies.
    classification: Arc<OnceLock<Classification>>,
}

impl CachedSummary {
    fn new(columns: impl Into<Arc<[ColumnSummary]>>) -> Self {
        Self { columns: columns.into(), scatter: None, classification: Arc::default() }
    }

    /// The summaries of the `columns`, with their `scatter` matrix unless that has overflowed.
    pub(crate) fn with_scatter(columns: Vec<ColumnSummary>, scatter: Mat<f64>) -> Self {
        let scatter = scatter.is_all_finite().then(|| Arc::new(scatter));
        Self { scatter, ..Self::new(columns) }
    }
}

#[derive(Clone, Copy, Debug)]
enum Values<'a> {
    Dense(MatRef<'a, f64>),
    Single(&'a SinglePrecision<'a>),
    Sparse(&'a Sparse<'a>),
}

/// The nonzeros of a dense table are first counted in this many rows, which rules most tables out as sparse.
const SAMPLED_ROWS: usize = 32;

/// Beyond this, exp(offset) is no plausible exposure: the values were probably not logged.
const MAX_OFFSET: f64 = 50.0;

/// A printed covariance matrix is exactly symmetric. This allows for the rounding in a computed one.
const SYMMETRY_TOLERANCE: f64 = 1e-8;

impl<'a> Data<'a> {
    /// Wraps n × d observations. Refuses an empty matrix and infinite cells.
    pub fn new(values: MatRef<'a, f64>) -> Result<Self> {
        require_nonempty(values.shape())?;
        Self::from_values(Values::Dense(values), CachedSummary::new(summarise(values)))
    }

    /// Wraps a sparse table of observations. Refuses an empty one and infinite cells.
    ///
    /// An estimator that does not [accept](crate::Accepts::sparse) it gets a dense copy, if that fits in memory.
    pub fn from_sparse(table: &'a Sparse<'a>) -> Result<Self> {
        require_nonempty(table.shape())?;
        Self::from_values(Values::Sparse(table), CachedSummary::new(table.summaries().clone()))
    }

    /// Wraps a dense `table` in single precision, and refuses what [`new`](Self::new) does.
    pub fn from_single_precision(table: &'a SinglePrecision<'a>) -> Result<Self> {
        require_nonempty(table.values().shape())?;
        let summaries = summarise(DenseRef::Single(table.values()));
        Self::from_values(Values::Single(table), CachedSummary::new(summaries))
    }

    /// Like [`from_single_precision`](Self::from_single_precision), with the `cached` summary of the same table.
    #[doc(hidden)]
    pub fn from_single_precision_with(
        table: &'a SinglePrecision<'a>,
        cached: CachedSummary,
    ) -> Result<Self> {
        Self::from_values(Values::Single(table), cached)
    }

    /// What has been computed from the values so far, for [`with_cached_summary`](Self::with_cached_summary).
    #[doc(hidden)]
    pub fn cached_summary(&self) -> CachedSummary {
        self.cached.clone()
    }

    /// Wraps `values` without another pass over them. `cached` must come from the same values.
    #[doc(hidden)]
    pub fn with_cached_summary(values: MatRef<'a, f64>, cached: CachedSummary) -> Result<Self> {
        Self::from_values(Values::Dense(values), cached)
    }

    /// The Gram matrix about `centre`, if it follows from a cached scatter matrix without a pass over the data.
    pub(crate) fn known_gram(&self, centre: &[f64]) -> Option<Mat<f64>> {
        let scatter = self.cached.scatter.as_ref()?;
        let shift = |j: usize| self.summaries()[j].mean - centre[j];
        let (n, d) = self.shape();
        Some(Mat::from_fn(d, d, |i, j| scatter[(i, j)] + n as f64 * (shift(i) * shift(j))))
    }

    /// Wraps summarised values, and refuses infinite cells.
    fn from_values(values: Values<'a>, cached: CachedSummary) -> Result<Self> {
        let data = Self {
            values,
            weights: None,
            targets: None,
            offsets: None,
            is_covariance: false,
            cached,
        };
        if data.summaries().iter().any(|column| column.magnitude().is_infinite()) {
            data.require_values(|y| !y.is_infinite(), "is not a finite number")?;
        }
        Ok(data)
    }

    /// Wraps a d × d covariance or correlation matrix, for estimators that need nothing more.
    pub fn from_covariance(covariance: MatRef<'a, f64>) -> Result<Self> {
        let (n, d) = covariance.shape();
        if n != d {
            return Err(Error::data(format!(
                "a covariance matrix must be square, and this is {n} by {d}"
            )));
        }
        require_cells(
            Input::Values,
            covariance,
            f64::is_finite,
            "is not allowed in a covariance matrix",
        )?;
        if let Some(j) = (0..d).find(|&j| covariance[(j, j)] < 0.0) {
            return Err(Error::data("a variance cannot be negative").at(Place::cell(j, j)));
        }
        for (i, j) in (0..d).flat_map(|i| (0..i).map(move |j| (i, j))) {
            let below = covariance[(i, j)];
            let above = covariance[(j, i)];
            let bound = covariance[(i, i)].sqrt() * covariance[(j, j)].sqrt();
            let detail = if (below - above).abs() > SYMMETRY_TOLERANCE * bound {
                format!("the matrix is not symmetric: {below} here and {above} across the diagonal")
            } else if below.abs() > (1.0 + SYMMETRY_TOLERANCE) * bound {
                format!("the covariance {below} implies a correlation beyond ±1")
            } else {
                continue;
            };
            return Err(Error::data(detail).at(Place::cell(i, j)));
        }
        Ok(Self { is_covariance: true, ..Self::new(covariance)? })
    }

    /// Adds n × d non-negative cell weights. A missing cell has weight 0 whatever is given for it.
    pub fn with_weights(mut self, weights: MatRef<'a, f64>) -> Result<Self> {
        let (n, d) = self.shape();
        let (rows, columns) = weights.shape();
        if (rows, columns) != (n, d) {
            return Err(Error::data(format!(
                "the weights are {rows} by {columns} and the data is {n} by {d}"
            )));
        }
        let usable = |w: f64| w.is_nan() || (w >= 0.0 && w.is_finite());
        require_cells(
            Input::Weights,
            weights,
            usable,
            "is not a valid weight: weights must be finite and not negative",
        )?;
        let unweighted = |i, j| weights[(i, j)].is_nan() && !self.cell(i, j).is_nan();
        if let Some(cell) = first_cell(n, d, unweighted) {
            return Err(Error::data("the weight of an observed cell is missing")
                .at(Place::Cells(Input::Weights, vec![cell])));
        }
        self.weights = Some(weights);
        Ok(self)
    }

    /// Adds labels, with one column for each task, for the supervised estimators.
    pub fn with_targets(mut self, targets: MatRef<'a, f64>) -> Result<Self> {
        let rows = targets.nrows();
        let n = self.rows();
        if rows != n {
            return Err(Error::data(format!("the targets have {rows} rows and the data has {n}")));
        }
        if targets.ncols() == 0 {
            return Err(Error::data("the targets have no columns"));
        }
        require_cells(
            Input::Targets,
            targets,
            f64::is_finite,
            "is not a valid target: every row needs a finite label",
        )?;
        self.targets = Some(targets);
        Ok(self)
    }

    /// Adds one offset for each row, on the log scale, for Poisson models.
    pub fn with_offsets(mut self, offsets: &'a [f64]) -> Result<Self> {
        let count = offsets.len();
        let n = self.rows();
        if count != n {
            return Err(Error::data(format!("there are {count} offsets for {n} rows")));
        }
        if let Some(i) = offsets.iter().position(|o| o.is_nan() || o.abs() > MAX_OFFSET) {
            let detail = format!(
                "the offset {} is not within ±{MAX_OFFSET}; offsets are on the log scale",
                offsets[i]
            );
            return Err(Error::data(detail).at(Place::rows([i])));
        }
        self.offsets = Some(offsets);
        Ok(self)
    }

    /// The n × d observations, or the d × d covariance. A sparse table is made dense for this.
    pub fn values(&self) -> MatRef<'a, f64> {
        match self.values {
            Values::Dense(values) => values,
            Values::Single(table) => table.widened(),
            Values::Sparse(table) => table.dense(),
        }
    }

    /// The n × d values in the precision that they were given in. A sparse table is made dense.
    pub(crate) fn dense(&self) -> DenseRef<'a> {
        match self.values {
            Values::Single(table) => DenseRef::Single(table.values()),
            _ => DenseRef::Double(self.values()),
        }
    }

    /// The observations, if they were given as a sparse table.
    pub fn sparse(&self) -> Option<&'a Sparse<'a>> {
        if let Values::Sparse(table) = self.values { Some(table) } else { None }
    }

    /// The cell in row `i` and column `j`, whether the table is dense or sparse.
    #[inline(always)]
    pub fn cell(&self, i: usize, j: usize) -> f64 {
        match self.values {
            Values::Dense(values) => values[(i, j)],
            Values::Single(table) => table.values()[(i, j)].into(),
            Values::Sparse(table) => table.cell(i, j),
        }
    }

    /// Copies the d cells of row `i` to `into`.
    pub(crate) fn copy_row(&self, i: usize, into: &mut [f64]) {
        match self.values {
            Values::Dense(values) => match values.row(i).try_as_row_major() {
                Some(row) => into.copy_from_slice(row.as_slice()),
                None => into.iter_mut().zip(values.row(i).iter()).for_each(|(to, &y)| *to = y),
            },
            Values::Single(table) => {
                into.iter_mut()
                    .zip(table.values().row(i).iter())
                    .for_each(|(to, &y)| *to = y.into());
            }
            Values::Sparse(table) => into.copy_from_slice(&table.dense_rows(i..i + 1)),
        }
    }

    /// The n × d weights, as given.
    pub fn weights(&self) -> Option<MatRef<'a, f64>> {
        self.weights
    }

    /// The labels, with one column for each task.
    pub fn targets(&self) -> Option<MatRef<'a, f64>> {
        self.targets
    }

    /// The n row offsets.
    pub fn offsets(&self) -> Option<&'a [f64]> {
        self.offsets
    }

    /// The number of rows, n.
    pub fn rows(&self) -> usize {
        self.shape().0
    }

    /// The number of columns, d.
    pub fn columns(&self) -> usize {
        self.shape().1
    }

    /// The numbers of rows and of columns.
    pub fn shape(&self) -> (usize, usize) {
        match self.values {
            Values::Dense(values) => values.shape(),
            Values::Single(table) => table.values().shape(),
            Values::Sparse(table) => table.shape(),
        }
    }

    /// The number of missing cells.
    pub fn missing_cells(&self) -> usize {
        self.summaries().iter().map(|column| self.rows() - column.observed).sum()
    }

    /// Each column's least and greatest observed value; ∞ and −∞ if it has none.
    pub fn ranges(&self) -> Vec<(f64, f64)> {
        self.summaries().iter().map(|column| (column.min, column.max)).collect()
    }

    /// Whether this is a covariance matrix and not observations.
    pub fn is_covariance(&self) -> bool {
        self.is_covariance
    }

    /// Whether the table holds binary items, ratings, counts or measurements.
    ///
    /// ```
    /// # use latentkit_estimators::{Data, TableKind, faer::Mat};
    /// let ratings = Mat::from_fn(100, 4, |i, j| (1 + (i + j) % 5) as f64);
    /// assert_eq!(Data::new(ratings.as_ref())?.classification().kind(), TableKind::Ordinal);
    /// # Ok::<(), latentkit_estimators::Error>(())
    /// ```
    pub fn classification(&self) -> &Classification {
        self.cached.classification.get_or_init(|| {
            if self.is_covariance {
                Classification::continuous(self.columns())
            } else {
                Classification::new(&self.margins())
            }
        })
    }

    /// The [domain](Classification::domain) of the table, without classifying it if its ranges tell.
    #[doc(hidden)]
    pub fn domain(&self) -> Domain {
        if self.has_integer_ranges() { self.classification().domain() } else { Domain::Real }
    }

    /// Whether every column that varies has a minimum and a maximum that are whole numbers. If not, the
    /// table does not hold counts, and need not be classified to know it.
    pub(crate) fn has_integer_ranges(&self) -> bool {
        let is_whole =
            |column: &ColumnSummary| column.min.fract() == 0.0 && column.max.fract() == 0.0;
        self.summaries().iter().filter(|column| column.min < column.max).all(is_whole)
    }

    /// The marginal distribution of each column.
    fn margins(&self) -> Vec<Margin> {
        let mut margins: Vec<Margin> = self.summaries().iter().copied().map(Margin::new).collect();
        match self.values {
            Values::Dense(_) | Values::Single(_) => {
                let values = self.dense();
                for (j, margin) in margins.iter_mut().enumerate() {
                    margin.add_cells((0..self.rows()).map(|i| values.cell(i, j)));
                }
            }
            Values::Sparse(table) => {
                let mut zeros: Vec<usize> =
                    self.summaries().iter().map(|column| column.observed).collect();
                let entries = (0..self.rows()).flat_map(|i| table.row_entries(i));
                for (j, value) in entries.filter(|(_, value)| !value.is_nan()) {
                    margins[j].add(value, 1);
                    zeros[j] -= 1;
                }
                for (margin, count) in margins.iter_mut().zip(zeros) {
                    if count > 0 {
                        margin.add(0.0, count);
                    }
                }
            }
        }
        margins
    }

    /// Each column's count, mean and range over its observed cells, whatever their weights.
    pub(crate) fn summaries(&self) -> &[ColumnSummary] {
        &self.cached.columns
    }

    /// The point to centre the rows at: the column means if `intercept` is true, and otherwise
    /// zeros. A covariance matrix always gets zeros.
    pub(crate) fn centre(&self, intercept: bool) -> Vec<f64> {
        let centred = intercept && !self.is_covariance;
        self.summaries().iter().map(|column| if centred { column.mean } else { 0.0 }).collect()
    }

    /// The columns whose observed cells are all equal.
    pub(crate) fn constant_columns(&self) -> Vec<usize> {
        (0..self.columns()).filter(|&j| self.summaries()[j].is_constant()).collect()
    }

    /// Refuses the first observation that is not `valid`, as [`require_cells`] does. Zero must be valid.
    pub(crate) fn require_values(
        &self,
        valid: impl Fn(f64) -> bool,
        complaint: &str,
    ) -> Result<()> {
        let Values::Sparse(table) = self.values else {
            return require_cells(Input::Values, self.values(), valid, complaint);
        };
        for i in 0..self.rows() {
            let (_, stored) = table.row(i);
            let may_lack_cells = table.absent() == Absent::Missing || table.hidden_in(i).is_some();
            let may_be_invalid =
                !stored.iter().all(|&y| valid(y)) || (may_lack_cells && !valid(f64::NAN));
            if may_be_invalid
                && let Some(j) = (0..self.columns()).find(|&j| !valid(table.cell(i, j)))
            {
                return Err(invalid_cell(Input::Values, (i, j), table.cell(i, j), complaint));
            }
        }
        Ok(())
    }

    /// Calls `visit` with the row, column, value and weight of every observed cell in the `wanted` columns, zeros too.
    pub(crate) fn for_each_cell(
        &self,
        wanted: &[bool],
        mut visit: impl FnMut(usize, usize, f64, f64),
    ) {
        let mut visit = |i: usize, j: usize, y: f64| {
            if !y.is_nan() {
                visit(i, j, y, self.weights.map_or(1.0, |weights| weights[(i, j)]));
            }
        };
        let columns: Vec<usize> = (0..self.columns()).filter(|&j| wanted[j]).collect();
        match self.values {
            Values::Dense(_) | Values::Single(_) => {
                let values = self.dense();
                for &j in &columns {
                    for i in 0..self.rows() {
                        visit(i, j, values.cell(i, j));
                    }
                }
            }
            Values::Sparse(table) if table.absent() == Absent::Missing => {
                for i in 0..self.rows() {
                    for (j, y) in table.row_entries(i).filter(|&(j, _)| wanted[j]) {
                        visit(i, j, y);
                    }
                }
            }
            Values::Sparse(table) => {
                for i in 0..self.rows() {
                    let row = table.dense_rows(i..i + 1);
                    for &j in &columns {
                        visit(i, j, row[j]);
                    }
                }
            }
        }
    }

    /// What the unstored cells would stand for, 0 or missing, if the data is best fitted in sparse
    /// form. Otherwise it is `None`.
    ///
    /// The sparse form is best for a sparse table, and for a large dense one that is mostly zeros
    /// or mostly missing. Weights rule it out, since they are dense themselves.
    pub(crate) fn sparse_fill(&self) -> Option<Absent> {
        if self.weights.is_some() {
            return None;
        }
        if let Some(table) = self.sparse() {
            return Some(table.absent());
        }
        let values = self.dense();
        let (n, d) = self.shape();
        if self.is_covariance || !Sparse::is_large((n, d)) {
            return None;
        }
        if Sparse::is_worthwhile((n, d), n * d - self.missing_cells()) {
            return Some(Absent::Missing);
        }
        let estimate_nonzeros = |step: usize| -> usize {
            let in_row = |i: usize| (0..d).filter(|&j| values.cell(i, j) != 0.0).count();
            step * (0..n).step_by(step).map(in_row).sum::<usize>()
        };
        // Halving the estimate allows for its sampling error.
        let is_sparse =
            Sparse::is_worthwhile((n, d), estimate_nonzeros(n.div_ceil(SAMPLED_ROWS)) / 2)
                && Sparse::is_worthwhile((n, d), estimate_nonzeros(1));
        is_sparse.then_some(Absent::Zero)
    }

    /// The data in sparse form, with its weights. Without a [`sparse_fill`](Self::sparse_fill), every observed cell is stored.
    pub(crate) fn to_sparse(&self) -> Sparse<'a> {
        match (self.sparse(), self.sparse_fill()) {
            (Some(table), Some(_)) => table.view(),
            (_, fill) => {
                Sparse::from_dense(self.values(), self.weights, fill.unwrap_or(Absent::Missing))
            }
        }
    }

    /// Checks that this many dense `copies` of a sparse table fit in memory, and notifies the user that they will be made.
    ///
    /// `purpose` names what needs them, for the messages. Nothing happens if the data is dense already.
    pub(crate) fn require_dense_memory(
        &self,
        purpose: &str,
        copies: f64,
        context: &Context,
    ) -> Result<()> {
        if self.sparse().is_none() {
            return Ok(());
        }
        let (n, d) = self.shape();
        let what = format!("writing out all {n} × {d} cells of the sparse table for {purpose}");
        memory::require(8.0 * copies * n as f64 * d as f64, || what.clone())?;
        context.notify(Notice::Note(&what));
        Ok(())
    }
}

fn require_nonempty((n, d): (usize, usize)) -> Result<()> {
    if n == 0 || d == 0 {
        return Err(Error::data(format!("the data is empty: {n} rows by {d} columns")));
    }
    Ok(())
}

/// The first cell of an n × d table, in reading order, for which `is_wanted` holds.
fn first_cell(
    n: usize,
    d: usize,
    is_wanted: impl Fn(usize, usize) -> bool,
) -> Option<(usize, usize)> {
    (0..n).find_map(|i| (0..d).find(|&j| is_wanted(i, j)).map(|j| (i, j)))
}

/// Refuses the first cell that is not `valid`, with the message "the value … `complaint`".
pub(crate) fn require_cells(
    input: Input,
    matrix: MatRef<'_, f64>,
    valid: impl Fn(f64) -> bool,
    complaint: &str,
) -> Result<()> {
    // A pass along memory with no early exit is several times as fast in the usual case, where every cell is valid.
    let mut all_valid = true;
    faer::zip!(matrix).for_each(|faer::unzip!(value)| all_valid &= valid(*value));
    if !all_valid
        && let Some(cell) =
            first_cell(matrix.nrows(), matrix.ncols(), |i, j| !valid(matrix[(i, j)]))
    {
        return Err(invalid_cell(input, cell, matrix[cell], complaint));
    }
    Ok(())
}

/// The error for a `cell` that holds an invalid `value`.
fn invalid_cell(input: Input, cell: (usize, usize), value: f64, complaint: &str) -> Error {
    let subject =
        if value.is_nan() { "a missing cell".to_owned() } else { format!("the value {value}") };
    Error::data(format!("{subject} {complaint}")).at(Place::Cells(input, vec![cell]))
}
