//! `latentkit estimators` and `latentkit models`

use latentkit_estimators::{Catalogue, Domain, Estimator, Interval, Role, Setting, Settings};
use latentkit_studies::Registry;

use super::failure::Outcome;
use super::terminal;
use crate::text;

pub(super) fn estimators(name: Option<&str>, catalogue: &Catalogue) -> Outcome {
    let Some(name) = name else {
        let entry = |estimator: &dyn Estimator| {
            let accepts = format!("Accepts {}.", accepted(estimator));
            format!(
                "{}: {}\n{}\n",
                estimator.name(),
                estimator.summary(),
                text::paragraph(&format!("{} {accepts}", estimator.assumes()), "    ")
            )
        };
        let entries: String = catalogue.iter().map(entry).collect();
        return terminal::print(&format!(
            "{entries}\n`latentkit estimators NAME` shows an estimator's settings."
        ));
    };
    let estimator = catalogue.get(name)?;
    terminal::print(&format!(
        "{name}: {}\n\nAssumes\n{}\n\nAccepts\n{}\n{}\nSettings (--set NAME=VALUE)\n{}",
        estimator.summary(),
        text::paragraph(estimator.assumes(), "  "),
        text::paragraph(&accepted(&*estimator), "  "),
        text::section("Cite", estimator.citation()),
        listed(&estimator.describe(), &estimator.settings()),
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
            text::columns(&rows, 2)
        ));
    };
    let model = registry.model(name, &Settings::default())?;
    terminal::print(&format!(
        "{name}: {}\n\nParameters\n{}",
        model.summary(),
        listed(&model.describe(), &model.parameters())
    ))
}

fn accepted(estimator: &dyn Estimator) -> String {
    let accepts = estimator.accepts();
    let is_by_column = estimator.describe().iter().any(|it| it.role == Some(Role::ByColumn));
    let values = match accepts.domain {
        _ if is_by_column => "the values of each column's family",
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

fn listed(settings: &[Setting], values: &Settings) -> String {
    let entry = |Setting { name, help, kind, range, .. }: &Setting| {
        let value = values.get(name).filter(|text| text != "null");
        let range = if *range == Interval::FINITE { String::new() } else { format!(", {range}") };
        let [help, kind] =
            [help, &format!("({kind}{range})")].map(|words| text::paragraph(words, "      "));
        format!("  {name} = {}\n{help}\n{kind}\n", value.as_deref().unwrap_or("(not set)"))
    };
    settings.iter().map(entry).collect()
}
