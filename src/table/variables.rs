//! Picks the variables from the columns that were read, and says what was set aside.

use std::collections::HashSet;

use latentkit_estimators::words::{counted, listed, quoted};

use super::answers::{Answers, Vocabulary, Worded, require_levels};
use super::cell::Decimal;
use super::coding::Coding;
use super::columns::{Plan, Purpose};
use super::options::Options;
use super::refusal::{Result, refuse};
use super::sheet::{Category, Ids, Sheet};
use super::tally::{Column, Kind, Tally};

/// In fewer rows than this, a variable may run 1, 2, 3 by chance.
const LEAST_COUNTED: usize = 10;

/// The names of the columns that are not variables, by cause.
#[derive(Default)]
struct Aside<'a> {
    text: Vec<&'a str>,
    empty: Vec<&'a str>,
    numbering: Vec<&'a str>,
}

/// What reading the rows showed, with an entry for each column of the file.
pub struct Findings<'a> {
    pub tallies: &'a [Tally],
    /// Empty unless levels were declared.
    pub answers: &'a [Answers],
    pub vocabulary: &'a Vocabulary,
    pub decimal: Option<Decimal>,
}

pub fn pick(
    mut sheet: Sheet,
    plan: &Plan,
    findings: &Findings<'_>,
    options: &Options,
) -> Result<Sheet> {
    let Findings { tallies, decimal, .. } = *findings;
    if sheet.rows == 0 {
        return refuse("the file has no rows of data");
    }
    let read: Vec<usize> = (0..plan.roles.len()).filter(|&j| plan.roles[j].is_read()).collect();
    let (mut kept, mut answers, mut aside) = (Vec::new(), 0, Aside::default());
    let mut numbering = None;
    let mut worded = Vec::new();
    for (at, &j) in read.iter().enumerate() {
        if matches!(plan.roles[j], Purpose::Key(_)) {
            kept.push(at);
            continue;
        }
        if let Some(column) = findings.answers.get(j)
            && let Some(codes) =
                column.cells(&plan.label(j), tallies[j].has_only_answers(sheet.rows))?
        {
            sheet.storage.dense_mut()[at..]
                .iter_mut()
                .step_by(read.len())
                .zip(codes)
                .for_each(|(y, code)| *y = code);
            sheet.codings.insert(at, Coding::from_words(findings.vocabulary.labels.clone()));
            kept.push(at);
            continue;
        }
        let is_chosen = plan.roles[j] == Purpose::Chosen;
        let kind = tallies[j].kind(&Column {
            label: &|| plan.label(j),
            is_chosen,
            may_be_classes: options.encode_classes,
            rows: sheet.rows,
            is_binary: &|| sheet.column(at).all(|y| y == 0.0 || y == 1.0 || y.is_nan()),
            decimal,
        })?;
        let name = plan.names[j].as_str();
        let may_count = !is_chosen && options.id.as_deref() != Some("none") && read.len() > 1;
        if matches!(kind, Kind::Text | Kind::Category(_))
            && let Some(words) = tallies[j].few_words()
        {
            worded.push(Worded { name, words, stem: plan.stem(j) });
        }
        match kind {
            Kind::Empty if options.transpose || (options.is_triangle && plan.named[j]) => {
                kept.push(at)
            }
            Kind::Empty if plan.named[j] => aside.empty.push(name),
            Kind::Empty => {}
            Kind::Text => aside.text.push(name),
            Kind::Category(levels) => {
                let code = |y: f64| (!y.is_nan()).then(|| tallies[j].level(y) as u8);
                let codes = sheet.column(at).map(code).collect();
                sheet.categories.push(Category { name: name.to_owned(), levels, codes });
                aside.text.push(name);
            }
            Kind::Numbers if may_count && counts_rows(&sheet, at) && !plan.is_in_series(j) => {
                numbering.get_or_insert((j, sheet.values()[at] as usize));
                aside.numbering.push(name);
            }
            Kind::Pair(values) => {
                let cells = sheet.storage.dense_mut()[at..].iter_mut().step_by(read.len());
                cells.filter(|y| !y.is_nan()).for_each(|y| *y = values[tallies[j].level(*y)]);
                answers += 1;
                kept.push(at);
            }
            Kind::Numbers | Kind::Answers => {
                if decimal == Some(Decimal::Comma) && are_lists(sheet.column(at)) {
                    sheet.cautions.push(format!("{} is read with decimal commas, but looks like lists of choices such as 1,3; if so, `--drop` it", plan.label(j)));
                }
                answers += usize::from(kind == Kind::Answers);
                kept.push(at);
            }
        }
    }
    if options.fitted_as.is_some() {
        let stems: HashSet<&str> = kept.iter().filter_map(|&at| plan.stem(read[at])).collect();
        require_levels(&worded, &stems)?;
    }
    if let Some(order) = &plan.order {
        let in_order = order.iter().filter_map(|j| read.binary_search(j).ok());
        kept = in_order.filter(|at| kept.binary_search(at).is_ok()).collect();
    }
    sheet.keep_columns(&kept);
    if options.encode_classes
        && !sheet.categories.is_empty()
        && (kept.is_empty() || plan.order.is_some())
    {
        aside.text.retain(|name| sheet.categories.iter().all(|category| category.name != *name));
        sheet.append_categories();
    }

    sheet.remarks.extend(plan.remarks.iter().cloned());
    if answers > 0 {
        sheet.remarks.push(format!("yes and no read as 1 and 0 in {}", counted(answers, "column")));
    }
    describe_ids(&mut sheet, plan, numbering, options);
    describe_aside(&mut sheet, plan, aside);
    caution_of_totals(&mut sheet);
    Ok(sheet)
}

/// Whether every fraction in `cells` is a small number after a smaller one, and they are not all halves.
fn are_lists(cells: impl Iterator<Item = f64>) -> bool {
    let second = |y: f64| {
        y.to_string()
            .split_once('.')?
            .1
            .parse::<f64>()
            .ok()
            .filter(|&next| y > 1.0 && (next > y || next == 1.0) && next < 20.0)
    };
    let seconds: Option<Vec<f64>> =
        cells.filter(|y| y.fract() > 0.0).take(1000).map(second).collect();
    seconds
        .is_some_and(|seconds| seconds.len() >= 8 && seconds.iter().any(|&next| next != seconds[0]))
}

fn counts_rows(sheet: &Sheet, j: usize) -> bool {
    let first = sheet.values()[j];
    sheet.rows >= LEAST_COUNTED
        && (first == 0.0 || first == 1.0)
        && sheet.column(j).zip(0_u32..).all(|(y, i)| y == first + f64::from(i))
}

/// `numbering` is the first column found to count the rows, with its first number.
fn describe_ids(
    sheet: &mut Sheet,
    plan: &Plan,
    numbering: Option<(usize, usize)>,
    options: &Options,
) {
    let keep = "so it is not a variable; `--id none` makes it one";
    if let Some(j) = plan.roles.iter().position(|&role| role == Purpose::Id) {
        sheet.id_name = plan.named[j].then(|| plan.names[j].clone());
        sheet.remarks.push(format!("ids from {}", plan.label(j)));
        if options.id.is_none() && !plan.named[j] && sheet.ids.as_ref().is_some_and(Ids::only_count)
        {
            let label = plan.label(j);
            sheet.cautions.push(format!("{label} has no name and counts the rows, {keep}"));
        }
    }
    if let Some((j, first)) = numbering {
        sheet.cautions.push(format!("{} counts the rows, {keep}", plan.label(j)));
        sheet.ids.get_or_insert_with(|| (first..first + sheet.rows).collect());
    }
}

fn describe_aside(sheet: &mut Sheet, plan: &Plan, aside: Aside<'_>) {
    let with = |role: Purpose| -> Vec<&str> {
        let names = plan.names.iter().zip(&plan.roles);
        names.filter(|(_, its)| **its == role).map(|(name, _)| name.as_str()).collect()
    };
    let groups = [
        ("set aside as text", aside.text),
        ("set aside as ids", with(Purpose::OtherId)),
        ("set aside as row numbers", aside.numbering),
        ("set aside as empty", aside.empty),
        ("not used", with(Purpose::Unused)),
    ];
    let groups = groups.into_iter().filter(|(_, names)| !names.is_empty());
    sheet.remarks.extend(groups.map(|(why, names)| format!("{why}: {}", listed(&names))));
}

/// An unlabelled row of sums may be data after all, so it is kept.
fn caution_of_totals(sheet: &mut Sheet) {
    let last = sheet.rows - 1;
    let is_sum = |j: usize| {
        let above = || sheet.column(j).take(last).filter(|y| !y.is_nan());
        let sum: f64 = above().sum();
        (sheet.row(last)[j] - sum).abs() <= 1e-6 * sum.abs() && above().all(|y| y != sum)
    };
    if sheet.rows > 5
        && sheet.columns() > 1
        && sheet.codings.is_empty()
        && (0..sheet.columns()).all(is_sum)
    {
        let place =
            sheet.line(last).map_or("the last row".to_owned(), |line| format!("line {line}"));
        sheet.cautions.push(format!(
            "{place} is the sum of the rows above it; if it holds totals, remove it"
        ));
    }
}

pub fn require_enough(sheet: &Sheet, options: &Options) -> Result<()> {
    let found = sheet.columns();
    if found == 0 {
        return refuse(format!(
            "no column of numbers was found ({}); give the order of answers in words with `--levels`, or if the file was misread, give `--separator`, `--skip` or `{}`",
            sheet.summary(),
            options.columns_flag()
        ));
    }
    match &options.expected {
        Some(expected) if expected.names.len() != found => refuse(format!(
            "it has {} ({}) where {} are needed, starting with {}; pick them with `--columns`",
            counted(found, "column"),
            listed(&sheet.names),
            expected.names.len(),
            quoted(expected.names.first().map_or("", String::as_str))
        )),
        _ => Ok(()),
    }
}
