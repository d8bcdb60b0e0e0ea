//! `latentkit estimators` and `latentkit models`

use super::failure::Outcome;
use super::terminal;
use crate::{Accepts, Catalogue, Domain, Registry, Settings};

pub(super) fn estimators(name: Option<&str>, catalogue: &Catalogue) -> Outcome {
    let Some(name) = name else {
        let entry = |estimator: &dyn crate::Estimator| {
            let accepts = format!("Accepts {}.", accepted(estimator.accepts()));
            format!(
                "{}: {}\n{}\n",
                estimator.name(),
                estimator.summary(),
                terminal::paragraph(&format!("{} {accepts}", estimator.assumes()), "    ")
            )
        };
        let entries: String = catalogue.iter().map(entry).collect();
        return terminal::print(&format!(
            "{entries}\n`latentkit estimators NAME` shows an estimator's settings."
        ));
    };
    let estimator = catalogue.get(name)?;
    terminal::print(&format!(
        "{name}: {}\n\nAssumes\n{}\n\nAccepts\n{}\n\nSettings (--set NAME=VALUE)\n{}",
        estimator.summary(),
        terminal::paragraph(estimator.assumes(), "  "),
        terminal::paragraph(&accepted(estimator.accepts()), "  "),
        listed(&estimator.settings(), |name| estimator.help(name)),
    ))
}

pub(super) fn models(name: Option<&str>, registry: &Registry) -> Outcome {
    let Some(name) = name else {
        let rows: Vec<Vec<String>> = registry
            .models()
            .map(|model| vec![model.name().to_owned(), model.summary().to_owned()])
            .collect();
        return terminal::print(&format!(
            "{}\n`latentkit models NAME` shows a model's parameters.",
            terminal::columns(&rows, 2)
        ));
    };
    let model = registry.model(name, &Settings::default())?;
    terminal::print(&format!(
        "{name}: {}\n\nParameters\n{}",
        model.summary(),
        listed(&model.parameters(), |name| model.help(name))
    ))
}

fn accepted(accepts: Accepts) -> String {
    let values = match accepts.domain {
        Domain::Binary => "0 and 1",
        Domain::Counts => "counts",
        _ => "real values",
    };
    let extras = [
        (true, values),
        (accepts.missing, "missing cells"),
        (accepts.weights, "weights"),
        (accepts.offsets, "row offsets"),
        (accepts.covariance, "a covariance matrix"),
        (accepts.targets, "targets (required)"),
    ];
    extras.iter().filter(|(taken, _)| *taken).map(|(_, what)| *what).collect::<Vec<_>>().join(", ")
}

fn listed<'a>(settings: &Settings, help: impl Fn(&str) -> Option<&'a str>) -> String {
    let entry = |name: &str| {
        let default = settings.get(name).map_or_else(String::new, |value| {
            if value == "null" { "(not set)".to_owned() } else { value }
        });
        format!(
            "  {name} = {default}\n{}\n",
            terminal::paragraph(help(name).unwrap_or_default(), "      ")
        )
    };
    settings.names().map(entry).collect()
}
