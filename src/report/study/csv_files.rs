//! The files `summary.csv`, `verdicts.csv`, `differences.csv`, `performance.csv`, `families.csv` and `wide.csv`.
//!
//! The horizontal variable is the one along the x axis of the study's figure, and a curve is an
//! estimator in one of its panels. `mcse` is the Monte Carlo standard error.

use std::collections::HashSet;

use latentkit_studies::design::Design;
use latentkit_studies::files::{CsvFile, escape_formula, number_text};
use latentkit_studies::{Key, Performance};

use super::arrangement::StudyReport;
use super::records::header;
use crate::tex::{number_field, safe_name, unique_name};

/// The CSV files of the `report`. `performance.csv` and `families.csv` are left out if they would be empty.
pub(super) fn files<'a>(report: &'a StudyReport<'_>) -> Vec<CsvFile<'a>> {
    let mut files = Vec::new();
    let design = report.design;

    let summaries = report.summary.iter().map(|summary| {
        let mut record = key_fields(design, summary.key, Some(summary.n));
        record.push(summary.key.metric.to_owned());
        record.extend(
            [summary.mean, summary.mcse, summary.median, summary.q05, summary.q95].map(number_text),
        );
        record.extend(
            [summary.ok, summary.unconverged, summary.failed].map(|count| count.to_string()),
        );
        record.push(number_text(summary.predicted));
        record
    });
    let columns = header(
        design,
        Some("n"),
        "metric,mean,mcse,median,q05,q95,ok,unconverged,failed,predicted",
    );
    files.push(CsvFile::new("summary.csv", columns, summaries));

    let verdicts = report.verdicts.iter().map(|verdict| {
        let mut record = key_fields(design, verdict.key, None);
        record.push(verdict.key.metric.to_owned());
        record.extend([verdict.slope, verdict.slope_low, verdict.slope_high].map(number_text));
        record.push(verdict.conclusion.to_string());
        record.push(verdict.expected.map(|expected| expected.to_string()).unwrap_or_default());
        record.push(verdict.limit.map(number_text).unwrap_or_default());
        record.push(verdict.caveat_text());
        record
    });
    let columns =
        header(design, None, "metric,slope,slope_low,slope_high,verdict,expected,limit,caveat");
    files.push(CsvFile::new("verdicts.csv", columns, verdicts));

    let differences = report.results.differences().into_iter().map(|difference| {
        let mut record = key_fields(design, difference.key, Some(difference.n));
        record.extend([difference.key.metric.to_owned(), difference.baseline.label()]);
        record.extend([difference.mean, difference.mcse].map(number_text));
        record.push(difference.pairs.to_string());
        record
    });
    let columns = header(design, Some("n"), "metric,baseline,difference,mcse,pairs");
    files.push(CsvFile::new("differences.csv", columns, differences));

    if !report.performance.is_empty() {
        let lines = report.performance.iter().map(|line| performance_fields(design, line));
        let columns = header(design, Some("n"), "estimand,measure,value,mcse,fits");
        files.push(CsvFile::new("performance.csv", columns, lines));
    }
    if !report.families.is_empty() {
        let lines = report.families.iter().map(|family| {
            let mut record = performance_fields(design, &family.mean);
            record.extend([family.min, family.max].map(number_text));
            record.push(family.estimands.to_string());
            record
        });
        let columns = header(design, Some("n"), "family,measure,value,mcse,fits,min,max,estimands");
        files.push(CsvFile::new("families.csv", columns, lines));
    }
    files.push(wide_file(report));
    files
}

/// Returns the fields of a line of `performance.csv`.
fn performance_fields(design: &Design, line: &Performance<'_>) -> Vec<String> {
    let mut record = key_fields(design, line.key, Some(line.n));
    record.extend([escape_formula(line.estimand).into_owned(), line.key.metric.to_owned()]);
    record.extend([line.value, line.mcse].map(number_text));
    record.push(line.replicates.to_string());
    record
}

/// Returns the fields that identify a record: the study, the scenario, the sample size `n` if it is
/// given, the values of the swept parameters, and the estimator.
fn key_fields(design: &Design, key: Key<'_>, n: Option<usize>) -> Vec<String> {
    let mut fields = vec![design.name.clone(), key.scenario.to_owned()];
    fields.extend(n.map(|n| n.to_string()));
    fields.extend_from_slice(key.swept);
    fields.push(key.estimator.to_owned());
    fields
}

/// Builds `wide.csv`: a row for each value of the horizontal variable, and a mean and an mcse column for each curve.
///
/// It is meant for pgfplots, which reads fields as TeX and needs `nan` for a missing value.
fn wide_file(report: &StudyReport<'_>) -> CsvFile<'static> {
    let x_values = report.x_values();
    let is_numeric = x_values.iter().all(|value| value.parse::<f64>().is_ok());
    let first_field = |value: &str| if is_numeric { value.to_owned() } else { safe_name(value) };
    let mut header = vec![safe_name(report.x_variable)];
    let mut records: Vec<Vec<String>> =
        x_values.iter().map(|value| vec![first_field(value)]).collect();
    let mut used_names = HashSet::new();
    for facet in &report.facets {
        for metric in &report.design.metrics {
            for curve in report.curves_in(facet, metric) {
                let name = unique_name(&[&facet.title, &curve.name, &metric.name], &mut used_names);
                header.extend([format!("{name}.mean"), format!("{name}.mcse")]);
                for (record, x_value) in records.iter_mut().zip(&x_values) {
                    let condition =
                        facet.conditions.iter().find(|condition| condition.x_value == *x_value);
                    let summary =
                        condition.and_then(|condition| report.summary_at(condition, curve, metric));
                    record.extend(
                        summary
                            .map_or([f64::NAN; 2], |summary| [summary.mean, summary.mcse])
                            .map(number_field),
                    );
                }
            }
        }
    }
    CsvFile::new("wide.csv", header, records.into_iter())
}
