//! One number that a fit estimates, with its uncertainty.

use faer::MatRef;

/// An estimate of a named value, such as `rho`, `intercepts[3]` or `loadings[3,1]`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Estimate {
    /// The name, without its indices.
    pub name: String,
    /// The column of the data that it belongs to, from 0.
    pub variable: Option<usize>,
    /// The component that it belongs to, from 0. Such an estimate takes the component's sign.
    pub component: Option<usize>,
    /// The estimate.
    pub value: f64,
    /// Its standard error.
    pub standard_error: Option<f64>,
    /// The ends of its 95% interval, if that is not the normal one.
    pub interval: Option<(f64, f64)>,
}

impl Estimate {
    /// The estimate of `name`, which may end in one or two indices from 1, as `loadings[3,1]` does.
    pub fn new(name: &str, value: f64) -> Self {
        let (name, indices) = split_indices(name).unwrap_or((name, Vec::new()));
        Self {
            name: name.to_owned(),
            variable: indices.first().copied(),
            component: indices.get(1).copied(),
            value,
            standard_error: None,
            interval: None,
        }
    }

    /// Sets the standard error, or clears it if `error` is not finite.
    #[must_use]
    pub fn with_standard_error(self, error: f64) -> Self {
        Self { standard_error: error.is_finite().then_some(error), ..self }
    }

    /// Sets the 95% interval, or clears it if an end is not finite.
    #[must_use]
    pub fn with_interval(self, low: f64, high: f64) -> Self {
        Self { interval: (low.is_finite() && high.is_finite()).then_some((low, high)), ..self }
    }

    /// One estimate for each entry of the d × k `matrix`, column by column.
    pub fn from_matrix(name: &str, matrix: MatRef<'_, f64>) -> Vec<Self> {
        let mut estimates = Vec::with_capacity(matrix.nrows() * matrix.ncols());
        for (a, column) in matrix.col_iter().enumerate() {
            for estimate in Self::from_variables(name, column.iter().copied()) {
                estimates.push(Self { component: Some(a), ..estimate });
            }
        }
        estimates
    }

    /// One estimate for each variable, from d `values`.
    pub fn from_variables(name: &str, values: impl IntoIterator<Item = f64>) -> Vec<Self> {
        values
            .into_iter()
            .zip(0..)
            .map(|(value, j)| Self { variable: Some(j), ..Self::new(name, value) })
            .collect()
    }

    /// The name with its indices, counted from 1.
    pub fn full_name(&self) -> String {
        match (self.variable, self.component) {
            (Some(j), Some(a)) => format!("{}[{},{}]", self.name, j + 1, a + 1),
            (Some(index), None) | (None, Some(index)) => format!("{}[{}]", self.name, index + 1),
            (None, None) => self.name.clone(),
        }
    }
}

/// Splits `loadings[3,1]` into `loadings` and the indices from 0. Returns `None` unless there are one or two.
fn split_indices(name: &str) -> Option<(&str, Vec<usize>)> {
    let (stem, list) = name.strip_suffix(']')?.split_once('[')?;
    let from_zero = |index: &str| index.parse::<usize>().ok()?.checked_sub(1);
    let indices: Vec<usize> = list.split(',').map(from_zero).collect::<Option<_>>()?;
    (indices.len() <= 2).then_some((stem, indices))
}
