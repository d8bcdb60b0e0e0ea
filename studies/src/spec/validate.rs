//! Checks of a study file that need no data model to be built.

use latentkit_estimators::words::unknown_name;

use super::resolver::{Resolver, Scenario, setting_at_fault};
use crate::error::Result;
use crate::figure_options::{Measure, StudyNames};

impl Resolver<'_> {
    /// Checks everything outside the scenarios: the name, the estimators, the list of metrics and the tables.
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
            refuse("target_mcse", "`target_mcse` must be a positive number")
        } else if let Some(name) =
            file.table.measures.iter().find(|name| Measure::named(name).is_none())
        {
            let fault = unknown_name("measure", name, &Measure::ALL.map(Measure::name));
            Err(self.source.error(&["table", "measures"], &fault))
        } else if let Some(name) =
            file.table.metrics.iter().find(|name| !metrics.contains(&name.as_str()))
        {
            Err(self.source.error(&["table", "metrics"], &unknown_name("metric", name, &metrics)))
        } else {
            Ok(())
        }
    }

    /// Checks the `[figure]` table of a study that has these `swept` columns.
    pub(super) fn check_figure(&self, swept: &[String]) -> Result<()> {
        let file = self.file;
        // Without a list, the only estimands are a bootstrap's and those that the user's own code names.
        let names_estimands = file.estimator.iter().any(|entry| {
            entry.bootstrap.is_some()
                || entry.command.is_some()
                || self.registry.has_added(&entry.name)
        });
        let implied: Option<&[String]> = (!names_estimands).then_some(&[]);
        let names = StudyNames {
            metrics: self.metric_names(),
            estimators: self.estimator_ids(),
            scenarios: file.scenario.iter().filter_map(|entry| entry.name.as_deref()).collect(),
            swept,
            estimands: file.estimands.as_deref().or(implied),
        };
        file.figure.check(&names).map_err(|error| {
            let key = setting_at_fault(&error).unwrap_or_default();
            self.source.error(&["figure", key], &error.to_string())
        })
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
