//! `summary.csv`, `verdicts.csv`, `differences.csv` and `wide.csv`.

use std::collections::HashSet;

use latentkit_estimators::Result;
use latentkit_studies::files::{escape_formula, number_text, write_records};
use latentkit_studies::{Key, Performance};

use super::arrangement::StudyReport;
use crate::output::OutputFolder;

pub(super) fn write(report: &StudyReport<'_>, folder: &OutputFolder) -> Result<()> {
    let design = report.design;
    let file =
        |name: &str,
         has_n: bool,
         own: &str,
         lines: &mut dyn Iterator<Item = (Key<'_>, Option<usize>, Vec<String>)>| {
            let keys = ["study", "scenario"]
                .into_iter()
                .chain(has_n.then_some("n"))
                .chain(design.swept.iter().map(String::as_str));
            let header =
                keys.chain(["estimator"]).chain(own.split(',')).map(str::to_owned).collect();
            let records = lines.map(|(key, n, own)| {
                let keys = [design.name.clone(), key.scenario.to_owned()]
                    .into_iter()
                    .chain(n.map(|n| n.to_string()))
                    .chain(key.swept.iter().cloned());
                keys.chain([key.estimator.to_owned()]).chain(own).collect()
            });
            folder.write_with(name, |out| write_records(out, [header].into_iter().chain(records)))
        };

    let mut summary = report.summary.iter().map(|line| {
        let statistics = [line.mean, line.mcse, line.median, line.q05, line.q95].map(number_text);
        let counts = [line.ok, line.unconverged, line.failed].map(|count| count.to_string());
        (line.key, Some(line.n), [&[line.key.metric.to_owned()][..], &statistics, &counts].concat())
    });
    file(
        "summary.csv",
        true,
        "metric,mean,mcse,median,q05,q95,ok,unconverged,failed",
        &mut summary,
    )?;

    let mut verdicts = report.verdicts.iter().map(|line| {
        let slopes = [line.slope, line.slope_low, line.slope_high].map(number_text);
        let (expected, limit) =
            (line.expected.map(|expected| expected.to_string()), line.limit.map(number_text));
        let words = [
            line.conclusion.to_string(),
            expected.unwrap_or_default(),
            limit.unwrap_or_default(),
            line.caveat_text(),
        ];
        (line.key, None, [&[line.key.metric.to_owned()][..], &slopes, &words].concat())
    });
    file(
        "verdicts.csv",
        false,
        "metric,slope,slope_low,slope_high,verdict,expected,limit,caveat",
        &mut verdicts,
    )?;

    let mut differences = report.results.differences().into_iter().map(|line| {
        (
            line.key,
            Some(line.n),
            vec![
                line.key.metric.to_owned(),
                line.baseline.label(),
                number_text(line.mean),
                number_text(line.mcse),
                line.pairs.to_string(),
            ],
        )
    });
    file("differences.csv", true, "metric,baseline,difference,mcse,pairs", &mut differences)?;

    if !report.performance.is_empty() {
        let own = |line: &Performance<'_>| {
            vec![
                escape_formula(line.estimand).into_owned(),
                line.key.metric.to_owned(),
                number_text(line.value),
                number_text(line.mcse),
            ]
        };
        file(
            "performance.csv",
            true,
            "estimand,measure,value,mcse",
            &mut report.performance.iter().map(|line| (line.key, Some(line.n), own(line))),
        )?;
    }
    folder.write_with("wide.csv", |out| write_records(out, wide(report)))
}

/// A row for each value on the figure's axis, and a mean and an mcse column for each curve.
///
/// pgfplots reads fields as TeX, so names have only letters, digits, dots and hyphens, and a gap is `nan`.
fn wide(report: &StudyReport<'_>) -> Vec<Vec<String>> {
    let positions = report.axis_values();
    let is_numeric = positions.iter().all(|at| at.parse::<f64>().is_ok());
    let first = |at: &&str| vec![if is_numeric { (*at).to_owned() } else { plain_name(at) }];
    let mut records: Vec<Vec<String>> =
        [vec![plain_name(report.axis)]].into_iter().chain(positions.iter().map(first)).collect();
    let mut taken = HashSet::new();
    for group in &report.groups {
        for (metric, estimator) in report
            .design
            .metrics
            .iter()
            .flat_map(|metric| report.curves_in(group, metric).map(move |id| (metric, id)))
        {
            let stem =
                [group.title.as_str(), &estimator.name, &metric.name].map(plain_name).join(".");
            let candidates =
                [stem.clone()].into_iter().chain((2..).map(|copy| format!("{stem}-{copy}")));
            let name =
                candidates.into_iter().find(|name| taken.insert(name.clone())).unwrap_or_default();
            let name = name.trim_start_matches('.');
            records[0].extend([format!("{name}.mean"), format!("{name}.mcse")]);
            for (record, at) in records[1..].iter_mut().zip(&positions) {
                let line = group
                    .places
                    .iter()
                    .find(|spot| spot.at == *at)
                    .and_then(|spot| report.summary_at(spot, estimator, metric));
                let values = line.map_or([f64::NAN; 2], |line| [line.mean, line.mcse]);
                record.extend(values.map(|value| {
                    if value.is_nan() { "nan".to_owned() } else { number_text(value) }
                }));
            }
        }
    }
    records
}

/// `name` in letters, digits, dots and hyphens. A minus sign becomes `m`, and σ becomes `u03c3`.
fn plain_name(name: &str) -> String {
    let mut spelled = String::new();
    for c in name.chars() {
        match c {
            '-' if !spelled.ends_with(|last: char| last.is_ascii_alphanumeric()) => {
                spelled.push('m')
            }
            _ if c.is_alphanumeric() && !c.is_ascii() => {
                spelled += &format!("u{:04x}", u32::from(c))
            }
            _ => spelled.push(c),
        }
    }
    let words = spelled.split(|c: char| !c.is_ascii_alphanumeric() && c != '.');
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-")
}
