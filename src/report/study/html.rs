//! `report.html`: the whole study on one page that needs no other file.

use std::collections::{BTreeMap, BTreeSet};

use latentkit_estimators::{Catalogue, Settings};
use latentkit_studies::ProblemTally;
use latentkit_studies::design::{Arm, Cell};

use super::arrangement::StudyReport;
use super::table::{RowGroup, estimate};
use crate::figure::Figure;
use crate::text::{grouped_digits, shell_words};

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

fn table(class: &str, caption: &str, header: &[impl AsRef<str>], blocks: &[RowGroup]) -> String {
    let headings: String =
        header.iter().map(|heading| format!("<th>{}</th>", escape(heading.as_ref()))).collect();
    let mut body = String::new();
    for (title, rows) in blocks {
        if !title.is_empty() {
            body += &format!("<tr><th colspan=\"{}\">{}</th></tr>\n", header.len(), escape(title));
        }
        for row in rows {
            body += &format!(
                "<tr>{}</tr>\n",
                row.iter().map(|entry| format!("<td>{}</td>", escape(entry))).collect::<String>()
            );
        }
    }
    format!(
        "<div class=\"scroll\"><table class=\"{class}\"><caption>{}</caption>\n<thead><tr>{headings}</tr></thead>\n<tbody>\n{body}</tbody></table></div>\n",
        escape(caption)
    )
}

pub(super) fn page<'f>(
    report: &StudyReport<'_>,
    figures: impl Iterator<Item = &'f Figure>,
) -> String {
    let design = report.design;
    let (version, command, source) = report.results.provenance();
    let (title, claim) = (
        escape(&design.title),
        escape(if design.claim.is_empty() { "The study states no claim." } else { &design.claim }),
    );
    let inline = |svg: String| svg[svg.find("<svg").unwrap_or(0)..].to_owned();
    let figure: String = figures.map(Figure::svg).map(inline).collect();
    let repeat = match command {
        [] => "<p>The study was run through the library.</p>".to_owned(),
        words => format!("<pre>latentkit {}</pre>", escape(&shell_words(words))),
    };
    format!(
        "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <title>{title}</title>\n<style>\n{style}</style>\n</head>\n<body>\n<h1>{title}</h1>\n\
         <p class=\"quiet\">Study {name}: {fits} fits, seed {seed}, latentkit {version}</p>\n\
         <h2>Aim</h2>\n<p>{claim}</p>\n<h2>Figure</h2>\n{figure}\n<h2>Results and verdicts</h2>\n{results}{differences}\
         <h2>Failures</h2>\n{failures}<h2>Warnings</h2>\n{warnings}<h2>Design</h2>\n{design}{papers}\
         <h2>To repeat it</h2>\n{repeat}\n<details><summary>The study file</summary><pre>{source}</pre></details>\n</body>\n</html>\n",
        style = include_str!("report.css"),
        name = escape(&design.name),
        fits = grouped_digits(design.fit_count() as usize),
        seed = design.seed,
        version = escape(version),
        results = results(report),
        differences = differences(report),
        failures = failures(report),
        warnings = warnings(report),
        design = scenarios(report),
        papers = papers(report),
        source = escape(source),
    )
}

fn results(report: &StudyReport<'_>) -> String {
    let mut html = String::new();
    for section in report.sections(usize::MAX) {
        html += &table("numbers", &section.caption, &section.header, &section.blocks);
        html.extend(section.notes.iter().map(|note| {
            format!(
                "<p class=\"quiet\">{}</p>
",
                escape(note)
            )
        }));
    }
    if report.verdicts.iter().any(|verdict| !verdict.slope.is_nan()) {
        html += "<p class=\"quiet\">The slope is that of log error on log n over the larger sizes, with a \
                 95% interval: <i>converging</i> if it lies below −0.25, <i>worsening</i> above 0.1, otherwise <i>plateau</i> above −0.1. \
                 The limit is the estimator's own fit to the whole population, or a closed form, and the expected verdict is the study file's; neither feeds the verdict. A simulation is evidence, not proof.</p>\n";
    }
    html
}

fn differences(report: &StudyReport<'_>) -> String {
    let all = report.results.differences();
    let mut lines = all.iter().peekable();
    let mut blocks: Vec<RowGroup> = Vec::new();
    for cell in &report.design.cells {
        let largest = cell.sizes.last().copied().unwrap_or(0);
        let own = std::iter::from_fn(|| {
            lines.next_if(|line| {
                line.key.scenario == cell.scenario
                    && cell.estimators.iter().any(|arm| cell.swept_values(arm) == line.key.swept)
            })
        });
        let rows = own.filter(|line| line.n == largest).map(|line| {
            vec![
                format!("{} − {}", report.names_of(line.key).1, line.baseline.label()),
                line.key.metric.to_owned(),
                estimate(line.mean, line.mcse),
                line.pairs.to_string(),
            ]
        });
        blocks.push((format!("{}, n = {}", cell.label(), grouped_digits(largest)), rows.collect()));
    }
    blocks.retain(|(_, rows)| !rows.is_empty());
    if blocks.is_empty() {
        return String::new();
    }
    let table =
        table("numbers", "", &["", "metric", "mean (standard error)", "data sets"], &blocks);
    format!(
        "<details><summary>Paired differences between estimators, at the largest size</summary>\n{table}</details>\n"
    )
}

fn failures(report: &StudyReport<'_>) -> String {
    let row = |trouble: ProblemTally| {
        let fits = format!("{} {}", trouble.count, trouble.extent());
        vec![trouble.cell, trouble.estimator, trouble.status, fits, trouble.reason]
    };
    match report.results.status_tallies().into_iter().map(row).collect::<Vec<_>>() {
        rows if rows.is_empty() => "<p>None: every fit was exact or converged.</p>\n".to_owned(),
        rows => {
            "<p>No fit was dropped and no data set redrawn. Unconverged fits are in the means; failed and skipped ones have no value.</p>\n".to_owned()
                + &table("", "", &["scenario", "estimator", "status", "fits", "first reason"], &[(String::new(), rows)])
        }
    }
}

fn warnings(report: &StudyReport<'_>) -> String {
    match report
        .of_design_and_fits()
        .iter()
        .map(|line| format!("<li>{}</li>\n", escape(line)))
        .collect::<String>()
    {
        items if items.is_empty() => "<p>None.</p>\n".to_owned(),
        items => format!("<ul>\n{items}</ul>\n"),
    }
}

/// What to cite for the built-in estimators.
fn papers(report: &StudyReport<'_>) -> String {
    let catalogue = Catalogue::default();
    let arms = report.design.cells.iter().flat_map(|cell| &cell.estimators);
    let mut users: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for arm in arms.filter(|arm| arm.command.is_empty() && arm.fingerprint.is_empty()) {
        if let Some(estimator) = catalogue.iter().find(|known| known.name() == arm.name) {
            users.entry(estimator.citation()).or_default().insert(&arm.name);
        }
    }
    let item = |(paper, names): (&str, BTreeSet<&str>)| {
        format!("<li>{}: {}</li>\n", escape(&Vec::from_iter(names).join(", ")), escape(paper))
    };
    match users.into_iter().map(item).collect::<String>() {
        items if items.is_empty() => items,
        items => format!("<h2>To cite</h2>\n<ul>\n{items}</ul>\n"),
    }
}

/// The `settings`, apart from the `unused`.
fn listed(settings: &Settings, unused: &[String]) -> String {
    settings
        .names()
        .filter(|name| !unused.iter().any(|unused| unused == name))
        .map(|name| format!("{name} = {}", settings.get(name).unwrap_or_default()))
        .collect::<Vec<_>>()
        .join(", ")
}

fn scenarios(report: &StudyReport<'_>) -> String {
    let cells = &report.design.cells;
    let scenario = |cell: &Cell| {
        let sizes: Vec<String> = cell.sizes.iter().map(|&n| grouped_digits(n)).collect();
        vec![
            cell.label(),
            cell.per_n.iter().fold(
                format!(
                    "{}: {}",
                    if cell.command.is_empty() {
                        cell.model.clone()
                    } else {
                        shell_words(&cell.command)
                    },
                    listed(&cell.parameters, &cell.inactive_parameters)
                ),
                |text, (name, share)| format!("{text}, {name} = {share} n"),
            ),
            sizes.join("; "),
            cell.replicate_count().to_string(),
        ]
    };
    let described = |arm: &Arm| {
        let method =
            if arm.command.is_empty() { arm.name.clone() } else { shell_words(&arm.command) };
        [arm.label(), method, listed(&arm.settings, &[])]
    };
    let mut estimators: Vec<([String; 3], Vec<&str>)> = Vec::new();
    for (cell, arm) in
        cells.iter().flat_map(|cell| cell.estimators.iter().map(move |arm| (cell, described(arm))))
    {
        match estimators.iter_mut().find(|(known, _)| *known == arm) {
            Some((_, used)) if used.last() == Some(&cell.scenario.as_str()) => {}
            Some((_, used)) => used.push(&cell.scenario),
            None => estimators.push((arm, vec![&cell.scenario])),
        }
    }
    let estimators =
        estimators.into_iter().map(|(arm, used)| [&arm[..], &[used.join(", ")]].concat()).collect();
    table(
        "",
        "Scenarios",
        &["scenario", "data model", "sizes", "replicates"],
        &[(String::new(), cells.iter().map(scenario).collect())],
    ) + &table(
        "",
        "Estimators",
        &["id", "method", "settings", "in scenarios"],
        &[(String::new(), estimators)],
    )
}
