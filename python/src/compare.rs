//! The comparisons of an estimate with the truth.

use latentkit::faer::Mat;
use latentkit::memory;
use numpy::PyReadonlyArray2;
use pyo3::prelude::*;

use crate::arrays::matrix;
use crate::failure::{Failure, Outcome, detached};

type Input<'py> = PyReadonlyArray2<'py, f64>;

/// The best one-to-one pairing of true with estimated columns. Python gets it as a dictionary.
#[derive(IntoPyObject)]
pub(crate) struct Pairing {
    mean: f64,
    /// Each true column, its estimated column, and their correlation.
    pairs: Vec<(usize, usize, f64)>,
    /// The estimated columns that are constant.
    constant: Vec<usize>,
}

/// Copies the `inputs` to matrices, if those fit in memory.
fn copies(inputs: [&Input<'_>; 2]) -> Outcome<[Mat<f64>; 2]> {
    // faer pads each column to a multiple of eight numbers.
    let cells =
        inputs.map(|input| input.as_array().dim()).map(|(rows, columns)| (rows + 8) * columns);
    memory::require(8.0 * (cells[0] + cells[1]) as f64, || "comparing these arrays".to_owned())?;
    Ok(inputs.map(matrix))
}

/// Compares the truth `a` with the estimate `b` by the measure `name`: `subspace_error`,
/// `amari_distance`, `latent_r2` or `r2`.
#[pyfunction]
pub(crate) fn measure(py: Python<'_>, name: &str, a: Input<'_>, b: Input<'_>) -> PyResult<f64> {
    let [a, b] = copies([&a, &b])?;
    detached(py, || {
        let compare = match name {
            "subspace_error" => latentkit::subspace_error,
            "amari_distance" => latentkit::amari_distance,
            "latent_r2" => latentkit::latent_r2,
            "r2" => latentkit::r2,
            _ => return Err(Failure::input(format!("there is no measure {name}"))),
        };
        Ok(compare(a.as_ref(), b.as_ref())?)
    })
}

/// Pairs the true columns `a` one to one with the estimated columns `b`, to maximise the similarity
/// `name`: `mcc` (Pearson), `mcc_spearman` or `congruence` (Tucker).
#[pyfunction]
pub(crate) fn matching(
    py: Python<'_>,
    name: &str,
    a: Input<'_>,
    b: Input<'_>,
) -> PyResult<Pairing> {
    let [a, b] = copies([&a, &b])?;
    detached(py, || {
        let pair = match name {
            "mcc" => latentkit::mcc,
            "mcc_spearman" => latentkit::mcc_spearman,
            "congruence" => latentkit::congruence,
            _ => return Err(Failure::input(format!("there is no matching {name}"))),
        };
        let found = pair(a.as_ref(), b.as_ref())?;
        Ok(Pairing { mean: found.mcc, pairs: found.pairs, constant: found.constant })
    })
}

/// The principal angles between the column spans of `a` and `b`, in radians.
#[pyfunction]
pub(crate) fn principal_angles(py: Python<'_>, a: Input<'_>, b: Input<'_>) -> PyResult<Vec<f64>> {
    let [a, b] = copies([&a, &b])?;
    detached(py, || Ok(latentkit::principal_angles(a.as_ref(), b.as_ref())?))
}
