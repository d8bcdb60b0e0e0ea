//! Checks of a study file that need no data model to be built.

use latentkit_estimators::words::unknown_name;

use super::resolver::{Resolver, Scenario};
use crate::error::Result;
use crate::figure_options::Scale;

impl Resolver<'_> {
    /// Checks everything outside the scenarios: the name, the estimators, the list of metrics and the figure.
    pub(super) fn check_top_level(&self) -> Result<()> {
        let file = self.file;
        self.check_name(&["name"], &file.name, false)?;
        let ids = self.estimator_ids();
        for (index, entry) in file.estimator.iter().enumerate() {
            let is_duplicate = ids[..index].contains(&entry.id());
            let index = index.to_string();
            self.check_name(&["estimator", &index, "id"], entry.id(), is_duplicate)?;
            // An estimator is checked even if no scenario uses it.
            self.swept_arms(entry, &["estimator", &index], None)?;
        }
        if let Some(id) = file.quick.settings.keys().find(|id| !ids.contains(&id.as_str())) {
            return Err(self
                .source
                .error(&["quick", "settings", id], &unknown_name("estimator", id, &ids)));
        }

        let refuse = |key: &str, fault: &str| Err(self.source.error(&[key], fault));
        let metrics = self.metric_names();
        let has_duplicate =
            (1..metrics.len()).any(|index| metrics[..index].contains(&metrics[index]));
        if file.estimator.is_empty() {
            refuse("estimator", "a study needs an [[estimator]]")
        } else if file.scenario.is_empty() {
            refuse("scenario", "a study needs a [[scenario]]")
        } else if metrics.is_empty() || has_duplicate {
            refuse("metrics", "list one or more metrics, each once")
        } else if file.reference.as_ref().is_some_and(|entry| entry.sweep.is_some()) {
            refuse("reference", "the reference cannot be swept")
        } else if file.target_mcse.is_some_and(|target| !(target > 0.0 && target.is_finite())) {
            refuse("target_mcse", "`target_mcse` is a positive number")
        } else if let Some(fault) = self.figure_fault(&metrics, &ids) {
            refuse("figure", fault)
        } else {
            Ok(())
        }
    }

    /// What is wrong with the `[figure]` table, given the study's `metrics` and estimator `ids`.
    fn figure_fault(&self, metrics: &[&str], ids: &[&str]) -> Option<&'static str> {
        let figure = &self.file.figure;
        let mut drawn = figure
            .metrics
            .iter()
            .chain(figure.curve.iter().filter_map(|curve| curve.metric.as_ref()));
        let is_arm = |label: &String| {
            ids.iter().any(|id| label == id || label.starts_with(&format!("{id}, ")))
        };
        let is_scenario = |name: &String| {
            self.file.scenario.iter().any(|scenario| scenario.name.as_ref() == Some(name))
        };
        if drawn.any(|metric| !metrics.contains(&metric.as_str())) {
            Some("the figure's metrics must be among the study's")
        } else if !figure.legend.keys().all(is_arm) {
            Some("the keys of `legend` must be ids of the study's estimators")
        } else if !figure.curve.iter().filter_map(|curve| curve.scenario.as_ref()).all(is_scenario)
        {
            Some("a curve's `scenario` must be one of the study's")
        } else if !are_valid_limits(figure.x_limits, figure.x_scale)
            || !are_valid_limits(figure.y_limits, figure.y_scale)
        {
            Some("limits are [low, high], and positive on a log axis")
        } else {
            None
        }
    }

    /// Checks that the figure's horizontal axis is n, the scenario or one of the `swept` columns.
    pub(super) fn check_figure_axis(&self, swept: &[String]) -> Result<()> {
        let axis = self.file.figure.x.as_str();
        let mut axes = vec!["n", "scenario"];
        axes.extend(swept.iter().map(String::as_str));
        if axis.is_empty() || axes.contains(&axis) {
            return Ok(());
        }
        Err(self.source.error(&["figure", "x"], &unknown_name("axis", axis, &axes)))
    }

    /// Checks that every estimator that `scenario` refers to is one of the study's.
    pub(super) fn check_estimator_references(&self, scenario: Scenario<'_>) -> Result<()> {
        let ids = self.estimator_ids();
        for entry in [scenario.own, scenario.common] {
            let listed = entry.estimators.iter().flatten().map(|id| ("estimators", id));
            let configured = entry.settings.keys().map(|id| ("settings", id));
            let expected = entry.expected.keys().map(|id| ("expected", id));
            for (key, id) in listed.chain(configured).chain(expected) {
                if !ids.contains(&id.as_str()) {
                    let keys = if key == "estimators" { vec![key] } else { vec![key, id] };
                    let fault = unknown_name("estimator", id, &ids);
                    return Err(self.scenario_error(scenario, &keys, &fault));
                }
            }
        }
        Ok(())
    }
}

/// Whether the `limits` of an axis are absent, or are finite and increasing, and positive on a log
/// `scale`.
fn are_valid_limits(limits: Option<(f64, f64)>, scale: Option<Scale>) -> bool {
    let floor = if scale == Some(Scale::Log) { 0.0 } else { f64::MIN };
    limits.is_none_or(|(low, high)| floor < low && low < high && high.is_finite())
}
