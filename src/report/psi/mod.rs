//! Reports the consistency criterion Ψ(V; x) as a summary, a table and a figure.
//!
//! Ψ(V; x) is the expected log-likelihood of a row that is drawn with the signal x, once its score
//! is fitted on the line V. Joint maximum likelihood is consistent for every latent distribution
//! only if Ψ is constant in V at x = 0, and otherwise has its maximum on the line through x. A
//! [`Case`] is the curve of Ψ against the angle of V, at one signal.

mod cases;

use latentkit_estimators::faer::Mat;
use latentkit_estimators::{PsiCurve, Result};

use crate::figure::{Axis, Figure, Mark, Panel, SOLID, Series};
use crate::output::OutputFolder;
use crate::text;

pub(crate) use cases::{Case, cases};

/// The accuracy of the search for a maximum, in degrees. A maximum this near the signal's line is on it.
const ANGLE_TOLERANCE: f64 = 0.01;

/// A Monte Carlo curve counts as constant if its range is within this many standard errors, two on each side.
const CONSTANT_RANGE: f64 = 4.0;

/// The table in the summary has about this many rows.
const SUMMARY_ROWS: usize = 12;

impl Case {
    /// Returns the largest Monte Carlo standard error on the curve, or `None` if the values are exact.
    fn standard_error(&self) -> Option<f64> {
        self.curve.points.iter().filter_map(|(_, psi)| psi.standard_error).reduce(f64::max)
    }

    /// States where the maximum lies, and what that implies for consistency.
    fn conclusion(&self) -> String {
        let Self { title, curve: PsiCurve { maxima, maximum, points, .. }, .. } = self;
        if maxima.is_empty() {
            let implication =
                if self.signal_angle.is_none() { ", as consistency requires" } else { "" };
            return format!("At {title}, Psi is constant at {maximum:.6}{implication}.");
        }
        let minimum = points.iter().map(|(_, psi)| psi.value).fold(*maximum, f64::min);
        let inconsistent =
            "so joint maximum likelihood is not consistent for every latent distribution";
        let implication = match (self.signal_angle, self.standard_error()) {
            (None, Some(error)) if maximum - minimum <= CONSTANT_RANGE * error => {
                format!("It is constant within the Monte Carlo standard error of {error:.1e}.")
            }
            (None, _) => {
                format!("It is not constant (its minimum is {minimum:.6}), {inconsistent}.")
            }
            (Some(angle), Some(error)) => format!(
                "The signal lies at {angle:.3}°. The values are Monte Carlo means, with a standard error of up to {error:.1e}."
            ),
            (Some(angle), None) => {
                let is_on_line = |at: &f64| {
                    (at - angle).to_radians().sin().abs() <= ANGLE_TOLERANCE.to_radians()
                };
                if maxima.iter().all(is_on_line) {
                    "That is the signal's own line.".to_owned()
                } else {
                    format!("The signal lies at {angle:.3}°, {inconsistent}.")
                }
            }
        };
        let angles: Vec<String> = maxima.iter().map(|angle| format!("{angle:.3}°")).collect();
        format!(
            "At {title}, Psi has its maximum of {maximum:.6} at {}. {implication}",
            angles.join(" and ")
        )
    }

    /// Plots Ψ against the angle, and marks its maxima and the line through the signal.
    fn panel(&self) -> Panel {
        let PsiCurve { points, maxima, maximum, .. } = &self.curve;
        let band = points.iter().filter_map(|&(angle, psi)| {
            let half_width = 2.0 * psi.standard_error?;
            Some((angle, psi.value - half_width, psi.value + half_width))
        });
        let curve = points.iter().map(|&(angle, psi)| (angle, psi.value));
        let mut series =
            vec![Series::new(Mark::Line, SOLID, curve).with_label("Ψ").with_band(band)];
        let mut y = Axis::linear("Ψ(V; x)");
        if maxima.is_empty() {
            // A constant curve varies by rounding error, which the axis must not magnify.
            y = y.including(maximum - 0.5, maximum + 0.5);
        } else {
            let peaks = maxima.iter().map(|&angle| (angle, *maximum));
            series.push(Series::new(Mark::Markers, 0, peaks).with_label("maximum"));
        }
        if let Some(angle) = self.signal_angle {
            series.push(
                Series::new(Mark::Vertical, 2, [(angle, *maximum)]).with_label("line through x"),
            );
        }
        let x = Axis::linear("angle of the line V, degrees").including(0.0, 180.0);
        Panel::new(&self.title, x, y, series)
    }
}

/// Formats a short table of the curves and the conclusion for each, for a terminal.
pub(crate) fn summary(cases: &[Case]) -> String {
    let points = &cases[0].curve.points;
    let mut rows = vec![vec!["angle".to_owned()]];
    rows[0].extend(cases.iter().map(|case| format!("Psi at {}", case.title)));
    for step in (0..points.len()).step_by((points.len() / SUMMARY_ROWS).max(1)) {
        let mut row = vec![format!("{:.1}", points[step].0)];
        row.extend(cases.iter().map(|case| format!("{:.6}", case.curve.points[step].1.value)));
        rows.push(row);
    }
    let conclusions: Vec<String> =
        cases.iter().map(|case| text::paragraph(&case.conclusion(), "")).collect();
    format!("{}\n{}", text::columns(&rows, 0), conclusions.join("\n\n"))
}

/// Writes `psi.csv` and the figure. `family` names the distribution of the observations.
pub(crate) fn write(folder: &OutputFolder, family: &str, cases: &[Case]) -> Result<()> {
    let mut ids = Vec::new();
    let mut rows = Vec::new();
    for case in cases {
        for &(angle, psi) in &case.curve.points {
            ids.push(case.id);
            rows.push([angle, psi.value, psi.standard_error.unwrap_or(f64::NAN)]);
        }
    }
    let values = Mat::from_fn(rows.len(), 3, |i, j| rows[i][j]);
    let header = ["signal", "angle", "psi", "standard_error"];
    folder.write_csv("psi", &header, |i| vec![ids[i].to_owned()], values.as_ref())?;

    let has_bands = cases.iter().any(|case| case.standard_error().is_some());
    let figure =
        Figure::new(format!("{family} observations"), cases.iter().map(Case::panel).collect())
            .note_if(has_bands, "The bands are ±2 Monte Carlo standard errors.");
    folder.write_figure("figure", &figure)
}
