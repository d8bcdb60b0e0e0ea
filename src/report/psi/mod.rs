//! Ψ at zero and at a signal, as words, a table and a figure.

mod cases;

use latentkit_estimators::faer::Mat;
use latentkit_estimators::{PsiCurve, Result};

use crate::figure::{Axis, Figure, Mark, Panel, Series};
use crate::output::OutputFolder;
use crate::text;

pub(crate) use cases::{Case, cases};

/// A maximum this many degrees from the signal's line is on it, within the accuracy of the search.
const ON_THE_LINE: f64 = 0.01;

/// The table on the terminal has about this many rows.
const SHOWN: usize = 12;

impl Case {
    fn standard_error(&self) -> Option<f64> {
        self.curve.points.iter().filter_map(|point| point.1.standard_error).reduce(f64::max)
    }

    /// Where the maximum lies, and what follows from that.
    fn finding(&self) -> String {
        let Self { title, curve: PsiCurve { maxima, maximum, points, .. }, .. } = self;
        if maxima.is_empty() {
            let meaning = if self.angle.is_none() { ", as consistency requires" } else { "" };
            return format!("At {title}, Psi is constant at {maximum:.6}{meaning}.");
        }
        let places: Vec<String> = maxima.iter().map(|angle| format!("{angle:.3}°")).collect();
        let found =
            format!("At {title}, Psi has its maximum of {maximum:.6} at {}.", places.join(" and "));
        let lowest = points.iter().map(|point| point.1.value).fold(*maximum, f64::min);
        let fails = "so joint maximum likelihood is not consistent for every latent distribution";
        let meaning = match (self.angle, self.standard_error()) {
            (None, Some(error)) if maximum - lowest <= 4.0 * error => {
                format!("It is constant within the Monte Carlo standard error of {error:.1e}.")
            }
            (None, _) => format!("It is not constant, falling to {lowest:.6}, {fails}."),
            (Some(angle), Some(error)) => format!(
                "The signal lies at {angle:.3}°. The values are Monte Carlo means, with a standard error of up to {error:.1e}."
            ),
            (Some(angle), None) => {
                let is_on_line =
                    |at: &f64| (at - angle).to_radians().sin().abs() <= ON_THE_LINE.to_radians();
                match maxima.iter().all(is_on_line) {
                    true => "That is the signal's own line.".to_owned(),
                    false => format!("The signal lies at {angle:.3}°, {fails}."),
                }
            }
        };
        format!("{found} {meaning}")
    }

    fn panel(&self) -> Panel {
        let points = &self.curve.points;
        let band = points.iter().filter_map(|&(angle, psi)| {
            psi.standard_error
                .map(|error| (angle, psi.value - 2.0 * error, psi.value + 2.0 * error))
        });
        let mut series = vec![Series {
            colour: None,
            label: "Ψ".to_owned(),
            mark: Mark::Line,
            points: points.iter().map(|&(angle, psi)| (angle, psi.value)).collect(),
            band: band.collect(),
            style: 1,
        }];
        let mut mark = |label: &str, style, mark, angles: &[f64]| {
            let points = angles.iter().map(|&angle| (angle, self.curve.maximum)).collect();
            if !angles.is_empty() {
                series.push(Series {
                    label: label.to_owned(),
                    style,
                    mark,
                    points,
                    ..Series::default()
                });
            }
        };
        mark("maximum", 0, Mark::Markers, &self.curve.maxima);
        mark("line through x", 2, Mark::Vertical, self.angle.as_slice());
        let mut y = Axis::linear("Ψ(V; x)");
        if self.curve.maxima.is_empty() {
            y = y.covering(self.curve.maximum - 0.5, self.curve.maximum + 0.5);
        }
        let x = Axis::linear("angle of the line V, degrees").covering(0.0, 180.0);
        Panel { title: self.title.clone(), x, y, series, ..Panel::default() }
    }
}

pub(crate) fn summary(cases: &[Case]) -> String {
    let points = &cases[0].curve.points;
    let headings = cases.iter().map(|case| format!("Psi at {}", case.title));
    let mut rows =
        vec![std::iter::once("angle".to_owned()).chain(headings).collect::<Vec<String>>()];
    for step in (0..points.len()).step_by((points.len() / SHOWN).max(1)) {
        let values = cases.iter().map(|case| format!("{:.6}", case.curve.points[step].1.value));
        rows.push(std::iter::once(format!("{:.1}", points[step].0)).chain(values).collect());
    }
    let findings: Vec<String> =
        cases.iter().map(|case| text::paragraph(&case.finding(), "")).collect();
    format!("{}\n{}", text::columns(&rows, 0), findings.join("\n\n"))
}

pub(crate) fn write(folder: &OutputFolder, family: &str, cases: &[Case]) -> Result<()> {
    let rows: Vec<_> = cases
        .iter()
        .flat_map(|case| case.curve.points.iter().map(|point| (case.id, point)))
        .collect();
    let values = Mat::from_fn(rows.len(), 3, |i, column| {
        let (angle, psi) = rows[i].1;
        [*angle, psi.value, psi.standard_error.unwrap_or(f64::NAN)][column]
    });
    let header = ["signal", "angle", "psi", "standard_error"];
    folder.write_csv("psi", &header, |i| vec![rows[i].0.to_owned()], values.as_ref())?;
    let is_random = cases.iter().any(|case| case.standard_error().is_some());
    let figure = Figure {
        title: format!("{family} observations"),
        note: if is_random { "Bands: two Monte Carlo standard errors." } else { "" }.to_owned(),
        panels: cases.iter().map(Case::panel).collect(),
        ..Figure::default()
    };
    folder.write_figure("figure", &figure)
}
