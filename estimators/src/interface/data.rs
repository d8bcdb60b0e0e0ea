//! The input of a fit, checked once.

use std::sync::Arc;

use faer::MatRef;

use super::error::{Error, Result};
use super::place::{Input, Place};
use super::summaries::{ColumnSummary, summarise};

/// A borrowed n × d matrix whose rows are observations, with optional weights, targets and offsets.
///
/// NaN marks a missing cell. Any memory layout will do, and nothing is copied.
#[derive(Clone, Debug)]
pub struct Data<'a> {
    values: MatRef<'a, f64>,
    weights: Option<MatRef<'a, f64>>,
    targets: Option<MatRef<'a, f64>>,
    offsets: Option<&'a [f64]>,
    is_covariance: bool,
    summaries: Arc<[ColumnSummary]>,
}

/// Beyond this, exp(offset) is no plausible exposure: the values were probably not logged.
const LARGEST_OFFSET: f64 = 50.0;

/// Printed covariance matrices are symmetric to their last digit; this allows for full precision.
const ASYMMETRY: f64 = 1e-8;

impl<'a> Data<'a> {
    /// Wraps n × d observations. Refuses an empty matrix and infinite cells.
    pub fn new(values: MatRef<'a, f64>) -> Result<Self> {
        let (n, d) = values.shape();
        if n == 0 || d == 0 {
            return Err(Error::data(format!("the data is empty: {n} rows by {d} columns")));
        }
        let summaries: Arc<[ColumnSummary]> = summarise(values).into();
        if summaries.iter().any(|column| column.magnitude().is_infinite()) {
            require_cells(Input::Values, values, |y| !y.is_infinite(), "is not a finite number")?;
        }
        Ok(Self {
            values,
            weights: None,
            targets: None,
            offsets: None,
            is_covariance: false,
            summaries,
        })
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
        let ((n, d), (rows, columns)) = (self.values.shape(), weights.shape());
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
        let unweighted = |i, j| weights[(i, j)].is_nan() && !self.values[(i, j)].is_nan();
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

    /// The n × d observations, or the d × d covariance.
    pub fn values(&self) -> MatRef<'a, f64> {
        self.values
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
        self.values.nrows()
    }

    /// The number of columns, d.
    pub fn columns(&self) -> usize {
        self.values.ncols()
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
    let subject = match matrix[cell] {
        value if value.is_nan() => "a missing cell".to_owned(),
        value => format!("the value {value}"),
    };
    Err(Error::data(format!("{subject} {complaint}")).at(Place::Cells(input, vec![cell])))
}
