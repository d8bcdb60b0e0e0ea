//! Figures, which are rendered when they are shown or saved.

use latentkit::{Pgfplots, Settings};
use pyo3::prelude::*;

use crate::failure::{Failure, Outcome, detached};

#[pyclass(frozen, module = "latentkit._native")]
pub(crate) struct Figure(pub latentkit::Figure);

/// Parses the keys of a study file's `[figure]`, which are given as a JSON object.
pub(crate) fn figure_options(json: &str) -> Outcome<Settings> {
    serde_json::from_str(json).map_err(Failure::input)
}

#[pymethods]
impl Figure {
    /// The bytes of an `svg`, `pdf` or `png` file, or the figure's description as `json`.
    fn render(&self, py: Python<'_>, format: &str) -> PyResult<Vec<u8>> {
        detached(py, || {
            Ok(match format {
                "pdf" => self.0.pdf()?,
                "png" => self.0.png()?,
                "json" => self.0.description().into_bytes(),
                _ => self.0.svg().into_bytes(),
            })
        })
    }

    /// The source of `stem`.tex, and the name and the contents of the CSV file that it reads.
    fn pgfplots(&self, py: Python<'_>, stem: &str) -> PyResult<(String, String, String)> {
        let Pgfplots { source, points_name, points, .. } =
            detached(py, || Ok(self.0.pgfplots(stem)?))?;
        Ok((source, points_name, points))
    }

    fn with_style(&self, py: Python<'_>, style: &str) -> PyResult<Self> {
        detached(py, || Ok(Self(self.0.with_style(&figure_options(style)?)?)))
    }
}
