//! Fills the template `report.html`, which shows the whole study on one self-contained page.
//!
//! The template escapes every value except the figures, whose text the SVG renderer has escaped.

use std::collections::{BTreeMap, BTreeSet};

use latentkit_estimators::{Catalogue, Error, ErrorKind, Result, Settings};
use latentkit_studies::design::Cell;
use latentkit_studies::figure_options::Measure;
use latentkit_studies::{Difference, Provenance};
use minijinja::{Environment, Value, context};

use super::arrangement::StudyReport;
use super::table::{RowGroup, TextTable, format_estimate};
use crate::figure::Figure;
use crate::text::{grouped_digits, shell_words};

/// Renders the page, with the `figures` inline.
pub(super) fn page(report: &StudyReport<'_>, figures: &[(&str, Figure)]) -> Result<String> {
    let design = report.design;
    let version = report.results.program_version();
    let command = report.results.command();
    let study_file = report.results.study_file();
    let provenance = report.results.provenance();
    let values = context! {
        title => design.title.as_str(),
        name => design.name.as_str(),
        claim => design.claim.as_str(),
        fits => grouped_digits(design.fit_count() as usize),
        seed => design.seed,
        version => version,
        figures => Value::from_iter(figures.iter().map(|(_, figure)| svg_element(figure))),
        results => Value::from_iter(report.tables(usize::MAX, &Measure::ALL)),
        has_slopes => report.verdicts.iter().any(|verdict| !verdict.slope.is_nan()),
        differences => differences_table(report),
        failures => failures_table(report),
        warnings => Value::from_iter(report.design_warnings()),
        fit_warnings => report.fit_warnings_table(),
        scenarios => scenarios_table(report),
        estimators => estimators_table(report),
        citations => Value::from_iter(citations(report)),
        command => shell_words(command),
        study_file => study_file,
        source_files => report.results.source_files().join(", "),
        has_commands => design.has_commands(),
        links_other_code => design.links_other_code(),
        code => provenance.map(|provenance| provenance.code.join("\n\n")),
        packages => provenance.map(packages_table),
    };
    // minijinja escapes HTML in a template whose name ends in `.html`.
    let page =
        Environment::new().render_named_str("report.html", include_str!("report.html"), values);
    page.map_err(|cause| {
        Error::new(ErrorKind::System, format!("cannot render report.html: {cause}"))
    })
}

/// Renders `figure` as SVG without the XML declaration, which is not allowed inside HTML.
fn svg_element(figure: &Figure) -> String {
    let document = figure.svg();
    document[document.find("<svg").unwrap_or(0)..].to_owned()
}

impl From<TextTable> for Value {
    /// Converts a table to the value that the template's `render_table` takes.
    fn from(table: TextTable) -> Self {
        let group_value = |RowGroup { title, rows }| {
            context! { title => title, rows => Value::from_iter(rows.into_iter().map(Value::from_iter)) }
        };
        context! {
            caption => table.caption,
            columns => table.header.len(),
            header => Value::from_iter(table.header),
            groups => Value::from_iter(table.groups.into_iter().map(group_value)),
            notes => Value::from_iter(table.notes),
        }
    }
}

/// Tabulates the paired differences between estimators at each scenario's largest sample size.
fn differences_table(report: &StudyReport<'_>) -> Option<TextTable> {
    // The differences come in the order of the cells.
    let mut differences = report.results.differences().into_iter().peekable();
    let mut groups = Vec::new();
    for cell in &report.design.cells {
        let largest_size = cell.sizes.last().copied().unwrap_or(0);
        let is_in_cell = |difference: &Difference<'_>| {
            difference.key.scenario == cell.scenario
                && cell.estimators.iter().any(|arm| cell.swept_values(arm) == difference.key.swept)
        };
        let mut rows = Vec::new();
        while let Some(difference) = differences.next_if(is_in_cell) {
            if difference.n == largest_size {
                let estimator = report.labels(difference.key).estimator;
                rows.push(vec![
                    format!("{estimator} − {}", difference.baseline.label()),
                    difference.key.metric.to_owned(),
                    format_estimate(difference.mean, difference.mcse),
                    difference.pairs.to_string(),
                ]);
            }
        }
        if !rows.is_empty() {
            let title = format!("{}, n = {}", cell.label(), grouped_digits(largest_size));
            groups.push(RowGroup { title, rows });
        }
    }
    let header = ["", "metric", "mean (standard error)", "data sets"];
    (!groups.is_empty()).then(|| TextTable::new("", &header, groups))
}

/// Tabulates the fits that failed, were skipped or did not converge, if there are any.
fn failures_table(report: &StudyReport<'_>) -> Option<TextTable> {
    let mut rows = Vec::new();
    for failure in report.results.status_tallies() {
        let fits = format!("{} {}", failure.count, failure.extent());
        let scenario = failure.cells.join("; ");
        rows.push(vec![scenario, failure.estimator, failure.status, fits, failure.reason]);
    }
    let header = ["scenario", "estimator", "status", "fits", "first reason"];
    (!rows.is_empty()).then(|| TextTable::ungrouped("", &header, rows))
}

/// Tabulates each scenario's data model, sample sizes and number of replicates.
fn scenarios_table(report: &StudyReport<'_>) -> TextTable {
    let row = |cell: &Cell| {
        let mut model = name_or_command(&cell.model, &cell.command);
        model += &format!(": {}", list_settings(&cell.parameters, &cell.inactive_parameters));
        for (name, growth) in &cell.per_n {
            model += &format!(", {name} = {growth}");
        }
        let sizes: Vec<String> = cell.sizes.iter().map(|&n| grouped_digits(n)).collect();
        vec![cell.label(), model, sizes.join("; "), cell.replicate_count().to_string()]
    };
    let rows = report.design.cells.iter().map(row).collect();
    let header = ["scenario", "data model", "sizes", "replicates"];
    TextTable::ungrouped("Scenarios", &header, rows)
}

/// Tabulates each distinct estimator with its settings and the scenarios that use it.
fn estimators_table(report: &StudyReport<'_>) -> TextTable {
    let mut estimators: Vec<(Vec<String>, Vec<&str>)> = Vec::new();
    for cell in &report.design.cells {
        for arm in &cell.estimators {
            let method = name_or_command(&arm.name, &arm.command);
            let description = vec![arm.label(), method, list_settings(&arm.settings, &[])];
            match estimators.iter_mut().find(|(known, _)| *known == description) {
                Some((_, scenarios)) => scenarios.push(&cell.scenario),
                None => estimators.push((description, vec![&cell.scenario])),
            }
        }
    }
    let mut rows = Vec::new();
    for (mut row, mut scenarios) in estimators {
        scenarios.dedup();
        row.push(scenarios.join(", "));
        rows.push(row);
    }
    let header = ["id", "method", "settings", "in scenarios"];
    TextTable::ungrouped("Estimators", &header, rows)
}

/// Tabulates the versions of Python and of the packages that a study's code uses.
fn packages_table(provenance: &Provenance) -> TextTable {
    let rows =
        provenance.packages.iter().map(|(name, version)| vec![name.clone(), version.clone()]);
    TextTable::ungrouped("", &["package", "version"], rows.collect())
}

/// Lists the papers to cite, each after the names of the built-in estimators that come from it.
fn citations(report: &StudyReport<'_>) -> Vec<String> {
    let catalogue = Catalogue::default();
    let arms = report.design.cells.iter().flat_map(|cell| &cell.estimators);
    let mut names_by_paper: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for arm in arms.filter(|arm| arm.command.is_empty() && arm.fingerprint.is_empty()) {
        if let Some(estimator) = catalogue.iter().find(|known| known.name() == arm.name) {
            names_by_paper.entry(estimator.citation()).or_default().insert(&arm.name);
        }
    }
    let papers = names_by_paper.into_iter();
    papers.map(|(paper, names)| format!("{}: {paper}", Vec::from_iter(names).join(", "))).collect()
}

/// Returns the `command` line of an external estimator or data model, or its `name` if `command` is
/// empty.
fn name_or_command(name: &str, command: &[String]) -> String {
    if command.is_empty() { name.to_owned() } else { shell_words(command) }
}

/// Formats the settings as `name = value, …`, leaving out the `unused` ones.
fn list_settings(settings: &Settings, unused: &[String]) -> String {
    let used = settings.names().filter(|name| !unused.iter().any(|unused| unused == name));
    let entries = used.map(|name| format!("{name} = {}", settings.get(name).unwrap_or_default()));
    entries.collect::<Vec<_>>().join(", ")
}
