//! Computes the curves of Ψ that are reported: at the signal zero, and at a given signal.
//!
//! Ψ(V; x) is the expected log-likelihood of a row that is drawn with the signal x, once its score
//! is fitted on the line V through the origin.

use latentkit_estimators::{Psi, PsiCurve, Result};

/// The curve of Ψ(V; x) at one signal x, as the line V rotates in a plane.
pub(crate) struct Case {
    /// The name of the signal in `psi.csv`.
    pub(super) id: &'static str,
    pub(super) title: String,
    /// The angle in degrees of the line through the signal, unless the signal is zero.
    pub(super) signal_angle: Option<f64>,
    pub(super) curve: PsiCurve,
}

/// Evaluates Ψ as V turns from 0° to 180° in `steps` steps, for the signal zero and for `signal`
/// unless that is zero or empty. `criterion` builds Ψ for a given signal.
pub(crate) fn cases(
    criterion: impl Fn(&[f64]) -> Result<Psi>,
    signal: &[f64],
    steps: usize,
) -> Result<Vec<Case>> {
    let dimension = signal.len().max(2);
    let at_zero = criterion(&vec![0.0; dimension])?;
    let at_signal = (!signal.is_empty()).then(|| criterion(signal)).transpose()?;
    let [first_axis, second_axis] = plane_through(signal, dimension);

    let curve = at_zero.curve(&first_axis, &second_axis, steps)?;
    let mut cases = vec![Case { id: "zero", title: "x = 0".to_owned(), signal_angle: None, curve }];
    if let Some(psi) = at_signal
        && signal.iter().any(|&x| x != 0.0)
    {
        let second_coordinate: f64 =
            signal.iter().zip(&second_axis).map(|(x, axis)| x * axis).sum();
        let entries: Vec<String> = signal.iter().map(f64::to_string).collect();
        cases.push(Case {
            id: "given",
            title: format!("x = ({})", entries.join(", ")),
            signal_angle: Some(second_coordinate.atan2(signal[0]).to_degrees().rem_euclid(180.0)),
            curve: psi.curve(&first_axis, &second_axis, steps)?,
        });
    }
    Ok(cases)
}

/// Returns an orthonormal basis of the plane through the first coordinate axis and `signal`.
///
/// If the signal lies on that axis, the plane goes through the diagonal instead.
fn plane_through(signal: &[f64], dimension: usize) -> [Vec<f64>; 2] {
    let first_axis: Vec<f64> = (0..dimension).map(|j| f64::from(j == 0)).collect();
    let mut orthogonal: Vec<f64> = match signal.iter().skip(1).find(|&&x| x != 0.0) {
        Some(leading) => signal.iter().map(|x| x * leading.signum()).collect(),
        None => vec![1.0; dimension],
    };
    orthogonal[0] = 0.0;
    let norm = orthogonal.iter().fold(0.0, |norm: f64, &x| norm.hypot(x));
    [first_axis, orthogonal.iter().map(|x| x / norm).collect()]
}
