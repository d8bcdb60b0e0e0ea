//! Reports what theory says of a study, as a table and as `theory.csv`.

use std::collections::BTreeMap;
use std::path::Path;

use latentkit_estimators::Result;
use latentkit_estimators::words::{listed, significant};
use latentkit_studies::figure_options::FigureOptions;

use latentkit_studies::files::{CsvFile, number_text};
use latentkit_studies::{Plan, Theory};

use super::arrangement::legend_label;
use super::records::header;
use super::table::{RowGroup, TextTable, format_estimate};
use crate::output::OutputFolder;
use crate::text::grouped_digits;

const THEORY_FILE: &str = "theory.csv";

/// The report of a [`Plan`].
pub struct PlanReport<'a> {
    plan: &'a Plan,
}

impl<'a> PlanReport<'a> {
    /// Makes the report on `plan`.
    pub fn new(plan: &'a Plan) -> Self {
        Self { plan }
    }

    /// Creates `folder`, and fails unless it is empty or holds an earlier plan. Call it before the work, to fail early.
    pub fn claim_folder(folder: impl AsRef<Path>) -> Result<()> {
        let path = folder.as_ref();
        let is_plan = path.join(THEORY_FILE).exists() && !path.join("summary.csv").exists();
        if is_plan { Ok(()) } else { OutputFolder::claim(path).map(drop) }
    }

    /// Writes `theory.csv` to a new or empty `folder`, or to that of an earlier plan.
    pub fn write(&self, folder: impl AsRef<Path>) -> Result<()> {
        Self::claim_folder(&folder)?;
        OutputFolder::open(folder.as_ref())?
            .write_with(THEORY_FILE, |out| self.csv_file().write(out))
    }

    /// Formats the study's title and the table for a terminal.
    pub fn text(&self) -> String {
        format!(
            "{}\n{}",
            self.plan.design().title,
            self.table(&self.plan.design().figure).to_text()
        )
    }

    pub(super) fn csv_file(&self) -> CsvFile<'static> {
        let design = self.plan.design();
        let records = self.plan.rows().into_iter().map(|row| {
            let mut record = vec![design.name.clone(), row.scenario.to_owned()];
            record.extend_from_slice(row.swept);
            record.push(row.estimator.to_owned());
            let numbers = [row.limit, row.limit_se, row.variance, row.bound, row.efficiency];
            record.extend(numbers.map(|number| number.map(number_text).unwrap_or_default()));
            record.push(row.rows_needed.map(|rows| rows.to_string()).unwrap_or_default());
            record
        });
        let columns = header(design, None, "limit,limit_se,variance,bound,efficiency,rows_needed");
        CsvFile::new(THEORY_FILE, columns, Vec::from_iter(records).into_iter())
    }

    /// Whether theory has a value for any estimator.
    pub(super) fn has_values(&self) -> bool {
        self.plan.rows().iter().any(|row| row.limit.is_some() || row.variance.is_some())
    }

    /// Tabulates each estimator by scenario, with a note for each reason that a value is blank.
    /// The estimators have the names that the `options` give them.
    pub(super) fn table(&self, options: &FigureOptions) -> TextTable {
        let rows = self.plan.rows();
        let mut remaining = rows.iter();
        let mut groups = Vec::new();
        // For each reason, the estimators that it concerns.
        let mut reasons: BTreeMap<&str, Vec<String>> = BTreeMap::new();
        for cell in &self.plan.design().cells {
            let mut group = RowGroup { title: cell.label(), rows: Vec::new() };
            for (arm, row) in cell.estimators.iter().zip(&mut remaining) {
                let name = legend_label(options, &arm.id, arm.point.iter());
                for reason in &row.reasons {
                    let names = reasons.entry(reason).or_default();
                    names.extend((!names.contains(&name)).then(|| name.clone()));
                }
                group.rows.push([vec![name], entries(row).to_vec()].concat());
            }
            groups.push(group);
        }
        let mut metrics: Vec<&str> =
            rows.iter().map(|row| row.metric).filter(|metric| !metric.is_empty()).collect();
        metrics.sort_unstable();
        metrics.dedup();
        let error = if metrics.is_empty() {
            "error".to_owned()
        } else {
            metrics.join(" or ").replace('_', " ")
        };
        let target = rows.first().map_or(Plan::DEFAULT_ERROR, |row| row.target_error);
        let caption = format!(
            "theory: the limit of the {error}, and the rows needed for a mean error of {target}"
        );
        let header = ["", "limit", "variance", "bound", "efficiency", "rows needed"];
        let mut table = TextTable::from_results(&caption, &header, groups);
        table.notes.extend(
            reasons.iter().map(|(reason, names)| format!("Blanks of {}: {reason}.", listed(names))),
        );
        table
    }
}

/// Formats the limit, the variance, the bound, the efficiency and the rows needed.
fn entries(row: &Theory<'_>) -> [String; 5] {
    let number = |value: Option<f64>| value.map(|value| significant(value, 4)).unwrap_or_default();
    let limit = match row.limit.zip(row.limit_se) {
        Some((limit, error)) if error > 0.0 => format_estimate(limit, error),
        _ => number(row.limit),
    };
    let rows_needed = match row.rows_needed {
        Some(rows) => grouped_digits(rows as usize),
        None if row.is_out_of_reach() => "no n is enough".to_owned(),
        None => String::new(),
    };
    let efficiency = row.efficiency.map(|ratio| format!("{ratio:.2}")).unwrap_or_default();
    [limit, number(row.variance), number(row.bound), efficiency, rows_needed]
}
