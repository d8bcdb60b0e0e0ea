//! The estimators' descriptions, from which Python makes its classes.

use std::sync::LazyLock;

use latentkit::{Catalogue, Domain, Estimator, Interval, Role, SettingKind};
use pyo3::prelude::*;
use serde_json::{Value, json};

use crate::failure::detached;
use crate::remedies::{class_name, parameter_name};
use crate::request::{self, ChangedSettings};

/// The built-in estimators, at their default settings.
pub(crate) static ESTIMATORS: LazyLock<Catalogue> = LazyLock::new(Catalogue::default);

/// The Python type annotation for a setting of this `kind`.
fn annotation(kind: &SettingKind) -> String {
    match kind {
        SettingKind::Flag => "bool".to_owned(),
        SettingKind::Integer => "int".to_owned(),
        SettingKind::Number => "float".to_owned(),
        SettingKind::Text => "str".to_owned(),
        SettingKind::Choice(words) => format!("Literal[\"{}\"]", words.join("\", \"")),
        SettingKind::List(item) => format!("Sequence[{}]", annotation(item)),
        SettingKind::Optional(kind) => format!("{} | None", annotation(kind)),
        SettingKind::Either(kinds) => kinds.each_ref().map(annotation).join(" | "),
        _ => "Any".to_owned(),
    }
}

/// The name of the set of values that `estimator` models.
fn domain_name(estimator: &dyn Estimator) -> &'static str {
    match estimator.accepts().domain {
        Domain::Binary => "binary",
        Domain::Counts => "counts",
        _ => "real",
    }
}

/// The fields of `latentkit._catalogue.Description` for `estimator`.
fn description(estimator: &dyn Estimator) -> Value {
    let accepts = estimator.accepts();
    let offers = estimator.offers();
    let defaults = estimator.settings();
    let described = estimator.describe();
    let has_column_families = described.iter().any(|setting| setting.role == Some(Role::ByColumn));
    let settings = described.iter().map(|setting| {
        let range = (setting.range != Interval::FINITE).then(|| setting.range.to_string());
        json!({
            "name": setting.name,
            "parameter": parameter_name(&setting.name),
            "help": setting.help,
            "annotation": annotation(&setting.kind),
            "range": range,
            "default": defaults.value::<Value>(&setting.name),
        })
    });
    json!({
        "name": estimator.name(),
        "class_name": class_name(estimator.name()),
        "summary": estimator.summary(),
        "assumes": estimator.assumes(),
        "citation": estimator.citation(),
        "takes_real_values": accepts.domain == Domain::Real || has_column_families,
        "takes_missing": accepts.missing,
        "takes_covariance": accepts.covariance,
        "is_supervised": accepts.targets,
        "decodes": offers.decode,
        "has_likelihood": offers.log_likelihood,
        "settings": settings.collect::<Value>(),
    })
}

/// Describes every estimator, as JSON.
#[pyfunction]
pub(crate) fn describe() -> String {
    ESTIMATORS.iter().map(description).collect::<Value>().to_string()
}

/// The domain of the values that `estimator` models under these `settings`. It refuses invalid settings.
#[pyfunction]
pub(crate) fn domain_under(
    py: Python<'_>,
    estimator: &str,
    settings: ChangedSettings,
) -> PyResult<&'static str> {
    detached(py, || Ok(domain_name(&*ESTIMATORS.build(estimator, &request::settings(&settings))?)))
}
