//! Builds the `report.json` of a fit.

use std::collections::BTreeMap;

use latentkit_estimators::{Agreement, Rotated, Uncertainty};
use serde_json::{Value, json};

use super::report::FitReport;
use crate::model_file::{ErrorBars, Model};

impl FitReport<'_> {
    /// Returns the contents of `report.json`.
    pub fn json(&self) -> String {
        format!("{:#}\n", contents(self.model, Some(self)))
    }

    /// Returns the contents of `report.json` for a `model` without its data. Whatever needs the data is null.
    #[doc(hidden)]
    pub fn json_without_data(model: &Model) -> Value {
        contents(model, None)
    }
}

/// Builds the JSON object. `run` is the report of the fit, unless the model was loaded without its data.
fn contents(model: &Model, run: Option<&FitReport<'_>>) -> Value {
    let report = model.fit.report();
    let data = run.map(|run| run.data);
    let warnings: Vec<String> = match run {
        Some(run) => {
            let input_warnings = run.data.warnings().map(|text| run.data.without_folders(text));
            input_warnings.chain(run.warnings()).collect()
        }
        None => report.warnings.iter().map(ToString::to_string).collect(),
    };
    let counts = model.description.preparation.counts.as_ref();
    json!({
        "estimator": model.estimator_name(),
        "rank": model.rank(),
        "rows": data.map(|data| data.values.shape().0),
        "columns": data.map(|data| data.values.shape().1),
        "objective": report.objective,
        "stop": report.stop,
        "iterations": report.iterations,
        "seconds": run.map(|_| model.seconds),
        "warnings": warnings,
        "starts": report.starts,
        "starts_agreeing": report.starts_agreeing,
        "statistics": model.statistics(),
        "missing_cells": data.and_then(|data| data.data().map(|data| data.missing_cells()).ok()),
        "rows_left_out": data.map(|data| data.rows_left_out()),
        "standardized": model.is_standardized(),
        "counts": counts.map(|steps| json!({ "total": steps.total, "log1p": steps.log1p })),
        "rotation": model.rotated().map(Rotated::rotation),
        "rotated_on": run.and_then(FitReport::rotation_scales).map(|(used, _)| used),
        "standard_errors": model.error_bars.get().map(error_bars_json),
        "bootstrap": run.and_then(|run| run.uncertainty).map(bootstrap_json),
        "agreement": run.and_then(|run| run.agreement).map(agreement_json),
        "guesses": report.guesses,
        "settings": model.settings(),
        "seed": model.seed(),
        "read": data.map(|data| data.frames().map(|file| data.without_folders(&file.summary)).collect::<Vec<_>>()),
        "cite": model.estimator.citation(),
        "program_version": env!("CARGO_PKG_VERSION"),
        "work": run.map(|_| model.work.iter().copied().collect::<BTreeMap<_, _>>()),
    })
}

/// Says which kind of standard errors the model has, if any, and why some are blank.
fn error_bars_json(bars: &ErrorBars) -> Value {
    json!({ "kind": bars.kind(), "notes": bars.notes })
}

/// Summarises the bootstrap: the 95% bound on the angle of the subspace and its sine, each
/// component's stability, and the counts of resamples.
fn bootstrap_json(uncertainty: &Uncertainty) -> Value {
    json!({
        "replicates": uncertainty.replicates(),
        "level": 0.95,
        "angle_bound_degrees": uncertainty.angle_bound().map(f64::to_degrees),
        "subspace_error_bound": uncertainty.angle_bound().map(f64::sin),
        "stability": uncertainty.stability(),
        "unconverged": uncertainty.unconverged(),
        "failed": uncertainty.failures().len(),
    })
}

/// Summarises how well the latents correlate with those of refits under other seeds, overall and
/// for each latent.
fn agreement_json(agreement: &Agreement) -> Value {
    json!({ "refits": agreement.refits(), "mean": agreement.mean(), "by_latent": agreement.by_latent() })
}
