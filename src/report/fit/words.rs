//! What is said of a fit: the warnings, the summary and `report.json`.

use std::collections::BTreeMap;

use latentkit_estimators::faer::MatRef;
use latentkit_estimators::words::{counted, listed, significant};
use latentkit_estimators::{RotationScale, Stop, Uncertainty, Warning, WarningKind};
use serde_json::json;

use crate::model::{Colouring, Prepared};
use crate::model_file::Model;
use crate::text;

const MOST_LOADINGS: usize = 5;

/// Below this, a component often comes back mixed with others.
const LEAST_STABILITY: f64 = 0.8;

/// The tables, figures and words of a fit.
#[derive(Clone, Copy)]
pub struct FitReport<'a> {
    pub(super) model: &'a Model,
    pub(super) data: &'a Prepared<'a>,
    pub(super) uncertainty: Option<&'a Uncertainty>,
    pub(super) colouring: Option<&'a Colouring>,
    /// Warnings of the fitted values, if those are written.
    pub(crate) of_fills: &'a [Warning],
}

impl<'a> FitReport<'a> {
    /// The report on `model`, the `data` that it was fitted to, and what [`Model::resample`] found.
    pub fn new(
        model: &'a Model,
        data: &'a Prepared<'a>,
        uncertainty: Option<&'a Uncertainty>,
    ) -> Self {
        Self { model, data, uncertainty, colouring: None, of_fills: &[] }
    }

    /// Colours the scores by these groups, in place of the data's first column of categories.
    #[must_use]
    pub fn coloured(self, colouring: Option<&'a Colouring>) -> Self {
        Self { colouring, ..self }
    }

    /// The warnings of the fit, its rotation and its bootstrap, under the names in the user's files.
    pub fn warnings(&self) -> Vec<String> {
        let (fit, doubts) = (&*self.model.fit, &self.model.doubts);
        // The bootstrap needs independent rows more than the fit does, so its warning takes the other's place.
        let of_order = self
            .uncertainty
            .and_then(|_| self.data.row_order_warning(Some(fit), &self.data.data().ok()?, true));
        let doubts = doubts
            .iter()
            .filter(|doubt| of_order.is_none() || doubt.kind() != WarningKind::DependentRows);
        let of_fit =
            fit.report().warnings.iter().chain(doubts).chain(&of_order).chain(self.of_fills);
        let mut warnings: Vec<String> = of_fit.map(|warning| warning.describe(self.data)).collect();
        if self.model.rotated().is_some_and(|rotation| !rotation.converged()) {
            warnings
                .push("the rotation did not converge, so simpler loadings may exist".to_owned());
        }
        let Some(uncertainty) = self.uncertainty else { return warnings };
        let replicates = uncertainty.replicates();
        if let [first, ..] = uncertainty.failures() {
            warnings.push(format!(
            "{} of {replicates} resamples could not be fitted; they count as 90° in the bound and are absent from the intervals (the first: {})",
            uncertainty.failures().len(),
            first.describe(self.data)
        ));
        }
        if let absent @ [_, ..] = uncertainty.sometimes_absent() {
            let names: Vec<&String> = absent.iter().map(|&j| &self.data.variables()[j]).collect();
            warnings.push(format!("some resamples had too little of {}, and were fitted without; those intervals rest on the others", listed(&names)));
        }
        if uncertainty.unconverged() > 0 {
            let count = uncertainty.unconverged();
            warnings
                .push(format!("{count} of {replicates} resamples did not converge; they are kept"));
        }
        let unstable =
            uncertainty.stability().iter().zip(1..).filter(|(s, _)| **s < LEAST_STABILITY);
        let unstable: Vec<String> = unstable.map(|(_, a)| format!("c{a}")).collect();
        if !unstable.is_empty() {
            let names = unstable.join(", ");
            warnings.push(format!("the stability of {names} is below {LEAST_STABILITY}: another sample would give other components"));
        }
        warnings
    }

    /// What the rotation made simple, and the other choice, where there is one.
    fn rotated_on(&self) -> Option<(&'static str, &'static str)> {
        self.model.rotated().and(match self.model.fit.traits().rotation_scale {
            RotationScale::Slopes => Some(("slopes", "standardized")),
            RotationScale::Standardized(_) => Some(("standardized", "slopes")),
            _ => None,
        })
    }

    /// The contents of `report.json`.
    pub fn json(&self) -> String {
        let (report, description) = (self.model.fit.report(), &self.model.description);
        let ((rows, columns), cautions) = (self.data.values.shape(), self.data.warnings().cloned());
        let bootstrap = self.uncertainty.map(|uncertainty| {
            json!({
                "replicates": uncertainty.replicates(),
                "level": 0.95,
                "angle_bound_degrees": uncertainty.angle_bound().map(f64::to_degrees),
                "subspace_error_bound": uncertainty.angle_bound().map(f64::sin),
                "stability": uncertainty.stability(),
                "unconverged": uncertainty.unconverged(),
                "failed": uncertainty.failures().len(),
            })
        });
        let report = json!({
            "estimator": description.estimator,
            "rank": description.rank,
            "rows": rows,
            "columns": columns,
            "objective": report.objective,
            "stop": report.stop,
            "iterations": report.iterations,
            "seconds": self.model.seconds,
            "warnings": cautions.chain(self.warnings()).collect::<Vec<String>>(),
            "starts": report.starts,
            "starts_agreeing": report.starts_agreeing,
            "statistics": self.model.statistics(),
            "missing_cells": self.data.data().map(|data| data.missing_cells()).ok(),
            "rows_left_out": self.data.rows_left_out(),
            "standardized": description.preparation.scales.is_some(),
            "counts": description.preparation.counts.as_ref().map(|steps| json!({ "total": steps.total, "log1p": steps.log1p })),
            "rotation": description.rotation.as_ref().map(|rotated| rotated.rotation()),
            "rotated_on": self.rotated_on().map(|(name, _)| name),
            "bootstrap": bootstrap,
            "guesses": report.guesses,
            "settings": description.settings,
            "seed": description.seed,
            "read": self.data.frames().map(|file| &file.summary).collect::<Vec<_>>(),
            "program_version": env!("CARGO_PKG_VERSION"),
            "work": self.model.work.iter().copied().collect::<BTreeMap<_, _>>(),
        });
        format!("{report:#}\n")
    }

    /// How the fit ended and its strongest loadings, for a terminal.
    pub fn text(&self) -> String {
        let (report, description) = (self.model.fit.report(), &self.model.description);
        let stop = match report.stop {
            Stop::Exact => "exact".to_owned(),
            stop => format!("{stop} after {}", counted(report.iterations, "iteration")),
        };
        let mut facts = vec![vec!["stop".to_owned(), stop]];
        let mut state = |name: &str, value: String| facts.push(vec![name.replace('_', " "), value]);
        report.guesses.iter().for_each(|guess| state(&guess.setting, guess.to_string()));
        if let Some((name, other)) = self.rotated_on() {
            state(
                "rotated on",
                format!("{name}; `--set rotate_on={other}` gives another rotation"),
            );
        }
        if report.starts > 1 {
            state(
                "starts",
                format!(
                    "{} of {} reached the best objective",
                    report.starts_agreeing, report.starts
                ),
            );
        }
        if let Some(objective) = report.objective {
            state("objective", significant(objective, 7));
        }
        for (name, &value) in &self.model.statistics() {
            state(
                name,
                match name.ends_with("_explained") {
                    true => format!("{:.1}%", 100.0 * value),
                    false if value.fract() == 0.0 && value.abs() < 1e9 => value.to_string(),
                    false => significant(value, 6),
                },
            );
        }
        if let Some(uncertainty) = self.uncertainty {
            let replicates = uncertainty.replicates();
            // At full rank the subspace is everything.
            if let Some(angle) = uncertainty
                .angle_bound()
                .filter(|_| description.rank < self.model.variables().len())
            {
                let degrees = significant(angle.to_degrees(), 3);
                state(
                    "subspace",
                    format!(
                        "within {degrees}° of its large-sample limit (95%, {replicates} resamples)"
                    ),
                );
            }
            let each: Vec<String> =
                uncertainty.stability().iter().map(|s| format!("{s:.2}")).collect();
            state("stability", each.join(" "));
        }
        let title = format!("{} at rank {}", description.estimator, description.rank);
        let loadings = self
            .model
            .loadings()
            .map(|loadings| strongest(loadings, &description.preparation.variables));
        format!("{title}\n{}{}", text::columns(&facts, 2), loadings.unwrap_or_default())
    }
}

fn strongest(loadings: MatRef<'_, f64>, variables: &[String]) -> String {
    let line = |a: usize| {
        let mut order: Vec<usize> = (0..variables.len()).collect();
        order.sort_by(|&i, &j| loadings[(j, a)].abs().total_cmp(&loadings[(i, a)].abs()));
        let entries = order.into_iter().take(MOST_LOADINGS).map(|j| {
            let name: String = variables[j].chars().take(24).collect();
            format!("{name} {}", significant(loadings[(j, a)], 3))
        });
        std::iter::once(format!("c{}", a + 1)).chain(entries).collect()
    };
    let lines: Vec<Vec<String>> = (0..loadings.ncols()).map(line).collect();
    format!("\nStrongest loadings\n{}", text::columns(&lines, 1 + MOST_LOADINGS))
}
