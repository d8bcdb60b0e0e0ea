//! The curves of Ψ that are reported: at zero, and at a signal.

use latentkit_estimators::{Psi, PsiCurve, Result};

/// Ψ at one signal.
pub(crate) struct Case {
    /// Its name in psi.csv.
    pub(super) id: &'static str,
    pub(super) title: String,
    /// The angle of the line through the signal, unless that is zero.
    pub(super) angle: Option<f64>,
    pub(super) curve: PsiCurve,
}

/// The curves of the `criterion` at zero and, unless that is zero or empty, at `signal`.
pub(crate) fn cases(
    criterion: impl Fn(&[f64]) -> Result<Psi>,
    signal: &[f64],
    steps: usize,
) -> Result<Vec<Case>> {
    let d = signal.len().max(2);
    let at_zero = criterion(&vec![0.0; d])?;
    let at_signal = (!signal.is_empty()).then(|| criterion(signal)).transpose()?;
    let (first, second) = plane_through(signal, d);
    let curve = |psi: &Psi| psi.curve(&first, &second, steps);
    let mut cases =
        vec![Case { id: "zero", title: "x = 0".to_owned(), angle: None, curve: curve(&at_zero)? }];
    if let Some(psi) = at_signal.filter(|_| signal.iter().any(|&x| x != 0.0)) {
        let along: f64 = signal.iter().zip(&second).map(|(x, axis)| x * axis).sum();
        let angle = along.atan2(signal[0]).to_degrees().rem_euclid(180.0);
        let entries: Vec<String> = signal.iter().map(f64::to_string).collect();
        let title = format!("x = ({})", entries.join(", "));
        cases.push(Case { id: "given", title, angle: Some(angle), curve: curve(&psi)? });
    }
    Ok(cases)
}

/// The first axis, and the unit vector across it towards `signal`, or else towards the diagonal.
fn plane_through(signal: &[f64], d: usize) -> (Vec<f64>, Vec<f64>) {
    let first: Vec<f64> = (0..d).map(|j| f64::from(j == 0)).collect();
    let across: Vec<f64> = match signal.iter().skip(1).find(|&&x| x != 0.0) {
        Some(lead) => {
            signal.iter().zip(&first).map(|(x, on)| (1.0 - on) * x * lead.signum()).collect()
        }
        None => first.iter().map(|on| 1.0 - on).collect(),
    };
    let length = across.iter().fold(0.0, |length: f64, &x| length.hypot(x));
    (first, across.iter().map(|x| x / length).collect())
}
