//! The estimators' descriptions, from which Python makes its classes.

use latentkit::{Catalogue, Domain, Estimator, Interval, SettingKind};
use pyo3::prelude::*;
use serde_json::{Value, json};

use crate::job::detached;
use crate::request;

/// The Python types of a setting's values.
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

fn domain(estimator: &dyn Estimator) -> &'static str {
    match estimator.accepts().domain {
        Domain::Binary => "binary",
        Domain::Counts => "counts",
        _ => "real",
    }
}

fn description(estimator: &dyn Estimator) -> Value {
    let (accepts, offers, defaults) =
        (estimator.accepts(), estimator.offers(), estimator.settings());
    let settings = estimator.describe().into_iter().map(|setting| {
        let range = (setting.range != Interval::FINITE).then(|| setting.range.to_string());
        json!({
            "name": setting.name,
            "help": setting.help,
            "annotation": annotation(&setting.kind),
            "range": range,
            "default": defaults.value::<Value>(&setting.name),
        })
    });
    json!({
        "name": estimator.name(),
        "summary": estimator.summary(),
        "assumes": estimator.assumes(),
        "citation": estimator.citation(),
        "domain": domain(estimator),
        "takes_missing": accepts.missing,
        "takes_weights": accepts.weights,
        "takes_covariance": accepts.covariance,
        "is_supervised": accepts.targets,
        "decodes": offers.decode,
        "has_likelihood": offers.log_likelihood,
        "settings": settings.collect::<Value>(),
    })
}

/// Every estimator, as JSON.
#[pyfunction]
pub(crate) fn describe() -> String {
    Catalogue::default().iter().map(description).collect::<Value>().to_string()
}

/// The values that `estimator` models under `settings`, which are JSON. It refuses wrong settings.
#[pyfunction]
pub(crate) fn domain_under(
    py: Python<'_>,
    estimator: &str,
    settings: &str,
) -> PyResult<&'static str> {
    detached(py, || {
        Ok(domain(&*Catalogue::default().build(estimator, &request::settings(settings)?)?))
    })
}
