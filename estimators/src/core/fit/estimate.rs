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
        let indexed = name.strip_suffix(']').and_then(|name| name.split_once('[')).and_then(
            |(stem, list)| {
                let indices: Option<Vec<usize>> = list
                    .split(',')
                    .map(|index| index.parse::<usize>().ok()?.checked_sub(1))
                    .collect();
                indices.filter(|indices| indices.len() <= 2).map(|indices| (stem, indices))
            },
        );
        let (name, indices) = indexed.unwrap_or((name, Vec::new()));
        let (variable, component) = (indices.first().copied(), indices.get(1).copied());
        Self {
            name: name.to_owned(),
            variable,
            component,
            value,
            standard_error: None,
            interval: None,
        }
    }

    /// Adds a standard error, unless it is NaN.
    #[must_use]
    pub fn with_standard_error(self, error: f64) -> Self {
        Self { standard_error: error.is_finite().then_some(error), ..self }
    }

    /// Adds a 95% interval, unless an end is NaN.
    #[must_use]
    pub fn with_interval(self, low: f64, high: f64) -> Self {
        Self { interval: (low.is_finite() && high.is_finite()).then_some((low, high)), ..self }
    }

    /// One for each entry of the d × k `matrix`, column by column.
    pub fn of_matrix(name: &str, matrix: MatRef<'_, f64>) -> Vec<Self> {
        let entry = |(j, a): (usize, usize)| Self {
            variable: Some(j),
            component: Some(a),
            ..Self::new(name, matrix[(j, a)])
        };
        (0..matrix.ncols())
            .flat_map(|a| (0..matrix.nrows()).map(move |j| (j, a)))
            .map(entry)
            .collect()
    }

    /// One for each of d `values`.
    pub fn of_variables(name: &str, values: impl IntoIterator<Item = f64>) -> Vec<Self> {
        values
            .into_iter()
            .zip(0..)
            .map(|(value, j)| Self { variable: Some(j), ..Self::new(name, value) })
            .collect()
    }

    /// The name with its indices.
    pub fn full_name(&self) -> String {
        let indices: Vec<String> = self
            .variable
            .iter()
            .chain(&self.component)
            .map(|index| (index + 1).to_string())
            .collect();
        if indices.is_empty() {
            self.name.clone()
        } else {
            format!("{}[{}]", self.name, indices.join(","))
        }
    }
}
