//! `latentkit estimators` and `latentkit models`, which describe the estimators and the data
//! models.

use latentkit_estimators::{Catalogue, Domain, Estimator, Interval, Setting, Settings};
use latentkit_studies::Registry;

use super::failure::Outcome;
use super::terminal;
use crate::model_file::has_column_families;
use crate::text;

/// Prints the estimator `name` in full, or else a summary of each one in the `catalogue`.
pub(super) fn estimators(name: Option<&str>, catalogue: &Catalogue) -> Outcome {
    let Some(name) = name else {
        let mut listing = String::new();
        for estimator in catalogue.iter() {
            let details = format!("{} Accepts {}.", estimator.assumes(), accepted_input(estimator));
            let details = text::paragraph(&details, "    ");
            listing += &format!("{}: {}\n{details}\n", estimator.name(), estimator.summary());
        }
        listing += "\n`latentkit estimators NAME` shows an estimator's settings.";
        return terminal::print(&listing);
    };
    let estimator = catalogue.get(name)?;
    terminal::print(&format!(
        "{name}: {}\n\nAssumes\n{}\n\nAccepts\n{}\n{}\nSettings (--set NAME=VALUE)\n{}",
        estimator.summary(),
        text::paragraph(estimator.assumes(), "  "),
        text::paragraph(&accepted_input(&*estimator), "  "),
        text::section("Cite", estimator.citation()),
        list_settings(&estimator.describe(), &estimator.settings()),
    ))
}

/// Prints the data model `name` in full, or else a summary of each one in the `registry`.
pub(super) fn models(name: Option<&str>, registry: &Registry) -> Outcome {
    let Some(name) = name else {
        let rows: Vec<Vec<String>> = registry
            .models()
            .map(|model| vec![model.name().to_owned(), model.summary().to_owned()])
            .collect();
        return terminal::print(&format!(
            "{}\n`latentkit models NAME` shows a model's parameters.",
            text::columns(&rows, 2)
        ));
    };
    let model = registry.model(name, &Settings::default())?;
    terminal::print(&format!(
        "{name}: {}\n\nParameters\n{}",
        model.summary(),
        list_settings(&model.describe(), &model.parameters())
    ))
}

/// Lists the kinds of input that `estimator` takes, separated by commas.
fn accepted_input(estimator: &dyn Estimator) -> String {
    let accepts = estimator.accepts();
    let values = match accepts.domain {
        _ if has_column_families(estimator) => "the values of each column's family",
        Domain::Binary => "0 and 1",
        Domain::Counts => "counts",
        _ => "real values",
    };
    let kinds = [
        Some(values),
        accepts.missing.then_some("missing cells"),
        accepts.weights.then_some("weights"),
        accepts.offsets.then_some("row offsets"),
        accepts.covariance.then_some("a covariance matrix"),
        accepts.targets.then_some("targets (required)"),
    ];
    kinds.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

/// Lists each of the `settings` with its default, its help, its type and its range.
fn list_settings(settings: &[Setting], defaults: &Settings) -> String {
    let indent = "      ";
    let mut listing = String::new();
    for Setting { name, help, kind, range, .. } in settings {
        let default = defaults.get(name).filter(|text| text != "null");
        let range = if *range == Interval::FINITE {
            String::new()
        } else {
            format!("; a number must be {range}")
        };
        listing += &format!(
            "  {name} = {}\n{}\n{}\n",
            default.as_deref().unwrap_or("(not set)"),
            text::paragraph(help, indent),
            text::paragraph(&format!("({kind}{range})"), indent)
        );
    }
    listing
}
