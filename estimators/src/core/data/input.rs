//! The input of a fit, checked once.

use std::sync::{Arc, OnceLock};

use faer::{Mat, MatRef};

use super::absent::Absent;
use super::classification::Classification;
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
    summaries: Arc<[ColumnSummary]>,
    /// The Gram matrix about the column means, if it came with the summaries.
    scatter: Option<Arc<Mat<f64>>>,
    /// It is made when first asked for, and shared by all copies.
    classification: Arc<OnceLock<Classification>>,
}

/// What the check of a dense table found, which spares the next check of the same table.
#[doc(hidden)]
#[derive(Clone, Debug)]
pub struct Survey {
    summaries: Arc<[ColumnSummary]>,
    scatter: Option<Arc<Mat<f64>>>,
    classification: Arc<OnceLock<Classification>>,
}

#[derive(Clone, Copy, Debug)]
enum Values<'a> {
    Dense(MatRef<'a, f64>),
    Sparse(&'a Sparse<'a>),
}

/// A dense table is judged thin, or not, by so many of its rows first.
const SAMPLED_ROWS: usize = 32;

/// Beyond this, exp(offset) is no plausible exposure: the values were probably not logged.
const LARGEST_OFFSET: f64 = 50.0;

/// Printed covariance matrices are symmetric to their last digit; this allows for full precision.
const ASYMMETRY: f64 = 1e-8;

impl<'a> Data<'a> {
    /// Wraps n × d observations. Refuses an empty matrix and infinite cells.
    pub fn new(values: MatRef<'a, f64>) -> Result<Self> {
        require_some(values.shape())?;
        Self::of(Values::Dense(values), summarise(values).into())
    }

    /// Wraps a sparse table of observations. Refuses an empty one and infinite cells.
    ///
    /// An estimator that does not [accept](crate::Accepts::sparse) it gets every cell written out, if they fit in memory.
    pub fn from_sparse(table: &'a Sparse<'a>) -> Result<Self> {
        require_some(table.shape())?;
        Self::of(Values::Sparse(table), table.summaries().clone())
    }

    /// Wraps observations that have been summarised, with their Gram matrix about the means.
    pub(crate) fn surveyed(
        values: MatRef<'a, f64>,
        summaries: Vec<ColumnSummary>,
        scatter: Mat<f64>,
    ) -> Result<Self> {
        let data = Self::of(Values::Dense(values), summaries.into())?;
        Ok(Self { scatter: scatter.is_all_finite().then(|| Arc::new(scatter)), ..data })
    }

    #[doc(hidden)]
    pub fn survey(&self) -> Survey {
        Survey {
            summaries: self.summaries.clone(),
            scatter: self.scatter.clone(),
            classification: self.classification.clone(),
        }
    }

    /// Wraps the same `values` that gave the survey.
    #[doc(hidden)]
    pub fn again(values: MatRef<'a, f64>, survey: Survey) -> Result<Self> {
        let Survey { summaries, scatter, classification } = survey;
        Ok(Self { scatter, classification, ..Self::of(Values::Dense(values), summaries)? })
    }

    /// The Gram matrix about `centre`, if that needs no further pass.
    pub(crate) fn known_gram(&self, centre: &[f64]) -> Option<Mat<f64>> {
        let (scatter, shift) =
            (self.scatter.as_ref()?, |j: usize| self.summaries[j].mean - centre[j]);
        let (n, d) = self.shape();
        Some(Mat::from_fn(d, d, |i, j| scatter[(i, j)] + n as f64 * (shift(i) * shift(j))))
    }

    fn of(values: Values<'a>, summaries: Arc<[ColumnSummary]>) -> Result<Self> {
        let data = Self {
            values,
            weights: None,
            targets: None,
            offsets: None,
            is_covariance: false,
            summaries,
            scatter: None,
            classification: Arc::default(),
        };
        if data.summaries.iter().any(|column| column.magnitude().is_infinite()) {
            data.require_values(|y| !y.is_infinite(), "is not a finite number")?;
        }
        Ok(data)
    }

    /// Wraps a d × d covariance or correlation matrix, for estimators that need nothing more.
    pub fn from_covariance(covariance: MatRef<'a, f64>) -> Result<Self> {
        let (n, d) = covariance.shape();
        if n != d {
            return Err(Error::data(format!(
                "a covariance matrix is square, and this is {n} by {d}"
            )));
        }
        require_cells(
            Input::Values,
            covariance,
            f64::is_finite,
            "cannot stand in a covariance matrix",
        )?;
        if let Some(j) = (0..d).find(|&j| covariance[(j, j)] < 0.0) {
            return Err(Error::data("a variance cannot be negative").at(Place::cell(j, j)));
        }
        for (i, j) in (0..d).flat_map(|i| (0..i).map(move |j| (i, j))) {
            let (below, above) = (covariance[(i, j)], covariance[(j, i)]);
            let bound = covariance[(i, i)].sqrt() * covariance[(j, j)].sqrt();
            let detail = if (below - above).abs() > ASYMMETRY * bound {
                format!("the matrix is not symmetric: {below} here and {above} across the diagonal")
            } else if below.abs() > (1.0 + ASYMMETRY) * bound {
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
        let ((n, d), (rows, columns)) = (self.shape(), weights.shape());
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
            "is not a valid weight: weights are finite and not negative",
        )?;
        let unweighted = |i, j| weights[(i, j)].is_nan() && !self.cell(i, j).is_nan();
        if let Some(cell) = first_cell(n, d, unweighted) {
            return Err(Error::data("the weight of an observed cell is missing")
                .at(Place::Cells(Input::Weights, vec![cell])));
        }
        self.weights = Some(weights);
        Ok(self)
    }

    /// Adds n × k labels, one column a task, for the supervised estimators.
    pub fn with_targets(mut self, targets: MatRef<'a, f64>) -> Result<Self> {
        let (rows, n) = (targets.nrows(), self.rows());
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

    /// Adds one offset a row, on the log scale, for Poisson models.
    pub fn with_offsets(mut self, offsets: &'a [f64]) -> Result<Self> {
        let (count, n) = (offsets.len(), self.rows());
        if count != n {
            return Err(Error::data(format!("there are {count} offsets for {n} rows")));
        }
        if let Some(i) = offsets.iter().position(|o| o.is_nan() || o.abs() > LARGEST_OFFSET) {
            let detail = format!(
                "the offset {} is not within ±{LARGEST_OFFSET}; offsets are on the log scale",
                offsets[i]
            );
            return Err(Error::data(detail).at(Place::rows([i])));
        }
        self.offsets = Some(offsets);
        Ok(self)
    }

    /// The n × d observations, or the d × d covariance. A sparse table is written out for this.
    pub fn values(&self) -> MatRef<'a, f64> {
        match self.values {
            Values::Dense(values) => values,
            Values::Sparse(table) => table.dense(),
        }
    }

    /// The observations, if they were given as a sparse table.
    pub fn sparse(&self) -> Option<&'a Sparse<'a>> {
        if let Values::Sparse(table) = self.values { Some(table) } else { None }
    }

    /// One observation, in either form.
    #[inline]
    pub fn cell(&self, i: usize, j: usize) -> f64 {
        match self.values {
            Values::Dense(values) => values[(i, j)],
            Values::Sparse(table) => table.cell(i, j),
        }
    }

    /// The n × d weights, as given.
    pub fn weights(&self) -> Option<MatRef<'a, f64>> {
        self.weights
    }

    /// The n × k labels.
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

    /// n and d.
    pub fn shape(&self) -> (usize, usize) {
        match self.values {
            Values::Dense(values) => values.shape(),
            Values::Sparse(table) => table.shape(),
        }
    }

    /// The number of missing cells.
    pub fn missing_cells(&self) -> usize {
        self.summaries.iter().map(|column| self.rows() - column.observed).sum()
    }

    /// Each column's least and greatest observed value; ∞ and −∞ if it has none.
    pub fn ranges(&self) -> Vec<(f64, f64)> {
        self.summaries.iter().map(|column| (column.min, column.max)).collect()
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
        self.classification.get_or_init(|| match self.is_covariance {
            true => Classification::continuous(self.columns()),
            false => Classification::new(&self.margins()),
        })
    }

    fn margins(&self) -> Vec<Margin> {
        let mut margins: Vec<Margin> = self.summaries.iter().copied().map(Margin::new).collect();
        match self.values {
            Values::Dense(values) => {
                for (margin, column) in margins.iter_mut().zip(values.col_iter()) {
                    for &value in column.iter().filter(|value| !value.is_nan()) {
                        margin.add(value, 1);
                        if margin.is_surely_continuous() {
                            break;
                        }
                    }
                }
            }
            Values::Sparse(table) => {
                let mut zeros: Vec<usize> =
                    self.summaries.iter().map(|column| column.observed).collect();
                let listed = (0..self.rows()).flat_map(|i| table.cells_of(i));
                for (j, value) in listed.filter(|(_, value)| !value.is_nan()) {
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
        &self.summaries
    }

    /// The column means, or zeros without an intercept.
    pub(crate) fn centre(&self, intercept: bool) -> Vec<f64> {
        let centred = intercept && !self.is_covariance;
        self.summaries.iter().map(|column| if centred { column.mean } else { 0.0 }).collect()
    }

    /// The columns whose observed cells are all equal.
    pub(crate) fn constant_columns(&self) -> Vec<usize> {
        (0..self.columns()).filter(|&j| self.summaries[j].is_constant()).collect()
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
        let has_fault = |&i: &usize| {
            let has_gap = || table.absent() == Absent::Missing || table.hidden_in(i).is_some();
            !table.row(i).1.iter().all(|&y| valid(y)) || (!valid(f64::NAN) && has_gap())
        };
        let in_row =
            |i: usize| (0..self.columns()).find(|&j| !valid(table.cell(i, j))).map(|j| (i, j));
        let fault = (0..self.rows()).filter(has_fault).find_map(in_row);
        fault.map_or(Ok(()), |(i, j)| {
            Err(refusal(Input::Values, (i, j), table.cell(i, j), complaint))
        })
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
            Values::Dense(values) => {
                columns
                    .iter()
                    .for_each(|&j| (0..self.rows()).for_each(|i| visit(i, j, values[(i, j)])));
            }
            Values::Sparse(table) if table.absent() == Absent::Missing => {
                for i in 0..self.rows() {
                    table
                        .cells_of(i)
                        .filter(|cell| wanted[cell.0])
                        .for_each(|(j, y)| visit(i, j, y));
                }
            }
            Values::Sparse(table) => {
                for i in 0..self.rows() {
                    let row = table.write_out(i..i + 1);
                    columns.iter().for_each(|&j| visit(i, j, row[j]));
                }
            }
        }
    }

    /// What most cells are, if this is best fitted as a list of the others: a sparse table, or a large dense one of
    /// mostly zeros or gaps. Weights, being dense themselves, rule that out.
    pub(crate) fn thin(&self) -> Option<Absent> {
        let ((n, d), Values::Dense(values)) = (self.shape(), self.values) else {
            return self.sparse().map(Sparse::absent).filter(|_| self.weights.is_none());
        };
        (self.weights.is_none() && !self.is_covariance && Sparse::is_large((n, d))).then_some(())?;
        if Sparse::suits((n, d), n * d - self.missing_cells()) {
            return Some(Absent::Missing);
        }
        let listed = |step: usize| -> usize {
            let rows = values.row_iter().step_by(step);
            step * rows.map(|row| row.iter().filter(|&&y| y != 0.0).count()).sum::<usize>()
        };
        let may_be = Sparse::suits((n, d), listed(n.div_ceil(SAMPLED_ROWS)) / 2);
        (may_be && Sparse::suits((n, d), listed(1))).then_some(Absent::Zero)
    }

    /// The cells as a list, with their weights: what is not [`thin`](Self::thin) lists every observed cell.
    pub(crate) fn listed(&self) -> Sparse<'a> {
        match (self.sparse(), self.thin()) {
            (Some(table), Some(_)) => table.view(),
            (_, absent) => {
                Sparse::of_dense(self.values(), self.weights, absent.unwrap_or(Absent::Missing))
            }
        }
    }

    /// Refuses to write out a sparse table for `whom` if so many `copies` do not fit in memory, and otherwise says so.
    pub(crate) fn permit_dense(&self, whom: &str, copies: f64, context: &Context) -> Result<()> {
        let (Some(_), (n, d)) = (self.sparse(), self.shape()) else { return Ok(()) };
        let what = format!("writing out all {n} × {d} cells of the sparse table for {whom}");
        memory::require(8.0 * copies * n as f64 * d as f64, || what.clone())?;
        context.tell(Notice::Note(&what));
        Ok(())
    }
}

fn require_some((n, d): (usize, usize)) -> Result<()> {
    if n == 0 || d == 0 {
        return Err(Error::data(format!("the data is empty: {n} rows by {d} columns")));
    }
    Ok(())
}

/// The first cell, in reading order, that `is_wanted`.
fn first_cell(
    n: usize,
    d: usize,
    is_wanted: impl Fn(usize, usize) -> bool,
) -> Option<(usize, usize)> {
    (0..n).find_map(|i| (0..d).find(|&j| is_wanted(i, j)).map(|j| (i, j)))
}

/// Refuses the first cell that is not `valid`, as "the value … `complaint`".
pub(crate) fn require_cells(
    input: Input,
    matrix: MatRef<'_, f64>,
    valid: impl Fn(f64) -> bool,
    complaint: &str,
) -> Result<()> {
    // Along memory and with no early exit, the usual case of no fault is several times as fast.
    let mut all_valid = true;
    faer::zip!(matrix).for_each(|faer::unzip!(value)| all_valid &= valid(*value));
    let fault = || first_cell(matrix.nrows(), matrix.ncols(), |i, j| !valid(matrix[(i, j)]));
    let Some(cell) = (!all_valid).then(fault).flatten() else { return Ok(()) };
    Err(refusal(input, cell, matrix[cell], complaint))
}

fn refusal(input: Input, cell: (usize, usize), value: f64, complaint: &str) -> Error {
    let subject =
        if value.is_nan() { "a missing cell".to_owned() } else { format!("the value {value}") };
    Error::data(format!("{subject} {complaint}")).at(Place::Cells(input, vec![cell]))
}
